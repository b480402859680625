"""What blocks the removal of a node: its autoscaler's rules, or pods that `rebalance` does not move."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.disruption.autoscalers import (
    CAUSES,
    KEEP_NODE_ANNOTATIONS,
    UTILIZATION_THRESHOLD,
    AutoscalerFlags,
    Cause,
)
from extender.model.disruption.eviction import Immovable
from extender.model.node import Node
from extender.model.pod import Pod
from extender.results import Result, points
from extender.scheduler.cache.state import ClusterState

_OF_BUDGETS = (Cause.SPENT_BUDGET, Cause.SEVERAL_BUDGETS)
_IN_ORDER: tuple[Cause | Immovable, ...] = (*Cause, *Immovable)


class Blocker(Result):
    """The pods of one node that block its removal for one cause, or the node's own annotation."""

    cause: str
    """A value of `Cause` or of `Immovable`."""
    pod: str | None = None
    """The first of the pods, by namespace/name."""
    name: str | None = None
    """That pod's budgets, or the node's annotation."""
    freed_by: str | None = None
    """With this annotation, a pod would no longer block for this cause."""
    pods: int = 0


class ScaleDownBlocker(Blocker):
    """All that blocks one node. The inherited fields repeat the first cause, but `pods` counts all."""

    by_cause: tuple[Blocker, ...] = ()
    requested: float | None = None
    """The node's requests in points, if they are too high for Cluster Autoscaler to remove it."""

    @property
    def besides_floor(self) -> list[Blocker]:
        return [blocker for blocker in self.by_cause if blocker.cause != Cause.FLOOR]


def kept_nodes(state: ClusterState, flags: AutoscalerFlags, now: float) -> Flags:
    """The nodes that their autoscaler would not remove, however little they requested. By column."""
    is_kept: Flags = state.nodes.is_kept.copy()
    is_kept[state.pods.node[_blocking_by_themselves(state, flags, now)[0]]] = True
    is_kept[state.pods.node[_blocking_by_budgets(state, now)]] = True
    return is_kept


def nodes_with_immovable_pods(state: ClusterState, now: float) -> Flags:
    """The nodes that `rebalance` would not empty by default. By column."""
    has_one = np.zeros(state.nodes.capacity, bool)
    has_one[state.pods.node[_immovable(state, now)]] = True
    return has_one


def _blocking_by_themselves(state: ClusterState, flags: AutoscalerFlags, now: float) -> tuple[Ints, Ints]:
    """The columns of the pods that their node's autoscaler would not evict, and their places in CAUSES."""
    nodes, pods = state.nodes, state.pods
    columns = np.flatnonzero(pods.block_cause.max(axis=(0, 1)) > 0)
    # A budget exempts a pod from the rule for system pods, and the flag exempts every pod.
    is_exempt = (pods.budgets.count[pods.label_set[columns]] > 0) | (not flags.skip_nodes_with_system_pods)
    cells = nodes.autoscaler[pods.node[columns]], is_exempt.astype(np.intp), columns
    causes, blocks = pods.block_cause[cells], pods.blocks_until[cells] > now
    if not flags.skip_nodes_with_local_storage:
        blocks &= causes != CAUSES.index(Cause.LOCAL_STORAGE)
    return columns[blocks], causes[blocks]


def _blocking_by_budgets(state: ClusterState, now: float) -> Ints:
    pods = state.pods
    refused = pods.budgets.refused(pods.label_set, now)
    has_to_move: Flags = ~(pods.is_per_node[refused] | pods.is_terminating[refused])
    return refused[has_to_move]


def _immovable(state: ClusterState, now: float) -> Ints:
    pods = state.pods
    return np.flatnonzero(pods.is_immovable | (pods.needs_a_sibling & pods.is_single_replica(now)))


@dataclass(frozen=True)
class BlockingPods:
    """A copy of the pods that block some nodes, to be summed up without the lock."""

    nodes: list[Node | None]
    requested: Floats
    """Indexed like `nodes`: the share that Cluster Autoscaler holds against its threshold."""
    pods: list[Pod]
    causes: list[Cause | None]
    """Indexed like `pods`. None for a pod that blocks only because `rebalance` does not move it."""
    is_single_replica: list[bool]

    @classmethod
    def read(
        cls, state: ClusterState, columns: Ints, requested: Floats, flags: AutoscalerFlags, now: float
    ) -> "BlockingPods":
        """`columns` are those of the nodes."""
        pods = state.pods
        cause = np.zeros(pods.capacity, np.uint8)
        refused = _blocking_by_budgets(state, now)
        has_several = pods.budgets.count[pods.label_set[refused]] > 1
        cause[refused] = CAUSES.index(Cause.SPENT_BUDGET)
        cause[refused[has_several]] = CAUSES.index(Cause.SEVERAL_BUDGETS)
        blocking, own_causes = _blocking_by_themselves(state, flags, now)
        cause[blocking] = own_causes

        is_blocking = (cause != 0) & np.isin(pods.node, columns)
        # Under the threshold, the autoscaler evicts the pods that `rebalance` leaves.
        immovable = _immovable(state, now)
        is_blocking[immovable] |= np.isin(pods.node[immovable], columns[requested > UTILIZATION_THRESHOLD])
        return cls(
            state.nodes.records[columns].tolist(),
            requested,
            pods.records[is_blocking].tolist(),
            [CAUSES[code] for code in cause[is_blocking].tolist()],
            pods.is_single_replica(now)[is_blocking].tolist(),
        )

    def by_node(self, budgets_of: Callable[[Pod], Sequence[str]]) -> dict[str, ScaleDownBlocker]:
        """A pod counts once, for its first cause. `budgets_of` names the budgets that select a pod."""
        grouped: defaultdict[str, defaultdict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        for pod, cause, is_single in zip(self.pods, self.causes, self.is_single_replica, strict=True):
            grouped[pod.node][cause or _why_not_moved(pod, is_single)].append(pod)
        keepers = {}
        for node, requested in zip(self.nodes, self.requested.tolist(), strict=True):
            if node and (blockers := tuple(_blockers(node, grouped[node.name], budgets_of))):
                first, count = blockers[0], sum(blocker.pods for blocker in blockers)
                too_high = points(requested) if requested > UTILIZATION_THRESHOLD else None
                keepers[node.name] = ScaleDownBlocker(
                    first.cause, first.pod, first.name, first.freed_by, count, blockers, too_high
                )
        return keepers


def _why_not_moved(pod: Pod, is_single_replica: bool) -> Immovable:
    """What lets a single replica move covers its emptyDir too, so that cause comes first."""
    reason = pod.scale_down.immovable
    if reason is None or (reason is Immovable.EMPTY_DIR and is_single_replica):
        return Immovable.SINGLE_REPLICA
    return reason


def _blockers(
    node: Node, by_cause: dict[str, list[Pod]], budgets_of: Callable[[Pod], Sequence[str]]
) -> Iterator[Blocker]:
    if node.is_kept:
        yield Blocker(Cause.NODE_ANNOTATION, name=KEEP_NODE_ANNOTATIONS[node.autoscaler])
    for cause in _IN_ORDER:
        if pods := by_cause.get(cause):
            first = min(pods, key=lambda pod: pod.key)
            budgets = ", ".join(sorted(budgets_of(first))) if cause in _OF_BUDGETS else None
            yield Blocker(cause, first.key, budgets, cause.lifted_by, len(pods))

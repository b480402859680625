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
from extender.results import points
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.results.scale_down import BlockingCause, ScaleDownBlocker

_BUDGET_CAUSES = (Cause.SPENT_BUDGET, Cause.SEVERAL_BUDGETS)
_CAUSES_IN_ORDER: tuple[Cause | Immovable, ...] = (*Cause, *Immovable)


def nodes_blocked_for_autoscaler(state: ClusterState, flags: AutoscalerFlags, now: float) -> Flags:
    """By node column: whether its autoscaler would keep it, however little of it is requested."""
    is_blocked: Flags = state.nodes.is_kept.copy()
    blocking_pods, _ = _pods_blocking_autoscaler(state, flags, now)
    is_blocked[state.pods.node[blocking_pods]] = True
    is_blocked[state.pods.node[_pods_blocked_by_budgets(state, now)]] = True
    return is_blocked


def nodes_with_immovable_pods(state: ClusterState, now: float) -> Flags:
    """By node column: whether it has a pod that `rebalance` does not move by default."""
    has_immovable_pod = np.zeros(state.nodes.capacity, bool)
    has_immovable_pod[state.pods.node[_immovable_pods(state, now)]] = True
    return has_immovable_pod


def _pods_blocking_autoscaler(state: ClusterState, flags: AutoscalerFlags, now: float) -> tuple[Ints, Ints]:
    """The columns of the pods that their node's autoscaler would not evict, and their indexes in `CAUSES`."""
    nodes, pods = state.nodes, state.pods
    columns = np.flatnonzero(pods.block_cause.max(axis=(0, 1)) > 0)
    # A budget exempts a pod from the rule for system pods, and the flag exempts every pod.
    is_exempt = (pods.budgets.count[pods.label_set[columns]] > 0) | (not flags.skip_nodes_with_system_pods)
    cells = nodes.autoscaler[pods.node[columns]], is_exempt.astype(np.intp), columns
    causes = pods.block_cause[cells]
    blocks = pods.blocks_until[cells] > now
    if not flags.skip_nodes_with_local_storage:
        blocks &= causes != CAUSES.index(Cause.LOCAL_STORAGE)
    return columns[blocks], causes[blocks]


def _pods_blocked_by_budgets(state: ClusterState, now: float) -> Ints:
    """The columns of the pods that would have to move, but whose disruption budgets forbid eviction."""
    pods = state.pods
    unevictable = pods.budgets.unevictable(pods.label_set, now)
    has_to_move: Flags = ~(pods.is_per_node[unevictable] | pods.is_terminating[unevictable])
    return unevictable[has_to_move]


def _immovable_pods(state: ClusterState, now: float) -> Ints:
    """The columns of the pods that `rebalance` does not move by default."""
    pods = state.pods
    return np.flatnonzero(pods.is_immovable | (pods.needs_another_replica & pods.is_single_replica(now)))


@dataclass(frozen=True)
class BlockingPods:
    """A copy of the pods that block the removal of some nodes, to be summarized without the lock."""

    nodes: list[Node | None]
    requested: Floats
    """Indexed like `nodes`: the share that Cluster Autoscaler compares with its utilization threshold."""
    pods: list[Pod]
    causes: list[Cause | None]
    """Indexed like `pods`. None for a pod that blocks only because `rebalance` does not move it."""
    is_single_replica: list[bool]
    """Indexed like `pods`."""

    @classmethod
    def read(
        cls, state: ClusterState, columns: Ints, requested: Floats, flags: AutoscalerFlags, now: float
    ) -> "BlockingPods":
        """Copy the pods that block the nodes in `columns`. `requested` is indexed like `columns`."""
        pods = state.pods
        cause = np.zeros(pods.capacity, np.uint8)
        unevictable = _pods_blocked_by_budgets(state, now)
        has_several = pods.budgets.count[pods.label_set[unevictable]] > 1
        cause[unevictable] = CAUSES.index(Cause.SPENT_BUDGET)
        cause[unevictable[has_several]] = CAUSES.index(Cause.SEVERAL_BUDGETS)
        blocking, own_causes = _pods_blocking_autoscaler(state, flags, now)
        cause[blocking] = own_causes

        is_blocking = (cause != 0) & np.isin(pods.node, columns)
        # Under the threshold, the autoscaler evicts the pods that `rebalance` leaves.
        immovable = _immovable_pods(state, now)
        is_blocking[immovable] |= np.isin(pods.node[immovable], columns[requested > UTILIZATION_THRESHOLD])
        return cls(
            state.nodes.records[columns].tolist(),
            requested,
            pods.records[is_blocking].tolist(),
            [CAUSES[code] for code in cause[is_blocking].tolist()],
            pods.is_single_replica(now)[is_blocking].tolist(),
        )

    def by_node(self, budgets_of: Callable[[Pod], Sequence[str]]) -> dict[str, ScaleDownBlocker]:
        """What blocks each node, by name. A pod counts once, for its first cause.

        `budgets_of` names the disruption budgets that select a pod.
        """
        grouped: defaultdict[str, defaultdict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        for pod, cause, is_single in zip(self.pods, self.causes, self.is_single_replica, strict=True):
            grouped[pod.node][cause or _why_not_moved(pod, is_single)].append(pod)
        blocker_by_node = {}
        for node, requested in zip(self.nodes, self.requested.tolist(), strict=True):
            if node is None:
                continue
            causes = tuple(_blocking_causes(node, grouped[node.name], budgets_of))
            if causes:
                first = causes[0]
                blocker_by_node[node.name] = ScaleDownBlocker(
                    cause=first.cause,
                    pod=first.pod,
                    name=first.name,
                    freed_by=first.freed_by,
                    pods=sum(blocking.pods for blocking in causes),
                    by_cause=causes,
                    requested=points(requested) if requested > UTILIZATION_THRESHOLD else None,
                )
        return blocker_by_node


def _why_not_moved(pod: Pod, is_single_replica: bool) -> Immovable:
    """The reason to report. Single replica comes before emptyDir, as its annotation lifts both."""
    reason = pod.scale_down.immovable
    if reason is None or (reason is Immovable.EMPTY_DIR and is_single_replica):
        return Immovable.SINGLE_REPLICA
    return reason


def _blocking_causes(
    node: Node, by_cause: dict[str, list[Pod]], budgets_of: Callable[[Pod], Sequence[str]]
) -> Iterator[BlockingCause]:
    if node.is_kept:
        yield BlockingCause(Cause.NODE_ANNOTATION, name=KEEP_NODE_ANNOTATIONS[node.autoscaler])
    for cause in _CAUSES_IN_ORDER:
        if pods := by_cause.get(cause):
            first = min(pods, key=lambda pod: pod.key)
            budgets = ", ".join(sorted(budgets_of(first))) if cause in _BUDGET_CAUSES else None
            yield BlockingCause(cause, first.key, budgets, cause.lifted_by, len(pods))

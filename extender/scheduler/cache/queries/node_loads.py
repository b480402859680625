"""How full each node is, for people: `top`, the metrics and the planners read this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.cache.indexes.tally import USUAL
from extender.scheduler.cache.queries.candidates import by_requests_where_unmeasured
from extender.scheduler.cache.queries.floor_use import FloorUse, floor_use
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.estimate import PEAK_USE, TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.scheduler.usage.settings import is_fresh


@dataclass(frozen=True)
class NodeLoads:
    """Each table has a row for each resource, the measured ones first, and a column for each node."""

    names: list[str]
    resources: tuple[str, ...]
    allocatable: Floats
    usable: Floats
    """The smaller of allocatable and capacity. Utilization is a share of this."""
    requested: Floats
    typical_use: Floats
    peak_use: Floats
    """This is of the measured resources. Load outside pods is smoothed: its latest is mostly noise."""
    current_use: Floats
    """Of the measured resources: the node's latest sample, less what the system uses within its reservation.

    Without a fresh sample, the use of its running pods.
    """
    floor_use: FloorUse
    pressure: Floats
    """By node, from 0 to 1. NaN where it is not measured."""
    staying_use: Floats
    """This much of the typical use would go away with the node."""
    held_load: Floats
    sample_age: Floats
    """This is infinite for a node that has had no sample."""
    is_sampled: Flags
    is_in_use: Flags
    """The node has more than the pods that belong to it, such as those of DaemonSets."""
    running_pods: int
    sampled_pods: int
    read_at: float
    """The time of these figures, by the cache's clock."""

    @property
    def measuring(self) -> bool:
        return bool(self.is_sampled.any()) or self.sampled_pods > 0

    @property
    def pod_coverage(self) -> float:
        """Give the share of running pods with a fresh sample. With no pods, none is missing."""
        return self.sampled_pods / self.running_pods if self.running_pods else 1.0

    def fullest(self, policy: Policy, use: Floats) -> Floats:
        """Each node's highest utilization, as a share, among the measured resources that have a ceiling."""
        rows = [ROW[resource] for resource in policy.resources if resource in ROW]
        shares = use[rows] / np.where(self.usable[rows] > 0, self.usable[rows], np.inf)
        return np.asarray(shares.max(axis=0, initial=0))

    def is_over_ceiling(self, policy: Policy, use: Floats | None = None) -> Flags:
        """The one definition of a hot node. It goes by `current_use`, unless a simulation gives its own."""
        return self.fullest(policy, self.current_use if use is None else use) > policy.ceiling + 1e-9

    def utilization(self, use: Floats) -> dict[str, Floats]:
        """Each resource's row of `use` as shares of the nodes, with NaN where a node lacks the resource."""
        return self._shares(use, self.usable)

    def requested_shares(self) -> dict[str, Floats]:
        """Each resource's requests as shares of allocatable, with NaN where a node lacks the resource."""
        return self._shares(self.requested, self.allocatable)

    def _shares(self, amounts: Floats, sizes: Floats) -> dict[str, Floats]:
        rows = zip(self.resources, amounts, sizes, strict=False)
        return {resource: row / np.where(size > 0, size, np.nan) for resource, row, size in rows}


def staying_use(state: ClusterState) -> Floats:
    """Give, for each column, the typical use of the pods that belong to the node, and of its host."""
    usage, staying = state.usage, np.flatnonzero(state.pods.is_per_node)
    of_pods = sum_by(
        state.pods.node[staying], usage.pods.estimate[TYPICAL_USE][:, staying], state.nodes.capacity
    )
    of_pods += usage.nodes.counted_outside_pods[TYPICAL_USE]
    return of_pods


def node_loads(state: ClusterState, resources: Sequence[str], now: float) -> NodeLoads:
    nodes, usage = state.nodes, state.usage
    usage.bring_up_to_date(now)
    names = sorted(nodes.names())
    columns, rows = nodes.known_columns(names), tuple(dict.fromkeys([*MEASURED, *resources]))
    requested, held = (
        nodes.table(each, rows, columns) for each in (nodes.bound_requests, nodes.held_requests)
    )
    outside = usage.nodes.counted_outside_pods
    # A floor pod uses nothing, and nor does one that runs no container, so no sample of them is missed.
    counted = ~state.pods.is_floor & np.isinf(usage.pods.unused_from)
    sampled_pods = is_fresh(usage.pods.sampled_at, now) & counted
    is_sampled = is_fresh(usage.nodes.sampled_at[columns], now)
    by_pods, staying = usage.use_of_running_pods(now)[:, columns], staying_use(state)[:, columns]
    peak_use = usage.nodes.bound[PEAK_USE] - outside[PEAK_USE] + outside[TYPICAL_USE]
    peak_use -= usage.peak_use_kept_for_stopped_pods(now)
    return NodeLoads(
        names=names,
        resources=rows,
        allocatable=nodes.table(nodes.allocatable, rows, columns),
        usable=nodes.table(nodes.usable, rows, columns),
        requested=requested,
        typical_use=by_requests_where_unmeasured(
            usage.nodes.bound[TYPICAL_USE][:, columns].clip(0), requested
        ),
        peak_use=peak_use[:, columns].clip(0),
        current_use=np.where(is_sampled, usage.nodes.latest_use[:, columns], by_pods),
        floor_use=floor_use(state, columns, by_pods, staying, now),
        pressure=np.where(is_fresh(usage.nodes.pressure_at, now), usage.nodes.pressure, np.nan)[columns],
        staying_use=staying,
        held_load=by_requests_where_unmeasured(usage.held_load_without_guesses()[:, columns], held),
        sample_age=now - usage.nodes.sampled_at[columns],
        is_sampled=is_sampled,
        is_in_use=nodes.pod_count[columns] > nodes.table(nodes.per_node_requests, USUAL, columns)[-1],
        running_pods=int((np.isfinite(usage.pods.started_at) & counted | sampled_pods).sum()),
        sampled_pods=int(sampled_pods.sum()),
        read_at=now,
    )

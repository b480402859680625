"""How full each node is. `top`, the metrics, `plan` and `rebalance` read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.cache.indexes.resource_sums import COMMON_RESOURCES
from extender.scheduler.cache.queries.candidates import fill_unmeasured_rows
from extender.scheduler.cache.queries.floor_use import FloorUse, floor_use
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.estimate import HIGH_ESTIMATE, TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.scheduler.usage.settings import is_fresh


@dataclass(frozen=True)
class NodeLoads:
    """A copy of every node's size, requests and use. CPU is in millicores and memory in bytes.

    Unless a field says otherwise, a table has shape (resources, nodes), in the order of `resources` and
    `names`. For a resource that is not measured, requests stand in for use.
    """

    names: list[str]
    """The nodes, sorted by name."""
    resources: tuple[str, ...]
    """The measured resources come first."""
    allocatable: Floats
    usable: Floats
    """The smaller of allocatable and capacity. Utilization is a share of it."""
    requested: Floats
    """The requests of the bound pods."""
    typical_use: Floats
    """The smoothed use, with estimates for pods that have no sample."""
    peak_use: Floats
    """Measured resources only. The use outside pods is smoothed, since its latest value is mostly noise."""
    current_use: Floats
    """Measured resources only: the node's latest sample, less what the system uses within its reservation.

    Without a fresh sample, the use of its running pods.
    """
    floor_use: FloorUse
    pressure: Floats
    """By node, from 0 to 1. NaN where it is not measured."""
    per_node_use: Floats
    """Measured resources only: the typical use of DaemonSets and the host, which goes with the node."""
    held_load: Floats
    """The expected load of the pods that are held on the node."""
    sample_age: Floats
    """By node: seconds since its latest sample, or infinity if it has had none."""
    is_sampled: Flags
    """By node: whether it has a fresh sample."""
    is_in_use: Flags
    """By node: whether it has any pod besides DaemonSet, static and floor pods."""
    running_pods: int
    """The number of pods in the cluster that should have a sample."""
    sampled_pods: int
    """The number of those that have a fresh one."""
    read_at: float
    """The time of these figures, by the cache's clock."""

    @property
    def measuring(self) -> bool:
        """Whether any node or pod has a fresh sample."""
        return bool(self.is_sampled.any()) or self.sampled_pods > 0

    @property
    def pod_coverage(self) -> float:
        """The share of running pods that have a fresh sample, or 1 if there are none."""
        return self.sampled_pods / self.running_pods if self.running_pods else 1.0

    def highest_utilization(self, policy: Policy, use: Floats) -> Floats:
        """Each node's highest utilization, as a share, among the measured resources that have a ceiling."""
        rows = [ROW[resource] for resource in policy.resources if resource in ROW]
        shares = use[rows] / np.where(self.usable[rows] > 0, self.usable[rows], np.inf)
        return np.asarray(shares.max(axis=0, initial=0))

    def is_over_ceiling(self, policy: Policy, use: Floats | None = None) -> Flags:
        """The one definition of a hot node. It uses `current_use`, unless a simulation passes its own."""
        return (
            self.highest_utilization(policy, self.current_use if use is None else use) > policy.ceiling + 1e-9
        )

    def utilization(self, use: Floats) -> dict[str, Floats]:
        """Each resource's row of `use` as shares of the nodes, with NaN where a node lacks the resource."""
        return self._shares(use, self.usable)

    def requested_shares(self) -> dict[str, Floats]:
        """Each resource's requests as shares of allocatable, with NaN where a node lacks the resource."""
        return self._shares(self.requested, self.allocatable)

    def _shares(self, amounts: Floats, sizes: Floats) -> dict[str, Floats]:
        rows = zip(self.resources, amounts, sizes, strict=False)
        return {resource: row / np.where(size > 0, size, np.nan) for resource, row, size in rows}


def per_node_use(state: ClusterState) -> Floats:
    """The typical use of each node's per-node pods and host. Shape (measured resources, node columns)."""
    usage = state.usage
    (per_node,) = state.pods.is_per_node.nonzero()
    use = sum_by(
        state.pods.node[per_node], usage.pods.estimate[TYPICAL_USE].take(per_node, 1), state.nodes.capacity
    )
    use += usage.nodes.counted_outside_pods[TYPICAL_USE]
    return use


def node_loads(state: ClusterState, resources: Sequence[str], now: float) -> NodeLoads:
    nodes, usage = state.nodes, state.usage
    usage.bring_up_to_date(now)
    names = sorted(nodes.names())
    columns = nodes.known_columns(names)
    rows = tuple(dict.fromkeys([*MEASURED, *resources]))
    requested = nodes.table(nodes.bound_requests, rows, columns)
    held = nodes.table(nodes.held_requests, rows, columns)
    per_node_pod_count = nodes.table(nodes.per_node_requests, COMMON_RESOURCES, columns)[-1]
    outside = usage.nodes.counted_outside_pods
    # Floor pods and pods without a running container use nothing, so they need no sample.
    expects_sample = ~state.pods.is_floor & np.isinf(usage.pods.unused_from)
    sampled_pods = is_fresh(usage.pods.sampled_at, now) & expects_sample
    is_sampled = is_fresh(usage.nodes.sampled_at[columns], now)
    by_pods = usage.use_of_running_pods(now)[:, columns]
    per_node = per_node_use(state)[:, columns]
    peak_use = usage.nodes.bound[HIGH_ESTIMATE] - outside[HIGH_ESTIMATE] + outside[TYPICAL_USE]
    peak_use -= usage.high_estimate_of_stopped_pods(now)
    return NodeLoads(
        names=names,
        resources=rows,
        allocatable=nodes.table(nodes.allocatable, rows, columns),
        usable=nodes.table(nodes.usable, rows, columns),
        requested=requested,
        typical_use=fill_unmeasured_rows(usage.nodes.bound[TYPICAL_USE][:, columns].clip(0), requested),
        peak_use=peak_use[:, columns].clip(0),
        current_use=np.where(is_sampled, usage.nodes.latest_use[:, columns], by_pods),
        floor_use=floor_use(state, columns, by_pods, per_node, now),
        pressure=np.where(is_fresh(usage.nodes.pressure_at, now), usage.nodes.pressure, np.nan)[columns],
        per_node_use=per_node,
        held_load=fill_unmeasured_rows(usage.held_load_without_guesses()[:, columns], held),
        sample_age=now - usage.nodes.sampled_at[columns],
        is_sampled=is_sampled,
        is_in_use=nodes.pod_count[columns] > per_node_pod_count,
        running_pods=int(((np.isfinite(usage.pods.started_at) & expects_sample) | sampled_pods).sum()),
        sampled_pods=int(sampled_pods.sum()),
        read_at=now,
    )

"""Which nodes are spare: their pool can do without them, and their autoscaler would remove them once empty.

The scheduler, `top`, the metrics, `rebalance` and `report` all take the order and the count from here.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.model.disruption.autoscalers import UTILIZATION_THRESHOLD, Autoscaler, AutoscalerFlags
from extender.model.node import ZONE
from extender.model.quantity import is_accelerator
from extender.scheduler.cache.expiry import CacheExpiry
from extender.scheduler.cache.indexes.resource_sums import COMMON_RESOURCES
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.queries.node_loads import per_node_use
from extender.scheduler.cache.queries.scale_down_blockers import (
    nodes_blocked_for_autoscaler,
    nodes_with_immovable_pods,
)
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.margins import MOST_REQUESTED
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED

# Each zone keeps room for this much of an even share of its pool's load. Replicas are spread over zones,
# and would fill a spare node again if their zone had no other room.
_MIN_SHARE_KEPT_IN_ZONE = 0.5
_ROUNDING_TOLERANCE = 1e-3


class ScaleDownLimit(StrEnum):
    """What prevents a pool from losing one more node."""

    REQUESTS = "requests"
    USAGE = "usage"
    CONSTRAINTS = "constraints"
    LAST_NODE = "last node"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class SpareNodes:
    """Which nodes are spare, computed from a copy of the tables that needs no lock.

    The arrays have an entry for each node that accepts pods, in the order in which they should be removed.
    """

    capacity: int
    """The number of columns in the node table."""
    columns: Ints
    """Each node's column in the node table."""
    pools: Ints
    """The number of each node's pool."""
    zones: Ints
    """The number of each node's zone."""
    is_kept: Flags
    """The autoscaler would not remove the node, because of an annotation, a pod or a disruption budget."""
    is_marked: Flags
    """Cluster Autoscaler has marked the node for removal."""
    requested: Floats
    """The share that Cluster Autoscaler compares with its threshold, or 0 where no threshold applies."""
    is_hard_to_empty: Flags
    """The node is over the threshold, and has a pod that `rebalance` does not move. Such nodes come last."""
    room: Floats
    """The room for movable pods that a pool loses with each node. Shape (rows, nodes).

    There is a row for the requests of each resource, and then one for the use of each measured resource.
    """
    slack: Floats
    """The room that each pool has beyond what its movable pods need. Shape (rows of `room`, pools)."""

    @cached_property
    def order(self) -> Ints:
        """The columns of the spare nodes, in the order in which they should be removed."""
        return self.columns[self._is_spare]

    @cached_property
    def flags(self) -> Flags:
        """By node column: whether the node is spare."""
        flags = np.zeros(self.capacity, bool)
        flags[self.order] = True
        return flags

    def is_blocked(self, pool_shrinks: Flags) -> Flags:
        """Whether each node would be spare but for a blocker, or is spare but would never be emptied.

        `pool_shrinks` is indexed by pool. `rebalance` empties nodes only in the pools that shrink.
        """
        is_never_emptied = self._is_spare & self.is_hard_to_empty & pool_shrinks[self.pools]
        return (self.is_kept & self._would_be_spare) | is_never_emptied

    def limit(self, pool: int) -> ScaleDownLimit:
        """What prevents the pool from having one more spare node."""
        members = self.pools == pool
        if self._would_be_spare[members].sum() > self._is_spare[members].sum():
            return ScaleDownLimit.CONSTRAINTS
        could_be_next = members & ~self._is_spare & self._is_removable(np.zeros_like(members))
        slack_left = self.slack[:, pool] - self.room[:, members & self._is_spare].sum(axis=1)
        # Shape (rows, nodes that could be next).
        exceeds_slack = self.room[:, could_be_next] > slack_left[:, None] + _ROUNDING_TOLERANCE
        if not (could_be_next.any() and exceeds_slack.any(axis=0).all()):
            return ScaleDownLimit.LAST_NODE
        exceeds_by_requests = exceeds_slack[: -len(MEASURED)].any(axis=0)
        return ScaleDownLimit.REQUESTS if exceeds_by_requests.all() else ScaleDownLimit.USAGE

    @cached_property
    def _is_spare(self) -> Flags:
        return self._choose_spare(self.is_kept)

    @cached_property
    def _would_be_spare(self) -> Flags:
        """The nodes that would be spare if nothing blocked scale-down."""
        return self._choose_spare(np.zeros_like(self.is_kept))

    @cached_property
    def _zones_of_pools(self) -> tuple[Ints, Floats]:
        """A number for each node's pair of pool and zone, and the slack of each pair."""
        zone_count = self.zones.max(initial=0) + 1
        keys = self.pools * zone_count + self.zones
        (pairs,) = np.bincount(keys).nonzero()
        pair_of_node, pool_of_pair = pairs.searchsorted(keys), pairs // zone_count
        pool_load = sum_by(self.pools, self.room, self.slack.shape[1]) - self.slack
        even_share = pool_load.take(pool_of_pair, 1) / np.bincount(pool_of_pair)[pool_of_pair]
        room_of_pair = sum_by(pair_of_node, self.room, len(pairs))
        return pair_of_node, np.maximum(room_of_pair - _MIN_SHARE_KEPT_IN_ZONE * even_share, 0)

    def _choose_spare(self, is_kept: Flags) -> Flags:
        """Go through the nodes in order, and choose those whose room their pool and zone can still lose."""
        is_spare = self.is_marked & ~is_kept
        is_candidate = self._is_removable(is_kept)
        zones, zone_slack = self._zones_of_pools
        # A small node may still be removable after a larger one was not, hence the repeated passes.
        while True:
            removed_room = self.room * is_spare
            left_in_pool = _slack_left(self.pools, self.slack, removed_room)
            is_candidate &= (self.room <= left_in_pool).all(axis=0) & ~is_spare
            if not is_candidate.any():
                return is_spare
            left_in_zone = _slack_left(zones, zone_slack, removed_room)
            is_candidate &= (self.room <= left_in_zone).all(axis=0)
            (candidates,) = is_candidate.nonzero()
            if not len(candidates):
                return is_spare
            room = self.room.take(candidates, 1)
            fits_pool = _running_sums(room, self.pools[candidates]) <= left_in_pool.take(candidates, 1)
            fits_zone = _running_sums(room, zones[candidates]) <= left_in_zone.take(candidates, 1)
            is_spare[candidates] = (fits_pool & fits_zone).all(axis=0)

    def _is_removable(self, is_kept: Flags) -> Flags:
        """The nodes that may be spare at all. Each zone of a pool keeps a node, however little runs there."""
        pair_of_node, pair_slack = self._zones_of_pools
        # The last node of a zone in the order of removal is the one to keep.
        last_node_of_pair = np.zeros(pair_slack.shape[1], np.intp)
        np.maximum.at(last_node_of_pair, pair_of_node, np.arange(len(pair_of_node)))
        has_no_kept_node = np.bincount(pair_of_node, is_kept) == 0
        is_removable = ~is_kept
        is_removable[last_node_of_pair[has_no_kept_node]] = False
        return is_removable


def _slack_left(groups: Ints, slack: Floats, removed_room: Floats) -> Floats:
    """For each node, the slack that its group has left. Shape (rows, nodes)."""
    left = slack - sum_by(groups, removed_room, slack.shape[1]) + _ROUNDING_TOLERANCE
    return left.take(groups, 1)


def _running_sums(amounts: Floats, groups: Ints) -> Floats:
    """For each column, the sum of it and the earlier columns of its group."""
    order = groups.argsort(kind="stable")
    amounts, groups = amounts.take(order, 1), groups[order]
    cumulative = amounts.cumsum(axis=1)
    group_starts = groups.searchsorted(groups)
    sums: Floats = cumulative - cumulative.take(group_starts, 1) + amounts.take(group_starts, 1)
    return sums.take(order.argsort(), 1)


class SpareNodeFinder:
    """Computes the spare nodes, and caches the result until its `CacheExpiry`."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._result: SpareNodes | None = None
        self._pools: Pools | None = None
        self._settings: tuple[float, AutoscalerFlags] | None = None
        self._expiry = CacheExpiry(state)

    def find(self, pools: Pools, ceiling: float, flags: AutoscalerFlags, now: float) -> SpareNodes:
        has_same_inputs = self._pools is pools and self._settings == (ceiling, flags)
        if self._result is None or not has_same_inputs or self._expiry.has_expired(now):
            self._state.usage.bring_up_to_date(now)
            self._result = _read_spare_nodes(self._state, pools, ceiling, flags, now)
            self._pools = pools
            self._settings = ceiling, flags
            self._expiry.renew(now)
        return self._result


def _read_spare_nodes(
    state: ClusterState, pools: Pools, ceiling: float, flags: AutoscalerFlags, now: float
) -> SpareNodes:
    nodes, usage = state.nodes, state.usage
    # Of equal nodes the last by name is spare first, since the first by name is the first to get a pod.
    columns = nodes.by_name().columns[::-1]
    resources = (*COMMON_RESOURCES, *filter(is_accelerator, nodes.allocatable.total))
    allocatable = nodes.table(nodes.allocatable, resources, columns)
    bound = nodes.table(nodes.bound_requests, resources, columns)
    held = nodes.table(nodes.held_requests, resources, columns)
    per_node_requests = nodes.table(nodes.per_node_requests, resources, columns)
    per_node_usage = per_node_use(state).take(columns, 1)
    use = (usage.nodes.bound[TYPICAL_USE] + usage.nodes.held[TYPICAL_USE]).take(columns, 1)

    # DaemonSets and the host go away with their node, so they count neither as room nor as movable load.
    measured, common = slice(len(MEASURED)), slice(len(COMMON_RESOURCES))
    limits = np.concatenate([allocatable, ceiling * nodes.table(nodes.usable, MEASURED, columns)])
    limits[common] *= MOST_REQUESTED
    accepts_pods, is_marked = pools.accepts_pods[columns], nodes.is_marked[columns]
    room = (limits - np.concatenate([per_node_requests, per_node_usage])) * accepts_pods
    movable = np.concatenate([bound + held - per_node_requests, use - per_node_usage])
    slack = sum_by(pools.pool_by_column[columns], room - movable, len(pools.names))

    fullness = (movable[measured] / np.maximum(allocatable[measured], 1)).max(axis=0)
    # Cluster Autoscaler has already found a marked node empty enough, whatever its threshold.
    has_threshold = (nodes.autoscaler[columns] == Autoscaler.CLUSTER_AUTOSCALER) & ~is_marked
    requested = _autoscaler_utilization(bound + held, allocatable) * has_threshold
    is_hard_to_empty = (requested > UTILIZATION_THRESHOLD) & nodes_with_immovable_pods(state, now)[columns]
    # The last key sorts first: marked nodes, then those that are easy to empty, then the emptiest.
    sort_keys = [fullness[accepts_pods], is_hard_to_empty[accepts_pods], ~is_marked[accepts_pods]]
    order = np.flatnonzero(accepts_pods)[np.lexsort(sort_keys)]
    ordered_columns = columns[order]
    return SpareNodes(
        capacity=nodes.capacity,
        columns=ordered_columns,
        pools=pools.pool_by_column[ordered_columns],
        zones=nodes.domains(ZONE)[ordered_columns],
        is_kept=nodes_blocked_for_autoscaler(state, flags, now)[ordered_columns],
        is_marked=is_marked[order],
        requested=requested[order],
        is_hard_to_empty=is_hard_to_empty[order],
        room=np.maximum(room.take(order, 1), 0),
        slack=slack,
    )


def _autoscaler_utilization(requests: Floats, allocatable: Floats) -> Floats:
    """The larger requested share of CPU and memory, or on a node with accelerators, of those alone."""
    shares, accelerators = requests / np.maximum(allocatable, 1), slice(len(COMMON_RESOURCES), None)
    utilization: Floats = shares[: len(MEASURED)].max(axis=0)
    if allocatable[accelerators].size:
        has_accelerators = allocatable[accelerators].any(axis=0)
        utilization = np.where(has_accelerators, shares[accelerators].max(axis=0), utilization)
    return utilization

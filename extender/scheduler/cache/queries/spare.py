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
from extender.scheduler.cache.indexes.tally import USUAL
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.queries.node_loads import staying_use
from extender.scheduler.cache.queries.scale_down_blockers import kept_nodes, nodes_with_immovable_pods
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.margins import MOST_REQUESTED
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED

# Replicas are spread over zones, and would fill a spare node again if their zone had no other room.
_LEAST_OF_ITS_SHARE = 0.5
_ROUNDING = 1e-3


class Limit(StrEnum):
    """This is what keeps a pool from losing another node."""

    REQUESTS = "requests"
    USAGE = "usage"
    CONSTRAINTS = "constraints"
    LAST_NODE = "last node"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Spare:
    """This is a copy, to be read without the lock. Its fields have the open nodes, the first to go first."""

    capacity: int
    columns: Ints
    pools: Ints
    zones: Ints
    is_kept: Flags
    is_marked: Flags
    requested: Floats
    """The share that Cluster Autoscaler holds against its threshold. It is 0 where no threshold applies."""
    is_hard_to_empty: Flags
    """It is over that threshold, and has a pod that `rebalance` does not move. Such nodes come last."""
    takes: Floats
    """A node takes this room away with it. The rows are those of the requests, and then those of use."""
    slack: Floats
    """This has the same rows, and a column for each pool."""

    @cached_property
    def order(self) -> Ints:
        """Give the spare nodes' columns in the table of nodes."""
        return self.columns[self._is_spare]

    @cached_property
    def flags(self) -> Flags:
        flags = np.zeros(self.capacity, bool)
        flags[self.order] = True
        return flags

    def blocked(self, shrinks: Flags) -> Flags:
        """The nodes that would be spare if nothing kept them, and the spare ones that nothing would empty.

        `shrinks` is indexed by pool. `rebalance` empties no node of any other.
        """
        is_left = self._is_spare & self.is_hard_to_empty & shrinks[self.pools]
        return (self.is_kept & self._would_be_spare) | is_left

    def limit(self, pool: int) -> Limit:
        members = self.pools == pool
        if self._would_be_spare[members].sum() > self._is_spare[members].sum():
            return Limit.CONSTRAINTS
        is_next = members & ~self._is_spare & self._may_go(np.zeros_like(members))
        left = self.slack[:, pool] - self.takes[:, members & self._is_spare].sum(axis=1)
        is_short = self.takes[:, is_next] > left[:, None] + _ROUNDING
        if not (is_next.any() and is_short.any(axis=0).all()):
            return Limit.LAST_NODE
        return Limit.REQUESTS if is_short[: -len(MEASURED)].any(axis=0).all() else Limit.USAGE

    @cached_property
    def _is_spare(self) -> Flags:
        return self._within_slack(self.is_kept)

    @cached_property
    def _would_be_spare(self) -> Flags:
        return self._within_slack(np.zeros_like(self.is_kept))

    @cached_property
    def _cells(self) -> tuple[Ints, Floats]:
        """Number each zone of each pool, and give its slack."""
        keys = self.pools * (self.zones.max(initial=0) + 1) + self.zones
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        pools = self.pools[firsts]
        load = sum_by(self.pools, self.takes, self.slack.shape[1]) - self.slack
        even_share = load[:, pools] / np.bincount(pools)[pools]
        return cells, (sum_by(cells, self.takes, len(firsts)) - _LEAST_OF_ITS_SHARE * even_share).clip(0)

    def _within_slack(self, is_kept: Flags) -> Flags:
        """Go through the nodes, and take each whose room is within what its pool and zone have left."""
        is_spare, may_go = self.is_marked & ~is_kept, self._may_go(is_kept)
        while True:
            gone = self.takes * is_spare
            lefts = [
                (groups, (slack - sum_by(groups, gone, slack.shape[1]) + _ROUNDING)[:, groups])
                for groups, slack in [(self.pools, self.slack), self._cells]
            ]
            # A small node may still go where a large one could not.
            is_small_enough = np.all([self.takes <= left for _, left in lefts], axis=(0, 1))
            if not len(order := np.flatnonzero(may_go & ~is_spare & is_small_enough)):
                return is_spare
            fits = [
                _running_sums(self.takes[:, order], groups[order]) <= left[:, order] for groups, left in lefts
            ]
            is_spare[order] = np.all(fits, axis=(0, 1))

    def _may_go(self, is_kept: Flags) -> Flags:
        """Each zone of a pool keeps a node, however little runs there."""
        cells = self._cells[0]
        fullest_of_cells = len(cells) - 1 - np.unique(cells[::-1], return_index=True)[1]
        may_go = ~is_kept
        may_go[fullest_of_cells[np.bincount(cells, is_kept) == 0]] = False
        return may_go


def _running_sums(amounts: Floats, groups: Ints) -> Floats:
    """Add to each column those before it in its group."""
    order = groups.argsort(kind="stable")
    so_far, firsts = amounts[:, order].cumsum(axis=1), groups[order].searchsorted(groups[order])
    sums = np.empty_like(amounts)
    sums[:, order] = so_far - so_far[:, firsts] + amounts[:, order[firsts]]
    return sums


class SpareNodes:
    """It keeps the answer for a moment."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._known: tuple[Pools, tuple[float, AutoscalerFlags], Spare] | None = None
        self._expiry = CacheExpiry(state)

    def find(self, pools: Pools, ceiling: float, flags: AutoscalerFlags, now: float) -> Spare:
        known = self._known
        if not (known and known[0] is pools and known[1] == (ceiling, flags)) or self._expiry.is_over(now):
            self._state.usage.bring_up_to_date(now)
            known = self._known = pools, (ceiling, flags), _read(self._state, pools, ceiling, flags, now)
            self._expiry.renew(now)
        return known[2]


def _read(state: ClusterState, pools: Pools, ceiling: float, flags: AutoscalerFlags, now: float) -> Spare:
    nodes, usage = state.nodes, state.usage
    # Of equal nodes the last by name is spare first, since the first by name is the first to get a pod.
    columns = nodes.by_name().columns[::-1]
    resources = (*USUAL, *filter(is_accelerator, nodes.allocatable.total))
    allocatable, bound, held, per_node = (
        nodes.table(tally, resources, columns)
        for tally in (nodes.allocatable, nodes.bound_requests, nodes.held_requests, nodes.per_node_requests)
    )
    staying = staying_use(state)[:, columns]
    use = usage.nodes.bound[TYPICAL_USE][:, columns] + usage.nodes.held[TYPICAL_USE][:, columns]

    # What belongs to a node goes away with it.
    measured, usual = slice(len(MEASURED)), slice(len(USUAL))
    limits = np.concatenate([allocatable, ceiling * nodes.table(nodes.usable, MEASURED, columns)])
    limits[usual] *= MOST_REQUESTED
    is_open, is_marked = pools.is_open[columns], nodes.is_marked[columns]
    offers = (limits - np.concatenate([per_node, staying])) * is_open
    movable = np.concatenate([bound + held - per_node, use - staying])
    slack = sum_by(pools.of_node[columns], offers - movable, len(pools.names))

    fullness = (movable[measured] / np.maximum(allocatable[measured], 1)).max(axis=0)
    # Cluster Autoscaler has already found a marked node empty enough, whatever its threshold.
    has_threshold = (nodes.autoscaler[columns] == Autoscaler.CLUSTER_AUTOSCALER) & ~is_marked
    requested = _autoscaler_utilization(bound + held, allocatable) * has_threshold
    is_hard_to_empty = (requested > UTILIZATION_THRESHOLD) & nodes_with_immovable_pods(state, now)[columns]
    keys = [fullness[is_open], is_hard_to_empty[is_open], ~is_marked[is_open]]
    order = np.flatnonzero(is_open)[np.lexsort(keys)]
    ordered = columns[order]
    return Spare(
        nodes.capacity,
        ordered,
        pools.of_node[ordered],
        nodes.domains(ZONE)[ordered],
        kept_nodes(state, flags, now)[ordered],
        is_marked[order],
        requested[order],
        is_hard_to_empty[order],
        np.maximum(offers[:, order], 0),
        slack,
    )


def _autoscaler_utilization(requests: Floats, allocatable: Floats) -> Floats:
    """The larger requested share of CPU and memory, or on a node with accelerators, of those alone."""
    shares, accelerators = requests / np.maximum(allocatable, 1), slice(len(USUAL), None)
    utilization: Floats = np.where(
        allocatable[accelerators].any(axis=0),
        shares[accelerators].max(axis=0, initial=0),
        shares[: len(MEASURED)].max(axis=0),
    )
    return utilization

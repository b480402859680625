"""Which nodes a pool could do without. The answer is kept for a moment."""

import numpy as np

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.ledger.indexes.tally import USUAL
from extender.ledger.pools import Pools
from extender.ledger.shelf_life import ShelfLife
from extender.ledger.state import ClusterState
from extender.model.node import ZONE
from extender.model.quantity import is_accelerator
from extender.usage.estimate import TYPICAL_USE
from extender.usage.resources import MEASURED

# Pods do not fit together perfectly, so the nodes that stay are not counted on for their last room.
MOST_REQUESTED = 0.95


class SpareNodes:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._asked: tuple[Pools, float] | None = None
        self._flags: Flags = np.zeros(0, bool)
        self._shelf_life = ShelfLife(state)

    def flags(self, pools: Pools, ceiling: float, now: float) -> Flags:
        """Say of each column of the table of nodes whether its pool could do without it."""
        state, asked = self._state, self._asked
        is_same = asked and asked[0] is pools and asked[1] == ceiling
        if not is_same or self._shelf_life.is_over(now):
            state.usage.bring_up_to_date(now)
            self._asked, self._flags = (pools, ceiling), _work_out(state, pools, ceiling)
            self._shelf_life.renew(now)
        return self._flags


def _work_out(state: ClusterState, pools: Pools, ceiling: float) -> Flags:
    nodes, usage = state.nodes, state.usage
    # Of equal nodes the last by name is spare first, since the first by name is the first to get a pod.
    columns = nodes.by_name().columns[::-1]
    resources = (*USUAL, *filter(is_accelerator, nodes.allocatable.total))
    allocatable, bound, held, per_node = (
        nodes.table(tally, resources, columns)
        for tally in (nodes.allocatable, nodes.bound_requests, nodes.held_requests, nodes.per_node_requests)
    )
    staying = np.flatnonzero(state.pods.is_per_node)
    staying_use = sum_by(
        state.pods.node[staying], usage.pods.estimate[TYPICAL_USE][:, staying], nodes.capacity
    )
    staying_use = staying_use[:, columns] + usage.nodes.counted_outside_pods[TYPICAL_USE][:, columns]
    use = usage.nodes.bound[TYPICAL_USE][:, columns] + usage.nodes.held[TYPICAL_USE][:, columns]

    # The rows are those of the requests, and then those of use. What belongs to a node goes away with it.
    measured, usual = slice(len(MEASURED)), slice(len(USUAL))
    limits = np.concatenate([allocatable, ceiling * allocatable[measured]])
    limits[usual] *= MOST_REQUESTED
    is_open = pools.is_open[columns]
    offers = (limits - np.concatenate([per_node, staying_use])) * is_open
    movable = np.concatenate([bound + held - per_node, use - staying_use])
    slack = sum_by(pools.of_node[columns], offers - movable, len(pools.names))

    fullness = (movable[measured] / np.maximum(allocatable[measured], 1)).max(axis=0)
    order = np.flatnonzero(is_open)[fullness[is_open].argsort(kind="stable")]
    ordered = columns[order]
    is_removable = ~pools.is_kept[ordered] & (nodes.keeping_pods[ordered] == 0)
    flags = np.zeros(nodes.capacity, bool)
    zones = nodes.domains(ZONE)[ordered]
    flags[ordered] = _within_slack(pools.of_node[ordered], zones, is_removable, offers[:, order], slack)
    return flags


def _within_slack(pools: Ints, zones: Ints, is_removable: Flags, takes: Floats, slack: Floats) -> Flags:
    """Mark each pool's first nodes, for as long as what they take away is within the pool's slack.

    The nodes come emptiest first. `takes` has a column for each node, `slack` one for each pool, and both
    have a row for each thing that could run out.
    """
    cells = np.unique(pools * (zones.max(initial=0) + 1) + zones, return_inverse=True)[1]
    fullest_of_cells = len(cells) - 1 - np.unique(cells[::-1], return_index=True)[1]
    keeps_a_node = np.bincount(cells, ~is_removable) > 0
    is_removable = is_removable.copy()
    # Each zone of a pool keeps a node, or replicas could not be spread over it.
    is_removable[fullest_of_cells[~keeps_a_node]] = False

    order = np.flatnonzero(is_removable)
    order = order[pools[order].argsort(kind="stable")]
    so_far = np.cumsum(np.maximum(takes[:, order], 0), axis=1)
    before_each = np.concatenate([np.zeros((len(takes), 1)), so_far], axis=1)
    within_pool = so_far - before_each[:, pools[order].searchsorted(pools[order])]
    is_spare = np.zeros(len(pools), bool)
    is_spare[order] = (within_pool <= slack[:, pools[order]] + 1e-3).all(axis=0)
    return is_spare

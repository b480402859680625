"""Which nodes a pool could do without."""

import numpy as np

from extender.arrays import Flags, Floats, Ints

# Pods do not fit together perfectly, so the nodes that stay are not counted on for their last room.
MOST_REQUESTED = 0.95


def spare_nodes(pools: Ints, zones: Ints, is_removable: Flags, takes: Floats, slack: Floats) -> Flags:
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

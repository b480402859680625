"""Picks the fewest changes that would free some nodes.

A change is an index. `savings` has shape (resources, changes), and a `shortfall` has an entry for each
resource. Both are measured in average nodes. `taken` has the changes that are chosen already.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from extender.arrays import Flags, Floats

_ROUNDING = 1e-6
# The last node is given up if it takes over 10 changes, and over 4 times the mean of the other nodes.
_MANY_CHANGES, _TIMES_THE_OTHERS = 10, 4


def most_cuts(workloads: int) -> int:
    """The most cuts to propose. Somebody must review each, and those beyond a quarter free little."""
    return max(_MANY_CHANGES, workloads // 4)


def nodes_worth_freeing(savings: Floats, shortfalls: Sequence[Floats], taken: Flags, most: int) -> int:
    """How many nodes to aim for. `shortfalls` has what would be lacking without each further one.

    The first node that needs a change is always aimed for, or it would seem that none could be freed.
    """
    if not shortfalls:
        return 0
    order = list(_most_useful_first(savings, shortfalls[-1] - savings @ taken, ~taken))
    running_totals = np.column_stack([savings @ taken, savings[:, order]]).cumsum(axis=1)
    changes = [first_enough(running_totals, shortfall) for shortfall in shortfalls]
    free = changes.count(0)
    while len(changes) > free + 1:
        last, others = changes[-1] - changes[-2], changes[-2] / (len(changes) - 1 - free)
        if changes[-1] <= most and last <= max(_MANY_CHANGES, _TIMES_THE_OTHERS * others):
            break
        changes.pop()
    return len(changes)


def first_enough(running_totals: Floats, shortfall: Floats) -> int:
    """The index of the first running total that covers the shortfall, or else of the last."""
    is_enough = (running_totals >= shortfall[:, None] - _ROUNDING).all(axis=0)
    return int(is_enough.argmax()) if is_enough.any() else running_totals.shape[1] - 1


def fewest_changes(savings: Floats, shortfall: Floats, taken: Flags, most: int | None = None) -> Flags:
    """Add to the changes that are `taken` until their `savings` cover the `shortfall`."""
    chosen = taken.copy()
    for change in islice(_most_useful_first(savings, shortfall - savings @ taken, ~taken), most):
        if (savings @ chosen >= shortfall - _ROUNDING).all():
            break
        chosen[change] = True
    # A later change may have made an earlier one needless.
    for change in np.flatnonzero(chosen & ~taken)[np.argsort(savings[:, chosen & ~taken].sum(axis=0))]:
        is_met = savings @ chosen - savings[:, change] >= shortfall - _ROUNDING
        chosen[change] = not (is_met | (savings[:, change] <= 0)).all()
    return chosen


def in_order(savings: Floats, shortfall: Floats, chosen: Flags) -> list[int]:
    """The chosen changes: first those that cover the shortfall, and then the rest by size."""
    useful = list(_most_useful_first(savings, shortfall - np.minimum(savings, 0) @ chosen, chosen))
    by_size = np.argsort(-savings.sum(axis=0), kind="stable")
    return list(dict.fromkeys([*useful, *by_size[chosen[by_size]].tolist()]))


def _most_useful_first(savings: Floats, shortfall: Floats, among: Flags) -> Iterator[int]:
    """Yield changes greedily. The resource with the largest shortfall has the most weight."""
    gains, shortfall = np.maximum(savings, 0) * among, shortfall.copy()
    while (worth := (lacking := np.maximum(shortfall, 0)) @ np.minimum(gains, lacking[:, None])).max(
        initial=0
    ) > 0:
        change = int(worth.argmax())
        yield change
        shortfall -= gains[:, change]
        gains[:, change] = 0

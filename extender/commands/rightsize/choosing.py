"""The fewest changes that would let some nodes go. Changes go by number, and amounts are in nodes' worth."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from extender.arrays import Flags, Floats

_ROUNDING = 1e-6
# A last node is not worth more changes than this, if that is also this many times what the others took each.
_MANY_CHANGES, _TIMES_THE_OTHERS = 10, 4


def most_cuts(workloads: int) -> int:
    """Somebody must review each cut, and those beyond a quarter of the workloads free little."""
    return max(_MANY_CHANGES, workloads // 4)


def worthwhile(savings: Floats, shorts: Sequence[Floats], taken: Flags, most: int) -> int:
    """Say how many of some nodes to aim for. `shorts` has what would be lacking without each further one.

    The first node that needs a change is always aimed for, or it would seem that none could be freed.
    """
    if not shorts:
        return 0
    order = list(_most_useful_first(savings, shorts[-1] - savings @ taken, ~taken))
    so_far = np.column_stack([savings @ taken, savings[:, order]]).cumsum(axis=1)
    changes = [first_enough(so_far, short) for short in shorts]
    free = changes.count(0)
    while len(changes) > free + 1:
        last, others = changes[-1] - changes[-2], changes[-2] / (len(changes) - 1 - free)
        if changes[-1] <= most and last <= max(_MANY_CHANGES, _TIMES_THE_OTHERS * others):
            break
        changes.pop()
    return len(changes)


def first_enough(so_far: Floats, short: Floats) -> int:
    """Find the first of these running sums that makes up what is short, or else the last."""
    is_enough = (so_far >= short[:, None] - _ROUNDING).all(axis=0)
    return int(is_enough.argmax()) if is_enough.any() else so_far.shape[1] - 1


def fewest(savings: Floats, short: Floats, taken: Flags, most: int | None = None) -> Flags:
    """Add to the changes that are `taken` until their `savings` make up what each resource is `short`."""
    chosen = taken.copy()
    for change in islice(_most_useful_first(savings, short - savings @ taken, ~taken), most):
        if (savings @ chosen >= short - _ROUNDING).all():
            break
        chosen[change] = True
    # A later change may have made an earlier one needless.
    for change in np.flatnonzero(chosen & ~taken)[np.argsort(savings[:, chosen & ~taken].sum(axis=0))]:
        is_met = savings @ chosen - savings[:, change] >= short - _ROUNDING
        chosen[change] = not (is_met | (savings[:, change] <= 0)).all()
    return chosen


def in_order(savings: Floats, short: Floats, chosen: Flags) -> list[int]:
    useful = list(_most_useful_first(savings, short - np.minimum(savings, 0) @ chosen, chosen))
    by_size = np.argsort(-savings.sum(axis=0), kind="stable")
    return list(dict.fromkeys([*useful, *by_size[chosen[by_size]].tolist()]))


def _most_useful_first(savings: Floats, short: Floats, among: Flags) -> Iterator[int]:
    """The resource that is shortest keeps the most nodes, so it counts for most."""
    gains, short = np.maximum(savings, 0) * among, short.copy()
    while (worth := (lacking := np.maximum(short, 0)) @ np.minimum(gains, lacking[:, None])).max(
        initial=0
    ) > 0:
        change = int(worth.argmax())
        yield change
        short -= gains[:, change]
        gains[:, change] = 0

"""The rule that gives a pod whole cores of its own, and puts the fraction of its request on a shared core.

`free` has each core's free millicores. A core is unused, shared (partly taken) or full. `max_shared` is
`--max-shared-cores`, and a full core does not count towards it.
"""

from collections.abc import Sequence
from enum import StrEnum

from extender.model.pinned_cores import CORE, Cores


class PinningRefusal(StrEnum):
    """Why a pod cannot be pinned on a node. The texts have no figures, so that Events can group them."""

    NO_REQUEST = "a pinned pod must request CPU"
    UNKNOWN_NODE = "the node has not been seen yet"
    TOO_FEW_FREE = "too few wholly free cores to pin"
    CAP_REACHED = "no shared core has room, and --max-shared-cores allows no more"


def allocate(free: Sequence[int], millicores: int, max_shared: int | None) -> Cores | PinningRefusal:
    """Choose the cores for a request, lowest IDs first.

    The fraction goes to the fullest shared core that has room, or else to an unused core.
    """
    if millicores <= 0:
        return PinningRefusal.NO_REQUEST
    whole, fraction = divmod(millicores, CORE)
    unused = [core for core, left in enumerate(free) if left == CORE]
    shared = [core for core, left in enumerate(free) if 0 < left < CORE]
    with_room = [core for core in shared if free[core] >= fraction]
    needs_new_shared_core = fraction > 0 and not with_room
    unused_needed = whole + 1 if needs_new_shared_core else whole
    if len(unused) < unused_needed:
        return PinningRefusal.TOO_FEW_FREE
    if not needs_new_shared_core:
        shared_core = min(with_room, key=free.__getitem__) if fraction else None
        return Cores(tuple(unused[:whole]), shared_core, fraction)
    if max_shared is not None and len(shared) >= max_shared:
        return PinningRefusal.CAP_REACHED
    return Cores(tuple(unused[1 : whole + 1]), unused[0], fraction)


def take(free: list[int], cores: Cores) -> None:
    """Subtract a pod's cores from `free`. A core that the node no longer has is skipped."""
    taken = [(core, CORE) for core in cores.own]
    if cores.shared is not None:
        taken.append((cores.shared, cores.fraction))
    for core, millicores in taken:
        if core < len(free):
            free[core] = max(0, free[core] - millicores)


def capacity(free: Sequence[int], millicores: int, max_shared: int | None, enough: int) -> int:
    """How many pods of this request fit one after another, counting no further than `enough`."""
    left = list(free)
    for count in range(enough):
        cores = allocate(left, millicores, max_shared)
        if isinstance(cores, PinningRefusal):
            return count
        take(left, cores)
    return enough

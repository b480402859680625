"""Giving a pod whole cores of its own, and its fraction on a shared one.

`free` has each core's free millicores. A core is free when untouched, shared when partly taken, and spent
at zero. A spent core is not a shared core, and does not count against the cap.
"""

from collections.abc import Sequence
from enum import StrEnum

from extender.model.pinned_cores import CORE, Cores


class Refusal(StrEnum):
    """Events group identical reasons, so these hold no figures."""

    NO_REQUEST = "a pinned pod must request CPU"
    UNKNOWN_NODE = "the node has not been seen yet"
    TOO_FEW_FREE = "too few wholly free cores to pin"
    CAP_REACHED = "no shared core has room, and --max-shared-cores allows no more"


def allocate(free: Sequence[int], millicores: int, max_shared: int | None) -> Cores | Refusal:
    """The fraction goes to the fullest shared core with room, or else opens a free one. Lowest ids first."""
    if millicores <= 0:
        return Refusal.NO_REQUEST
    whole, fraction = divmod(millicores, CORE)
    untouched = [core for core, left in enumerate(free) if left == CORE]
    shared = [core for core, left in enumerate(free) if 0 < left < CORE]
    with_room = [core for core in shared if free[core] >= fraction]
    opens_one = bool(fraction) and not with_room
    if len(untouched) < whole + opens_one:
        return Refusal.TOO_FEW_FREE
    if not opens_one:
        return Cores(
            tuple(untouched[:whole]), min(with_room, key=free.__getitem__) if fraction else None, fraction
        )
    if max_shared is not None and len(shared) >= max_shared:
        return Refusal.CAP_REACHED
    return Cores(tuple(untouched[1 : whole + 1]), untouched[0], fraction)


def take(free: list[int], cores: Cores) -> None:
    """A core that the node no longer has is passed over."""
    for core, millicores in [*((core, CORE) for core in cores.own), (cores.shared, cores.fraction)]:
        if core is not None and core < len(free):
            free[core] = max(0, free[core] - millicores)


def capacity(free: Sequence[int], millicores: int, max_shared: int | None, enough: int) -> int:
    """How many fit one after another, counting no further than `enough`."""
    left = list(free)
    for count in range(enough):
        cores = allocate(left, millicores, max_shared)
        if isinstance(cores, Refusal):
            return count
        take(left, cores)
    return enough

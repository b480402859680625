"""Which cores a pinned pod has. The annotations on its Binding are the only record."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

import msgspec

from extender.model import api

PIN_CPU = "plimsoll/pin-cpu"
"""The resource that asks for pinning. It is only a marker: the amount is the pod's CPU request."""
CPUSET, OWN_CPUS, SHARED_CPU = "plimsoll/cpuset", "plimsoll/own-cpus", "plimsoll/shared-cpu"

CORE = 1000
"""Millicores in one core."""
MAX_CORES = 8192
"""The most that Linux can be built for."""
_CORE_OR_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class Cores(msgspec.Struct, frozen=True, gc=False):
    """The cores of one pinned pod, by their Linux CPU numbers."""

    own: tuple[int, ...]
    """The cores that it has to itself."""
    shared: int | None
    """The core that it shares with other pinned pods, if any."""
    fraction: int
    """The millicores taken of the shared core."""

    def __bool__(self) -> bool:
        return bool(self.own) or self.shared is not None

    def annotations(self) -> dict[str, str]:
        """Always all three, so that none that was copied from another pod survives."""
        shared = [] if self.shared is None else [self.shared]
        return {
            CPUSET: cpu_list([*self.own, *shared]),
            OWN_CPUS: cpu_list(self.own),
            SHARED_CPU: cpu_list(shared),
        }


NO_CORES = Cores((), None, 0)


def read_cores(metadata: api.Metadata, millicores: int) -> Cores | None:
    """The cores that a bound pod claims, or None if they are more than its request could have got it.

    Anyone who can edit a pod can edit its annotations. But a pod whose spec has changed may have been
    resized, and runs on the cores that it was given. Its old share is then not known, so it keeps the whole
    of the shared core.
    """
    annotations = metadata.annotations or {}
    shared = next((run.start for run in cpu_runs(annotations.get(SHARED_CPU, ""))), None)
    # Where the list of its own cores has been removed, the whole set still tells them.
    listed = annotations.get(OWN_CPUS) or annotations.get(CPUSET, "")
    whole, fraction = divmod(millicores, CORE)
    most = MAX_CORES if (metadata.generation or 1) > 1 else whole
    own = tuple(islice((core for core in chain(*cpu_runs(listed)) if core != shared), most + 1))
    if len(own) > most:
        return None
    if shared is None:
        return Cores(own, None, 0)
    is_fraction_known = fraction > 0 and len(own) <= whole
    return Cores(own, shared, fraction if is_fraction_known else CORE)


def cpu_list(cores: Iterable[int]) -> str:
    """Format cores as a Linux CPU list, such as 0-2,5."""
    # Consecutive cores have the same difference between their number and their index.
    runs = (
        [core for _, core in run]
        for _, run in groupby(enumerate(sorted(cores)), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def cpu_runs(text: str) -> Iterator[range]:
    """Give the cores of a CPU list, in order and each once, however often the list repeats them.

    A part that is not a core or a range is passed over, since the pod's load must count regardless.
    """
    parts = (_CORE_OR_RANGE.fullmatch(part.strip()) for part in text.split(",", MAX_CORES))
    reached = 0
    for first, last in sorted({(int(part[1]), int(part[2] or part[1])) for part in parts if part}):
        if run := range(max(first, reached), min(last + 1, MAX_CORES)):
            yield run
            reached = run.stop

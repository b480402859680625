"""Which cores a pinned pod has. The annotations on its Binding are the only record."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby

import msgspec

PIN_CPU = "plimsoll/pin-cpu"
"""The resource that asks for pinning. It is only a marker: the amount is the pod's CPU request."""
CPUSET, OWN_CPUS, SHARED_CPU = "plimsoll/cpuset", "plimsoll/own-cpus", "plimsoll/shared-cpu"

CORE = 1000
MAX_CORES = 8192
"""The most that Linux can be built for."""


class Cores(msgspec.Struct, frozen=True, gc=False):
    own: tuple[int, ...]
    shared: int | None
    fraction: int
    """The millicores taken of the shared core."""

    def annotations(self) -> dict[str, str]:
        """Always all three, so that none that was copied from another pod survives."""
        shared = [] if self.shared is None else [self.shared]
        return {
            CPUSET: cpu_list([*self.own, *shared]),
            OWN_CPUS: cpu_list(self.own),
            SHARED_CPU: cpu_list(shared),
        }


def read_cores(annotations: Mapping[str, str], millicores: int) -> Cores:
    """If the pod has been resized to whole cores, its old share is not known, so it keeps the whole core."""
    shared = parse_cpu_list(annotations.get(SHARED_CPU, ""))
    own = parse_cpu_list(annotations.get(OWN_CPUS, ""))
    return Cores(own, shared[0], millicores % CORE or CORE) if shared else Cores(own, None, 0)


def cpu_list(cores: Iterable[int]) -> str:
    """As Linux writes it: 0-2,5."""
    runs = (
        [core for _, core in run]
        for _, run in groupby(enumerate(sorted(cores)), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """A part that is not a core or a range is passed over, since the pod's load must count regardless."""
    cores: set[int] = set()
    for part in text.split(",", MAX_CORES):
        if match := re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part.strip()):
            cores.update(range(int(match[1]), min(int(match[2] or match[1]) + 1, MAX_CORES)))
            if len(cores) == MAX_CORES:
                break
    return tuple(sorted(cores))

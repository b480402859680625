"""What a user may choose about the advice. Each field has a flag of the same name."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from extender.model.errors import BadInputError
from extender.model.quantity import CPU, LARGEST_AMOUNT, MEMORY

LOWEST_PERCENTILE = 50
_MOST_HEADROOM = 10
_PATTERN = re.compile(r"[a-z0-9*-]+(/[a-z0-9*.-]+)?")
_WORKLOAD = re.compile(r"[a-z0-9-]+(/[A-Za-z0-9]+)?/[a-z0-9.-]+")


@dataclass(frozen=True)
class AdviceSettings:
    """How use becomes requests, and for which workloads. A value out of range raises BadInputError."""

    cpu_percentile: float = 95
    """The percentile of CPU use that a request covers."""
    memory_percentile: float = 100
    """The percentile of memory use that a cut still covers. 100 is the maximum."""
    headroom: float = 0.15
    """What is added to that use, as a share of it."""
    min_cpu: int = 10
    """No CPU request is cut below this many millicores."""
    min_memory: int = 0
    """No memory request is cut below this many bytes."""
    only: str | None = None
    """The one resource to change, `cpu` or `memory`. None changes both."""
    exclude: tuple[str, ...] = ()
    """The workloads to leave, each as NAMESPACE or NAMESPACE/NAME, in which `*` matches any text."""
    namespaces: tuple[str, ...] = ()
    """The namespaces to advise on. Empty means all but kube-system."""
    workloads: tuple[str, ...] = ()
    """The workloads to advise on, each as NAMESPACE/NAME or NAMESPACE/KIND/NAME. Empty means all."""
    with_limits: bool = False
    """Whether a memory request that equals its limit is lowered together with the limit."""

    def __post_init__(self) -> None:
        for resource, percentile in ((CPU, self.cpu_percentile), (MEMORY, self.memory_percentile)):
            if not LOWEST_PERCENTILE <= percentile <= 100:
                raise BadInputError(
                    f"--{resource}-percentile must be from {LOWEST_PERCENTILE} to 100, not {percentile:g}"
                )
        if not 0 <= self.headroom <= _MOST_HEADROOM:
            raise BadInputError(
                f"--headroom must be from 0% to {_MOST_HEADROOM:.0%}, not {self.headroom:.0%}"
            )
        if not 1 <= self.min_cpu <= LARGEST_AMOUNT:
            raise BadInputError("--min-cpu must be a quantity of at least 1m")
        if not 0 <= self.min_memory <= LARGEST_AMOUNT:
            raise BadInputError("--min-memory must be a quantity that is not negative")
        if self.only not in (None, CPU, MEMORY):
            raise BadInputError(f"--only must be cpu or memory, not {self.only!r}")
        if self.with_limits and self.only == CPU:
            raise BadInputError("--with-limits changes only memory, so it cannot go with --only cpu")
        self._check_names()

    def _check_names(self) -> None:
        for pattern in self.exclude:
            if not _PATTERN.fullmatch(pattern):
                raise BadInputError(
                    f"--exclude {pattern!r} is not NAMESPACE or NAMESPACE/NAME, such as shop/db-*"
                )
        for workload in self.workloads:
            if not _WORKLOAD.fullmatch(workload):
                raise BadInputError(
                    f"--workload {workload!r} is not NAMESPACE/NAME or NAMESPACE/KIND/NAME, such as shop/web"
                )
            if self.namespaces and workload.partition("/")[0] not in self.namespaces:
                raise BadInputError(f"--workload {workload} is in no namespace that --namespace names")

    @property
    def resources(self) -> tuple[str, ...]:
        """The resources whose requests may change."""
        return (self.only,) if self.only else (CPU, MEMORY)

    def selects(self, workload: str) -> bool:
        """Whether --namespace and --workload let this namespace/Kind/name through."""
        namespace, kind, name = workload.lower().split("/", 2)
        names = (f"{namespace}/{name}", f"{namespace}/{kind}/{name}")
        return (not self.namespaces or namespace in self.namespaces) and (
            not self.workloads or any(wanted.lower() in names for wanted in self.workloads)
        )

    def excludes(self, namespace: str, name: str) -> bool:
        return any(
            fnmatchcase(f"{namespace}/{name}" if "/" in pattern else namespace, pattern)
            for pattern in self.exclude
        )

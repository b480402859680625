"""One workload's pods, as a plan places them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.arrays import Flags
from extender.commands.plan.planned_cluster import PlannedCluster
from extender.commands.plan.shortfall import Shortfall, shortfall_of
from extender.scheduler.pod_info import PodInfo


@dataclass
class PlacementTask:
    """The pods that one workload needs, and those of them that have been placed so far."""

    cluster: PlannedCluster
    name: str
    replicas: int
    pod: Callable[[int], PodInfo]
    """Returns the pod with a given number, counting from 0."""
    placed: list[PodInfo] = field(default_factory=list)
    replaced: int = 0
    """How many running pods the new ones replace."""
    unchecked: dict[str, None] = field(default_factory=dict)
    """What could not be checked, as an ordered set."""
    notes: list[str] = field(default_factory=list)
    admission: str | None = None
    is_hook: bool = False
    may_wait: bool = True
    """Whether `add` could place its remaining pods later, once others have come or gone."""

    @property
    def placements(self) -> Counter[str]:
        return Counter(info.pod.node for info in self.placed)

    def place(self, number: int, among: Flags | None = None) -> str | None:
        """Place the pod with this number. Returns its node, or None if it does not fit."""
        new_pod = self.pod(number)
        self.unchecked |= dict.fromkeys(new_pod.constraints.unchecked)
        if not (placed := self.cluster.create(new_pod, among)):
            return None
        self.placed.append(placed)
        self.unchecked |= dict.fromkeys(self.cluster.mounts.unchecked_for(placed))
        return placed.pod.node

    def add(self) -> Shortfall | None:
        """Place the replicas that are still to be placed."""
        for number in range(len(self.placed), self.replicas):
            if not self.place(number):
                return self.shortfall(number, self.pod(number))
        return None

    def shortfall(self, fit: int, new_pod: PodInfo, among: Flags | None = None) -> Shortfall:
        if refusal := self.cluster.why_no_quota(new_pod):
            return self.refused(refusal, fit)
        return shortfall_of(self.cluster.simulation, self.name, new_pod, self.replicas, fit, among)

    def refused(self, why: str, fit: int = 0) -> Shortfall:
        return replace(Shortfall(self.name, self.replicas, fit, {}, {}, {}), refused=why)

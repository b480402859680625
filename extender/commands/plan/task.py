"""One workload's pods, as a plan places them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.arrays import Flags
from extender.commands.plan.shortfall import Shortfall, shortfall_of
from extender.commands.plan.stage import Stage
from extender.scheduler.pod_info import PodInfo


@dataclass
class Task:
    stage: Stage
    name: str
    replicas: int
    pod: Callable[[int], PodInfo]
    """Given how many have been placed, this gives the next."""
    placed: list[PodInfo] = field(default_factory=list)
    replaced: int = 0
    unchecked: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    admission: str | None = None
    is_hook: bool = False
    may_wait: bool = True
    """Its pods that do not fit yet could be placed by `add`, once others have come or gone."""

    @property
    def placements(self) -> Counter[str]:
        return Counter(each.pod.node for each in self.placed)

    def place(self, number: int, among: Flags | None = None) -> str | None:
        like = self.pod(number)
        self.unchecked |= dict.fromkeys(like.constraints.unchecked)
        if not (placed := self.stage.create(like, among)):
            return None
        self.placed.append(placed)
        self.unchecked |= dict.fromkeys(self.stage.mounts.doubts_about(placed))
        return placed.pod.node

    def add(self) -> Shortfall | None:
        """Place the replicas that are still to be placed."""
        for number in range(len(self.placed), self.replicas):
            if not self.place(number):
                return self.shortfall(number, self.pod(number))
        return None

    def shortfall(self, fit: int, like: PodInfo, among: Flags | None = None) -> Shortfall:
        if refusal := self.stage.why_no_quota(like):
            return self.refused(refusal, fit)
        return shortfall_of(self.stage.simulation, self.name, like, self.replicas, fit, among)

    def refused(self, why: str, fit: int = 0) -> Shortfall:
        return replace(Shortfall(self.name, self.replicas, fit, {}, {}, {}), refused=why)

"""Comparing Plimsoll's run of a scenario with two of stock's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from benchmarks.mixed.groups import REPLICATED, Group, Kind, Preference
from benchmarks.mixed.play import Moment, Run
from benchmarks.mixed.scenario import Scenario
from extender.model.node import HOSTNAME, ZONE

MARGIN_POINTS = 5


@dataclass(frozen=True)
class Exposure:
    """This is the most members that a group would lose to one node or one zone failing, after one phase."""

    group: Group
    phase: str
    topology_key: str
    ours: int
    stock: tuple[int, ...]
    is_by_size: bool
    """The group asked for nothing, and no node or zone has more than its share by CPU, rounded up."""

    @property
    def is_worse(self) -> bool:
        return self.ours > max(self.stock) and not self.is_by_size

    @property
    def is_better(self) -> bool:
        return self.ours < min(self.stock)


@dataclass(frozen=True)
class PairedRun:
    scenario: Scenario
    stock: list[Run]
    ours: Run

    def groups(self, kind: Kind | None = None) -> list[Group]:
        return [
            group for group in [*self.scenario.running, *self.scenario.burst] if kind in (None, group.kind)
        ]

    def hottest(self, run: Run, phase: str | None = None, kind: Kind | None = None) -> float | None:
        """Give the hottest node after this phase or any, among those with this kind of pod or any."""
        heats = [
            moment.fullest[node]
            for moment in _moments(run, phase)
            for group in self.groups(kind)
            for node in moment.homes.get(group.name, ())
        ]
        return max(heats, default=None)

    def against_stock(self, phase: str | None = None, kind: Kind | None = None) -> tuple[float, float] | None:
        """Give the mean of stock's hottest nodes, and ours."""
        ours, stock = (
            self.hottest(self.ours, phase, kind),
            [self.hottest(run, phase, kind) for run in self.stock],
        )
        return (fmean(filter(None, stock)), ours) if ours and any(stock) else None

    def pending(self, run: Run, phase: str | None = None, kind: Kind | None = None) -> int:
        return sum(
            moment.pending.get(g.name, 0) for moment in _moments(run, phase) for g in self.groups(kind)
        )

    def outcomes(self, kind: Kind | None = None) -> Counter[str]:
        return sum(
            (Counter(self.ours.outcomes.get(group.name, {})) for group in self.groups(kind)), Counter()
        )

    def exposures(self, kind: Kind | None = None) -> Iterator[Exposure]:
        for key in (HOSTNAME, ZONE):
            for group in self.groups(kind):
                for phase, moment in self.ours.after.items():
                    if group.kind in REPLICATED and len(moment.homes.get(group.name, ())) > 1:
                        yield self._exposure(group, phase, key)

    def _exposure(self, group: Group, phase: str, key: str) -> Exposure:
        domain_of = {
            node["metadata"]["name"]: node["metadata"]["labels"][key] for node in self.scenario.nodes
        }
        cores: Counter[str] = Counter()
        for node in self.scenario.nodes:
            name = node["metadata"]["name"]
            is_open = name.startswith("gpu") if group.kind is Kind.GPU else not node["spec"].get("taints")
            cores[domain_of[name]] += is_open * int(node["status"]["allocatable"]["cpu"])
        ours, *stock = (
            Counter(domain_of[node] for node in run.after[phase].homes.get(group.name, ()))
            for run in [self.ours, *self.stock]
        )
        most = tuple(max(each.values(), default=0) for each in stock)
        is_by_size = group.preference is Preference.NONE and all(
            members <= max(*most, ceil(ours.total() * cores[domain] / cores.total()))
            for domain, members in ours.items()
        )
        return Exposure(group, phase, key, max(ours.values()), most, is_by_size)


def _moments(run: Run, phase: str | None) -> list[Moment]:
    return [run.after[phase]] if phase else list(run.after.values())

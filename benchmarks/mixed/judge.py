"""Comparing Plimsoll's run of a scenario with the default scheduler's runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from benchmarks.mixed.groups import REPLICATED, PodGroup, PodKind, SoftConstraint
from benchmarks.mixed.play import MixedRun, PhaseResult
from benchmarks.mixed.scenario import MixedScenario
from extender.model.node import HOSTNAME, ZONE


@dataclass(frozen=True)
class Exposure:
    """The most pods that a group would lose if one node or one zone failed, after one phase."""

    group: PodGroup
    phase: str
    topology_key: str
    ours: int
    """The number under Plimsoll."""
    baseline: tuple[int, ...]
    """The number in each of the default scheduler's runs."""
    follows_node_sizes: bool
    """Whether the group has no preference, and no node or zone has more than its share by CPU, rounded up."""

    @property
    def is_worse(self) -> bool:
        return self.ours > max(self.baseline) and not self.follows_node_sizes

    @property
    def is_better(self) -> bool:
        return self.ours < min(self.baseline)


@dataclass(frozen=True)
class PairedRun:
    """One scenario's runs under the default scheduler and under Plimsoll."""

    scenario: MixedScenario
    baseline: list[MixedRun]
    ours: MixedRun

    def groups(self, kind: PodKind | None = None) -> list[PodGroup]:
        return [
            group for group in [*self.scenario.running, *self.scenario.burst] if kind in (None, group.kind)
        ]

    def hottest(self, run: MixedRun, phase: str | None = None, kind: PodKind | None = None) -> float | None:
        """The highest use of any node that has this kind of pod, in percent. None means any phase or kind."""
        percents = [
            result.percent_used[node]
            for result in _phase_results(run, phase)
            for group in self.groups(kind)
            for node in result.nodes_by_group.get(group.name, ())
        ]
        return max(percents, default=None)

    def hottest_pair(
        self, phase: str | None = None, kind: PodKind | None = None
    ) -> tuple[float, float] | None:
        """The hottest node's use under the default scheduler, as a mean of its runs, and under Plimsoll."""
        ours = self.hottest(self.ours, phase, kind)
        baseline = [self.hottest(run, phase, kind) for run in self.baseline]
        if not ours or not any(baseline):
            return None
        return fmean(percent for percent in baseline if percent), ours

    def pending(self, run: MixedRun, phase: str | None = None, kind: PodKind | None = None) -> int:
        return sum(
            result.pending.get(group.name, 0)
            for result in _phase_results(run, phase)
            for group in self.groups(kind)
        )

    def outcomes(self, kind: PodKind | None = None) -> Counter[str]:
        return sum(
            (Counter(self.ours.outcomes.get(group.name, {})) for group in self.groups(kind)), Counter()
        )

    def exposures(self, kind: PodKind | None = None) -> Iterator[Exposure]:
        for key in (HOSTNAME, ZONE):
            for group in self.groups(kind):
                for phase, result in self.ours.after.items():
                    if group.kind in REPLICATED and len(result.nodes_by_group.get(group.name, ())) > 1:
                        yield self._exposure(group, phase, key)

    def _exposure(self, group: PodGroup, phase: str, key: str) -> Exposure:
        domain_of = {
            node["metadata"]["name"]: node["metadata"]["labels"][key] for node in self.scenario.nodes
        }
        cores: Counter[str] = Counter()
        for node in self.scenario.nodes:
            name = node["metadata"]["name"]
            is_eligible = (
                name.startswith("gpu") if group.kind is PodKind.GPU else not node["spec"].get("taints")
            )
            if is_eligible:
                cores[domain_of[name]] += int(node["status"]["allocatable"]["cpu"])
        ours, *baseline = (
            Counter(domain_of[node] for node in run.after[phase].nodes_by_group.get(group.name, ()))
            for run in [self.ours, *self.baseline]
        )
        most = tuple(max(by_domain.values(), default=0) for by_domain in baseline)
        follows_node_sizes = group.preference is SoftConstraint.NONE and all(
            members <= max(*most, ceil(ours.total() * cores[domain] / cores.total()))
            for domain, members in ours.items()
        )
        return Exposure(group, phase, key, max(ours.values()), most, follows_node_sizes)


def _phase_results(run: MixedRun, phase: str | None) -> list[PhaseResult]:
    return [run.after[phase]] if phase else list(run.after.values())

"""Models of other schedulers, written from their formulas. None of their code runs."""

from collections import deque
from math import log

import numpy as np

from benchmarks.traces.scenario import Fleet
from benchmarks.traces.simulation import Replica, SchedulerModel
from extender.arrays import Floats, Ints


class DefaultScheduler(SchedulerModel):
    """kube-scheduler's default scoring.

    Least allocated + balanced allocation + 2 × default spreading + 3 × taints. Ties are random.
    """

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng([seed, 1])

    def take_over(self, fleet: Fleet, nodes: Ints) -> None:
        super().take_over(fleet, nodes)
        self._is_marked = np.zeros(len(fleet.names), bool)

    def marked(self, nodes: set[int]) -> None:
        self._is_marked[:] = False
        self._is_marked[list(nodes)] = True

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        share = ((requested + pod.workload.requests[:, None]) / self.fleet.allocatable)[:, feasible]
        balanced = np.floor(100 * (1 - abs(share[0] - share[1]) / 2))
        score = (
            self.fit_score(share)
            + balanced
            + 2 * _spreading(self.fleet.zones, feasible, siblings)
            + self.plugin_score(pod)[feasible]
            - 300 * self._is_marked[feasible]
        )
        return int(self._random.choice(feasible[score == score.max()]))

    def fit_score(self, share: Floats) -> Floats:
        """The NodeResourcesFit score, from the fraction of each node that would be requested."""
        least_allocated: Floats = np.floor(100 * (1 - share)).sum(axis=0) // 2
        return least_allocated

    def plugin_score(self, pod: Replica) -> Floats:
        """The score of an extra plugin for every node of the fleet. The default scheduler has none."""
        return np.zeros(len(self.fleet.zones))


class MostAllocated(DefaultScheduler):
    """The default scheduler, with the scoring strategy that is meant for autoscaled clusters."""

    def fit_score(self, share: Floats) -> Floats:
        most_allocated: Floats = np.floor(100 * share).sum(axis=0) // 2
        return most_allocated


def _spreading(zone_of: Ints, feasible: Ints, siblings: Ints) -> Floats:
    """The PodTopologySpread score.

    Each domain costs count × ln(domains + 2) + maxSkew − 1, where maxSkew is 3 for nodes and 5 for zones.
    """
    zones = zone_of[feasible]
    by_node = siblings[feasible] * log(len(feasible) + 2) + 2
    by_zone = np.bincount(zone_of, siblings)[zones] * log(len(set(zones.tolist())) + 2) + 4
    cost = np.round(by_node + by_zone)
    score: Floats = 100 * (cost.max() + cost.min() - cost) // cost.max()
    return score


class Koordinator(DefaultScheduler):
    """Koordinator's loadaware plugin, which adds the mean free share by usage.

    A new pod counts for 85% of its CPU request and 70% of its memory request.
    """

    _ESTIMATE = np.array([0.85, 0.70])
    _THRESHOLD = np.array([[0.65], [0.95]])

    def __init__(self, seed: int, rejects: bool) -> None:
        super().__init__(seed)
        self._rejects = rejects

    def take_over(self, fleet: Fleet, nodes: Ints) -> None:
        super().take_over(fleet, nodes)
        self._usage = np.zeros_like(fleet.allocatable)

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        self._usage = node_use.copy()

    def bound(self, pod: Replica) -> None:
        self._usage[:, pod.node] += self._ESTIMATE * pod.workload.requests

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        if self._rejects:
            feasible = feasible[(self._share(pod)[:, feasible] <= self._THRESHOLD).all(axis=0)]
        return super().choose(pod, feasible, requested, siblings) if len(feasible) else None

    def plugin_score(self, pod: Replica) -> Floats:
        score: Floats = np.floor(100 * np.maximum(0, 1 - self._share(pod))).sum(axis=0) // 2
        return score

    def _share(self, pod: Replica) -> Floats:
        share: Floats = (
            self._usage + (self._ESTIMATE * pod.workload.requests)[:, None]
        ) / self.fleet.allocatable
        return share


class Trimaran(DefaultScheduler):
    """LoadVariationRiskBalancing: adds 100 × (1 − (mean + request + sd) ÷ 2) on the worse resource."""

    def __init__(self, seed: int, sd_power: float) -> None:
        super().__init__(seed)
        self._sd_power = sd_power
        self._last_15_minutes: deque[Floats] = deque(maxlen=3)

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        self._last_15_minutes.append(node_use / self.fleet.allocatable)

    def plugin_score(self, pod: Replica) -> Floats:
        window = np.array(self._last_15_minutes)
        mean = np.minimum(1, window.mean(axis=0) + pod.workload.requests[:, None] / self.fleet.allocatable)
        risk = (mean + np.minimum(1, window.std(axis=0)) ** self._sd_power) / 2
        score: Floats = np.round(100 * (1 - risk.max(axis=0)))
        return score

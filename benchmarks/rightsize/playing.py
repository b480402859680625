"""Playing the cases of one seed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from time import process_time

import numpy as np

from benchmarks.rightsize.advice import LEAN_SETTINGS, Recommendation, price_of, recommend
from benchmarks.rightsize.cases import CLUSTERS, Case, SizingMethod
from benchmarks.rightsize.formulas import like_krr, like_vpa
from benchmarks.rightsize.replay import Requests, RightsizingReplay
from benchmarks.rightsize.saved import SavedResults
from benchmarks.traces.autoscaled import autoscaled_script
from benchmarks.traces.data import STEP_SECONDS, STEPS_A_DAY
from benchmarks.traces.floored import WatchingWithFloor
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.scenario import Fleet
from benchmarks.traces.simulation import SchedulerModel
from extender.arrays import Floats
from extender.commands.rightsize.settings import AdviceSettings
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy

# Days count from 0 here.
_ADVICE_DAY, _FIRST_MEASURED_DAY, _DAYS = 3, 4, 7
_STEPS_IN_HALF_AN_HOUR = 1800 // STEP_SECONDS
_FORMULAS = {SizingMethod.KRR: like_krr, SizingMethod.VPA: like_vpa}


@dataclass(frozen=True)
class CaseResult:
    """What happened in one case of one seed, as means over the measured days."""

    nodes: float
    bill: float
    """In nodes of the original shape."""
    hot_node_time: float
    out_of_memory_node_time: float
    evictions_a_day: float
    restarts: int
    """The pods whose requests were changed, counted each time, from the first advice to the week's end."""
    cpu_seconds: float
    """What it took to play the case."""


def advice_name(cluster: str) -> str:
    return f"{cluster}-advice"


def earlier_advice_name(cluster: str) -> str:
    return f"{cluster}-advice-half-an-hour-earlier"


class Week:
    """One seed of one cluster. The first three days are played once, and each case continues from them."""

    def __init__(self, data: Path, cluster: str, saved: SavedResults) -> None:
        self._saved = saved
        script = autoscaled_script(CLUSTERS[cluster], data, saved.seed)
        self._past = RightsizingReplay(script, DefaultScheduler(saved.seed))
        advise, end = partial(recommend, self._past, AdviceSettings()), _ADVICE_DAY * STEPS_A_DAY
        self._past.play(range(end - _STEPS_IN_HALF_AN_HOUR))
        saved.read_or_compute(earlier_advice_name(cluster), Recommendation, advise)
        self._past.play(range(end - _STEPS_IN_HALF_AN_HOUR, end))
        self._advice = saved.read_or_compute(advice_name(cluster), Recommendation, advise)

    def result(self, case: Case) -> CaseResult:
        """Play a case, unless its result is saved or is the same as that on the same nodes."""
        compute = partial(self._play, case)
        if case.is_on_shape and self._advice.memory_per_core is None:
            compute = partial(self.result, replace(case, is_on_shape=False))
        return self._saved.read_or_compute(case.name, CaseResult, compute)

    def _play(self, case: Case) -> CaseResult:
        started = process_time()
        replay, fleet = self._past.branch(), self._fleet(case)
        restarts, measured = 0, []
        for day in range(_ADVICE_DAY, _DAYS):
            requests = _changed(self._requests(case, replay, day), replay.requests(), fleet)
            restarts += replay.pods_changed_by(requests)
            if day > _ADVICE_DAY:
                replay.resize(requests)
            elif fleet is replay.fleet:
                replay.hand_over(self._scheduler(case))
                replay.resize(requests)
            else:
                replay.move_to(fleet, self._scheduler(case), requests)
            figures = replay.play(range(day * STEPS_A_DAY, (day + 1) * STEPS_A_DAY))
            if day >= _FIRST_MEASURED_DAY:
                measured.append(figures)
        nodes = fmean(figures.nodes for figures in measured)
        return CaseResult(
            nodes=nodes,
            bill=nodes * price_of(fleet) / price_of(self._past.fleet),
            hot_node_time=fmean(figures.hot_node_time for figures in measured),
            out_of_memory_node_time=fmean(figures.out_of_memory_node_time for figures in measured),
            evictions_a_day=fmean(figures.evictions_a_day for figures in measured),
            restarts=restarts,
            cpu_seconds=process_time() - started,
        )

    def _fleet(self, case: Case) -> Fleet:
        fleet, gib_a_core = self._past.fleet, self._advice.memory_per_core
        if not case.is_on_shape or gib_a_core is None:
            return fleet
        return Fleet([(cores, round(cores * gib_a_core)) for cores, _ in fleet.shapes], fleet.labels)

    def _scheduler(self, case: Case) -> SchedulerModel:
        if not case.is_plimsoll:
            return DefaultScheduler(self._saved.seed)
        # Without a floor, nothing adds nodes when a workload uses much more than it requests.
        return WatchingWithFloor(Policy(Strategy.SHRINK), maximum=len(self._past.fleet.names))

    def _requests(self, case: Case, replay: RightsizingReplay, day: int) -> Requests:
        """The requests to apply at the start of a day."""
        if case.sizing is SizingMethod.LEAN:
            # Plimsoll's case is played first, and the default scheduler's is then given the same advice.
            advise = partial(recommend, replay, LEAN_SETTINGS)
            name = f"{case.cluster}-lean-advice-{day}"
            return self._saved.read_or_compute(name, Recommendation, advise).requests
        if case.sizing is SizingMethod.NONE or day > _ADVICE_DAY:
            return {}
        if case.sizing is SizingMethod.ADVICE:
            return self._advice.requests
        lives = defaultdict(list)
        for pod, life in replay.lives().items():
            lives[pod.workload.number].append(life)
        formula = _FORMULAS[case.sizing]
        return {number: tuple(np.ceil(formula(pods)).tolist()) for number, pods in lives.items()}


def _changed(wanted: Requests, now: Requests, fleet: Fleet) -> Mapping[int, Floats]:
    """The wanted requests of the running workloads, where they differ from the present ones."""
    # A pod that is larger than a node would never run, so whoever applies the advice caps it.
    return {
        number: np.minimum(requests, fleet.allocatable[:, 0])
        for number, requests in wanted.items()
        if number in now and requests != now[number]
    }

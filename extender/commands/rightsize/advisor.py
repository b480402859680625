"""Advice for every workload, from the whole history or from the half that a backtest learns from."""

from collections.abc import Collection, Iterable
from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.admission import Admission
from extender.commands.rightsize.advice import Advice, Uses, advise
from extender.commands.rightsize.exemptions import why_left
from extender.commands.rightsize.scaling import Autoscalers
from extender.commands.rightsize.subjects import Workload, lasting_containers, sizes_of, subjects_of
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import requests_of
from extender.snapshot.history.container_history import ContainerUse
from extender.snapshot.snapshot import Snapshot


class Advisor:
    """Where the history lacks each container's use, that is estimated from its pod's."""

    def __init__(
        self, backtest: Backtest, snapshot: Snapshot, nodes: Flags, namespaces: Collection[str]
    ) -> None:
        self._backtest, self._snapshot = backtest, snapshot
        self._autoscalers, history = Autoscalers(snapshot.catalog), snapshot.usage_history
        self._containers = history.containers if history and backtest.replay.times is not None else None
        self.subjects = [
            each
            for each in subjects_of(backtest.today.running, snapshot.catalog)
            if backtest.any_runs_on(each.pods, nodes) and each.namespace in (namespaces or [each.namespace])
        ]
        self._uses = self._containers.summed_up() if self._containers else self._estimated()
        measured, hours = {workload for workload, _ in self._uses}, history.hours_of_data() if history else {}
        self.left: dict[str, str] = {}
        for each in self.subjects:
            workload = each.infos[-1].workload
            has = (hours.get(workload, 0) if self._containers else inf) if workload in measured else 0
            if reason := why_left(each, self._autoscalers, has):
                self.left[each.key] = reason

    @property
    def is_estimated(self) -> bool:
        return self._containers is None

    def from_the_whole(self) -> list[Advice]:
        """A workload that uses more than it requests, and may not have more, is named with those left."""
        advice = self._advise((each for each in self.subjects if each.key not in self.left), self._uses)
        self.left |= {
            each.subject.key: f"{'it uses more than it requests, but ' * each.wants_more}{each.held_back_by}"
            for each in advice
            if each.held_back_by and (not each.requests or (each.wants_more and not each.is_a_raise))
        }
        return [each for each in advice if each.requests]

    def from_the_first_half(self, subjects: Iterable[Workload]) -> list[Advice]:
        replay, containers = self._backtest.replay, self._containers
        if containers is None or replay.times is None:
            return self._advise(subjects, self._uses)
        learned = containers.of_parts(containers.ends < replay.times[replay.judged][0])
        return self._advise(subjects, learned.summed_up())

    def requests_with(self, advice: Iterable[Advice]) -> Floats:
        """Give every pod's, by resource and pod."""
        requests = requests_of(self._backtest.today)
        for each in advice:
            requests[:, each.subject.pods] = np.array(each.pod_requests)[:, None]
        return requests

    def _advise(self, subjects: Iterable[Workload], uses: Uses) -> list[Advice]:
        admission = Admission(self._backtest.today, self._snapshot)
        return [
            advise(each, uses, next(iter(self._autoscalers.horizontal(each)), None), admission)
            for each in subjects
        ]

    def _estimated(self) -> Uses:
        """A pod's use is shared among its containers as its requests are."""
        replay, uses = self._backtest.replay, {}
        is_known = np.isfinite(replay.learned.sum(axis=0))
        cpu, memory = replay.percentile(95)[ROW[CPU]], replay.percentile(100)[ROW[MEMORY]]
        for each in self.subjects:
            if pods := [pod for pod in each.pods if is_known[pod]]:
                containers = lasting_containers(each.spec)
                sizes = np.array([[sizes_of(one)[0][r] for r in (CPU, MEMORY)] for one in containers]) + 1e-9
                shares = sizes / sizes.sum(axis=0) * [cpu[pods].max(), memory[pods].max()]
                for container, (its_cpu, its_memory) in zip(containers, shares.tolist(), strict=True):
                    uses[each.infos[-1].workload, container.name] = ContainerUse(its_cpu, its_memory)
        return uses

"""Advice for every workload, from the whole history or from the half that a backtest learns from."""

from collections.abc import Iterable
from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.admission import AdmissionCheck
from extender.commands.rightsize.advice import Advice, LeftAlone, Uses, advise
from extender.commands.rightsize.autoscalers import Autoscalers
from extender.commands.rightsize.exemptions import exemption_of
from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.rightsize.workloads import (
    Workload,
    long_running_containers,
    requests_and_limits,
    workloads_of,
)
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import requests_of
from extender.snapshot.history.container_history import ContainerUse
from extender.snapshot.snapshot import Snapshot


class Advisor:
    """Advises on the workloads that have a pod on `nodes`, in the namespaces of `settings`.

    If the history lacks each container's use, that is estimated from its pod's.
    """

    def __init__(
        self, backtest: Backtest, snapshot: Snapshot, nodes: Flags, settings: AdviceSettings
    ) -> None:
        self._backtest, self._snapshot = backtest, snapshot
        self._autoscalers, history = Autoscalers(snapshot.objects), snapshot.usage_history
        self._containers = history.containers if history and backtest.replay.times is not None else None
        self.workloads = [
            workload
            for workload in workloads_of(backtest.today.running, snapshot.objects)
            if backtest.any_runs_on(workload.pods, nodes)
            and (not settings.namespaces or workload.namespace in settings.namespaces)
        ]
        self._uses = self._containers.summarize() if self._containers else self._estimate_uses()
        measured = {name for name, _container in self._uses}
        hours_of_data = history.hours_of_data() if history else {}
        self.left: list[LeftAlone] = []
        """What is left as it is, and why. It is complete after `from_whole_history`."""
        for workload in self.workloads:
            name = workload.infos[-1].workload
            if name not in measured:
                hours = 0.0
            elif self._containers:
                hours = hours_of_data.get(name, 0)
            else:
                # An estimate serves only `report`, which takes a history of any length.
                hours = inf
            if exemption := exemption_of(workload, self._autoscalers, hours):
                self.left.append(LeftAlone(workload, exemption))

    @property
    def is_estimated(self) -> bool:
        return self._containers is None

    def from_whole_history(self) -> list[Advice]:
        """The changes that the whole history calls for.

        A workload is added to `left` if all its changes are held back, or the raise that it needs is.
        """
        left = {entry.workload.key for entry in self.left}
        eligible = [workload for workload in self.workloads if workload.key not in left]
        all_advice = self._advise(eligible, self._uses)
        for advice in all_advice:
            lacks_its_raise = advice.wants_more and not advice.is_a_raise
            if advice.held_back_by and (not advice.requests or lacks_its_raise):
                held = advice.held_back_by
                self.left.append(LeftAlone(advice.workload, held.obstacle, detail=held.detail))
        return [advice for advice in all_advice if advice.requests]

    def from_first_half(self, workloads: Iterable[Workload]) -> list[Advice]:
        """Advice that has not seen the steps on which the backtest judges it."""
        replay, containers = self._backtest.replay, self._containers
        if containers is None or replay.times is None:
            return self._advise(workloads, self._uses)
        learned = containers.of_periods(containers.ends < replay.times[replay.judged][0])
        return self._advise(workloads, learned.summarize())

    def requests_with(self, all_advice: Iterable[Advice]) -> Floats:
        """Every pod's requests with this advice, with shape (resources, pods)."""
        requests = requests_of(self._backtest.today)
        for advice in all_advice:
            requests[:, advice.workload.pods] = np.array(advice.pod_requests)[:, None]
        return requests

    def _advise(self, workloads: Iterable[Workload], uses: Uses) -> list[Advice]:
        admission = AdmissionCheck(self._backtest.today, self._snapshot)
        return [
            advise(workload, uses, next(iter(self._autoscalers.horizontal(workload)), None), admission)
            for workload in workloads
        ]

    def _estimate_uses(self) -> Uses:
        """Divide each pod's use among its containers, in proportion to their requests."""
        replay, uses = self._backtest.replay, {}
        is_known = np.isfinite(replay.learned.sum(axis=0))
        cpu, memory = replay.percentile(95)[ROW[CPU]], replay.percentile(100)[ROW[MEMORY]]
        for workload in self.workloads:
            if pods := [pod for pod in workload.pods if is_known[pod]]:
                containers = long_running_containers(workload.spec)
                requests = [requests_and_limits(container)[0] for container in containers]
                # The tiny addend splits the use evenly where no container has a request.
                sizes = np.array([[amounts[CPU], amounts[MEMORY]] for amounts in requests]) + 1e-9
                shares = sizes / sizes.sum(axis=0) * [cpu[pods].max(), memory[pods].max()]
                for container, (its_cpu, its_memory) in zip(containers, shares.tolist(), strict=True):
                    uses[workload.infos[-1].workload, container.name] = ContainerUse.estimated(
                        its_cpu, its_memory
                    )
        return uses

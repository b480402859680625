"""Advice for every workload, from its history of use."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.admission import AdmissionCheck
from extender.commands.rightsize.advice import Advice, LeftAlone, advise
from extender.commands.rightsize.autoscalers import Autoscalers
from extender.commands.rightsize.rules.facts import ContainerFacts, WorkloadFacts
from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.rightsize.workloads import (
    Workload,
    workloads_of,
)
from extender.model.quantity import CPU, MEMORY, Amounts
from extender.scheduler.usage.resources import ROW
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import requests_of
from extender.snapshot.history.container_history import ContainerKey, ContainerUse
from extender.snapshot.snapshot import Snapshot


def selected_workloads(
    backtest: Backtest, snapshot: Snapshot, nodes: Flags, settings: AdviceSettings
) -> list[Workload]:
    """The workloads that have a pod on `nodes`, and that `settings` selects."""
    return [
        workload
        for workload in workloads_of(backtest.today.running, snapshot.objects)
        if backtest.any_runs_on(workload.pods, nodes) and settings.selects(workload.key)
    ]


class Advisor:
    """Advises on the `selected_workloads`.

    If the history lacks each container's use, that is estimated from its pod's. It raises NotAllowedError if
    the account was forbidden to list HPAs.
    """

    def __init__(
        self, backtest: Backtest, snapshot: Snapshot, nodes: Flags, settings: AdviceSettings
    ) -> None:
        self._backtest, self._snapshot, self._settings = backtest, snapshot, settings
        self._autoscalers, history = Autoscalers(snapshot.objects), snapshot.usage_history
        self._containers = history.containers if history and backtest.replay.times is not None else None
        self._hours_of_data = history.hours_of_data() if history else {}
        self.workloads = selected_workloads(backtest, snapshot, nodes, settings)
        self._uses = self._containers.summarize() if self._containers else self._estimate_uses()
        self._advice, self.left = self._advise()

    @property
    def is_estimated(self) -> bool:
        return self._containers is None

    def from_whole_history(self) -> list[Advice]:
        """The changes that the whole history calls for. `left` has what stays as it is, and why."""
        return list(self._advice)

    def requests_with(self, all_advice: Iterable[Advice]) -> Floats:
        """Every pod's requests with this advice, with shape (resources, pods)."""
        requests = requests_of(self._backtest.today)
        for advice in all_advice:
            requests[:, advice.workload.pods] = np.array(advice.pod_requests)[:, None]
        return requests

    def _advise(self) -> tuple[list[Advice], list[LeftAlone]]:
        admission = AdmissionCheck(self._backtest.today, self._snapshot)
        outcomes = [advise(self._facts(workload), admission) for workload in self.workloads]
        return [advice for advice, _ in outcomes if advice], [entry for _, left in outcomes for entry in left]

    def _facts(self, workload: Workload) -> WorkloadFacts:
        key = workload.infos[-1].workload
        containers = [
            ContainerFacts(workload, name, requests, workload.limits[name], use, self._settings)
            for name, requests in workload.requests.items()
            if (use := self._uses.get((key, name)))
        ]
        # An estimate serves only `report`, which takes a history of any length.
        hours = inf if self.is_estimated else self._hours_of_data.get(key, 0)
        # Percentiles of memory and the figures that compare pods came into histories together.
        compares_pods = any(container.use.memory for container in containers)
        return WorkloadFacts(
            workload,
            self._settings,
            self._autoscalers.horizontal(workload),
            self._autoscalers.vertical(workload),
            hours if containers else 0,
            containers,
            [] if compares_pods else [means for pod in workload.pods if (means := self._pod_means[pod])],
        )

    @cached_property
    def _pod_means(self) -> list[Amounts | None]:
        """Each running pod's mean use. None if that is not known."""
        replay = self._backtest.replay
        means, is_known = replay.means().round().T.tolist(), np.isfinite(replay.learned.sum(axis=0))
        return [
            {resource: int(of_pod[ROW[resource]]) for resource in (CPU, MEMORY)} if known else None
            for of_pod, known in zip(means, is_known, strict=True)
        ]

    def _estimate_uses(self) -> Mapping[ContainerKey, ContainerUse]:
        """Divide each pod's use among its containers, in proportion to their requests."""
        replay, uses = self._backtest.replay, {}
        is_known = np.isfinite(replay.learned.sum(axis=0))
        cpu, memory = replay.percentile(95)[ROW[CPU]], replay.percentile(100)[ROW[MEMORY]]
        for workload in self.workloads:
            if pods := [pod for pod in workload.pods if is_known[pod]]:
                requests = workload.requests.values()
                # The tiny addend splits the use evenly where no container has a request.
                sizes = np.array([[amounts[CPU], amounts[MEMORY]] for amounts in requests]) + 1e-9
                shares = sizes / sizes.sum(axis=0) * [cpu[pods].max(), memory[pods].max()]
                for name, (its_cpu, its_memory) in zip(workload.requests, shares.tolist(), strict=True):
                    uses[workload.infos[-1].workload, name] = ContainerUse.estimated(its_cpu, its_memory)
        return uses

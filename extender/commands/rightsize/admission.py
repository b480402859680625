"""Limits advice to requests with which the new pod would still be admitted, and would fit a node."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from extender.arrays import sum_by
from extender.commands.rightsize.reasons import Exemption
from extender.commands.rightsize.rules.sizing import UNITS, is_small_change
from extender.commands.rightsize.workloads import Requests, Workload, with_requests
from extender.model import api
from extender.model.admission.kinds import LimitRange
from extender.model.admission.limit_ranges import why_refused
from extender.model.admission.quotas import Charge, Quotas, charge_of_pod
from extender.model.requests import effective_requests, quality_of_service
from extender.scheduler.usage.resources import in_rows
from extender.simulation.backtest.replay import nodes_of_pods, requests_of
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot


@dataclass(frozen=True)
class HeldBack:
    """Why a workload's requests cannot go all the way to the advice."""

    obstacle: Exemption
    detail: str | None = None
    """A message that names the LimitRange or ResourceQuota. It replaces the obstacle's general wording."""

    def __str__(self) -> str:
        return self.detail or self.obstacle.value


class AdmissionCheck:
    """Checks new requests against the QoS class, LimitRanges, ResourceQuotas and the nodes' sizes."""

    def __init__(self, today: Simulation, snapshot: Snapshot) -> None:
        self._today, self._node_of_pod = today, nodes_of_pods(today)
        self._limit_ranges = cache(partial(snapshot.objects.all, LimitRange))
        self._quotas = Quotas(snapshot.objects, self._charged)
        is_per_node = np.array([info.pod.is_per_node for info in today.running], bool)
        self._room = today.start.allocatable - sum_by(
            self._node_of_pod, requests_of(today) * is_per_node, len(today.start.names)
        )

    def nearest(self, workload: Workload, wanted: Requests) -> tuple[Requests, HeldBack | None]:
        """The admissible requests that are nearest to `wanted`, and what held them back, if anything did."""
        refusal = self._why_refused(workload, wanted)
        if not refusal:
            return wanted, None
        found = self._one_by_one(workload, wanted)
        return {} if self._why_refused(workload, found) else found, refusal

    def charge(self, workload: Workload, requests: Requests) -> None:
        """Count any raise against the quota, so that later workloads find less room."""
        more = self._more_quota(workload, with_requests(workload.spec, requests))
        self._quotas.add(workload.namespace, workload.spec, more)

    def _one_by_one(self, workload: Workload, wanted: Requests) -> Requests:
        """Move each request as far as is admitted. Cuts come first, since they make room for a raise."""
        now = workload.requests
        found: dict[str, dict[str, int]] = {name: {} for name in wanted}
        changes = [(name, resource) for name in wanted for resource in wanted[name]]
        cuts = [
            (name, resource) for name, resource in changes if wanted[name][resource] <= now[name][resource]
        ]
        raises = [change for change in changes if change not in cuts]
        for name, resource in cuts + raises:

            def is_refused(amount: int, name: str = name, resource: str = resource) -> bool:
                return bool(self._why_refused(workload, found | {name: found[name] | {resource: amount}}))

            old, new = now[name][resource], wanted[name][resource]
            # Search from the wanted amount back towards the current one, for the first that is admitted.
            candidates = range(new, old, UNITS[resource] if old > new else -UNITS[resource])
            index = bisect_left(candidates, True, key=lambda amount: not is_refused(amount))
            if index < len(candidates) and not is_small_change(resource, old, candidates[index]):
                found[name][resource] = candidates[index]
        return {name: amounts for name, amounts in found.items() if amounts}

    def _why_refused(self, workload: Workload, requests: Requests) -> HeldBack | None:
        spec = with_requests(workload.spec, requests)
        if quality_of_service(spec) != quality_of_service(workload.spec):
            return HeldBack(Exemption.QOS_CLASS)
        if refusal := why_refused(spec, self._limit_ranges(workload.namespace)):
            return HeldBack(Exemption.LIMIT_RANGE, refusal)
        if more := self._more_quota(workload, spec):
            # A rollout has one more pod for a time.
            surge = {name: amount for name, amount in charge_of_pod(spec).items() if name in more}
            if refusal := self._quotas.why_no_room(workload.namespace, spec, Counter(more) + Counter(surge)):
                return HeldBack(Exemption.QUOTA, refusal)
        return None if self._fits(workload, spec) else HeldBack(Exemption.NODE_SIZE)

    def _more_quota(self, workload: Workload, spec: api.PodSpec) -> Charge:
        """The further quota that the workload would use. A cut frees none, since it may never be applied."""
        if not self._quotas.has_quota(workload.namespace):
            return {}
        more = Counter(charge_of_pod(spec)) - Counter(charge_of_pod(workload.spec))
        return {name: amount * len(workload.pods) for name, amount in more.items()}

    def _fits(self, workload: Workload, spec: api.PodSpec) -> bool:
        """Whether the pod fits some node of its pools, beside the DaemonSets.

        A DaemonSet's pod must fit on every node where it runs.
        """
        old, new = (
            np.array(in_rows(effective_requests(pod_spec, api.PodStatus())[0]))
            for pod_spec in (workload.spec, spec)
        )
        if (new <= old).all():
            return True
        today, info, node_of_pod = self._today, workload.infos[-1], self._node_of_pod[workload.pods]
        if info.pod.is_per_node:
            free = (today.start.allocatable - today.start.requested)[:, node_of_pod]
            return bool((np.maximum(new - old, 0)[:, None] <= free.clip(0)).all())
        nodes = np.isin(today.pools.groups, today.pools.groups[node_of_pod])
        for _, refused in today.filters.by_labels_and_taints(info.spec):
            nodes &= ~refused
        return bool((new[:, None] <= self._room[:, nodes]).all(axis=0).any())

    def _charged(self, namespace: str) -> Iterator[tuple[api.PodSpec, Charge]]:
        return (
            (info.spec, charge_of_pod(info.spec))
            for info in self._today.running
            if info.namespace == namespace
        )

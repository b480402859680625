"""Going as far towards some requests as the new pod would still be admitted, and fit a node."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from extender.arrays import sum_by
from extender.commands.rightsize.subjects import Requests, Workload, with_requests
from extender.model import api
from extender.model.admission.kinds import LimitRange
from extender.model.admission.limit_ranges import why_refused
from extender.model.admission.quotas import Charge, Quotas, charge_of_pod
from extender.model.quantity import CPU, MEMORY
from extender.model.requests import effective_requests, quality_of_service
from extender.scheduler.usage.resources import in_rows
from extender.simulation.backtest.replay import homes_of, requests_of
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

UNITS = {CPU: 1, MEMORY: 2**20}
"""Advice is in whole millicores and mebibytes."""


class Admission:
    def __init__(self, today: Simulation, snapshot: Snapshot) -> None:
        self._today, self._homes = today, homes_of(today)
        self._ranges = cache(partial(snapshot.catalog.all, LimitRange))
        self._quotas = Quotas(snapshot.catalog, self._charged)
        is_per_node = np.array([each.pod.is_per_node for each in today.running], bool)
        self._room = today.start.allocatable - sum_by(
            self._homes, requests_of(today) * is_per_node, len(today.start.names)
        )

    def nearest(self, subject: Workload, now: Requests, wanted: Requests) -> tuple[Requests, str | None]:
        """Give the requests that would pass, and what held them back, if anything did."""
        refusal = self._why_refused(subject, wanted)
        found = self._one_by_one(subject, now, wanted) if refusal else wanted
        if refusal and self._why_refused(subject, found):
            return {}, refusal
        self._quotas.add(
            subject.namespace, subject.spec, self._more_quota(subject, with_requests(subject.spec, found))
        )
        return found, refusal

    def _one_by_one(self, subject: Workload, now: Requests, wanted: Requests) -> Requests:
        """Each goes as far as it can. Cuts come first, since they make room for a raise."""
        found: dict[str, dict[str, int]] = {name: {} for name in wanted}
        changes = [(name, resource) for name in wanted for resource in wanted[name]]
        for name, resource in sorted(
            changes, key=lambda each: wanted[each[0]][each[1]] > now[each[0]][each[1]]
        ):

            def is_refused(amount: int, name: str = name, resource: str = resource) -> bool:
                return bool(self._why_refused(subject, found | {name: found[name] | {resource: amount}}))

            old, new = now[name][resource], wanted[name][resource]
            back = range(new, old, UNITS[resource] if old > new else -UNITS[resource])
            steps = bisect_left(back, True, key=lambda amount: not is_refused(amount))
            found[name] |= {resource: back[steps]} if steps < len(back) else {}
        return {name: each for name, each in found.items() if each}

    def _why_refused(self, subject: Workload, requests: Requests) -> str | None:
        spec = with_requests(subject.spec, requests)
        if quality_of_service(spec) != quality_of_service(subject.spec):
            return "its QoS class would change"
        if refusal := why_refused(spec, self._ranges(subject.namespace)):
            return refusal
        if more := self._more_quota(subject, spec):
            # A rollout has one more pod for a time.
            surge = {name: amount for name, amount in charge_of_pod(spec).items() if name in more}
            if refusal := self._quotas.why_no_room(subject.namespace, spec, Counter(more) + Counter(surge)):
                return refusal
        return None if self._fits(subject, spec) else "the pod would fit no node"

    def _more_quota(self, subject: Workload, spec: api.PodSpec) -> Charge:
        """A cut frees nothing here, since it may never be applied."""
        if not self._quotas.apply_in(subject.namespace):
            return {}
        more = Counter(charge_of_pod(spec)) - Counter(charge_of_pod(subject.spec))
        return {name: amount * len(subject.pods) for name, amount in more.items()}

    def _fits(self, subject: Workload, spec: api.PodSpec) -> bool:
        """It must fit some node of its pools, beside the DaemonSets. A DaemonSet must fit on each."""
        old, new = (
            np.array(in_rows(effective_requests(each, api.PodStatus())[0])) for each in (subject.spec, spec)
        )
        if (new <= old).all():
            return True
        today, info, homes = self._today, subject.infos[-1], self._homes[subject.pods]
        if info.pod.is_per_node:
            free = (today.start.allocatable - today.start.requested)[:, homes]
            return bool((np.maximum(new - old, 0)[:, None] <= free.clip(0)).all())
        nodes = np.isin(today.pools.groups, today.pools.groups[homes])
        for _, refused in today.filters.by_labels_and_taints(info.spec):
            nodes &= ~refused
        return bool((new[:, None] <= self._room[:, nodes]).all(axis=0).any())

    def _charged(self, namespace: str) -> Iterator[tuple[api.PodSpec, Charge]]:
        return (
            (each.spec, charge_of_pod(each.spec))
            for each in self._today.running
            if each.namespace == namespace
        )

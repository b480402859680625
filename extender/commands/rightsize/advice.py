"""What one workload's containers should request, and what is left as it is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from extender.commands.rightsize.admission import AdmissionCheck, HeldBack
from extender.commands.rightsize.autoscalers import new_targets, uses_that_scale, utilization_targets
from extender.commands.rightsize.reasons import Exemption, Note
from extender.commands.rightsize.rules.cut_rules import oom_killed_containers
from extender.commands.rightsize.rules.facts import ContainerFacts, Finding, WorkloadFacts
from extender.commands.rightsize.rules.sizing import Sizing, raised, size
from extender.commands.rightsize.rules.workload_rules import WORKLOAD_RULES
from extender.commands.rightsize.workloads import Requests, Workload, limits_that_follow, with_requests
from extender.model import api
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, ResourceMetric
from extender.model.quantity import CPU, MEMORY
from extender.model.requests import effective_requests, quality_of_service
from extender.scheduler.usage.resources import in_rows

_Sizings = Mapping[tuple[str, str], Sizing]
"""By container name and resource."""


@dataclass(frozen=True)
class Advice:
    """The new requests for one workload, and the limits and HPA targets that go with them."""

    workload: Workload
    now: Requests
    """Every long-running container's current requests."""
    requests: Requests
    """Only the requests that change."""
    hpa: HorizontalPodAutoscaler | None = None
    targets: Mapping[ResourceMetric, int] = field(default_factory=dict)
    """The HPA's targets that change, each with its new percent."""
    held_back_by: HeldBack | None = None
    limits: Requests = field(default_factory=dict)
    """Only the limits that change, which takes --with-limits."""
    limits_now: Requests = field(default_factory=dict)
    """Every long-running container's current limits. A resource with no limit is absent."""
    observed: Requests = field(default_factory=dict)
    """Each measured container's use that the advice goes by: a percentile of CPU, and of memory."""
    notes: Mapping[str, Sequence[Note]] = field(default_factory=dict)
    """By container. One with no notes is absent."""

    def raises(self, container: str, resource: str | None = None) -> bool:
        """Whether this request of the container is raised, or with no resource, whether either is."""
        new, old = self.requests.get(container, {}), self.now[container]
        return any(amount > old[name] for name, amount in new.items() if resource in (None, name))

    @property
    def is_a_raise(self) -> bool:
        return any(map(self.raises, self.requests))

    @property
    def pod_requests(self) -> tuple[int, ...]:
        """The pod's effective requests with the advice, for each measured resource."""
        spec = with_requests(self.workload.spec, self.requests)
        return in_rows(effective_requests(spec, api.PodStatus())[0])


@dataclass(frozen=True)
class LeftAlone:
    """A workload, or one request of one of its containers, that is left as it is."""

    workload: Workload
    reason: Exemption
    resource: str | None = None
    """None for both."""
    container: str | None = None
    """None for all."""
    detail: str | None = None
    """The figures or names behind the reason, as a short phrase."""
    withheld: Advice | None = None
    """The numbers that are shown without a patch, since a limit would have to change too."""


def advise(facts: WorkloadFacts, admission: AdmissionCheck) -> tuple[Advice | None, list[LeftAlone]]:
    """The workload's changes, if it has any, and what is left as it is. A raise is charged to the quota."""
    if left := _left_whole(facts):
        return None, left
    workload = facts.workload
    sizings = {
        (container.name, resource): size(container, resource)
        for container in _with_use_that_scales(facts)
        for resource in (CPU, MEMORY)
    }
    wanted: dict[str, dict[str, int]] = {}
    for (name, resource), sizing in sizings.items():
        if resource not in facts.settings.resources:
            continue
        if sizing.reason:
            left.append(LeftAlone(workload, sizing.reason, resource, name, _detail(sizing.finding)))
        if sizing.request is None or (resource == CPU and _hpa_counts_on(facts, name)):
            continue
        change = {name: {resource: sizing.request}}
        if reason := _why_withheld(facts, change, resource):
            if withheld := admission.nearest(workload, change)[0]:
                left.append(
                    LeftAlone(workload, reason, resource, name, None, _advice(facts, sizings, withheld))
                )
        else:
            wanted.setdefault(name, {})[resource] = sizing.request
    if not wanted:
        return None, left
    requests, held_back_by = admission.nearest(workload, wanted)
    if held_back_by:
        left += _refused(workload, wanted, requests, held_back_by)
    admission.charge(workload, requests)
    return (_advice(facts, sizings, requests, held_back_by) if requests else None), left


def _left_whole(facts: WorkloadFacts) -> list[LeftAlone]:
    """Why none of the workload's requests may change. Empty if they may."""
    for reason, applies in WORKLOAD_RULES:
        if finding := applies(facts):
            left = [LeftAlone(facts.workload, reason, detail=_detail(finding))]
            if reason in (Exemption.NOT_READY, Exemption.RESTARTING):
                # These are the likely cause.
                killed = sorted(oom_killed_containers(facts.workload, facts.containers))
                left += [LeftAlone(facts.workload, Exemption.OOM_KILLED, MEMORY, name) for name in killed]
            return left
    return []


def _detail(finding: Finding) -> str | None:
    return finding if isinstance(finding, str) else None


def _with_use_that_scales(facts: WorkloadFacts) -> Sequence[ContainerFacts]:
    if not facts.hpas:
        return facts.containers
    most = {name: amounts[CPU] for name, amounts in facts.workload.requests.items()}
    used = {}
    for container in facts.containers:
        used[container.name] = container.use.cpu_percentile(container.settings.cpu_percentile)
        sizing = raised(container, CPU)
        if sizing and sizing.request and not _hpa_counts_on(facts, container.name):
            most[container.name] = sizing.request
    uses = uses_that_scale(facts.hpas[0], facts.workload.requests, used, most)
    return [replace(container, use_that_scales=uses.get(container.name, 0)) for container in facts.containers]


def _hpa_counts_on(facts: WorkloadFacts, container: str) -> bool:
    """Whether this is an injected sidecar under the HPA's target, which no patch would change with it."""
    targets = (target for hpa in facts.hpas for target in utilization_targets(hpa))
    return container in facts.workload.injected and any(target.covers(container) for target in targets)


def _why_withheld(facts: WorkloadFacts, change: Requests, resource: str) -> Exemption | None:
    """Why a cut gets no patch, if a limit would have to go down with it and may not."""
    spec = facts.workload.spec
    if not limits_that_follow(spec, change):
        return None
    if resource == CPU:
        return Exemption.GUARANTEED_CPU
    if facts.settings.with_limits:
        return None
    return Exemption.GUARANTEED if quality_of_service(spec) == "Guaranteed" else Exemption.MEMORY_EQUALS_LIMIT


def _refused(workload: Workload, wanted: Requests, found: Requests, why: HeldBack) -> Iterator[LeftAlone]:
    """Each request that admission does not let move at all."""
    for name, amounts in wanted.items():
        for resource, amount in amounts.items():
            if resource not in found.get(name, {}):
                needs = (
                    "it uses more than it requests" if amount > workload.requests[name][resource] else None
                )
                details = filter(None, [needs, why.detail])
                yield LeftAlone(workload, why.obstacle, resource, name, ", but ".join(details) or None)


def _advice(
    facts: WorkloadFacts, sizings: _Sizings, requests: Requests, held_back_by: HeldBack | None = None
) -> Advice:
    workload, hpa = facts.workload, next(iter(facts.hpas), None)
    observed: dict[str, dict[str, int]] = {}
    notes: dict[str, list[Note]] = {}
    for (name, resource), sizing in sizings.items():
        observed.setdefault(name, {})[resource] = round(sizing.observed)
        if sizing.notes and resource in requests.get(name, {}):
            notes.setdefault(name, []).extend(sizing.notes)
    return Advice(
        workload,
        workload.requests,
        requests,
        hpa,
        new_targets(hpa, workload.requests, requests),
        held_back_by,
        limits=limits_that_follow(workload.spec, requests),
        limits_now=workload.limits,
        observed=observed,
        notes=notes,
    )

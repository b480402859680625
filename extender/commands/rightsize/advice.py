"""What one workload's containers should request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

from extender.commands.rightsize.admission import UNITS, AdmissionCheck, HeldBack
from extender.commands.rightsize.autoscalers import new_target, use_that_scales, utilization_targets
from extender.commands.rightsize.exemptions import was_oom_killed
from extender.commands.rightsize.reasons import Exemption, Note
from extender.commands.rightsize.workloads import (
    Requests,
    Workload,
    long_running_containers,
    requests_and_limits,
    with_requests,
)
from extender.model import api
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, ResourceMetric
from extender.model.quantity import CPU, MEMORY, Amounts
from extender.model.requests import effective_requests
from extender.scheduler.usage.resources import in_rows
from extender.snapshot.history.container_history import ContainerKey, ContainerUse

HEADROOM = 1.15
LEAST_MILLICORES = 10
# On a busy node a container gets CPU in proportion to its request. With less than this share of its start-up
# use, it could start too slowly and fail its probes.
SHARE_OF_START_UP = 0.25
# A rate is never quite exact, and a container that uses just its request must not pass for using more.
_NOISE = 1e-3

Uses = Mapping[ContainerKey, ContainerUse]


@dataclass(frozen=True)
class Advice:
    """The new requests for one workload, and the HPA targets that go with them."""

    workload: Workload
    now: Requests
    """Every long-running container's current requests."""
    requests: Requests
    """Only the requests that change."""
    hpa: HorizontalPodAutoscaler | None = None
    targets: Mapping[ResourceMetric, int] = field(default_factory=dict)
    """The HPA's targets that change, each with its new percent."""
    held_back_by: HeldBack | None = None
    wants_more: bool = False
    """Whether its use calls for a raise, even one that was held back."""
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


def advise(
    workload: Workload, uses: Uses, hpa: HorizontalPodAutoscaler | None, admission: AdmissionCheck
) -> Advice:
    targets = utilization_targets(hpa)
    now = {
        container.name: requests_and_limits(container)[0]
        for container in long_running_containers(workload.spec)
    }
    wanted = _wanted_requests(workload, uses, targets)
    requests, held_back_by = admission.nearest(workload, now, wanted) if wanted else ({}, None)
    wants_more = any(_has_a_raise(amounts, now[name]) for name, amounts in wanted.items())
    return Advice(
        workload, now, requests, hpa, _new_targets(targets, now, requests), held_back_by, wants_more
    )


def _wanted_requests(workload: Workload, uses: Uses, targets: list[ResourceMetric]) -> Requests:
    """The requests that should change, going by use alone."""
    wanted = {}
    for container in long_running_containers(workload.spec):
        name = container.name
        use = uses.get((workload.infos[-1].workload, name))
        if not use:
            continue
        requests, limits = requests_and_limits(container)
        least = {CPU: use_that_scales(targets, name, requests[CPU]), MEMORY: 0}
        if use.was_oom_killed or was_oom_killed(workload, name):
            least[MEMORY] = requests[MEMORY]
        changes = _by_use(use, requests, limits, least)
        # No patch changes an injected sidecar, so the HPA's new target must not count on that.
        if name in workload.injected and any(target.container in (None, name) for target in targets):
            changes.pop(CPU, None)
        if changes:
            wanted[name] = changes
    return wanted


def _new_targets(
    targets: list[ResourceMetric], now: Requests, changes: Requests
) -> dict[ResourceMetric, int]:
    """The HPA targets that must change with the CPU requests, each with its new percent."""
    before = {name: amounts[CPU] for name, amounts in now.items()}
    after = before | {name: amounts[CPU] for name, amounts in changes.items() if CPU in amounts}
    percents = {target: new_target(target, before, after) for target in targets}
    return {target: percent for target, percent in percents.items() if percent != target.percent}


def _has_a_raise(new: Amounts, old: Amounts) -> bool:
    return any(amount > old[resource] for resource, amount in new.items())


def _by_use(use: ContainerUse, requests: Amounts, limits: Amounts, least: Amounts) -> dict[str, int]:
    """One container's requests that should change.

    One is raised only if use exceeds it, and up to the limit.
    """
    used = {CPU: use.cpu_percentile(95), MEMORY: use.peak_memory}
    floors = {CPU: max(LEAST_MILLICORES, SHARE_OF_START_UP * (use.start_up_cpu or 0)), MEMORY: 0}
    changes = {}
    for resource, unit in UNITS.items():
        needed = max(HEADROOM * used[resource], floors[resource])
        new, old = max(unit * ceil(needed / unit - _NOISE), least[resource]), requests[resource]
        uses_more = used[resource] > old * (1 + _NOISE)
        most = (limits.get(resource) or new) if uses_more else old
        if min(new, most) != old:
            changes[resource] = min(new, most)
    return changes

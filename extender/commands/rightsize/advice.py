"""What one workload's containers should request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil

from extender.commands.rightsize.admission import UNITS, Admission
from extender.commands.rightsize.exemptions import was_oom_killed
from extender.commands.rightsize.scaling import new_target, use_that_scales, utilization_targets
from extender.commands.rightsize.subjects import (
    Requests,
    Workload,
    lasting_containers,
    sizes_of,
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
# A request is a container's share of a busy node, and with much less than this it could fail its probes.
SHARE_OF_START_UP = 0.25
# A rate is never quite exact, and a container that uses just its request must not pass for using more.
_NOISE = 1e-3

Uses = Mapping[ContainerKey, ContainerUse]


@dataclass(frozen=True)
class Advice:
    subject: Workload
    now: Requests
    requests: Requests
    """This has only what changes."""
    hpa: HorizontalPodAutoscaler | None = None
    targets: Mapping[ResourceMetric, int] = field(default_factory=dict)
    """These are the HPA's targets that change, each with its new percent."""
    held_back_by: str | None = None
    wants_more: bool = False

    def raises(self, container: str) -> bool:
        return any(new > self.now[container][resource] for resource, new in self.requests[container].items())

    @property
    def is_a_raise(self) -> bool:
        return any(map(self.raises, self.requests))

    @property
    def pod_requests(self) -> tuple[int, ...]:
        spec = with_requests(self.subject.spec, self.requests)
        return in_rows(effective_requests(spec, api.PodStatus())[0])


def advise(
    subject: Workload, uses: Uses, hpa: HorizontalPodAutoscaler | None, admission: Admission
) -> Advice:
    targets, containers = utilization_targets(hpa), lasting_containers(subject.spec)
    now, wanted = {each.name: sizes_of(each)[0] for each in containers}, {}
    for container in containers:
        name = container.name
        if use := uses.get((subject.infos[-1].workload, name)):
            least = {
                CPU: use_that_scales(targets, name, now[name][CPU]),
                MEMORY: now[name][MEMORY] * (use.was_oom_killed or was_oom_killed(subject, name)),
            }
            wanted[name] = _by_use(use, *sizes_of(container), least)
            # No patch changes an injected sidecar, so the HPA's new target must not count on that.
            if name in subject.injected and any(each.container in (None, name) for each in targets):
                wanted[name].pop(CPU, None)
    wanted = {name: each for name, each in wanted.items() if each}
    requests, held_back_by = admission.nearest(subject, now, wanted) if wanted else ({}, None)
    before = {name: each[CPU] for name, each in now.items()}
    after = before | {name: each[CPU] for name, each in requests.items() if CPU in each}
    changed = {
        each: percent for each in targets if (percent := new_target(each, before, after)) != each.percent
    }
    wants_more = any(amount > now[name][r] for name, each in wanted.items() for r, amount in each.items())
    return Advice(subject, now, requests, hpa, changed, held_back_by, wants_more)


def _by_use(use: ContainerUse, requests: Amounts, limits: Amounts, least: Amounts) -> dict[str, int]:
    """Give the requests that should change. Only one that is less than the use is raised."""
    used = {CPU: use.busy_cpu, MEMORY: use.most_memory}
    floors = {CPU: max(LEAST_MILLICORES, SHARE_OF_START_UP * use.start_up_cpu), MEMORY: 0}
    changes = {}
    for resource, unit in UNITS.items():
        needed = max(HEADROOM * used[resource], floors[resource])
        new, old = max(unit * ceil(needed / unit - _NOISE), least[resource]), requests[resource]
        most = limits.get(resource) or new if used[resource] > old * (1 + _NOISE) else old
        if min(new, most) != old:
            changes[resource] = min(new, most)
    return changes

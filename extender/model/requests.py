"""A pod's effective requests, as kube-scheduler computes them, and its limits."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from extender.model import api
from extender.model.constraints.complexity_limits import within_limit
from extender.model.quantity import CPU, MEMORY, PODS, Amounts, parse_resources, round_up
from extender.recent import Recent

Nanos = dict[str, int]

# What scoring counts for a container that leaves the request out. Fit never counts these.
_STAND_INS = parse_resources({CPU: "100m", MEMORY: "200Mi"})
# The most sets of containers whose requests are remembered, and the longest description of one.
_REMEMBERED, _LONGEST_REMEMBERED = 4096, 2048


class Limits(msgspec.Struct, frozen=True, gc=False):
    caps: Amounts = {}
    """The pod can use no more than this. A resource is left out if any container has no limit on it."""
    memory: int = 0
    """This adds up its limits on memory, with the request of any container that has none."""


Sizes = tuple[Amounts, Amounts, Limits]
_remembered = Recent[bytes, Sizes](_REMEMBERED)


def effective_requests(spec: api.PodSpec, status: api.PodStatus) -> Sizes:
    """Give what the pod takes from a node, the same with stand-ins for absent requests, and its limits.

    Replicas have the same containers, so they share one answer, which must not be changed.
    """
    infeasible = any(
        c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions or ()
    )
    reported = [*(status.container_statuses or ()), *(status.init_container_statuses or ())]
    key = msgspec.json.encode(
        [
            [(each.name, each.resources) for each in spec.containers or ()],
            [(each.name, each.resources, each.restart_policy) for each in spec.init_containers or ()],
            *(spec.resources, spec.overhead),
            *(infeasible, status.resources, status.allocated_resources),
            *[(each.name, each.resources, each.allocated_resources) for each in reported],
        ]
    )
    if known := _remembered.get(key):
        return known
    answer = _worked_out(spec, status, {each.name: each for each in reported}, infeasible)
    if len(key) <= _LONGEST_REMEMBERED:
        _remembered.put(key, answer)
    return answer


def summed(spec: api.PodSpec, field: Literal["requests", "limits"]) -> Nanos:
    """Add up a pod's requests or its limits, as a quota does."""

    def amounts(resources: api.Resources | None) -> Nanos:
        return (
            _declared(resources)
            if field == "requests"
            else parse_resources((resources or api.Resources()).limits)
        )

    init_containers = [
        (amounts(each.resources), each.restart_policy == "Always") for each in spec.init_containers or ()
    ]
    total = _aggregate([amounts(each.resources) for each in spec.containers or ()], init_containers, {})
    total |= _pod_level(spec.resources, total) if field == "requests" else amounts(spec.resources)
    overhead = parse_resources(spec.overhead)
    return _sum(
        [total, overhead if field == "requests" else {r: n for r, n in overhead.items() if r in total}]
    )


def quality_of_service(spec: api.PodSpec) -> str:
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    pairs = [
        (_declared(each).get(resource, 0), parse_resources((each or api.Resources()).limits).get(resource, 0))
        for each in (
            [spec.resources] if spec.resources else [container.resources for container in containers]
        )
        for resource in (CPU, MEMORY)
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(request == limit > 0 for request, limit in pairs) else "Burstable"


def _worked_out(
    spec: api.PodSpec, status: api.PodStatus, statuses: Mapping[str, api.ContainerStatus], infeasible: bool
) -> Sizes:
    def resizable(container: api.Container) -> Nanos:
        return _resized(_declared(container.resources), statuses.get(container.name), infeasible)

    containers = [resizable(container) for container in spec.containers or ()]
    init_containers = [
        (resizable(c), True) if c.restart_policy == "Always" else (_declared(c.resources), False)
        for c in spec.init_containers or ()
    ]
    of_containers = _aggregate(containers, init_containers, {})
    overhead = parse_resources(spec.overhead)
    pod_level = _pod_level(spec.resources, of_containers)
    if pod_level:
        pod_level = _resized_pod(pod_level, status, overhead, infeasible)
    stand_ins = {r: amount for r, amount in _STAND_INS.items() if not (pod_level and r in of_containers)}

    requests = round_up(_sum([of_containers | pod_level, overhead]))
    defaulted = round_up(_sum([_aggregate(containers, init_containers, stand_ins) | pod_level, overhead]))
    return _above_zero(requests) | {PODS: 1}, _above_zero(defaulted), _limits(spec, requests)


def _limits(spec: api.PodSpec, requests: Amounts) -> Limits:
    """Ordinary init containers soon finish, and are left out."""
    sidecars = (each for each in spec.init_containers or () if each.restart_policy == "Always")
    containers = [each.resources or api.Resources() for each in [*(spec.containers or ()), *sidecars]]
    limits = [_above_zero(parse_resources(each.limits)) for each in containers]
    pod_level = _above_zero(parse_resources(spec.resources.limits if spec.resources else None))
    at_most = [parse_resources(each.requests) | its for each, its in zip(containers, limits, strict=True)]
    totals = round_up(_sum([_sum(at_most) | pod_level, parse_resources(spec.overhead)]))
    capped = (r for r in (CPU, MEMORY) if r in pod_level or all(r in each for each in limits))
    return Limits(
        {r: totals[r] for r in capped if r in totals}, max(totals.get(MEMORY, 0), requests.get(MEMORY, 0))
    )


def _above_zero(amounts: Amounts) -> dict[str, int]:
    return {resource: amount for resource, amount in within_limit(amounts).items() if amount > 0}


def _declared(resources: api.Resources | None) -> Nanos:
    """The API server copies limits into missing requests. A file has not been through it."""
    return parse_resources(resources.limits) | parse_resources(resources.requests) if resources else {}


def _resized(declared: Nanos, status: api.ContainerStatus | None, infeasible: bool) -> Nanos:
    if status is None or status.resources is None:
        return declared
    actual = [parse_resources(status.resources.requests), parse_resources(status.allocated_resources)]
    return _max(actual if infeasible else [declared, *actual])


def _aggregate(containers: list[Nanos], init_containers: list[tuple[Nanos, bool]], stand_ins: Nanos) -> Nanos:
    """The larger of the running pod and its hungriest start-up step."""
    sidecars: Nanos = {}
    steps = []
    for requests, is_sidecar in init_containers:
        # A step needs only the resources that it names: of the others, the running pod takes no less.
        with_sidecars = {r: amount + sidecars.get(r, 0) for r, amount in (stand_ins | requests).items()}
        if is_sidecar:
            sidecars.update(with_sidecars)
        else:
            steps.append(with_sidecars)
    running = _sum([*(stand_ins | requests for requests in containers), sidecars])
    return _max([running, *steps]) if steps else running


def _pod_level(resources: api.Resources | None, of_containers: Nanos) -> Nanos:
    if resources is None:
        return {}
    limits = {r: amount for r, amount in parse_resources(resources.limits).items() if r not in of_containers}
    declared = limits | parse_resources(resources.requests)
    return {r: amount for r, amount in declared.items() if _can_be_pod_level(r)}


def _resized_pod(declared: Nanos, status: api.PodStatus, overhead: Nanos, infeasible: bool) -> Nanos:
    """The figures in a pod's own status include its overhead."""
    reported = [status.resources and status.resources.requests, status.allocated_resources]
    actual = [
        {
            r: amount - overhead.get(r, 0)
            for r, amount in parse_resources(each).items()
            if _can_be_pod_level(r)
        }
        for each in reported
        if each
    ]
    return _max(actual if infeasible and actual else [declared, *actual])


def _can_be_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def _sum(lists: Iterable[Mapping[str, int]]) -> Nanos:
    total: Nanos = {}
    for amounts in lists:
        for resource, amount in amounts.items():
            total[resource] = total.get(resource, 0) + amount
    return total


def _max(lists: Iterable[Mapping[str, int]]) -> Nanos:
    largest: Nanos = {}
    for amounts in lists:
        for resource, amount in amounts.items():
            largest[resource] = max(largest.get(resource, 0), amount)
    return largest

"""A pod's effective requests, as kube-scheduler computes them, and its limits."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from extender.bounded_dict import BoundedDict
from extender.model import api
from extender.model.constraints.complexity_limits import within_limit
from extender.model.quantity import CPU, MEMORY, PODS, Amounts, parse_resources, round_up

Nanos = dict[str, int]
"""Resource name to amount in billionths, so that amounts can be summed before they are rounded."""

# What kube-scheduler's scoring counts for a container without the request. Its filters count nothing.
_DEFAULT_REQUESTS = parse_resources({CPU: "100m", MEMORY: "200Mi"})
_CACHE_SIZE = 4096
_LONGEST_CACHE_KEY = 2048


class Limits(msgspec.Struct, frozen=True, gc=False):
    """A pod's limits, summed over its containers, in millicores and bytes."""

    caps: Amounts = {}
    """The most that it can use. A resource is left out if any container has no limit on it."""
    memory: int = 0
    """The sum of its memory limits, counting the request of any container that has no limit."""


Sizes = tuple[Amounts, Amounts, Limits]
"""A pod's requests, defaulted requests and limits."""
_cache = BoundedDict[bytes, Sizes](_CACHE_SIZE)


def effective_requests(spec: api.PodSpec, status: api.PodStatus) -> Sizes:
    """Return the pod's requests, the same with defaults for missing ones, and its limits.

    Replicas have the same containers, so they share one answer, which must not be changed.
    """
    infeasible = any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible"
        for condition in status.conditions or ()
    )
    reported = [*(status.container_statuses or ()), *(status.init_container_statuses or ())]
    key = msgspec.json.encode(
        [
            [(container.name, container.resources) for container in spec.containers or ()],
            [(init.name, init.resources, init.restart_policy) for init in spec.init_containers or ()],
            spec.resources,
            spec.overhead,
            infeasible,
            status.resources,
            status.allocated_resources,
            *[(container.name, container.resources, container.allocated_resources) for container in reported],
        ]
    )
    if known := _cache.get(key):
        return known
    answer = _compute_sizes(spec, status, {container.name: container for container in reported}, infeasible)
    if len(key) <= _LONGEST_CACHE_KEY:
        _cache.put(key, answer)
    return answer


def summed(spec: api.PodSpec, field: Literal["requests", "limits"]) -> Nanos:
    """Add up a pod's requests or its limits, as a quota does."""

    def amounts(resources: api.Resources | None) -> Nanos:
        if field == "requests":
            return _declared(resources)
        return _declared_limits(resources)

    containers = [amounts(container.resources) for container in spec.containers or ()]
    init_containers = [(amounts(init.resources), _is_sidecar(init)) for init in spec.init_containers or ()]
    total = _aggregate(containers, init_containers, {})
    overhead = parse_resources(spec.overhead)
    if field == "requests":
        total |= _pod_level(spec.resources, total)
    else:
        total |= _declared_limits(spec.resources)
        # Overhead does not give a limit to a resource that has none.
        overhead = {resource: amount for resource, amount in overhead.items() if resource in total}
    return _sum([total, overhead])


def quality_of_service(spec: api.PodSpec) -> str:
    """Return the pod's QoS class. Pod-level resources, if it has any, replace those of its containers."""
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    declared = [spec.resources] if spec.resources else [container.resources for container in containers]
    pairs = []
    for resources in declared:
        requests, limits = _declared(resources), _declared_limits(resources)
        pairs += [(requests.get(resource, 0), limits.get(resource, 0)) for resource in (CPU, MEMORY)]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(request == limit > 0 for request, limit in pairs) else "Burstable"


def _compute_sizes(
    spec: api.PodSpec, status: api.PodStatus, statuses: Mapping[str, api.ContainerStatus], infeasible: bool
) -> Sizes:
    def resizable(container: api.Container) -> Nanos:
        return _resized(_declared(container.resources), statuses.get(container.name), infeasible)

    containers = [resizable(container) for container in spec.containers or ()]
    init_containers = [
        (resizable(init), True) if _is_sidecar(init) else (_declared(init.resources), False)
        for init in spec.init_containers or ()
    ]
    of_containers = _aggregate(containers, init_containers, {})
    overhead = parse_resources(spec.overhead)
    pod_level = _pod_level(spec.resources, of_containers)
    if pod_level:
        pod_level = _resized_pod(pod_level, status, overhead, infeasible)
    defaults = {
        resource: amount
        for resource, amount in _DEFAULT_REQUESTS.items()
        if not (pod_level and resource in of_containers)
    }

    requests = round_up(_sum([of_containers | pod_level, overhead]))
    defaulted = round_up(_sum([_aggregate(containers, init_containers, defaults) | pod_level, overhead]))
    return _above_zero(requests) | {PODS: 1}, _above_zero(defaulted), _limits(spec, requests)


def _limits(spec: api.PodSpec, requests: Amounts) -> Limits:
    """Ordinary init containers soon finish, and are left out."""
    running = [*(spec.containers or ()), *filter(_is_sidecar, spec.init_containers or ())]
    container_limits = []
    limits_or_requests = []
    for container in running:
        resources = container.resources or api.Resources()
        limits = _above_zero(_declared_limits(resources))
        container_limits.append(limits)
        limits_or_requests.append(parse_resources(resources.requests) | limits)
    pod_level = _above_zero(_declared_limits(spec.resources))
    totals = round_up(_sum([_sum(limits_or_requests) | pod_level, parse_resources(spec.overhead)]))
    caps = {}
    for resource in (CPU, MEMORY):
        is_capped = resource in pod_level or all(resource in limits for limits in container_limits)
        if is_capped and resource in totals:
            caps[resource] = totals[resource]
    return Limits(caps, max(totals.get(MEMORY, 0), requests.get(MEMORY, 0)))


def _is_sidecar(init_container: api.Container) -> bool:
    return init_container.restart_policy == "Always"


def _declared_limits(resources: api.Resources | None) -> Nanos:
    return parse_resources(resources.limits) if resources else {}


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


def _aggregate(containers: list[Nanos], init_containers: list[tuple[Nanos, bool]], defaults: Nanos) -> Nanos:
    """Return the larger of what the running pod needs and what any init container's step needs.

    Each init container comes with whether it is a sidecar. `defaults` fills in missing requests.
    """
    sidecars: Nanos = {}
    steps = []
    for requests, is_sidecar in init_containers:
        # A step needs only the resources that it names: of the others, the running pod takes no less.
        with_sidecars = {
            resource: amount + sidecars.get(resource, 0) for resource, amount in (defaults | requests).items()
        }
        if is_sidecar:
            sidecars.update(with_sidecars)
        else:
            steps.append(with_sidecars)
    running = _sum([*(defaults | requests for requests in containers), sidecars])
    return _max([running, *steps]) if steps else running


def _pod_level(resources: api.Resources | None, of_containers: Nanos) -> Nanos:
    if resources is None:
        return {}
    limits = {
        resource: amount
        for resource, amount in parse_resources(resources.limits).items()
        if resource not in of_containers
    }
    declared = limits | parse_resources(resources.requests)
    return {resource: amount for resource, amount in declared.items() if _can_be_pod_level(resource)}


def _resized_pod(declared: Nanos, status: api.PodStatus, overhead: Nanos, infeasible: bool) -> Nanos:
    """The figures in a pod's own status include its overhead."""
    reported = [status.resources.requests if status.resources else None, status.allocated_resources]
    actual = []
    for quantities in filter(None, reported):
        amounts = parse_resources(quantities)
        actual.append(
            {
                resource: amount - overhead.get(resource, 0)
                for resource, amount in amounts.items()
                if _can_be_pod_level(resource)
            }
        )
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

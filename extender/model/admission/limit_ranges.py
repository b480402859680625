"""What a namespace's LimitRanges add to a pod, and what they refuse."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.kinds import LimitRange, LimitRangeItem
from extender.model.quantity import Quantity, parse_resources
from extender.model.requests import summed

Nanos = Mapping[str, int]


def with_defaults(spec: api.PodSpec, ranges: Sequence[LimitRange]) -> api.PodSpec:
    """The API server has copied a container's own limits into its missing requests by then."""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    for _, item in items_of(ranges, "Container"):
        # The API server fills these in on a LimitRange, and a file has not been through it.
        default = (item.max or {}) | (item.default or {})
        limits, requests = (
            default | limits,
            (item.min or {}) | default | (item.default_request or {}) | requests,
        )

    def defaulted(container: api.Container) -> api.Container:
        own = container.resources or api.Resources()
        filled = api.Resources(
            requests | (own.limits or {}) | (own.requests or {}), limits | (own.limits or {})
        )
        return replace(container, resources=filled)

    return replace(
        spec,
        containers=list(map(defaulted, spec.containers or ())),
        init_containers=list(map(defaulted, spec.init_containers or ())),
    )


def why_refused(spec: api.PodSpec, ranges: Sequence[LimitRange]) -> str | None:
    """`spec` has its defaults."""
    return next(_faults(spec, ranges), None)


def why_claim_refused(claim: api.ClaimSpec, ranges: Sequence[LimitRange]) -> str | None:
    size = parse_resources((claim.resources or api.Resources()).requests)
    faults = (
        _outside(name, item, size, size, "a claim")
        for name, item in items_of(ranges, "PersistentVolumeClaim")
    )
    return next((fault for each in faults for fault in each), None)


def items_of(ranges: Sequence[LimitRange], kind: str) -> Iterator[tuple[str, LimitRangeItem]]:
    return (
        (each.metadata.name, item) for each in ranges for item in each.spec.limits or () if item.type == kind
    )


def _faults(spec: api.PodSpec, ranges: Sequence[LimitRange]) -> Iterator[str]:
    for container in [*(spec.init_containers or ()), *(spec.containers or ())]:
        own, what = container.resources or api.Resources(), f"the container {container.name}"
        requests, limits = parse_resources(own.requests), parse_resources(own.limits)
        yield from (
            f"{what} requests more {r} than its limit" for r in limits if requests.get(r, 0) > limits[r]
        )
        for name, item in items_of(ranges, "Container"):
            yield from _outside(name, item, requests, limits, what)
    for name, item in items_of(ranges, "Pod"):
        whole = replace(spec, overhead=None)
        yield from _outside(name, item, summed(whole, "requests"), summed(whole, "limits"), "the pod")


def _outside(name: str, item: LimitRangeItem, requests: Nanos, limits: Nanos, what: str) -> Iterator[str]:
    for resource, least in parse_resources(item.min).items():
        if min(requests.get(resource, -1), limits.get(resource, least)) < least:
            yield f"{what} has less {resource} than the LimitRange {name} allows"
    for resource, most in parse_resources(item.max).items():
        if max(limits.get(resource, most + 1), requests.get(resource, 0)) > most:
            yield f"{what} may use more {resource} than the LimitRange {name} allows"
    for resource, ratio in parse_resources(item.max_limit_request_ratio).items():
        limit, request = limits.get(resource), requests.get(resource)
        if not (limit and request) or limit * 10**9 > ratio * request:
            yield f"{what} has a {resource} limit further from its request than the LimitRange {name} allows"

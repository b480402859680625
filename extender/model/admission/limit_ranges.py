"""What a namespace's LimitRanges add to a pod, and what they refuse."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.kinds import LimitRange, LimitRangeItem
from extender.model.quantity import Quantity, parse_resources
from extender.model.requests import summed

Nanos = Mapping[str, int]
"""Amounts in billionths of a core or a byte. Indexed by resource."""


def with_defaults(spec: api.PodSpec, ranges: Sequence[LimitRange]) -> api.PodSpec:
    """The spec with the default requests and limits. A container's own limit beats a default request."""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    for _, item in items_of(ranges, "Container"):
        # The API server fills these in on a LimitRange, and a file has not been through it.
        default = (item.max or {}) | (item.default or {})
        limits = default | limits
        requests = (item.min or {}) | default | (item.default_request or {}) | requests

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
    """Why a LimitRange would refuse the pod, if one would. `spec` must have its defaults already."""
    return next(_violations(spec, ranges), None)


def why_claim_refused(claim: api.ClaimSpec, ranges: Sequence[LimitRange]) -> str | None:
    size = parse_resources((claim.resources or api.Resources()).requests)
    for name, item in items_of(ranges, "PersistentVolumeClaim"):
        if violation := next(_violations_of_item(name, item, size, size, "a claim"), None):
            return violation
    return None


def items_of(ranges: Sequence[LimitRange], kind: str) -> Iterator[tuple[str, LimitRangeItem]]:
    """The items of this type, each with the name of its LimitRange."""
    for limit_range in ranges:
        for item in limit_range.spec.limits or ():
            if item.type == kind:
                yield limit_range.metadata.name, item


def _violations(spec: api.PodSpec, ranges: Sequence[LimitRange]) -> Iterator[str]:
    for container in [*(spec.init_containers or ()), *(spec.containers or ())]:
        own, what = container.resources or api.Resources(), f"the container {container.name}"
        requests, limits = parse_resources(own.requests), parse_resources(own.limits)
        for resource, limit in limits.items():
            if requests.get(resource, 0) > limit:
                yield f"{what} requests more {resource} than its limit"
        for name, item in items_of(ranges, "Container"):
            yield from _violations_of_item(name, item, requests, limits, what)
    for name, item in items_of(ranges, "Pod"):
        whole = replace(spec, overhead=None)
        yield from _violations_of_item(
            name, item, summed(whole, "requests"), summed(whole, "limits"), "the pod"
        )


def _violations_of_item(
    name: str, item: LimitRangeItem, requests: Nanos, limits: Nanos, what: str
) -> Iterator[str]:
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

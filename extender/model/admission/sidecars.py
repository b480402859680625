"""Telling which containers a webhook injects, from the pods that run."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from extender.model import api

_SIGN = re.compile(r"inject|^istio\.io/rev$|^dapr\.io/enabled$", re.IGNORECASE)
_OFF = ("false", "disabled", "no", "off", "none")
_WELL_KNOWN = re.compile(
    r"(istio|linkerd|kuma|consul|vault-agent|daprd|cloud-?sql-proxy|otc-container)(-.*)?"
)


class Sidecar(NamedTuple):
    container: api.Container
    is_init: bool


class Example(NamedTuple):
    """This is the newest pod of one workload, with its controller's template if that is known."""

    workload: str
    spec: api.PodSpec
    template: api.PodSpec | None


def signs_of_injection(metadata: api.Metadata) -> dict[str, bool]:
    """Give each label or annotation that turns an injection on or off."""
    said = (metadata.annotations or {}) | (metadata.labels or {})
    return {key: value.strip().lower() not in _OFF for key, value in said.items() if _SIGN.search(key)}


def expected_sidecars(workload: str, examples: Sequence[Example], has_signs: bool) -> list[Sidecar]:
    """Give those that the workload's own pods have, and those that are usual in its namespace."""
    everywhere = Counter(name for each in examples for name in containers_of(each.spec))
    # Two workloads may well each have a helper of the same name, but hardly all of several.
    telling = {n for n, count in everywhere.items() if count == len(examples) and (count > 1 or has_signs)}
    found = {each.workload: dict(_injected(each, telling)) for each in examples}
    counts = Counter(name for sidecars in found.values() for name in sidecars)
    is_usual = {name: 2 * count >= len(examples) for name, count in counts.items()}
    # The namespace may have been labelled since most of its pods were made.
    wanted = {name for name in counts if is_usual[name] or (has_signs and not any(is_usual.values()))}
    usual = {name: each for sidecars in found.values() for name, each in sidecars.items() if name in wanted}
    return list((usual | found.get(workload, {})).values())


def injected_into(spec: api.PodSpec, template: api.PodSpec | None) -> set[str]:
    """Name the containers that the template lacks, or without a template, those that are well known."""
    return {name for name, _ in _injected(Example("", spec, template), set())}


def with_sidecars(spec: api.PodSpec, sidecars: Sequence[Sidecar]) -> api.PodSpec:
    return replace(
        spec,
        containers=[*(spec.containers or ()), *(each.container for each in sidecars if not each.is_init)],
        init_containers=[
            *(each.container for each in sidecars if each.is_init),
            *(spec.init_containers or ()),
        ],
    )


def containers_of(spec: api.PodSpec) -> Mapping[str, Sidecar]:
    both = [(spec.containers, False), (spec.init_containers, True)]
    return {each.name: Sidecar(each, is_init) for containers, is_init in both for each in containers or ()}


def _injected(example: Example, telling: set[str]) -> Iterator[tuple[str, Sidecar]]:
    containers, own = containers_of(example.spec), example.template and containers_of(example.template)
    for position, (name, each) in enumerate(containers.items()):
        seems_so = _WELL_KNOWN.fullmatch(name) or (position and name in telling)
        if name not in own if own else seems_so and len(containers) > 1:
            yield name, each

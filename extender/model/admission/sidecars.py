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
    """A container, and whether it is listed under initContainers."""

    container: api.Container
    is_init: bool


class SamplePod(NamedTuple):
    """The newest pod of one workload, with its controller's template if that is known."""

    workload: str
    spec: api.PodSpec
    template: api.PodSpec | None


def signs_of_injection(metadata: api.Metadata) -> dict[str, bool]:
    """The labels and annotations that control injection, each with whether it turns injection on."""
    marks = (metadata.annotations or {}) | (metadata.labels or {})
    return {key: value.strip().lower() not in _OFF for key, value in marks.items() if _SIGN.search(key)}


def expected_sidecars(workload: str, samples: Sequence[SamplePod], has_signs: bool) -> list[Sidecar]:
    """The injected containers that the workload's own pods have, and those usual in its namespace."""
    pods_with = Counter(name for sample in samples for name in containers_of(sample.spec))
    # Two workloads may well each have a helper of the same name, but hardly all of several.
    in_every_pod = {
        name for name, count in pods_with.items() if count == len(samples) and (count > 1 or has_signs)
    }
    found = {sample.workload: dict(_injected(sample, in_every_pod)) for sample in samples}
    counts = Counter(name for sidecars in found.values() for name in sidecars)
    is_usual = {name: 2 * count >= len(samples) for name, count in counts.items()}
    # The namespace may have been labelled since most of its pods were made.
    wanted = {name for name in counts if is_usual[name] or (has_signs and not any(is_usual.values()))}
    usual = {
        name: sidecar for sidecars in found.values() for name, sidecar in sidecars.items() if name in wanted
    }
    return list((usual | found.get(workload, {})).values())


def injected_into(spec: api.PodSpec, template: api.PodSpec | None) -> set[str]:
    """The containers that the template lacks, or without a template, those with a well-known name."""
    return {name for name, _ in _injected(SamplePod("", spec, template), set())}


def with_sidecars(spec: api.PodSpec, sidecars: Sequence[Sidecar]) -> api.PodSpec:
    return replace(
        spec,
        containers=[
            *(spec.containers or ()),
            *(sidecar.container for sidecar in sidecars if not sidecar.is_init),
        ],
        init_containers=[
            *(sidecar.container for sidecar in sidecars if sidecar.is_init),
            *(spec.init_containers or ()),
        ],
    )


def containers_of(spec: api.PodSpec) -> Mapping[str, Sidecar]:
    """All the containers, including init containers. Indexed by name."""
    regular = {container.name: Sidecar(container, is_init=False) for container in spec.containers or ()}
    init = {container.name: Sidecar(container, is_init=True) for container in spec.init_containers or ()}
    return regular | init


def _injected(sample: SamplePod, in_every_pod: set[str]) -> Iterator[tuple[str, Sidecar]]:
    containers = containers_of(sample.spec)
    declared = containers_of(sample.template) if sample.template else {}
    for position, (name, sidecar) in enumerate(containers.items()):
        if declared:
            is_injected = name not in declared
        else:
            looks_injected = bool(_WELL_KNOWN.fullmatch(name)) or (position > 0 and name in in_every_pod)
            is_injected = looks_injected and len(containers) > 1
        if is_injected:
            yield name, sidecar

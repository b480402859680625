"""The workloads in a manifest: what pod each makes, and how many."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.pod import read_pod

PLANNED_KINDS = ("Pod", "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job")
# No pod-template-hash has a vowel, so this ReplicaSet cannot be one that exists.
_NEW_REVISION = "planned"

_Count = Annotated[int, msgspec.Meta(ge=0)] | None


class _Spec(api.Object):
    template: api.Pod
    replicas: _Count = None
    parallelism: _Count = None
    completions: _Count = None
    volume_claim_templates: list[api.Present] | None = None


class _Controller(api.Object):
    spec: _Spec
    metadata: api.Metadata | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    """Kind/name"""
    replicas: int
    pod: api.Pod
    """As its controller would make it."""


def read_workload(found: Mapping[str, Any], namespace: str) -> Workload:
    """`found` is of one of the PLANNED_KINDS. `namespace` is for one that names none."""
    kind = found["kind"]
    if kind == "Pod":
        template = msgspec.convert(found, api.Pod)
        metadata, replicas, field = template.metadata or api.Metadata(), 1, "spec"
        pod_metadata, spec, _ = api.parts(template)
    else:
        controller = msgspec.convert(found, _Controller)
        metadata, replicas = controller.metadata or api.Metadata(), _replicas(kind, controller.spec)
        pod_metadata, spec, _ = api.parts(controller.spec.template)
        pod_metadata, field = _owned(pod_metadata, kind, metadata.name), "spec.template.spec"
        if controller.spec.volume_claim_templates:
            spec = replace(spec, volumes=[api.Volume(persistent_volume_claim=api.Present())])
    if not spec.containers:
        raise BadInputError(f"{field}.containers is missing")
    identity = {"name": metadata.name, "namespace": metadata.namespace or namespace, "uid": ""}
    pod = api.Pod(
        replace(pod_metadata, **identity, deletion_timestamp=None), spec, api.PodStatus(phase="Pending")
    )
    with reading(f"resources in {field}"):
        read_pod(pod)
    return Workload(f"{kind}/{metadata.name}" if metadata.name else kind, replicas, pod)


def _replicas(kind: str, spec: _Spec) -> int:
    """For a Job, how many run at once."""
    wanted = spec.parallelism if kind == "Job" else spec.replicas
    count = 1 if wanted is None else wanted
    return count if spec.completions is None else min(count, spec.completions)


def _owned(metadata: api.Metadata, kind: str, name: str) -> api.Metadata:
    if kind == "Deployment":
        kind, name = "ReplicaSet", f"{name}-{_NEW_REVISION}"
        metadata = replace(metadata, labels=(metadata.labels or {}) | {"pod-template-hash": _NEW_REVISION})
    return replace(metadata, owner_references=[api.OwnerReference(kind, name, controller=True)])

"""Reading manifests: files such as the output of `helm template`, or folders of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from extender.clients.documents import Json, describe, files_in, name_of, read_objects, without_nulls
from extender.model import api
from extender.model.admission.manifest import (
    ARGO_HOOK,
    PLANNED_KINDS,
    Manifest,
    ManifestWorkload,
    read_workload,
)
from extender.model.errors import BadInputError, reading
from extender.snapshot.objects import read_object_store

_AUTOSCALERS = {"HorizontalPodAutoscaler": "HorizontalPodAutoscaler", "ScaledObject.keda.sh": "ScaledObject"}
# Each of these stands for manifests that are rendered or fetched later.
_KINDS_THAT_DEPLOY = (
    "Template",
    "Template.template.openshift.io",
    "DeploymentConfig",
    "Subscription.operators.coreos.com",
    "Application.argoproj.io",
    "ApplicationSet.argoproj.io",
    "HelmChart.helm.cattle.io",
    "HelmRelease.helm.toolkit.fluxcd.io",
    "Kustomization.kustomize.toolkit.fluxcd.io",
    "Kustomization.kustomize.config.k8s.io",
    "Release.helm.crossplane.io",
)
_SIGNS_OF_PODS = ("replicas", "instances", "containers", "requests", "tasks")


class _Target(api.Object):
    kind: str = "Deployment"
    name: str = ""


class _AutoscalerSpec(api.Object):
    scale_target_ref: _Target
    min_replicas: Annotated[int, msgspec.Meta(ge=0)] = 1
    max_replicas: float = float("inf")
    # KEDA's names for the same bounds.
    min_replica_count: Annotated[int, msgspec.Meta(ge=0)] | None = None
    max_replica_count: float = float("inf")


class _Autoscaler(api.Object):
    spec: _AutoscalerSpec


class _Name(api.Object):
    name: str = ""
    namespace: str = ""


class _Named(api.Object):
    metadata: _Name = msgspec.field(default_factory=_Name)


def read_manifest(paths: Sequence[Path], namespace: str, recursive: bool = False) -> Manifest:
    """Read files or folders as one manifest. `namespace` is for objects that name none."""
    namespace = namespace or "default"  # As kubectl takes `-n ""`.
    manifest, autoscalers, others = Manifest(), {}, []
    for path in files_in(paths, recursive):
        with reading(name_of(path)):
            objects = [without_nulls(found) for found in read_objects(path, may_be_empty=path not in paths)]
            for found in objects:
                with reading(describe(found)):
                    metadata = msgspec.convert(found, _Named).metadata
                    manifest.names.append((found["kind"].partition(".")[0], metadata.name))
                    if found["kind"] in _AUTOSCALERS:
                        spec = msgspec.convert(found, _Autoscaler).spec
                        target = spec.scale_target_ref
                        key = f"{metadata.namespace or namespace}/{target.kind}/{target.name}"
                        autoscalers[key] = _AUTOSCALERS[found["kind"]], spec
                    else:
                        _add_object(found, namespace, manifest)
            in_namespace = [
                found | {"metadata": {"namespace": namespace} | found.get("metadata", {})}
                for found in objects
                if found["kind"] not in PLANNED_KINDS
            ]
            # Check them now, so that an error names their file.
            read_object_store(in_namespace)
            others += in_namespace
    if paths and not (manifest.workloads or manifest.unplanned or manifest.left_out):
        kinds = ", ".join(dict.fromkeys(kind for kind, _ in manifest.names))
        raise BadInputError(
            f"{', '.join(map(name_of, paths))}: there is no {', '.join(PLANNED_KINDS)} to plan; "
            f"it holds {kinds[:200] or 'nothing'}"
        )
    # An autoscaler whose target is elsewhere may add pods of which nothing is known.
    without_target = autoscalers.keys() - {workload.key for workload in manifest.workloads}
    manifest.unplanned += [
        f"the {autoscalers[key][0]} of {key.partition('/')[2]}" for key in sorted(without_target)
    ]
    manifest.workloads = [
        _scaled(workload, autoscalers[workload.key][1]) if workload.key in autoscalers else workload
        for workload in manifest.workloads
    ]
    manifest.objects = read_object_store(others)
    return manifest


def _add_object(found: Json, namespace: str, manifest: Manifest) -> None:
    """Record an object as a workload, as left out or as unplanned. Ignore one that creates no pods."""
    kind, spec = found["kind"], found["spec"] if isinstance(found.get("spec"), dict) else {}
    if kind == "Rollout" and "workloadRef" in spec:
        # It takes its template from a Deployment, which is then scaled down.
        manifest.unplanned.append(describe(found))
    elif kind in PLANNED_KINDS:
        workload = read_workload(found, namespace)
        if kind in ("Job", "CronJob") and spec.get("suspend") is True:
            manifest.left_out.append(f"{workload.name}, which is suspended")
        elif found.get("metadata", {}).get("annotations", {}).get(ARGO_HOOK) == "Skip":
            manifest.left_out.append(f"{workload.name}, which Argo CD skips")
        else:
            manifest.workloads.append(workload)
    elif kind in _KINDS_THAT_DEPLOY or (
        "." in kind and not kind.endswith(".k8s.io") and _seems_to_make_pods(spec)
    ):
        manifest.unplanned.append(describe(found))


def _scaled(workload: ManifestWorkload, autoscaler: _AutoscalerSpec) -> ManifestWorkload:
    """The workload with its autoscaler's bounds on replicas."""
    least = autoscaler.min_replicas if autoscaler.min_replica_count is None else autoscaler.min_replica_count
    most = min(autoscaler.max_replicas, autoscaler.max_replica_count)
    return replace(workload, replicas=max(workload.replicas, least), max_replicas=most)


def _seems_to_make_pods(value: object) -> bool:
    """Whether a custom resource's spec has a field, at any depth, that suggests that it creates pods."""
    if isinstance(value, dict):
        return any(key in value for key in _SIGNS_OF_PODS) or any(map(_seems_to_make_pods, value.values()))
    return isinstance(value, list) and any(map(_seems_to_make_pods, value))

"""Reading manifests: files such as the output of `helm template`, or folders of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec

from extender.files.documents import Json, describe, name_of, read_objects, without_nulls
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.manifest import PLANNED_KINDS, Workload, read_workload

_SUFFIXES = (".json", ".yaml", ".yml")
_SIGNS_OF_PODS = ("replicas", "instances", "containers", "requests", "tasks")


class _Target(api.Object):
    kind: str = ""
    name: str = ""


class _AutoscalerSpec(api.Object):
    scale_target_ref: _Target
    min_replicas: Annotated[int, msgspec.Meta(ge=0)] = 1
    max_replicas: float = float("inf")


class _Autoscaler(api.Object):
    spec: _AutoscalerSpec
    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)


@dataclass
class Manifest:
    workloads: list[Workload] = field(default_factory=list)
    unplanned: list[str] = field(default_factory=list)
    """This names what else in it makes pods."""
    runtime_classes: list[api.RuntimeClass] = field(default_factory=list)


def read_manifest(paths: Sequence[Path], namespace: str) -> Manifest:
    manifest, autoscalers, kinds = Manifest(), {}, dict[str, None]()
    for path in _files(paths):
        with reading(name_of(path)):
            for found in map(without_nulls, read_objects(path, may_be_empty=path not in paths)):
                kinds[found["kind"]] = None
                with reading(describe(found)):
                    if found["kind"] == "HorizontalPodAutoscaler":
                        autoscaler = msgspec.convert(found, _Autoscaler)
                        target = autoscaler.spec.scale_target_ref
                        key = f"{autoscaler.metadata.namespace or namespace}/{target.kind}/{target.name}"
                        autoscalers[key] = autoscaler.spec
                    else:
                        _take(found, namespace, manifest)
    if paths and not manifest.workloads:
        raise BadInputError(
            f"{', '.join(map(name_of, paths))}: there is no {', '.join(PLANNED_KINDS)} to plan; "
            f"it holds {', '.join(kinds)[:200] or 'nothing'}"
        )
    # An autoscaler whose target is elsewhere may add pods of which nothing is known.
    alone = autoscalers.keys() - {workload.key for workload in manifest.workloads}
    manifest.unplanned += [f"the HorizontalPodAutoscaler of {key.partition('/')[2]}" for key in sorted(alone)]
    manifest.workloads = [_scaled(each, autoscalers.get(each.key)) for each in manifest.workloads]
    return manifest


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    """Of a folder, kubectl reads the files with these endings, and no folder within it."""
    for path in paths:
        yield from (
            sorted(p for p in path.glob("*") if p.suffix in _SUFFIXES and p.is_file())
            if path.is_dir()
            else [path]
        )


def _take(found: Json, namespace: str, manifest: Manifest) -> None:
    kind, spec = found["kind"], found.get("spec")
    if kind == "RuntimeClass":
        manifest.runtime_classes.append(msgspec.convert(found, api.RuntimeClass))
    elif kind in PLANNED_KINDS:
        # A Rollout may borrow a Deployment's template, and then that one is scaled down in its turn.
        if _is_helm_hook(found) or (kind == "Rollout" and isinstance(spec, dict) and "workloadRef" in spec):
            manifest.unplanned.append(describe(found))
        else:
            manifest.workloads.append(read_workload(found, namespace))
    elif "." in kind and not kind.endswith(".k8s.io") and _seems_to_make_pods(spec):
        manifest.unplanned.append(describe(found))


def _scaled(workload: Workload, autoscaler: _AutoscalerSpec | None) -> Workload:
    if autoscaler is None:
        return workload
    return replace(
        workload,
        replicas=max(workload.replicas, autoscaler.min_replicas),
        most_replicas=autoscaler.max_replicas,
    )


def _is_helm_hook(found: Json) -> bool:
    """A test or a migration runs for a moment, and is not part of the release."""
    metadata = found.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    return isinstance(annotations, dict) and "helm.sh/hook" in annotations


def _seems_to_make_pods(value: object) -> bool:
    if isinstance(value, dict):
        return any(key in value for key in _SIGNS_OF_PODS) or any(map(_seems_to_make_pods, value.values()))
    return isinstance(value, list) and any(map(_seems_to_make_pods, value))

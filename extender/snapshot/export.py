"""A cluster as one List that is safe to pass on: only what Plimsoll reads."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.heaps import as_annotation, declared_heaps
from extender.model.admission.kinds import KINDS, REFERENCED_BY_PODS, ReplicaSet, StoredObject
from extender.model.admission.managers import MANAGER_ANNOTATIONS, MANAGER_LABELS, RIGHTSIZE_ANNOTATION
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.sidecars import signs_of_injection
from extender.model.constraints.preferences import STRATEGY_ANNOTATION
from extender.model.constraints.storage import DEFAULT_CLASS_ANNOTATIONS, PLACE_LABELS
from extender.model.disruption.autoscalers import FLOOR_LABEL, KEEP_NODE_ANNOTATIONS
from extender.model.disruption.budgets import PodDisruptionBudget, read_budget
from extender.model.disruption.eviction import EVICTION_ANNOTATIONS, disposable_volumes
from extender.model.images import image_key
from extender.model.node import Node
from extender.model.owner import REVISION_LABEL, TEMPLATE_HASH_LABELS, owner_of
from extender.model.pinned_cores import CPUSET, OWN_CPUS, SHARED_CPU
from extender.model.pod_labels import NAMESPACE
from extender.model.quantity import CPU
from extender.model.workload import WORKLOAD_ANNOTATION, naming_labels
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.samples import Readings
from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.snapshot import Snapshot

_ANNOTATIONS = {
    STRATEGY_ANNOTATION,
    WORKLOAD_ANNOTATION,
    CPUSET,
    OWN_CPUS,
    SHARED_CPU,
    RIGHTSIZE_ANNOTATION,
    *EVICTION_ANNOTATIONS,
}
_METRICS = "metrics.k8s.io/v1beta1"


def as_list(snapshot: Snapshot) -> dict[str, Any]:
    """The snapshot as a Kubernetes List.

    Decoding has dropped every field that Plimsoll does not read. Labels, annotations, messages and image
    names may be private too, so they are redacted here.
    """
    selector_keys = _keys_in_any_selector(snapshot)
    images = {image.key for node in snapshot.nodes for image in node.large_images}
    items = [
        *(_item("v1", "Node", node) for node in map(_redacted_node, snapshot.node_objects, snapshot.nodes)),
        *(_item("v1", "Pod", _redacted_pod(pod, selector_keys, images)) for pod in snapshot.pod_objects),
        *_referenced_items(snapshot.objects),
        *(_item("policy/v1", "PodDisruptionBudget", _redacted_budget(budget)) for budget in snapshot.budgets),
        *(
            _item(KINDS[type(stored)].api_version, type(stored).__name__, _redacted_object(stored))
            for stored in snapshot.objects
            if type(stored) not in REFERENCED_BY_PODS
        ),
        *(_item(_METRICS, "NodeMetrics", sample) for sample in _node_metrics(snapshot)),
        *(_item(_METRICS, "PodMetrics", sample) for sample in _pod_metrics(snapshot)),
    ]
    keys, already_kept = {*TEMPLATE_HASH_LABELS, *selector_keys}, snapshot.objects.label_keys
    history = StoredHistory.of(snapshot.usage_history) if snapshot.usage_history else None
    header = SnapshotHeader(
        sorted(keys if already_kept is None else keys & already_kept),
        snapshot.cluster,
        history,
        sorted(kind.__name__ for kind in snapshot.objects.listed.difference(REFERENCED_BY_PODS)),
    )
    return {"apiVersion": "v1", "kind": "List", "plimsoll": msgspec.to_builtins(header), "items": items}


def label_keys_of_first_format(snapshot: Snapshot) -> frozenset[str] | None:
    """The labels kept by a snapshot from before headers, or None if this is not such a snapshot.

    One is recognized by pods that came from a real cluster, and yet have only the labels that we keep.
    """
    are_from_a_cluster = any(api.parts(pod)[0].creation_timestamp for pod in snapshot.pod_objects)
    return frozenset(TEMPLATE_HASH_LABELS) if are_from_a_cluster and not _has_other_labels(snapshot) else None


def labels_dropped(snapshot: Snapshot, keys: set[str]) -> set[str]:
    """Those of `keys` that `as_list` may have removed from a pod."""
    if snapshot.objects.label_keys is not None:
        return keys - snapshot.objects.label_keys
    if _has_other_labels(snapshot) or not snapshot.pod_objects:
        return set()
    return keys - {*TEMPLATE_HASH_LABELS, *_keys_in_any_selector(snapshot)}


def _has_other_labels(snapshot: Snapshot) -> bool:
    """A pod with a label that we would have dropped shows that the file is not ours."""
    selector_keys = _keys_in_any_selector(snapshot)
    return not all(
        _labels_kept(pod, selector_keys).issuperset(api.parts(pod)[0].labels or ())
        for pod in snapshot.pod_objects
    )


def _referenced_items(objects: ObjectStore) -> Iterator[dict[str, Any]]:
    """The claims, volumes and RuntimeClasses, with only the labels that give a zone or a region."""
    for kind in REFERENCED_BY_PODS:
        for stored in objects.all(kind):
            old = stored.metadata or api.Metadata()
            labels = {key: value for key, value in (old.labels or {}).items() if key in PLACE_LABELS}
            metadata = api.Metadata(old.name, namespace=old.namespace, labels=labels or None)
            yield _item(KINDS[kind].api_version, kind.__name__, replace(stored, metadata=metadata))


def _item(api_version: str, kind: str, body: api.Object) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, **msgspec.to_builtins(body)}


def _redacted_node(node: api.Node, record: Node) -> api.Node:
    """All labels are kept, since a manifest may select any of them."""
    metadata = node.metadata or api.Metadata()
    kept = {
        key: value
        for key, value in (metadata.annotations or {}).items()
        if key in KEEP_NODE_ANNOTATIONS.values()
    }
    images = [api.Image([image.key], image.size) for image in record.large_images]
    return replace(
        node,
        metadata=api.Metadata(
            metadata.name,
            labels=metadata.labels,
            annotations=kept or None,
            creation_timestamp=metadata.creation_timestamp,
        ),
        status=node.status and replace(node.status, images=images or None),
    )


def _redacted_pod(pod: api.Pod, selector_keys: set[str], images: set[str]) -> api.Pod:
    metadata, read = api.parts(pod)[0], _labels_kept(pod, selector_keys)
    labels = {key: value for key, value in (metadata.labels or {}).items() if key in read}
    annotations = {key: value for key, value in (metadata.annotations or {}).items() if key in _ANNOTATIONS}
    annotations |= as_annotation(declared_heaps(metadata))
    metadata, status = replace(metadata, labels=labels or None, annotations=annotations or None), pod.status
    if status and status.conditions:
        status = replace(
            status, conditions=[replace(condition, message=None) for condition in status.conditions]
        )
    spec, disposable = pod.spec, disposable_volumes(pod)
    if spec and spec.volumes:
        spec = replace(
            spec,
            volumes=[
                volume if volume.name in disposable else replace(volume, name="") for volume in spec.volumes
            ],
        )
    if spec:
        spec = replace(
            spec,
            containers=_redacted_containers(spec.containers, images),
            init_containers=_redacted_containers(spec.init_containers, images),
        )
    return replace(pod, metadata=metadata, spec=spec, status=status)


def _redacted_object(stored: StoredObject) -> StoredObject:
    """Of a controller's template, only its containers' names and sizes are read."""
    old = stored.metadata or api.Metadata()
    signs = signs_of_injection(old)
    labels = {key: str(is_on).lower() for key, is_on in signs.items()}
    annotations = {
        key: value for key, value in (old.annotations or {}).items() if key in DEFAULT_CLASS_ANNOTATIONS
    }
    if isinstance(stored, ControllerObject) and not isinstance(stored, ReplicaSet):
        labels |= {key: value for key, value in (old.labels or {}).items() if key in MANAGER_LABELS}
        annotations |= {
            key: value for key, value in (old.annotations or {}).items() if key in MANAGER_ANNOTATIONS
        }
    metadata = api.Metadata(
        old.name,
        namespace=old.namespace,
        labels=labels or None,
        annotations=annotations or None,
        creation_timestamp=old.creation_timestamp,
        owner_references=old.owner_references,
    )
    if not isinstance(stored, ControllerObject):
        return replace(stored, metadata=metadata)
    spec = api.parts(stored.spec.template)[1]
    containers, init_containers = _only_sizes(spec.containers), _only_sizes(spec.init_containers)
    template = api.Pod(
        spec=api.PodSpec(containers=containers, init_containers=init_containers, resources=spec.resources)
    )
    return replace(stored, metadata=metadata, spec=replace(stored.spec, template=template))


def _only_sizes(containers: list[api.Container] | None) -> list[api.Container] | None:
    if containers is None:
        return None
    return [
        api.Container(container.name, resources=container.resources, restart_policy=container.restart_policy)
        for container in containers
    ]


def _redacted_budget(budget: PodDisruptionBudget) -> PodDisruptionBudget:
    named, status = api.Metadata(budget.metadata.name, namespace=budget.metadata.namespace), budget.status
    if status and status.conditions:
        status = replace(
            status, conditions=[replace(condition, message=None) for condition in status.conditions]
        )
    return replace(budget, metadata=named, status=status)


def _redacted_containers(
    containers: list[api.Container] | None, large_images: set[str]
) -> list[api.Container] | None:
    """An image's name may be private, so only its key is kept, and only if it could affect placement."""
    if containers is None:
        return None
    redacted = []
    for container in containers:
        key = container.image and image_key(container.image)
        redacted.append(replace(container, image=key if key in large_images else None))
    return redacted


def _labels_kept(pod: api.Pod, selector_keys: set[str]) -> set[str]:
    """Labels can hold people's names, so only those that placement reads are kept."""
    metadata = api.parts(pod)[0]
    naming = naming_labels(metadata, owner_of("", metadata))
    return {*TEMPLATE_HASH_LABELS, REVISION_LABEL, FLOOR_LABEL, *selector_keys, *naming}


def _keys_in_any_selector(snapshot: Snapshot) -> set[str]:
    of_budgets = {match.key for budget in snapshot.budgets for match in read_budget(budget).selector}
    of_pods = {key for pod in snapshot.pod_objects for key in _keys_in_selectors(api.parts(pod)[1])}
    return of_pods | of_budgets - {NAMESPACE}


def _keys_in_selectors(spec: api.PodSpec) -> Iterator[str]:
    affinity, terms = spec.affinity or api.Affinity(), list[api.PodAffinityTerm | None]()
    for rules in filter(None, [affinity.pod_affinity, affinity.pod_anti_affinity]):
        terms += [
            *(rules.required or ()),
            *(preferred.pod_affinity_term for preferred in rules.preferred or ()),
        ]
    for holder in filter(None, [*terms, *(spec.topology_spread_constraints or ())]):
        yield from holder.match_label_keys or ()
        if isinstance(holder, api.PodAffinityTerm):
            yield from holder.mismatch_label_keys or ()
        if selector := holder.label_selector:
            yield from selector.match_labels or ()
            yield from (requirement.key for requirement in selector.match_expressions or ())


def _usages(readings: Readings) -> dict[str, api.ResourceList]:
    return {
        key: dict(zip(MEASURED, map(_quantity, MEASURED, amounts), strict=True))
        for key, amounts, _ in readings
    }


def _quantity(resource: str, amount: float) -> str:
    return f"{round(amount * 1e6)}n" if resource == CPU else str(round(amount))


def _times(readings: Readings) -> dict[str, datetime]:
    return {
        key: datetime.fromtimestamp(at, UTC)
        for key, at in zip(readings.keys, readings.at.tolist(), strict=True)
    }


def _node_metrics(snapshot: Snapshot) -> Iterator[api.ResourceMetrics]:
    times = _times(snapshot.samples.nodes)
    for name, usage in _usages(snapshot.samples.nodes).items():
        pressure = snapshot.samples.pressure.get(name)
        yield api.ResourceMetrics(api.Metadata(name=name), times[name], usage, plimsoll_pressure=pressure)


def _pod_metrics(snapshot: Snapshot) -> Iterator[api.ResourceMetrics]:
    times = _times(snapshot.samples.pods)
    recent, longer = map(_usages, snapshot.history or (Readings(), Readings()))
    for key, usage in _usages(snapshot.samples.pods).items():
        namespace, _, name = key.partition("/")
        yield api.ResourceMetrics(
            api.Metadata(name=name, namespace=namespace),
            times[key],
            containers=[api.ContainerMetrics(usage)],
            plimsoll_recent_usage=recent.get(key),
            plimsoll_longer_usage=longer.get(key),
        )

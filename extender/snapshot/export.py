"""A cluster as one List that is safe to pass on: only what Plimsoll reads."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.kinds import KINDS, REFERENCED_BY_PODS, StoredObject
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

_ANNOTATIONS = {STRATEGY_ANNOTATION, WORKLOAD_ANNOTATION, CPUSET, OWN_CPUS, SHARED_CPU, *EVICTION_ANNOTATIONS}
_METRICS = "metrics.k8s.io/v1beta1"


def as_list(snapshot: Snapshot) -> dict[str, Any]:
    """Decoding has dropped every field that is not in `api`. That leaves labels, annotations and messages."""
    selected_by = _keys_in_any_selector(snapshot)
    images = {image.key for node in snapshot.nodes for image in node.large_images}
    items = [
        *(_item("v1", "Node", node) for node in map(_sifted_node, snapshot.node_objects, snapshot.nodes)),
        *(_item("v1", "Pod", _sifted_pod(pod, selected_by, images)) for pod in snapshot.pod_objects),
        *_references(snapshot.catalog),
        *(_item("policy/v1", "PodDisruptionBudget", _sifted_budget(each)) for each in snapshot.budgets),
        *(
            _item(KINDS[type(each)].api_version, type(each).__name__, _sifted_entry(each))
            for each in snapshot.catalog
            if type(each) not in REFERENCED_BY_PODS
        ),
        *(_item(_METRICS, "NodeMetrics", sample) for sample in _node_metrics(snapshot)),
        *(_item(_METRICS, "PodMetrics", sample) for sample in _pod_metrics(snapshot)),
    ]
    keys, had = {*TEMPLATE_HASH_LABELS, *selected_by}, snapshot.catalog.label_keys
    history = StoredHistory.of(snapshot.usage_history) if snapshot.usage_history else None
    header = SnapshotHeader(
        sorted(keys if had is None else keys & had),
        snapshot.cluster,
        history,
        sorted(kind.__name__ for kind in snapshot.catalog.listed.difference(REFERENCED_BY_PODS)),
    )
    return {"apiVersion": "v1", "kind": "List", "plimsoll": msgspec.to_builtins(header), "items": items}


def label_keys_of_first_format(snapshot: Snapshot) -> frozenset[str] | None:
    """The first format of snapshot had no header. It shows in pods from a cluster that lack their labels."""
    are_from_a_cluster = any(api.parts(pod)[0].creation_timestamp for pod in snapshot.pod_objects)
    return frozenset(TEMPLATE_HASH_LABELS) if are_from_a_cluster and not _has_other_labels(snapshot) else None


def labels_dropped(snapshot: Snapshot, keys: set[str]) -> set[str]:
    """Give those of `keys` that `as_list` may have taken from a pod."""
    if snapshot.catalog.label_keys is not None:
        return keys - snapshot.catalog.label_keys
    if _has_other_labels(snapshot) or not snapshot.pod_objects:
        return set()
    return keys - {*TEMPLATE_HASH_LABELS, *_keys_in_any_selector(snapshot)}


def _has_other_labels(snapshot: Snapshot) -> bool:
    """A pod with a label that we would have dropped shows that the file is not ours."""
    selected_by = _keys_in_any_selector(snapshot)
    return not all(
        _labels_kept(pod, selected_by).issuperset(api.parts(pod)[0].labels or ())
        for pod in snapshot.pod_objects
    )


def _references(objects: ObjectStore) -> Iterator[dict[str, Any]]:
    for kind in REFERENCED_BY_PODS:
        for stored in objects.all(kind):
            old = stored.metadata or api.Metadata()
            labels = {key: value for key, value in (old.labels or {}).items() if key in PLACE_LABELS}
            metadata = api.Metadata(old.name, namespace=old.namespace, labels=labels or None)
            yield _item(KINDS[kind].api_version, kind.__name__, replace(stored, metadata=metadata))


def _item(api_version: str, kind: str, body: api.Object) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, **msgspec.to_builtins(body)}


def _sifted_node(node: api.Node, record: Node) -> api.Node:
    """Any label of a node may be what a manifest selects."""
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


def _sifted_pod(pod: api.Pod, selected_by: set[str], images: set[str]) -> api.Pod:
    metadata, read = api.parts(pod)[0], _labels_kept(pod, selected_by)
    labels = {key: value for key, value in (metadata.labels or {}).items() if key in read}
    annotations = {key: value for key, value in (metadata.annotations or {}).items() if key in _ANNOTATIONS}
    metadata, status = replace(metadata, labels=labels or None, annotations=annotations or None), pod.status
    if status and status.conditions:
        status = replace(status, conditions=[replace(each, message=None) for each in status.conditions])
    spec, disposable = pod.spec, disposable_volumes(pod)
    if spec and spec.volumes:
        spec = replace(
            spec, volumes=[v if v.name in disposable else replace(v, name="") for v in spec.volumes]
        )
    if spec:
        containers, init_containers = (
            each and [_sifted_container(container, images) for container in each]
            for each in (spec.containers, spec.init_containers)
        )
        spec = replace(spec, containers=containers, init_containers=init_containers)
    return replace(pod, metadata=metadata, spec=spec, status=status)


def _sifted_entry(entry: StoredObject) -> StoredObject:
    """Of a controller's template, only its containers' names and sizes are read."""
    old = entry.metadata or api.Metadata()
    signs = signs_of_injection(old)
    labels = {key: str(is_on).lower() for key, is_on in signs.items()}
    annotations = {
        key: value for key, value in (old.annotations or {}).items() if key in DEFAULT_CLASS_ANNOTATIONS
    }
    metadata = api.Metadata(
        old.name,
        namespace=old.namespace,
        labels=labels or None,
        annotations=annotations or None,
        creation_timestamp=old.creation_timestamp,
        owner_references=old.owner_references,
    )
    if not isinstance(entry, ControllerObject):
        return replace(entry, metadata=metadata)
    spec = api.parts(entry.spec.template)[1]
    containers, init_containers = (
        each
        and [
            api.Container(one.name, resources=one.resources, restart_policy=one.restart_policy)
            for one in each
        ]
        for each in (spec.containers, spec.init_containers)
    )
    template = api.Pod(
        spec=api.PodSpec(containers=containers, init_containers=init_containers, resources=spec.resources)
    )
    return replace(entry, metadata=metadata, spec=replace(entry.spec, template=template))


def _sifted_budget(budget: PodDisruptionBudget) -> PodDisruptionBudget:
    named, status = api.Metadata(budget.metadata.name, namespace=budget.metadata.namespace), budget.status
    if status and status.conditions:
        status = replace(status, conditions=[replace(each, message=None) for each in status.conditions])
    return replace(budget, metadata=named, status=status)


def _sifted_container(container: api.Container, large_images: set[str]) -> api.Container:
    """An image's name may be private, so only its key is kept, and only if it could steer the pod."""
    key = container.image and image_key(container.image)
    return replace(container, image=key if key in large_images else None)


def _labels_kept(pod: api.Pod, selected_by: set[str]) -> set[str]:
    """Labels can hold people's names, so only those that placement reads are kept."""
    metadata = api.parts(pod)[0]
    naming = naming_labels(metadata, owner_of("", metadata))
    return {*TEMPLATE_HASH_LABELS, REVISION_LABEL, FLOOR_LABEL, *selected_by, *naming}


def _keys_in_any_selector(snapshot: Snapshot) -> set[str]:
    of_budgets = {match.key for budget in snapshot.budgets for match in read_budget(budget).selector}
    of_pods = {key for pod in snapshot.pod_objects for key in _keys_in_selectors(api.parts(pod)[1])}
    return of_pods | of_budgets - {NAMESPACE}


def _keys_in_selectors(spec: api.PodSpec) -> Iterator[str]:
    affinity, terms = spec.affinity or api.Affinity(), list[api.PodAffinityTerm | None]()
    for each in filter(None, [affinity.pod_affinity, affinity.pod_anti_affinity]):
        terms += [
            *(each.required or ()),
            *(preferred.pod_affinity_term for preferred in each.preferred or ()),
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


def _node_metrics(snapshot: Snapshot) -> Iterator[api.Metrics]:
    times = _times(snapshot.samples.nodes)
    for name, usage in _usages(snapshot.samples.nodes).items():
        pressure = snapshot.samples.pressure.get(name)
        yield api.Metrics(api.Metadata(name=name), times[name], usage, plimsoll_pressure=pressure)


def _pod_metrics(snapshot: Snapshot) -> Iterator[api.Metrics]:
    times = _times(snapshot.samples.pods)
    recent, longer = map(_usages, snapshot.history or (Readings(), Readings()))
    for key, usage in _usages(snapshot.samples.pods).items():
        namespace, _, name = key.partition("/")
        yield api.Metrics(
            api.Metadata(name=name, namespace=namespace),
            times[key],
            containers=[api.ContainerMetrics(usage)],
            plimsoll_recent_usage=recent.get(key),
            plimsoll_longer_usage=longer.get(key),
        )

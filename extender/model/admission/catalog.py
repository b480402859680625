"""The objects, beside nodes and pods, that shape a new pod. Only the fields that Plimsoll reads are kept."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import parse_resources
from extender.model.requests import effective_requests


class Entry(api.Object):
    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)


class Namespace(Entry):
    pass


class LimitRangeItem(api.Object):
    type: str = ""
    min: api.ResourceList = None
    max: api.ResourceList = None
    default: api.ResourceList = None
    default_request: api.ResourceList = None
    max_limit_request_ratio: api.ResourceList = None


class _LimitRangeSpec(api.Object):
    limits: list[LimitRangeItem] | None = None


class LimitRange(Entry):
    spec: _LimitRangeSpec = msgspec.field(default_factory=_LimitRangeSpec)


class Scope(api.Object):
    scope_name: str = ""
    operator: str = "Exists"
    values: list[str] | None = None


class _ScopeSelector(api.Object):
    match_expressions: list[Scope] | None = None


class _QuotaSpec(api.Object):
    hard: api.ResourceList = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector = msgspec.field(default_factory=_ScopeSelector)


class _QuotaStatus(api.Object):
    hard: api.ResourceList = None
    used: api.ResourceList = None


class ResourceQuota(Entry):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: _QuotaStatus = msgspec.field(default_factory=_QuotaStatus)


class PriorityClass(Entry):
    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


class _Topology(api.Object):
    match_label_expressions: list[api.Requirement] | None = None


class StorageClass(Entry):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: list[_Topology] | None = None


class _Allocatable(api.Object):
    count: int | None = None


class _Driver(api.Object):
    name: str = ""
    allocatable: _Allocatable | None = None


class _CSINodeSpec(api.Object):
    drivers: list[_Driver] | None = None


class CSINode(Entry):
    spec: _CSINodeSpec = msgspec.field(default_factory=_CSINodeSpec)


class _CSIDriverSpec(api.Object):
    storage_capacity: bool = False


class CSIDriver(Entry):
    spec: _CSIDriverSpec = msgspec.field(default_factory=_CSIDriverSpec)


class _DeviceClassSpec(api.Object):
    extended_resource_name: str | None = None


class DeviceClass(Entry):
    spec: _DeviceClassSpec = msgspec.field(default_factory=_DeviceClassSpec)


class ReplicaSet(ControllerObject):
    pass


class StatefulSet(ControllerObject):
    pass


class Deployment(ControllerObject):
    pass


class DaemonSet(ControllerObject):
    pass


Known = Entry | ControllerObject | HorizontalPodAutoscaler | VerticalPodAutoscaler
_Known = TypeVar("_Known", bound=Known)


class Served(NamedTuple):
    api_version: str
    plural: str
    is_namespaced: bool = False


KINDS: Mapping[type[Known], Served] = {
    Namespace: Served("v1", "namespaces"),
    LimitRange: Served("v1", "limitranges", True),
    ResourceQuota: Served("v1", "resourcequotas", True),
    PriorityClass: Served("scheduling.k8s.io/v1", "priorityclasses"),
    StorageClass: Served("storage.k8s.io/v1", "storageclasses"),
    CSINode: Served("storage.k8s.io/v1", "csinodes"),
    CSIDriver: Served("storage.k8s.io/v1", "csidrivers"),
    DeviceClass: Served("resource.k8s.io/v1", "deviceclasses"),
    ReplicaSet: Served("apps/v1", "replicasets", True),
    StatefulSet: Served("apps/v1", "statefulsets", True),
    Deployment: Served("apps/v1", "deployments", True),
    DaemonSet: Served("apps/v1", "daemonsets", True),
    HorizontalPodAutoscaler: Served("autoscaling/v2", "horizontalpodautoscalers", True),
    VerticalPodAutoscaler: Served("autoscaling.k8s.io/v1", "verticalpodautoscalers", True),
}
"""Each class is named as its kind. To read, save and load another kind, add it here."""
ONLY_FOR_ADVICE = (Deployment, DaemonSet, HorizontalPodAutoscaler, VerticalPodAutoscaler)
FOR_PLANS = tuple(kind for kind in KINDS if kind not in ONLY_FOR_ADVICE)
FOR_ADVICE = (LimitRange, ResourceQuota, ReplicaSet, StatefulSet, *ONLY_FOR_ADVICE)


def check_quantities(entry: Known) -> None:
    """They are parsed only where they are used, and an error there could not name the object."""
    if isinstance(entry, HorizontalPodAutoscaler):
        entry.resource_metrics()
    if isinstance(entry, ControllerObject):
        effective_requests(api.parts(entry.spec.template)[1], api.PodStatus())
    if isinstance(entry, ResourceQuota):
        for amounts in (entry.spec.hard, entry.status.hard, entry.status.used):
            parse_resources(amounts)
    for item in (entry.spec.limits or ()) if isinstance(entry, LimitRange) else ():
        for amounts in (item.min, item.max, item.default, item.default_request, item.max_limit_request_ratio):
            parse_resources(amounts)


@dataclass(frozen=True)
class Catalog:
    by_kind: Mapping[type, Mapping[tuple[str, str], Known]] = field(default_factory=dict)
    """The objects go by namespace and name."""
    listed: frozenset[type[Known]] = frozenset()
    """Of these kinds, the cluster has no others."""

    @classmethod
    def of(cls, objects: Iterable[Known], listed: Iterable[type[Known]] = ()) -> "Catalog":
        """Of an object that is there twice, the last counts."""
        by_kind: dict[type, dict[tuple[str, str], Known]] = {kind: {} for kind in listed}
        for each in objects:
            namespace = (each.metadata.namespace or "default") if KINDS[type(each)].is_namespaced else ""
            by_kind.setdefault(type(each), {})[namespace, each.metadata.name] = each
        return cls(by_kind, frozenset(by_kind))

    def __iter__(self) -> Iterator[Known]:
        return (each for objects in self.by_kind.values() for each in objects.values())

    def has(self, kind: type[Known]) -> bool:
        return kind in self.listed

    def get(self, kind: type[_Known], name: str, namespace: str = "") -> _Known | None:
        found = self.by_kind.get(kind, {}).get((namespace, name))
        return found if isinstance(found, kind) else None

    def all(self, kind: type[_Known], namespace: str | None = None) -> list[_Known]:
        objects = self.by_kind.get(kind, {}).items()
        return [each for key, each in objects if namespace in (None, key[0]) and isinstance(each, kind)]

    def template_of(self, controller: str) -> api.Pod | None:
        """`controller` is namespace/Kind/name, as in a pod's `Owner`."""
        namespace, kind, name = controller.split("/", 2)
        shape = {"ReplicaSet": ReplicaSet, "StatefulSet": StatefulSet}.get(kind)
        found = shape and self.get(shape, name, namespace)
        return found.spec.template if found else None

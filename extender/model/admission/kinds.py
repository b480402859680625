"""The objects, beside nodes and pods, that shape a new pod. Only the fields that Plimsoll reads are kept."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import parse_resources
from extender.model.requests import effective_requests

_QUOTAS_ON_PODS = ("pods", "count/pods", "cpu", "memory", "ephemeral-storage")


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

    def is_exceeded_by_pods(self) -> bool:
        """Whether pods use more than it allows. A quota that is merely full has room after an eviction."""
        used = parse_resources(self.status.used)
        for name, hard in parse_resources(self.status.hard).items():
            is_about_pods = name in _QUOTAS_ON_PODS or name.startswith(("requests.", "limits."))
            if is_about_pods and name != "requests.storage" and used.get(name, 0) > hard:
                return True
        return False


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


StoredObject = (
    Entry
    | ControllerObject
    | HorizontalPodAutoscaler
    | VerticalPodAutoscaler
    | api.PersistentVolumeClaim
    | api.PersistentVolume
    | api.RuntimeClass
)
Kind = type[StoredObject]


class Served(NamedTuple):
    api_version: str
    plural: str
    is_namespaced: bool = False
    is_optional: bool = False
    """Whether a cluster may not serve the kind at all, and then has no such objects."""


KINDS: Mapping[Kind, Served] = {
    api.PersistentVolumeClaim: Served("v1", "persistentvolumeclaims", True),
    api.PersistentVolume: Served("v1", "persistentvolumes"),
    api.RuntimeClass: Served("node.k8s.io/v1", "runtimeclasses"),
    Namespace: Served("v1", "namespaces"),
    LimitRange: Served("v1", "limitranges", True),
    ResourceQuota: Served("v1", "resourcequotas", True),
    PriorityClass: Served("scheduling.k8s.io/v1", "priorityclasses"),
    StorageClass: Served("storage.k8s.io/v1", "storageclasses"),
    CSINode: Served("storage.k8s.io/v1", "csinodes"),
    CSIDriver: Served("storage.k8s.io/v1", "csidrivers"),
    DeviceClass: Served("resource.k8s.io/v1", "deviceclasses", is_optional=True),
    ReplicaSet: Served("apps/v1", "replicasets", True),
    StatefulSet: Served("apps/v1", "statefulsets", True),
    Deployment: Served("apps/v1", "deployments", True),
    DaemonSet: Served("apps/v1", "daemonsets", True),
    HorizontalPodAutoscaler: Served("autoscaling/v2", "horizontalpodautoscalers", True),
    VerticalPodAutoscaler: Served("autoscaling.k8s.io/v1", "verticalpodautoscalers", True, is_optional=True),
}
"""Each class is named as its kind. To read, save and load another kind, add it here."""

# Each command lists only one or two of these groups, and its RBAC role allows no more.
REFERENCED_BY_PODS: tuple[Kind, ...] = (api.PersistentVolumeClaim, api.PersistentVolume, api.RuntimeClass)
FOR_EVICTIONS: tuple[Kind, ...] = (ReplicaSet, Deployment, StatefulSet, ResourceQuota)
_ONLY_FOR_ADVICE = (Deployment, DaemonSet, HorizontalPodAutoscaler, VerticalPodAutoscaler)
FOR_PLANS = tuple(kind for kind in KINDS if kind not in _ONLY_FOR_ADVICE)
FOR_ADVICE = (LimitRange, ResourceQuota, ReplicaSet, StatefulSet, *_ONLY_FOR_ADVICE)


def check_quantities(entry: StoredObject) -> None:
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

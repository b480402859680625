"""The kinds that an `ObjectStore` can hold. Each class has only the fields that Plimsoll reads."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import parse_resources
from extender.model.requests import effective_requests

_QUOTAS_ON_PODS = ("pods", "count/pods", "cpu", "memory", "ephemeral-storage")


class NamedObject(api.Object):
    """An object with metadata."""

    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)


class Namespace(NamedObject):
    """A Namespace, whose labels may turn on sidecar injection."""


class LimitRangeItem(api.Object):
    """A LimitRange's bounds and defaults for a Container, a Pod or a PersistentVolumeClaim."""

    type: str = ""
    min: api.ResourceList = None
    max: api.ResourceList = None
    default: api.ResourceList = None
    default_request: api.ResourceList = None
    max_limit_request_ratio: api.ResourceList = None


class _LimitRangeSpec(api.Object):
    limits: list[LimitRangeItem] | None = None


class LimitRange(NamedObject):
    """A LimitRange."""

    spec: _LimitRangeSpec = msgspec.field(default_factory=_LimitRangeSpec)


class Scope(api.Object):
    """One scope of a ResourceQuota, or one expression of its scope selector."""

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


class ResourceQuota(NamedObject):
    """A ResourceQuota."""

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


class PriorityClass(NamedObject):
    """A PriorityClass."""

    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


class _Topology(api.Object):
    match_label_expressions: list[api.Requirement] | None = None


class StorageClass(NamedObject):
    """A StorageClass."""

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


class CSINode(NamedObject):
    """A CSINode, which says how many volumes of each driver a node can attach."""

    spec: _CSINodeSpec = msgspec.field(default_factory=_CSINodeSpec)


class _CSIDriverSpec(api.Object):
    storage_capacity: bool = False


class CSIDriver(NamedObject):
    """A CSIDriver."""

    spec: _CSIDriverSpec = msgspec.field(default_factory=_CSIDriverSpec)


class _DeviceClassSpec(api.Object):
    extended_resource_name: str | None = None


class DeviceClass(NamedObject):
    """A DeviceClass, which may provide an extended resource."""

    spec: _DeviceClassSpec = msgspec.field(default_factory=_DeviceClassSpec)


class ReplicaSet(ControllerObject):
    """A ReplicaSet."""


class StatefulSet(ControllerObject):
    """A StatefulSet."""


class Deployment(ControllerObject):
    """A Deployment."""


class DaemonSet(ControllerObject):
    """A DaemonSet."""


StoredObject = (
    NamedObject
    | ControllerObject
    | HorizontalPodAutoscaler
    | VerticalPodAutoscaler
    | api.PersistentVolumeClaim
    | api.PersistentVolume
    | api.RuntimeClass
)
Kind = type[StoredObject]


class ApiResource(NamedTuple):
    """Where the API server serves a kind."""

    api_version: str
    plural: str
    is_namespaced: bool = False
    is_optional: bool = False
    """Whether a cluster may not serve the kind at all, and then has no such objects."""


KINDS: Mapping[Kind, ApiResource] = {
    api.PersistentVolumeClaim: ApiResource("v1", "persistentvolumeclaims", is_namespaced=True),
    api.PersistentVolume: ApiResource("v1", "persistentvolumes"),
    api.RuntimeClass: ApiResource("node.k8s.io/v1", "runtimeclasses"),
    Namespace: ApiResource("v1", "namespaces"),
    LimitRange: ApiResource("v1", "limitranges", is_namespaced=True),
    ResourceQuota: ApiResource("v1", "resourcequotas", is_namespaced=True),
    PriorityClass: ApiResource("scheduling.k8s.io/v1", "priorityclasses"),
    StorageClass: ApiResource("storage.k8s.io/v1", "storageclasses"),
    CSINode: ApiResource("storage.k8s.io/v1", "csinodes"),
    CSIDriver: ApiResource("storage.k8s.io/v1", "csidrivers"),
    DeviceClass: ApiResource("resource.k8s.io/v1", "deviceclasses", is_optional=True),
    ReplicaSet: ApiResource("apps/v1", "replicasets", is_namespaced=True),
    StatefulSet: ApiResource("apps/v1", "statefulsets", is_namespaced=True),
    Deployment: ApiResource("apps/v1", "deployments", is_namespaced=True),
    DaemonSet: ApiResource("apps/v1", "daemonsets", is_namespaced=True),
    HorizontalPodAutoscaler: ApiResource("autoscaling/v2", "horizontalpodautoscalers", is_namespaced=True),
    VerticalPodAutoscaler: ApiResource(
        "autoscaling.k8s.io/v1", "verticalpodautoscalers", is_namespaced=True, is_optional=True
    ),
}
"""Each class is named as its kind. To read, save and load another kind, add it here."""

# Each command lists only one or two of these groups, and its RBAC role allows no more.
REFERENCED_BY_PODS: tuple[Kind, ...] = (api.PersistentVolumeClaim, api.PersistentVolume, api.RuntimeClass)
FOR_EVICTIONS: tuple[Kind, ...] = (ReplicaSet, Deployment, StatefulSet, ResourceQuota)
_ONLY_FOR_ADVICE = (Deployment, DaemonSet, HorizontalPodAutoscaler, VerticalPodAutoscaler)
FOR_PLANS = tuple(kind for kind in KINDS if kind not in _ONLY_FOR_ADVICE)
FOR_ADVICE = (LimitRange, ResourceQuota, ReplicaSet, StatefulSet, *_ONLY_FOR_ADVICE)


def check_quantities(stored: StoredObject) -> None:
    """Raise on a bad quantity now, while the error can still name the object."""
    if isinstance(stored, HorizontalPodAutoscaler):
        stored.resource_metrics()
    if isinstance(stored, ControllerObject):
        effective_requests(api.parts(stored.spec.template)[1], api.PodStatus())
    if isinstance(stored, ResourceQuota):
        for amounts in (stored.spec.hard, stored.status.hard, stored.status.used):
            parse_resources(amounts)
    if isinstance(stored, LimitRange):
        for item in stored.spec.limits or ():
            for amounts in (item.min, item.max, item.default, item.default_request):
                parse_resources(amounts)
            parse_resources(item.max_limit_request_ratio)

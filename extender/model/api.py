"""The fields of Kubernetes objects that Plimsoll reads. Decoding skips every other field.

Any list, map or object may be null: Go writes nil that way, and so does a YAML key with nothing after it.
"""

from datetime import datetime
from typing import Annotated

import msgspec

from extender.model.quantity import Quantity

ResourceList = dict[str, Quantity] | None
Labels = dict[str, str] | None
Time = Annotated[datetime, msgspec.Meta(tz=True)] | None
Weight = Annotated[int, msgspec.Meta(ge=0, le=100)]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Object(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """The base class of API types. Field names are camelCase in JSON."""


class Present(Object):
    """An object of which we only need to know that it is there."""


class OwnerReference(Object):
    """meta/v1 OwnerReference."""

    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(Object):
    """meta/v1 ObjectMeta."""

    name: str = ""
    generate_name: str | None = None
    namespace: str = ""
    uid: str = ""
    generation: int | None = None
    labels: Labels = None
    annotations: Labels = None
    owner_references: list[OwnerReference] | None = None
    creation_timestamp: Time = None
    deletion_timestamp: Time = None
    deletion_grace_period_seconds: int | None = None


class Requirement(Object):
    """meta/v1 LabelSelectorRequirement, or core/v1 NodeSelectorRequirement."""

    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class LabelSelector(Object):
    """meta/v1 LabelSelector."""

    match_labels: Labels = None
    match_expressions: list[Requirement] | None = None


class NodeSelectorTerm(Object):
    """core/v1 NodeSelectorTerm."""

    match_expressions: list[Requirement] | None = None
    match_fields: list[Requirement] | None = None


class PreferredNodeTerm(Object):
    """core/v1 PreferredSchedulingTerm."""

    weight: Weight = 0
    preference: NodeSelectorTerm | None = None


class NodeSelector(Object):
    """core/v1 NodeSelector."""

    node_selector_terms: list[NodeSelectorTerm] | None = None


class NodeAffinity(Object):
    """core/v1 NodeAffinity."""

    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: list[PreferredNodeTerm] | None = msgspec.field(default=None, name=_PREFERRED)


class PodAffinityTerm(Object):
    """core/v1 PodAffinityTerm."""

    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class PreferredPodTerm(Object):
    """core/v1 WeightedPodAffinityTerm."""

    weight: Weight = 0
    pod_affinity_term: PodAffinityTerm | None = None


class PodAffinity(Object):
    """core/v1 PodAffinity or PodAntiAffinity."""

    required: list[PodAffinityTerm] | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: list[PreferredPodTerm] | None = msgspec.field(default=None, name=_PREFERRED)


class Affinity(Object):
    """core/v1 Affinity."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Object):
    """core/v1 TopologySpreadConstraint."""

    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    max_skew: int = 0
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class Toleration(Object):
    """core/v1 Toleration."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Resources(Object):
    """core/v1 ResourceRequirements."""

    requests: ResourceList = None
    limits: ResourceList = None


class Port(Object):
    """core/v1 ContainerPort."""

    host_port: int | None = None
    container_port: int | None = None
    protocol: str | None = None
    host_ip: str | None = msgspec.field(default=None, name="hostIP")


class EmptyDir(Object):
    """core/v1 EmptyDirVolumeSource."""

    medium: str | None = None


class ClaimName(Object):
    """core/v1 PersistentVolumeClaimVolumeSource."""

    claim_name: str = ""


class ClaimSpec(Object):
    """core/v1 PersistentVolumeClaimSpec."""

    volume_name: str | None = None
    access_modes: list[str] | None = None
    storage_class_name: str | None = None
    resources: Resources | None = None
    selector: Present | None = None
    data_source: Present | None = None
    data_source_ref: Present | None = None


class PersistentVolumeClaim(Object):
    """core/v1 PersistentVolumeClaim."""

    metadata: Metadata | None = None
    spec: ClaimSpec | None = None


class _ClaimTemplate(Object):
    spec: ClaimSpec | None = None


class Ephemeral(Object):
    """core/v1 EphemeralVolumeSource."""

    volume_claim_template: _ClaimTemplate | None = None


class _ResourceField(Object):
    resource: str = ""


class FieldSource(Object):
    """core/v1 EnvVarSource or DownwardAPIVolumeFile: where a variable's or a file's value comes from."""

    resource_field_ref: _ResourceField | None = None

    @property
    def is_a_request(self) -> bool:
        return bool(self.resource_field_ref and self.resource_field_ref.resource.startswith("requests."))


class Variable(Object):
    """core/v1 EnvVar."""

    value_from: FieldSource | None = None


class DownwardApi(Object):
    """core/v1 DownwardAPIVolumeSource or DownwardAPIProjection."""

    items: list[FieldSource] | None = None


class _Projection(Object):
    downward_api: DownwardApi | None = msgspec.field(default=None, name="downwardAPI")


class _Projected(Object):
    sources: list[_Projection] | None = None


class Volume(Object):
    """core/v1 Volume."""

    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: Present | None = None
    persistent_volume_claim: ClaimName | None = None
    ephemeral: Ephemeral | None = None
    downward_api: DownwardApi | None = msgspec.field(default=None, name="downwardAPI")
    """Only the files that hold a request are kept, and those of a projected volume are moved here."""
    projected: _Projected | None = None

    def __post_init__(self) -> None:
        if not (self.downward_api or self.projected):
            return
        sources = [self.downward_api]
        if self.projected:
            sources += [projection.downward_api for projection in self.projected.sources or ()]
        files: list[FieldSource] = []
        for source in filter(None, sources):
            files += [file for file in source.items or () if file.is_a_request]
        self.downward_api = DownwardApi(files) if files else None
        self.projected = None


class Container(Object):
    """core/v1 Container."""

    name: str = ""
    image: str | None = None
    resources: Resources | None = None
    restart_policy: str | None = None
    ports: list[Port] | None = None
    env: list[Variable] | None = None
    """Only the variables that hold a request are kept, and no name or value is read."""

    def __post_init__(self) -> None:
        if self.env is not None:
            kept = [
                variable for variable in self.env if variable.value_from and variable.value_from.is_a_request
            ]
            self.env = kept or None


class Named(Object):
    """An object of which only the name is read."""

    name: str = ""


class PodSpec(Object):
    """core/v1 PodSpec."""

    node_name: str | None = None
    scheduler_name: str | None = None
    restart_policy: str | None = None
    scheduling_gates: list[Named] | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | None = None
    overhead: ResourceList = None
    affinity: Affinity | None = None
    tolerations: list[Toleration] | None = None
    topology_spread_constraints: list[SpreadConstraint] | None = None
    node_selector: Labels = None
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    active_deadline_seconds: int | None = None
    runtime_class_name: str | None = None
    host_network: bool | None = None
    volumes: list[Volume] | None = None
    resource_claims: list[Named] | None = None
    # A pod names its PodGroup in `schedulingGroup` from Kubernetes 1.36, and in `workloadRef` in 1.35.
    scheduling_group: Present | None = None
    workload_ref: Present | None = None


class Condition(Object):
    """An entry of `status.conditions`, in any kind of object."""

    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time = None


class Running(Object):
    """core/v1 ContainerStateRunning."""

    started_at: Time = None


class Terminated(Object):
    """core/v1 ContainerStateTerminated."""

    reason: str | None = None


class ContainerState(Object):
    """core/v1 ContainerState."""

    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(Object):
    """core/v1 ContainerStatus."""

    name: str = ""
    state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: ResourceList = None
    last_state: ContainerState | None = None


class PodStatus(Object):
    """core/v1 PodStatus."""

    phase: str | None = None
    reason: str | None = None
    nominated_node_name: str | None = None
    start_time: Time = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resources: Resources | None = None
    allocated_resources: ResourceList = None


class Pod(Object):
    """core/v1 Pod."""

    metadata: Metadata | None = None
    spec: PodSpec | None = None
    status: PodStatus | None = None


class Taint(Object):
    """core/v1 Taint."""

    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Object):
    """core/v1 NodeSpec."""

    unschedulable: bool | None = None
    taints: list[Taint] | None = None


class NodeAddress(Object):
    """core/v1 NodeAddress."""

    address: str = ""


class Image(Object):
    """core/v1 ContainerImage."""

    names: list[str] | None = None
    size_bytes: Annotated[int, msgspec.Meta(le=2**63 - 1)] | None = None


class NodeStatus(Object):
    """core/v1 NodeStatus."""

    images: list[Image] | None = None
    addresses: list[NodeAddress] | None = None
    allocatable: ResourceList = None
    capacity: ResourceList = None


class Node(Object):
    """core/v1 Node."""

    metadata: Metadata | None = None
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class PersistentVolumeAffinity(Object):
    """core/v1 VolumeNodeAffinity."""

    required: NodeSelector | None = None


class CsiVolume(Object):
    """core/v1 CSIPersistentVolumeSource."""

    driver: str = ""


class PersistentVolumeSpec(Object):
    """core/v1 PersistentVolumeSpec."""

    node_affinity: PersistentVolumeAffinity | None = None
    csi: CsiVolume | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    gce_persistent_disk: Present | None = None
    cinder: Present | None = None


class PersistentVolume(Object):
    """core/v1 PersistentVolume."""

    metadata: Metadata | None = None
    spec: PersistentVolumeSpec | None = None


class Overhead(Object):
    """node.k8s.io/v1 Overhead."""

    pod_fixed: ResourceList = None


class Scheduling(Object):
    """node.k8s.io/v1 Scheduling."""

    node_selector: Labels = None
    tolerations: list[Toleration] | None = None


class RuntimeClass(Object):
    """node.k8s.io/v1 RuntimeClass."""

    metadata: Metadata | None = None
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None


class ContainerMetrics(Object):
    """metrics.k8s.io/v1beta1 ContainerMetrics."""

    usage: ResourceList = None


class ResourceMetrics(Object):
    """NodeMetrics, which has `usage`, or PodMetrics, which has `containers`."""

    metadata: Metadata | None = None
    timestamp: Time = None
    usage: ResourceList = None
    containers: list[ContainerMetrics] | None = None
    # Only in our own snapshots: the pod's means over the two smoothing windows, from Prometheus.
    plimsoll_recent_usage: ResourceList = None
    plimsoll_longer_usage: ResourceList = None
    # Also only in our own snapshots: the node's pressure, from 0 to 1.
    plimsoll_pressure: float | None = None


def reads_its_requests(spec: PodSpec) -> bool:
    """Whether the pod reads its own requests through the downward API."""
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    in_variables = any(container.env for container in containers)
    return in_variables or any(volume.downward_api for volume in spec.volumes or ())


def parts(pod: Pod) -> tuple[Metadata, PodSpec, PodStatus]:
    """Return the pod's metadata, spec and status, with an empty one in place of any that is missing."""
    return pod.metadata or Metadata(), pod.spec or PodSpec(), pod.status or PodStatus()

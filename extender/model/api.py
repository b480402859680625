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
    pass


class Present(Object):
    """An object of which we only need to know that it is there."""


class OwnerReference(Object):
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(Object):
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
    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class LabelSelector(Object):
    match_labels: Labels = None
    match_expressions: list[Requirement] | None = None


class NodeSelectorTerm(Object):
    match_expressions: list[Requirement] | None = None
    match_fields: list[Requirement] | None = None


class PreferredNodeTerm(Object):
    weight: Weight = 0
    preference: NodeSelectorTerm | None = None


class NodeSelector(Object):
    node_selector_terms: list[NodeSelectorTerm] | None = None


class NodeAffinity(Object):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: list[PreferredNodeTerm] | None = msgspec.field(default=None, name=_PREFERRED)


class PodAffinityTerm(Object):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class PreferredPodTerm(Object):
    weight: Weight = 0
    pod_affinity_term: PodAffinityTerm | None = None


class PodAffinity(Object):
    required: list[PodAffinityTerm] | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: list[PreferredPodTerm] | None = msgspec.field(default=None, name=_PREFERRED)


class Affinity(Object):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Object):
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    max_skew: int = 0
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class Toleration(Object):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Resources(Object):
    requests: ResourceList = None
    limits: ResourceList = None


class Port(Object):
    host_port: int | None = None
    container_port: int | None = None
    protocol: str | None = None
    host_ip: str | None = msgspec.field(default=None, name="hostIP")


class EmptyDir(Object):
    medium: str | None = None


class ClaimName(Object):
    claim_name: str = ""


class ClaimSpec(Object):
    volume_name: str | None = None
    access_modes: list[str] | None = None
    storage_class_name: str | None = None
    resources: Resources | None = None
    selector: Present | None = None
    data_source: Present | None = None
    data_source_ref: Present | None = None


class PersistentVolumeClaim(Object):
    metadata: Metadata | None = None
    spec: ClaimSpec | None = None


class _ClaimTemplate(Object):
    spec: ClaimSpec | None = None


class Ephemeral(Object):
    volume_claim_template: _ClaimTemplate | None = None


class _ResourceField(Object):
    resource: str = ""


class FieldSource(Object):
    """This is where a variable's value comes from, or a file of a downward API volume."""

    resource_field_ref: _ResourceField | None = None

    @property
    def is_a_request(self) -> bool:
        return bool(self.resource_field_ref and self.resource_field_ref.resource.startswith("requests."))


class Variable(Object):
    value_from: FieldSource | None = None


class DownwardApi(Object):
    items: list[FieldSource] | None = None


class _Projection(Object):
    downward_api: DownwardApi | None = msgspec.field(default=None, name="downwardAPI")


class _Projected(Object):
    sources: list[_Projection] | None = None


class Volume(Object):
    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: Present | None = None
    persistent_volume_claim: ClaimName | None = None
    ephemeral: Ephemeral | None = None
    downward_api: DownwardApi | None = msgspec.field(default=None, name="downwardAPI")
    """Only the files that hold a request are kept, and those of a projected volume are moved here."""
    projected: _Projected | None = None

    def __post_init__(self) -> None:
        if self.downward_api or self.projected:
            sources = [
                self.downward_api,
                *(each.downward_api for each in (self.projected or _Projected()).sources or ()),
            ]
            files = [file for each in sources if each for file in each.items or () if file.is_a_request]
            self.downward_api, self.projected = DownwardApi(files) if files else None, None


class Container(Object):
    name: str = ""
    image: str | None = None
    resources: Resources | None = None
    restart_policy: str | None = None
    ports: list[Port] | None = None
    env: list[Variable] | None = None
    """Only the variables that hold a request are kept, and no name or value is read."""

    def __post_init__(self) -> None:
        if self.env is not None:
            self.env = [each for each in self.env if each.value_from and each.value_from.is_a_request] or None


class Named(Object):
    name: str = ""


class PodSpec(Object):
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
    # A pod names its PodGroup in the first from Kubernetes 1.36, and did in the second in 1.35.
    scheduling_group: Present | None = None
    workload_ref: Present | None = None


class Condition(Object):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time = None


class Running(Object):
    started_at: Time = None


class Terminated(Object):
    reason: str | None = None


class ContainerState(Object):
    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(Object):
    name: str = ""
    state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: ResourceList = None
    last_state: ContainerState | None = None


class PodStatus(Object):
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
    metadata: Metadata | None = None
    spec: PodSpec | None = None
    status: PodStatus | None = None


class Taint(Object):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Object):
    unschedulable: bool | None = None
    taints: list[Taint] | None = None


class NodeAddress(Object):
    address: str = ""


class Image(Object):
    names: list[str] | None = None
    size_bytes: Annotated[int, msgspec.Meta(le=2**63 - 1)] | None = None


class NodeStatus(Object):
    images: list[Image] | None = None
    addresses: list[NodeAddress] | None = None
    allocatable: ResourceList = None
    capacity: ResourceList = None


class Node(Object):
    metadata: Metadata | None = None
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class PersistentVolumeAffinity(Object):
    required: NodeSelector | None = None


class CsiVolume(Object):
    driver: str = ""


class PersistentVolumeSpec(Object):
    node_affinity: PersistentVolumeAffinity | None = None
    csi: CsiVolume | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    gce_persistent_disk: Present | None = None
    cinder: Present | None = None


class PersistentVolume(Object):
    metadata: Metadata | None = None
    spec: PersistentVolumeSpec | None = None


class Overhead(Object):
    pod_fixed: ResourceList = None


class Scheduling(Object):
    node_selector: Labels = None
    tolerations: list[Toleration] | None = None


class RuntimeClass(Object):
    metadata: Metadata | None = None
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None


class ContainerMetrics(Object):
    usage: ResourceList = None


class Metrics(Object):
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
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    return any(each.env for each in containers) or any(each.downward_api for each in spec.volumes or ())


def parts(pod: Pod) -> tuple[Metadata, PodSpec, PodStatus]:
    return pod.metadata or Metadata(), pod.spec or PodSpec(), pod.status or PodStatus()

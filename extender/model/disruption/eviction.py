"""Whether `rebalance` may evict a pod, as far as the pod alone tells: its annotations, owner and volumes."""

from collections.abc import Iterable
from enum import StrEnum

from extender.model import api
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError
from extender.model.owner import Owner

EVICT = "plimsoll/evict"
EVICT_ALWAYS = f'{EVICT}: "always"'
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"

CREATED_ON_NODE = "plimsoll/created-on-node"
"""Marks our own copy of a pod that was created with a nodeName, so that a snapshot can say so too."""

EVICTION_ANNOTATIONS = (
    EVICT,
    SAFE_TO_EVICT,
    SAFE_LOCAL_VOLUMES,
    DO_NOT_DISRUPT,
    PREFER_NO_EVICTION,
    CREATED_ON_NODE,
)

# Istio and Linkerd add these to every pod. They hold sockets and certificates, which a new pod makes afresh.
_SERVICE_MESH_VOLUMES = (
    "istio-data",
    "istio-envoy",
    "workload-socket",
    "workload-certs",
    "credential-socket",
    "linkerd-proxy-init-xtables-lock",
    "linkerd-identity-end-entity",
)
_SYSTEM_PRIORITY = 2_000_000_000


class Immovable(StrEnum):
    """Why `rebalance` does not move a pod, however long it waits. The values appear in JSON and metrics."""

    NO_REPLICA_SET = "no_replica_set"
    ANNOTATED = "eviction_annotation"
    DEVICES = "devices"
    SYSTEM_PRIORITY = "system_priority"
    STATEFUL_SET = "stateful_set"
    HOST_PATH = "host_path"
    EMPTY_DIR = "empty_dir"
    SINGLE_REPLICA = "single_replica"

    @property
    def lifted_by(self) -> str | None:
        """The annotation that would let the pod move, if there is one."""
        if self in (Immovable.STATEFUL_SET, Immovable.HOST_PATH, Immovable.SINGLE_REPLICA):
            return EVICT_ALWAYS
        return f'{EVICT}: "true"' if self is Immovable.EMPTY_DIR else None


def why_immovable(
    pod: api.Pod,
    owner: Owner | None,
    requested: Iterable[str],
    now: float,
    delete_emptydir_data: bool = False,
) -> Immovable | None:
    """Return the first reason why the pod may not be evicted. Those that no annotation lifts come first.

    SINGLE_REPLICA is never returned, since it depends on other pods. `requested` names the resources that the
    pod requests.
    """
    kind = owner.kind if owner else None
    _, spec, _ = api.parts(pod)
    if kind not in ("ReplicaSet", "StatefulSet"):
        return Immovable.NO_REPLICA_SET
    if opts_out_of_eviction(pod, now):
        return Immovable.ANNOTATED
    if any("/" in resource for resource in requested):
        return Immovable.DEVICES
    if (spec.priority or 0) >= _SYSTEM_PRIORITY:
        return Immovable.SYSTEM_PRIORITY
    reason = Immovable.STATEFUL_SET if kind == "StatefulSet" else _local_data(pod, spec, delete_emptydir_data)
    return None if reason and tolerates_downtime(pod) else reason


def _local_data(pod: api.Pod, spec: api.PodSpec, delete_emptydir_data: bool) -> Immovable | None:
    local = [
        volume
        for volume in spec.volumes or ()
        if volume.host_path or (volume.empty_dir and not volume.empty_dir.medium)
    ]
    if not local:
        return None
    disposable = disposable_volumes(pod)
    worth_keeping = [volume for volume in local if volume.name not in disposable]
    if any(volume.host_path for volume in worth_keeping):
        return Immovable.HOST_PATH
    if worth_keeping and not (delete_emptydir_data or may_lose_empty_dir(pod)):
        return Immovable.EMPTY_DIR
    return None


def opts_out_of_eviction(pod: api.Pod, now: float) -> bool:
    annotations = _annotations(pod)
    return bool(annotations) and (
        annotations.get(EVICT) == "false"
        or annotations.get(SAFE_TO_EVICT) in ("false", "on-completion")
        # The descheduler does not look at the value either.
        or PREFER_NO_EVICTION in annotations
        or _is_not_to_be_disrupted(annotations.get(DO_NOT_DISRUPT, "false"), pod, now)
    )


def tolerates_downtime(pod: api.Pod) -> bool:
    """Whether an annotation says that the pod may be down for a while, and lose its local data."""
    return _annotations(pod).get(EVICT) == "always"


def may_lose_empty_dir(pod: api.Pod) -> bool:
    annotations = _annotations(pod)
    return "true" in (annotations.get(EVICT), annotations.get(SAFE_TO_EVICT))


def disposable_volumes(pod: api.Pod) -> set[str]:
    """Name the local volumes that hold nothing worth keeping."""
    listed = _annotations(pod).get(SAFE_LOCAL_VOLUMES, "").replace(",", " ").split()
    return {*_SERVICE_MESH_VOLUMES, *listed}


def was_created_on_node(pod: api.Pod) -> bool:
    return CREATED_ON_NODE in _annotations(pod)


def _is_not_to_be_disrupted(value: str, pod: api.Pod, now: float) -> bool:
    """A duration counts from the pod's start. Whoever mistypes one still meant to protect the pod."""
    try:
        seconds = parse_duration(value)
    except BadInputError:
        return value != "false"
    started = pod.status and pod.status.start_time
    return now < (started.timestamp() if started else now) + seconds


def _annotations(pod: api.Pod) -> dict[str, str]:
    annotations = pod.metadata and pod.metadata.annotations
    if not annotations:
        return {}
    return {key: annotations[key].strip().lower() for key in EVICTION_ANNOTATIONS if key in annotations}

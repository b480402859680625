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
_VOLUMES_OF_MESHES = (
    *("istio-data", "istio-envoy", "workload-socket", "workload-certs", "credential-socket"),
    *("linkerd-proxy-init-xtables-lock", "linkerd-identity-end-entity"),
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
    """The first reason that holds, of all but SINGLE_REPLICA. Those that no annotation lifts come first.

    `requested` names the resources that the pod requests.
    """
    kind, spec = owner.kind if owner else None, api.parts(pod)[1]
    if kind not in ("ReplicaSet", "StatefulSet"):
        return Immovable.NO_REPLICA_SET
    if asks_to_stay(pod, now):
        return Immovable.ANNOTATED
    if any("/" in resource for resource in requested):
        return Immovable.DEVICES
    if (spec.priority or 0) >= _SYSTEM_PRIORITY:
        return Immovable.SYSTEM_PRIORITY
    reason = Immovable.STATEFUL_SET if kind == "StatefulSet" else _local_data(pod, spec, delete_emptydir_data)
    return None if reason and tolerates_downtime(pod) else reason


def _local_data(pod: api.Pod, spec: api.PodSpec, delete_emptydir_data: bool) -> Immovable | None:
    local = [v for v in spec.volumes or () if v.host_path or (v.empty_dir and not v.empty_dir.medium)]
    if not local:
        return None
    disposable = disposable_volumes(pod)
    worth_keeping = [volume for volume in local if volume.name not in disposable]
    if any(volume.host_path for volume in worth_keeping):
        return Immovable.HOST_PATH
    if worth_keeping and not (delete_emptydir_data or may_lose_empty_dir(pod)):
        return Immovable.EMPTY_DIR
    return None


def asks_to_stay(pod: api.Pod, now: float) -> bool:
    said = _annotations(pod)
    return bool(said) and (
        said.get(EVICT) == "false"
        or said.get(SAFE_TO_EVICT) in ("false", "on-completion")
        # The descheduler does not look at the value either.
        or PREFER_NO_EVICTION in said
        or _is_not_to_be_disrupted(said.get(DO_NOT_DISRUPT, "false"), pod, now)
    )


def tolerates_downtime(pod: api.Pod) -> bool:
    """Say whether its owner accepts that it is away for a while, and loses its local data."""
    return _annotations(pod).get(EVICT) == "always"


def may_lose_empty_dir(pod: api.Pod) -> bool:
    said = _annotations(pod)
    return "true" in (said.get(EVICT), said.get(SAFE_TO_EVICT))


def disposable_volumes(pod: api.Pod) -> set[str]:
    """Name the local volumes that hold nothing worth keeping."""
    listed = _annotations(pod).get(SAFE_LOCAL_VOLUMES, "").replace(",", " ").split()
    return {*_VOLUMES_OF_MESHES, *listed}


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

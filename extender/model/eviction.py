"""The annotations by which a pod forbids or allows its eviction, and what it would lose."""

from extender.model import api
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError

EVICT = "plimsoll/evict"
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


def asks_to_stay(pod: api.Pod, now: float) -> bool:
    said = _annotations(pod)
    return (
        said.get(EVICT) == "false"
        or said.get(SAFE_TO_EVICT) in ("false", "on-completion")
        # The descheduler does not look at the value either.
        or PREFER_NO_EVICTION in said
        or _is_not_to_be_disrupted(said.get(DO_NOT_DISRUPT, "false"), pod, now)
    )


def accepts_a_gap(pod: api.Pod) -> bool:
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
    return not started or now < started.timestamp() + seconds


def _annotations(pod: api.Pod) -> dict[str, str]:
    annotations = (pod.metadata and pod.metadata.annotations) or {}
    return {key: annotations[key].strip().lower() for key in EVICTION_ANNOTATIONS if key in annotations}

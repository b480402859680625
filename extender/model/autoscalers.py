"""Why Cluster Autoscaler or Karpenter would leave a node in place for a pod's sake, under default flags."""

from collections.abc import Iterator
from enum import IntEnum, StrEnum
from typing import NamedTuple

from extender.model import api
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError
from extender.model.eviction import DO_NOT_DISRUPT, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT
from extender.model.owner import Owner

NODE_POOL_LABEL = "karpenter.sh/nodepool"
FLOOR_LABEL = "plimsoll/floor"
NEVER = 2**32 - 1
"""Times here are in whole seconds, and this one does not come."""

_KINDS_THAT_REPLACE = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_LEAST_PRIORITY_SEEN = -10
_SYSTEM_POD_SECONDS = 3600
_USUAL_GRACE_SECONDS = _SECONDS_AFTER_GRACE = 30


class Autoscaler(IntEnum):
    CLUSTER_AUTOSCALER = 0
    KARPENTER = 1


KEEP_NODE_ANNOTATIONS = {
    Autoscaler.CLUSTER_AUTOSCALER: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    Autoscaler.KARPENTER: DO_NOT_DISRUPT,
}


class Cause(StrEnum):
    FLOOR = "floor"
    NODE_ANNOTATION = "node_annotation"
    NOT_SAFE_TO_EVICT = "not_safe_to_evict"
    DO_NOT_DISRUPT = "do_not_disrupt"
    NO_CONTROLLER = "no_controller"
    CUSTOM_CONTROLLER = "custom_controller"
    LOCAL_STORAGE = "local_storage"
    SYSTEM_POD = "system_pod"
    SPENT_BUDGET = "spent_budget"
    SEVERAL_BUDGETS = "several_budgets"

    @property
    def lifted_by(self) -> str | None:
        """Give the annotation on the pod that would free its node, if there is one."""
        if self in (Cause.FLOOR, Cause.NODE_ANNOTATION, Cause.SPENT_BUDGET, Cause.SEVERAL_BUDGETS):
            return None
        return f'{DO_NOT_DISRUPT}: "false"' if self is Cause.DO_NOT_DISRUPT else f'{SAFE_TO_EVICT}: "true"'


class Block(NamedTuple):
    autoscaler: Autoscaler
    cause: Cause
    until: int = NEVER
    has_budget: tuple[bool, ...] = (False, True)
    """The block holds only where one of these says whether a disruption budget selects the pod."""


def autoscaler_of(node_labels: dict[str, str]) -> Autoscaler:
    return Autoscaler(NODE_POOL_LABEL in node_labels)


def blocks_of(pod: api.Pod, owner: Owner | None) -> tuple[Block, ...]:
    """Disruption budgets are not part of a pod, so the ledger adds those."""
    metadata = api.parts(pod)[0]
    if FLOOR_LABEL in (metadata.labels or ()):
        return () if metadata.deletion_timestamp else tuple(Block(each, Cause.FLOOR) for each in Autoscaler)
    blocks = (*_under_cluster_autoscaler(pod, owner), *_under_karpenter(pod))
    return _SHARED.get(blocks, blocks)


def _under_cluster_autoscaler(pod: api.Pod, owner: Owner | None) -> Iterator[Block]:
    metadata, spec, _ = api.parts(pod)
    is_safe = (metadata.annotations or {}).get(SAFE_TO_EVICT) == "true"
    if is_safe or (owner and owner.is_per_node) or (spec.priority or 0) < _LEAST_PRIORITY_SEEN:
        return
    grace = metadata.deletion_grace_period_seconds
    until = _after(
        metadata.deletion_timestamp, (_USUAL_GRACE_SECONDS if grace is None else grace) + _SECONDS_AFTER_GRACE
    )
    autoscaler = Autoscaler.CLUSTER_AUTOSCALER
    if not owner or owner.kind not in _KINDS_THAT_REPLACE:
        yield Block(autoscaler, Cause.CUSTOM_CONTROLLER if owner else Cause.NO_CONTROLLER, until)
    elif metadata.namespace == "kube-system":
        # Without a budget, such a pod blocks for its first hour, and afterwards for no reason at all.
        grown_at = _after(metadata.creation_timestamp, _SYSTEM_POD_SECONDS)
        yield Block(autoscaler, Cause.SYSTEM_POD, min(until, grown_at), has_budget=(False,))
        if cause := _would_lose_something(metadata, spec):
            yield Block(autoscaler, cause, until, has_budget=(True,))
    elif cause := _would_lose_something(metadata, spec):
        yield Block(autoscaler, cause, until)


def _would_lose_something(metadata: api.Metadata, spec: api.PodSpec) -> Cause | None:
    said = metadata.annotations or {}
    if said.get(SAFE_TO_EVICT) in ("false", "on-completion"):
        return Cause.NOT_SAFE_TO_EVICT
    for volume in spec.volumes or ():
        is_local = volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory")
        if is_local and not (volume.name and volume.name in said.get(SAFE_LOCAL_VOLUMES, "").split(",")):
            return Cause.LOCAL_STORAGE
    return None


def _under_karpenter(pod: api.Pod) -> Iterator[Block]:
    metadata, _, status = api.parts(pod)
    said = (metadata.annotations or {}).get(DO_NOT_DISRUPT)
    if not said or metadata.deletion_timestamp:
        return
    try:
        until = NEVER if said == "true" else _after(status.start_time, parse_duration(said))
    except BadInputError:
        return
    yield Block(Autoscaler.KARPENTER, Cause.DO_NOT_DISRUPT, until)


def _after(moment: api.Time, seconds: float) -> int:
    return int(min(max(moment.timestamp() + seconds, 0), NEVER)) if moment else NEVER


# Under a service mesh every pod has a block, so the usual ones are stored once.
_SHARED: dict[tuple[Block, ...], tuple[Block, ...]] = {
    each: each for each in [(Block(one, cause),) for one in Autoscaler for cause in Cause]
}

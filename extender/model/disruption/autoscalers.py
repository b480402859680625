"""Why Cluster Autoscaler or Karpenter would leave a node in place for a pod's sake."""

from collections.abc import Iterable, Iterator
from enum import IntEnum, StrEnum
from functools import lru_cache
from math import inf
from typing import NamedTuple

from extender.model import api
from extender.model.disruption.eviction import (
    DO_NOT_DISRUPT,
    SAFE_LOCAL_VOLUMES,
    SAFE_TO_EVICT,
    Immovable,
    tolerates_downtime,
    why_immovable,
)
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError
from extender.model.owner import Owner

NODE_POOL_LABEL = "karpenter.sh/nodepool"
FLOOR_LABEL = "plimsoll/floor"
NEVER = 2**32 - 1
"""Times here are in whole seconds, and this one does not come."""
UTILIZATION_THRESHOLD = 0.5
"""Cluster Autoscaler removes no node that is more requested than this. Karpenter has no such threshold."""

_KINDS_THAT_REPLACE = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_LEAST_PRIORITY_SEEN = -10
_SYSTEM_POD_SECONDS = 3600
_USUAL_GRACE_SECONDS = _SECONDS_AFTER_GRACE = 30


class Autoscaler(IntEnum):
    CLUSTER_AUTOSCALER = 0
    KARPENTER = 1


class AutoscalerFlags(NamedTuple):
    """The flags that Cluster Autoscaler runs with, under its own names and with its defaults."""

    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_system_pods: bool = True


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


CAUSES: tuple[Cause | None, ...] = (None, *Cause)
"""An array stores a cause as its place here."""


class Block(NamedTuple):
    autoscaler: Autoscaler
    cause: Cause
    until: int = NEVER
    has_budget: tuple[bool, ...] = (False, True)
    """The block holds only where one of these says whether a disruption budget selects the pod."""


class ScaleDownRules(NamedTuple):
    """How one pod bears on the removal of its node."""

    blocks: tuple[Block, ...] = ()
    """Why an autoscaler would not evict it."""
    immovable: Immovable | None = None
    """Why `rebalance` would not, by default."""
    needs_a_sibling: bool = False
    """`rebalance` would move it, unless it is a single replica."""


def scale_down_rules(pod: api.Pod, owner: Owner | None, requested: Iterable[str]) -> ScaleDownRules:
    # An annotation that protects the pod only for a time does not make it immovable.
    immovable = why_immovable(pod, owner, requested, now=inf)
    return _shared(_blocks_of(pod, owner), immovable, not (immovable or tolerates_downtime(pod)))


# Nearly all pods have one of a few, so those are stored once.
_shared = lru_cache(maxsize=256)(ScaleDownRules)


def autoscaler_of(node_labels: dict[str, str]) -> Autoscaler:
    return Autoscaler(NODE_POOL_LABEL in node_labels)


def _blocks_of(pod: api.Pod, owner: Owner | None) -> tuple[Block, ...]:
    """Disruption budgets are not part of a pod, so the cache adds those."""
    metadata = api.parts(pod)[0]
    if FLOOR_LABEL in (metadata.labels or ()):
        return () if metadata.deletion_timestamp else tuple(Block(each, Cause.FLOOR) for each in Autoscaler)
    return (*_under_cluster_autoscaler(pod, owner), *_under_karpenter(pod))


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

"""The pods that block Cluster Autoscaler or Karpenter from removing a node, and why."""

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
"""A time that never comes. Times in this module are whole Unix seconds, which fit in 32 bits."""
UTILIZATION_THRESHOLD = 0.5
"""Cluster Autoscaler removes no node that is more requested than this. Karpenter has no such threshold.

Its flags cannot be seen, so this is its default, which counts DaemonSets and pods of any priority.
"""

_KINDS_THAT_REPLACE = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_EXPENDABLE_PRIORITY_CUTOFF = -10
_SYSTEM_POD_SECONDS = 3600
_DEFAULT_GRACE_SECONDS = 30
_SECONDS_AFTER_GRACE = 30


class Autoscaler(IntEnum):
    """The node autoscalers whose rules are modelled."""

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
    """Why an autoscaler will not remove a node. The values appear in JSON and metrics."""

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
        """The annotation on the pod that would unblock its node, if there is one."""
        if self in (Cause.FLOOR, Cause.NODE_ANNOTATION, Cause.SPENT_BUDGET, Cause.SEVERAL_BUDGETS):
            return None
        return f'{DO_NOT_DISRUPT}: "false"' if self is Cause.DO_NOT_DISRUPT else f'{SAFE_TO_EVICT}: "true"'


CAUSES: tuple[Cause | None, ...] = (None, *Cause)
"""An array stores a cause as its index here."""


class Block(NamedTuple):
    """One reason why a pod blocks one autoscaler from removing its node."""

    autoscaler: Autoscaler
    cause: Cause
    until: int = NEVER
    """When the block ends, in Unix seconds."""
    has_budget: tuple[bool, ...] = (False, True)
    """When it applies: to a pod that a PodDisruptionBudget selects (True), to others (False), or both."""


class ScaleDownRules(NamedTuple):
    """How one pod affects the removal of its node."""

    blocks: tuple[Block, ...] = ()
    """Why an autoscaler would not evict it."""
    immovable: Immovable | None = None
    """Why `rebalance` would not evict it, by default."""
    needs_another_replica: bool = False
    """Whether `rebalance` would move it only if its workload has another replica."""


def scale_down_rules(pod: api.Pod, owner: Owner | None, requested: Iterable[str]) -> ScaleDownRules:
    # An annotation that protects the pod only for a time does not make it immovable.
    immovable = why_immovable(pod, owner, requested, now=inf)
    return _shared(_blocks_of(pod, owner), immovable, not (immovable or tolerates_downtime(pod)))


# Most pods have one of a few sets of rules, so equal ones share an object.
_shared = lru_cache(maxsize=256)(ScaleDownRules)


def autoscaler_of(node_labels: dict[str, str]) -> Autoscaler:
    return Autoscaler.KARPENTER if NODE_POOL_LABEL in node_labels else Autoscaler.CLUSTER_AUTOSCALER


def _blocks_of(pod: api.Pod, owner: Owner | None) -> tuple[Block, ...]:
    """Disruption budgets are not part of a pod, so the cache adds those."""
    metadata = api.parts(pod)[0]
    if FLOOR_LABEL in (metadata.labels or ()):
        if metadata.deletion_timestamp:
            return ()
        return tuple(Block(autoscaler, Cause.FLOOR) for autoscaler in Autoscaler)
    return (*_under_cluster_autoscaler(pod, owner), *_under_karpenter(pod))


def _under_cluster_autoscaler(pod: api.Pod, owner: Owner | None) -> Iterator[Block]:
    metadata, spec, _ = api.parts(pod)
    is_safe = (metadata.annotations or {}).get(SAFE_TO_EVICT) == "true"
    if is_safe or (owner and owner.is_per_node) or (spec.priority or 0) < _EXPENDABLE_PRIORITY_CUTOFF:
        return
    grace = metadata.deletion_grace_period_seconds
    until = _after(
        metadata.deletion_timestamp,
        (_DEFAULT_GRACE_SECONDS if grace is None else grace) + _SECONDS_AFTER_GRACE,
    )
    autoscaler = Autoscaler.CLUSTER_AUTOSCALER
    if not owner or owner.kind not in _KINDS_THAT_REPLACE:
        yield Block(autoscaler, Cause.CUSTOM_CONTROLLER if owner else Cause.NO_CONTROLLER, until)
    elif metadata.namespace == "kube-system":
        # Without a budget, such a pod blocks for its first hour. After that it never does, whatever its
        # annotations and volumes.
        old_enough_at = _after(metadata.creation_timestamp, _SYSTEM_POD_SECONDS)
        yield Block(autoscaler, Cause.SYSTEM_POD, min(until, old_enough_at), has_budget=(False,))
        if cause := _annotation_or_local_storage(metadata, spec):
            yield Block(autoscaler, cause, until, has_budget=(True,))
    elif cause := _annotation_or_local_storage(metadata, spec):
        yield Block(autoscaler, cause, until)


def _annotation_or_local_storage(metadata: api.Metadata, spec: api.PodSpec) -> Cause | None:
    annotations = metadata.annotations or {}
    if annotations.get(SAFE_TO_EVICT) in ("false", "on-completion"):
        return Cause.NOT_SAFE_TO_EVICT
    for volume in spec.volumes or ():
        is_local = volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory")
        if is_local and not (
            volume.name and volume.name in annotations.get(SAFE_LOCAL_VOLUMES, "").split(",")
        ):
            return Cause.LOCAL_STORAGE
    return None


def _under_karpenter(pod: api.Pod) -> Iterator[Block]:
    metadata, _, status = api.parts(pod)
    value = (metadata.annotations or {}).get(DO_NOT_DISRUPT)
    if not value or metadata.deletion_timestamp:
        return
    try:
        until = NEVER if value == "true" else _after(status.start_time, parse_duration(value))
    except BadInputError:
        return
    yield Block(Autoscaler.KARPENTER, Cause.DO_NOT_DISRUPT, until)


def _after(moment: api.Time, seconds: float) -> int:
    return int(min(max(moment.timestamp() + seconds, 0), NEVER)) if moment else NEVER

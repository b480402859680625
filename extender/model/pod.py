"""The record that Plimsoll keeps of a pod. There may be 150,000, so it is small and shares its parts."""

from functools import lru_cache
from math import inf

import msgspec
from msgspec.structs import replace

from extender.bounded_dict import BoundedDict
from extender.model import api
from extender.model.constraints.node_needs import NodeNeeds, node_needs
from extender.model.disruption.autoscalers import FLOOR_LABEL, ScaleDownRules, scale_down_rules
from extender.model.owner import Owner, owner_of
from extender.model.pinned_cores import NO_CORES, PIN_CPU, Cores, read_cores
from extender.model.pod_labels import as_text
from extender.model.quantity import CPU, Amounts
from extender.model.requests import Limits, effective_requests, quality_of_service
from extender.model.templates import shared_spec
from extender.model.workload import WorkloadName, workload_of

DEFAULT_SCHEDULER = "default-scheduler"
_NO_RULES = ScaleDownRules()
_LONGEST_CACHE_KEY = 8192


class Pod(msgspec.Struct, frozen=True, gc=False):
    """The parts of a Pod that Plimsoll uses. Times are Unix seconds."""

    uid: str
    key: str
    """namespace/name"""
    node: str
    """Empty until the pod is bound."""
    requests: Amounts
    """Its effective requests that are above zero, plus 1 of the resource `pods`."""
    defaulted_requests: Amounts
    """Its requests, with kube-scheduler's defaults for the CPU and memory that a container omits."""
    limits: Limits
    owner: Owner | None
    workload: WorkloadName | None
    labels: str
    """Its namespace and labels, as `pod_labels.as_text` encodes them."""
    needs: NodeNeeds | None = None
    """None for a pod that belongs to its node, or whose needs are too long to keep."""
    scale_down: ScaleDownRules = _NO_RULES
    is_floor: bool = False
    """Whether it is a floor's placeholder, which runs only to keep its node from being removed."""
    is_batch: bool = False
    """Whether it runs to completion, and so has no warm-up."""
    is_lowest_priority: bool = False
    """Whether it is BestEffort or has a negative priority, and so gets the CPU that others leave."""
    terminating: bool = False
    finished: bool = False
    rejected: bool = False
    """Whether the kubelet refused or evicted it."""
    is_evicted: bool = False
    """Whether it is being evicted through the Eviction API."""
    ready: bool | None = None
    """None if it has no conditions at all, as in a hand-written file."""
    changed_at: float | None = None
    """When it was rejected, or became Ready or unready, as far as the object tells."""
    created_at: float = 0.0
    started_at: float = inf
    """When the last of its containers started, after any init containers."""
    not_running_since: float = inf
    """When it was bound, if none of its containers is running now. Otherwise infinite."""
    awaited_scheduler: str | None = None
    """The scheduler that it names, if that is free to attempt it and shows no sign of having done so."""
    failed_attempt: int | None = None
    """A hash of its PodScheduled=False reason and message, which tells one failure from the next."""
    in_group: bool = False
    """Whether it is in a PodGroup, for which kube-scheduler tries placements without binding."""
    cores: Cores | None = None
    """None unless it is a pinned pod that is bound."""
    claims_too_many_cores: bool = False
    """Whether its annotations list more pinned cores than it requests."""

    @property
    def is_per_node(self) -> bool:
        """Whether it belongs to its node, and would be needed on no other."""
        return self.is_floor or bool(self.owner and self.owner.is_per_node)

    @property
    def top_owner(self) -> str:
        """The namespace/Kind/name of the object that a user would have in a manifest for it."""
        return self.owner.parent if self.owner else self.key.replace("/", "/Pod/", 1)

    @property
    def is_reschedulable(self) -> bool:
        """Whether it would have to run elsewhere if its node were removed."""
        return not (self.is_per_node or self.terminating)

    @property
    def is_tied_to_its_node(self) -> bool:
        return self.is_per_node or bool(self.needs and self.needs.names_a_node)

    @property
    def unready_since(self) -> float:
        """When it became unready. Infinite if it is Ready or terminating, or the time is unknown."""
        is_unready = self.started_at == inf if self.ready is None else not self.ready
        return self.changed_at if is_unready and self.changed_at and not self.terminating else inf

    @property
    def serving(self) -> bool:
        return bool(self.ready and self.node and not (self.terminating or self.finished))


_recent_replicas = BoundedDict[bytes, Pod](128)
"""The records of new pods, by their JSON without the name, UID and node."""


def read_pod(source: api.Pod) -> Pod:
    """Return the pod's record.

    Replicas are created in bursts, and until a kubelet reports on them they differ only in name, UID and
    node. So the rest is read once for all of them.
    """
    metadata, spec, status = api.parts(source)
    if status.phase != "Pending" or status.start_time:
        return _read_in_full(source)
    anonymous = api.Pod(
        replace(metadata, name="", uid=""), shared_spec(spec, "any" if spec.node_name else None), status
    )
    key = msgspec.json.encode(anonymous)
    replica = _recent_replicas.get(key)
    if replica is None:
        replica = _read_in_full(anonymous)
        if len(key) <= _LONGEST_CACHE_KEY:
            _recent_replicas.put(key, replica)
    return replace(replica, uid=metadata.uid, key=_key_of(metadata), node=_interned(spec.node_name or ""))


def _key_of(metadata: api.Metadata) -> str:
    return f"{metadata.namespace or 'default'}/{metadata.name}"


def _read_in_full(source: api.Pod) -> Pod:
    metadata, spec, status = api.parts(source)
    namespace = metadata.namespace or "default"
    requests, defaulted_requests, limits = effective_requests(spec, status)
    owner = owner_of(namespace, metadata)
    is_floor = FLOOR_LABEL in (metadata.labels or ())
    is_per_node = is_floor or bool(owner and owner.is_per_node)
    conditions = status.conditions or ()
    is_ready = any(condition.type == "Ready" and condition.status == "True" for condition in conditions)
    rejected = status.phase == "Failed" and status.reason not in (None, "", "DeadlineExceeded")
    started_at = _started_at(status) if spec.node_name else inf
    pinned = spec.node_name and PIN_CPU in requests
    claim = read_cores(metadata, requests.get(CPU, 0)) if pinned else None
    # Most pods request memory, which is quicker to see.
    is_best_effort = not limits.memory and quality_of_service(spec) == "BestEffort"
    creation_times = [time.timestamp() for time in (metadata.creation_timestamp, status.start_time) if time]
    return Pod(
        uid=metadata.uid,
        key=_key_of(metadata),
        node=_interned(spec.node_name or ""),
        requests=requests,
        defaulted_requests=requests if is_floor else defaulted_requests,
        limits=limits,
        owner=owner,
        workload=workload_of(namespace, metadata, owner),
        labels=as_text(namespace, metadata.labels),
        needs=None if is_per_node else node_needs(spec, requests),
        scale_down=scale_down_rules(source, owner, requests),
        is_floor=is_floor,
        is_batch=owner.is_one_run if owner else spec.restart_policy in ("Never", "OnFailure"),
        is_lowest_priority=(spec.priority or 0) < 0 or is_best_effort,
        terminating=metadata.deletion_timestamp is not None,
        finished=status.phase in ("Succeeded", "Failed"),
        rejected=rejected,
        is_evicted=any(
            condition.reason == "EvictionByEvictionAPI" and condition.status == "True"
            for condition in conditions
        ),
        ready=is_ready if conditions else None,
        changed_at=_changed_at(metadata, status, rejected),
        created_at=min([*creation_times, started_at]) if creation_times else 0.0,
        started_at=started_at,
        not_running_since=_bound_at(metadata, status) if spec.node_name and _runs_nothing(status) else inf,
        # A floor pod is meant to wait for a node, so its waiting says nothing of the scheduler.
        awaited_scheduler=None if spec.node_name or is_floor else _awaited_scheduler(spec, status),
        failed_attempt=None if spec.node_name else _failed_attempt(status),
        in_group=_in_group(spec),
        cores=(claim or NO_CORES) if pinned else None,
        claims_too_many_cores=bool(pinned) and claim is None,
    )


def _changed_at(metadata: api.Metadata, status: api.PodStatus, rejected: bool) -> float | None:
    """A pod that its kubelet has said nothing of has been unready since it came to the node."""
    changes = {condition.type: condition.last_transition_time for condition in status.conditions or ()}
    if rejected:
        times = [metadata.creation_timestamp, status.start_time, *changes.values()]
    else:
        times = [changes.get("Ready", changes.get("PodScheduled") or metadata.creation_timestamp)]
    return max((time.timestamp() for time in times if time), default=None)


def _runs_nothing(status: api.PodStatus) -> bool:
    """Whether the status shows that no container is running. False if it shows nothing either way."""
    containers = [*(status.container_statuses or ()), *(status.init_container_statuses or ())]
    if any(container.state and container.state.running for container in containers):
        return False
    return status.phase == "Pending" or any(container.state for container in containers)


def _bound_at(metadata: api.Metadata, status: api.PodStatus) -> float:
    """Infinite if the object has no date at all."""
    changes = {condition.type: condition.last_transition_time for condition in status.conditions or ()}
    time = changes.get("PodScheduled") or status.start_time or metadata.creation_timestamp
    time = time or changes.get("Ready")
    return time.timestamp() if time else inf


def _in_group(spec: api.PodSpec) -> bool:
    return bool(spec.scheduling_group or spec.workload_ref)


def _awaited_scheduler(spec: api.PodSpec, status: api.PodStatus) -> str | None:
    attempted = any(
        condition.type == "PodScheduled" and condition.reason != "SchedulingGated"
        for condition in status.conditions or ()
    )
    # kube-scheduler leaves no sign on a pod that waits for its ResourceClaim, or for the rest of its group.
    may_be_held_back = spec.scheduling_gates or spec.resource_claims or _in_group(spec)
    return None if attempted or may_be_held_back else spec.scheduler_name or DEFAULT_SCHEDULER


def _failed_attempt(status: api.PodStatus) -> int | None:
    for condition in status.conditions or ():
        if condition.type == "PodScheduled" and condition.status == "False":
            if condition.reason == "SchedulingGated":
                return None
            return hash((condition.reason, condition.message))
    return None


def _started_at(status: api.PodStatus) -> float:
    """A pod that runs and does not say since when is taken to have run for long."""
    if status.phase == "Pending":
        return inf
    states = (container.state for container in status.container_statuses or ())
    times = [state.running.started_at for state in states if state and state.running]
    initialized = [
        condition.last_transition_time
        for condition in status.conditions or ()
        if condition.type == "Initialized"
    ]
    if not any(times):
        times = initialized if any(initialized) else [status.start_time]
    return max((time.timestamp() for time in times if time), default=0.0)


@lru_cache(maxsize=8192)
def _interned(node_name: str) -> str:
    """Intern the name. In Python 3.12, `sys.intern` would keep the name of every deleted node for ever."""
    return node_name

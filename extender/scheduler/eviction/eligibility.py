"""The one place that says whether a pod may be evicted.

It is asked as moves are chosen, and again, on fresh objects, just before each eviction.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import ControllerSummary
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.replacement import replacement_spec
from extender.model.constraints.selectors import Selector, selects
from extender.model.disruption.eviction import tolerates_downtime, why_immovable
from extender.model.disruption.not_evictable import REASON_OF_IMMOVABLE, NotEvictable
from extender.model.owner import REVISION_LABEL, Owner
from extender.model.pod import DEFAULT_SCHEDULER, Pod
from extender.model.pod_labels import value_in
from extender.model.quantity import Amounts
from extender.model.requests import effective_requests
from extender.scheduler.eviction.journal import Journal
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.settings import UsageSettings


@dataclass(frozen=True)
class EvictionLimits:
    """Which pods `rebalance` may move, and how many. Most fields are its flags."""

    max_moves: int = 5
    scheduler_name: str = "plimsoll"
    delete_emptydir_data: bool = False
    namespaces: tuple[str, ...] = ()
    """Empty for all namespaces."""
    selector: Selector | None = None
    pool: str | None = None
    warm_up: float = UsageSettings.warm_up
    """In seconds."""
    recently_moved: frozenset[str] = frozenset()
    """The workloads to leave alone because they were moved in the last hour, as namespace/Kind/name."""


def is_available(pod: Pod, controller: ControllerSummary | None, now: float) -> bool:
    """Whether the pod has been Ready for its controller's minReadySeconds."""
    seconds = controller.min_ready_seconds if controller else 0
    return pod.serving and (not seconds or (pod.changed_at or 0) + seconds <= now)


def ready_since(pod: Pod) -> float:
    """The time since which a Ready pod has been Ready without a restart."""
    return max(pod.changed_at or 0, pod.started_at)


def has_been_ready_for(pod: Pod, seconds: float, now: float) -> bool:
    return pod.serving and (not seconds or ready_since(pod) + seconds <= now)


class Eligibility:
    """Checks pods against one listing of the cluster. Each check returns a reason, or None if it passes."""

    def __init__(
        self,
        pods: Iterable[Pod],
        objects: ObjectStore,
        limits: EvictionLimits,
        now: float,
        journal: Journal | None = None,
    ) -> None:
        """`pods` must have all the siblings of any pod that is asked about."""
        self._objects = objects
        self._limits = limits
        self._now = now
        self._journal = journal or Journal()
        self._warming_up: defaultdict[str, set[str]] = defaultdict(set)
        """By controller, the UIDs of its pods that have not been Ready for a whole warm-up."""
        self._uids: set[str] = set()
        self._pods: Counter[str] = Counter()
        """By controller, how many pods it has."""
        self._available: Counter[str] = Counter()
        """By controller, how many of its pods are available."""
        self._revisions: defaultdict[str, set[tuple[str, str | None]]] = defaultdict(set)
        """By workload, its (controller, revision) pairs. More than one means a rollout."""
        for pod in pods:
            controller = self._controller_of(pod)
            # An evicted pod may take an hour to stop, and its controller says whether one is missing.
            is_replaced = controller and pod.terminating and pod.is_evicted
            owner = pod.owner
            if owner and not pod.finished and not is_replaced:
                self._uids.add(pod.uid)
                self._pods[owner.controller] += 1
                self._available[owner.controller] += is_available(pod, controller, now)
                if not has_been_ready_for(pod, limits.warm_up, now):
                    self._warming_up[owner.controller].add(pod.uid)
                self._revisions[owner.parent].add((owner.controller, _revision(pod)))
        # A new revision may not have been able to create a pod yet.
        for key, controller in objects.controllers.items():
            parent = controller.parent
            if parent and parent in self._revisions and controller.replicas and "/ReplicaSet/" in key:
                self._revisions[parent].add((key, None))

    def why_not(self, info: PodInfo, strategy: Strategy) -> NotEvictable | None:
        """Why a plan may not include the pod. `strategy` is the pod's own, or else its pool's.

        A plan can wait for the workload's last replacement to warm up, so that is no reason here.
        """
        if reason := self._check_selection(info):
            return reason
        if info.pod.is_floor:
            return NotEvictable.FLOOR_POD
        owner = info.pod.owner
        if owner is None:
            return NotEvictable.NO_REPLICA_SET
        immovable = why_immovable(
            info.source, owner, info.pod.requests, self._now, self._limits.delete_emptydir_data
        )
        if immovable:
            return REASON_OF_IMMOVABLE[immovable]
        return (
            self._check_availability(info, owner)
            or self._check_volumes(info)
            or self._check_scheduler(info, strategy)
            or self._check_can_be_replaced(info, owner)
            or self._check_controller(info, owner)
            or self._check_last_eviction(owner)
        )

    def why_not_now(self, info: PodInfo, strategy: Strategy) -> NotEvictable | None:
        """Why the pod may not be evicted at this moment: `why_not`, or the last replacement is not warm."""
        reason = self.why_not(info, strategy)
        owner = info.pod.owner
        if reason or owner is None:
            return reason
        last = self._journal.replacements.get(owner.parent)
        if last and last.uid in self._warming_up[owner.controller]:
            return NotEvictable.REPLICA_WARMING_UP
        return None

    def replacement_of(self, info: PodInfo) -> Pod:
        """The pod with the larger of its own requests and its template's, since it may have been resized."""
        pod, controller = info.pod, self._controller_of(info.pod)
        if not (controller and controller.template.containers):
            return pod
        spec = replacement_spec(info.spec, controller.template)
        requests, defaulted, _ = effective_requests(spec, api.PodStatus())
        return replace(
            pod,
            requests=_larger(pod.requests, requests),
            defaulted_requests=_larger(pod.defaulted_requests, defaulted),
        )

    def _controller_of(self, pod: Pod) -> ControllerSummary | None:
        return self._objects.controllers.get(pod.owner.controller) if pod.owner else None

    def _check_selection(self, info: PodInfo) -> NotEvictable | None:
        namespaces, selector = self._limits.namespaces, self._limits.selector
        if namespaces and info.namespace not in namespaces:
            return NotEvictable.OUTSIDE_NAMESPACE
        if selector and not selects(selector, api.parts(info.source)[0].labels or {}):
            return NotEvictable.OUTSIDE_SELECTOR
        return None

    def _check_availability(self, info: PodInfo, owner: Owner) -> NotEvictable | None:
        """The workload must be able to spare a pod."""
        is_warm = info.pod.started_at <= self._now - self._limits.warm_up
        if not (info.pod.serving and is_warm):
            return NotEvictable.NOT_READY
        available = self._available[owner.controller]
        if available < 2 and not tolerates_downtime(info.source):
            return NotEvictable.LAST_REPLICA
        if len(self._revisions[owner.parent]) > 1:
            return NotEvictable.ROLLOUT
        if available < self._pods[owner.controller]:
            return NotEvictable.REPLICA_UNAVAILABLE
        if owner.parent in self._limits.recently_moved:
            return NotEvictable.RECENTLY_MOVED
        return None

    def _check_volumes(self, info: PodInfo) -> NotEvictable | None:
        """The replacement could not attach a ReadWriteOnce volume until the old pod had stopped."""
        claims = (claim for key, claim in info.objects.claims_of(info.source) if key and claim)
        has_one = any("ReadWriteOnce" in (claim.access_modes or ()) for claim in claims)
        if has_one and not tolerates_downtime(info.source):
            return NotEvictable.READ_WRITE_ONCE
        return None

    def _check_scheduler(self, info: PodInfo, strategy: Strategy) -> NotEvictable | None:
        """A replacement that Plimsoll does not place may well come back to the node that it left."""
        if (info.spec.scheduler_name or DEFAULT_SCHEDULER) != self._limits.scheduler_name:
            return NotEvictable.OTHER_SCHEDULER
        if strategy not in (Strategy.LEVEL, Strategy.SHRINK):
            return NotEvictable.OTHER_STRATEGY
        return info.why_unpredictable(strategy)

    def _check_can_be_replaced(self, info: PodInfo, owner: Owner) -> NotEvictable | None:
        deployment = self._objects.controllers.get(owner.parent)
        if deployment and deployment.is_being_deleted:
            return NotEvictable.OWNER_DELETED
        if deployment and deployment.paused:
            return NotEvictable.PAUSED
        if info.namespace in self._objects.namespaces_over_quota:
            return NotEvictable.OVER_QUOTA
        return None

    def _check_controller(self, info: PodInfo, owner: Owner) -> NotEvictable | None:
        """Only the ReplicaSet or StatefulSet says how many pods there should be, and of which revision."""
        is_stateful = owner.kind == "StatefulSet"
        if not any(kind.__name__ == owner.kind for kind in self._objects.listed):
            # With a snapshot, no controllers are read at all, and only the pods can be checked.
            return NotEvictable.CANNOT_LIST_STATEFUL_SETS if is_stateful and self._objects.listed else None
        controller = self._controller_of(info.pod)
        if controller is None or controller.is_being_deleted:
            return NotEvictable.OWNER_DELETED
        available = self._available[owner.controller]
        if available < controller.replicas:
            return NotEvictable.REPLICA_UNAVAILABLE
        if available > controller.replicas:
            return NotEvictable.SCALING_DOWN
        if is_stateful and (controller.revision or "") != _revision(info.pod):
            return NotEvictable.ROLLOUT
        return self._check_template(info, controller.template)

    def _check_template(self, info: PodInfo, template: api.PodSpec) -> NotEvictable | None:
        """The replacement is made from the template, which must be scheduled as the pod was."""
        if template.node_name:
            return NotEvictable.TEMPLATE_NODE_NAME
        if template.scheduling_gates:
            return NotEvictable.TEMPLATE_SCHEDULING_GATES
        # In a namespace that has opted in, admission replaces the default scheduler.
        if template.scheduler_name not in (None, DEFAULT_SCHEDULER, self._limits.scheduler_name):
            return NotEvictable.TEMPLATE_SCHEDULER
        of_template, of_pod = template.node_selector or {}, info.spec.node_selector or {}
        if not of_template.items() <= of_pod.items():
            return NotEvictable.TEMPLATE_NODE_SELECTOR
        return None

    def _check_last_eviction(self, owner: Owner) -> NotEvictable | None:
        """A pod can crash soon after it is Ready, so the last replacement must prove itself first.

        If the journal cannot tell which replica that is, all of them must be warm.
        """
        journal = self._journal
        if journal.is_backing_off(owner.parent, self._now):
            return NotEvictable.BACKING_OFF
        last = journal.replacements.get(owner.parent)
        is_known = last.uid in self._uids if last else journal.knows_recent_evictions(self._now)
        if self._warming_up[owner.controller] and not is_known:
            return NotEvictable.REPLICA_WARMING_UP
        return None


def _revision(pod: Pod) -> str | None:
    return value_in(pod.labels, REVISION_LABEL) if pod.owner and pod.owner.keeps_names else None


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {
        resource: max(first.get(resource, 0), second.get(resource, 0)) for resource in {**first, **second}
    }

"""The one place that says whether a pod may be evicted.

It is asked as moves are chosen, and again, on fresh objects, just before each eviction.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import Controller
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.replacement import replacement_spec
from extender.model.constraints.selectors import Selector, selects
from extender.model.disruption.eviction import Immovable, tolerates_downtime, why_immovable
from extender.model.owner import REVISION_LABEL, Owner
from extender.model.pod import DEFAULT_SCHEDULER, Pod
from extender.model.pod_labels import value_in
from extender.model.quantity import Amounts
from extender.model.requests import effective_requests
from extender.scheduler.eviction.journal import Journal
from extender.scheduler.pod_info import NAMES_ITS_NODE, PodInfo
from extender.scheduler.scoring.policy import Strategy
from extender.scheduler.usage.settings import UsageSettings

LAST_REPLICA = "no other Ready replica"
_SHORT = "its workload is short of a replica"
_ROLLING = "in a rollout"
_STATEFUL = "of a StatefulSet"
_ONE_NODE_AT_A_TIME = "a volume that one node at a time can mount"
_HOST_PATH, _EMPTY_DIR = "a host path", "an emptyDir on disk"
LIFTED_BY_ALWAYS = (LAST_REPLICA, _STATEFUL, _ONE_NODE_AT_A_TIME, _HOST_PATH, _EMPTY_DIR)
BACKING_OFF = "its workload's last replacement failed"
WARMING_UP = "another replica is still warming up"
_DELETED = "its owner is being deleted"
_IMMOVABLE = {
    Immovable.NO_REPLICA_SET: "not of a ReplicaSet",
    Immovable.ANNOTATED: "annotated not to be evicted",
    Immovable.DEVICES: "devices or pinned cores",
    Immovable.SYSTEM_PRIORITY: "system priority",
    Immovable.STATEFUL_SET: _STATEFUL,
    Immovable.HOST_PATH: _HOST_PATH,
    Immovable.EMPTY_DIR: _EMPTY_DIR,
}


@dataclass(frozen=True)
class EvictionLimits:
    max_moves: int = 5
    scheduler_name: str = "plimsoll"
    delete_emptydir_data: bool = False
    namespaces: tuple[str, ...] = ()
    """With none, all."""
    selector: Selector | None = None
    pool: str | None = None
    warm_up: float = UsageSettings.warm_up
    resting: frozenset[str] = frozenset()
    """These workloads have been moved lately."""

    @property
    def of_another_scheduler(self) -> str:
        return f"not scheduled by {self.scheduler_name}"


def is_available(pod: Pod, controller: Controller | None, now: float) -> bool:
    """A pod is available once it has been Ready for its controller's minReadySeconds."""
    seconds = controller.min_ready_seconds if controller else 0
    return pod.serving and (not seconds or (pod.changed_at or 0) + seconds <= now)


def ready_since(pod: Pod) -> float:
    """Since when a Ready pod has been so, without a restart."""
    return max(pod.changed_at or 0, pod.started_at)


def has_been_ready_for(pod: Pod, seconds: float, now: float) -> bool:
    return pod.serving and (not seconds or ready_since(pod) + seconds <= now)


class Eligibility:
    """Each method gives the reason why the pod must stay, if there is one."""

    def __init__(
        self,
        pods: Iterable[Pod],
        objects: ObjectStore,
        limits: EvictionLimits,
        now: float,
        journal: Journal | None = None,
    ) -> None:
        """`pods` must have all the siblings of any pod that is asked about."""
        self._journal = journal or Journal()
        self._warming_up: defaultdict[str, set[str]] = defaultdict(set)
        """By controller, the UIDs of its pods that have not been Ready for a whole warm-up."""
        self._uids: set[str] = set()
        self._objects, self._limits, self._now = objects, limits, now
        self._pods: Counter[str] = Counter()
        self._available: Counter[str] = Counter()
        self._revisions: defaultdict[str, set[tuple[str, str | None]]] = defaultdict(set)
        for pod in pods:
            controller = self._controller_of(pod)
            # An evicted pod may take an hour to stop, and its controller says whether one is missing.
            is_replaced = controller and pod.terminating and pod.is_evicted
            if (owner := pod.owner) and not pod.finished and not is_replaced:
                self._uids.add(pod.uid)
                self._pods[owner.controller] += 1
                self._available[owner.controller] += is_available(pod, controller, now)
                if not has_been_ready_for(pod, limits.warm_up, now):
                    self._warming_up[owner.controller].add(pod.uid)
                self._revisions[owner.parent].add((owner.controller, _revision(pod)))
        # A new revision may not have been able to create a pod yet.
        for key, controller in objects.controllers.items():
            if controller.replicas and controller.parent and "/ReplicaSet/" in key:
                self._revisions[controller.parent].add((key, None))

    def why_not(self, each: PodInfo, strategy: Strategy) -> str | None:
        """For a plan, which can wait for a replacement to warm up. `strategy` is the pod's, or its pool's."""
        if reason := self._not_asked_for(each):
            return reason
        owner = each.pod.owner
        if each.pod.is_floor:
            return "a floor pod"
        cause = why_immovable(
            each.source, owner, each.pod.requests, self._now, self._limits.delete_emptydir_data
        )
        if cause or not owner:
            return _IMMOVABLE[cause or Immovable.NO_REPLICA_SET]
        return (
            self._service_could_suffer(each, owner)
            or self._volume_is_tied(each)
            or self._not_ours(each, strategy)
            or self._held_back(each, owner)
            or self._not_replaced_in_kind(each, owner)
            or self._last_eviction_in_doubt(owner)
        )

    def why_not_now(self, info: PodInfo, strategy: Strategy) -> str | None:
        """For an eviction that is about to be sent."""
        if (reason := self.why_not(info, strategy)) or not (owner := info.pod.owner):
            return reason
        last = self._journal.replacements.get(owner.parent)
        return WARMING_UP if last and last.uid in self._warming_up[owner.controller] else None

    def _last_eviction_in_doubt(self, owner: Owner) -> str | None:
        """A Ready pod can crash soon after. If any replica may be the last replacement, all must be warm."""
        journal = self._journal
        if journal.is_backing_off(owner.parent, self._now):
            return BACKING_OFF
        last = journal.replacements.get(owner.parent)
        is_known = last.uid in self._uids if last else journal.knows_recent_evictions(self._now)
        return WARMING_UP if self._warming_up[owner.controller] and not is_known else None

    def replacement_of(self, info: PodInfo) -> Pod:
        """A pod may have been resized in place, and its replacement has the template's requests."""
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

    def _controller_of(self, pod: Pod) -> Controller | None:
        return self._objects.controllers.get(pod.owner.controller) if pod.owner else None

    def _not_asked_for(self, each: PodInfo) -> str | None:
        namespaces, selector = self._limits.namespaces, self._limits.selector
        if namespaces and each.namespace not in namespaces:
            return "outside --namespace"
        labels = api.parts(each.source)[0].labels or {}
        return "outside --selector" if selector and not selects(selector, labels) else None

    def _service_could_suffer(self, each: PodInfo, owner: Owner) -> str | None:
        is_warm = each.pod.started_at <= self._now - self._limits.warm_up
        available, needs_siblings = self._available[owner.controller], not tolerates_downtime(each.source)
        return _first(
            {
                "not warm and Ready": not (each.pod.serving and is_warm),
                LAST_REPLICA: needs_siblings and available < 2,
                _ROLLING: len(self._revisions[owner.parent]) > 1,
                _SHORT: available < self._pods[owner.controller],
                "its workload was moved in the last hour": owner.parent in self._limits.resting,
            }
        )

    def _volume_is_tied(self, info: PodInfo) -> str | None:
        claims = (claim for key, claim in info.objects.claims_of(info.source) if key and claim)
        is_tied = any("ReadWriteOnce" in (claim.access_modes or ()) for claim in claims)
        return _ONE_NODE_AT_A_TIME if is_tied and not tolerates_downtime(info.source) else None

    def _not_ours(self, each: PodInfo, strategy: Strategy) -> str | None:
        """A replacement that Plimsoll does not decide may well come back to the node that it left."""
        if (each.spec.scheduler_name or DEFAULT_SCHEDULER) != self._limits.scheduler_name:
            return self._limits.of_another_scheduler
        if strategy not in (Strategy.LEVEL, Strategy.SHRINK):
            return "its strategy is not level"
        return each.why_unpredictable(strategy)

    def _held_back(self, each: PodInfo, owner: Owner) -> str | None:
        deployment = self._objects.controllers.get(owner.parent)
        return _first(
            {
                _DELETED: deployment and deployment.is_being_deleted,
                "its Deployment is paused": deployment and deployment.paused,
                "its namespace is over a quota": each.namespace in self._objects.namespaces_over_quota,
            }
        )

    def _not_replaced_in_kind(self, each: PodInfo, owner: Owner) -> str | None:
        """Only the controller says how many pods there should be, and what the next will be like."""
        controller, is_stateful = self._controller_of(each.pod), owner.kind == "StatefulSet"
        if not any(kind.__name__ == owner.kind for kind in self._objects.listed):
            # With a snapshot, no controllers are read at all, and only the pods can be checked.
            return "its StatefulSet may not be listed" if is_stateful and self._objects.listed else None
        if controller is None or controller.is_being_deleted:
            return _DELETED
        available, template = self._available[owner.controller], controller.template
        # In a namespace that has opted in, admission replaces the default scheduler.
        schedulers = (None, DEFAULT_SCHEDULER, self._limits.scheduler_name)
        selector, of_pod = template.node_selector or {}, each.spec.node_selector or {}
        return _first(
            {
                _SHORT: available < controller.replicas,
                "its workload is scaling down": available > controller.replicas,
                _ROLLING: is_stateful and (controller.revision or "") != _revision(each.pod),
                NAMES_ITS_NODE: template.node_name,
                "a scheduling gate in its template": template.scheduling_gates,
                "its template names another scheduler": template.scheduler_name not in schedulers,
                "its template selects other nodes": not selector.items() <= of_pod.items(),
            }
        )


def _revision(pod: Pod) -> str | None:
    return value_in(pod.labels, REVISION_LABEL) if pod.owner and pod.owner.keeps_names else None


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {
        resource: max(first.get(resource, 0), second.get(resource, 0)) for resource in {**first, **second}
    }


def _first(reasons: Mapping[str, object]) -> str | None:
    return next((reason for reason, applies in reasons.items() if applies), None)

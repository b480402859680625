"""The one place that says whether a pod may be evicted.

It is asked as moves are chosen, and again, on fresh objects, just before each eviction.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from extender.ledger.inventory import Inventory
from extender.model import api
from extender.model.controllers import Controllers
from extender.model.eviction import asks_to_stay, disposable_volumes, may_lose_empty_dir
from extender.model.owner import Owner
from extender.model.pod import DEFAULT_SCHEDULER
from extender.model.selectors import Selector, selects
from extender.placement.policy import Policy, Strategy, own_strategy
from extender.usage.settings import UsageSettings
from extender.whatif.placing import feasible
from extender.whatif.pod_info import NAMES_ITS_NODE, PodInfo
from extender.whatif.whatif import WhatIf

LAST_REPLICA = "no other Ready replica"
_SHORT = "its workload is short of a replica"
_DELETED = "its owner is being deleted"
_SYSTEM_PRIORITY = 2_000_000_000


@dataclass(frozen=True)
class Limits:
    max_moves: int = 5
    scheduler_name: str = "plimsoll"
    delete_emptydir_data: bool = False
    namespaces: tuple[str, ...] = ()
    """With none, all."""
    selector: Selector | None = None
    pool: str | None = None


class Eligibility:
    """Each method gives the reason why the pod must stay, if there is one."""

    def __init__(
        self,
        inventory: Inventory,
        controllers: Controllers,
        policy: Policy,
        settings: UsageSettings,
        limits: Limits,
    ) -> None:
        self._inventory = inventory
        self._controllers = controllers
        self._policy = policy
        self._settings = settings
        self._limits = limits
        self._pods: Counter[str] = Counter()
        self._ready: Counter[str] = Counter()
        self._revisions: defaultdict[str, set[str]] = defaultdict(set)
        for pod in inventory.pods:
            if pod.owner and not pod.finished:
                self._pods[pod.owner.controller] += 1
                self._ready[pod.owner.controller] += pod.serving
                self._revisions[pod.owner.parent].add(pod.owner.controller)
        # A new revision may not have been able to create a pod yet.
        for key, replica_set in (controllers.replica_sets or {}).items():
            if replica_set.spec.replicas and (workload := replica_set.parent_key()):
                self._revisions[workload].add(key)

    def why_not(self, each: PodInfo, strategy: Strategy) -> str | None:
        """`strategy` is the pod's own, or else its pool's."""
        if reason := self._not_asked_for(each):
            return reason
        owner = each.pod.owner
        if not owner or "/ReplicaSet/" not in owner.controller:
            return "not of a ReplicaSet"
        return (
            self._service_could_suffer(each, owner)
            or self._protected(each)
            or self._not_ours(each, strategy)
            or self._held_back(each, owner)
            or self._not_replaced_in_kind(each, owner)
        )

    def why_not_to(self, each: PodInfo, destination: str) -> str | None:
        """For a move that was chosen earlier. The inventory needs every pod that bears on it."""
        if reason := self.why_not(each, own_strategy(each.preferences) or Strategy.LEVEL):
            return reason
        what_if = WhatIf(self._inventory, self._policy, self._settings)
        if destination not in what_if.column_of:
            return f"{destination} has gone"
        what_if.put(replace(each.pod, terminating=True), each)
        fits = feasible(what_if, each)[what_if.column_of[destination]]
        what_if.put(each.pod, each)
        is_safe = fits and not what_if.would_break_a_constraint(each, destination)
        return None if is_safe else f"{destination} can no longer take it"

    def _not_asked_for(self, each: PodInfo) -> str | None:
        namespaces, selector = self._limits.namespaces, self._limits.selector
        if namespaces and each.namespace not in namespaces:
            return "outside --namespace"
        labels = api.parts(each.source)[0].labels or {}
        return "outside --selector" if selector and not selects(selector, labels) else None

    def _service_could_suffer(self, each: PodInfo, owner: Owner) -> str | None:
        is_warm = each.pod.started_at <= self._inventory.at - self._settings.warm_up
        ready = self._ready[owner.controller]
        return _first(
            {
                "not warm and Ready": not (each.pod.serving and is_warm),
                LAST_REPLICA: ready < 2,
                "in a rollout": len(self._revisions[owner.parent]) > 1,
                _SHORT: ready < self._pods[owner.controller],
            }
        )

    def _protected(self, each: PodInfo) -> str | None:
        spec, disposable = each.spec, disposable_volumes(each.source)
        volumes = [volume for volume in spec.volumes or () if volume.name not in disposable]
        scratch = any(volume.empty_dir and not volume.empty_dir.medium for volume in volumes)
        return _first(
            {
                "annotated not to be evicted": asks_to_stay(each.source, self._inventory.at),
                "devices or pinned cores": any("/" in resource for resource in each.pod.requests),
                "system priority": (spec.priority or 0) >= _SYSTEM_PRIORITY,
                "a volume that one node at a time can mount": any(
                    "ReadWriteOnce" in (claim.access_modes or ())
                    for claim in each.references.claims_of(each.source)
                ),
                "a host path": any(volume.host_path for volume in volumes),
                "an emptyDir on disk": scratch
                and not (self._limits.delete_emptydir_data or may_lose_empty_dir(each.source)),
            }
        )

    def _not_ours(self, each: PodInfo, strategy: Strategy) -> str | None:
        """A replacement that Plimsoll does not decide may well come back to the node that it left."""
        if (each.spec.scheduler_name or DEFAULT_SCHEDULER) != self._limits.scheduler_name:
            return f"not scheduled by {self._limits.scheduler_name}"
        if strategy not in (Strategy.LEVEL, Strategy.SHRINK):
            return "its strategy is not level"
        return each.why_unpredictable(strategy)

    def _held_back(self, each: PodInfo, owner: Owner) -> str | None:
        deployment = self._controllers.deployments.get(owner.parent)
        return _first(
            {
                _DELETED: deployment and deployment.metadata.deletion_timestamp,
                "its Deployment is paused": deployment and deployment.spec.paused,
                "its namespace is over a quota": each.namespace in self._controllers.namespaces_over_quota,
            }
        )

    def _not_replaced_in_kind(self, each: PodInfo, owner: Owner) -> str | None:
        """Only the ReplicaSet says how many pods there should be, and what the next will be like."""
        if self._controllers.replica_sets is None:
            return None
        replica_set = self._controllers.replica_sets.get(owner.controller)
        if replica_set is None or replica_set.metadata.deletion_timestamp:
            return _DELETED
        ready, template = self._ready[owner.controller], replica_set.spec.template.spec
        # In a namespace that has opted in, admission replaces the default scheduler.
        schedulers = (None, DEFAULT_SCHEDULER, self._limits.scheduler_name)
        selector, of_pod = template.node_selector or {}, each.spec.node_selector or {}
        return _first(
            {
                _SHORT: ready < replica_set.spec.replicas,
                "its workload is scaling down": ready > replica_set.spec.replicas,
                NAMES_ITS_NODE: template.node_name,
                "a scheduling gate in its template": template.scheduling_gates,
                "its template names another scheduler": template.scheduler_name not in schedulers,
                "its template selects other nodes": not selector.items() <= of_pod.items(),
            }
        )


def _first(reasons: Mapping[str, object]) -> str | None:
    return next((reason for reason, applies in reasons.items() if applies), None)

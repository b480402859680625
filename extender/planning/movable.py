"""Which pods `rebalance` may evict."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from extender.model import api
from extender.model.eviction import KEEP_ANNOTATIONS, MOVE_ANNOTATIONS
from extender.model.pod import DEFAULT_SCHEDULER, Pod
from extender.placement.policy import Policy, Strategy
from extender.planning.whatif import Running

_SYSTEM_PRIORITY = 2_000_000_000


@dataclass(frozen=True)
class Limits:
    max_moves: int = 5
    scheduler_name: str = "plimsoll"
    delete_emptydir_data: bool = False


class Eligibility:
    def __init__(
        self, pods: Iterable[Pod], policy: Policy, limits: Limits, warm_if_started_by: float
    ) -> None:
        self._policy = policy
        self._limits = limits
        self._warm_if_started_by = warm_if_started_by
        self._ready: Counter[str] = Counter()
        self._controllers: defaultdict[str, set[str]] = defaultdict(set)
        for pod in pods:
            if pod.owner and not pod.finished:
                self._ready[pod.owner.controller] += pod.serving
                self._controllers[pod.owner.workload].add(pod.owner.controller)

    def why_not(self, each: Running) -> str | None:
        return self._unsafe(each.pod) or self._protected(each) or self._not_ours(each)

    def _unsafe(self, pod: Pod) -> str | None:
        if not pod.owner or "/ReplicaSet/" not in pod.owner.controller:
            return "not of a ReplicaSet"
        if not pod.serving or pod.started_at > self._warm_if_started_by:
            return "not warm and Ready"
        if self._ready[pod.owner.controller] < 2:
            return "no other Ready replica"
        return "in a rollout" if len(self._controllers[pod.owner.workload]) > 1 else None

    def _protected(self, each: Running) -> str | None:
        spec, volumes = each.spec, each.spec.volumes or ()
        annotations = (each.source.metadata or api.Metadata()).annotations or {}
        said = {(key, value.strip().lower()) for key, value in annotations.items()}
        scratch = any(volume.empty_dir and not volume.empty_dir.medium for volume in volumes)
        reasons = {
            "annotated not to be evicted": said & KEEP_ANNOTATIONS,
            "devices or pinned cores": any("/" in resource for resource in each.pod.requests),
            "system priority": (spec.priority or 0) >= _SYSTEM_PRIORITY,
            "a host path": any(volume.host_path for volume in volumes),
            "an emptyDir on disk": scratch
            and not (self._limits.delete_emptydir_data or said & MOVE_ANNOTATIONS),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _not_ours(self, each: Running) -> str | None:
        """A replacement that Plimsoll does not decide may well come back to the node that it left."""
        if (each.spec.scheduler_name or DEFAULT_SCHEDULER) != self._limits.scheduler_name:
            return f"not scheduled by {self._limits.scheduler_name}"
        if self._policy.strategy_for(each.wishes) is not Strategy.LEVEL:
            return "its strategy is not level"
        return each.why_unpredictable(self._policy)

"""Simulates one rollout of every workload, a pod at a time as its controller would."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec.structs import replace

from extender.arrays import Flags
from extender.model import api
from extender.model.admission.manifest import ONE_BY_ONE, RollingUpdate
from extender.model.constraints.hard_constraints import of_another_revision
from extender.model.owner import Owner
from extender.model.pod import DEFAULT_SCHEDULER
from extender.model.pod_labels import as_text
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.demand import demand_key
from extender.simulation.placing import place
from extender.simulation.rolling import in_order_of_deletion, roll
from extender.simulation.simulation import Simulation

# GKE's optimize-utilization profile gives every pod the second name. It is kube-scheduler, set to pack.
DEFAULT_SCHEDULERS = (DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler")
_NEW_REVISION = {"pod-template-hash": "rolled"}

Batch = list[PodInfo]
Progress = Callable[[Sequence[Batch]], Iterable[Batch]]


class NotRolled(StrEnum):
    """Why the rollout left a pod in place. The values are shown to users, and are keys in `report`'s JSON."""

    NOT_REPLICATED = "not of a Deployment or StatefulSet"
    OTHER_SCHEDULER = "placed by another scheduler"
    NODE_NOT_MEASURED = "its node is not measured"
    NO_ROOM = "no room for a replacement"


@dataclass
class RolloutResult:
    """The result of the rollouts. Both fields are keyed by the old pod's UID."""

    went_to: dict[str, str] = field(default_factory=dict)
    """The replacement's node."""
    stayed_for: dict[str, str] = field(default_factory=dict)
    """Why the pod was left in place: a `NotRolled`, or a reason from `PodInfo.why_unpredictable`."""


def why_not_simulated(simulation: Simulation, info: PodInfo, scheduler_name: str) -> str | None:
    """Why the placement of this pod's replacement cannot be simulated, or None if it can."""
    if (info.spec.scheduler_name or DEFAULT_SCHEDULER) not in (*DEFAULT_SCHEDULERS, scheduler_name):
        return NotRolled.OTHER_SCHEDULER
    return info.why_unpredictable(simulation.strategy_of(info))


def roll_everything(
    simulation: Simulation, why_unpredictable: Sequence[str | None], is_unmeasured: Flags, progress: Progress
) -> RolloutResult:
    """Roll every workload that can be simulated. No pod moves to or from a node that `is_unmeasured`.

    `why_unpredictable` has the result of `why_not_simulated` for each running pod.
    """
    rolled = RolloutResult()
    batches: defaultdict[object, Batch] = defaultdict(list)
    for info, reason in zip(simulation.running, why_unpredictable, strict=True):
        pod, owner = info.pod, info.pod.owner
        if not owner or not owner.replicated or owner.is_one_run or not pod.is_reschedulable:
            rolled.stayed_for[pod.uid] = NotRolled.NOT_REPLICATED
        elif reason:
            rolled.stayed_for[pod.uid] = reason
        elif is_unmeasured[simulation.column_of[pod.node]]:
            rolled.stayed_for[pod.uid] = NotRolled.NODE_NOT_MEASURED
        else:
            batches[owner.controller, demand_key(pod)].append(info)
    for batch in progress([batches[key] for key in sorted(batches, key=str)]):
        if owner := batch[0].pod.owner:
            _roll_workload(simulation, batch, owner, ~is_unmeasured, rolled)
    return rolled


def _roll_workload(
    simulation: Simulation, batch: Batch, owner: Owner, among: Flags, rolled: RolloutResult
) -> None:
    """A Deployment makes new pods before it deletes old ones. Any other controller deletes each pod first."""
    batch = in_order_of_deletion(batch)
    new_owner = replace(owner, controller=f"{owner.parent} (rolled)") if owner.is_of_deployment else owner

    def start(number: int) -> bool:
        info = batch[number]
        template_pod = _next_revision(info) if owner.is_of_deployment else info
        # A new pod has no samples yet, and counts its workload's demand.
        new = replace(
            template_pod.pod,
            uid=f"rolled-{info.pod.uid}",
            owner=new_owner,
            created_at=simulation.cache.clock(),
        )
        if node := place(simulation, PodInfo(new, template_pod.template), among=among):
            rolled.went_to[info.pod.uid] = node
        return bool(node)

    def stop(number: int) -> None:
        info = batch[number]
        # Only a pod that has no replacement yet may have to be put back.
        if info.pod.uid in rolled.went_to:
            simulation.remove(info.pod.uid)
        else:
            simulation.stop(info)

    roll(len(batch), len(batch), RollingUpdate() if owner.is_of_deployment else ONE_BY_ONE, start, stop)
    for info in batch:
        if info.pod.uid not in rolled.went_to:
            simulation.put(info.pod, info)
            rolled.stayed_for[info.pod.uid] = NotRolled.NO_ROOM
        elif simulation.cache.find_pod(info.pod.uid):
            simulation.remove(info.pod.uid)


def _next_revision(info: PodInfo) -> PodInfo:
    """The pod with a new `pod-template-hash`, by which `matchLabelKeys` tells new pods from old."""
    if not (info.spec.affinity or info.spec.topology_spread_constraints):
        return info
    source = of_another_revision(info.source, _NEW_REVISION)
    labels = as_text(info.namespace, api.parts(source)[0].labels)
    return PodInfo.of(replace(info.pod, labels=labels), source, info.objects)

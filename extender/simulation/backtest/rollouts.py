"""Rolling every workload once, on paper, a pod at a time as its controller would."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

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

# GKE names this for every pod of a cluster whose autoscaler optimizes utilization. It is stock, set to pack.
STOCK_SCHEDULERS = (DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler")
_NEW_REVISION = {"pod-template-hash": "rolled"}

Batch = list[PodInfo]
Progress = Callable[[Sequence[Batch]], Iterable[Batch]]


@dataclass
class Rolled:
    """Both go by the UID of the pod that ran before."""

    went_to: dict[str, str] = field(default_factory=dict)
    stayed_for: dict[str, str] = field(default_factory=dict)


def why_it_stays(simulation: Simulation, each: PodInfo, scheduler_name: str) -> str | None:
    """Say why we cannot tell where Plimsoll would put this pod's replacement, if we cannot."""
    if (each.spec.scheduler_name or DEFAULT_SCHEDULER) not in (*STOCK_SCHEDULERS, scheduler_name):
        return "placed by another scheduler"
    return each.why_unpredictable(simulation.strategy_of(each))


def roll_everything(
    simulation: Simulation, is_unmeasured: Flags, progress: Progress, scheduler_name: str
) -> Rolled:
    rolled = Rolled()
    batches: defaultdict[object, Batch] = defaultdict(list)
    for each in simulation.running:
        pod, owner = each.pod, each.pod.owner
        if not owner or not owner.replicated or owner.is_one_run or not pod.is_reschedulable:
            rolled.stayed_for[pod.uid] = "not of a Deployment or StatefulSet"
        elif reason := why_it_stays(simulation, each, scheduler_name):
            rolled.stayed_for[pod.uid] = reason
        elif is_unmeasured[simulation.column_of[pod.node]]:
            rolled.stayed_for[pod.uid] = "its node is not measured"
        else:
            batches[owner.controller, demand_key(pod)].append(each)
    for batch in progress([batches[key] for key in sorted(batches, key=str)]):
        if owner := batch[0].pod.owner:
            _roll_workload(simulation, batch, owner, ~is_unmeasured, rolled)
    return rolled


def _roll_workload(simulation: Simulation, batch: Batch, owner: Owner, among: Flags, rolled: Rolled) -> None:
    """A Deployment makes new pods before it deletes old ones. Any other controller deletes each pod first."""
    batch = in_order_of_deletion(batch)
    new_owner = replace(owner, controller=f"{owner.parent} (rolled)") if owner.rolls else owner

    def start(number: int) -> bool:
        each = batch[number]
        like = _next_revision(each) if owner.rolls else each
        # A new pod has no samples yet, and counts its workload's demand.
        new = replace(
            like.pod, uid=f"rolled-{each.pod.uid}", owner=new_owner, created_at=simulation.cache.clock()
        )
        if node := place(simulation, PodInfo(new, like.template), among=among):
            rolled.went_to[each.pod.uid] = node
        return bool(node)

    def stop(number: int) -> None:
        simulation.stop(batch[number])

    roll(len(batch), len(batch), RollingUpdate() if owner.rolls else ONE_BY_ONE, start, stop)
    for each in batch:
        if each.pod.uid in rolled.went_to:
            simulation.remove(each.pod.uid)
        else:
            simulation.put(each.pod, each)
            rolled.stayed_for[each.pod.uid] = "no room for a replacement"


def _next_revision(each: PodInfo) -> PodInfo:
    """A constraint with `matchLabelKeys` tells the new pods from the old by their template's hash."""
    if not (each.spec.affinity or each.spec.topology_spread_constraints):
        return each
    source = of_another_revision(each.source, _NEW_REVISION)
    labels = as_text(each.namespace, api.parts(source)[0].labels)
    return PodInfo.of(replace(each.pod, labels=labels), source, each.objects)

"""Placing all of a manifest's pods once, in one order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from extender.commands.plan.admission import AdmittedWorkload
from extender.commands.plan.lost_nodes import remove_nodes
from extender.commands.plan.planned_cluster import PlannedCluster
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.task import PlacementTask
from extender.commands.plan.volumes import fits_in_any_zone
from extender.commands.plan.workloads import plan_workload
from extender.model import api
from extender.model.admission.manifest import Hook
from extender.model.admission.quotas import charge_of_claim
from extender.scheduler.cache.queries.node_loads import NodeLoads


@dataclass
class Attempt:
    """The pods that were placed, or else the first workload that did not fit."""

    tasks: list[PlacementTask] = field(default_factory=list)
    shortfall: Shortfall | None = None
    after: NodeLoads | None = None
    """The nodes' loads afterwards, without the hooks. None if there is a shortfall."""


def attempt(
    cluster: PlannedCluster,
    workloads: Sequence[AdmittedWorkload],
    removed_nodes: Sequence[str],
    upgrade: bool,
) -> Attempt:
    """The pods of any nodes that are taken away come first, and then each workload in order."""
    result, waiting = Attempt(), []
    may_free_room = any(
        admitted.workload.kind == "DaemonSet" or upgrade
        for admitted in workloads
        if admitted.workload.key in cluster.running
    )
    if shortfall := _charge_claims(cluster):
        return Attempt(shortfall=shortfall)
    for task, shortfall in _tasks(cluster, workloads, removed_nodes, upgrade):
        result.tasks.append(task)
        # kube-scheduler tries a pod again when others come or go, and that may be what it needs.
        constraints = task.pod(0).constraints
        could_fit_later = may_free_room or constraints.affinity or constraints.spreading
        if shortfall:
            if not (task.may_wait and could_fit_later):
                return Attempt(shortfall=shortfall)
            waiting.append(task)
    if shortfall := _try_again(waiting):
        return Attempt(shortfall=shortfall)
    for task in result.tasks:
        _check_zones(task)
    result.after = cluster.simulation.cache.node_loads(cluster.simulation.policy.resources)
    for task, shortfall in _hooks(cluster, workloads, Hook.AFTER):
        if shortfall:
            return Attempt(shortfall=shortfall)
        if not any(other.is_hook and other.name == task.name for other in result.tasks):
            result.tasks.append(task)
    return result


def _tasks(
    cluster: PlannedCluster,
    workloads: Sequence[AdmittedWorkload],
    removed_nodes: Sequence[str],
    upgrade: bool,
) -> Iterator[tuple[PlacementTask, Shortfall | None]]:
    """Place the pods of lost nodes, then the hooks that run first, and then the other workloads."""
    not_hooks = [admitted for admitted in workloads if not admitted.workload.hooks]
    # An upgrade recreates all of its replicas, so those that were lost need not be replaced first.
    upgraded = {
        admitted.workload.key for admitted in not_hooks if upgrade and admitted.workload.kind != "CronJob"
    }
    for task in remove_nodes(cluster, removed_nodes, lambda info: info.pod.top_owner in upgraded):
        yield task, task.add()
    yield from _hooks(cluster, workloads, Hook.BEFORE)
    for admitted in not_hooks:
        running = [pod for pod in cluster.running.pop(admitted.workload.key, []) if cluster.has(pod)]
        yield plan_workload(cluster, admitted, running, upgrade)


def _hooks(
    cluster: PlannedCluster, workloads: Sequence[AdmittedWorkload], hook: Hook
) -> Iterator[tuple[PlacementTask, Shortfall | None]]:
    """Place each hook alone, and remove its pods before anything else starts."""
    for admitted in workloads:
        if hook in admitted.workload.hooks:
            task, shortfall = plan_workload(cluster, admitted, [], upgrade=False)
            task.is_hook, task.may_wait = True, False
            task.notes.append(f"It is a hook, and is planned on its own, {hook} the rest.")
            for placed in task.placed:
                cluster.remove(placed)
            yield task, shortfall


def _charge_claims(cluster: PlannedCluster) -> Shortfall | None:
    """Count the manifest's own PersistentVolumeClaims against their quotas."""
    objects = cluster.snapshot.objects
    for key in sorted(objects.new_claims):
        namespace, _, name = key.partition("/")
        spec = objects.claims[key].spec or api.ClaimSpec()
        if refusal := cluster.charge(namespace, [charge_of_claim(spec, objects.storage.class_name_of(spec))]):
            return Shortfall(f"PersistentVolumeClaim/{name}", 1, 0, {}, {}, {}, refused=refusal)
    return None


def _try_again(waiting: list[PlacementTask]) -> Shortfall | None:
    """Retry the pending pods until all are placed, or a round places none."""
    while True:
        placed = sum(len(task.placed) for task in waiting)
        shortfalls = list(filter(None, [task.add() for task in waiting]))
        if not shortfalls or placed == sum(len(task.placed) for task in waiting):
            return next(iter(shortfalls), None)


def _check_zones(task: PlacementTask) -> None:
    new_pod = next((info for info in task.placed if info.constraints.volumes.binds_immediately), None)
    if (
        new_pod
        and not task.is_hook
        and not fits_in_any_zone(task.cluster.simulation, new_pod, task.placements)
    ):
        task.unchecked["the zone of a volume whose StorageClass binds at once"] = None

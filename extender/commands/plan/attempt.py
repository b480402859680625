"""Playing a manifest through once, in one order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from extender.commands.plan.admission import Admitted
from extender.commands.plan.lost_nodes import take_away
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.stage import Stage
from extender.commands.plan.task import Task
from extender.commands.plan.volumes import fits_in_any_zone
from extender.commands.plan.workloads import plan_workload
from extender.model import api
from extender.model.admission.manifest import Hook
from extender.model.admission.quotas import charge_of_claim
from extender.scheduler.cache.queries.node_loads import NodeLoads


@dataclass
class Attempt:
    tasks: list[Task] = field(default_factory=list)
    shortfall: Shortfall | None = None
    after: NodeLoads | None = None
    """This is without the hooks, which have ended by then."""


def attempt(stage: Stage, workloads: Sequence[Admitted], gone: Sequence[str], upgrade: bool) -> Attempt:
    """The pods of any nodes that are taken away come first, and then each workload in order."""
    result, waiting = Attempt(), []
    may_free_room = any(
        each.workload.kind == "DaemonSet" or upgrade
        for each in workloads
        if each.workload.key in stage.running
    )
    result.shortfall = _charge_claims(stage)
    for task, shortfall in () if result.shortfall else _tasks(stage, workloads, gone, upgrade):
        result.tasks.append(task)
        # kube-scheduler tries a pod again when others come or go, and that may be what it needs.
        constraints = task.pod(0).constraints
        if shortfall and not (
            task.may_wait and (may_free_room or constraints.affinity or constraints.spreading)
        ):
            return Attempt(shortfall=shortfall)
        waiting += [task] * bool(shortfall)
    if shortfall := result.shortfall or _try_again(waiting):
        return Attempt(shortfall=shortfall)
    for task in result.tasks:
        _check_zones(task)
    result.after = stage.simulation.cache.node_loads(stage.simulation.policy.resources)
    for task, shortfall in _hooks(stage, workloads, Hook.AFTER):
        if shortfall:
            return Attempt(shortfall=shortfall)
        result.tasks += [task] * all(each.name != task.name or not each.is_hook for each in result.tasks)
    return result


def _tasks(
    stage: Stage, workloads: Sequence[Admitted], gone: Sequence[str], upgrade: bool
) -> Iterator[tuple[Task, Shortfall | None]]:
    lasting = [each for each in workloads if not each.workload.hooks]
    # An upgrade makes all its replicas anew, so those that were lost need not be made first.
    upgraded = {each.workload.key for each in lasting if upgrade and each.workload.kind != "CronJob"}
    for task in take_away(stage, gone, lambda each: each.pod.top_owner in upgraded):
        yield task, task.add()
    yield from _hooks(stage, workloads, Hook.BEFORE)
    for each in lasting:
        running = [pod for pod in stage.running.pop(each.workload.key, []) if stage.has(pod)]
        yield plan_workload(stage, each, running, upgrade)


def _hooks(
    stage: Stage, workloads: Sequence[Admitted], hook: Hook
) -> Iterator[tuple[Task, Shortfall | None]]:
    """Each runs alone, and its pods have ended before anything else starts."""
    for each in workloads:
        if hook in each.workload.hooks:
            task, shortfall = plan_workload(stage, each, [], upgrade=False)
            task.is_hook, task.may_wait = True, False
            task.notes.append(f"It is a hook, and is planned on its own, {hook} the rest.")
            for placed in task.placed:
                stage.remove(placed)
            yield task, shortfall


def _charge_claims(stage: Stage) -> Shortfall | None:
    objects = stage.snapshot.catalog
    for key in sorted(objects.new_claims):
        namespace, _, name = key.partition("/")
        spec = objects.claims[key].spec or api.ClaimSpec()
        if refusal := stage.charge(namespace, [charge_of_claim(spec, objects.storage.class_name_of(spec))]):
            return Shortfall(f"PersistentVolumeClaim/{name}", 1, 0, {}, {}, {}, refused=refusal)
    return None


def _try_again(waiting: list[Task]) -> Shortfall | None:
    while True:
        placed = sum(len(task.placed) for task in waiting)
        shortfalls = list(filter(None, [task.add() for task in waiting]))
        if not shortfalls or placed == sum(len(task.placed) for task in waiting):
            return next(iter(shortfalls), None)


def _check_zones(task: Task) -> None:
    like = next((each for each in task.placed if each.constraints.volumes.binds_at_once), None)
    if like and not task.is_hook and not fits_in_any_zone(task.stage.simulation, like, task.placements):
        task.unchecked["the zone of a volume whose StorageClass binds at once"] = None

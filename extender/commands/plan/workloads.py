"""One workload's part of a plan: adding its replicas, covering its nodes, or replacing what runs."""

import functools
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from extender.commands.plan.admission import DRY_RUN, Admitted
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.stage import Stage
from extender.commands.plan.task import Task
from extender.model import api
from extender.model.admission.kinds import DeviceClass
from extender.model.admission.manifest import ALL_AT_ONCE, ManifestWorkload
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.pod_defaults import tolerations_for_devices
from extender.model.admission.quotas import Charge, charge_of_claim
from extender.model.constraints.hard_constraints import of_another_revision
from extender.model.constraints.tolerations import tolerated
from extender.model.errors import reading
from extender.model.owner import TEMPLATE_HASH_LABELS
from extender.model.pod import read_pod
from extender.model.pod_labels import value_in
from extender.model.quantity import NANO
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import feasible, room_for
from extender.simulation.rolling import in_order_of_deletion, roll

# One that has no pod is taken to be new, which holds only for the kinds that always have pods.
_COUNTED_AS = {
    "Deployment": ("count/deployments.apps", "count/replicasets.apps"),
    "StatefulSet": ("count/statefulsets.apps",),
    "DaemonSet": ("count/daemonsets.apps",),
}


def plan_workload(
    stage: Stage, admitted: Admitted, running: list[PodInfo], upgrade: bool
) -> tuple[Task, Shortfall | None]:
    """`running` are the pods that this workload has already."""
    workload, objects = admitted.workload, stage.snapshot.catalog
    is_upgrade = bool(running) and upgrade and workload.kind != "CronJob"
    replicas = max(workload.replicas, int(min(len(running), workload.most_replicas)) * is_upgrade)
    # A StatefulSet adds its new ordinals first, and then replaces the others.
    ordinals = range(len(running), replicas if is_upgrade else len(running) + replicas)
    new_claims = {
        key: claim
        for ordinal in ordinals
        for key, claim in workload.claims_of(ordinal).items()
        if key not in objects.claims
    }
    if new_claims:
        objects = objects.merged(ObjectStore({api.PersistentVolumeClaim: new_claims}))

    @functools.cache
    def pod_with(ordinal: int) -> PodInfo:
        with reading(workload.name):
            like = as_created(workload.pod_with_ordinal(ordinal), objects, admitted.basis != DRY_RUN)
        like = _without_devices_from_classes(task, like)
        return like if is_upgrade else _as_more_replicas(like, running)

    def pod(number: int) -> PodInfo:
        ordinal = ordinals[number] if number < len(ordinals) else replicas - 1 - number
        return pod_with(ordinal if workload.kind == "StatefulSet" else 0)

    unchecked = dict.fromkeys(admitted.unchecked)
    task = Task(
        stage,
        workload.name,
        replicas,
        pod,
        unchecked=unchecked,
        notes=[*admitted.notes],
        admission=admitted.basis,
    )
    _note_assumptions(task, admitted)
    charges = [_charge_of(claim, objects) for claim in new_claims.values()]
    if not running:
        charges.append(dict.fromkeys(_COUNTED_AS.get(workload.kind, ()), NANO))
    if refusal := admitted.denied or stage.charge(workload.namespace, charges):
        task.may_wait = False
        return task, task.refused(refusal)
    if workload.kind == "DaemonSet":
        task.may_wait = False
        return task, _cover_nodes(task, workload, running)
    return task, _upgrade(task, workload, running) if is_upgrade else _add(task, workload)


def _charge_of(claim: api.PersistentVolumeClaim, objects: ObjectStore) -> Charge:
    spec = claim.spec or api.ClaimSpec()
    return charge_of_claim(spec, objects.storage.class_name_of(spec))


def _add(task: Task, workload: ManifestWorkload) -> Shortfall | None:
    like, stage = task.pod(0), task.stage
    is_simple = not (like.constraints.is_about_other_pods or workload.claim_templates or stage.placeholders)
    if is_simple and not stage.quotas.apply_in(like.namespace):
        # Such pods do not affect where the next may go, so a shortfall shows without placing any.
        capacity = np.minimum.reduce(list(room_for(stage.simulation, like.pod, task.replicas).values()))
        fit = int(capacity[stage.simulation.filters.allowed(like.pod, like.constraints)].sum())
        if fit < task.replicas:
            return task.shortfall(fit, like)
    return task.add()


def _upgrade(task: Task, workload: ManifestWorkload, running: list[PodInfo]) -> Shortfall | None:
    """A manifest does not show whether its template has changed, so it is taken to have."""
    if workload.kind == "StatefulSet":
        old = sorted(running, key=lambda each: (len(each.pod.key), each.pod.key), reverse=True)
    else:
        old = in_order_of_deletion([*running, *_more_old_pods(task, workload, running)])

    def stop(number: int) -> None:
        task.stage.remove(old[number])
        task.replaced += 1

    started = roll(len(old), task.replicas, workload.pace, task.place, stop)
    task.may_wait, task.replaced = task.replaced == len(old), min(task.replaced, len(running))
    if started == task.replicas:
        return None
    return replace(task.shortfall(started, task.pod(started)), while_rolling=not task.may_wait)


def _more_old_pods(task: Task, workload: ManifestWorkload, running: list[PodInfo]) -> list[PodInfo]:
    """A Deployment whose count rises scales its old ReplicaSet first, which matters if its pod is larger."""
    like, new = running[0], task.pod(0).pod.requests
    is_larger = any(amount > new.get(resource, 0) for resource, amount in like.pod.requests.items())
    if workload.kind != "Deployment" or workload.pace == ALL_AT_ONCE or not is_larger:
        return []
    made = list(takewhile(bool, (task.stage.create(like) for _ in range(task.replicas - len(running)))))
    if made:
        task.notes.append("Its old ReplicaSet grows to the new count before the rollout begins.")
    return list(filter(None, made))


def _cover_nodes(task: Task, workload: ManifestWorkload, running: list[PodInfo]) -> Shortfall | None:
    """A node never has two pods of a DaemonSet for long, so one that runs is replaced, upgrade or not."""
    stage, simulation = task.stage, task.stage.simulation
    like, wanted = task.pod(0), simulation.filters.is_present.copy()
    for _, nodes in simulation.filters.by_labels_and_taints(like.spec):
        wanted &= ~nodes
    task.replicas, task.replaced = int(wanted.sum()), len(running)
    task.unchecked |= dict.fromkeys(like.constraints.unchecked)
    surges = workload.pace.in_pods(task.replicas)[0] > 0
    for each in () if surges else running:
        stage.remove(each)
    columns = np.arange(len(wanted))
    for node in np.flatnonzero(wanted & ~feasible(simulation, like)).tolist():
        stage.placeholders.make_room(like, columns == node)
    if (lacking := wanted & ~feasible(simulation, like)).any():
        shortfall = task.shortfall(task.replicas - int(lacking.sum()), like, lacking)
        return replace(shortfall, nodes=tuple(simulation.filters.everywhere.where(lacking).names()))
    old_on = {simulation.column_of[each.pod.node]: each for each in running if surges}
    for node in np.flatnonzero(wanted).tolist():
        if not task.place(0, columns == node):
            return task.shortfall(len(task.placed), like, wanted)
        if node in old_on:
            stage.remove(old_on.pop(node))
    for each in old_on.values():
        stage.remove(each)
    return None


def as_created(source: api.Pod, objects: ObjectStore, tolerates_devices: bool = True) -> PodInfo:
    """Without a dry run to show it, the pod is taken to tolerate the taints of its devices."""
    spec = api.parts(source)[1]
    if tolerates_devices and (added := tolerations_for_devices(spec)):
        source = replace(source, spec=replace(spec, tolerations=[*(spec.tolerations or ()), *added]))
    return PodInfo.of(replace(read_pod(source), node=""), source, objects)


def _note_assumptions(task: Task, admitted: Admitted) -> None:
    spec = api.parts(admitted.workload.pod)[1]
    if spec.scheduling_gates:
        task.unchecked["scheduling gates"] = None
    for added in tolerations_for_devices(spec) if admitted.basis != DRY_RUN else ():
        taints = (taint for node in task.stage.simulation.filters.nodes for taint in node.hard_taints)
        if any(
            tolerated(taint, [added]) and not tolerated(taint, spec.tolerations or ()) for taint in taints
        ):
            task.notes.append(
                f"The taint {added.key} is taken as tolerated, as GKE and EKS do for such a pod."
            )


def _without_devices_from_classes(task: Task, like: PodInfo) -> PodInfo:
    """A DeviceClass can offer devices that no node advertises, and we cannot count those."""
    simulation, requests = task.stage.simulation, dict(like.pod.requests)
    for each in task.stage.snapshot.catalog.all(DeviceClass):
        for name in (
            each.spec.extended_resource_name,
            f"deviceclass.resource.kubernetes.io/{each.metadata.name}",
        ):
            if name in requests:
                advertised = simulation.cache.room({name: requests[name]}, simulation.filters.everywhere)[
                    name
                ]
                if advertised[simulation.filters.is_present].sum() < task.replicas - len(task.placed):
                    task.unchecked[f"{name}, which the DeviceClass {each.metadata.name} offers"] = None
                    del requests[name]
    return PodInfo(replace(like.pod, requests=requests), like.template)


def _as_more_replicas(like: PodInfo, running: Sequence[PodInfo]) -> PodInfo:
    """If the workload runs already with these requests, this is a scale-up. It is never a rollout."""
    pod = like.pod
    if pod.owner is None:
        return like
    same = {each.pod.owner: each for each in running if each.pod.defaulted_requests == pod.defaulted_requests}
    counts = Counter(each.pod.owner for each in running)
    owner = max(filter(None, same), key=counts.__getitem__, default=pod.owner)
    hashes = {
        key: text
        for key in TEMPLATE_HASH_LABELS
        if owner in same and (text := value_in(same[owner].pod.labels, key))
    }
    source = of_another_revision(like.source, hashes) if hashes else like.source
    pod = replace(pod, labels=read_pod(source).labels, owner=replace(owner, rolls=False))
    return PodInfo.of(pod, source, like.objects)

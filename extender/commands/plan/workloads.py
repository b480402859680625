"""One workload's part of a plan: adding its replicas, covering its nodes, or replacing what runs."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from extender.commands.plan.admission import DRY_RUN, AdmittedWorkload
from extender.commands.plan.planned_cluster import PlannedCluster
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.task import PlacementTask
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

# The object counts that a new workload adds to a quota. One of these kinds is taken as new if it has no pod.
_COUNTED_AS = {
    "Deployment": ("count/deployments.apps", "count/replicasets.apps"),
    "StatefulSet": ("count/statefulsets.apps",),
    "DaemonSet": ("count/daemonsets.apps",),
}


def plan_workload(
    cluster: PlannedCluster, admitted: AdmittedWorkload, running: list[PodInfo], upgrade: bool
) -> tuple[PlacementTask, Shortfall | None]:
    """Place one workload's pods. `running` are the pods that it has already."""
    workload, objects = admitted.workload, cluster.snapshot.objects
    is_upgrade = bool(running) and upgrade and workload.kind != "CronJob"
    replicas = workload.replicas
    if is_upgrade:
        replicas = max(replicas, int(min(len(running), workload.max_replicas)))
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
            new_pod = as_created(workload.pod_with_ordinal(ordinal), objects, admitted.basis != DRY_RUN)
        new_pod = _without_devices_from_classes(task, new_pod)
        return new_pod if is_upgrade else _as_more_replicas(new_pod, running)

    def pod(number: int) -> PodInfo:
        ordinal = ordinals[number] if number < len(ordinals) else replicas - 1 - number
        return pod_with(ordinal if workload.kind == "StatefulSet" else 0)

    unchecked = dict.fromkeys(admitted.unchecked)
    task = PlacementTask(
        cluster,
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
    if refusal := admitted.denied or cluster.charge(workload.namespace, charges):
        task.may_wait = False
        return task, task.refused(refusal)
    if workload.kind == "DaemonSet":
        task.may_wait = False
        return task, _cover_nodes(task, workload, running)
    if is_upgrade:
        return task, _upgrade(task, workload, running)
    return task, _add(task, workload)


def _charge_of(claim: api.PersistentVolumeClaim, objects: ObjectStore) -> Charge:
    spec = claim.spec or api.ClaimSpec()
    return charge_of_claim(spec, objects.storage.class_name_of(spec))


def _add(task: PlacementTask, workload: ManifestWorkload) -> Shortfall | None:
    new_pod, cluster = task.pod(0), task.cluster
    is_simple = not (
        new_pod.constraints.is_about_other_pods or workload.claim_templates or cluster.placeholders
    )
    if is_simple and not cluster.quotas.has_quota(new_pod.namespace):
        # Such pods do not affect where the next may go, so a shortfall shows without placing any.
        capacity = np.minimum.reduce(list(room_for(cluster.simulation, new_pod.pod, task.replicas).values()))
        fit = int(capacity[cluster.simulation.filters.allowed(new_pod.pod, new_pod.constraints)].sum())
        if fit < task.replicas:
            return task.shortfall(fit, new_pod)
    return task.add()


def _upgrade(task: PlacementTask, workload: ManifestWorkload, running: list[PodInfo]) -> Shortfall | None:
    """Roll out the workload. A manifest does not show whether its template has changed, so assume it has."""
    if workload.kind == "StatefulSet":
        old = sorted(running, key=lambda info: (len(info.pod.key), info.pod.key), reverse=True)
    else:
        old = in_order_of_deletion([*running, *_more_old_pods(task, workload, running)])

    def stop(number: int) -> None:
        task.cluster.remove(old[number])
        task.replaced += 1

    started = roll(len(old), task.replicas, workload.rolling_update, task.place, stop)
    task.may_wait, task.replaced = task.replaced == len(old), min(task.replaced, len(running))
    if started == task.replicas:
        return None
    return replace(task.shortfall(started, task.pod(started)), while_rolling=not task.may_wait)


def _more_old_pods(task: PlacementTask, workload: ManifestWorkload, running: list[PodInfo]) -> list[PodInfo]:
    """A Deployment whose count rises scales its old ReplicaSet first, which matters if its pod is larger."""
    new_pod, new = running[0], task.pod(0).pod.requests
    is_larger = any(amount > new.get(resource, 0) for resource, amount in new_pod.pod.requests.items())
    if workload.kind != "Deployment" or workload.rolling_update == ALL_AT_ONCE or not is_larger:
        return []
    made = []
    for _ in range(task.replicas - len(running)):
        created = task.cluster.create(new_pod)
        if not created:
            break
        made.append(created)
    if made:
        task.notes.append("Its old ReplicaSet grows to the new count before the rollout begins.")
    return made


def _cover_nodes(task: PlacementTask, workload: ManifestWorkload, running: list[PodInfo]) -> Shortfall | None:
    """Place a DaemonSet's pod on each of its nodes, in place of any that runs, with or without --upgrade."""
    cluster, simulation = task.cluster, task.cluster.simulation
    new_pod, wanted = task.pod(0), simulation.filters.is_present.copy()
    for _, nodes in simulation.filters.by_labels_and_taints(new_pod.spec):
        wanted &= ~nodes
    task.replicas, task.replaced = int(wanted.sum()), len(running)
    task.unchecked |= dict.fromkeys(new_pod.constraints.unchecked)
    surges = workload.rolling_update.in_pods(task.replicas)[0] > 0
    if not surges:
        for info in running:
            cluster.remove(info)
    columns = np.arange(len(wanted))
    for node in np.flatnonzero(wanted & ~feasible(simulation, new_pod)).tolist():
        cluster.placeholders.make_room(new_pod, columns == node)
    if (lacking := wanted & ~feasible(simulation, new_pod)).any():
        shortfall = task.shortfall(task.replicas - int(lacking.sum()), new_pod, lacking)
        return replace(shortfall, nodes=tuple(simulation.filters.all_nodes.where(lacking).names()))
    old_on = {simulation.column_of[info.pod.node]: info for info in running if surges}
    for node in np.flatnonzero(wanted).tolist():
        if not task.place(0, columns == node):
            return task.shortfall(len(task.placed), new_pod, wanted)
        if node in old_on:
            cluster.remove(old_on.pop(node))
    for info in old_on.values():
        cluster.remove(info)
    return None


def as_created(source: api.Pod, objects: ObjectStore, tolerates_devices: bool = True) -> PodInfo:
    """The pod, ready to place. Unless a dry run shows otherwise, it tolerates the taints of its devices."""
    spec = api.parts(source)[1]
    if tolerates_devices and (added := tolerations_for_devices(spec)):
        source = replace(source, spec=replace(spec, tolerations=[*(spec.tolerations or ()), *added]))
    return PodInfo.of(replace(read_pod(source), node=""), source, objects)


def _note_assumptions(task: PlacementTask, admitted: AdmittedWorkload) -> None:
    spec = api.parts(admitted.workload.pod)[1]
    if spec.scheduling_gates:
        task.unchecked["scheduling gates"] = None
    if admitted.basis == DRY_RUN:
        return
    for added in tolerations_for_devices(spec):
        taints = (taint for node in task.cluster.simulation.filters.nodes for taint in node.hard_taints)
        if any(
            tolerated(taint, [added]) and not tolerated(taint, spec.tolerations or ()) for taint in taints
        ):
            task.notes.append(
                f"The taint {added.key} is taken as tolerated, as GKE and EKS do for such a pod."
            )


def _without_devices_from_classes(task: PlacementTask, new_pod: PodInfo) -> PodInfo:
    """Drop requests that only a DeviceClass could meet, since no node advertises those devices."""
    simulation, requests = task.cluster.simulation, dict(new_pod.pod.requests)
    for device_class in task.cluster.snapshot.objects.all(DeviceClass):
        for name in (
            device_class.spec.extended_resource_name,
            f"deviceclass.resource.kubernetes.io/{device_class.metadata.name}",
        ):
            if name in requests:
                room = simulation.cache.times_it_fits({name: requests[name]}, simulation.filters.all_nodes)
                advertised = room[name]
                if advertised[simulation.filters.is_present].sum() < task.replicas - len(task.placed):
                    task.unchecked[f"{name}, which the DeviceClass {device_class.metadata.name} offers"] = (
                        None
                    )
                    del requests[name]
    return PodInfo(replace(new_pod.pod, requests=requests), new_pod.template)


def _as_more_replicas(new_pod: PodInfo, running: Sequence[PodInfo]) -> PodInfo:
    """The pod as one more replica of the running ReplicaSet with the same requests, if there is one."""
    pod = new_pod.pod
    if pod.owner is None:
        return new_pod
    same_size_by_owner = {
        info.pod.owner: info for info in running if info.pod.defaulted_requests == pod.defaulted_requests
    }
    counts = Counter(info.pod.owner for info in running)
    owner = max(filter(None, same_size_by_owner), key=counts.__getitem__, default=pod.owner)
    hashes = {}
    if owner in same_size_by_owner:
        for key in TEMPLATE_HASH_LABELS:
            if value := value_in(same_size_by_owner[owner].pod.labels, key):
                hashes[key] = value
    source = of_another_revision(new_pod.source, hashes) if hashes else new_pod.source
    pod = replace(pod, labels=read_pod(source).labels, owner=replace(owner, is_of_deployment=False))
    return PodInfo.of(pod, source, new_pod.objects)

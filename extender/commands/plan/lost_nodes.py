"""`--without`: removing nodes, and placing the replacements of their pods."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from extender.commands.plan.planned_cluster import PlannedCluster
from extender.commands.plan.preemption import priority_of
from extender.commands.plan.task import PlacementTask
from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.replacement import replacement_spec
from extender.model.disruption.eviction import was_created_on_node
from extender.model.errors import BadInputError
from extender.model.node import Node
from extender.model.requests import effective_requests
from extender.scheduler.pod_info import PodInfo
from extender.simulation.draining import drain
from extender.simulation.simulation import Simulation


def matching_nodes(nodes: Sequence[Node], wanted: Iterable[str]) -> list[str]:
    """The names of the nodes that match any of `wanted`, each a name or LABEL=VALUE that must match one."""
    names: set[str] = set()
    for text in wanted:
        label, is_label, value = text.partition("=")
        matching = {
            node.name
            for node in nodes
            if (node.labels.get(label) == value if is_label else node.name == text)
        }
        if not matching:
            raise BadInputError(f"--without {text}: no node has that {'label' if is_label else 'name'}")
        names |= matching
    return sorted(names)


def pods_on(simulation: Simulation, names: Sequence[str]) -> list[PodInfo]:
    wanted = set(names)
    return [info for info in simulation.running if info.pod.node in wanted]


def is_replaced_elsewhere(info: PodInfo) -> bool:
    """Whether a controller would replace the pod on another node."""
    return info.pod.owner is not None and not was_created_on_node(info.source)


def remove_nodes(
    cluster: PlannedCluster, names: Sequence[str], is_upgraded: Callable[[PodInfo], bool]
) -> list[PlacementTask]:
    """Remove the nodes, and return a task for each workload that loses pods, in kube-scheduler's order.

    Each task has placed as many pods as fit. Pods for which `is_upgraded` is true are not replaced here.
    """
    simulation, by_owner = cluster.simulation, defaultdict[str, list[PodInfo]](list)
    for info in sorted(pods_on(simulation, names), key=lambda info: (-priority_of(info), info.pod.key)):
        cluster.release(info)
        needs_replacement = (
            info.pod.is_reschedulable and is_replaced_elsewhere(info) and not is_upgraded(info)
        )
        if needs_replacement and priority_of(info) >= 0:
            by_owner[info.pod.top_owner].append(info)
        else:
            simulation.remove(info.pod.uid)
            if needs_replacement:
                cluster.placeholders.preempted[info.pod.key] = None
    objects = cluster.snapshot.objects
    tasks = {
        name: PlacementTask(
            cluster, name, len(pods), [_replacement(info, objects) for info in pods].__getitem__
        )
        for name, pods in by_owner.items()
    }

    def replace_pod(info: PodInfo) -> str | None:
        task = tasks[info.pod.top_owner]
        if _was_changed(info) and not _template_of(info, objects):
            task.unchecked["the template of a pod that may have been resized"] = None
        return task.place(len(task.placed))

    lost = list(chain.from_iterable(by_owner.values()))
    drain(simulation, lost, replace_pod, gone=[simulation.column_of[name] for name in names])
    for info in lost:
        simulation.remove(info.pod.uid)
    return list(tasks.values())


def _replacement(info: PodInfo, objects: ObjectStore) -> PodInfo:
    """The pod that its controller would create in its place."""
    spec = info.spec
    if template := _template_of(info, objects):
        spec = replacement_spec(spec, template.spec, may_be_resized=_was_changed(info))
    requests, defaulted, limits = effective_requests(spec, api.PodStatus())
    new = replace(
        info.pod,
        node="",
        started_at=float("inf"),
        requests=requests,
        defaulted_requests=defaulted,
        limits=limits,
    )
    return PodInfo.of(new, replace(info.source, spec=spec), info.objects)


def _template_of(info: PodInfo, objects: ObjectStore) -> api.Pod | None:
    return objects.template_of(info.pod.owner.controller) if info.pod.owner else None


def _was_changed(info: PodInfo) -> bool:
    """Whether the pod's spec has changed since it was created, as it does in an in-place resize."""
    return (api.parts(info.source)[0].generation or 1) > 1

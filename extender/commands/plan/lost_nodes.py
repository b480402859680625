"""Taking nodes away, and the pods that then need another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from extender.commands.plan.giving_way import priority_of
from extender.commands.plan.stage import Stage
from extender.commands.plan.task import Task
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


def nodes_meant(nodes: Sequence[Node], wanted: Iterable[str]) -> list[str]:
    """Each of `wanted` is a node's name, or LABEL=VALUE. One that means no node is a mistake."""
    names: set[str] = set()
    for text in wanted:
        label, is_label, value = text.partition("=")
        meant = {
            node.name
            for node in nodes
            if (node.labels.get(label) == value if is_label else node.name == text)
        }
        if not meant:
            raise BadInputError(f"--without {text}: no node has that {'label' if is_label else 'name'}")
        names |= meant
    return sorted(names)


def pods_on(simulation: Simulation, names: Sequence[str]) -> list[PodInfo]:
    wanted = set(names)
    return [each for each in simulation.running if each.pod.node in wanted]


def comes_back(each: PodInfo) -> bool:
    return each.pod.owner is not None and not was_created_on_node(each.source)


def take_away(stage: Stage, names: Sequence[str], is_made_anew: Callable[[PodInfo], bool]) -> list[Task]:
    """Give a task for each controller that loses pods, in the order in which kube-scheduler would take them.

    The tasks have placed as many as fit, up to the first that does not.
    """
    simulation, by_owner = stage.simulation, defaultdict[str, list[PodInfo]](list)
    for each in sorted(pods_on(simulation, names), key=lambda each: (-priority_of(each), each.pod.key)):
        stage.release(each)
        is_wanted = each.pod.is_reschedulable and comes_back(each) and not is_made_anew(each)
        if is_wanted and priority_of(each) >= 0:
            by_owner[each.pod.top_owner].append(each)
        else:
            simulation.remove(each.pod.uid)
            stage.placeholders.gave_way |= dict.fromkeys([each.pod.key] * is_wanted)
    objects = stage.snapshot.catalog
    tasks = {
        name: Task(stage, name, len(pods), [_replacement(each, objects) for each in pods].__getitem__)
        for name, pods in by_owner.items()
    }

    def replace_pod(each: PodInfo) -> str | None:
        task = tasks[each.pod.top_owner]
        if _was_changed(each) and not _template_of(each, objects):
            task.unchecked["the template of a pod that may have been resized"] = None
        return task.place(len(task.placed))

    lost = list(chain.from_iterable(by_owner.values()))
    drain(simulation, lost, replace_pod, gone=[simulation.column_of[name] for name in names])
    for each in lost:
        simulation.remove(each.pod.uid)
    return list(tasks.values())


def _replacement(each: PodInfo, objects: ObjectStore) -> PodInfo:
    """The pod that its controller would create in its place."""
    spec = each.spec
    if template := _template_of(each, objects):
        spec = replacement_spec(spec, template.spec, may_be_resized=_was_changed(each))
    requests, defaulted, limits = effective_requests(spec, api.PodStatus())
    new = replace(
        each.pod,
        node="",
        started_at=float("inf"),
        requests=requests,
        defaulted_requests=defaulted,
        limits=limits,
    )
    return PodInfo.of(new, replace(each.source, spec=spec), each.objects)


def _template_of(each: PodInfo, objects: ObjectStore) -> api.Pod | None:
    return objects.template_of(each.pod.owner.controller) if each.pod.owner else None


def _was_changed(each: PodInfo) -> bool:
    return (api.parts(each.source)[0].generation or 1) > 1

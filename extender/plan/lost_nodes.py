"""Taking nodes away, and the pods that then need another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from extender.model.errors import BadInputError
from extender.model.eviction import was_created_on_node
from extender.model.node import Node
from extender.plan.workloads import Task
from extender.whatif.draining import drain
from extender.whatif.pod_info import PodInfo
from extender.whatif.whatif import WhatIf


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


def pods_on(what_if: WhatIf, names: Sequence[str]) -> list[PodInfo]:
    wanted = set(names)
    return [each for each in what_if.running if each.pod.node in wanted]


def comes_back(each: PodInfo) -> bool:
    return each.pod.owner is not None and not was_created_on_node(each.source)


def take_away(what_if: WhatIf, names: Sequence[str], is_made_anew: Callable[[PodInfo], bool]) -> list[Task]:
    """Give a task for each controller that loses pods, in the order in which kube-scheduler would take them.

    The tasks have placed as many as fit, up to the first that does not.
    """
    by_owner: defaultdict[str, list[PodInfo]] = defaultdict(list)
    for each in sorted(pods_on(what_if, names), key=lambda each: (-(each.spec.priority or 0), each.pod.key)):
        if each.pod.owner and each.pod.is_evictable and comes_back(each) and not is_made_anew(each):
            by_owner[each.pod.owner.parent].append(each)
        else:
            what_if.remove(each.pod.uid)
    tasks = {
        name: Task(what_if, name, len(pods), list(map(_replacement, pods)).__getitem__)
        for name, pods in by_owner.items()
    }
    owner_of = {each.pod.uid: name for name, pods in by_owner.items() for each in pods}

    def replace_pod(each: PodInfo) -> str | None:
        task = tasks[owner_of[each.pod.uid]]
        return task.place(task.placements.total())

    lost = list(chain.from_iterable(by_owner.values()))
    drain(what_if, lost, replace_pod, gone=[what_if.column_of[name] for name in names])
    for each in lost:
        what_if.remove(each.pod.uid)
    return list(tasks.values())


def _replacement(each: PodInfo) -> PodInfo:
    new = replace(each.pod, node="", started_at=float("inf"))
    return PodInfo.of(new, replace(each.source, spec=each.spec), each.references)

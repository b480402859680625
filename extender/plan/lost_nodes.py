"""Taking nodes away, and the pods that then need another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from extender.model.errors import BadInputError
from extender.model.eviction import was_created_on_node
from extender.model.node import Node
from extender.plan.placer import Placer
from extender.plan.workloads import Task
from extender.whatif.pod_info import Running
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


def take_away(what_if: WhatIf, names: Iterable[str]) -> list[Running]:
    """Give the pods that these nodes had, but for those that were ending, or that belong to their node."""
    gone = set(names)
    what_if.filters.is_present[[what_if.column_of[name] for name in gone]] = False
    lost = [each for each in what_if.running if each.pod.node in gone]
    for each in lost:
        what_if.remove(each.pod.uid)
    return [each for each in lost if not (each.pod.is_per_node or each.pod.terminating)]


def comes_back(each: Running) -> bool:
    return each.pod.owner is not None and not was_created_on_node(each.source)


def replacements(what_if: WhatIf, lost: Iterable[Running]) -> Iterator[Task]:
    """Give a task for each controller, in order of priority, as kube-scheduler would take their pods."""
    by_owner: defaultdict[str, list[Running]] = defaultdict(list)
    for each in sorted(lost, key=lambda each: (-(each.spec.priority or 0), each.pod.key)):
        if each.pod.owner:
            new = replace(each.pod, node="", started_at=float("inf"))
            by_owner[each.pod.owner.parent].append(
                Running(new, replace(each.source, spec=each.spec), each.references)
            )
    for name, pods in by_owner.items():
        yield Task(name, len(pods), pods.__getitem__, Placer(what_if))

"""Pods of negative priority keep room free for others. They give way, and need not fit again."""

from collections import defaultdict

import numpy as np

from extender.arrays import Flags
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import feasible
from extender.simulation.simulation import Simulation


def priority_of(each: PodInfo) -> int:
    return (each.source.spec and each.source.spec.priority) or 0


class Placeholders:
    """Nodes go by their place in order of name."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._on: defaultdict[int, list[PodInfo]] = defaultdict(list)
        for each in simulation.running:
            if priority_of(each) < 0 and each.pod.is_reschedulable:
                self._on[simulation.column_of[each.pod.node]].append(each)
        self._no_use_to: tuple[PodInfo | None, set[int]] = None, set()
        self.gave_way: dict[str, None] = {}

    def __bool__(self) -> bool:
        return any(self._on.values())

    def forget(self, each: PodInfo) -> None:
        if pods := self._on.get(self._simulation.column_of[each.pod.node]):
            pods[:] = [other for other in pods if other.pod.uid != each.pod.uid]

    def make_room(self, like: PodInfo, among: Flags | None) -> Flags | None:
        """Preempt on one node, as kube-scheduler would, and pick that node out."""
        if like.spec.preemption_policy == "Never" or like.spec.node_name:
            return None
        if self._no_use_to[0] is not like or like.constraints.is_about_other_pods:
            self._no_use_to = like, set()
        victims = {
            node: lower
            for node, pods in self._on.items()
            if (among is None or among[node]) and node not in self._no_use_to[1]
            if (lower := [each for each in pods if priority_of(each) < priority_of(like)])
        }
        for node in sorted(victims, key=lambda node: (max(map(priority_of, victims[node])), node)):
            if self._preempt(like, node, victims[node]):
                only: Flags = np.arange(len(self._simulation.column_of)) == node
                return only
            self._no_use_to[1].add(node)
        return None

    def _preempt(self, like: PodInfo, node: int, victims: list[PodInfo]) -> bool:
        """All are taken off, and then each that can stay is put back, the most important first."""
        simulation = self._simulation
        for each in victims:
            simulation.stop(each)
        helps = bool(feasible(simulation, like)[node])
        for each in sorted(victims, key=lambda each: (-priority_of(each), each.pod.key)):
            simulation.put(each.pod, each)
            if helps and not feasible(simulation, like)[node]:
                simulation.remove(each.pod.uid)
                self.forget(each)
                self.gave_way[each.pod.key] = None
        return helps

"""Preemption of pods with a negative priority, which only reserve room and need not fit again."""

from collections import defaultdict

import numpy as np

from extender.arrays import Flags
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import feasible
from extender.simulation.simulation import Simulation


def priority_of(info: PodInfo) -> int:
    return (info.source.spec and info.source.spec.priority) or 0


class PlaceholderPods:
    """The running pods of negative priority. A node is given as its column in the simulation."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._by_node: defaultdict[int, list[PodInfo]] = defaultdict(list)
        for info in simulation.running:
            if priority_of(info) < 0 and info.pod.is_reschedulable:
                self._by_node[simulation.column_of[info.pod.node]].append(info)
        self._last_preemptor: PodInfo | None = None
        self._failed_nodes: set[int] = set()
        """The nodes on which preemption did not make room for the last preemptor."""
        self.preempted: dict[str, None] = {}
        """The namespace/name of each pod that lost its node, as an ordered set."""

    def __bool__(self) -> bool:
        return any(self._by_node.values())

    def forget(self, info: PodInfo) -> None:
        if pods := self._by_node.get(self._simulation.column_of[info.pod.node]):
            pods[:] = [other for other in pods if other.pod.uid != info.pod.uid]

    def make_room(self, preemptor: PodInfo, among: Flags | None) -> Flags | None:
        """Preempt on one node, as kube-scheduler would. Returns a mask of that node, or None."""
        if preemptor.spec.preemption_policy == "Never" or preemptor.spec.node_name:
            return None
        if self._last_preemptor is not preemptor or preemptor.constraints.is_about_other_pods:
            self._last_preemptor, self._failed_nodes = preemptor, set()
        victims: dict[int, list[PodInfo]] = {}
        for node, pods in self._by_node.items():
            is_candidate = (among is None or among[node]) and node not in self._failed_nodes
            if is_candidate and (
                lower := [info for info in pods if priority_of(info) < priority_of(preemptor)]
            ):
                victims[node] = lower
        for node in sorted(victims, key=lambda node: (max(map(priority_of, victims[node])), node)):
            if self._preempt(preemptor, node, victims[node]):
                only: Flags = np.arange(len(self._simulation.column_of)) == node
                return only
            self._failed_nodes.add(node)
        return None

    def _preempt(self, preemptor: PodInfo, node: int, victims: list[PodInfo]) -> bool:
        """Remove all the victims, and then put back each that can stay, the highest priority first."""
        simulation = self._simulation
        for info in victims:
            simulation.stop(info)
        helps = bool(feasible(simulation, preemptor)[node])
        for info in sorted(victims, key=lambda info: (-priority_of(info), info.pod.key)):
            simulation.put(info.pod, info)
            if helps and not feasible(simulation, preemptor)[node]:
                simulation.remove(info.pod.uid)
                self.forget(info)
                self.preempted[info.pod.key] = None
        return helps

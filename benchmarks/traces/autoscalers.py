"""Models of Cluster Autoscaler and of Karpenter, under their default settings. None of their code runs."""

from math import ceil

import numpy as np

from benchmarks.traces.scenario import Keeps, Script
from benchmarks.traces.simulation import Model, Replica, TraceReplay
from extender.arrays import Flags, Floats, Ints

USUAL_CORES = 16
"""Nodes are counted in machines of this size, and a floor selects them."""
_TEN_MINUTES = 2


class Autoscaled(TraceReplay):
    """A node is added at once when a pod does not fit, in the zone with the fewest."""

    KEPT_BY: tuple[Keeps, ...] = ()

    def __init__(self, script: Script, model: Model) -> None:
        self._step, self._added_at = 0, 0
        self._gone_since = np.full(len(script.fleet.names), -1)
        self._suits_floor = script.fleet.allocatable[0] == 1000 * USUAL_CORES
        self._floor: list[int] = []
        """These nodes have a floor pod each, and the oldest pod comes first."""
        super().__init__(script, model)

    def _remove_nodes(self) -> None:
        raise NotImplementedError

    def _first_nodes(self) -> Flags:
        """Begin with as many nodes as the first pods would fill to 80%."""
        first = self._script.workloads[: self._script.running]
        requested = np.sum([workload.replicas * workload.requests for workload in first], axis=0)
        before_each = self._fleet.allocatable.cumsum(axis=1) - self._fleet.allocatable
        exists: Flags = (0.8 * before_each < requested[:, None]).any(axis=0)
        return exists

    def _count_nodes(self) -> float:
        return float(self._fleet.allocatable[0] @ self._exists / (1000 * USUAL_CORES))

    def _feasible(self, pod: Replica) -> Ints:
        fits = np.asarray((pod.workload.requests[:, None] <= self._fleet.allocatable).all(axis=0))
        return feasible if len(feasible := super()._feasible(pod)) else np.array([self._add_node(fits)])

    def _add_node(self, suitable: Flags) -> int:
        """A name is used again as late as may be, since a real node's never is."""
        zones = self._fleet.zones
        free = np.flatnonzero(suitable & ~self._exists & (self._pod_count == 0))
        node = int(
            free[np.lexsort([self._gone_since[free], np.bincount(zones, self._exists)[zones[free]]])[0]]
        )
        self._exists[node], self._added_at = True, self._step
        self._model.node_added(node)
        return node

    def _autoscale(self, step: int) -> None:
        self._step = step
        self._keep_floor()
        self._remove_nodes()

    def _keep_floor(self) -> None:
        """A ReplicaSet deletes its newest pod first."""
        self._floor.sort(key=lambda node: node == self._model.newest_floor_pod)
        self._model.newest_floor_pod = None
        while len(self._floor) > self._model.floor:
            self._model.floor_pod_deleted(self._floor.pop())
        while len(self._floor) < self._model.floor:
            feasible = np.flatnonzero(self._free_for_floor()).tolist() or [self._add_node(self._suits_floor)]
            self._floor.append(self._model.place_floor_pod(feasible))

    def _free_for_floor(self) -> Flags:
        free: Flags = self._exists & self._suits_floor
        free[self._floor] = False
        return free

    def _pods_on(self, node: int) -> list[Replica]:
        pods = [self._bound[number] for number in np.flatnonzero(self._homes == node)]
        return sorted(pods, key=lambda pod: -pod.workload.requests[0])

    def _room(self) -> Floats:
        """Give what is free on each node. The last row is for floor pods."""
        return np.array([*(self._fleet.allocatable - self._requested) * self._exists, self._free_for_floor()])

    def _room_without(self, node: int, room: Floats) -> Floats | None:
        """Give the room that would be left, unless a pod keeps the node or fits nowhere else."""
        pods, room = self._pods_on(node), room.copy()
        if any(pod.workload.keeps in self.KEPT_BY for pod in pods):
            return None
        room[:, node] = 0
        for requests in [
            *([*pod.workload.requests, 0] for pod in pods),
            *[[0, 0, 1]] * (node in self._floor),
        ]:
            fits = (room >= np.array(requests)[:, None]).all(axis=0)
            if not fits.any():
                return None
            room[:, fits.argmax()] -= requests
        return room

    def _remove(self, node: int) -> None:
        """Its pods go back through the scheduler."""
        self._exists[node], self._gone_since[node] = False, self._step
        if node in self._floor:
            self._floor.remove(node)
            self._model.floor_pod_deleted(node)
        for pod in self._pods_on(node):
            self._evict(pod)
        self._model.node_removed(node)
        self._take_stock()
        self._keep_floor()


class ClusterAutoscaler(Autoscaled):
    """It marks a node that is at most half requested and whose pods fit elsewhere.

    It removes one that has been marked for 10 minutes, if it has added no node in that time.
    """

    KEPT_BY = (Keeps.EMPTY_DIR, Keeps.NOT_SAFE_TO_EVICT, Keeps.STRICT_BUDGET)

    def __init__(self, script: Script, model: Model) -> None:
        self._marked_at: dict[int, int] = {}
        super().__init__(script, model)

    def _remove_nodes(self) -> None:
        fullness = (self._requested / self._fleet.allocatable).max(axis=0)
        candidates = np.flatnonzero(self._exists & (fullness <= 0.5)).tolist()
        room, before, self._marked_at = self._room(), self._marked_at, {}
        for node in sorted(candidates, key=lambda node: (node not in before, fullness[node])):
            if (left := self._room_without(node, room)) is not None:
                room, self._marked_at[node] = left, before.get(node, self._step)
        self._model.marked(set(self._marked_at))
        for node, marked_at in list(self._marked_at.items()):
            is_due = self._step - max(marked_at, self._added_at) >= _TEN_MINUTES
            is_low = (self._requested[:, node] <= 0.5 * self._fleet.allocatable[:, node]).all()
            if is_due and is_low and self._room_without(node, self._room()) is not None:
                del self._marked_at[node]
                self._remove(node)


class Karpenter(Autoscaled):
    """It removes any node whose pods fit elsewhere, those with the fewest first, up to a tenth in a step."""

    KEPT_BY = (Keeps.DO_NOT_DISRUPT, Keeps.STRICT_BUDGET)

    def _remove_nodes(self) -> None:
        nodes = np.flatnonzero(self._exists)
        budget = ceil(len(nodes) / 10)
        for node in nodes[self._pod_count[nodes].argsort(kind="stable")].tolist():
            room = self._room()
            # Most nodes are ruled out by the totals alone.
            has_room = (room[:-1].sum(axis=1) >= self._fleet.allocatable[:, node]).all()
            if budget and has_room and self._room_without(node, room) is not None:
                budget -= 1
                self._remove(node)

"""Models of Cluster Autoscaler and of Karpenter, under their default settings. None of their code runs."""

from math import ceil

import numpy as np

from benchmarks.traces.scenario import BlockerKind, Script
from benchmarks.traces.simulation import Replica, SchedulerModel, TraceReplay
from extender.arrays import Flags, Floats, Ints

USUAL_CORES = 16
"""Node counts are in machines of this size, and floor pods run only on such machines."""
_STEPS_IN_TEN_MINUTES = 2


class AutoscaledReplay(TraceReplay):
    """A replay with a node autoscaler. Each subclass has its own rule for removing nodes.

    When a pod does not fit, a node is added at once, in the zone with the fewest.
    """

    BLOCKED_BY: tuple[BlockerKind, ...] = ()

    def __init__(self, script: Script, model: SchedulerModel) -> None:
        self._step, self._added_at = 0, 0
        self._gone_since = np.full(len(script.fleet.names), -1)
        self._suits_floor = script.fleet.allocatable[0] == 1000 * USUAL_CORES
        self._floor_nodes: list[int] = []
        """The nodes that have a floor pod, with the oldest pod's node first."""
        super().__init__(script, model)

    def _remove_nodes(self) -> None:
        raise NotImplementedError

    def _first_nodes(self) -> Flags:
        first = self._script.workloads[: self._script.running]
        return self._nodes_for(np.sum([workload.replicas * workload.requests for workload in first], axis=0))

    def _nodes_for(self, requested: Floats) -> Flags:
        """The nodes of a new pool: as many as these millicores and bytes would fill to 80%."""
        allocatable_before = self._fleet.allocatable.cumsum(axis=1) - self._fleet.allocatable
        exists: Flags = (0.8 * allocatable_before < requested[:, None]).any(axis=0)
        return exists

    def _count_nodes(self) -> float:
        return float(self._fleet.allocatable[0] @ self._exists / (1000 * USUAL_CORES))

    def _feasible(self, pod: Replica) -> Ints:
        fits = np.asarray((pod.workload.requests[:, None] <= self._fleet.allocatable).all(axis=0))
        feasible = super()._feasible(pod)
        return feasible if len(feasible) else np.array([self._add_node(fits)])

    def _add_node(self, suitable: Flags) -> int:
        """Add a suitable node. The longest unused name is taken, since real node names are never reused."""
        zones = self._fleet.zones
        free = np.flatnonzero(suitable & ~self._exists & (self._pod_count == 0))
        nodes_in_zone = np.bincount(zones, self._exists)
        order = np.lexsort([self._gone_since[free], nodes_in_zone[zones[free]]])
        node = int(free[order[0]])
        self._exists[node], self._added_at = True, self._step
        self._model.node_added(node)
        return node

    def _autoscale(self, step: int) -> None:
        self._step = step
        self._reconcile_floor()
        self._remove_nodes()

    def _reconcile_floor(self) -> None:
        """Create or delete floor pods to reach the wanted number. A ReplicaSet deletes its newest first."""
        self._floor_nodes.sort(key=lambda node: node == self._model.newest_floor_pod)
        self._model.newest_floor_pod = None
        while len(self._floor_nodes) > self._model.floor:
            self._model.floor_pod_deleted(self._floor_nodes.pop())
        while len(self._floor_nodes) < self._model.floor:
            feasible = np.flatnonzero(self._free_for_floor()).tolist() or [self._add_node(self._suits_floor)]
            self._floor_nodes.append(self._model.place_floor_pod(feasible))

    def _free_for_floor(self) -> Flags:
        free: Flags = self._exists & self._suits_floor
        free[self._floor_nodes] = False
        return free

    def _pods_on(self, node: int) -> list[Replica]:
        pods = [self._bound[number] for number in np.flatnonzero(self._node_of_pod == node).tolist()]
        return sorted(pods, key=lambda pod: -pod.workload.requests[0])

    def _room(self) -> Floats:
        """What is free on each node, with rows for millicores, bytes and slots for floor pods."""
        return np.array([*(self._fleet.allocatable - self._requested) * self._exists, self._free_for_floor()])

    def _room_without(self, node: int, room: Floats) -> Floats | None:
        """The room left once a node's pods have moved, or None if one blocks removal or fits nowhere."""
        pods = self._pods_on(node)
        if any(pod.workload.blocker in self.BLOCKED_BY for pod in pods):
            return None
        # Most pods fit on one of the first nodes, which a loop over lists finds sooner than numpy does.
        nodes = [other for other in np.flatnonzero(self._exists).tolist() if other != node]
        room_by_node = room.T[nodes].tolist()
        to_place = [[*pod.workload.requests.tolist(), 0] for pod in pods]
        if node in self._floor_nodes:
            to_place.append([0, 0, 1])
        for cpu, memory, slots in to_place:
            for free in room_by_node:
                if free[0] >= cpu and free[1] >= memory and free[2] >= slots:
                    free[:] = free[0] - cpu, free[1] - memory, free[2] - slots
                    break
            else:
                return None
        left = np.zeros_like(room)
        left.T[nodes] = np.reshape(room_by_node, (-1, len(room)))
        return left

    def _remove(self, node: int) -> None:
        """Remove a node, and send its pods back through the scheduler."""
        self._exists[node], self._gone_since[node] = False, self._step
        if node in self._floor_nodes:
            self._floor_nodes.remove(node)
            self._model.floor_pod_deleted(node)
        for pod in self._pods_on(node):
            self._evict(pod)
        self._model.node_removed(node)
        self._index_bound_pods()
        self._reconcile_floor()


class ClusterAutoscaler(AutoscaledReplay):
    """Cluster Autoscaler, which taints a node that is at most half requested and whose pods fit elsewhere.

    It removes a node that has been tainted for 10 minutes, if it has added none in that time.
    """

    BLOCKED_BY = (BlockerKind.EMPTY_DIR, BlockerKind.NOT_SAFE_TO_EVICT, BlockerKind.STRICT_BUDGET)

    def __init__(self, script: Script, model: SchedulerModel) -> None:
        self._marked_at: dict[int, int] = {}
        super().__init__(script, model)

    def _remove_nodes(self) -> None:
        fullness = (self._requested / self._fleet.allocatable).max(axis=0)
        candidates = np.flatnonzero(self._exists & (fullness <= 0.5)).tolist()
        room, before, self._marked_at = self._room(), self._marked_at, {}
        for node in sorted(candidates, key=lambda node: (node not in before, fullness[node])):
            left = self._room_without(node, room)
            if left is not None:
                room, self._marked_at[node] = left, before.get(node, self._step)
        self._model.marked(set(self._marked_at))
        for node, marked_at in list(self._marked_at.items()):
            is_due = self._step - max(marked_at, self._added_at) >= _STEPS_IN_TEN_MINUTES
            is_low = (self._requested[:, node] <= 0.5 * self._fleet.allocatable[:, node]).all()
            if is_due and is_low and self._room_without(node, self._room()) is not None:
                del self._marked_at[node]
                self._remove(node)


class Karpenter(AutoscaledReplay):
    """Karpenter, which removes any node whose pods fit elsewhere.

    Nodes with the fewest pods go first, and up to a tenth of the nodes go in one step.
    """

    BLOCKED_BY = (BlockerKind.DO_NOT_DISRUPT, BlockerKind.STRICT_BUDGET)

    def _remove_nodes(self) -> None:
        nodes = np.flatnonzero(self._exists)
        budget = ceil(len(nodes) / 10)
        room, has_room = self._room(), self._is_within_total_room()
        for node in nodes[self._pod_count[nodes].argsort(kind="stable")].tolist():
            if budget and has_room[node] and self._room_without(node, room) is not None:
                budget -= 1
                self._remove(node)
                room, has_room = self._room(), self._is_within_total_room()

    def _is_within_total_room(self) -> Flags:
        """By node, whether the pool has as much free as the node's size. This alone rules out most nodes."""
        total = self._room()[:-1].sum(axis=1, keepdims=True)
        return np.asarray((self._fleet.allocatable <= total).all(axis=0))

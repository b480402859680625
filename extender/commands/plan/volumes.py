"""Checks on a plan's volumes that kube-scheduler's filters do not make."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from extender.model.constraints.storage import Storage
from extender.model.node import HOSTNAME, ZONE
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import room_for
from extender.simulation.simulation import Simulation

# The smallest usual machines can attach this many, so fewer need no known limit.
_FEW_VOLUMES = 4


class Mounts:
    """Which nodes mount each claim that only one node, or one pod, can mount at a time."""

    def __init__(self, simulation: Simulation, storage: Storage) -> None:
        self._simulation, self._storage = simulation, storage
        self._users: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """The number of pods, indexed by claim and then by node."""
        for info in simulation.running:
            if info.spec.volumes and not info.pod.terminating:
                self.add(info)

    def add(self, info: PodInfo) -> None:
        for key in info.constraints.volumes.exclusive:
            self._users[key][info.pod.node] += 1

    def remove(self, info: PodInfo) -> None:
        for key in info.constraints.volumes.exclusive:
            self._users[key] -= Counter([info.pod.node])

    def unchecked_for(self, placed: PodInfo) -> Iterator[str]:
        """What may keep a pod that has been placed from mounting its volumes."""
        volumes, node = placed.constraints.volumes, placed.pod.node
        # kube-scheduler does not keep such pods together, and one on a second node would never start.
        for key, is_for_one_pod in volumes.exclusive.items():
            if len(self._users[key]) > 1 or (is_for_one_pod and self._users[key].total() > 1):
                yield f"the claim {key}, which one {'pod' if is_for_one_pod else 'node'} at a time can mount"
        for driver in {attachment.driver for attachment in volumes.attachments}:
            if not (self._storage.knows_limits or node in self._storage.limits.get(driver, ())):
                column = self._simulation.column_of[node]
                if self._simulation.filters.placed_constraints.attached(driver)[column] > _FEW_VOLUMES:
                    yield f"each node's limit on volumes of {driver}"


def fits_in_any_zone(simulation: Simulation, new_pod: PodInfo, placements: Counter[str]) -> bool:
    """Whether all the pods fit in each zone that an Immediate StorageClass might pick for their volumes."""
    filters, constraints = simulation.filters, new_pod.constraints
    zones = simulation.cache.domains(ZONE, filters.all_nodes)
    possible = np.unique(zones[filters.is_present & filters.within_reach(constraints.volumes.node_selectors)])
    if len(possible) < 2:
        return True
    if (
        constraints.affinity
        or constraints.spreading
        or any(term.topology_key != HOSTNAME for term in constraints.anti_affinity)
    ):
        return False
    max_per_node = 1 if constraints.anti_affinity or constraints.ports else placements.total()
    room = np.minimum.reduce(list(room_for(simulation, new_pod.pod, max_per_node).values()))
    room = room * filters.allowed(new_pod.pod, constraints)
    for node, count in placements.items():
        room[simulation.column_of[node]] += count
    return bool((np.bincount(zones, room)[possible] >= placements.total()).all())

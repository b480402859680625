"""What kube-scheduler's filters do not settle about a plan's volumes."""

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
    def __init__(self, simulation: Simulation, storage: Storage) -> None:
        self._simulation, self._storage = simulation, storage
        self._users: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each claim, this counts the pods that have it, by their node."""
        for each in simulation.running:
            if each.spec.volumes and not each.pod.terminating:
                self.add(each)

    def add(self, each: PodInfo) -> None:
        for key in each.constraints.volumes.exclusive:
            self._users[key][each.pod.node] += 1

    def remove(self, each: PodInfo) -> None:
        for key in each.constraints.volumes.exclusive:
            self._users[key] -= Counter([each.pod.node])

    def doubts_about(self, placed: PodInfo) -> Iterator[str]:
        volumes, node = placed.constraints.volumes, placed.pod.node
        # kube-scheduler does not keep such pods together, and the one that is apart would never start.
        for key, is_for_one_pod in volumes.exclusive.items():
            if len(self._users[key]) > 1 or (is_for_one_pod and self._users[key].total() > 1):
                yield f"the claim {key}, which one {'pod' if is_for_one_pod else 'node'} at a time can mount"
        for driver in {each.driver for each in volumes.attachments}:
            if not (self._storage.knows_limits or node in self._storage.limits.get(driver, ())):
                column = self._simulation.column_of[node]
                if self._simulation.filters.residents.attached(driver)[column] > _FEW_VOLUMES:
                    yield f"each node's limit on volumes of {driver}"


def fits_in_any_zone(simulation: Simulation, like: PodInfo, placements: Counter[str]) -> bool:
    """A class that binds at once picks the volume's zone with no regard for the pod, and may pick any."""
    filters, constraints = simulation.filters, like.constraints
    zones = simulation.cache.domains(ZONE, filters.everywhere)
    possible = np.unique(zones[filters.is_present & filters.within_reach(constraints.volumes.reach)])
    if len(possible) < 2:
        return True
    if (
        constraints.affinity
        or constraints.spreading
        or any(t.topology_key != HOSTNAME for t in constraints.anti_affinity)
    ):
        return False
    most = 1 if constraints.anti_affinity or constraints.ports else placements.total()
    room = np.minimum.reduce(list(room_for(simulation, like.pod, most).values())) * filters.allowed(
        like.pod, constraints
    )
    for node, count in placements.items():
        room[simulation.column_of[node]] += count
    return bool((np.bincount(zones, room)[possible] >= placements.total()).all())

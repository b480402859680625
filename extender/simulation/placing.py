"""Simulates scheduling one pod. Every command places pods through here, so they cannot disagree."""

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Ints
from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.choice import rank_nodes
from extender.scheduler.pinning.allocation import PinningRefusal
from extender.scheduler.pinning.allocation import capacity as pinned_capacity
from extender.scheduler.pod_info import PodInfo
from extender.simulation.simulation import Simulation


def place(
    simulation: Simulation, info: PodInfo, uid: str | None = None, among: Flags | None = None
) -> str | None:
    """Put the pod on the node that it would get, and return that node, or None if there is none.

    With `uid`, a new copy of the pod is placed. `among` limits the nodes.
    """
    node = destination(simulation, info, among)
    if node is None:
        return None
    pod = replace(info.pod, node=node)
    if uid:
        pod = replace(pod, uid=uid, key=uid, cores=None)
    if PIN_CPU in pod.requests:
        cores = simulation.cores.cores_for(pod, node)
        if not isinstance(cores, PinningRefusal):
            pod = replace(pod, cores=cores)
    simulation.put(pod, info)
    return node


def destination(simulation: Simulation, info: PodInfo, among: Flags | None = None) -> str | None:
    """The node that `/select` would give the pod. The pod is not put there."""
    nodes = feasible(simulation, info)
    candidates = simulation.filters.all_nodes.where(
        simulation.sample_nodes(nodes if among is None else nodes & among)
    )
    if len(candidates) < 2:
        return candidates.name(0) if len(candidates) else None
    _, ranking = rank_nodes(simulation.cache, simulation.policy, info.pod, info.preferences, candidates)
    return ranking.candidates.feasible.name(ranking.winner)


def feasible(simulation: Simulation, info: PodInfo) -> Flags:
    """The nodes that pass kube-scheduler's filters for the pod."""
    pod, filters = info.pod, simulation.filters
    if PIN_CPU in pod.requests:
        has_room = np.minimum.reduce(list(room_for(simulation, pod, 1).values())) > 0
    else:
        has_room = simulation.cache.fits(pod.requests, filters.all_nodes)
    passing: Flags = filters.allowed(pod, info.constraints) & has_room
    return passing


def room_for(simulation: Simulation, pod: Pod, enough: int) -> dict[str, Ints]:
    """For each resource, how many such pods each node has room for, counting up to `enough`."""
    requests, all_nodes = pod.requests, simulation.filters.all_nodes
    room = {
        resource: np.minimum(fits, enough).astype(np.intp)
        for resource, fits in simulation.cache.times_it_fits(requests, all_nodes).items()
        if resource != PIN_CPU
    }
    if PIN_CPU in requests:
        max_shared, at_most = simulation.policy.max_shared_cores, np.minimum.reduce(list(room.values())) + 1
        free_cores = (simulation.cores.free(name) or [] for name in all_nodes.names())
        fits = [
            pinned_capacity(free, requests.get(CPU, 0), max_shared, most)
            for free, most in zip(free_cores, at_most, strict=True)
        ]
        room[PIN_CPU] = np.array(fits, np.intp)
    return room

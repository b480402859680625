"""Placing one pod on paper. Every planner comes through here, so they cannot disagree."""

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Ints
from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.choice import rank_nodes
from extender.scheduler.pinning.allocation import Refusal
from extender.scheduler.pinning.allocation import capacity as pinned_capacity
from extender.scheduler.pod_info import PodInfo
from extender.simulation.simulation import Simulation


def place(
    simulation: Simulation, info: PodInfo, uid: str | None = None, among: Flags | None = None
) -> str | None:
    """Book the pod on the node that it would get, and name that node. With `uid`, it is a new pod like it."""
    node = destination(simulation, info, among)
    if node is None:
        return None
    pod = replace(info.pod, node=node)
    if uid:
        pod = replace(pod, uid=uid, key=uid, cores=None)
    if PIN_CPU in pod.requests and not isinstance(given := simulation.cores.cores_for(pod, node), Refusal):
        pod = replace(pod, cores=given)
    simulation.put(pod, info)
    return node


def destination(simulation: Simulation, info: PodInfo, among: Flags | None = None) -> str | None:
    """Name the node that `/select` would give the pod, without booking it there."""
    nodes = feasible(simulation, info)
    offer = simulation.filters.everywhere.where(simulation.offered(nodes if among is None else nodes & among))
    if len(offer) < 2:
        return offer.name(0) if len(offer) else None
    _, ranking = rank_nodes(simulation.cache, simulation.policy, info.pod, info.preferences, offer)
    return ranking.candidates.offer.name(ranking.winner)


def feasible(simulation: Simulation, info: PodInfo) -> Flags:
    """Pick out the nodes that pass kube-scheduler's filters for this pod."""
    pod, filters = info.pod, simulation.filters
    if PIN_CPU in pod.requests:
        has_room = np.minimum.reduce(list(room_for(simulation, pod, 1).values())) > 0
    else:
        has_room = simulation.cache.fits(pod.requests, filters.everywhere)
    passing: Flags = filters.allowed(pod, info.constraints) & has_room
    return passing


def room_for(simulation: Simulation, pod: Pod, enough: int) -> dict[str, Ints]:
    """For each resource, say how many such pods each node has room for, up to enough."""
    requests, everywhere = pod.requests, simulation.filters.everywhere
    room = {
        resource: np.minimum(fits, enough).astype(np.intp)
        for resource, fits in simulation.cache.room(requests, everywhere).items()
        if resource != PIN_CPU
    }
    if PIN_CPU in requests:
        cap, at_most = simulation.policy.max_shared_cores, np.minimum.reduce(list(room.values())) + 1
        frees = (simulation.cores.free(name) or [] for name in everywhere.names())
        fits = [pinned_capacity(f, requests.get(CPU, 0), cap, n) for f, n in zip(frees, at_most, strict=True)]
        room[PIN_CPU] = np.array(fits, np.intp)
    return room

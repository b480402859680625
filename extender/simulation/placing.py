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
from extender.simulation.simulation import WhatIf


def place(what_if: WhatIf, info: PodInfo, uid: str | None = None, among: Flags | None = None) -> str | None:
    """Book the pod on the node that it would get, and name that node. With `uid`, it is a new pod like it."""
    node = destination(what_if, info, among)
    if node is None:
        return None
    pod = replace(info.pod, node=node)
    if uid:
        pod = replace(pod, uid=uid, key=uid, cores=None)
    if PIN_CPU in pod.requests and not isinstance(given := what_if.cores.cores_for(pod, node), Refusal):
        pod = replace(pod, cores=given)
    what_if.put(pod, info)
    return node


def destination(what_if: WhatIf, info: PodInfo, among: Flags | None = None) -> str | None:
    """Name the node that `/select` would give the pod, without booking it there."""
    nodes = feasible(what_if, info)
    offer = what_if.filters.everywhere.where(what_if.offered(nodes if among is None else nodes & among))
    if len(offer) < 2:
        return offer.name(0) if len(offer) else None
    _, ranking = rank_nodes(what_if.ledger, what_if.policy, info.pod, info.preferences, offer)
    return ranking.candidates.offer.name(ranking.winner)


def feasible(what_if: WhatIf, info: PodInfo) -> Flags:
    """Pick out the nodes that pass kube-scheduler's filters for this pod."""
    pod, filters = info.pod, what_if.filters
    if PIN_CPU in pod.requests:
        has_room = np.minimum.reduce(list(room_for(what_if, pod, 1).values())) > 0
    else:
        has_room = what_if.ledger.fits(pod.requests, filters.everywhere)
    passing: Flags = filters.allowed(pod, info.constraints) & has_room
    return passing


def room_for(what_if: WhatIf, pod: Pod, enough: int) -> dict[str, Ints]:
    """For each resource, say how many such pods each node has room for, up to enough."""
    requests, everywhere = pod.requests, what_if.filters.everywhere
    room = {
        resource: np.minimum(fits, enough).astype(np.intp)
        for resource, fits in what_if.ledger.room(requests, everywhere).items()
        if resource != PIN_CPU
    }
    if PIN_CPU in requests:
        cap, at_most = what_if.policy.max_shared_cores, np.minimum.reduce(list(room.values())) + 1
        frees = (what_if.cores.free(name) or [] for name in everywhere.names())
        fits = [pinned_capacity(f, requests.get(CPU, 0), cap, n) for f, n in zip(frees, at_most, strict=True)]
        room[PIN_CPU] = np.array(fits, np.intp)
    return room

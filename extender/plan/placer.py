"""Placing one workload's pods in a what-if, and saying what stopped them if they do not all fit."""

from collections import Counter
from itertools import count

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Ints
from extender.model.core_annotations import PIN_CPU
from extender.model.quantity import CPU, PODS
from extender.pinning.allocation import Refusal
from extender.pinning.allocation import capacity as pinned_capacity
from extender.pinning.book import CoreBook
from extender.results import Result
from extender.whatif.pod_info import Running
from extender.whatif.whatif import WhatIf

_serial = count()


class Shortfall(Result):
    workload: str
    needed: int
    fit: int
    ran_out: dict[str, int]
    """For each resource, on how many nodes it is what keeps one more replica out."""
    ruled_out: dict[str, int]
    """For each constraint, how many nodes it rules out."""
    missing: dict[str, int]
    """What the replicas that do not fit request of the resources that ran out."""
    nodes: tuple[str, ...] = ()
    """For a DaemonSet, these are the nodes that cannot take its pod."""
    while_rolling: bool = False
    """The rollout would stall there, since it may stop no more old pods until a new one runs."""


class Placer:
    def __init__(self, what_if: WhatIf) -> None:
        self._what_if, self._everywhere = what_if, what_if.filters.everywhere
        self._cores = CoreBook(what_if.ledger, what_if.policy.max_shared_cores)
        self.placements: Counter[str] = Counter()

    def place(self, like: Running, among: Flags | None = None) -> bool:
        """Book one such pod on the node that it would get, if there is any."""
        what_if, pod = self._what_if, like.pod
        if PIN_CPU in pod.requests:
            feasible = what_if.filters.allowed(pod, like.constraints) & (self.capacity(like, 1) > 0)
        else:
            feasible = what_if.feasible(pod, like)
        offer = self._everywhere.where(feasible if among is None else feasible & among)
        if not len(offer):
            return False
        node, uid = (
            offer.name(0) if len(offer) == 1 else what_if.choose(pod, like.preferences, offer),
            f"planned-{next(_serial)}",
        )
        pod = replace(pod, uid=uid, key=uid, node=node, cores=None)
        if PIN_CPU in pod.requests and not isinstance(given := self._cores.cores_for(pod, node), Refusal):
            pod = replace(pod, cores=given)
        what_if.put(pod, like)
        self.placements[node] += 1
        return True

    def capacity(self, like: Running, enough: int) -> Ints:
        """Say how many such pods each node has room for, up to enough."""
        capacity: Ints = np.minimum.reduce(list(self._room(like, enough).values()))
        return capacity

    def shortfall(
        self, name: str, like: Running, needed: int, fit: int, among: Flags | None = None
    ) -> Shortfall:
        """Each node is counted under the first constraint that rules it out, or else under what it lacks."""
        filters, ruled_out = self._what_if.filters, Counter[str]()
        left = filters.is_present & (True if among is None else among)
        for constraint, nodes in filters.refusals(like.pod, like.constraints):
            ruled_out[constraint] += int((left & nodes).sum())
            left = left & ~nodes
        room = self._room(like, needed)
        least = np.minimum.reduce(list(room.values()))
        ran_out = +Counter({resource: int((fits == least)[left].sum()) for resource, fits in room.items()})
        each = {**like.pod.requests, PIN_CPU: like.pod.requests.get(CPU, 0), PODS: 1}
        missing = {resource: (needed - fit) * each[resource] for resource in ran_out}
        return Shortfall(
            name, needed, fit, dict(ran_out.most_common()), dict((+ruled_out).most_common()), missing
        )

    def _room(self, like: Running, enough: int) -> dict[str, Ints]:
        requests = like.pod.requests
        room = {
            resource: np.minimum(fits, enough).astype(np.intp)
            for resource, fits in self._what_if.ledger.room(requests, self._everywhere).items()
            if resource != PIN_CPU
        }
        if PIN_CPU in requests:
            cap, at_most = self._what_if.policy.max_shared_cores, np.minimum.reduce(list(room.values())) + 1
            frees = (self._cores.free(name) or [] for name in self._everywhere.names())
            fits = [
                pinned_capacity(f, requests.get(CPU, 0), cap, n) for f, n in zip(frees, at_most, strict=True)
            ]
            room[PIN_CPU] = np.array(fits, np.intp)
        return room

"""What stopped a workload's pods, if they do not all fit."""

from collections import Counter

import numpy as np

from extender.arrays import Flags
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, PODS
from extender.results import Result
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import room_for
from extender.simulation.simulation import Simulation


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
    refused: str | None = None
    """This says why the API server would not create the next pod, whatever room the nodes have."""


def shortfall_of(
    simulation: Simulation, name: str, like: PodInfo, needed: int, fit: int, among: Flags | None = None
) -> Shortfall:
    """Each node is counted under the first constraint that rules it out, or else under what it lacks."""
    filters, ruled_out = simulation.filters, Counter[str]()
    left = filters.is_present & (True if among is None else among)
    for constraint, nodes in filters.refusals(like.pod, like.constraints):
        ruled_out[constraint] += int((left & nodes).sum())
        left = left & ~nodes
    room = room_for(simulation, like.pod, needed)
    least = np.minimum.reduce(list(room.values()))
    ran_out = +Counter({resource: int((fits == least)[left].sum()) for resource, fits in room.items()})
    each = {**like.pod.requests, PIN_CPU: like.pod.requests.get(CPU, 0), PODS: 1}
    missing = {resource: (needed - fit) * each[resource] for resource in ran_out}
    return Shortfall(
        name, needed, fit, dict(ran_out.most_common()), dict((+ruled_out).most_common()), missing
    )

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
    """A workload that does not fit, and why."""

    workload: str
    needed: int
    fit: int
    ran_out: dict[str, int]
    """For each resource, on how many nodes it is what keeps one more replica out."""
    ruled_out: dict[str, int]
    """For each constraint, how many nodes it rules out."""
    missing: dict[str, int]
    """What the replicas that do not fit request of the resources that ran out, in millicores or bytes."""
    nodes: tuple[str, ...] = ()
    """For a DaemonSet, the nodes that cannot take its pod."""
    while_rolling: bool = False
    """Whether the rollout would stall, since it may stop no more old pods until a new one runs."""
    refused: str | None = None
    """Why the API server would not create the next pod, whatever room the nodes have."""


def shortfall_of(
    simulation: Simulation, name: str, new_pod: PodInfo, needed: int, fit: int, among: Flags | None = None
) -> Shortfall:
    """Each node is counted under the first constraint that rules it out, or else under what it lacks."""
    filters, ruled_out = simulation.filters, Counter[str]()
    allowed = filters.is_present if among is None else filters.is_present & among
    for constraint, nodes in filters.refusals(new_pod.pod, new_pod.constraints):
        ruled_out[constraint] += int((allowed & nodes).sum())
        allowed = allowed & ~nodes
    room = room_for(simulation, new_pod.pod, needed)
    least = np.minimum.reduce(list(room.values()))
    ran_out = +Counter({resource: int((fits == least)[allowed].sum()) for resource, fits in room.items()})
    per_pod = {**new_pod.pod.requests, PIN_CPU: new_pod.pod.requests.get(CPU, 0), PODS: 1}
    missing = {resource: (needed - fit) * per_pod[resource] for resource in ran_out}
    return Shortfall(
        name, needed, fit, dict(ran_out.most_common()), dict((+ruled_out).most_common()), missing
    )

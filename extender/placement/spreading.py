"""Keeping a controller's replicas apart, with regard to the size of nodes and zones."""

from collections.abc import Sequence

import numpy as np

from extender.model.wishes import Apart
from extender.placement.candidates import Flags, Floats, Key, Replicas

# A node may take this many times its share of the replicas, which leaves the load some say.
NODE_SLACK = 2


def kept_apart(replicas: Replicas, wishes: Sequence[Apart]) -> list[Key]:
    """The fewest replicas in each domain that the pod names."""
    keys: list[Key] = []
    for wish in wishes:
        domain, counts = replicas.in_domain[wish.topology_key]
        keys.append(np.where(domain == 0, replicas.total if wish.needs_label else 0, counts))
    return keys


def survives_a_failure(replicas: Replicas) -> list[Key]:
    """A zone with no replica. Then, for the second replica, any node but the first one's."""
    return [replicas.in_zone > 0, (replicas.on_node > 0) & (replicas.total == 2)]


def in_proportion(replicas: Replicas, cpu: Floats, finalists: Flags) -> list[Key]:
    """Zones within ceil(share × replicas), then nodes within ceil(2 × share × replicas).

    Shares are of the finalists' CPU. One more replica passes ceil(x) just when there are x or more
    already, so multiplying out leaves no rounding.
    """
    finalist_cpu = cpu * finalists
    total_cpu = finalist_cpu.sum()
    zone_cpu = np.bincount(replicas.zone, weights=finalist_cpu)[replicas.zone]
    return [
        replicas.in_zone * total_cpu >= zone_cpu * replicas.total,
        replicas.on_node * total_cpu >= NODE_SLACK * cpu * replicas.total,
    ]

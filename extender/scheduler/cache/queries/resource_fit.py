"""Whether a pod's requests fit beside the bound pods of each node. Held pods do not count."""

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.quantity import Amounts
from extender.scheduler.cache.indexes.resource_sums import COMMON_RESOURCES
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes


def times_it_fits(nodes: NodeTable, requests: Amounts, feasible: FeasibleNodes) -> dict[str, Floats]:
    """By resource: how many times the request fits on each node."""
    unrequested = _unrequested(nodes, tuple(requests), feasible)
    return {
        resource: np.maximum(left // float(requests[resource]), 0)
        for resource, left in zip(requests, unrequested, strict=True)
    }


def fits(nodes: NodeTable, requests: Amounts, feasible: FeasibleNodes) -> Flags:
    """Whether all the requests fit, for each node."""
    resources = tuple(dict.fromkeys([*COMMON_RESOURCES, *requests]))
    # A resource that is not requested is not checked, even where the node is over its allocatable.
    needed = np.array([[requests.get(resource) or -np.inf] for resource in resources], float)
    has_room: Flags = np.logical_and.reduce(_unrequested(nodes, resources, feasible) >= needed)
    return has_room


def shortages(nodes: NodeTable, requests: Amounts, feasible: FeasibleNodes) -> dict[str, list[str]]:
    """The insufficient resources of each known node. A resource that no node advertises is ignored."""
    insufficient: dict[str, list[str]] = {}
    for resource, times in times_it_fits(nodes, requests, feasible).items():
        if resource in nodes.allocatable.total:
            is_short = nodes.is_known[feasible.columns] & (times == 0)
            for name in feasible.names(np.flatnonzero(is_short)):
                insufficient.setdefault(name, []).append(resource)
    return insufficient


def _unrequested(nodes: NodeTable, resources: tuple[str, ...], feasible: FeasibleNodes) -> Floats:
    """Allocatable less the bound pods' requests. Shape (resources, feasible nodes)."""
    allocatable = nodes.table(nodes.allocatable, resources, feasible.columns)
    return allocatable - nodes.table(nodes.bound_requests, resources, feasible.columns)

"""Whether a pod's requests fit beside the bound pods of each node."""

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.quantity import Amounts
from extender.scheduler.cache.indexes.tally import USUAL
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes


def times_it_fits(nodes: NodeTable, requests: Amounts, offer: FeasibleNodes) -> dict[str, Floats]:
    free = _free(nodes, tuple(requests), offer)
    return {r: np.maximum(left // float(requests[r]), 0) for r, left in zip(requests, free, strict=True)}


def fits(nodes: NodeTable, requests: Amounts, offer: FeasibleNodes) -> Flags:
    resources = tuple(dict.fromkeys([*USUAL, *requests]))
    # A resource that is not requested is not checked, even where the node is over its allocatable.
    wanted = np.array([[requests.get(resource) or -np.inf] for resource in resources], float)
    fitting: Flags = np.logical_and.reduce(_free(nodes, resources, offer) >= wanted)
    return fitting


def shortages(nodes: NodeTable, requests: Amounts, offer: FeasibleNodes) -> dict[str, list[str]]:
    """For each known node without room for the pod, give the resources that it lacks and some node has."""
    short: dict[str, list[str]] = {}
    for resource, times in times_it_fits(nodes, requests, offer).items():
        if resource in nodes.allocatable.total:
            for name in offer.names(np.flatnonzero(nodes.is_known[offer.columns] & (times == 0))):
                short.setdefault(name, []).append(resource)
    return short


def _free(nodes: NodeTable, resources: tuple[str, ...], offer: FeasibleNodes) -> Floats:
    allocatable = nodes.table(nodes.allocatable, resources, offer.columns)
    return allocatable - nodes.table(nodes.bound_requests, resources, offer.columns)

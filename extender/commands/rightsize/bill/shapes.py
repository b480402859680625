"""The shapes of node that a pool could run on, and what each costs beside the pool's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log2
from statistics import fmean
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats
from extender.commands.rightsize.bill.totals import MEASURED_ROWS, Demand, NodeSize, PoolTotals
from extender.commands.rightsize.results import NodeRequirement
from extender.model.errors import BadInputError
from extender.model.node import INSTANCE_TYPE
from extender.model.quantity import LARGEST_AMOUNT
from extender.simulation.backtest.prices import HOURS_A_MONTH

_GIB = 2**30
# The large clouds charge about as much for a core as for this much memory.
_GIB_THAT_COST_A_CORE = 8
_FAMILIES = {2: "compute-optimized", 4: "general-purpose", 8: "memory-optimized"}
"""By GiB a core."""
_KARPENTER_FAMILIES = {
    "karpenter.k8s.aws/instance-category": {2: "c", 4: "m", 8: "r"},
    "karpenter.azure.com/sku-family": {2: "F", 4: "D", 8: "E"},
}


@dataclass(frozen=True)
class NodeType:
    """A kind of node that the user could buy. A value that is not above zero raises BadInputError."""

    name: str
    cores: float
    memory: int
    """In bytes."""
    price: float
    """Hourly."""

    def __post_init__(self) -> None:
        if not all(0 < amount <= LARGEST_AMOUNT for amount in (self.cores, self.memory, self.price)):
            raise BadInputError(f"the cores, memory and price of the node type {self.name!r} must be above 0")

    @property
    def capacity(self) -> Floats:
        return np.array([1000 * self.cores, self.memory], float)


class Shape(NamedTuple):
    """A node to compare with a pool's own."""

    size: NodeSize
    relative_price: float
    """As a multiple of the price of one of the pool's nodes."""
    node_type: NodeType | None = None


def memory_per_core(size: NodeSize) -> float:
    """In GiB."""
    return round(float(size.capacity[1] / _GIB / max(size.capacity[0] / 1000, 1e-3)), 1)


def price_in_cores(capacity: Floats) -> float:
    """What a node is worth where it has no price."""
    return max(float(capacity[0] / 1000 + capacity[1] / _GIB / _GIB_THAT_COST_A_CORE), 1e-3)


def shapes_for(
    totals: PoolTotals, node_types: Sequence[NodeType], monthly_price: float | None
) -> list[Shape]:
    """The given types, or else 2, 4 and 8 GiB a core. `monthly_price` is that of a node of the pool."""
    size = totals.size
    if totals.has_accelerators or not size.capacity.all():
        return []
    own = price_in_cores(size.capacity)
    if not node_types:
        capacities = (size.capacity[0] * np.array([1, gib * _GIB / 1000]) for gib in _FAMILIES)
        return [Shape(size.resized(capacity), price_in_cores(capacity) / own) for capacity in capacities]
    if monthly_price:
        hourly = monthly_price / HOURS_A_MONTH
    else:
        names = {node.labels.get(INSTANCE_TYPE) for node in totals.nodes}
        alike = [node_type for node_type in node_types if node_type.name in names] or node_types
        hourly = own * fmean(node_type.price / price_in_cores(node_type.capacity) for node_type in alike)
    return [
        Shape(size.resized(node_type.capacity), node_type.price / hourly, node_type)
        for node_type in node_types
    ]


def cheapest(totals: PoolTotals, demand: Demand, shapes: list[Shape], least_nodes: float) -> Shape | None:
    """The shape on which the totals cost least, among those that hold the largest pod beside DaemonSets."""
    largest = (demand.of_pods.max(axis=1, initial=0) + demand.per_node)[MEASURED_ROWS]

    def cost(shape: Shape) -> float:
        if (largest > shape.size.allocatable[MEASURED_ROWS]).any():
            return inf
        nodes = np.maximum(totals.nodes_over_time(demand, shape.size), least_nodes)
        return float(totals.summarize(nodes)) * shape.relative_price

    best = min(shapes, key=cost, default=None)
    return best if best and cost(best) < inf else None


def family_of(shape: Shape, totals: PoolTotals) -> tuple[str, NodeRequirement | None]:
    """The nearest family's name, and the requirement with which Karpenter would choose from it."""
    gib = min(_FAMILIES, key=lambda gib: abs(log2(max(memory_per_core(shape.size), 0.1) / gib)))
    requirements = (
        NodeRequirement(key, [values[gib]])
        for key, values in _KARPENTER_FAMILIES.items()
        if totals.is_karpenters and any(key in node.labels for node in totals.nodes)
    )
    return _FAMILIES[gib], next(requirements, None)

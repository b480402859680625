"""One pool's nodes and cost: as it is, with today's requests, with the advice, and on another shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Floats
from extender.commands.rightsize.bill.confirming import Confirmation, PoolSimulator
from extender.commands.rightsize.bill.ranking import worth_of_cuts
from extender.commands.rightsize.bill.shapes import (
    NodeType,
    Shape,
    cheapest,
    family_of,
    memory_per_core,
    price_in_cores,
    shapes_for,
)
from extender.commands.rightsize.bill.totals import Demand, NodeSize, PoolTotals, whole
from extender.commands.rightsize.results import Bill, BillWithRange, NodeShape
from extender.results import Range
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.margins import SIZE_RANGE_ABOVE

# Moving to other nodes is work, so a shape must save at least this share.
_LEAST_SAVING_OF_A_SHAPE = 0.1


@dataclass(frozen=True)
class PoolSize:
    """The nodes that one set of requests needs."""

    nodes: float
    by_totals: float
    """Without the nodes that the simulation added."""
    by_requests: float
    """By the totals of requests alone."""
    limit: ScaleDownLimit
    confirmation: Confirmation


@dataclass(frozen=True)
class PoolEstimate:
    """The answers for one pool."""

    now: Bill
    before: Bill
    after: BillWithRange
    node_shape: NodeShape | None
    limit: ScaleDownLimit
    confirmation: Confirmation
    """The simulation behind `after`."""

    @property
    def nodes_saved(self) -> float:
        """Negative if the raises outweigh the cuts."""
        return self.before.nodes - self.after.nodes


class PoolBill:
    """Sizes and prices one pool. `prices` are monthly, for every node of the cluster, and NaN if unknown."""

    def __init__(self, totals: PoolTotals, prices: Floats, node_types: Sequence[NodeType]) -> None:
        self.totals, self._simulator = totals, PoolSimulator(totals)
        own = prices[: len(totals.members)][totals.members]
        self.unpriced_nodes = int(np.isnan(own).sum())
        self.price = None if self.unpriced_nodes == len(own) else float(np.nansum(own)) / len(own)
        """Monthly, for an average node. One with no price counts as 0."""
        self.full_price = None if self.price is None else float(np.nanmean(own))
        """The mean of the nodes that have a price."""
        self.price_in_cores = price_in_cores(totals.size.capacity)
        self._has_gaps = bool(totals.backtest.metric_gaps.pool_has_gaps[totals.members].any())
        self._shapes = [] if self._has_gaps else shapes_for(totals, node_types, self.full_price)

    def cost(self, nodes: float) -> float | None:
        return None if self.price is None else round(nodes * self.price, 2)

    def worth_of_cuts(self, uncut: Floats, cut: Floats, on_any_shape: bool = False) -> Floats:
        """By measured resource: the nodes that a millicore or a byte saves, from `uncut` to `cut`."""
        totals, least = self.totals, self._simulator.least_nodes
        before, after = totals.demand(uncut), totals.demand(cut)
        worth = worth_of_cuts(totals, before, after, least) * (not self._has_gaps)
        if on_any_shape and (shape := self._promising_shape(after)):
            worth = np.maximum(worth, worth_of_cuts(totals, before, after, least, shape))
        return worth

    def nodes_by_totals(self, requests: Floats) -> float:
        return self._by_totals(self.totals.demand(requests), self.totals.size)

    def estimate(self, old: Floats, new: Floats) -> PoolEstimate:
        """`old` and `new` are every pod's requests. Each answer takes one simulation."""
        totals = self.totals
        pods = np.concatenate([totals.pods, totals.daemons])
        demand = totals.demand(new)
        after = self._size(demand, totals.size)
        is_unchanged = (old[:, pods] == new[:, pods]).all()
        before = after if is_unchanged else self._size(totals.demand(old), totals.size)
        had = totals.mean_nodes if totals.is_autoscaled else float(len(totals.nodes))
        # No change is credited with a node that the backtest could remove, perhaps by way of a peer pool.
        spare = 0 if totals.is_autoscaled else int(totals.backtest.is_spare[totals.members].sum())
        most_before = min(had, max(had - spare, self._simulator.least_nodes))
        # A pool that runs fuller than the estimate allows may go on doing so, and only raises add to it.
        nodes_before = had if self._has_gaps else min(before.nodes, most_before)
        growth = max(after.nodes - before.nodes, after.by_requests - max(before.by_requests, nodes_before), 0)
        has_a_raise = bool((new[:, pods] > old[:, pods]).any())
        nodes_after = min(np.inf if self._has_gaps else after.nodes, nodes_before + growth * has_a_raise)
        low = nodes_after if self._has_gaps else min(after.by_totals, nodes_after)
        high = min(nodes_after * (1 + SIZE_RANGE_ABOVE), max(had, nodes_after))
        bill = self._bill(nodes_after)
        nodes_range = Range(round(low, 2), round(high, 2 if totals.is_autoscaled else 0))
        return PoolEstimate(
            now=self._bill(totals.mean_nodes),
            before=self._bill(nodes_before),
            after=BillWithRange(bill.nodes, bill.monthly_cost, bill.cost_ratio, nodes_range),
            node_shape=self._recommend(demand, nodes_after),
            limit=ScaleDownLimit.UNKNOWN if self._has_gaps else after.limit,
            confirmation=after.confirmation,
        )

    def _bill(self, nodes: float) -> Bill:
        return Bill(round(float(nodes), 2), self.cost(nodes), round(nodes / self.totals.mean_nodes, 3))

    def _by_totals(self, demand: Demand, size: NodeSize) -> float:
        nodes = np.maximum(self.totals.nodes_over_time(demand, size), self._simulator.least_nodes)
        return float(self.totals.summarize(nodes))

    def _size(self, demand: Demand, size: NodeSize) -> PoolSize:
        totals, least = self.totals, self._simulator.least_nodes
        confirmation, by_totals = self._simulator.run(demand, size), totals.nodes_over_time(demand, size)
        nodes = np.maximum(by_totals, least)
        if confirmation.added:
            # Where the totals are larger than those simulated, they bring the added nodes already.
            confirmed = np.minimum(by_totals, confirmation.started_with) + confirmation.added
            nodes = np.maximum(nodes, whole(confirmed))
        needed, without = float(totals.summarize(nodes)), float(totals.summarize(by_totals))
        limit = (
            (confirmation.limit or ScaleDownLimit.CONSTRAINTS) if needed > without else totals.limit(demand)
        )
        if totals.zones < least == needed:
            limit = ScaleDownLimit.CONSTRAINTS
        by_requests = whole(totals.nodes_by_row(demand, size)[: len(totals.resources)].max(axis=0))
        return PoolSize(
            needed, self._by_totals(demand, size), float(totals.summarize(by_requests)), limit, confirmation
        )

    def _promising_shape(self, demand: Demand, nodes: float | None = None) -> Shape | None:
        """The cheapest shape, if by the totals it saves enough against so many of the pool's own nodes."""
        shape = cheapest(self.totals, demand, self._shapes, self._simulator.least_nodes)
        own = self._by_totals(demand, self.totals.size) if nodes is None else nodes
        return shape if shape and _saves_enough(self._by_totals(demand, shape.size), shape, own) else None

    def _recommend(self, demand: Demand, nodes_after: float) -> NodeShape | None:
        if not (shape := self._promising_shape(demand, nodes_after)):
            return None
        nodes = self._size(demand, shape.size).nodes
        if not _saves_enough(nodes, shape, nodes_after):
            return None
        in_own_nodes, node_type = self._bill(nodes * shape.relative_price), shape.node_type
        family, requirement = family_of(shape, self.totals)
        return NodeShape(
            nodes=round(nodes, 2),
            monthly_cost=in_own_nodes.monthly_cost,
            cost_ratio=in_own_nodes.cost_ratio,
            memory_per_core=memory_per_core(shape.size),
            cores=round(float(shape.size.capacity[0]) / 1000, 1),
            name=node_type.name if node_type else None,
            family=family,
            karpenter_requirement=requirement,
        )


def _saves_enough(nodes: float, shape: Shape, own_nodes: float) -> bool:
    return nodes * shape.relative_price <= (1 - _LEAST_SAVING_OF_A_SHAPE) * own_nodes

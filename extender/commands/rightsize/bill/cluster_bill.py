"""The changes that are worth listing, each with its share of the saving, and the bill of all the pools."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.bill.pool_bill import PoolBill
from extender.commands.rightsize.bill.ranking import matters
from extender.commands.rightsize.bill.shapes import NodeType
from extender.commands.rightsize.bill.totals import PoolTotals
from extender.commands.rightsize.results import Bill, BillWithRange
from extender.results import Range
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.prices import total_or_none


class RankedAdvice(NamedTuple):
    """One workload's advice, with its part of the saving."""

    advice: Advice
    share: float
    """From 0 to 1."""
    pools: list[str]
    """The pools in which its cuts save something."""


class ClusterBill:
    """Ranks the advice, and estimates each pool's size with the changes that are listed."""

    def __init__(
        self,
        backtest: Backtest,
        advisor: Advisor,
        pool_names: Sequence[str],
        prices: Mapping[str, float],
        node_types: Sequence[NodeType],
    ) -> None:
        monthly = backtest.monthly_prices(prices)
        all_advice = advisor.from_whole_history()
        self.old_requests = old = advisor.requests_with([])
        self.pools = [PoolBill(PoolTotals(backtest, name, old), monthly, node_types) for name in pool_names]
        has_all_prices = all(pool.full_price for pool in self.pools)
        self._node_prices = np.array(
            [pool.full_price if has_all_prices else pool.price_in_cores for pool in self.pools]
        )
        """What a node of each pool weighs in a share or a ratio."""
        self._with_all = advisor.requests_with(all_advice)

        uncut = np.maximum(old, self._with_all)
        released = [(uncut[:, a.workload.pods] - self._with_all[:, a.workload.pods]) for a in all_advice]
        own, on_any_shape = (
            self._nodes_saved(all_advice, released, uncut, self._with_all, on_any_shape)
            for on_any_shape in (False, True)
        )
        is_listed = np.array([advice.is_a_raise for advice in all_advice], bool)
        for in_pool in on_any_shape:
            is_listed |= matters(in_pool)
        self.new_requests = self._with_all.copy()
        for advice in compress(all_advice, ~is_listed):
            self.new_requests[:, advice.workload.pods] = old[:, advice.workload.pods]
        self.estimates = [pool.estimate(old, self.new_requests) for pool in self.pools]

        # Each pool's cuts share what that pool saves. If none saves anything, they share what they release.
        saved = np.array([[max(estimate.nodes_saved, 0)] for estimate in self.estimates])
        credit = _as_shares(own * is_listed) * saved
        potential = self._node_prices @ on_any_shape
        shares = _as_shares(self._node_prices @ credit if credit.any() else potential * is_listed)
        ranked = [
            RankedAdvice(advice, float(share), list(compress(pool_names, nodes)))
            for advice, share, nodes in zip(all_advice, shares, credit.T, strict=True)
        ]
        order = np.lexsort([-potential, -shares]).tolist()
        self.listed = [ranked[index] for index in order if is_listed[index]]
        self.others = [ranked[index] for index in order if not is_listed[index]]

    @property
    def more_nodes_with_all(self) -> int:
        """How many more nodes the changes that are not listed would free, by the totals."""
        if not self.others:
            return 0
        pairs = (
            (p.nodes_by_totals(self.new_requests), p.nodes_by_totals(self._with_all)) for p in self.pools
        )
        return round(sum(listed - with_all for listed, with_all in pairs))

    def further_savings(self, withheld: Sequence[Advice]) -> list[tuple[float, float | None]]:
        """The nodes and the monthly cost that each would save, with all applied after the listed ones."""
        if not withheld:
            return []
        released, cut = list(map(self._released, withheld)), self.new_requests.copy()
        for advice, amounts in zip(withheld, released, strict=True):
            cut[:, advice.workload.pods] -= amounts
        saved = self._nodes_saved(withheld, released, self.new_requests, np.maximum(cut, 0))
        return [
            (round(float(nodes.sum()), 2), total_or_none(map(PoolBill.cost, self.pools, nodes.tolist())))
            for nodes in saved.T
        ]

    def total(self, bills: Iterable[Bill]) -> Bill:
        """The sum of a bill for each pool."""
        bills = list(bills)
        weights = self._node_prices * [estimate.now.nodes for estimate in self.estimates]
        return Bill(
            round(sum(bill.nodes for bill in bills), 2),
            total_or_none(bill.monthly_cost for bill in bills),
            round(float(np.average([bill.cost_ratio for bill in bills], weights=weights)), 3),
        )

    def total_after(self) -> BillWithRange:
        bill = self.total(estimate.after for estimate in self.estimates)
        ranges = [estimate.after.nodes_range for estimate in self.estimates]
        nodes_range = Range(round(sum(r.low for r in ranges), 2), round(sum(r.high for r in ranges), 2))
        return BillWithRange(bill.nodes, bill.monthly_cost, bill.cost_ratio, nodes_range)

    def _released(self, advice: Advice) -> Floats:
        """What the advice takes from each of its pods' requests. Shape (resources, its pods)."""
        old = self.old_requests[:, advice.workload.pods]
        released: Floats = np.maximum(old - np.array(advice.pod_requests)[:, None], 0)
        return released

    def _nodes_saved(
        self,
        all_advice: Sequence[Advice],
        released: Sequence[Floats],
        uncut: Floats,
        cut: Floats,
        on_any_shape: bool = False,
    ) -> Floats:
        """The nodes that each advice's cuts save, as part of all the cuts. Shape (pools, advice).

        `released` has what each advice takes from its pods' requests, with shape (resources, its pods).
        """
        worth, pool_of_pod = np.zeros_like(uncut), np.zeros(uncut.shape[1], np.intp)
        for number, pool in enumerate(self.pools):
            pods = np.concatenate([pool.totals.pods, pool.totals.daemons])
            worth[:, pods], pool_of_pod[pods] = pool.worth_of_cuts(uncut, cut, on_any_shape)[:, None], number
        saved = np.zeros((len(self.pools), len(all_advice)))
        for column, (advice, amounts) in enumerate(zip(all_advice, released, strict=True)):
            pods = np.array(advice.workload.pods)
            by_pod = (worth[:, pods] * amounts).sum(axis=0)
            saved[:, column] = np.bincount(pool_of_pod[pods], by_pod, len(self.pools))
        return saved


def _as_shares(amounts: Floats) -> Floats:
    """Make each row add up to 1, unless it is all 0."""
    totals = amounts.sum(axis=-1, keepdims=True)
    shares: Floats = amounts / np.where(totals > 0, totals, 1)
    return shares

"""Summaries of how hot and how level some nodes are: as measured, as replayed, and with Plimsoll."""

from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.results import Range, Result
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.spread import Spread, spread_over_time
from extender.simulation.backtest.backtest import Backtest, Placement
from extender.simulation.backtest.remaining_nodes import RemainingNodes
from extender.simulation.simulation import Level


class UtilizationSummary(Result):
    """How hot some nodes ran."""

    peak: float
    """The most that any node used of its CPU or its memory, in percent."""
    hot_nodes: float
    """The mean number of nodes over the ceiling."""
    hot_node_hours: float | None
    """None without a history."""


class RemainingUtilization(UtilizationSummary):
    """How hot the remaining nodes would run after others are removed, with a range for the peak."""

    peak_range: Range


class BeforeAndAfter(Result, omit_defaults=True):
    """One figure, before and after the rollout under Plimsoll."""

    before: float
    """Measured if the history has the nodes' own use, and otherwise replayed."""
    after: float
    replayed: float | None = None
    """With a history: each workload's use, replayed on the nodes where its pods are today."""


class UtilizationComparison(NamedTuple):
    """The same nodes as measured, as replayed with today's placement, and as replayed with Plimsoll's."""

    before: UtilizationSummary
    replayed: UtilizationSummary
    after: UtilizationSummary

    def of(self, name: str) -> BeforeAndAfter:
        """One field of the three summaries."""
        before, replayed, after = (getattr(summary, name) for summary in self)
        return BeforeAndAfter(before, after, None if self.after.hot_node_hours is None else replayed)

    @property
    def hours(self) -> BeforeAndAfter | None:
        return None if self.after.hot_node_hours is None else self.of("hot_node_hours")


def compare_utilization(backtest: Backtest, nodes: Flags) -> UtilizationComparison:
    replayed, after = (
        summarize(backtest, placement.points[nodes]) for placement in (backtest.before, backtest.after)
    )
    if not (history := backtest.judged_history):
        return UtilizationComparison(replayed, replayed, after)
    steps = history.steps_with_samples()
    return UtilizationComparison(
        summarize(backtest, history.points[history.with_deleted(nodes)][:, steps]), replayed, after
    )


def remaining_utilization(
    backtest: Backtest, remaining_nodes: RemainingNodes, nodes: Flags
) -> RemainingUtilization:
    likely = summarize(backtest, remaining_nodes.points(nodes))
    return RemainingUtilization(
        likely.peak, likely.hot_nodes, likely.hot_node_hours, remaining_nodes.peak_range(nodes)
    )


def summarize(backtest: Backtest, utilization: Floats) -> UtilizationSummary:
    """`utilization` is in percent, with shape (nodes, steps)."""
    hot, hours = (utilization > 100 * backtest.today.policy.ceiling).sum(), backtest.replay.step_hours
    return UtilizationSummary(
        round(float(utilization.max(initial=0)), 2),
        round(float(hot / max(utilization.shape[1], 1)), 2),
        round(float(hot * hours), 2) if hours else None,
    )


def level(backtest: Backtest, placement: Placement, among: Flags) -> Level:
    groups = backtest.today.pools.groups
    peers = np.isin(groups, groups[among])
    return _level(placement.use[:, peers], backtest.today.start.usable[:, peers], groups[peers], among[peers])


def measured_level(backtest: Backtest, among: Flags) -> Level | None:
    if not (history := backtest.judged_history):
        return None
    group_of_pool = np.zeros(history.pool.max() + 1, np.intp)
    group_of_pool[backtest.today.pools.pool] = backtest.today.pools.groups
    groups, among = group_of_pool[history.pool], history.with_deleted(among)
    peers = np.isin(groups, groups[among])
    use = np.where(history.is_known[peers], history.use[:, peers], np.nan)
    return _level(use, history.allocatable[:, peers], groups[peers], among[peers])


def _level(use: Floats, allocatable: Floats, groups: Ints, among: Flags) -> Level:
    shares = use / np.where(allocatable > 0, allocatable, np.nan)[..., None]
    spreads = {}
    for resource, resource_shares in zip(MEASURED, shares, strict=True):
        spread = spread_over_time(resource_shares, groups, among) or Spread(0, 0)
        spreads[resource] = spread.rounded()
    return Level(**spreads)

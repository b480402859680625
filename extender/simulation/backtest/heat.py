"""How hot and how level some nodes are: as measured, as replayed, and with Plimsoll."""

from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.results import Range, Result
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.spread import Spread, spread_over_time
from extender.simulation.backtest.backtest import Backtest, Placement
from extender.simulation.backtest.heating import Heating
from extender.simulation.simulation import Level


class Heat(Result):
    peak: float
    """This is the most that any node used of its CPU or its memory, in points."""
    hot_nodes: float
    """This many nodes were over the ceiling, on average."""
    hot_node_hours: float | None


class HeatWithout(Heat):
    """This is of the nodes that stay."""

    peak_range: Range


class Figure(Result, omit_defaults=True):
    before: float
    """This is measured, where the history has the nodes' own use."""
    after: float
    replayed: float | None = None
    """With a history, this is from each workload's use, played against where its pods are today."""


class Heats(NamedTuple):
    before: Heat
    replayed: Heat
    after: Heat

    def of(self, name: str) -> Figure:
        before, replayed, after = (getattr(each, name) for each in self)
        return Figure(before, after, None if self.after.hot_node_hours is None else replayed)

    @property
    def hours(self) -> Figure | None:
        return None if self.after.hot_node_hours is None else self.of("hot_node_hours")


def heats(backtest: Backtest, nodes: Flags) -> Heats:
    replayed, after = (heat(backtest, each.points[nodes]) for each in (backtest.before, backtest.after))
    if not (past := backtest.past):
        return Heats(replayed, replayed, after)
    steps = past.steps_with_samples()
    return Heats(heat(backtest, past.points[past.with_former(nodes)][:, steps]), replayed, after)


def heat_without(backtest: Backtest, heating: Heating, nodes: Flags) -> HeatWithout:
    likely = heat(backtest, heating.points()[nodes])
    return HeatWithout(likely.peak, likely.hot_nodes, likely.hot_node_hours, heating.peak_range(nodes))


def heat(backtest: Backtest, utilization: Floats) -> Heat:
    """`utilization` is in points, by node and step."""
    hot, hours = (utilization > 100 * backtest.today.policy.ceiling).sum(), backtest.replay.step_hours
    return Heat(
        round(float(utilization.max(initial=0)), 2),
        round(float(hot / max(utilization.shape[1], 1)), 2),
        round(float(hot * hours), 2) if hours else None,
    )


def level(backtest: Backtest, placement: Placement, among: Flags) -> Level:
    return _level(placement.use, backtest.today.start.usable, backtest.today.pools.groups, among)


def measured_level(backtest: Backtest, among: Flags) -> Level | None:
    if not (past := backtest.past):
        return None
    group_of_pool = np.zeros(past.pool.max() + 1, np.intp)
    group_of_pool[backtest.today.pools.pool] = backtest.today.pools.groups
    use = np.where(past.is_known, past.use, np.nan)
    return _level(use, past.allocatable, group_of_pool[past.pool], past.with_former(among))


def _level(use: Floats, allocatable: Floats, groups: Ints, among: Flags) -> Level:
    shares = use / np.where(allocatable > 0, allocatable, np.nan)[..., None]
    spreads = (spread_over_time(each, groups, among) or Spread(0, 0) for each in shares)
    return Level(**{resource: each.rounded() for resource, each in zip(MEASURED, spreads, strict=True)})

"""The utilization of the remaining nodes, with a safety margin, as other nodes are removed."""

from collections.abc import Mapping

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.results import Range
from extender.scheduler.margins import (
    PEAK_MARGIN_POINTS,
    PEAK_RANGE_ABOVE_POINTS,
    PEAK_RANGE_BELOW_POINTS,
    RISE_MARGIN,
)
from extender.simulation.backtest.peak_demand import PeakDemand
from extender.simulation.backtest.replay import UsageReplay, utilization_percent
from extender.simulation.simulation import Simulation

# Spreading a group's extra use again visits every node, so wait until this share of it is removed.
_RESHARE_AFTER = 0.01


class RemainingNodes:
    """Tracks the replayed use of each node, and refuses a removal that would make a pool too hot.

    `use` is the nodes' replayed use at the start, and is updated in place. `takes_pods` has the nodes that
    may receive pods. `allowed` has shape (2, pools): each pool's most hot steps, and its highest peak in
    percent.
    """

    def __init__(
        self,
        simulation: Simulation,
        replay: UsageReplay,
        use: Floats,
        peaks: Mapping[int, PeakDemand],
        takes_pods: Flags,
        allowed: Floats,
    ) -> None:
        self._simulation, self._replay, self._peaks = simulation, replay, peaks
        self._takes_pods, self._allowed = takes_pods, allowed
        self._pool, self._groups = simulation.pools.pool, simulation.pools.groups
        self.use = use
        """Shape (resources, nodes, judged steps)."""
        self._has_margins = replay.step_hours > 0
        """False for a single moment, which says nothing about how much use varies."""
        self._spread_over = {group: self._remaining_allocatable(group) for group in peaks}
        """For each group of peer pools, the allocatable that its extra use is spread over."""
        self._hot_time = self._hot_time_of(np.arange(len(self._pool)), self.use)

    def try_remove(self, gone: int, moves: Mapping[int, int]) -> bool:
        """Move the pods' use off the node `gone`. `moves` maps each pod to its new node.

        Return False, and change nothing, if a pool would be hotter than both its allowance and its current
        state.
        """
        group, nodes = int(self._groups[gone]), np.array(sorted({gone, *moves.values()}))
        spread_over = dict(self._spread_over)
        if (
            group in self._peaks
            and (self._remaining_allocatable(group) < (1 - _RESHARE_AFTER) * spread_over[group]).any()
        ):
            self._spread_over[group] = self._remaining_allocatable(group)
            nodes = np.union1d(nodes, np.flatnonzero(self._groups == group))
        use, hot_time = self.use[:, nodes], self._hot_time.copy()
        for pod, destination in moves.items():
            use[:, nodes.searchsorted(destination)] += self._replay.of_pod(pod)
        hot_time[:, nodes] = self._hot_time_of(nodes, use)
        if (
            by_pool(self._pool, hot_time) > np.maximum(self._allowed, by_pool(self._pool, self._hot_time))
        ).any():
            self._spread_over = spread_over
            return False
        self.use[:, nodes], self._hot_time = use, hot_time
        return True

    def points(self, nodes: Flags, margin: float = RISE_MARGIN) -> Floats:
        """Utilization in percent, with shape (nodes, judged steps). It is 0 for a removed node."""
        return self._points_of(np.flatnonzero(nodes), self.use[:, nodes], margin)

    def peak_range(self, nodes: Flags) -> Range:
        """The range in which the real peak of these nodes is expected, in percent."""
        low, high = (float(self.points(nodes, margin).max(initial=0)) for margin in (1, RISE_MARGIN))
        return peak_range(self._replay, self._simulation.policy.ceiling, low, high)

    def _hot_time_of(self, nodes: Ints, use: Floats) -> Floats:
        hot_time: Floats = hot_steps_and_peak(
            self._points_of(nodes, use, RISE_MARGIN), self._simulation.policy.ceiling
        )
        if self._has_margins:
            hot_time[1] += PEAK_MARGIN_POINTS
        return hot_time

    def _points_of(self, nodes: Ints, use: Floats, margin: float) -> Floats:
        """Multiply each rise above the mean by `margin`, and spread the extra use by node size."""
        use = with_margin(use, margin)
        allocatable = self._simulation.start.usable[:, nodes]
        for group in self._peaks.keys() & self._groups[nodes].tolist():
            receives = (self._groups[nodes] == group) & self._takes_pods[nodes]
            shares = allocatable[:, receives] / np.maximum(self._spread_over[group], 1)[:, None]
            use[:, receives] += self._peaks[group].extra_use[:, None] * shares[..., None]
        points: Floats = utilization_percent(self._simulation.policy, allocatable, use)
        return points * self._simulation.filters.is_present[nodes, None]

    def _remaining_allocatable(self, group: int) -> Floats:
        left = (self._groups == group) & self._simulation.filters.is_present & self._takes_pods
        room: Floats = self._simulation.start.usable @ left
        return room


def with_margin(use: Floats, margin: float = RISE_MARGIN) -> Floats:
    """Multiply each rise above a node's mean by `margin`. `use` has shape (resources, nodes, steps)."""
    larger: Floats = use + (margin - 1) * np.maximum(use - use.mean(axis=2, keepdims=True), 0)
    return larger


def peak_range(replay: UsageReplay, ceiling: float, low: float, high: float) -> Range:
    """Where the real peak is expected, from the replayed peaks without and with the margin, in percent."""
    if replay.step_hours > 0:
        at_most = max(100 * ceiling, high + PEAK_MARGIN_POINTS)
        low, high = max(low - PEAK_RANGE_BELOW_POINTS, 0), min(high + PEAK_RANGE_ABOVE_POINTS, at_most)
    return Range(round(low, 2), round(high, 2))


def hot_steps_and_peak(points: Floats, ceiling: float) -> Floats:
    """Shape (2, nodes): each node's number of steps over the ceiling, and its peak in percent."""
    return np.array([(points > 100 * ceiling).sum(axis=1), points.max(axis=1, initial=0)])


def by_pool(pool: Ints, hot_time: Floats) -> Floats:
    """Reduce `hot_steps_and_peak` to shape (2, pools): the total of hot steps, and the highest peak."""
    peaks = np.zeros(pool.max() + 1)
    np.maximum.at(peaks, pool, hot_time[1])
    return np.array([np.bincount(pool, hot_time[0]), peaks])

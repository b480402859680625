"""How hot the nodes that stay would run, with a margin, as others are taken away."""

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
from extender.simulation.backtest.replay import Replay, fullest
from extender.simulation.simulation import Simulation

# Sharing a group's extra use out afresh visits every node, so that waits until it has lost this much of them.
_RESHARE_AFTER = 0.01


class Heating:
    """`allowed` has a row of each pool's hot steps, and a row of its peak, that it may come to."""

    def __init__(
        self,
        simulation: Simulation,
        replay: Replay,
        homes: Ints,
        peaks: Mapping[int, PeakDemand],
        is_room: Flags,
        allowed: Floats,
    ) -> None:
        self._simulation, self._replay, self._peaks = simulation, replay, peaks
        self._is_room, self._allowed = is_room, allowed
        self._pool, self._groups = simulation.pools.pool, simulation.pools.groups
        self.use = replay.of_nodes(homes)
        """This is by resource, node and step."""
        self._has_margins = replay.step_hours > 0
        """One moment is a best case, and says nothing of how far a week may stray from it."""
        self._shared_among = {group: self._room_of(group) for group in peaks}
        self._heat = self._heat_of(np.arange(len(self._pool)), self.use)

    def take(self, gone: int, moves: Mapping[int, int]) -> bool:
        """Move the pods' use, unless a pool would then be hotter than is allowed and than it is so far."""
        group, nodes = int(self._groups[gone]), np.array(sorted({gone, *moves.values()}))
        shared_among = dict(self._shared_among)
        if group in self._peaks and (self._room_of(group) < (1 - _RESHARE_AFTER) * shared_among[group]).any():
            self._shared_among[group] = self._room_of(group)
            nodes = np.union1d(nodes, np.flatnonzero(self._groups == group))
        use, heat = self.use[:, nodes], self._heat.copy()
        for pod, destination in moves.items():
            use[:, nodes.searchsorted(destination)] += self._replay.of_pod(pod)
        heat[:, nodes] = self._heat_of(nodes, use)
        if (by_pool(self._pool, heat) > np.maximum(self._allowed, by_pool(self._pool, self._heat))).any():
            self._shared_among = shared_among
            return False
        self.use[:, nodes], self._heat = use, heat
        return True

    def points(self, margin: float = RISE_MARGIN) -> Floats:
        """Give each node's utilization at each step, and 0 for one that has gone."""
        return self._points_of(np.arange(len(self._pool)), self.use, margin)

    def peak_range(self, nodes: Flags) -> Range:
        low, high = (float(self.points(margin)[nodes].max(initial=0)) for margin in (1, RISE_MARGIN))
        if self._has_margins:
            at_most = max(100 * self._simulation.policy.ceiling, high + PEAK_MARGIN_POINTS)
            low, high = max(low - PEAK_RANGE_BELOW_POINTS, 0), min(high + PEAK_RANGE_ABOVE_POINTS, at_most)
        return Range(round(low, 2), round(high, 2))

    def _heat_of(self, nodes: Ints, use: Floats) -> Floats:
        heat: Floats = heat_of(self._points_of(nodes, use, RISE_MARGIN), self._simulation.policy.ceiling)
        heat[1] += PEAK_MARGIN_POINTS * self._has_margins
        return heat

    def _points_of(self, nodes: Ints, use: Floats, margin: float) -> Floats:
        """What was used beyond today's pods is shared out by size."""
        use = use + (margin - 1) * np.maximum(use - use.mean(axis=2, keepdims=True), 0)
        allocatable = self._simulation.start.usable[:, nodes]
        for group in self._peaks.keys() & self._groups[nodes].tolist():
            takes = (self._groups[nodes] == group) & self._is_room[nodes]
            shares = allocatable[:, takes] / np.maximum(self._shared_among[group], 1)[:, None]
            use[:, takes] += self._peaks[group].more_use[:, None] * shares[..., None]
        points: Floats = fullest(self._simulation.policy, allocatable, use)
        return points * self._simulation.filters.is_present[nodes, None]

    def _room_of(self, group: int) -> Floats:
        left = (self._groups == group) & self._simulation.filters.is_present & self._is_room
        room: Floats = self._simulation.start.usable @ left
        return room


def heat_of(points: Floats, ceiling: float) -> Floats:
    """Give a row of each node's hot steps, and a row of its peak."""
    return np.array([(points > 100 * ceiling).sum(axis=1), points.max(axis=1, initial=0)])


def by_pool(pool: Ints, heat: Floats) -> Floats:
    peaks = np.zeros(pool.max() + 1)
    np.maximum.at(peaks, pool, heat[1])
    return np.array([np.bincount(pool, heat[0]), peaks])

"""Taking spare nodes away one at a time, to confirm that their pods fit elsewhere and no pool gets hot."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.ledger.queries.spare import Limit
from extender.report.peak_demand import PeakDemand, peak_demand
from extender.report.replay import Replay, fullest, homes_of, requests_of
from extender.whatif.draining import drain
from extender.whatif.placing import place
from extender.whatif.pod_info import PodInfo
from extender.whatif.whatif import WhatIf

# A small node may go where a large one could not, so a pool is given up only at this many failures.
_FAILURES_A_POOL = 3
# Every rollout deals the pods anew, and some deals are worse than the one that is played here. So that the
# nodes that are left run no hotter than was said, each rise above a node's mean use counts this many times.
RISE_MARGIN = 1.5
# What is left over lies in pieces, and a rollout's extra pods need whole ones. With 95% of a pool requested
# at its busiest, large pods were left Pending in one simulated week of ten.
MOST_REQUESTED_AT_PEAK = 0.9


class Removal:
    """Pools go by number. `today` has each node's utilization at each step, as the pods are placed now."""

    def __init__(self, what_if: WhatIf, replay: Replay, today: Floats, must_stay: Flags, gone: Flags) -> None:
        self._what_if, self._replay, self._must_stay = what_if, replay, must_stay
        self._pool, self._ceiling = what_if.pools.pool, 100 * what_if.policy.ceiling
        self.homes, self.is_present = homes_of(what_if), what_if.filters.is_present
        self.is_present &= ~gone
        self._pods_on: defaultdict[int, list[int]] = defaultdict(list)
        self._is_movable = np.array([each.pod.is_evictable for each in what_if.running], bool)
        for pod in np.flatnonzero(self._is_movable).tolist():
            self._pods_on[self.homes[pod]].append(pod)
        self._is_open = what_if.pools.is_open
        groups, requests = what_if.pools.groups, requests_of(what_if)
        self._requests_that_stay = sum_by(self.homes, requests * ~self._is_movable, len(groups))
        self._peaks: dict[int, PeakDemand] = {}
        if replay.churn:
            for group in np.unique(groups).tolist():
                pods = self._is_movable & (groups[self.homes] == group)
                self._peaks[group] = peak_demand(replay, replay.churn, requests, pods, groups == group)
        self._use = replay.of_nodes(self.homes)
        self.points = self._cautious_points(self._use)
        hot_today, peak_today = self._heat_by_pool(today)
        # A replay can put more on a node than it has, and that is no standard to hold fewer nodes to.
        self._allowed = hot_today, np.clip(peak_today, self._ceiling, 100)
        self.unconfirmed: dict[int, Limit] = {}
        """This says why each spare node that could not go must stay, and the next sums that up by pool."""
        self.limits: dict[int, Limit] = {}

    def run(self, spare: Sequence[int], progress: Callable[[Sequence[int]], Iterable[int]] = iter) -> None:
        """Confirm that each of these spare nodes could go, in order."""
        failures = Counter[int]()
        for node in progress([node for node in spare if self.is_present[node]]):
            pool = int(self._pool[node])
            limit = self._try_to_remove(node) if failures[pool] < _FAILURES_A_POOL else self.limits[pool]
            if limit:
                failures[pool] += limit is not Limit.CONSTRAINTS
                self.unconfirmed[node] = limit
                # Running out of room says more than a node that was passed over.
                if failures[pool] <= 1:
                    self.limits[pool] = min(limit, self.limits.get(pool, limit), key=list(Limit).index)

    def _try_to_remove(self, node: int) -> Limit | None:
        what_if, pods = self._what_if, self._pods_on[node]
        if self._must_stay[pods].any():
            return Limit.CONSTRAINTS
        drained = drain(what_if, [what_if.running[pod] for pod in pods], partial(place, what_if), gone=[node])
        moves = {pod: what_if.column_of[name] for pod, name in zip(pods, drained.went_to, strict=False)}
        limit = self._what_keeps_out(drained.stuck) if drained.stuck else self._take_heat(node, moves)
        if limit:
            drained.undo()
            return limit
        for pod, destination in moves.items():
            self.homes[pod] = destination
            self._pods_on[destination].append(pod)
        return None

    def _what_keeps_out(self, each: PodInfo) -> Limit:
        is_allowed = self._what_if.filters.allowed(each.pod, each.constraints).any()
        return Limit.REQUESTS if is_allowed else Limit.CONSTRAINTS

    def _take_heat(self, node: int, moves: dict[int, int]) -> Limit | None:
        """Move the pods' use, unless a pool would then be hotter than today and than it is so far."""
        if limit := self._short_at_peak(self._what_if.pools.groups[node]):
            return limit
        use = self._use.copy()
        for pod, destination in moves.items():
            use[:, destination] += self._replay.of_pod(pod)
        points = self._cautious_points(use)
        if (self._heat_by_pool(points) > np.maximum(self._allowed, self._heat_by_pool(self.points))).any():
            return Limit.USAGE
        self._use, self.points = use, points
        return None

    def _cautious_points(self, use: Floats) -> Floats:
        """`use` is by resource, node and step. What was used beyond today's pods is shared out by size."""
        use = use + (RISE_MARGIN - 1) * np.maximum(use - use.mean(axis=2, keepdims=True), 0)
        for group, peak in self._peaks.items():
            nodes = self._left_in(group)
            sizes = self._what_if.start.allocatable[:, nodes, None]
            use[:, nodes] += peak.more_use[:, None] * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        points: Floats = fullest(self._what_if, use) * self.is_present[:, None]
        return points

    def _short_at_peak(self, group: int) -> Limit | None:
        if group not in self._peaks:
            return None
        peak, nodes, what_if = self._peaks[group], self._left_in(group), self._what_if
        allocatable = what_if.start.allocatable[:, nodes].sum(axis=1)
        room = MOST_REQUESTED_AT_PEAK * allocatable - self._requests_that_stay[:, nodes].sum(axis=1)
        if (peak.requests > np.maximum(room, 0)).any():
            return Limit.REQUESTS
        return Limit.USAGE if (peak.use > what_if.policy.ceiling * allocatable).any() else None

    def _left_in(self, group: int) -> Flags:
        left: Flags = (self._what_if.pools.groups == group) & self.is_present & self._is_open
        return left

    def _heat_by_pool(self, points: Floats) -> Floats:
        """Give a row of each pool's hot steps, and a row of its peak."""
        peaks = np.zeros(self._pool.max() + 1)
        np.maximum.at(peaks, self._pool, points.max(axis=1))
        return np.array([np.bincount(self._pool, (points > self._ceiling).sum(axis=1)), peaks])

"""Plimsoll on paper: it learns, rolls every workload once, and then gives up what nodes it can."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE
from extender.scheduler.cache.queries.spare import Limit, Spare
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.heating import by_pool, heat_of
from extender.simulation.backtest.metric_gaps import MetricGaps
from extender.simulation.backtest.past import Past
from extender.simulation.backtest.prices import check_prices, monthly_prices
from extender.simulation.backtest.removal import Removal, Terms
from extender.simulation.backtest.replay import Replay, fullest, homes_of
from extender.simulation.backtest.rollouts import roll_everything, why_it_stays
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

Progress = Callable[[str, Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Placement:
    homes: Ints
    use: Floats
    """This is by resource, node and judged step."""
    points: Floats
    """This is the utilization of each node's fuller resource, by node and judged step."""


class Backtest:
    """Pods go by their place in `today.running`, and nodes by theirs in order of name."""

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        settings: UsageSettings,
        scheduler_name: str = "plimsoll",
        progress: Progress = lambda _doing, items: items,
    ) -> None:
        self.snapshot, self.scheduler_name = snapshot, scheduler_name
        self._policy, self._settings, self._progress = policy, settings, progress
        today = self.today = Simulation(snapshot, policy, settings, samples_nodes=True)
        moment, history = Replay.of_one_moment(today, snapshot), snapshot.usage_history
        self.replay = (history and Replay.of_history(today, history, moment)) or moment
        self.is_sampled = today.cache.use_of([each.pod.uid for each in today.running])[1]
        self.is_measured = today.start.measuring or self.replay is not moment
        self.before = self._placement(homes_of(today))
        self.whole_past = Past.of(history, today) if history else None
        self.past = self._judged_past()
        self.metric_gaps = self._doubts()

        rolling = today if self.replay is moment else self._with_pods_at(self.before.homes)
        # Without a sample of this moment, the history says more of use than requests do.
        judge = today if today.start.measuring else rolling
        self.spare, self.keepers = judge.cache.pool_loads(policy), judge.cache.keepers(policy)
        """These have the nodes that `top` would call spare now, and those that something keeps."""
        rolled = roll_everything(
            rolling,
            self.metric_gaps.is_unmeasured,
            lambda batches: progress("Rolling each workload, on paper", batches),
            scheduler_name,
        )
        self.stays_for = [rolled.stayed_for.get(each.pod.uid) for each in today.running]
        homes = [today.column_of[rolled.went_to.get(each.pod.uid, each.pod.node)] for each in today.running]
        self.after = self._placement(np.array(homes, np.intp))

        must_stay = np.array(
            [bool(why_it_stays(today, each, scheduler_name)) for each in today.running], bool
        )
        self._terms = Terms(
            self.replay,
            self.whole_past,
            self._allowed_heat(),
            must_stay,
            self.metric_gaps.is_in_doubt,
            self._is_made_hot(),
        )
        nowhere = np.zeros(len(today.start.names), bool)
        self.removal = self._remove(
            self._with_pods_at(self.after.homes), nowhere, self.spare.spare, self.spare.spare_in_order
        )
        self.is_spare: Flags = ~self.removal.is_present

    def limit(self, pool: int, removal: Removal | None = None) -> Limit:
        """Say what keeps the pool from losing more nodes, by default with today's requests."""
        if self.metric_gaps.is_pool_in_doubt[self.today.pools.pool == pool].any():
            return Limit.UNKNOWN
        removal = removal or self.removal
        return removal.limits.get(pool) or removal.spare.limit(pool)

    @property
    def could_gain_from_requests(self) -> Flags:
        """Pick out the nodes of the pools that might lose more of them with other requests."""
        pool = self.today.pools.pool
        return np.isin(pool, [n for n in np.unique(pool).tolist() if self._could_gain(n)])

    def _could_gain(self, pool: int) -> bool:
        limit = self.limit(pool)
        if limit is Limit.USAGE:
            # One pod that spikes can keep a spare node, in a pool whose other nodes only requests keep.
            limit = self.removal.spare.limit(pool)
        return limit in (Limit.REQUESTS, Limit.CONSTRAINTS)

    def any_runs_on(self, pods: list[int], nodes: Flags) -> bool:
        """Say whether one of these pods is on one of these nodes today."""
        return bool(nodes[self.before.homes[pods]].any())

    def remove_with(self, requests: Floats, nodes: Flags, order: list[int] | None = None) -> Removal:
        """Try again among these nodes, with other requests. Those that are spare already are empty by now."""
        simulation = self._with_pods_at(self.removal.homes, requests)
        pools = simulation.cache.pool_loads(self._policy)
        may_go = nodes & (self.could_gain_from_requests | self.is_spare)
        order = [node for node in pools.spare_in_order if may_go[node]] if order is None else order
        order = sorted(order, key=lambda node: not self.is_spare[node])
        return self._remove(simulation, self.is_spare & ~nodes, pools.spare, order)

    def monthly_prices(self, prices: Mapping[str, float]) -> Floats:
        """Give the price of each of today's nodes and then of each that has gone, or NaN for none."""
        past, pools = self.whole_past, self.today.pools
        types = (
            past.instance_types
            if past
            else [n.labels.get(INSTANCE_TYPE, "") for n in self.today.filters.nodes]
        )
        check_prices(prices, pools.pools, set(types))
        return monthly_prices(prices, pools.pools, past.pool if past else pools.pool, types)

    def _judged_past(self) -> Past | None:
        if self.whole_past is None or self.replay.times is None:
            return None
        judged = self.replay.times[self.replay.judged]
        return self.whole_past.between(judged[0] - 3600 * self.replay.step_hours, judged[-1])

    def _doubts(self) -> MetricGaps:
        today = self.today
        if self.past:
            return MetricGaps.of_past(self.past, len(today.start.names))
        is_sampled = self.is_sampled | self.replay.has_history
        return MetricGaps.of_one_moment(
            today.pools.pool, today.start.is_sampled, self.before.homes, is_sampled
        )

    def _allowed_heat(self) -> Floats:
        """Fewer nodes may be as hot as today's are, by the cooler of the replay and what was measured."""
        ceiling = self._policy.ceiling
        heat = by_pool(self.today.pools.pool, heat_of(self.before.points, ceiling))
        if self.past:
            heat = np.minimum(heat, by_pool(self.past.pool, heat_of(self.past.points, ceiling)))
        # A replay can put more on a node than it has, and that is no standard to hold fewer nodes to.
        return np.array([heat[0], np.clip(heat[1], 100 * ceiling, 100)])

    def _is_made_hot(self) -> Flags:
        pool, ceiling = self.today.pools.pool, self._policy.ceiling
        before, after = (
            by_pool(pool, heat_of(each.points, ceiling))[1] for each in (self.before, self.after)
        )
        return np.asarray(after > np.maximum(before, 100 * ceiling))[pool]

    def _placement(self, homes: Ints) -> Placement:
        use = self.replay.of_nodes(homes)
        return Placement(homes, use, fullest(self._policy, self.today.start.usable, use))

    def _with_pods_at(self, homes: Ints, requests: Floats | None = None) -> Simulation:
        snapshot = self.replay.as_snapshot(self.today, self.snapshot, homes, requests)
        simulation = Simulation(snapshot, self._policy, self._settings, samples_nodes=True)
        # Which pools are peers must not change with the placement that is being judged.
        simulation.pools = self.today.pools
        return simulation

    def _remove(self, simulation: Simulation, gone: Flags, spare: Spare, among: list[int]) -> Removal:
        removal = Removal(simulation, self._terms, gone, spare)
        removal.run(among, lambda nodes: self._progress("Taking nodes away, on paper", nodes))
        return removal

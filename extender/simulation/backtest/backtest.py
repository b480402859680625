"""The backtest: learn each pod's use, roll every workload once under Plimsoll, and remove spare nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.simulation.backtest.metric_gaps import MetricGaps
from extender.simulation.backtest.prices import check_prices, monthly_prices
from extender.simulation.backtest.remaining_nodes import by_pool, hot_steps_and_peak
from extender.simulation.backtest.removal import Removal, RemovalRules
from extender.simulation.backtest.replay import UsageReplay, nodes_of_pods, utilization_percent
from extender.simulation.backtest.rollouts import roll_everything, why_not_simulated
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

Progress = Callable[[str, Sequence[Any]], Iterable[Any]]
"""Takes a description and some items, and yields the items while showing progress."""


@dataclass(frozen=True)
class Placement:
    """Where each pod runs, and the use that the replay gives each node as a result."""

    node_of_pod: Ints
    """Each pod's node, as a column."""
    use: Floats
    """Shape (resources, nodes, judged steps), in millicores and bytes."""
    points: Floats
    """The utilization of each node's fuller resource, in percent. Shape (nodes, judged steps)."""


class Backtest:
    """Runs the whole backtest when it is constructed, and holds the results.

    With a history, it learns from the first half and is judged on the second. Without one, the current
    samples serve for both. Pods are indexed as in `today.running`, and nodes in order of name.
    """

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
        """The cluster as the snapshot has it."""
        moment, usage_history = UsageReplay.of_one_moment(today, snapshot), snapshot.usage_history
        over_time = UsageReplay.of_history(today, usage_history, moment) if usage_history else None
        self.replay = over_time or moment
        self.is_per_node = np.array([info.pod.is_per_node for info in today.running], bool)
        """Whether each pod belongs to its node, as a DaemonSet's does."""
        self.is_sampled = today.cache.use_of([info.pod.uid for info in today.running])[1]
        """Whether each pod has a current sample."""
        self.is_measured = today.start.measuring or self.replay is not moment
        self.before = self._placement(nodes_of_pods(today))
        self.whole_history = MeasuredHistory.of(usage_history, today) if usage_history else None
        """What the nodes really did, if the history has their own use."""
        self.judged_history = self._judged_part()
        """The part of `whole_history` in which placements are judged."""
        self.metric_gaps = self._find_metric_gaps()

        simulation = today if self.replay is moment else self._with_pods_at(self.before.node_of_pod)
        # Without current samples, the history is a better guide to use than requests are.
        source_of_loads = today if today.start.measuring else simulation
        self.spare = source_of_loads.cache.pool_loads(policy)
        """The pools, with the nodes that `top` would call spare now."""
        self.scale_down_blockers = source_of_loads.cache.scale_down_blockers(policy)
        why_unpredictable = [why_not_simulated(today, info, scheduler_name) for info in today.running]
        rolled = roll_everything(
            simulation,
            why_unpredictable,
            self.metric_gaps.is_unmeasured,
            lambda batches: progress("Simulating a rollout of each workload", batches),
        )
        self.why_not_rolled = [rolled.stayed_for.get(info.pod.uid) for info in today.running]
        """For each pod, why the rollout left it in place, or None if it was rolled."""
        self.is_rolled = np.array([reason is None for reason in self.why_not_rolled], bool)
        node_of_pod = [
            today.column_of[rolled.went_to.get(info.pod.uid, info.pod.node)] for info in today.running
        ]
        self.after = self._placement(np.array(node_of_pod, np.intp))

        must_stay = np.array([bool(reason) for reason in why_unpredictable], bool)
        self._rules = RemovalRules(
            self.replay,
            self.whole_history,
            self._allowed_hot_time(),
            must_stay,
            self.metric_gaps.has_gaps,
            self._is_made_hot(),
        )
        self.removal = self.remove_spare_nodes()
        self.is_spare: Flags = ~self.removal.is_present
        """The nodes that the simulation could remove, with today's requests."""

    def remove_spare_nodes(self) -> Removal:
        """Simulate the removal of each spare node, starting from the placement that the rollout left."""
        removal = Removal(self._with_pods_at(self.after.node_of_pod), self._rules)
        removal.run(
            self.spare.spare_in_order, lambda nodes: self._progress("Simulating the removal of nodes", nodes)
        )
        return removal

    def limit(self, pool: int) -> ScaleDownLimit:
        """Why the pool cannot lose more nodes, with today's requests."""
        if self.metric_gaps.pool_has_gaps[self.today.pools.pool == pool].any():
            return ScaleDownLimit.UNKNOWN
        return self.removal.limits.get(pool) or self.spare.spare.limit(pool)

    @property
    def could_gain_from_requests(self) -> Flags:
        """The nodes of the pools that might be smaller with other requests."""
        pool = self.today.pools.pool
        return np.isin(pool, [number for number in np.unique(pool).tolist() if self._could_gain(number)])

    def _could_gain(self, pool: int) -> bool:
        limit = self.limit(pool)
        if limit is ScaleDownLimit.USAGE:
            # One pod that spikes can keep a spare node, while only requests keep the rest of the pool.
            limit = self.spare.spare.limit(pool)
        return limit in (ScaleDownLimit.REQUESTS, ScaleDownLimit.CONSTRAINTS)

    def any_runs_on(self, pods: list[int], nodes: Flags) -> bool:
        """Whether one of these pods is on one of these nodes today."""
        return bool(nodes[self.before.node_of_pod[pods]].any())

    def monthly_prices(self, prices: Mapping[str, float]) -> Floats:
        """The monthly price of today's nodes and then of the deleted ones, or NaN where there is none."""
        history, pools = self.whole_history, self.today.pools
        if history:
            types = history.instance_types
        else:
            types = [node.labels.get(INSTANCE_TYPE, "") for node in self.today.filters.nodes]
        check_prices(prices, pools.pools, set(types))
        return monthly_prices(prices, pools.pools, history.pool if history else pools.pool, types)

    def _judged_part(self) -> MeasuredHistory | None:
        if self.whole_history is None or self.replay.times is None:
            return None
        judged = self.replay.times[self.replay.judged]
        return self.whole_history.between(judged[0] - 3600 * self.replay.step_hours, judged[-1])

    def _find_metric_gaps(self) -> MetricGaps:
        today = self.today
        if self.judged_history:
            return MetricGaps.of_history(self.judged_history, len(today.start.names))
        is_sampled = self.is_sampled | self.replay.has_history
        return MetricGaps.of_one_moment(
            today.pools.pool, today.start.is_sampled, self.before.node_of_pod, is_sampled
        )

    def _allowed_hot_time(self) -> Floats:
        """Each pool's hot steps and peak today: the lower of the replayed and the measured figures."""
        ceiling = self._policy.ceiling
        allowed = by_pool(self.today.pools.pool, hot_steps_and_peak(self.before.points, ceiling))
        if self.judged_history:
            allowed = np.minimum(
                allowed,
                by_pool(self.judged_history.pool, hot_steps_and_peak(self.judged_history.points, ceiling)),
            )
        # A replay can put a node over 100%, which is not a peak to allow.
        return np.array([allowed[0], np.clip(allowed[1], 100 * ceiling, 100)])

    def _is_made_hot(self) -> Flags:
        """The nodes of the pools that the rollout alone takes further over the ceiling."""
        pool, ceiling = self.today.pools.pool, self._policy.ceiling
        before, after = (
            by_pool(pool, hot_steps_and_peak(placement.points, ceiling))[1]
            for placement in (self.before, self.after)
        )
        return np.asarray(after > np.maximum(before, 100 * ceiling))[pool]

    def _placement(self, node_of_pod: Ints) -> Placement:
        use = self.replay.of_nodes(node_of_pod)
        return Placement(node_of_pod, use, utilization_percent(self._policy, self.today.start.usable, use))

    def _with_pods_at(self, node_of_pod: Ints) -> Simulation:
        snapshot = self.replay.as_snapshot(self.today, self.snapshot, node_of_pod)
        parsed = (info.template for info in self.today.running)
        simulation = Simulation(snapshot, self._policy, self._settings, samples_nodes=True, parsed=parsed)
        # Which pools are peers must not change with the placement that is being judged.
        simulation.pools = self.today.pools
        return simulation

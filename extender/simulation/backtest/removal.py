"""Removes spare nodes one at a time, to confirm that their pods fit elsewhere and no pool gets hot."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.margins import MOST_REQUESTED, MOST_REQUESTED_AT_PEAK
from extender.scheduler.pod_info import PodInfo
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.simulation.backtest.peak_demand import PeakDemand, peak_demands
from extender.simulation.backtest.remaining_nodes import RemainingNodes
from extender.simulation.backtest.replay import UsageReplay, nodes_of_pods, requests_of
from extender.simulation.draining import drain
from extender.simulation.placing import place
from extender.simulation.simulation import Simulation

# A small node may go where a large one could not, so a pool is given up only at this many failures.
_MAX_FAILURES_PER_POOL = 3


@dataclass(frozen=True)
class RemovalRules:
    """The inputs that every removal from one cluster shares."""

    replay: UsageReplay
    history: MeasuredHistory | None
    allowed_hot_time: Floats
    """Shape (2, pools): each pool's most hot steps, and its highest peak in percent."""
    must_stay: Flags
    """Indexed by pod: where its replacement would go cannot be simulated."""
    has_gaps: Flags
    """Indexed by node: it lacks too many samples."""
    is_made_hot: Flags
    """Indexed by node: the rollout alone takes its pool further over the ceiling."""


class Removal:
    """One simulated scale-down, and its results.

    Pods, nodes and pools are all identified by index.
    """

    def __init__(self, simulation: Simulation, rules: RemovalRules) -> None:
        self._simulation, self._rules, self._pool = simulation, rules, simulation.pools.pool
        self.node_of_pod, self.is_present = nodes_of_pods(simulation), simulation.filters.is_present
        self._pods_on: defaultdict[int, list[int]] = defaultdict(list)
        is_movable = np.array([info.pod.is_reschedulable for info in simulation.running], bool)
        for pod in np.flatnonzero(is_movable).tolist():
            self._pods_on[self.node_of_pod[pod]].append(pod)
        self._takes_pods = simulation.pools.accepts_pods & ~rules.has_gaps
        requests = requests_of(simulation)
        # The pods of a node with metric gaps stay on it, so neither they nor its room count.
        counted = is_movable & ~rules.has_gaps[self.node_of_pod]
        staying = sum_by(self.node_of_pod, requests * ~is_movable, len(self._pool))
        most = MOST_REQUESTED_AT_PEAK if rules.replay.churn else MOST_REQUESTED
        self._room = (most * simulation.start.allocatable - staying) * self._takes_pods
        use = rules.replay.of_nodes(self.node_of_pod)
        self.peaks: dict[int, PeakDemand] = peak_demands(
            simulation, rules.replay, rules.history, requests, counted, use
        )
        self.remaining_nodes = RemainingNodes(
            simulation, rules.replay, use, self.peaks, self._takes_pods, rules.allowed_hot_time
        )
        self.gone: list[int] = []
        """The nodes that `run` removed, in order."""
        self.unconfirmed: dict[int, ScaleDownLimit] = {}
        """By node: why a spare node could not be removed."""
        self.limits: dict[int, ScaleDownLimit] = {}
        """By pool: the main reason in `unconfirmed`."""

    def run(self, spare: Sequence[int], progress: Callable[[Sequence[int]], Iterable[int]] = iter) -> None:
        """Try to remove each of these spare nodes, in order."""
        failures = Counter[int]()
        for node in progress(spare):
            pool = int(self._pool[node])
            limit = (
                self._try_to_remove(node) if failures[pool] < _MAX_FAILURES_PER_POOL else self.limits[pool]
            )
            if limit:
                if limit in (ScaleDownLimit.REQUESTS, ScaleDownLimit.USAGE):
                    failures[pool] += 1
                self.unconfirmed[node] = limit
                # Report a lack of room in preference to a node that was skipped. The enum is in that order.
                if failures[pool] <= 1:
                    self.limits[pool] = min(
                        limit, self.limits.get(pool, limit), key=list(ScaleDownLimit).index
                    )

    def _try_to_remove(self, node: int) -> ScaleDownLimit | None:
        """Remove the node, or change nothing and return why it must stay."""
        simulation, pods = self._simulation, self._pods_on[node]
        if self._rules.has_gaps[node]:
            return ScaleDownLimit.UNKNOWN
        if self._rules.is_made_hot[node]:
            return ScaleDownLimit.USAGE
        if self._rules.must_stay[pods].any():
            return ScaleDownLimit.CONSTRAINTS
        place_one = partial(place, simulation, among=~self._rules.has_gaps)
        drained = drain(simulation, [simulation.running[pod] for pod in pods], place_one, gone=[node])
        moves = {pod: simulation.column_of[name] for pod, name in zip(pods, drained.went_to, strict=False)}
        limit = self._why_unschedulable(drained.stuck) if drained.stuck else self._limit_at_peak(node)
        if limit or not self.remaining_nodes.try_remove(node, moves):
            drained.undo()
            return limit or ScaleDownLimit.USAGE
        for pod, destination in moves.items():
            self.node_of_pod[pod] = destination
            self._pods_on[destination].append(pod)
        self.gone.append(node)
        return None

    def _why_unschedulable(self, info: PodInfo) -> ScaleDownLimit:
        is_allowed = self._simulation.filters.allowed(info.pod, info.constraints).any()
        return ScaleDownLimit.REQUESTS if is_allowed else ScaleDownLimit.CONSTRAINTS

    def _limit_at_peak(self, node: int) -> ScaleDownLimit | None:
        simulation = self._simulation
        if (group := simulation.pools.groups[node]) not in self.peaks:
            return None
        members = simulation.pools.groups == group
        if (self.peaks[group].requests > (self._room @ (members & self.is_present)).clip(0)).any():
            return ScaleDownLimit.REQUESTS
        room = (
            simulation.policy.ceiling
            * simulation.start.usable
            @ (members & self.is_present & self._takes_pods)
        )
        return ScaleDownLimit.USAGE if (self.peaks[group].use > room).any() else None

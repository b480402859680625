"""The pods of a what-if that may be moved, why the others must stay, and where each would go."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats
from extender.model.pod import Pod
from extender.scheduler.cache.stuck import STUCK_SECONDS
from extender.scheduler.eviction.eligibility import Eligibility
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.estimate import PEAK_USE, TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.placing import destination, feasible
from extender.simulation.simulation import Simulation


@dataclass(eq=False)
class Eviction:
    """One pod to evict, and where its replacement should go."""

    pod: PodInfo
    replacement: PodInfo
    to: str
    purpose: Purpose
    because: str
    worse_nodes: frozenset[str]
    """A replacement that lands on one of these was not placed as Plimsoll would have."""
    gain: float = 0
    landed_on: str | None = None

    @property
    def workload(self) -> str:
        """namespace/Kind/name."""
        return self.pod.pod.top_owner


class Movable:
    """Pods go by their place in `simulation.running`."""

    def __init__(
        self,
        simulation: Simulation,
        eligibility: Eligibility,
        chosen: Flags,
        why_refused: Callable[[Pod], str | None] = lambda _pod: None,
    ) -> None:
        self.simulation, self.pods, self._eligibility = simulation, simulation.running, eligibility
        self._why_refused = why_refused
        uids = [each.pod.uid for each in self.pods]
        self.typical_use, is_sampled = simulation.cache.use_of(uids, TYPICAL_USE)
        self.peak_use, _ = simulation.cache.use_of(uids, PEAK_USE)
        self._current_use = np.where(is_sampled, simulation.cache.latest_use_of(uids), self.typical_use)
        self.homes = [simulation.column_of[each.pod.node] for each in self.pods]
        self._numbers_on = defaultdict[int, list[int]](list)
        for number, home in enumerate(self.homes):
            self._numbers_on[home].append(number)
        self._moves: dict[str, tuple[int, int]] = {}
        """By UID, the number and the destination's column of each pod that has been moved."""
        self.broken_nodes = simulation.cache.nodes_where_pods_fail(simulation.policy)
        self._has_ceiling = np.array([[resource in simulation.policy.resources] for resource in MEASURED])
        self.reasons: dict[int, str] = {}
        """This says why each pod that may not be moved must stay."""
        for number, (each, home) in enumerate(zip(self.pods, self.homes, strict=True)):
            reason = (
                eligibility.why_not(each, simulation.strategy_of(each)) if chosen[home] else "outside --pool"
            )
            if simulation.start.measuring and not (is_sampled[number] and simulation.start.is_sampled[home]):
                reason = reason or "no fresh sample"
            if reason:
                self.reasons[number] = reason
        movable = (number for number in range(len(self.pods)) if number not in self.reasons)
        self.numbers = sorted(movable, key=lambda number: self.pods[number].pod.key)

    def excuse_nodes_of(self, workloads: Collection[str]) -> None:
        """Stop counting a node as broken if all of its stuck pods are of just one of these workloads."""
        cache = self.simulation.cache
        overdue_at = cache.clock() - STUCK_SECONDS
        for node in self.broken_nodes - cache.nodes_in_trouble(self.simulation.policy).keys():
            pods = (pod for pod in cache.pods_on(node) if not pod.is_tied_to_its_node)
            stuck = {pod.top_owner for pod in pods if pod.unready_since <= overdue_at}
            if len(stuck) == 1 and stuck.issubset(workloads):
                self.broken_nodes.remove(node)

    def numbers_on(self, column: int) -> list[int]:
        """The pods that were on this node at the start."""
        return self._numbers_on[column]

    def movable_on(self, column: int) -> list[int]:
        """Those of them that may be moved, in order of name."""
        numbers = (number for number in self._numbers_on[column] if number not in self.reasons)
        return sorted(numbers, key=lambda number: self.pods[number].pod.key)

    def reasons_on(self, column: int) -> Counter[str]:
        """The others, counted by why they must stay."""
        return Counter(self.reasons[number] for number in self._numbers_on[column] if number in self.reasons)

    @cached_property
    def confirmed_excess(self) -> Floats:
        """By resource and node, the points by which its confirmed use was over the ceiling at the start."""
        return self._points_over_ceiling(self.simulation.cache.confirmed_use())

    def points_on_its_node(self, number: int) -> Floats:
        """By resource, the pod's current use in points of its node."""
        usable = self.simulation.start.usable[:, self.homes[number]]
        return np.asarray(100 * self._current_use[:, number] / np.where(usable > 0, usable, np.inf))

    def over_ceiling(self) -> Floats:
        """By resource and node, the points by which it may be over the ceiling after the moves so far."""
        start = self.simulation.start
        use = np.maximum(start.peak_use, start.current_use * start.is_sampled)
        for number, column in self._moves.values():
            use[:, self.homes[number]] -= self.peak_use[:, number]
            use[:, column] += self.peak_use[:, number]
        return self._points_over_ceiling(use)

    def _points_over_ceiling(self, use: Floats) -> Floats:
        points = self.simulation.in_points(use) - 100 * self.simulation.policy.ceiling
        return np.where(self._has_ceiling, points.round(6), -np.inf)

    def destination(self, number: int) -> str | None:
        """Say where the pod's replacement would go, unless that is no node to evict it for.

        The replacement is placed while the pod is terminating: still a load on its node, but not a replica.
        """
        simulation, each = self.simulation, self.pods[number]
        simulation.cache.put_pod(replace(each.pod, terminating=True))
        node = destination(simulation, self._replacement(number)) or each.pod.node
        simulation.cache.put_pod(each.pod)
        return node if self._is_worth_evicting_for(each, node) else None

    def can_take(self, number: int, node: str) -> bool:
        """Whether the pod's replacement could go to this node, even if the scheduler now prefers another."""
        simulation, info = self.simulation, self.pods[number]
        simulation.cache.put_pod(replace(info.pod, terminating=True))
        fits = feasible(simulation, self._replacement(number))[simulation.column_of[node]]
        simulation.cache.put_pod(info.pod)
        return bool(fits) and self._is_worth_evicting_for(info, node)

    def _is_worth_evicting_for(self, each: PodInfo, node: str) -> bool:
        simulation, column = self.simulation, self.simulation.column_of[node]
        is_estimated = simulation.start.measuring and not simulation.start.is_sampled[column]
        # From a node that an autoscaler has marked, the pod would be evicted again.
        is_marked = simulation.cache.marked_nodes(simulation.filters.everywhere)[column]
        if node == each.pod.node or node in self.broken_nodes or is_estimated or is_marked:
            return False
        return not simulation.would_break_a_constraint(each, node)

    def blocks_scale_down(self, number: int, node: str) -> bool:
        """Say whether the move would keep a node that its autoscaler could otherwise remove."""
        simulation, column = self.simulation, self.simulation.column_of[node]
        if not simulation.pools.strategy_of(column).frees_nodes:
            return False
        # An autoscaler would remove an empty node too, even the one that its zone keeps from being spare.
        is_from_elsewhere = simulation.pools.pool[self.homes[number]] != simulation.pools.pool[column]
        return bool(
            simulation.spare_nodes()[column] or (is_from_elsewhere and not simulation.start.is_in_use[column])
        )

    def is_refused(self, number: int) -> bool:
        """A refusal is taken to hold for all of the pod's siblings."""
        pod = self.pods[number].pod
        if refusal := self._why_refused(pod):
            self.reasons |= {n: refusal for n in self.numbers if self.pods[n].pod.owner == pod.owner}
            self.numbers = [n for n in self.numbers if n not in self.reasons]
        return bool(refusal)

    def move(self, number: int, node: str, purpose: Purpose, because: str) -> Eviction:
        """Make the move on paper. Under the same UID, the replacement carries the same use."""
        simulation, replacement, over = self.simulation, self._replacement(number), self.over_ceiling()
        with_the_pod = (over + simulation.in_points(self.peak_use[:, [number]])).max(axis=0)
        limit = 0 if purpose is Purpose.EMPTYING else over[:, self.homes[number]].max()
        worse = frozenset(simulation.filters.everywhere.where(with_the_pod > limit).names()) - {node}
        simulation.move(replacement, node)
        self._moves[replacement.pod.uid] = number, simulation.column_of[node]
        return Eviction(self.pods[number], replacement, node, purpose, because, worse)

    def put_back(self, eviction: Eviction) -> None:
        self.simulation.put(eviction.pod.pod, eviction.pod)
        del self._moves[eviction.pod.pod.uid]

    def redirect(self, eviction: Eviction, number: int, node: str | None) -> str | None:
        """Give a planned eviction this destination. With None, returns why it cannot go ahead."""
        if node is None:
            return f"{eviction.to} can no longer take it"
        eviction.to, eviction.worse_nodes = node, self.move(number, node, eviction.purpose, "").worse_nodes
        return None

    def _replacement(self, number: int) -> PodInfo:
        each = self.pods[number]
        return PodInfo(self._eligibility.replacement_of(each), each.template)

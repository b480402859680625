"""The pods of a simulation that may be moved, why the others must stay, and where each would go."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.pod import Pod
from extender.scheduler.cache.stuck import STUCK_SECONDS
from extender.scheduler.eviction.eligibility import Eligibility
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.estimate import HIGH_ESTIMATE, TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.placing import destination, feasible
from extender.simulation.simulation import Simulation


@dataclass(eq=False)
class Eviction:
    """One pod to evict, and where its replacement should go."""

    pod: PodInfo
    replacement: PodInfo
    to: str
    """The node that the replacement should get."""
    purpose: Purpose
    because: str
    """The cause, as the end of a sentence for the Event."""
    worse_nodes: frozenset[str]
    """A replacement that lands on one of these nodes was not placed as Plimsoll would have."""
    gain: float = 0
    """How much the move levels the nodes, in squared points."""
    landed_on: str | None = None
    """The node that the replacement really got."""

    @property
    def workload(self) -> str:
        """The pod's top owner, as namespace/Kind/name."""
        return self.pod.pod.top_owner


class MovablePods:
    """A simulation's pods, which a method moves and puts back as it plans.

    A pod is identified by its `index` in `pods`, and a node by its `column` in the simulation's arrays.
    Points are percentage points of a node.
    """

    def __init__(
        self,
        simulation: Simulation,
        eligibility: Eligibility,
        is_selected: Flags,
        why_refused: Callable[[Pod], str | None],
    ) -> None:
        """`is_selected` says by node whether --pool includes it. `why_refused` asks the API server."""
        self.simulation = simulation
        self.pods = simulation.running
        self._eligibility = eligibility
        self._why_refused = why_refused

        # Use is in millicores and bytes, with the shape (resources, pods).
        uids = [info.pod.uid for info in self.pods]
        self.typical_use, is_sampled = simulation.cache.use_of(uids, TYPICAL_USE)
        self.peak_use, _ = simulation.cache.use_of(uids, HIGH_ESTIMATE)
        self._current_use = np.where(is_sampled, simulation.cache.latest_use_of(uids), self.typical_use)

        self.node_columns = [simulation.column_of[info.pod.node] for info in self.pods]
        """By pod, the column of the node that it started on."""
        self._indexes_on = defaultdict[int, list[int]](list)
        for index, column in enumerate(self.node_columns):
            self._indexes_on[column].append(index)
        self._moves: dict[str, tuple[int, int]] = {}
        """By UID, the index and the destination's column of each pod that has been moved."""
        self.broken_nodes = simulation.cache.nodes_where_pods_fail(simulation.policy)
        """The nodes on which pods do not become Ready, so that none is moved there."""
        self._has_ceiling = np.array([[resource in simulation.policy.resources] for resource in MEASURED])

        self.reasons: dict[int, str] = {}
        """By index, why a pod must stay: a `NotEvictable`, or the API server's refusal."""
        start = simulation.start
        for index, (info, column) in enumerate(zip(self.pods, self.node_columns, strict=True)):
            if not is_selected[column]:
                self.reasons[index] = NotEvictable.OUTSIDE_POOL
            elif reason := eligibility.why_not(info, simulation.strategy_of(info)):
                self.reasons[index] = reason
            elif start.measuring and not (is_sampled[index] and start.is_sampled[column]):
                self.reasons[index] = NotEvictable.NO_SAMPLE
        self.evictable = self._evictable_among(range(len(self.pods)))
        """The indexes of the other pods, in order of name."""

    def allow_nodes_stuck_on(self, workloads: Collection[str]) -> None:
        """Stop counting a node as broken if all of its stuck pods are of just one of these workloads."""
        cache = self.simulation.cache
        overdue_at = cache.clock() - STUCK_SECONDS
        for node in self.broken_nodes - cache.nodes_in_trouble(self.simulation.policy).keys():
            pods = (pod for pod in cache.pods_on(node) if not pod.is_tied_to_its_node)
            stuck = {pod.top_owner for pod in pods if pod.unready_since <= overdue_at}
            if len(stuck) == 1 and stuck.issubset(workloads):
                self.broken_nodes.remove(node)

    def index_of(self, uid: str) -> int | None:
        return next((index for index, info in enumerate(self.pods) if info.pod.uid == uid), None)

    def indexes_on(self, column: int) -> list[int]:
        """The pods that started on a node."""
        return self._indexes_on[column]

    def evictable_on(self, column: int) -> list[int]:
        """The pods that started on a node and may be moved, in order of name."""
        return self._evictable_among(self._indexes_on[column])

    def _evictable_among(self, indexes: Collection[int]) -> list[int]:
        evictable = (index for index in indexes if index not in self.reasons)
        return sorted(evictable, key=lambda index: self.pods[index].pod.key)

    def reasons_on(self, column: int) -> Counter[str]:
        """The pods that must stay on a node, counted by why."""
        return Counter(self.reasons[index] for index in self._indexes_on[column] if index in self.reasons)

    @cached_property
    def confirmed_excess(self) -> Floats:
        """The points by which each node's confirmed use is over the ceiling. Shape (resources, nodes).

        It is computed once, so it must first be read while no pod is moved.
        """
        return self._points_over_ceiling(self.simulation.cache.confirmed_use())

    def points_on_its_node(self, index: int) -> Floats:
        """By resource, the pod's current use in points of its node."""
        usable = self.simulation.start.usable[:, self.node_columns[index]]
        return np.asarray(100 * self._current_use[:, index] / np.where(usable > 0, usable, np.inf))

    def over_ceiling(self) -> Floats:
        """The points by which nodes may be over the ceiling, after the moves. Shape (resources, nodes)."""
        start = self.simulation.start
        use = np.maximum(start.peak_use, start.current_use * start.is_sampled)
        for index, column in self._moves.values():
            use[:, self.node_columns[index]] -= self.peak_use[:, index]
            use[:, column] += self.peak_use[:, index]
        return self._points_over_ceiling(use)

    def _points_over_ceiling(self, use: Floats) -> Floats:
        points = self.simulation.in_points(use) - 100 * self.simulation.policy.ceiling
        return np.where(self._has_ceiling, points.round(6), -np.inf)

    def destination(self, index: int) -> str | None:
        """The node that the pod's replacement would get, or None if that is not worth an eviction.

        The replacement is placed while the pod is terminating: still a load on its node, but not a replica.
        """
        simulation, info = self.simulation, self.pods[index]
        simulation.cache.put_pod(replace(info.pod, terminating=True))
        node = destination(simulation, self._replacement(index)) or info.pod.node
        simulation.cache.put_pod(info.pod)
        return node if self._is_worth_evicting_for(info, node) else None

    def possible_destinations(self, index: int) -> Flags:
        """By node, whether `destination` might name it, which is found without ranking the nodes."""
        cache, nodes = self.simulation.cache, self.simulation.filters.all_nodes
        is_possible = cache.fits(self.pods[index].pod.requests, nodes) & ~cache.marked_nodes(nodes)
        is_possible[self.node_columns[index]] = False
        return is_possible

    def can_take(self, index: int, node: str) -> bool:
        """Whether the pod's replacement could go to `node`, even if the scheduler now prefers another."""
        simulation, info = self.simulation, self.pods[index]
        simulation.cache.put_pod(replace(info.pod, terminating=True))
        fits = feasible(simulation, self._replacement(index))[simulation.column_of[node]]
        simulation.cache.put_pod(info.pod)
        return bool(fits) and self._is_worth_evicting_for(info, node)

    def _is_worth_evicting_for(self, info: PodInfo, node: str) -> bool:
        simulation = self.simulation
        column = simulation.column_of[node]
        is_unsampled = simulation.start.measuring and not simulation.start.is_sampled[column]
        # From a node that an autoscaler has marked for removal, the pod would be evicted again.
        is_marked = simulation.cache.marked_nodes(simulation.filters.all_nodes)[column]
        if node == info.pod.node or node in self.broken_nodes or is_unsampled or is_marked:
            return False
        return not simulation.would_break_a_constraint(info, node)

    def blocks_scale_down(self, index: int, node: str) -> bool:
        """Whether the move would keep a node that its autoscaler could otherwise remove."""
        simulation = self.simulation
        column = simulation.column_of[node]
        if not simulation.pools.strategy_of(column).frees_nodes:
            return False
        if simulation.spare_nodes()[column]:
            return True
        # An autoscaler would remove an empty node too, even the one that its zone keeps from being spare.
        is_from_another_pool = (
            simulation.pools.pool[self.node_columns[index]] != simulation.pools.pool[column]
        )
        return bool(is_from_another_pool and not simulation.start.is_in_use[column])

    def is_refused(self, index: int) -> bool:
        """Whether the API server refuses a dry run of the eviction. If so, the pod's siblings stay too."""
        pod = self.pods[index].pod
        refusal = self._why_refused(pod)
        if not refusal:
            return False
        for other in self.evictable:
            if self.pods[other].pod.owner == pod.owner:
                self.reasons[other] = refusal
        self.evictable = [other for other in self.evictable if other not in self.reasons]
        return True

    def move(self, index: int, node: str, purpose: Purpose, because: str) -> Eviction:
        """Make the move in the simulation. The replacement keeps the pod's UID, and so its use."""
        simulation = self.simulation
        replacement = self._replacement(index)
        over = self.over_ceiling()
        over_with_the_pod = (over + simulation.in_points(self.peak_use[:, [index]])).max(axis=0)
        # Emptying must take no node over the ceiling. Another move must make none hotter than its source.
        limit = 0 if purpose is Purpose.EMPTYING else over[:, self.node_columns[index]].max()
        worse = frozenset(simulation.filters.all_nodes.where(over_with_the_pod > limit).names()) - {node}
        simulation.move(replacement, node)
        self._moves[replacement.pod.uid] = index, simulation.column_of[node]
        return Eviction(self.pods[index], replacement, node, purpose, because, worse)

    def undo(self, eviction: Eviction) -> None:
        """Put a moved pod back on its node."""
        self.simulation.put(eviction.pod.pod, eviction.pod)
        del self._moves[eviction.pod.pod.uid]

    def redirect(self, eviction: Eviction, index: int, node: str | None) -> str | None:
        """Give a planned eviction a new destination. With None, returns the reason to skip it."""
        if node is None:
            return f"{eviction.to} can no longer take it"
        eviction.worse_nodes = self.move(index, node, eviction.purpose, eviction.because).worse_nodes
        eviction.to = node
        return None

    def _replacement(self, index: int) -> PodInfo:
        info = self.pods[index]
        return PodInfo(self._eligibility.replacement_of(info), info.template)

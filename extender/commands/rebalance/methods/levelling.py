"""Levelling: the few moves that bring nodes closest to their pool's mean. Only a single run makes them."""

from collections.abc import Sequence

from extender.commands.rebalance.methods.method import Allowance, EvictionPlan
from extender.commands.rebalance.methods.next_move import next_move
from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.commands.rebalance.planning import PlanningContext
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


class Levelling:
    """The method that levels. It plans once, when the other methods have finished."""

    purpose = Purpose.LEVELLING

    def __init__(self, context: PlanningContext, moved_uids: set[str]) -> None:
        """`moved_uids` has the pods that this run has moved already. The caller keeps it up to date."""
        self._context = context
        self._moved_uids = moved_uids
        self._has_planned = False

    def plan(self, allowance: Allowance, open_plans: Sequence[EvictionPlan]) -> EvictionPlan | None:
        if open_plans or self._has_planned or not allowance.remaining:
            return None
        self._has_planned = True
        with self._context.simulate(None) as movable:
            evictions = _plan_levelling(movable, allowance.remaining, set(self._moved_uids))
        return EvictionPlan(self.purpose, None, evictions) if evictions else None

    def recheck(self, eviction: Eviction, movable: MovablePods, index: int) -> str | None:
        # The gain was worked out for one destination, so no other will do.
        node = eviction.to
        is_still_good = movable.can_take(index, node) and not movable.blocks_scale_down(index, node)
        return movable.redirect(eviction, index, node if is_still_good else None)

    def before_evicting(self, plan: EvictionPlan, eviction: Eviction) -> None:
        pass

    def plan_ended(self, plan: EvictionPlan) -> None:
        pass


def _plan_levelling(movable: MovablePods, max_moves: int, moved_uids: set[str]) -> list[Eviction]:
    """Greedily take the move that gains most, until none gains enough. No pod moves twice."""
    simulation = movable.simulation
    # Use fluctuates, so a node that is nearly spare must not be filled, only to be emptied by the next run.
    is_nearly_spare = simulation.spare_nodes(more_ceiling=DESTINATION_MARGIN_POINTS / 100)

    def destination_of(index: int) -> str | None:
        node = movable.destination(index)
        if not node or movable.blocks_scale_down(index, node):
            return None
        source = movable.node_columns[index]
        if is_nearly_spare[simulation.column_of[node]] and not simulation.hot_nodes()[source]:
            return None
        return node

    evictions: list[Eviction] = []
    while len(evictions) < max_moves:
        # Moving only some of a spare node's pods achieves nothing.
        is_source = ~simulation.spare_nodes() | simulation.hot_nodes()
        candidates = [
            index
            for index in movable.evictable
            if is_source[movable.node_columns[index]] and movable.pods[index].pod.uid not in moved_uids
        ]
        best = next_move(movable, candidates, destination_of) if candidates else None
        if best is None:
            break
        if not movable.is_refused(best.pod_index):
            eviction = movable.move(
                best.pod_index, best.destination, Purpose.LEVELLING, "moving it evens out the load"
            )
            eviction.gain = best.gain
            evictions.append(eviction)
            moved_uids.add(eviction.pod.pod.uid)
    return evictions

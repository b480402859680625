"""Levelling: the few moves that bring nodes closest to their pool's mean. Only a single run makes them."""

from collections.abc import Sequence

from extender.commands.rebalance.methods.method import Allowance, Plan
from extender.commands.rebalance.methods.next_move import next_move
from extender.commands.rebalance.movable import Eviction, Movable
from extender.commands.rebalance.planner import Planner
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


class Levelling:
    """The method that levels. It plans once, when the other methods have finished."""

    purpose = Purpose.LEVELLING

    def __init__(self, planner: Planner, moved: set[str]) -> None:
        """`moved` has the UIDs of the pods that this run has moved already, and is kept up by the caller."""
        self._planner, self._moved = planner, moved
        self._has_planned = False

    def plan(self, allowance: Allowance, open_plans: Sequence[Plan]) -> Plan | None:
        if open_plans or self._has_planned or not allowance.left:
            return None
        self._has_planned = True
        with self._planner.movable(None) as movable:
            evictions = _plan_levelling(movable, allowance.left, set(self._moved))
        return Plan(self.purpose, None, evictions) if evictions else None

    def why_not_now(self, eviction: Eviction, movable: Movable, number: int) -> str | None:
        """The gain was worked out for one destination, so no other will do."""
        can_take_it = movable.can_take(number, eviction.to) and not movable.blocks_scale_down(
            number, eviction.to
        )
        return movable.redirect(eviction, number, eviction.to if can_take_it else None)

    def before_evicting(self, plan: Plan, eviction: Eviction) -> None:
        pass

    def ended(self, plan: Plan) -> None:
        pass


def _plan_levelling(movable: Movable, most: int, moved: set[str]) -> list[Eviction]:
    """Greedily, by the fall in the summed squared distance of nodes from their pool's mean."""
    simulation = movable.simulation
    # Use hovers, so a node that is nearly spare must not be filled, only to be emptied by the next run.
    is_nearly_spare = simulation.spare_nodes(more_ceiling=DESTINATION_MARGIN_POINTS / 100)

    def destination(number: int) -> str | None:
        node = movable.destination(number)
        if not node or movable.blocks_scale_down(number, node):
            return None
        if is_nearly_spare[simulation.column_of[node]] and not simulation.hot_nodes()[movable.homes[number]]:
            return None
        return node

    evictions: list[Eviction] = []
    while len(evictions) < most:
        # Taking some pods off a spare node would be in vain, unless all go.
        is_source = ~simulation.spare_nodes() | simulation.hot_nodes()
        numbers = [
            number
            for number in movable.numbers
            if is_source[movable.homes[number]] and movable.pods[number].pod.uid not in moved
        ]
        best = next_move(movable, numbers, destination) if numbers else None
        if best is None:
            break
        if not movable.is_refused(number := numbers[best.position]):
            evictions.append(
                movable.move(number, best.destination, Purpose.LEVELLING, "that levels the nodes")
            )
            evictions[-1].gain = best.gain
            moved.add(movable.pods[number].pod.uid)
    return evictions

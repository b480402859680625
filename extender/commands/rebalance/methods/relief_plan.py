"""The fewest moves that would bring one hot node under the ceiling."""

from collections import Counter

import numpy as np

from extender.commands.rebalance.methods.method import NoPlan
from extender.commands.rebalance.methods.next_move import levelling_gain
from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


def plan_relief(movable: MovablePods, column: int, because: str) -> list[Eviction] | Counter[str]:
    """The moves for the node in `column`, or else a count of its pods by why they stay.

    Among the plans with the fewest evictions, it takes the one whose highest priority is lowest.
    The simulation is left as it was.
    """
    best = _plan_with(movable, column, movable.evictable_on(column), because)
    if isinstance(best, Counter) or not best:
        return best
    highest = max(eviction.pod.priority for eviction in best)
    priorities = {index: movable.pods[index].priority for index in movable.evictable_on(column)}
    for limit in sorted({priority for priority in priorities.values() if priority < highest}):
        candidates = [index for index, priority in priorities.items() if priority <= limit]
        plan = _plan_with(movable, column, candidates, because)
        if isinstance(plan, list) and len(plan) <= len(best):
            return plan
    return best


def _plan_with(
    movable: MovablePods, column: int, candidates: list[int], because: str
) -> list[Eviction] | Counter[str]:
    """Greedily take pods out of `candidates` until the node is under the ceiling."""
    excess = movable.confirmed_excess[:, column].clip(0)
    points = {index: movable.points_on_its_node(index) for index in candidates}
    evictions: list[Eviction] = []
    staying: Counter[str] = Counter()

    def preference(index: int) -> tuple[float, int, float]:
        # Of pods that would each be enough, prefer the lowest priority, and then the largest,
        # which frees the most headroom.
        excess_removed = round(float(np.minimum(points[index], excess).sum()), 6)
        return excess_removed, -movable.pods[index].priority, points[index][excess > 0].sum()

    while excess.any() and candidates:
        index = max(candidates, key=preference)
        candidates.remove(index)
        if index in movable.reasons:
            continue
        node = destination_with_room(movable, index)
        if not node:
            staying[NoPlan.NO_ROOM] += 1
        elif not movable.is_refused(index):
            gain = levelling_gain(movable, index, node)
            eviction = movable.move(index, node, Purpose.RELIEF, because)
            eviction.gain = gain
            evictions.append(eviction)
            excess = (excess - points[index]).round(6).clip(0)
    for eviction in evictions:
        movable.undo(eviction)
    if not excess.any():
        return evictions
    staying[NoPlan.TOO_SMALL] = len(evictions)
    return staying + movable.reasons_on(column)


def destination_with_room(
    movable: MovablePods, index: int, margin: float = DESTINATION_MARGIN_POINTS
) -> str | None:
    """The node that the pod's replacement would get, if that then stays `margin` points under the ceiling."""
    pod_points = movable.simulation.in_points(movable.peak_use[:, [index]])
    has_room = (movable.over_ceiling() + pod_points).max(axis=0) <= -margin
    if not (has_room & movable.possible_destinations(index)).any():
        # Asking the scheduler is costly.
        return None
    node = movable.destination(index)
    return node if node and has_room[movable.simulation.column_of[node]] else None

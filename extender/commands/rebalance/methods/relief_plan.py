"""The fewest moves that would bring one hot node under the ceiling."""

from collections import Counter

import numpy as np

from extender.arrays import Floats
from extender.commands.rebalance.methods.next_move import levelling_gain
from extender.commands.rebalance.movable import Eviction, Movable
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS

NO_ROOM = f"would land on no node that stays {DESTINATION_MARGIN_POINTS} points under the ceiling"
TOO_SMALL = "could move, but that would not be enough"


def plan_relief(movable: Movable, column: int, because: str) -> list[Eviction] | Counter[str]:
    """The moves, or else a count of the node's pods by why they stay. The simulation is left as it was.

    Among the plans with the fewest evictions, it takes the one whose highest priority is lowest.
    """
    best = _plan(movable, column, movable.movable_on(column), because)
    if isinstance(best, Counter) or not best:
        return best
    highest = max(eviction.pod.priority for eviction in best)
    priorities = {number: movable.pods[number].priority for number in movable.movable_on(column)}
    for limit in sorted({priority for priority in priorities.values() if priority < highest}):
        plan = _plan(movable, column, [number for number, own in priorities.items() if own <= limit], because)
        if isinstance(plan, list) and len(plan) <= len(best):
            return plan
    return best


def _plan(movable: Movable, column: int, untried: list[int], because: str) -> list[Eviction] | Counter[str]:
    excess = movable.confirmed_excess[:, column].clip(0)
    points = {number: movable.points_on_its_node(number) for number in untried}
    evictions: list[Eviction] = []
    staying: Counter[str] = Counter()

    def preference(number: int) -> tuple[float, int, float]:
        # Of pods that would each be enough, prefer the largest, which frees the most headroom.
        taken_off = round(float(np.minimum(points[number], excess).sum()), 6)
        return taken_off, -movable.pods[number].priority, points[number][excess > 0].sum()

    while excess.any() and untried:
        number = max(untried, key=preference)
        untried.remove(number)
        if number in movable.reasons:
            continue
        if not (node := destination_with_room(movable, number)):
            staying[NO_ROOM] += 1
        elif not movable.is_refused(number):
            gain = levelling_gain(movable, number, node)
            evictions.append(movable.move(number, node, Purpose.RELIEF, because))
            evictions[-1].gain = gain
            excess = (excess - points[number]).round(6).clip(0)
    for eviction in evictions:
        movable.put_back(eviction)
    if not excess.any():
        return evictions
    staying[TOO_SMALL] = len(evictions)
    return staying + movable.reasons_on(column)


def destination_with_room(
    movable: Movable, number: int, margin: float = DESTINATION_MARGIN_POINTS
) -> str | None:
    """The node that the pod's replacement would get, if that then stays `margin` points under the ceiling."""
    with_the_pod: Floats = movable.over_ceiling() + movable.simulation.in_points(
        movable.peak_use[:, [number]]
    )
    has_room = with_the_pod.max(axis=0) <= -margin
    # The scheduler need not be asked about a pod that no node has room for.
    node = movable.destination(number) if has_room.any() else None
    return node if node and has_room[movable.simulation.column_of[node]] else None

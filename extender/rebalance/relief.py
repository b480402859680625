"""The fewest moves that would bring one hot node under the ceiling."""

from collections import Counter

import numpy as np

from extender.rebalance.movable import MARGIN_POINTS, Eviction, Movable, Purpose

NO_ROOM = f"would land on no node that stays {MARGIN_POINTS} points under the ceiling"
TOO_SMALL = "could move, but that would not be enough"


def plan_relief(movable: Movable, column: int, because: str) -> list[Eviction] | Counter[str]:
    """Give the moves, or else why each of the node's pods stays. The what-if is left as it was."""
    what_if = movable.what_if
    relief = what_if.in_points(np.ones((len(movable.peak_use), 1)))[:, [column]] * movable.peak_use
    untried = [number for number in movable.numbers if movable.homes[number] == column]
    evictions: list[Eviction] = []
    staying: Counter[str] = Counter()
    while (excess := movable.over_ceiling()[:, [column]].clip(0)).any() and untried:
        # Of pods that would each be enough, the largest leaves the node longest at peace.
        taken_off = np.minimum(relief, excess).sum(axis=0).round(6)
        number = max(untried, key=lambda n: (taken_off[n], relief[excess[:, 0] > 0, n].sum()))
        untried.remove(number)
        if number in movable.reasons:
            continue
        if not (node := destination_with_room(movable, number)):
            staying[NO_ROOM] += 1
        elif not movable.is_refused(number):
            evictions.append(movable.move(number, node, Purpose.RELIEF, because))
    for eviction in evictions:
        movable.put_back(eviction)
    if not excess.any():
        return evictions
    staying[TOO_SMALL] = len(evictions)
    return staying + Counter(reason for n, reason in movable.reasons.items() if movable.homes[n] == column)


def destination_with_room(movable: Movable, number: int, margin: float = MARGIN_POINTS) -> str | None:
    with_the_pod = movable.over_ceiling() + movable.what_if.in_points(movable.peak_use[:, [number]])
    has_room = with_the_pod.max(axis=0) <= -margin
    # The scheduler need not be asked about a pod that no node has room for.
    node = movable.destination(number) if has_room.any() else None
    return node if node and has_room[movable.what_if.column_of[node]] else None

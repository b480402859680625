"""The moves that would empty one spare node, for its autoscaler to remove."""

from extender.model.quantity import CPU
from extender.rebalance.movable import MARGIN_POINTS, Eviction, Movable, Purpose
from extender.whatif.draining import drain
from extender.whatif.pod_info import PodInfo


def plan_emptying(movable: Movable, numbers: list[int], is_begun: bool = False) -> list[Eviction] | str:
    """Give a move for each of a node's pods, the largest first, or else why they cannot all go."""
    if reason := next(filter(None, map(movable.reasons.get, numbers)), None):
        return reason
    what_if, pods = movable.what_if, movable.pods
    order = sorted(numbers, key=lambda n: (-pods[n].pod.requests.get(CPU, 0), pods[n].pod.key))
    evictions: list[Eviction] = []

    def evict(each: PodInfo) -> str | None:
        number = order[len(evictions)]
        node = movable.destination(number)
        if not node or movable.wakes(number, node):
            return None
        because = f"its pool can do without {each.pod.node}"
        evictions.append(movable.move(number, node, Purpose.EMPTYING, because))
        return node

    drained = drain(what_if, [pods[number] for number in order], evict)
    over = movable.over_ceiling()[:, [what_if.column_of[node] for node in drained.went_to]]
    drained.undo()
    if drained.stuck:
        return "a pod would go to no node that stays"
    if (over > 0).any():
        return "another node would pass the ceiling"
    if (over > -MARGIN_POINTS).any() and not is_begun:
        return f"another node would come within {MARGIN_POINTS} points of the ceiling"
    return next((movable.reasons[number] for number in numbers if movable.is_refused(number)), evictions)

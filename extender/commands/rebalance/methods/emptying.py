"""Emptying: moving every pod off a spare node, for its autoscaler to remove."""

from collections import Counter
from collections.abc import Sequence

from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.methods.emptied import EmptiedNodes
from extender.commands.rebalance.methods.method import Allowance, Plan
from extender.commands.rebalance.methods.relief_plan import destination_with_room
from extender.commands.rebalance.movable import Eviction, Movable
from extender.commands.rebalance.planner import NodeAttempts, Planner
from extender.model.quantity import CPU
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS

CANNOT_EMPTY = "CannotEmpty"


class Emptying:
    """The method that empties spare nodes, one at a time."""

    purpose = Purpose.EMPTYING

    def __init__(self, planner: Planner, evicts: bool) -> None:
        """Unless it `evicts`, no node is expected to go."""
        self._planner, self._evicts = planner, evicts
        self._attempts = NodeAttempts(planner, CANNOT_EMPTY)
        self.emptied = EmptiedNodes(planner.cluster, planner.store)
        self.not_emptied: dict[str, str] = {}
        """By spare node, the first reason why it could not be emptied."""
        self.last_begun: tuple[str, int] | None = None
        """A node, and how many pods it had to move."""
        self._has_more_pods = False

    def plan(self, allowance: Allowance, open_plans: Sequence[Plan]) -> Plan | None:
        planner, monitor = self._planner, self._planner.monitor
        barred = self.emptied.barred(monitor.pools)
        reasons = self.not_emptied | barred
        self.not_emptied = {node: reasons[node] for node in monitor.spare if node in reasons}
        if not allowance.left or any(plan.purpose is self.purpose for plan in open_plans):
            return None
        begun = planner.store.read().emptying
        if begun and not monitor.may_be_emptied(begun):
            self._note_begun(begun := None)
        busy = {*barred, *(plan.node for plan in open_plans)}
        if not (due := [begun] if begun else self._attempts.due(n for n in monitor.spare if n not in busy)):
            return None
        obstacles: dict[str, Counter[str]] = {}
        with planner.movable(due) as movable:
            plan = self._first_plan(due, movable, bool(begun), obstacles)
        for node, counts in obstacles.items():
            self.not_emptied[node] = next(iter(counts))
            why = "; ".join(f"{reason} ({count})" for reason, count in counts.most_common())
            self._attempts.report(node, f"{node} is spare, and cannot be emptied: {why}.")
        self._note_begun(plan.node if plan else None)
        if plan and plan.node:
            self.not_emptied.pop(plan.node, None)
            self.last_begun = plan.node, len(plan.evictions)
            self._has_more_pods = len(plan.evictions) > allowance.left
            del plan.evictions[allowance.left :]
        # A node that was begun and cannot be finished must not keep a single run from trying the others.
        return self.plan(allowance, open_plans) if begun and not plan else plan

    def _first_plan(
        self, nodes: list[str], movable: Movable, is_begun: bool, obstacles: dict[str, Counter[str]]
    ) -> Plan | None:
        """Plan for the first node that can be emptied, and add to `obstacles` why those before it cannot."""
        for node in nodes:
            self._attempts.note_try(node)
            if (column := movable.simulation.column_of.get(node)) is None:
                continue
            evictions = plan_emptying(movable, column, is_begun)
            if isinstance(evictions, Counter):
                obstacles[node] = evictions
            elif evictions:
                return Plan(self.purpose, node, evictions)
        return None

    def why_not_now(self, eviction: Eviction, movable: Movable, number: int) -> str | None:
        node = destination_with_room(movable, number, margin=0)
        return movable.redirect(
            eviction, number, None if node and movable.blocks_scale_down(number, node) else node
        )

    def before_evicting(self, plan: Plan, eviction: Eviction) -> None:
        pass

    def ended(self, plan: Plan) -> None:
        """A node that has more pods than the allowance covered stays begun, for a later hour or run."""
        if plan.evictions or not self._has_more_pods:
            self._note_begun(None)
        if plan.node and self._evicts and not (plan.evictions or self._has_more_pods):
            self.emptied.note(plan.node)

    def _note_begun(self, node: str | None) -> None:
        change_if_needed(self._planner.store, lambda journal: setattr(journal, "emptying", node))


def plan_emptying(movable: Movable, column: int, is_begun: bool) -> list[Eviction] | Counter[str]:
    """A move for each of a node's pods, the largest first, or else a count of its pods by why they stay."""
    pods = movable.pods
    numbers = [number for number in movable.numbers_on(column) if pods[number].pod.is_reschedulable]
    if staying := Counter(movable.reasons[number] for number in numbers if number in movable.reasons):
        return staying
    numbers.sort(key=lambda number: (-pods[number].pod.requests.get(CPU, 0), pods[number].pod.key))
    evictions: list[Eviction] = []
    obstacle = None
    for number in numbers:
        node = movable.destination(number)
        if not node or movable.blocks_scale_down(number, node):
            obstacle = "a pod would go to no node that stays"
            break
        because = f"its pool can do without {pods[number].pod.node}"
        evictions.append(movable.move(number, node, Purpose.EMPTYING, because))
        over = movable.over_ceiling()[:, movable.simulation.column_of[node]].max()
        if over > 0:
            obstacle = "another node would pass the ceiling"
            break
        if over > -DESTINATION_MARGIN_POINTS and not is_begun:
            obstacle = f"another node would come within {DESTINATION_MARGIN_POINTS} points of the ceiling"
            break
    for eviction in evictions:
        movable.put_back(eviction)
    if obstacle:
        return Counter([obstacle])
    return Counter(movable.reasons[number] for number in numbers if movable.is_refused(number)) or evictions

"""Emptying: moving every pod off a spare node, for its autoscaler to remove."""

from collections import Counter
from collections.abc import Sequence

from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.methods.emptied import EmptiedNodes
from extender.commands.rebalance.methods.method import Allowance, EvictionPlan, NoPlan, describe_counts
from extender.commands.rebalance.methods.relief_plan import destination_with_room
from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.commands.rebalance.planning import NodeAttempts, PlanningContext
from extender.model.quantity import CPU
from extender.scheduler.eviction.journal import Journal, Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS

CANNOT_EMPTY = "CannotEmpty"
"""The reason of the Event on a spare node that cannot be emptied."""


class Emptying:
    """The method that empties spare nodes, one at a time.

    The journal names the node in progress, which is finished before any other, even by a later run.
    """

    purpose = Purpose.EMPTYING

    def __init__(self, context: PlanningContext, evicts: bool) -> None:
        """`evicts` is false for a preview or a dry run, after which no node is expected to be removed."""
        self._context = context
        self._evicts = evicts
        self._attempts = NodeAttempts(context, CANNOT_EMPTY)
        self.emptied = EmptiedNodes(context.cluster, context.store)
        self.not_emptied: dict[str, str] = {}
        """By spare node, the first reason why it could not be emptied."""
        self.last_started: tuple[str, int] | None = None
        """The node of the latest plan, and how many pods it had to move."""
        self._exceeds_allowance = False
        """Whether that node has more pods than its plan could include."""

    def plan(self, allowance: Allowance, open_plans: Sequence[EvictionPlan]) -> EvictionPlan | None:
        context, monitor = self._context, self._context.monitor
        excluded = self.emptied.excluded_nodes(monitor.pools)
        reasons = self.not_emptied | excluded
        self.not_emptied = {node: reasons[node] for node in monitor.spare if node in reasons}
        if not allowance.remaining or any(plan.purpose is self.purpose for plan in open_plans):
            return None

        in_progress = context.store.read().emptying
        if in_progress and not monitor.is_in_shrinking_pool(in_progress):
            in_progress = None
            self._set_in_progress(None)
        if in_progress:
            nodes = [in_progress]
        else:
            skipped = {*excluded, *(plan.node for plan in open_plans)}
            nodes = self._attempts.due(node for node in monitor.spare if node not in skipped)
        if not nodes:
            return None

        obstacles: dict[str, Counter[str]] = {}
        with context.simulate(nodes) as movable:
            plan = self._first_plan(nodes, movable, bool(in_progress), obstacles)
        for node, counts in obstacles.items():
            self.not_emptied[node] = next(iter(counts))
            first = self.not_emptied[node]
            why = first if isinstance(first, NoPlan) else describe_counts(counts)
            self._attempts.report(node, f"{node} is spare, but cannot be emptied: {why}.")
        self._set_in_progress(plan.node if plan else None)

        if plan and plan.node:
            self.not_emptied.pop(plan.node, None)
            self.last_started = plan.node, len(plan.evictions)
            self._exceeds_allowance = len(plan.evictions) > allowance.remaining
            del plan.evictions[allowance.remaining :]
        elif in_progress:
            # A node that cannot be finished must not keep a single run from trying the others.
            return self.plan(allowance, open_plans)
        return plan

    def _first_plan(
        self, nodes: list[str], movable: MovablePods, is_in_progress: bool, obstacles: dict[str, Counter[str]]
    ) -> EvictionPlan | None:
        """Plan for the first node that can be emptied, and add to `obstacles` why those before it cannot."""
        for node in nodes:
            self._attempts.note_attempt(node)
            column = movable.simulation.column_of.get(node)
            if column is None:
                continue
            evictions = plan_emptying(movable, column, is_in_progress)
            if isinstance(evictions, Counter):
                obstacles[node] = evictions
            elif evictions:
                return EvictionPlan(self.purpose, node, evictions)
        return None

    def recheck(self, eviction: Eviction, movable: MovablePods, index: int) -> str | None:
        node = destination_with_room(movable, index, margin=0)
        if node and movable.blocks_scale_down(index, node):
            node = None
        return movable.redirect(eviction, index, node)

    def before_evicting(self, plan: EvictionPlan, eviction: Eviction) -> None:
        pass

    def plan_ended(self, plan: EvictionPlan) -> None:
        was_abandoned = bool(plan.evictions)
        if self._exceeds_allowance and not was_abandoned:
            # The node stays in progress, for a later hour or run.
            return
        self._set_in_progress(None)
        if plan.node and self._evicts and not was_abandoned:
            self.emptied.add(plan.node)

    def _set_in_progress(self, node: str | None) -> None:
        def edit(journal: Journal) -> None:
            journal.emptying = node

        change_if_needed(self._context.store, edit)


def plan_emptying(movable: MovablePods, column: int, is_in_progress: bool) -> list[Eviction] | Counter[str]:
    """A move for each of a node's pods, the largest first, or else a count of the reasons against it.

    Destinations must stay a margin under the ceiling, unless the node is in progress already.
    The simulation is left as it was.
    """
    pods = movable.pods
    indexes = [index for index in movable.indexes_on(column) if pods[index].pod.is_reschedulable]
    staying = Counter(movable.reasons[index] for index in indexes if index in movable.reasons)
    if staying:
        return staying
    indexes.sort(key=lambda index: (-pods[index].pod.requests.get(CPU, 0), pods[index].pod.key))
    evictions: list[Eviction] = []
    obstacle: str | None = None
    for index in indexes:
        node = movable.destination(index)
        if not node or movable.blocks_scale_down(index, node):
            obstacle = NoPlan.NO_DESTINATION
            break
        because = f"its pool no longer needs {pods[index].pod.node}"
        evictions.append(movable.move(index, node, Purpose.EMPTYING, because))
        points_over = movable.over_ceiling()[:, movable.simulation.column_of[node]].max()
        if points_over > 0:
            obstacle = NoPlan.OVER_CEILING
            break
        if points_over > -DESTINATION_MARGIN_POINTS and not is_in_progress:
            obstacle = NoPlan.NEAR_CEILING
            break
    for eviction in evictions:
        movable.undo(eviction)
    if obstacle:
        return Counter([obstacle])
    refusals = Counter(movable.reasons[index] for index in indexes if movable.is_refused(index))
    return refusals or evictions

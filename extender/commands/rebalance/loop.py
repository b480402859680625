"""The one loop of `rebalance`. `--watch` runs it for good, and a single run until no move remains.

Each pass makes at most one eviction, and then begins again with the first method. So relief never waits for
more than one of emptying's replacements.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from extender.clients.api_server.events import Event
from extender.clients.api_server.evicting import GONE
from extender.commands.rebalance.evicting.evictor import Mover, Outcome, Result, require_no_backoff
from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.evicting.replacements import review_replacements
from extender.commands.rebalance.methods.method import Allowance, Method, Plan
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.planner import Planner
from extender.model.pod import Pod
from extender.scheduler.eviction.journal import Journal, Purpose


class Loop:
    """Asks each method in turn for a plan, and carries the plans out."""

    def __init__(
        self,
        planner: Planner,
        methods: Sequence[Method],
        mover: Mover,
        allowance: Callable[[Purpose, Sequence[Plan]], Allowance],
        look: Callable[[], None],
        on_outcome: Callable[[Eviction, Outcome], None],
    ) -> None:
        """`allowance` is given the open plans. `look` updates the monitor, or raises if it is stale."""
        self._planner, self._methods, self._mover = planner, methods, mover
        self._allowance, self._look, self._on_outcome = allowance, look, on_outcome
        self._plans: list[Plan] = []
        self.failed_while_warming = 0
        """How many replacements became available, and then did not stay Ready."""

    def run(self) -> None:
        """Make every eviction that can be made now."""
        while True:
            self._look()
            self.review_replacements()
            require_no_backoff(self._planner.store.read(), self._planner.cluster.now())
            if not any(map(self._advance, self._methods)):
                return

    def waits_until(self) -> float | None:
        """When the first replacement that an open plan waits for will be warm. None if no plan is open."""
        journal = self._planner.store.read()
        times = (journal.warm_at(eviction.workload) for plan in self._plans for eviction in plan.evictions)
        return min((time or 0 for time in times), default=None)

    def give_up_plans(self) -> None:
        """Forget the open plans, which will be out of date by the time that evictions may go on."""
        self._plans.clear()

    def review_replacements(self) -> list[Pod]:
        """Returns the replacements that have failed since the last review."""
        planner, now = self._planner, self._planner.cluster.now()
        failed = {}

        def review(journal: Journal) -> None:
            journal.correct_times(now)
            failed.update(review_replacements(journal, planner.view.cache, planner.limits.warm_up, now))

        change_if_needed(planner.store, review)
        for workload, pod in failed.items():
            self.failed_while_warming += 1
            namespace, _, name = pod.key.partition("/")
            message = (
                f"{name} replaced an evicted pod, and did not stay Ready. {workload} is left alone for now."
            )
            planner.record(Event(f"{namespace}/Pod/{name}", pod.uid, "ReplacementFailed", message, True))
        return list(failed.values())

    def _advance(self, method: Method) -> bool:
        """Make one of the method's evictions, from an open plan or else a new one. False if there is none."""
        journal = self._planner.store.read()
        for plan in (plan for plan in self._plans if plan.purpose is method.purpose):
            if self._advance_plan(method, plan, journal):
                return True
        new_plan = method.plan(self._allowance(method.purpose, self._plans), self._plans)
        if new_plan:
            self._plans.append(new_plan)
            self._advance_plan(method, new_plan, journal)
        return new_plan is not None

    def _advance_plan(self, method: Method, plan: Plan, journal: Journal) -> bool:
        eviction = next((e for e in plan.evictions if journal.warm_at(e.workload) is None), None)
        if eviction is None:
            return False
        # Another run may have spent the allowance while this one was frozen.
        goes_on = self._allowance(method.purpose, ()).left > 0 and self._evict(method, plan, eviction)
        if not (goes_on and plan.evictions):
            self._plans.remove(plan)
            method.ended(plan)
        return True

    def _evict(self, method: Method, plan: Plan, eviction: Eviction) -> bool:
        """Returns whether the rest of the plan is still worth carrying out."""
        self._planner.view.refresh()
        outcome = self._mover.carry_out(
            eviction,
            why_not_now=lambda: self._why_not_now(method, eviction),
            before_evicting=lambda: method.before_evicting(plan, eviction),
        )
        plan.made += outcome.was_sent
        is_done = outcome.result in (Result.MOVED, Result.DRY_RUN) or outcome.reason == GONE
        if is_done or plan.node is None:
            plan.evictions.remove(eviction)
        self._on_outcome(eviction, outcome)
        if outcome.was_sent:
            self._planner.view.refresh()
        return is_done or plan.node is None

    def _why_not_now(self, method: Method, eviction: Eviction) -> str | None:
        """Simulate the move again, now that the moves before it have been made."""
        self._look()
        pod = eviction.pod.pod
        limits = replace(self._planner.limits, namespaces=(eviction.pod.namespace,))
        with self._planner.movable([pod.node], limits) as movable:
            number = next((n for n, info in enumerate(movable.pods) if info.pod.uid == pod.uid), None)
            if number is None or movable.pods[number].pod.terminating:
                return GONE
            if eviction.to not in movable.simulation.column_of:
                return f"{eviction.to} has gone"
            return method.why_not_now(eviction, movable, number)

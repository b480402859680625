"""The loop that evicts. `--watch` runs it at every poll, and a single run until no move remains.

Each pass makes at most one eviction, and then begins again with the first method. So relief never waits for
more than one of emptying's replacements.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from extender.clients.api_server.events import Event
from extender.clients.api_server.evicting import GONE
from extender.commands.rebalance.evicting.evictor import MoveOutcome, Mover, MoveResult, require_no_backoff
from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.evicting.replacements import review_replacements
from extender.commands.rebalance.methods.method import Allowance, EvictionPlan, Method
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.planning import PlanningContext
from extender.model.pod import Pod
from extender.scheduler.eviction.journal import Journal, Purpose


class EvictionLoop:
    """Asks each method in turn for a plan, and carries the plans out."""

    def __init__(
        self,
        context: PlanningContext,
        methods: Sequence[Method],
        mover: Mover,
        allowance: Callable[[Purpose, Sequence[EvictionPlan]], Allowance],
        update_monitor: Callable[[], None],
        on_outcome: Callable[[Eviction, MoveOutcome], None],
    ) -> None:
        """`allowance` is given the open plans. `update_monitor` raises if the cache is too stale to use."""
        self._context = context
        self._methods = methods
        self._mover = mover
        self._allowance = allowance
        self._update_monitor = update_monitor
        self._on_outcome = on_outcome
        self._open_plans: list[EvictionPlan] = []
        self.failed_while_warming = 0
        """How many replacements became available, and then did not stay Ready."""

    def run(self) -> None:
        """Make every eviction that can be made now."""
        while True:
            self._update_monitor()
            self.review_replacements()
            require_no_backoff(self._context.store.read(), self._context.cluster.now())
            if not any(self._advance(method) for method in self._methods):
                return

    def waits_until(self) -> float | None:
        """When the first replacement that an open plan waits for will be warm. None if no plan is open."""
        journal = self._context.store.read()
        workloads = [eviction.workload for plan in self._open_plans for eviction in plan.evictions]
        return min((journal.warm_at(workload) or 0 for workload in workloads), default=None)

    def abandon_plans(self) -> None:
        """Forget the open plans, which will be out of date by the time that evictions resume."""
        self._open_plans.clear()

    def review_replacements(self) -> list[Pod]:
        """Update the journal's replacements, and return those that have failed since the last review."""
        context = self._context
        now = context.cluster.now()
        failed = {}

        def edit(journal: Journal) -> None:
            journal.correct_times(now)
            failed.update(review_replacements(journal, context.view.cache, context.limits.warm_up, now))

        change_if_needed(context.store, edit)
        for workload, pod in failed.items():
            self.failed_while_warming += 1
            namespace, _, name = pod.key.partition("/")
            message = (
                f"{name} replaced an evicted pod, and did not stay Ready. {workload} is left alone for now."
            )
            about = f"{namespace}/Pod/{name}"
            context.record(Event(about, pod.uid, "ReplacementFailed", message, is_warning=True))
        return list(failed.values())

    def _advance(self, method: Method) -> bool:
        """Try one of the method's evictions, from an open plan or else a new one. False if there is none."""
        journal = self._context.store.read()
        for plan in self._open_plans:
            if plan.purpose is method.purpose and self._advance_plan(method, plan, journal):
                return True
        new_plan = method.plan(self._allowance(method.purpose, self._open_plans), self._open_plans)
        if new_plan is None:
            return False
        self._open_plans.append(new_plan)
        self._advance_plan(method, new_plan, journal)
        return True

    def _advance_plan(self, method: Method, plan: EvictionPlan, journal: Journal) -> bool:
        """Try the plan's next eviction. False if all of them wait for a replacement to warm up."""
        ready = (eviction for eviction in plan.evictions if journal.warm_at(eviction.workload) is None)
        eviction = next(ready, None)
        if eviction is None:
            return False
        # Another run may have spent the allowance while this one was frozen.
        has_allowance = self._allowance(method.purpose, ()).remaining > 0
        should_continue = has_allowance and self._evict(method, plan, eviction)
        if not should_continue or not plan.evictions:
            self._open_plans.remove(plan)
            method.plan_ended(plan)
        return True

    def _evict(self, method: Method, plan: EvictionPlan, eviction: Eviction) -> bool:
        """Carry out one eviction, and return whether the rest of the plan is still worth carrying out."""
        self._context.view.refresh()
        outcome = self._mover.carry_out(
            eviction,
            recheck=lambda: self._recheck(method, eviction),
            before_evicting=lambda: method.before_evicting(plan, eviction),
        )
        if outcome.was_sent:
            plan.sent += 1
        has_left = outcome.result in (MoveResult.MOVED, MoveResult.DRY_RUN) or outcome.reason == GONE
        # A plan for one node needs all of its evictions. Levelling can do without any one.
        should_continue = has_left or plan.node is None
        if should_continue:
            plan.evictions.remove(eviction)
        self._on_outcome(eviction, outcome)
        if outcome.was_sent:
            self._context.view.refresh()
        return should_continue

    def _recheck(self, method: Method, eviction: Eviction) -> str | None:
        """Simulate the move again, now that earlier moves have been made. Returns the reason to skip it."""
        self._update_monitor()
        pod = eviction.pod.pod
        limits = replace(self._context.limits, namespaces=(eviction.pod.namespace,))
        with self._context.simulate([pod.node], limits) as movable:
            index = movable.index_of(pod.uid)
            if index is None or movable.pods[index].pod.terminating:
                return GONE
            if eviction.to not in movable.simulation.column_of:
                return f"{eviction.to} has gone"
            return method.recheck(eviction, movable, index)

"""Relief: cooling a node that has stayed over the ceiling, and checking that the last attempt helped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.methods.method import Allowance, Plan
from extender.commands.rebalance.methods.relief_plan import destination_with_room, plan_relief
from extender.commands.rebalance.movable import Eviction, Movable
from extender.commands.rebalance.planner import NodeAttempts, Planner
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.eviction.journal import DAY, Journal, Purpose, ReliefRound
from extender.scheduler.usage.resources import ROW

CPU_TAKEN_UP = "another pod takes up the CPU that evictions free"
# A pod that takes any CPU it can get is already among its node's busiest.
_PODS_COMPARED = 10


class Relief:
    """The method that cools hot nodes."""

    purpose = Purpose.RELIEF

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._attempts = NodeAttempts(planner, "CannotRelieve")
        self._pods_left: dict[str, Counter[str]] = {}

    def pods_left(self) -> Counter[str]:
        """The pods on the nodes that wait for relief, by why they were left there."""
        return sum((self._pods_left.get(node, Counter()) for node in self._planner.monitor.hot), Counter())

    def report_wait(self, because: str) -> None:
        """Tell the hot nodes why no pod may be evicted now."""
        for node in self._planner.monitor.hot[: self._planner.nodes_at_a_time]:
            self._attempts.report(node, f"{self._planner.monitor.heat_of(node)}, and must wait: {because}.")

    def plan(self, allowance: Allowance, open_plans: Sequence[Plan]) -> Plan | None:
        planner, begun = self._planner, {plan.node for plan in open_plans}
        self._pods_left = {
            node: left for node, left in self._pods_left.items() if node in planner.monitor.hot
        }
        self._review_rounds(begun)
        if not (due := self._attempts.due(node for node in planner.monitor.hot if node not in begun)):
            return None
        journal = planner.store.read()
        resting = {entry.workload for entry in journal.of_last_hour(self.purpose, planner.cluster.now())}
        resting.update(eviction.workload for plan in open_plans for eviction in plan.evictions)
        obstacles: dict[str, str] = {}
        with planner.movable(due, replace(planner.limits, resting=frozenset(resting))) as movable:
            self._excuse_failed_replacements(movable)
            plan = self._first_plan(due, movable, journal, allowance, obstacles)
        for node, obstacle in obstacles.items():
            self._attempts.report(node, f"{planner.monitor.heat_of(node)}, {obstacle}.")
        return plan

    def _first_plan(
        self,
        nodes: list[str],
        movable: Movable,
        journal: Journal,
        allowance: Allowance,
        obstacles: dict[str, str],
    ) -> Plan | None:
        """Plan for the first node that can be cooled, and add to `obstacles` why those before it cannot."""
        for node in nodes:
            self._attempts.note_try(node)
            self._pods_left.pop(node, None)
            column = movable.simulation.column_of.get(node)
            if column is None:
                continue
            if busy := self._pod_that_took_the_cpu(journal.rounds.get(node)):
                self._pods_left[node] = Counter({CPU_TAKEN_UP: len(movable.numbers_on(column))})
                obstacles[node] = f"and evictions do not cool it: {busy.key} took up the CPU that they freed"
                continue
            evictions = plan_relief(movable, column, self._planner.monitor.heat_of(node))
            if isinstance(evictions, Counter):
                self._pods_left[node] = evictions
                reasons = "; ".join(f"{reason} ({count})" for reason, count in evictions.most_common())
                obstacles[node] = f"and cannot be cooled. Its pods: {reasons or 'none'}"
            elif evictions and allowance.left < max(1, min(len(evictions), allowance.whole)):
                needs = f"it needs {len(evictions)}, and {allowance.left} of {allowance.whole} are left"
                obstacles[node] = f"and waits for its allowance of evictions: {needs}"
            elif evictions:
                return Plan(self.purpose, node, evictions[: allowance.left])
        return None

    def why_not_now(self, eviction: Eviction, movable: Movable, number: int) -> str | None:
        if not (movable.confirmed_excess[:, movable.homes[number]] > 0).any():
            return f"{eviction.pod.pod.node} is no longer over the ceiling"
        eviction.because = self._planner.monitor.heat_of(eviction.pod.pod.node)
        self._excuse_failed_replacements(movable)
        return movable.redirect(eviction, number, destination_with_room(movable, number))

    def _excuse_failed_replacements(self, movable: Movable) -> None:
        """One workload whose replacement is stuck is taken to be at fault itself, and not its node.

        The scheduler goes on choosing that node, so to shun it would stop all relief until the pod is mended.
        """
        movable.excuse_nodes_of(self._planner.store.read().replacements)

    def before_evicting(self, plan: Plan, eviction: Eviction) -> None:
        """Note what the node's pods use, so that even a later run can tell who takes up what is freed."""
        cache, pod = self._planner.view.cache, eviction.pod.pod
        with cache.deciding():
            uids = [other.uid for other in cache.pods_on(pod.node) if not other.terminating]
            cpu = dict(zip(uids, map(round, cache.latest_use_of(uids)[ROW[CPU]].tolist()), strict=True))
        freed, now = cpu.pop(pod.uid, 0), self._planner.cluster.now()
        busiest = dict(Counter(cpu).most_common(_PODS_COMPARED))

        def note(journal: Journal) -> None:
            if not plan.made or pod.node not in journal.rounds:
                journal.rounds[pod.node] = ReliefRound(now, busiest)
            journal.rounds[pod.node].freed_cpu += freed

        self._planner.store.change(note)

    def ended(self, plan: Plan) -> None:
        node = plan.node or ""
        self._attempts.note_try(node)
        if plan.made:
            self._planner.monitor.begin_again(node)
            return
        self._planner.store.change(lambda journal: journal.rounds.pop(node, None))
        if node in self._planner.monitor.hot:
            heat = self._planner.monitor.heat_of(node)
            self._attempts.report(
                node, f"{heat}, and the move that would cool it was skipped. The log says why."
            )

    def _review_rounds(self, begun: set[str | None]) -> None:
        """Judge each round whose node is hot again. Forget it once the node is cool, or after a day."""
        planner, now = self._planner, self._planner.cluster.now()

        def review(journal: Journal) -> None:
            for node, last in list(journal.rounds.items()):
                has_left = last.taken_by is not None and not self._pod_that_took_the_cpu(last)
                if node in begun:
                    continue
                if planner.monitor.is_cool(node) or now - last.at >= DAY or has_left:
                    del journal.rounds[node]
                elif node in planner.monitor.hot and not last.taken_by:
                    last.taken_by = self._uid_that_took_the_cpu(last)

        change_if_needed(planner.store, review)

    def _uid_that_took_the_cpu(self, last: ReliefRound) -> str | None:
        cache = self._planner.view.cache
        with cache.deciding():
            uids = [uid for uid in last.cpu_before if cache.find_pod(uid)]
            cpu_now = dict(zip(uids, cache.latest_use_of(uids)[ROW[CPU]].tolist(), strict=True))
        growth = {uid: cpu - last.cpu_before[uid] for uid, cpu in cpu_now.items()}
        uid = max(growth, key=growth.__getitem__, default=None)
        return uid if uid and last.freed_cpu and growth[uid] > last.freed_cpu / 2 else None

    def _pod_that_took_the_cpu(self, last: ReliefRound | None) -> Pod | None:
        pod = self._planner.view.cache.find_pod(last.taken_by) if last and last.taken_by else None
        return pod if pod and not pod.terminating else None

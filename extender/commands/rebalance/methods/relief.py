"""Relief: cooling a node that has stayed over the ceiling, and checking that the last attempt helped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from extender.commands.rebalance.evicting.journal_store import change_if_needed
from extender.commands.rebalance.methods.method import Allowance, EvictionPlan, NoPlan, describe_counts
from extender.commands.rebalance.methods.relief_plan import destination_with_room, plan_relief
from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.commands.rebalance.planning import NodeAttempts, PlanningContext
from extender.commands.shared import words
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.eviction.journal import DAY, Journal, Purpose, ReliefRound
from extender.scheduler.usage.resources import ROW

# A pod that takes any CPU it can get is already among its node's busiest.
_PODS_COMPARED = 10


class Relief:
    """The method that cools hot nodes.

    The evictions of one plan are a round. If one pod takes up the CPU that a round freed, its node gets no
    further round until that pod leaves, the node cools, or a day passes.
    """

    purpose = Purpose.RELIEF

    def __init__(self, context: PlanningContext) -> None:
        self._context = context
        self._monitor = context.monitor
        self._attempts = NodeAttempts(context, "CannotRelieve")
        self._pods_left: dict[str, Counter[str]] = {}
        """By hot node that could not be cooled, a count of its pods by why they stay."""

    def pods_left(self) -> Counter[str]:
        """The pods on the nodes that wait for relief, counted by why they were left there."""
        total: Counter[str] = Counter()
        for node in self._monitor.hot:
            total += self._pods_left.get(node, Counter())
        return total

    def report_pause(self, because: str) -> None:
        """Record an Event on the hottest nodes, to say why no pod may be evicted now."""
        for node in self._monitor.hot[: self._context.nodes_at_a_time]:
            self._report(node, f"and must wait: {because}.")

    def plan(self, allowance: Allowance, open_plans: Sequence[EvictionPlan]) -> EvictionPlan | None:
        context, hot = self._context, self._monitor.hot
        in_progress = {plan.node for plan in open_plans}
        self._pods_left = {node: counts for node, counts in self._pods_left.items() if node in hot}
        self._review_rounds(in_progress)
        nodes = self._attempts.due(node for node in hot if node not in in_progress)
        if not nodes:
            return None

        journal = context.store.read()
        moved = {record.workload for record in journal.of_last_hour(self.purpose, context.cluster.now())}
        moved.update(eviction.workload for plan in open_plans for eviction in plan.evictions)
        obstacles: dict[str, str] = {}
        with context.simulate(nodes, replace(context.limits, recently_moved=frozenset(moved))) as movable:
            self._allow_nodes_of_stuck_replacements(movable)
            plan = self._first_plan(nodes, movable, journal, allowance, obstacles)
        for node, obstacle in obstacles.items():
            self._report(node, f"{obstacle}.")
        return plan

    def _first_plan(
        self,
        nodes: list[str],
        movable: MovablePods,
        journal: Journal,
        allowance: Allowance,
        obstacles: dict[str, str],
    ) -> EvictionPlan | None:
        """Plan for the first node that can be cooled, and add to `obstacles` why those before it cannot."""
        remaining, total = allowance
        for node in nodes:
            self._attempts.note_attempt(node)
            self._pods_left.pop(node, None)
            column = movable.simulation.column_of.get(node)
            if column is None:
                continue
            if busy := self._pod_that_took_the_cpu(journal.rounds.get(node)):
                self._pods_left[node] = Counter({NoPlan.CPU_TAKEN_UP: len(movable.indexes_on(column))})
                obstacles[node] = f"but {busy.key} used the CPU that evictions freed. Give it a CPU limit"
                continue
            evictions = plan_relief(movable, column, self._monitor.describe_hot_node(node))
            if isinstance(evictions, Counter):
                self._pods_left[node] = evictions
                reasons = describe_counts(evictions)
                obstacles[node] = f"and evictions cannot cool it: {reasons or 'it has no pod to evict'}"
            elif evictions:
                # A plan that is larger than the total allowance starts once none of that is spent.
                if remaining and remaining >= min(len(evictions), total):
                    return EvictionPlan(self.purpose, node, evictions[:remaining])
                needed = words.count(len(evictions), "eviction")
                obstacles[node] = f"and needs {needed}, but --max-moves has {remaining} of {total} left"
        return None

    def recheck(self, eviction: Eviction, movable: MovablePods, index: int) -> str | None:
        node = eviction.pod.pod.node
        if not (movable.confirmed_excess[:, movable.node_columns[index]] > 0).any():
            return f"{node} is no longer over the ceiling"
        eviction.because = self._monitor.describe_hot_node(node)
        self._allow_nodes_of_stuck_replacements(movable)
        return movable.redirect(eviction, index, destination_with_room(movable, index))

    def _allow_nodes_of_stuck_replacements(self, movable: MovablePods) -> None:
        """Blame one workload's stuck replacement on the workload, and not on its node.

        The scheduler goes on choosing that node, so avoiding it would stop all relief until the pod is fixed.
        """
        movable.allow_nodes_stuck_on(self._context.store.read().replacements)

    def before_evicting(self, plan: EvictionPlan, eviction: Eviction) -> None:
        """Record what the node's pods use, so that even a later run can tell which takes up the freed CPU."""
        cache, pod = self._context.view.cache, eviction.pod.pod
        with cache.deciding():
            uids = [other.uid for other in cache.pods_on(pod.node) if not other.terminating]
            millicores = {uid: round(cpu) for uid, cpu in self._latest_cpu(uids).items()}
        freed = millicores.pop(pod.uid, 0)
        busiest = dict(Counter(millicores).most_common(_PODS_COMPARED))
        now = self._context.cluster.now()

        def edit(journal: Journal) -> None:
            if not plan.sent or pod.node not in journal.rounds:
                journal.rounds[pod.node] = ReliefRound(now, busiest)
            journal.rounds[pod.node].freed_cpu += freed

        self._context.store.change(edit)

    def plan_ended(self, plan: EvictionPlan) -> None:
        node = plan.node or ""
        self._attempts.note_attempt(node)
        if plan.sent:
            self._monitor.restart_hot_timer(node)
            return
        self._context.store.change(lambda journal: journal.rounds.pop(node, None))
        if node in self._monitor.hot:
            self._report(node, "and the move that would cool it was skipped. The log says why.")

    def _report(self, node: str, rest_of_sentence: str) -> None:
        self._attempts.report(node, f"{self._monitor.describe_hot_node(node)}, {rest_of_sentence}")

    def _review_rounds(self, in_progress: set[str | None]) -> None:
        """Find which pod took the CPU, for each round whose node is hot again, and forget old rounds."""
        now = self._context.cluster.now()

        def edit(journal: Journal) -> None:
            for node, last_round in list(journal.rounds.items()):
                if node in in_progress:
                    continue
                pod_has_left = last_round.taken_by is not None and not self._pod_that_took_the_cpu(last_round)
                if self._monitor.is_cool(node) or now - last_round.at >= DAY or pod_has_left:
                    del journal.rounds[node]
                elif node in self._monitor.hot and not last_round.taken_by:
                    last_round.taken_by = self._find_uid_that_took_the_cpu(last_round)

        change_if_needed(self._context.store, edit)

    def _find_uid_that_took_the_cpu(self, last_round: ReliefRound) -> str | None:
        """The pod whose use has grown by more than half of what the round freed, if there is one."""
        cache = self._context.view.cache
        with cache.deciding():
            cpu_now = self._latest_cpu([uid for uid in last_round.cpu_before if cache.find_pod(uid)])
        growth = {uid: cpu - last_round.cpu_before[uid] for uid, cpu in cpu_now.items()}
        if not growth or not last_round.freed_cpu:
            return None
        uid = max(growth, key=lambda uid: growth[uid])
        return uid if growth[uid] > last_round.freed_cpu / 2 else None

    def _pod_that_took_the_cpu(self, last_round: ReliefRound | None) -> Pod | None:
        """The pod that the round names, if it is still running."""
        if last_round is None or not last_round.taken_by:
            return None
        pod = self._context.view.cache.find_pod(last_round.taken_by)
        return pod if pod and not pod.terminating else None

    def _latest_cpu(self, uids: list[str]) -> dict[str, float]:
        """By UID, each pod's latest sample in millicores."""
        millicores = self._context.view.cache.latest_use_of(uids)[ROW[CPU]]
        return dict(zip(uids, millicores.tolist(), strict=True))

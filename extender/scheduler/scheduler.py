"""The extender's three verbs: select, prioritize and filter."""

import math
from collections import deque

from extender import logs
from extender.bounded_dict import BoundedDict
from extender.model.constraints.preferences import NO_PREFERENCES, STRATEGY_ANNOTATION
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.choice import pool_independent_strategy, rank_nodes
from extender.scheduler.decisions import Decision, DecisionHistory, Observations
from extender.scheduler.extender_args import CallOutcome, ExtenderArgs, Mode
from extender.scheduler.scoring.policy import Policy, own_strategy
from extender.scheduler.scoring.projection import projection
from extender.scheduler.scoring.ranking import Ranking, scores_by_rank
from extender.scheduler.shortlist import Shortlist
from extender.scheduler.strategy import Strategy

# Shortlists are made in batches, since all but the first then find their code in the CPU's cache.
SHORTLISTS_PER_BATCH = 8


class Scheduler:
    """Answers kube-scheduler's calls from the cluster cache, and remembers the recent decisions.

    It is thread-safe: its state changes only inside `cache.deciding()`, which holds the cache's lock.
    """

    def __init__(self, cache: ClusterCache, policy: Policy, mode: Mode = Mode.DECIDE) -> None:
        self.cache = cache
        self.policy = policy
        self.mode = mode
        self.observations = Observations()
        self.outcomes: dict[CallOutcome, int] = {
            outcome: 0 for outcome in CallOutcome if outcome is not CallOutcome.FILTERED
        }
        """The number of scheduling attempts, by outcome."""
        self._history = DecisionHistory()
        # `select` has counted these pods, so a `prioritize` in the same attempt must not.
        self._counted_by_select = BoundedDict[str, None](64)
        # Work that `finish_decisions` does after the reply. The string is the pod's strategy annotation.
        self._to_shortlist: deque[tuple[Decision, Ranking]] = deque()
        self._to_log: deque[tuple[Decision, str | None]] = deque()

    def select(self, args: ExtenderArgs) -> tuple[CallOutcome, list[str]]:
        """The outcome, and the nodes that pass.

        If Plimsoll decides, only the best node passes, and the pod is held there. Otherwise every node
        passes, and kube-scheduler chooses.
        """
        pod = args.pod
        with self.cache.deciding(args.nodes):
            self.cache.release_hold(pod.uid, binding_failed=True)
            self._counted_by_select.put(pod.uid or pod.key, None)
            decision = self._new_decision(args, may_decide=True)
            # An advised pod is ranked in `prioritize`, but kube-scheduler skips that call for one node.
            if decision.outcome is not CallOutcome.ADVISED or len(args.names) == 1:
                self._rank(args, decision)
            self._count_and_queue_log(args, decision)
        if decision.outcome is CallOutcome.DECIDED and decision.choice:
            return decision.outcome, [decision.choice]
        return decision.outcome, args.names

    def prioritize(self, args: ExtenderArgs) -> tuple[CallOutcome, dict[str, int]]:
        """The outcome, and a score from 0 to 10 by node name. The pod is held on the best node."""
        pod = args.pod
        with self.cache.deciding(args.nodes):
            self.cache.release_hold(pod.uid, binding_failed=False)
            decision = self._new_decision(args, may_decide=False)
            ranking = self._rank(args, decision)
            if (pod.uid or pod.key) in self._counted_by_select:
                self._counted_by_select.pop(pod.uid or pod.key, None)
            else:
                self._count_and_queue_log(args, decision)
        if ranking is None or self.mode is Mode.OBSERVE:
            return decision.outcome, {}
        if decision.outcome is not CallOutcome.ADVISED:
            return decision.outcome, dict.fromkeys(args.names, 0)
        ordered = ranking.candidates.feasible.names(ranking.order())
        scores = dict(zip(ordered, scores_by_rank(len(ordered)), strict=True))
        return decision.outcome, scores | {name: 0 for name in args.names if name not in scores}

    def filter(self, args: ExtenderArgs) -> tuple[CallOutcome, dict[str, list[str]]]:
        """The outcome, and the insufficient resources of each node that the pod does not fit."""
        if self._reason_to_fall_back(args):
            return CallOutcome.STEPPED_ASIDE, {}
        if self.mode is Mode.OBSERVE:
            return CallOutcome.OBSERVED, {}
        shortages: dict[str, list[str]] = {}

        def some_have_room() -> bool:
            nonlocal shortages
            with self.cache.deciding(args.nodes):
                feasible = self.cache.feasible_nodes(args.names)
                shortages = self.cache.shortages(args.pod.requests, feasible)
            return len(shortages) < len(feasible)

        # kube-scheduler found room on these nodes. If we find none, its watch may be ahead of ours.
        self.cache.wait_for_watch(some_have_room)
        return CallOutcome.FILTERED, shortages

    def finish_decisions(self) -> None:
        """Log the latest decisions and keep their details for `explain`. Call it after sending a reply."""
        with self.cache.deciding():
            while self._to_log:
                _log(*self._to_log.popleft())
            if len(self._to_shortlist) >= SHORTLISTS_PER_BATCH:
                self._make_shortlists()

    def records_named(self, name: str, namespace: str | None) -> list[Decision]:
        """The decisions for pods of this name, in `namespace` or, without one, in any."""
        with self.cache.deciding():
            self._make_shortlists()
            return self._history.named(name, namespace)

    def decisions_of_workload(self, kind: str, name: str, namespace: str | None) -> list[Decision]:
        """The decisions for a workload's pods, the latest first."""
        with self.cache.deciding():
            self._make_shortlists()
            return self._history.of_workload(kind, name, namespace)

    def note_landing(self, pod: Pod) -> None:
        """Note the node that a pod was bound to.

        Call it for each pod from the watch, before the pod is put in the cache. An observed pod has no hold,
        so until then its node and Plimsoll's choice can both be compared without the pod's own load.
        """
        decision = self._history.of(pod) if pod.node else None
        if decision is None or decision.landed_on:
            return
        with self.cache.deciding():
            decision.landed_on = pod.node
            if (
                decision.outcome is CallOutcome.OBSERVED
                and decision.choice
                and not self.cache.is_bound_or_gone(pod.uid)
            ):
                self._compare_with_bound_node(pod, decision, decision.choice)

    def _make_shortlists(self) -> None:
        while self._to_shortlist:
            decision, ranking = self._to_shortlist.popleft()
            decision.shortlist = Shortlist.of(ranking)

    def _compare_with_bound_node(self, pod: Pod, decision: Decision, choice: str) -> None:
        """Note how the projection of the node that an observed pod got compares with that of `choice`."""
        both_nodes = self.cache.feasible_nodes(list({choice, pod.node}))
        candidates = self.cache.candidates(
            pod, NO_PREFERENCES, both_nodes, self.policy.resources, self.policy
        )
        projected = dict(zip(both_nodes.names(), projection(candidates).tolist(), strict=True))
        points = projected[pod.node] - projected[choice]
        if not math.isnan(points):
            decision.points_cooler = points
            self.observations.add(points)
            logs.info("landed", pod=pod.key, node=pod.node, choice=choice, points_cooler=round(points, 1))

    def _reason_to_fall_back(self, args: ExtenderArgs) -> str | None:
        """Why the pod must be left to the default scheduler, if it must."""
        if pool_independent_strategy(self.cache, self.policy, args.preferences) is Strategy.NONE:
            return args.preferences.exceeded_limit or "the strategy is none"
        if not args.names:
            return "there are no candidates"
        return self.cache.sync.problem()

    def _reason_to_advise(self, args: ExtenderArgs, may_decide: bool) -> str | None:
        """Why Plimsoll may only score the nodes and not choose one, if that is so."""
        preferences = args.preferences
        names = args.names
        if self.mode is Mode.ADVISE:
            return "the mode is advise"
        if (
            preferences.left_to_default_scheduler
            and len(names) > 1
            and preferences.nominated_node not in names
        ):
            return f"kube-scheduler weighs its {' and '.join(preferences.left_to_default_scheduler)}"
        return None if may_decide else "kube-scheduler asked only for scores"

    def _new_decision(self, args: ExtenderArgs, may_decide: bool) -> Decision:
        """Add the attempt to the history, with the outcome that Plimsoll intends."""
        if self._to_log or len(self._to_shortlist) >= SHORTLISTS_PER_BATCH:
            # Keeps the queues bounded for a caller that never calls `finish_decisions`.
            self.finish_decisions()
        if reason := self._reason_to_fall_back(args):
            outcome = CallOutcome.STEPPED_ASIDE
        elif self.mode is Mode.OBSERVE:
            outcome = CallOutcome.OBSERVED
        else:
            reason = self._reason_to_advise(args, may_decide)
            outcome = CallOutcome.ADVISED if reason else CallOutcome.DECIDED
        strategy = own_strategy(args.preferences) or self.policy.strategy
        decision = Decision(
            pod=args.pod,
            at=self.cache.clock(),
            outcome=outcome,
            strategy=strategy,
            candidate_count=len(args.names),
            reason=reason,
        )
        self._history.add(decision)
        return decision

    def _rank(self, args: ExtenderArgs, decision: Decision) -> Ranking | None:
        """Rank the candidates, and hold the pod on the best, unless it is left to kube-scheduler."""
        if decision.outcome is CallOutcome.STEPPED_ASIDE:
            return None
        feasible = self.cache.feasible_nodes(args.names)
        decision.strategy, ranking = rank_nodes(self.cache, self.policy, args.pod, args.preferences, feasible)
        if decision.strategy is Strategy.NONE:
            decision.outcome = CallOutcome.STEPPED_ASIDE
            decision.reason = "the strategy of its pool is none"
            return None
        best_node = ranking.candidates.feasible.name(ranking.winner)
        if not ranking.candidates.is_known[ranking.winner] and best_node != args.preferences.nominated_node:
            decision.outcome = CallOutcome.STEPPED_ASIDE
            decision.reason = "no candidate is a known node"
            return ranking
        decision.choice = best_node
        self._to_shortlist.append((decision, ranking))
        # The default scheduler places an observed pod, so a hold could be on the wrong node.
        if decision.outcome is not CallOutcome.OBSERVED:
            self.cache.hold(args.pod, decision.choice, decided=decision.outcome is CallOutcome.DECIDED)
        return ranking

    def _count_and_queue_log(self, args: ExtenderArgs, decision: Decision) -> None:
        self.outcomes[decision.outcome] += 1
        self._to_log.append((decision, args.preferences.strategy))


def _log(decision: Decision, strategy_asked_for: str | None) -> None:
    if strategy_asked_for and strategy_asked_for != decision.strategy:
        event = f"ignoring {STRATEGY_ANNOTATION}, which must be level, shrink, pack or none"
        logs.warning(event, pod=decision.pod.key, value=strategy_asked_for[:64])
    details = {"pod": decision.pod.key}
    if decision.choice:
        details["node"] = decision.choice
    if decision.reason:
        details["reason"] = decision.reason
    logs.info(decision.outcome.replace("_", " "), **details)

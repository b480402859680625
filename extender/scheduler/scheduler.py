"""The answers to kube-scheduler's three verbs."""

import math
from collections import deque

from extender import logs
from extender.model.constraints.preferences import NO_PREFERENCES, STRATEGY_ANNOTATION
from extender.model.pod import Pod
from extender.recent import Recent
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.choice import rank_nodes, strategy_everywhere
from extender.scheduler.decisions import History, Observations, Record
from extender.scheduler.extender_args import ExtenderArgs, Mode, Outcome
from extender.scheduler.scoring.policy import Policy, Strategy, own_strategy
from extender.scheduler.scoring.projection import projection
from extender.scheduler.scoring.ranking import Ranking, scores_by_rank
from extender.scheduler.shortlist import Shortlist


class Scheduler:
    """Everything here that changes does so while the cache is `deciding`, which keeps threads apart."""

    def __init__(self, cache: ClusterCache, policy: Policy, mode: Mode = Mode.DECIDE) -> None:
        self.cache = cache
        self.policy = policy
        self.mode = mode
        self.observations = Observations()
        self.outcomes: dict[Outcome, int] = {each: 0 for each in Outcome if each is not Outcome.FILTERED}
        self._history = History()
        # `select` has counted these pods, so a `prioritize` in the same attempt must not.
        self._selected = Recent[str, None](64)
        self._to_shortlist: deque[tuple[Record, Ranking]] = deque()
        self._to_log: deque[tuple[Record, str | None]] = deque()

    def select(self, question: ExtenderArgs) -> tuple[Outcome, list[str]]:
        """Give the one best node, with the pod held; or give them all, for kube-scheduler to choose."""
        pod = question.pod
        with self.cache.deciding(question.carried):
            self.cache.reconsider(pod.uid, binding_failed=True)
            self._selected.put(pod.uid or pod.key, None)
            record = self._begin(question, may_decide=True)
            # An advised pod is ranked in `prioritize`, but with one candidate there will be none.
            if record.outcome is not Outcome.ADVISED or len(question.names) == 1:
                self._rank(question, record)
            self._count(question, record)
        decided = record.outcome is Outcome.DECIDED and record.choice
        return record.outcome, [decided] if decided else question.names

    def prioritize(self, question: ExtenderArgs) -> tuple[Outcome, dict[str, int]]:
        """Give a score for every candidate, and hold the pod on the best."""
        pod = question.pod
        with self.cache.deciding(question.carried):
            self.cache.reconsider(pod.uid, binding_failed=False)
            record = self._begin(question, may_decide=False)
            ranking = self._rank(question, record)
            if (pod.uid or pod.key) in self._selected:
                self._selected.pop(pod.uid or pod.key, None)
            else:
                self._count(question, record)
        if ranking is None or self.mode is Mode.OBSERVE:
            return record.outcome, {}
        if record.outcome is not Outcome.ADVISED:
            return record.outcome, dict.fromkeys(question.names, 0)
        ordered = ranking.candidates.offer.names(ranking.order())
        scores = dict(zip(ordered, scores_by_rank(len(ordered)), strict=True))
        return record.outcome, scores | {name: 0 for name in question.names if name not in scores}

    def filter(self, question: ExtenderArgs) -> tuple[Outcome, dict[str, list[str]]]:
        """Give the candidates without room for the pod, each with the resources that it lacks."""
        if self._reason_to_step_aside(question):
            return Outcome.STEPPED_ASIDE, {}
        if self.mode is Mode.OBSERVE:
            return Outcome.OBSERVED, {}
        short: dict[str, list[str]] = {}

        def some_have_room() -> bool:
            nonlocal short
            with self.cache.deciding(question.carried):
                offer = self.cache.offer(question.names)
                short = self.cache.shortages(question.pod.requests, offer)
            return len(short) < len(offer)

        # kube-scheduler found room on these nodes. If we find none, its watch may be ahead of ours.
        self.cache.wait_for_watch(some_have_room)
        return Outcome.FILTERED, short

    def write_up(self) -> None:
        """Write the log lines and detail of the latest decisions. kube-scheduler need not wait for this."""
        with self.cache.deciding():
            while self._to_shortlist:
                record, ranking = self._to_shortlist.popleft()
                record.shortlist = Shortlist.of(ranking)
            while self._to_log:
                _log(*self._to_log.popleft())

    def records_named(self, name: str, namespace: str | None) -> list[Record]:
        with self.cache.deciding():
            self.write_up()
            return self._history.named(name, namespace)

    def records_of_workload(self, kind: str, name: str, namespace: str | None) -> list[Record]:
        with self.cache.deciding():
            self.write_up()
            return self._history.of_workload(kind, name, namespace)

    def note_landing(self, pod: Pod) -> None:
        """Call this for each pod that the watch shows, before the cache is told of it.

        An observed pod has no hold and is not booked yet, so both nodes can still be seen without it.
        """
        record = self._history.of(pod) if pod.node else None
        if record is None or record.landed_on:
            return
        with self.cache.deciding():
            record.landed_on = pod.node
            if record.outcome is Outcome.OBSERVED and record.choice and not self.cache.is_settled(pod.uid):
                self._compare(pod, record, record.choice)

    def _compare(self, pod: Pod, record: Record, choice: str) -> None:
        offer = self.cache.offer(list({choice, pod.node}))
        both = self.cache.candidates(pod, NO_PREFERENCES, offer, self.policy.resources, self.policy)
        projected = dict(zip(offer.names(), projection(both).tolist(), strict=True))
        points = projected[pod.node] - projected[choice]
        if not math.isnan(points):
            record.points_cooler = points
            self.observations.add(points)
            logs.info("landed", pod=pod.key, node=pod.node, choice=choice, points_cooler=round(points, 1))

    def _reason_to_step_aside(self, question: ExtenderArgs) -> str | None:
        if strategy_everywhere(self.cache, self.policy, question.preferences) is Strategy.NONE:
            return question.preferences.limit_passed or "the strategy is none"
        if not question.names:
            return "there are no candidates"
        return self.cache.sync.problem()

    def _reason_to_advise(self, question: ExtenderArgs, may_decide: bool) -> str | None:
        preferences, names = question.preferences, question.names
        if self.mode is Mode.ADVISE:
            return "the mode is advise"
        if preferences.left_to_stock and len(names) > 1 and preferences.nominated_node not in names:
            return f"kube-scheduler weighs its {' and '.join(preferences.left_to_stock)}"
        return None if may_decide else "kube-scheduler asked only for scores"

    def _begin(self, question: ExtenderArgs, may_decide: bool) -> Record:
        """Record the attempt, with what Plimsoll is going to do about it."""
        if self._to_shortlist or self._to_log:
            # A caller that never writes up must not make these grow without end.
            self.write_up()
        if reason := self._reason_to_step_aside(question):
            outcome = Outcome.STEPPED_ASIDE
        elif self.mode is Mode.OBSERVE:
            outcome = Outcome.OBSERVED
        else:
            reason = self._reason_to_advise(question, may_decide)
            outcome = Outcome.ADVISED if reason else Outcome.DECIDED
        strategy = own_strategy(question.preferences) or self.policy.strategy
        record = Record(question.pod, self.cache.clock(), outcome, strategy, len(question.names), reason)
        self._history.add(record)
        return record

    def _rank(self, question: ExtenderArgs, record: Record) -> Ranking | None:
        """Rank the candidates, and hold the pod on the best, unless it is left to kube-scheduler."""
        if record.outcome is Outcome.STEPPED_ASIDE:
            return None
        pod, preferences, offer = question.pod, question.preferences, self.cache.offer(question.names)
        record.strategy, ranking = rank_nodes(self.cache, self.policy, pod, preferences, offer)
        offer, winner = ranking.candidates.offer, ranking.winner
        if record.strategy is Strategy.NONE:
            record.outcome, record.reason = Outcome.STEPPED_ASIDE, "the strategy of its pool is none"
            return None
        if not ranking.candidates.is_known[winner] and offer.name(winner) != preferences.nominated_node:
            record.outcome, record.reason = Outcome.STEPPED_ASIDE, "no candidate is a known node"
            return ranking
        record.choice = offer.name(winner)
        self._to_shortlist.append((record, ranking))
        # An observed pod goes wherever stock sends it, so a hold would be fiction.
        if record.outcome is not Outcome.OBSERVED:
            self.cache.hold(pod, record.choice, decided=record.outcome is Outcome.DECIDED)
        return ranking

    def _count(self, question: ExtenderArgs, record: Record) -> None:
        self.outcomes[record.outcome] += 1
        self._to_log.append((record, question.preferences.strategy))


def _log(record: Record, strategy_asked_for: str | None) -> None:
    if strategy_asked_for and strategy_asked_for != record.strategy:
        event = f"ignoring {STRATEGY_ANNOTATION}, which must be level, shrink, pack or none"
        logs.warning(event, pod=record.pod.key, value=strategy_asked_for[:64])
    detail = {"node": record.choice, "reason": record.reason}
    logs.info(record.outcome.replace("_", " "), pod=record.pod.key, **{k: v for k, v in detail.items() if v})

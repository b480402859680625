"""The answers to kube-scheduler's three verbs."""

from extender import logs
from extender.ledger import Ledger
from extender.ledger.recent import RecentSet
from extender.model.wishes import STRATEGY_ANNOTATION
from extender.placement.candidates import Candidates
from extender.placement.ordering import Ranking, rank, scores_by_rank
from extender.placement.policy import Policy, Strategy
from extender.scheduling.question import Outcome, Question

WATCH_LAG_SECONDS = 0.2
_NO_KNOWN_CANDIDATE = "no candidate is a known node"


class Scheduler:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self.ledger = ledger
        self.policy = policy
        self.outcomes = dict.fromkeys([Outcome.DECIDED, Outcome.ADVISED, Outcome.STEPPED_ASIDE], 0)
        # Pods that `select` has counted, so that a `prioritize` in the same attempt does not.
        self._selected = RecentSet(64)

    def select(self, question: Question) -> tuple[Outcome, list[str]]:
        """The one best node, held; or every candidate, for kube-scheduler to choose from."""
        pod, wishes = question.pod, question.wishes
        with self.ledger.deciding(question.carried):
            self.ledger.reconsider(pod.uid, binding_failed=True)
            self._selected.add(pod.uid or pod.key)
            if reason := self._reason_to_step_aside(question):
                return self._conclude(question, Outcome.STEPPED_ASIDE, reason=reason), question.names
            # With one candidate there will be no `prioritize`, and nothing to weigh.
            if wishes.unweighed and len(question.names) > 1 and wishes.nominated_node not in question.names:
                reason = ", ".join(wishes.unweighed)
                return self._conclude(question, Outcome.ADVISED, reason=reason), question.names
            candidates, ranking = self._rank(question)
            if not candidates.known.any() and wishes.nominated_node not in question.names:
                return self._conclude(
                    question, Outcome.STEPPED_ASIDE, reason=_NO_KNOWN_CANDIDATE
                ), question.names
            winner = candidates.names[ranking.order[0]]
            self.ledger.hold(pod, winner, decided=True)
            return self._conclude(question, Outcome.DECIDED, node=winner), [winner]

    def prioritize(self, question: Question) -> tuple[Outcome, dict[str, int]]:
        """A score for every candidate, with the best one held."""
        pod = question.pod
        with self.ledger.deciding(question.carried):
            self.ledger.reconsider(pod.uid, binding_failed=False)
            scores: dict[str, int] = {}
            if reason := self._reason_to_step_aside(question):
                outcome, detail = Outcome.STEPPED_ASIDE, {"reason": reason}
            else:
                candidates, ranking = self._rank(question)
                ordered = [candidates.names[position] for position in ranking.order.tolist()]
                if candidates.known.any():
                    self.ledger.hold(pod, ordered[0], decided=False)
                    scores = dict(zip(ordered, scores_by_rank(len(ordered)), strict=True))
                    outcome, detail = Outcome.ADVISED, {"node": ordered[0]}
                else:
                    scores = dict.fromkeys(ordered, 0)
                    outcome, detail = Outcome.STEPPED_ASIDE, {"reason": _NO_KNOWN_CANDIDATE}
            if (pod.uid or pod.key) in self._selected:
                self._selected.discard(pod.uid or pod.key)
            else:
                self._conclude(question, outcome, **detail)
            return outcome, scores

    def filter(self, question: Question) -> tuple[Outcome, dict[str, list[str]]]:
        """The candidates without room for the pod, each with the resources that it lacks."""
        if self._reason_to_step_aside(question):
            return Outcome.STEPPED_ASIDE, {}
        short: dict[str, list[str]] = {}

        def some_have_room() -> bool:
            nonlocal short
            with self.ledger.deciding(question.carried):
                short = self.ledger.shortages(question.pod, question.names)
            return len(short) < len(question.names)

        # kube-scheduler found room on these nodes. If we find none, its watch may be ahead of ours.
        with self.ledger.lock:
            self.ledger.lock.wait_for(some_have_room, WATCH_LAG_SECONDS)
        return Outcome.FILTERED, short

    def _strategy(self, question: Question) -> Strategy:
        try:
            return Strategy(question.wishes.strategy or self.policy.strategy)
        except ValueError:
            return self.policy.strategy

    def _reason_to_step_aside(self, question: Question) -> str | None:
        if self._strategy(question) is Strategy.NONE:
            return "the strategy is none"
        if not question.names:
            return "there are no candidates"
        return self.ledger.sync.problem()

    def _rank(self, question: Question) -> tuple[Candidates, Ranking]:
        strategy = self._strategy(question)
        candidates = self.ledger.candidates(
            question.pod,
            question.names,
            self.policy.weighed_resources(strategy, list(question.pod.requests)),
            {wish.topology_key for wish in question.wishes.apart},
        )
        return candidates, rank(candidates, question.wishes, strategy, self.policy.ceiling)

    def _conclude(self, question: Question, outcome: Outcome, **detail: str) -> Outcome:
        asked_for = question.wishes.strategy
        if asked_for and asked_for != self._strategy(question):
            logs.warning(
                f"ignoring {STRATEGY_ANNOTATION}, which must be level, pack or none",
                pod=question.pod.key,
                value=asked_for[:64],
            )
        self.outcomes[outcome] += 1
        logs.info(outcome.replace("_", " "), pod=question.pod.key, **detail)
        return outcome

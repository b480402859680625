"""`rebalance --watch`: relieve nodes that stay hot, empty those that stay spare, and keep the floors."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from extender import logs
from extender.kube.events import Event
from extender.kube.evicting import GONE
from extender.kube.leases import NotHeldError
from extender.ledger.queries.pool_loads import PoolLoads
from extender.model.controllers import Controllers
from extender.model.errors import PlimsollError
from extender.model.references import References
from extender.placement.policy import Policy
from extender.rebalance import evictor as evicting
from extender.rebalance.cluster import Cluster
from extender.rebalance.eligibility import Eligibility, Limits
from extender.rebalance.emptied import EmptiedNodes
from extender.rebalance.emptying import plan_emptying
from extender.rebalance.evictor import Evictor, SetbackError
from extender.rebalance.floors import Floors
from extender.rebalance.journal import HOUR, Entry, Keeper
from extender.rebalance.live import LiveView
from extender.rebalance.movable import MARGIN_POINTS, Eviction, Movable, Purpose
from extender.rebalance.relief import destination_with_room, plan_relief
from extender.rebalance.vigil import BehindError, StaleError, Vigil

HOT_FOR_SECONDS = 600
# This is as many pods as a node has by default.
EMPTYING_ALLOWANCE = 110
# Planning holds up the watch, so a node that could not be helped waits a little, and few are tried at once.
RETRY_SECONDS, NODES_A_STEP = 120, 5
SKIPPED, DRY_RUN = "skipped", "dry run"
RESULTS = (evicting.MOVED, evicting.FAILED, evicting.CAME_BACK, evicting.MISPLACED, SKIPPED, DRY_RUN)


class Pause(StrEnum):
    WATCH_BEHIND = "watch_behind"
    STALE_USAGE = "stale_usage"
    NO_LEASE = "no_lease"
    SCHEDULER = "scheduler"
    BACKING_OFF = "backing_off"
    ERROR = "error"


_PAUSES: dict[type[PlimsollError], Pause] = {
    BehindError: Pause.WATCH_BEHIND,
    StaleError: Pause.STALE_USAGE,
    NotHeldError: Pause.NO_LEASE,
    evicting.SchedulerError: Pause.SCHEDULER,
    evicting.BackingOffError: Pause.BACKING_OFF,
    SetbackError: Pause.BACKING_OFF,
}


@dataclass
class _Attempt:
    """This is the last look at a node that is still hot, or still spare."""

    at: float = -np.inf
    reported_at: float = -np.inf
    pods_left: Counter[str] = field(default_factory=Counter)


class Controller:
    """Without an evictor it only logs what it would do."""

    def __init__(
        self,
        view: LiveView,
        cluster: Cluster,
        keeper: Keeper,
        evictor: Evictor | None,
        policy: Policy,
        limits: Limits,
        hot_for: float = HOT_FOR_SECONDS,
        floors: Floors | None = None,
    ) -> None:
        self._view, self._cluster, self._keeper, self._evictor = view, cluster, keeper, evictor
        self._policy, self._limits, self._hot_for = policy, limits, hot_for
        self.vigil = Vigil(view.ledger, policy, limits.pool, hot_for)
        self.floors, self.emptied = floors or Floors(), EmptiedNodes(cluster, keeper)
        self.pause: Pause | None = None
        self.results = {
            (purpose, each): 0 for purpose in (Purpose.RELIEF, Purpose.EMPTYING) for each in RESULTS
        }
        self._attempts: dict[str, _Attempt] = {}

    def step(self) -> None:
        try:
            pools = self._look()
            watched = {*self.vigil.hot, *self.vigil.spare}
            self._attempts = {node: each for node, each in self._attempts.items() if node in watched}
            self.vigil.require_current()
            evicting.require_no_backoff(self._keeper.read(), self._cluster.now())
            for node in self._due(self.vigil.hot):
                self._relieve(node)
            self._empty_a_node(self.emptied.barred(pools))
        except PlimsollError as error:
            pause = _PAUSES.get(type(error), Pause.ERROR)
            if pause is not self.pause or pause is Pause.ERROR:
                logs.warning("not evicting", reason=str(error))
            self.pause = pause
            for node in (
                self.vigil.hot[:NODES_A_STEP] if pause in (Pause.SCHEDULER, Pause.BACKING_OFF) else ()
            ):
                self._report(node, f"{self._heat_of(node)}, and must wait: {error}.")
        else:
            if self.pause:
                logs.info("ready to evict")
            self.pause = None

    def pods_left(self) -> Counter[str]:
        """Say why the pods of the nodes that wait for relief were left there."""
        attempts = filter(None, map(self._attempts.get, self.vigil.hot))
        return sum((each.pods_left for each in attempts), Counter())

    def _look(self) -> PoolLoads:
        """Floors are kept even while a replacement is awaited, or nothing may be evicted."""
        pools = self.vigil.look()
        with suppress(BehindError, NotHeldError):
            self.vigil.require_watch()
            self._keeper.read()
            self.floors.step(pools, self._may_all_move)
        return pools

    def _may_all_move(self, node: str) -> bool:
        with self._movable(node, self._limits) as movable:
            numbers = [n for n, each in enumerate(movable.pods) if each.pod.is_evictable]
            return movable.reasons.keys().isdisjoint(numbers) and not any(map(movable.is_refused, numbers))

    def _due(self, nodes: list[str]) -> list[str]:
        """Those that were never tried come first, in the order given."""
        tried_at = {node: self._attempts.get(node, _Attempt()).at for node in nodes}
        due = (node for node in nodes if self._cluster.now() - tried_at[node] >= RETRY_SECONDS)
        return sorted(due, key=tried_at.__getitem__)[:NODES_A_STEP]

    def _allowance(self, purpose: Purpose) -> int:
        most = self._limits.max_moves if purpose is Purpose.RELIEF else EMPTYING_ALLOWANCE
        return max(0, most - len(self._keeper.read().of_last_hour(purpose, self._cluster.now())))

    def _relieve(self, node: str) -> None:
        attempt = self._attempts.setdefault(node, _Attempt())
        heat = self._heat_of(node)
        if not (allowance := self._allowance(Purpose.RELIEF)):
            attempt.at = self._cluster.now()
            self._report(node, f"{heat}, and the hour's {self._limits.max_moves} evictions are spent.")
            return
        resting = {
            each.workload for each in self._keeper.read().of_last_hour(Purpose.RELIEF, self._cluster.now())
        }
        with self._movable(node, replace(self._limits, resting=frozenset(resting))) as movable:
            plan = plan_relief(movable, movable.what_if.column_of[node], heat) if movable.pods else []
        attempt.pods_left = plan if isinstance(plan, Counter) else Counter()
        if isinstance(plan, Counter):
            reasons = "; ".join(f"{reason} ({count})" for reason, count in plan.most_common())
            self._report(node, f"{heat}, and cannot be cooled. Its pods: {reasons or 'none'}.")
        elif sum(map(self._carry_out, plan[:allowance])):
            self.vigil.begin_again(node)
            return
        elif plan:
            self._report(node, f"{heat}, and each move that would cool it was skipped. The log says why.")
        attempt.at = self._cluster.now()

    def _empty_a_node(self, barred: dict[str, str]) -> None:
        begun = self._keeper.read().emptying
        if self._relief_is_due() or not (allowance := self._allowance(Purpose.EMPTYING)):
            return
        for node in (
            [begun] if begun else self._due([each for each in self.vigil.spare if each not in barred])
        ):
            with self._movable(node, self._limits) as movable:
                numbers = [n for n, each in enumerate(movable.pods) if each.pod.is_evictable]
                plan = plan_emptying(movable, numbers, is_begun=bool(begun))
            self._attempts.setdefault(node, _Attempt()).at = self._cluster.now()
            if isinstance(plan, str) or not plan:
                if begun:
                    self._note_emptying(None)
                continue
            self._note_emptying(node)
            for eviction in plan[:allowance]:
                if self._relief_is_due():
                    return
                if not self._carry_out(eviction):
                    self._note_emptying(None)
                    return
            self._note_emptying(node if plan[allowance:] else None)
            if self._evictor and not plan[allowance:]:
                self.emptied.note(node)
            return

    def _relief_is_due(self) -> bool:
        return bool(self._due(self.vigil.hot) and self._allowance(Purpose.RELIEF))

    def _note_emptying(self, node: str | None) -> None:
        self._keeper.change(lambda journal: setattr(journal, "emptying", node))

    def _carry_out(self, eviction: Eviction) -> bool:
        """Say whether the pod was moved."""
        pod, result, reason = eviction.pod.pod, evicting.MOVED, None
        try:
            if self._evictor is None:
                result, entry = (
                    DRY_RUN,
                    Entry(self._cluster.now(), eviction.purpose, pod.owner.parent if pod.owner else ""),
                )
                self._keeper.change(lambda journal: journal.add(entry))
            elif reason := self._evictor.carry_out(eviction, self._why_not_there, self._look):
                result = SKIPPED
        except SetbackError as setback:
            self.results[eviction.purpose, setback.result] += 1
            raise
        self.results[eviction.purpose, result] += 1
        said = {"pod": pod.key, "from": pod.node, "to": eviction.landed_on or eviction.to}
        logs.info("would evict" if result == DRY_RUN else result, **said, reason=reason or eviction.because)
        return not reason

    def _why_not_there(self, eviction: Eviction) -> str | None:
        """The scheduler is asked again, on paper, now that the moves before this one have been made."""
        self.vigil.look()
        self.vigil.require_current()
        pod, is_relief = eviction.pod.pod, eviction.purpose is Purpose.RELIEF
        with self._movable(pod.node, self._limits) as movable:
            number = next((n for n, each in enumerate(movable.pods) if each.pod.uid == pod.uid), None)
            if number is None:
                return GONE
            node = destination_with_room(movable, number, MARGIN_POINTS * is_relief)
            if not node or (not is_relief and movable.wakes(number, node)):
                return f"{eviction.to} can no longer take it"
            eviction.to = node
            eviction.worse_nodes = movable.move(number, node, eviction.purpose, "").worse_nodes
        return None

    @contextmanager
    def _movable(self, node: str, limits: Limits) -> Iterator[Movable]:
        """A node that has gone has no pods. The API server is read first, so as not to hold up the watch."""
        here, wanted = self._view.pods_on(node), limits.namespaces
        namespaces = {pod.key.partition("/")[0] for _, pod in here if not pod.is_per_node}
        namespaces = namespaces.intersection(wanted) if wanted else namespaces
        controllers = self._cluster.controllers(sorted(namespaces)) if namespaces else Controllers()
        has_claims = any(References().claims_of(template) for template, _ in here)
        references = self._cluster.references() if has_claims else References()
        with self._view.what_if(node, self._policy, references) as what_if:
            siblings = what_if.ledger.pods_of(
                {each.pod.owner.parent for each in what_if.running if each.pod.owner}
            )
            eligibility = Eligibility(siblings, controllers, limits, self._cluster.now())
            refusals = [self._evictor.why_refused] if self._evictor else []
            everywhere = np.ones(len(what_if.column_of), bool)
            yield Movable(what_if, eligibility, everywhere, *refusals)

    def _heat_of(self, node: str) -> str:
        return f"{node} has been over {self._policy.ceiling:.0%} for {self._hot_for / 60:.3g} minutes"

    def _report(self, node: str, message: str) -> None:
        attempt, now = self._attempts.setdefault(node, _Attempt()), self._cluster.now()
        if now - attempt.reported_at >= HOUR:
            attempt.reported_at = now
            logs.warning("a node waits for relief", node=node, reason=message)
            if self._evictor:
                # The kubelet too gives a node's name for its UID, and `kubectl describe` looks there.
                self._cluster.record(Event(f"/Node/{node}", node, "CannotRelieve", message, is_warning=True))

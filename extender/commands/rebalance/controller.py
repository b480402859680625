"""`rebalance --watch`: run the loop for relief and emptying, and keep the floors."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum

from extender import logs
from extender.clients.api_server.events import Event
from extender.clients.api_server.leases import NotHeldError
from extender.commands.rebalance.blocked_nodes import BlockedNodes
from extender.commands.rebalance.evicting.cluster import Cluster
from extender.commands.rebalance.evicting.evictor import (
    BackingOffError,
    Evictor,
    Outcome,
    Result,
    SchedulerError,
)
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.floor.floors import Floors
from extender.commands.rebalance.loop import Loop
from extender.commands.rebalance.methods.emptying import CANNOT_EMPTY, Emptying
from extender.commands.rebalance.methods.method import Allowance, Plan
from extender.commands.rebalance.methods.relief import Relief
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.node_monitor import BehindError, NodeMonitor, StaleError
from extender.commands.rebalance.planner import Planner
from extender.commands.rebalance.view import LiveView
from extender.model.errors import BadInputError, PlimsollError
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import Entry, Purpose
from extender.scheduler.scoring.policy import Policy

HOT_FOR_SECONDS = 600
# As many pods as a node has by default.
EMPTYING_ALLOWANCE = 110
# Planning holds up the watch, so few nodes are tried at once.
NODES_AT_A_TIME = 5


class Pause(StrEnum):
    """Why nothing may be evicted now."""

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
    SchedulerError: Pause.SCHEDULER,
    BackingOffError: Pause.BACKING_OFF,
}


class _DryRun:
    """Evicts nothing, and spends the allowance as if it had."""

    def __init__(self, cluster: Cluster, store: JournalStore) -> None:
        self._cluster, self._store = cluster, store

    def why_refused(self, pod: Pod) -> None:
        return None

    def carry_out(
        self, eviction: Eviction, why_not_now: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> Outcome:
        entry = Entry(self._cluster.now(), eviction.purpose, eviction.workload)
        self._store.change(lambda journal: journal.add(entry))
        return Outcome(Result.DRY_RUN)


class Controller:
    """One `step` for each poll of usage. Without an evictor it only logs what it would do."""

    def __init__(
        self,
        view: LiveView,
        cluster: Cluster,
        store: JournalStore,
        evictor: Evictor | None,
        policy: Policy,
        limits: EvictionLimits,
        hot_for: float = HOT_FOR_SECONDS,
        floors: Floors | None = None,
        spare_for: float | None = None,
    ) -> None:
        """`hot_for` and `spare_for` are in seconds, and the second defaults to the first."""
        self._cluster, self._store, self._limits, self._evicts = cluster, store, limits, evictor is not None
        spare_for = hot_for if spare_for is None else spare_for
        self.monitor, self.floors = (
            NodeMonitor(view.cache, policy, limits.pool, hot_for, spare_for),
            floors or Floors(),
        )
        mover = evictor or _DryRun(cluster, store)
        self._planner = Planner(
            view, cluster, store, self.monitor, policy, limits, mover.why_refused, self._warn, NODES_AT_A_TIME
        )
        self._relief, emptying = Relief(self._planner), Emptying(self._planner, self._evicts)
        self.emptied = emptying.emptied
        self._blocked = BlockedNodes(
            view.cache,
            cluster,
            spare_for,
            pool=limits.pool,
            delete_emptydir_data=limits.delete_emptydir_data,
            dry_run=not self._evicts,
        )
        self._loop = Loop(
            self._planner, [self._relief, emptying], mover, self._allowance, self._look, self._log
        )
        if evictor:
            evictor.while_waiting = self._keep_floors
        self.pause: Pause | None = None
        self.results = {
            (purpose, result): 0 for purpose in (Purpose.RELIEF, Purpose.EMPTYING) for result in Result
        }
        """How many moves have had each purpose and result."""

    def step(self) -> None:
        try:
            self._keep_floors()
            self._report_blocked_nodes()
            self._loop.run()
        except PlimsollError as error:
            self._loop.give_up_plans()
            pause = _PAUSES.get(type(error), Pause.ERROR)
            if pause is not self.pause or pause is Pause.ERROR:
                logs.warning("not evicting", reason=str(error))
            self.pause = pause
            if pause in (Pause.SCHEDULER, Pause.BACKING_OFF):
                self._relief.report_wait(str(error))
        else:
            if self.pause:
                logs.info("ready to evict")
            self.pause = None

    def pods_left(self) -> Counter[str]:
        return self._relief.pods_left()

    @property
    def failed_while_warming(self) -> int:
        return self._loop.failed_while_warming

    def _look(self) -> None:
        self.monitor.look()
        self.monitor.require_current()

    def _keep_floors(self) -> None:
        """Floors are kept even while a replacement is awaited, or nothing may be evicted."""
        pools = self.monitor.look()
        with suppress(BehindError, NotHeldError):
            self.monitor.require_watch()
            self._store.require_held()
            self.floors.step(pools, self._can_be_emptied)

    def _report_blocked_nodes(self) -> None:
        self.monitor.require_watch()
        self._store.require_held()
        self._blocked.step(self.monitor.pools)

    def _can_be_emptied(self, node: str) -> bool:
        """False too if the journal cannot be read, which must not stop a floor."""
        try:
            with self._planner.movable([node]) as movable:
                numbers = [number for number, info in enumerate(movable.pods) if info.pod.is_reschedulable]
                return movable.reasons.keys().isdisjoint(numbers) and not any(
                    map(movable.is_refused, numbers)
                )
        except BadInputError:
            return False

    def _allowance(self, purpose: Purpose, open_plans: Sequence[Plan]) -> Allowance:
        whole = self._limits.max_moves if purpose is Purpose.RELIEF else EMPTYING_ALLOWANCE
        spent = len(self._store.read().of_last_hour(purpose, self._cluster.now()))
        planned = sum(len(plan.evictions) for plan in open_plans if plan.purpose is purpose)
        return Allowance(max(0, whole - spent - planned), whole)

    def _log(self, eviction: Eviction, outcome: Outcome) -> None:
        self.results[eviction.purpose, outcome.result] += 1
        pod = eviction.pod.pod
        fields = {"pod": pod.key, "from": pod.node, "to": eviction.landed_on or eviction.to}
        event = "would evict" if outcome.result is Result.DRY_RUN else outcome.result
        log = logs.warning if outcome.result.is_setback else logs.info
        log(event, **fields, reason=outcome.reason or eviction.because)

    def _warn(self, event: Event) -> None:
        if event.reason == CANNOT_EMPTY and event.about.removeprefix("/Node/") in self._blocked.names:
            # The node's ScaleDownBlocked Event says the same, with the remedy.
            return
        logs.warning(event.reason, reason=event.message)
        if self._evicts:
            self._cluster.record(event)

"""`rebalance --watch`: at each poll, scale the floors and run the loop for relief and emptying."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum

from extender import logs
from extender.clients.api_server.events import Event
from extender.clients.api_server.leases import NotHeldError
from extender.commands.rebalance.blocked_nodes import BlockedNodes
from extender.commands.rebalance.evicting.cluster import ClusterClient
from extender.commands.rebalance.evicting.evictor import (
    BackingOffError,
    Evictor,
    MoveOutcome,
    MoveResult,
    SchedulerError,
)
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.floor.floors import Floors
from extender.commands.rebalance.loop import EvictionLoop
from extender.commands.rebalance.methods.emptying import CANNOT_EMPTY, Emptying
from extender.commands.rebalance.methods.method import Allowance, EvictionPlan
from extender.commands.rebalance.methods.relief import Relief
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.node_monitor import NodeMonitor, StaleUsageError, WatchBehindError
from extender.commands.rebalance.planning import PlanningContext
from extender.commands.rebalance.view import LiveView
from extender.model.errors import BadInputError, PlimsollError
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import EvictionRecord, Purpose
from extender.scheduler.scoring.policy import Policy

HOT_FOR_SECONDS = 600
# Evictions an hour. It is the kubelet's default maxPods, so that a whole node can be emptied.
EMPTYING_ALLOWANCE = 110
# Planning holds the cache's lock, which blocks the watch, so few nodes are tried at once.
NODES_AT_A_TIME = 5


class PauseReason(StrEnum):
    """Why nothing may be evicted now. The values are labels of `plimsoll_rebalance_paused`."""

    WATCH_BEHIND = "watch_behind"
    STALE_USAGE = "stale_usage"
    NO_LEASE = "no_lease"
    SCHEDULER = "scheduler"
    BACKING_OFF = "backing_off"
    ERROR = "error"


_PAUSE_OF_ERROR: dict[type[PlimsollError], PauseReason] = {
    WatchBehindError: PauseReason.WATCH_BEHIND,
    StaleUsageError: PauseReason.STALE_USAGE,
    NotHeldError: PauseReason.NO_LEASE,
    SchedulerError: PauseReason.SCHEDULER,
    BackingOffError: PauseReason.BACKING_OFF,
}


class _DryRun:
    """A `Mover` that evicts nothing, and spends the allowance as if it had."""

    def __init__(self, cluster: ClusterClient, store: JournalStore) -> None:
        self._cluster = cluster
        self._store = store

    def why_refused(self, pod: Pod) -> None:
        return None

    def carry_out(
        self, eviction: Eviction, recheck: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> MoveOutcome:
        record = EvictionRecord(self._cluster.now(), eviction.purpose, eviction.workload)
        self._store.change(lambda journal: journal.add(record))
        return MoveOutcome(MoveResult.DRY_RUN)


class RebalanceController:
    """The work of `rebalance --watch`. Call `step` at each poll of usage."""

    def __init__(
        self,
        view: LiveView,
        cluster: ClusterClient,
        store: JournalStore,
        evictor: Evictor | None,
        policy: Policy,
        limits: EvictionLimits,
        hot_for: float = HOT_FOR_SECONDS,
        floors: Floors | None = None,
        spare_for: float | None = None,
    ) -> None:
        """Without an evictor, it only logs what it would do.

        `hot_for` and `spare_for` are in seconds, and the second defaults to the first.
        """
        if spare_for is None:
            spare_for = hot_for
        self._cluster = cluster
        self._store = store
        self._limits = limits
        self._evicts = evictor is not None
        self.monitor = NodeMonitor(view.cache, policy, limits.pool, hot_for, spare_for)
        self.floors = floors or Floors()
        mover = evictor or _DryRun(cluster, store)
        self._context = PlanningContext(
            view, cluster, store, self.monitor, policy, limits, mover.why_refused, self._warn, NODES_AT_A_TIME
        )
        self._relief = Relief(self._context)
        emptying = Emptying(self._context, self._evicts)
        self.emptied = emptying.emptied
        self._blocked = BlockedNodes(
            view.cache,
            cluster,
            spare_for,
            pool=limits.pool,
            delete_emptydir_data=limits.delete_emptydir_data,
            dry_run=not self._evicts,
        )
        self._loop = EvictionLoop(
            self._context,
            [self._relief, emptying],
            mover,
            self._allowance,
            self._update_monitor,
            self._on_outcome,
        )
        if evictor:
            evictor.while_waiting = self._scale_floors
        self.pause: PauseReason | None = None
        self.results = {
            (purpose, result): 0 for purpose in (Purpose.RELIEF, Purpose.EMPTYING) for result in MoveResult
        }
        """How many moves have had each purpose and result."""

    def step(self) -> None:
        """Do all that can be done now. An error pauses evictions until a later step succeeds."""
        try:
            self._scale_floors()
            self._report_blocked_nodes()
            self._loop.run()
        except PlimsollError as error:
            self._loop.abandon_plans()
            pause = _PAUSE_OF_ERROR.get(type(error), PauseReason.ERROR)
            if pause is not self.pause or pause is PauseReason.ERROR:
                logs.warning("not evicting", reason=str(error))
            self.pause = pause
            if pause in (PauseReason.SCHEDULER, PauseReason.BACKING_OFF):
                self._relief.report_pause(str(error))
        else:
            if self.pause:
                logs.info("ready to evict")
            self.pause = None

    def pods_left(self) -> Counter[str]:
        """The pods on the nodes that wait for relief, counted by why they were left there."""
        return self._relief.pods_left()

    @property
    def failed_while_warming(self) -> int:
        """How many replacements became available, and then did not stay Ready."""
        return self._loop.failed_while_warming

    def _update_monitor(self) -> None:
        self.monitor.update()
        self.monitor.require_current()

    def _scale_floors(self) -> None:
        """Floors are scaled even while a replacement is awaited, or nothing may be evicted."""
        pools = self.monitor.update()
        with suppress(WatchBehindError, NotHeldError):
            self.monitor.require_watch()
            self._store.require_held()
            self.floors.step(pools, self._can_be_emptied)

    def _report_blocked_nodes(self) -> None:
        self.monitor.require_watch()
        self._store.require_held()
        self._blocked.step(self.monitor.pools)

    def _can_be_emptied(self, node: str) -> bool:
        """Whether every pod that would have to leave the node may be evicted."""
        try:
            with self._context.simulate([node]) as movable:
                indexes = [index for index, info in enumerate(movable.pods) if info.pod.is_reschedulable]
                if any(index in movable.reasons for index in indexes):
                    return False
                return not any(movable.is_refused(index) for index in indexes)
        except BadInputError:
            # The journal cannot be read, which must not stop a floor.
            return False

    def _allowance(self, purpose: Purpose, open_plans: Sequence[EvictionPlan]) -> Allowance:
        total = self._limits.max_moves if purpose is Purpose.RELIEF else EMPTYING_ALLOWANCE
        spent = len(self._store.read().of_last_hour(purpose, self._cluster.now()))
        planned = sum(len(plan.evictions) for plan in open_plans if plan.purpose is purpose)
        return Allowance(max(0, total - spent - planned), total)

    def _on_outcome(self, eviction: Eviction, outcome: MoveOutcome) -> None:
        self.results[eviction.purpose, outcome.result] += 1
        pod = eviction.pod.pod
        fields = {"pod": pod.key, "from": pod.node, "to": eviction.landed_on or eviction.to}
        message = "would evict" if outcome.result is MoveResult.DRY_RUN else outcome.result
        log = logs.warning if outcome.result.went_wrong else logs.info
        log(message, **fields, reason=outcome.reason or eviction.because)

    def _warn(self, event: Event) -> None:
        if event.reason == CANNOT_EMPTY and event.about.removeprefix("/Node/") in self._blocked.names:
            # The node's ScaleDownBlocked Event says the same, with the remedy.
            return
        logs.warning(event.reason, reason=event.message)
        if self._evicts:
            self._cluster.record(event)

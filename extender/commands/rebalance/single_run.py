"""A single run of `rebalance`: the loop with all three methods, which acts on nodes as they are now."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.commands.rebalance.evicting.evictor import Evictor, MoveOutcome, MoveResult
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.loop import EvictionLoop
from extender.commands.rebalance.methods.emptying import CANNOT_EMPTY, Emptying
from extender.commands.rebalance.methods.levelling import Levelling
from extender.commands.rebalance.methods.method import Allowance, EvictionPlan
from extender.commands.rebalance.methods.relief import Relief
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.node_monitor import NodeMonitor
from extender.commands.rebalance.planning import PlanningContext
from extender.commands.rebalance.view import LiveView
from extender.model.disruption.eviction import tolerates_downtime
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.errors import BadInputError, PlimsollError
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.results import Result
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import EvictionRecord, Purpose
from extender.scheduler.scoring.policy import Policy
from extender.simulation.simulation import Level, level_of

# Bounds on one sleep while a replacement warms up. The cluster is listed again after each.
_MIN_SLEEP_SECONDS = 1
_MAX_SLEEP_SECONDS = 300


class Move(Result):
    """One eviction, planned or made."""

    namespace: str
    pod: str
    source: str = msgspec.field(name="from")
    to: str
    gain: float
    """How much it levels the nodes, in squared points. 0 for emptying."""
    uid: str
    reason: Purpose
    result: str | None = None
    """What came of it, with --apply."""
    landed_on: str | None = None
    empties: bool = False
    """Whether the move helps to empty a spare node."""
    tolerates_downtime: bool = msgspec.field(default=False, name="acceptsAGap")
    """Whether the pod has the annotation plimsoll/evict: always."""

    @property
    def is_made(self) -> bool:
        """Whether it was carried out, or is in a preview."""
        return self.result in (None, MoveResult.MOVED)


class NodeBeingEmptied(Result):
    """The last spare node that a run began to empty."""

    node: str
    pods: int
    """How many pods must move. Those past --max-moves are left for the next run."""


class RebalanceResult(Result):
    """The JSON of `plimsoll rebalance`."""

    moves: list[Move]
    before: Level
    after: Level
    left: dict[str, int]
    """How many pods may not be moved, by reason."""
    measured: bool
    """False if there are no metrics, so that requests stand for use."""
    unsampled_nodes: int
    nodes: int
    emptying: NodeBeingEmptied | None = None
    not_emptied: dict[str, int] = msgspec.field(default_factory=dict)
    """How many spare nodes were found that cannot be emptied, by the first reason."""
    unchecked: tuple[str, ...] = ()
    """The pods that must stay only because a hard constraint of theirs could not be checked."""
    movable: int = 0
    """How many pods may be moved, whether or not that would help."""
    broken_nodes: tuple[str, ...] = ()
    """The nodes on which pods do not become Ready, so that none is moved there."""
    warnings: tuple[str, ...] = ()
    """Why hot nodes were not cooled, and which earlier replacements have failed."""


@dataclass
class _Preview:
    """A `Mover` that changes only the view. The replacement keeps the pod's UID, and so its use."""

    view: LiveView
    store: JournalStore

    def why_refused(self, pod: Pod) -> None:
        return None

    def carry_out(
        self, eviction: Eviction, recheck: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> MoveOutcome:
        self.view.cache.put_pod(replace(eviction.replacement.pod, node=eviction.to, created_at=0))
        record = EvictionRecord(self.view.cache.clock(), eviction.purpose, eviction.workload)
        self.store.change(lambda journal: journal.add(record))
        return MoveOutcome(MoveResult.DRY_RUN)


class SingleRun:
    """One run of `rebalance`. Without an evictor it is a preview, which changes only the view."""

    def __init__(
        self,
        view: LiveView,
        cluster: ClusterReader,
        store: JournalStore,
        evictor: Evictor | None,
        policy: Policy,
        limits: EvictionLimits,
        on_move: Callable[[Move], None] = lambda _move: None,
    ) -> None:
        """`on_move` is told of each move that was tried with an evictor."""
        if not view.cache.node_names():
            raise BadInputError("the cluster has no nodes")
        self._cluster = cluster
        self._evictor = evictor
        self._limits = limits
        self._on_move = on_move
        self._mover = evictor or _Preview(view, store)
        self._monitor = NodeMonitor(
            view.cache, policy, limits.pool, hot_for=0, spare_for=0, fall_back_to_requests=not evictor
        )
        self._before = self._level(view.cache.pool_loads(policy))
        self._context = PlanningContext(
            view, cluster, store, self._monitor, policy, limits, self._why_refused, self._warn
        )
        self._emptying = Emptying(self._context, evicts=evictor is not None)
        self.moves: list[Move] = []
        self._spent = 0
        self._moved_uids: set[str] = set()
        self._warnings: list[str] = []
        self._refusals: dict[Owner | None, str] = {}
        with self._context.simulate(None) as movable:
            self._start = movable.simulation.start
            self._broken_nodes = movable.broken_nodes
            self._reasons = [
                (info.pod, movable.reasons.get(index)) for index, info in enumerate(movable.pods)
            ]

    def run(self) -> None:
        """Make moves until none remains. Raises if a replacement goes wrong, and tries no further move."""
        methods = Relief(self._context), self._emptying, Levelling(self._context, self._moved_uids)
        loop = EvictionLoop(
            self._context, methods, self._mover, self._allowance, self._update_monitor, self._on_outcome
        )
        loop.run()
        while (warm_at := loop.waits_until()) is not None:
            seconds = warm_at - self._cluster.now()
            self._cluster.sleep(min(max(seconds, _MIN_SLEEP_SECONDS), _MAX_SLEEP_SECONDS))
            self._context.view.refresh()
            if failed := loop.review_replacements():
                raise PlimsollError(f"stopping: the replacement {failed[0].key} did not stay Ready")
            loop.run()
        if self._evictor and not self.moves:
            self._evictor.require_permission()

    def result(self) -> RebalanceResult:
        reasons = {pod.key: reason or self._refusals.get(pod.owner) for pod, reason in self._reasons}
        left = Counter(reason for reason in reasons.values() if reason)
        unchecked = [key for key, reason in reasons.items() if reason is NotEvictable.UNCHECKED_CONSTRAINT]
        started = self._emptying.last_started
        return RebalanceResult(
            moves=self.moves,
            before=self._before,
            after=self._level(self._context.view.cache.pool_loads(self._context.policy)),
            left=dict(left.most_common()),
            measured=self._start.measuring,
            unsampled_nodes=int((~self._start.is_sampled).sum()),
            nodes=len(self._start.names),
            emptying=NodeBeingEmptied(*started) if started else None,
            not_emptied=dict(Counter(self._emptying.not_emptied.values()).most_common()),
            unchecked=tuple(sorted(unchecked)),
            movable=len(self._reasons) - left.total(),
            broken_nodes=tuple(sorted(self._broken_nodes)),
            warnings=tuple(self._warnings),
        )

    def _level(self, pools: PoolLoads) -> Level:
        return level_of(pools, pools.nodes.typical_use, pools.members(self._limits.pool))

    def _update_monitor(self) -> None:
        self._monitor.update()
        if self._evictor:
            self._monitor.require_current()

    def _why_refused(self, pod: Pod) -> str | None:
        """Try a dry run, or pods that a budget always protects would use up every run's moves."""
        if pod.owner not in self._refusals and (refusal := self._mover.why_refused(pod)):
            self._refusals[pod.owner] = refusal
        return self._refusals.get(pod.owner)

    def _warn(self, event: Event) -> None:
        # The JSON has its own key for spare nodes that cannot be emptied.
        if event.reason != CANNOT_EMPTY:
            self._warnings.append(event.message)
        if self._evictor:
            self._cluster.record(event)

    def _allowance(self, _purpose: Purpose, open_plans: Sequence[EvictionPlan]) -> Allowance:
        """The allowance that all methods share in a single run."""
        planned = sum(len(plan.evictions) for plan in open_plans)
        return Allowance(max(0, self._limits.max_moves - self._spent - planned), self._limits.max_moves)

    def _on_outcome(self, eviction: Eviction, outcome: MoveOutcome) -> None:
        pod = eviction.pod.pod
        if outcome.was_sent:
            self._spent += 1
        self._moved_uids.add(pod.uid)
        namespace, _, name = pod.key.partition("/")
        move = Move(
            namespace=namespace,
            pod=name,
            source=pod.node,
            to=eviction.to,
            gain=round(eviction.gain, 1),
            uid=pod.uid,
            reason=eviction.purpose,
            landed_on=eviction.landed_on,
            empties=eviction.purpose is Purpose.EMPTYING,
            tolerates_downtime=tolerates_downtime(eviction.pod.source),
        )
        self.moves.append(move)
        if outcome.result.went_wrong:
            move.result = MoveResult.FAILED
            raise PlimsollError(f"stopping: {outcome.reason}")
        if self._evictor:
            is_skipped = outcome.result is MoveResult.SKIPPED
            move.result = f"skipped: {outcome.reason}" if is_skipped else outcome.result
            self._on_move(move)

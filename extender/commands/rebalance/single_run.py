"""A single run of `rebalance`: the loop with all three methods, which acts on nodes as they are now."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting import evictor as evicting
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.commands.rebalance.evicting.evictor import Evictor, Outcome
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.loop import Loop
from extender.commands.rebalance.methods.emptying import CANNOT_EMPTY, Emptying
from extender.commands.rebalance.methods.levelling import Levelling
from extender.commands.rebalance.methods.method import Allowance, Plan
from extender.commands.rebalance.methods.relief import Relief
from extender.commands.rebalance.movable import Eviction
from extender.commands.rebalance.node_monitor import NodeMonitor
from extender.commands.rebalance.planner import Planner
from extender.commands.rebalance.view import LiveView
from extender.model.disruption.eviction import tolerates_downtime
from extender.model.errors import BadInputError, PlimsollError
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.results import Result
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.eviction.journal import Entry, Purpose
from extender.scheduler.pod_info import UNCHECKED
from extender.scheduler.scoring.policy import Policy
from extender.simulation.simulation import Level, level_of

# Bounds on one sleep while a replacement warms up. The cluster is listed again after each.
_RECHECK_SECONDS, _LONGEST_SLEEP_SECONDS = 1, 300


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
    """It is one of those that empty a spare node."""
    tolerates_downtime: bool = msgspec.field(default=False, name="acceptsAGap")
    """The pod has the annotation plimsoll/evict: always."""

    @property
    def is_made(self) -> bool:
        """It was carried out, or this is a preview."""
        return self.result in (None, evicting.Result.MOVED)


class NodeBeingEmptied(Result):
    """The last spare node that a run began to empty."""

    node: str
    pods: int
    """How many must move. Those past --max-moves are left for the next run."""


class Rebalancing(Result):
    """The JSON of `plimsoll rebalance`."""

    moves: list[Move]
    before: Level
    after: Level
    left: dict[str, int]
    """How many pods may not be moved, by reason."""
    measured: bool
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
    """Pods do not run on these, so none is moved there."""
    warnings: tuple[str, ...] = ()
    """Why hot nodes were not cooled, and which earlier replacements have failed."""


@dataclass
class _Preview:
    """Makes each move in the view alone. Under the same UID, the replacement carries the same use."""

    view: LiveView
    store: JournalStore

    def why_refused(self, pod: Pod) -> None:
        return None

    def carry_out(
        self, eviction: Eviction, why_not_now: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> Outcome:
        self.view.cache.put_pod(replace(eviction.replacement.pod, node=eviction.to, created_at=0))
        entry = Entry(self.view.cache.clock(), eviction.purpose, eviction.workload)
        self.store.change(lambda journal: journal.add(entry))
        return Outcome(evicting.Result.DRY_RUN)


class SingleRun:
    """Without an evictor it is a preview, which changes only the view."""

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
        self._cluster, self._evictor, self._limits, self._on_move = cluster, evictor, limits, on_move
        self._mover = evictor or _Preview(view, store)
        self._monitor = NodeMonitor(view.cache, policy, limits.pool, 0, 0, may_go_by_requests=not evictor)
        self._before = self._level(view.cache.pool_loads(policy))
        self._planner = Planner(
            view, cluster, store, self._monitor, policy, limits, self._why_refused, self._warn
        )
        self._emptying = Emptying(self._planner, evicts=evictor is not None)
        self.moves: list[Move] = []
        self._spent = 0
        self._moved: set[str] = set()
        self._warnings: list[str] = []
        self._refusals: dict[Owner | None, str] = {}
        with self._planner.movable(None) as movable:
            self._start, self._broken_nodes = movable.simulation.start, movable.broken_nodes
            self._reasons = [
                (info.pod, movable.reasons.get(number)) for number, info in enumerate(movable.pods)
            ]

    def run(self) -> None:
        """Raises if a replacement goes wrong, and leaves the other moves untried."""
        methods = Relief(self._planner), self._emptying, Levelling(self._planner, self._moved)
        loop = Loop(self._planner, methods, self._mover, self._allowance, self._look, self._note)
        loop.run()
        while (warm_at := loop.waits_until()) is not None:
            self._cluster.sleep(
                min(max(warm_at - self._cluster.now(), _RECHECK_SECONDS), _LONGEST_SLEEP_SECONDS)
            )
            self._planner.view.refresh()
            if failed := loop.review_replacements():
                raise PlimsollError(f"stopping: the replacement {failed[0].key} did not stay Ready")
            loop.run()
        if self._evictor and not self.moves:
            self._evictor.require_permission()

    def result(self) -> Rebalancing:
        reasons = {pod.key: reason or self._refusals.get(pod.owner) for pod, reason in self._reasons}
        left, begun = Counter(filter(None, reasons.values())), self._emptying.last_begun
        return Rebalancing(
            moves=self.moves,
            before=self._before,
            after=self._level(self._planner.view.cache.pool_loads(self._planner.policy)),
            left=dict(left.most_common()),
            measured=self._start.measuring,
            unsampled_nodes=int((~self._start.is_sampled).sum()),
            nodes=len(self._start.names),
            emptying=NodeBeingEmptied(*begun) if begun else None,
            not_emptied=dict(Counter(self._emptying.not_emptied.values()).most_common()),
            unchecked=tuple(sorted(key for key, reason in reasons.items() if reason == UNCHECKED)),
            movable=len(self._reasons) - left.total(),
            broken_nodes=tuple(sorted(self._broken_nodes)),
            warnings=tuple(self._warnings),
        )

    def _level(self, pools: PoolLoads) -> Level:
        return level_of(pools, pools.nodes.typical_use, pools.members(self._limits.pool))

    def _look(self) -> None:
        self._monitor.look()
        if self._evictor:
            self._monitor.require_current()

    def _why_refused(self, pod: Pod) -> str | None:
        """Without this, pods that a budget or a policy always protects would use up every run's moves."""
        if pod.owner not in self._refusals and (refusal := self._mover.why_refused(pod)):
            self._refusals[pod.owner] = refusal
        return self._refusals.get(pod.owner)

    def _warn(self, event: Event) -> None:
        """The JSON has its own key for spare nodes that cannot be emptied."""
        if event.reason != CANNOT_EMPTY:
            self._warnings.append(event.message)
        if self._evictor:
            self._cluster.record(event)

    def _allowance(self, _purpose: Purpose, open_plans: Sequence[Plan]) -> Allowance:
        """All methods share one."""
        planned = sum(len(plan.evictions) for plan in open_plans)
        return Allowance(max(0, self._limits.max_moves - self._spent - planned), self._limits.max_moves)

    def _note(self, eviction: Eviction, outcome: Outcome) -> None:
        pod = eviction.pod.pod
        self._spent += outcome.was_sent
        self._moved.add(pod.uid)
        namespace, _, name = pod.key.partition("/")
        move = Move(
            namespace, name, pod.node, eviction.to, round(eviction.gain, 1), pod.uid, eviction.purpose
        )
        move.empties = eviction.purpose is Purpose.EMPTYING
        move.tolerates_downtime, move.landed_on = tolerates_downtime(eviction.pod.source), eviction.landed_on
        self.moves.append(move)
        if outcome.result.is_setback:
            move.result = evicting.Result.FAILED
            raise PlimsollError(f"stopping: {outcome.reason}")
        if self._evictor:
            is_skipped = outcome.result is evicting.Result.SKIPPED
            move.result = f"skipped: {outcome.reason}" if is_skipped else outcome.result
            self._on_move(move)

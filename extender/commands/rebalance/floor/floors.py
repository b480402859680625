"""Keeping each floor's replicas at the count of nodes that its pool's use calls for."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from math import inf

import numpy as np

from extender import logs
from extender.arrays import Flags, Floats
from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import Cluster
from extender.commands.rebalance.floor.floor_count import Demand, Hold, HoldError, selected_nodes
from extender.commands.rebalance.floor.floor_rises import PoolState, Rises
from extender.commands.rebalance.node_monitor import LEAST_COVERAGE
from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.disruption.floor import Floor, why_no_floor
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.margins import FLOOR_TARGET
from extender.scheduler.scoring.policy import Strategy

PEAK_SECONDS = 3600
# Use that has not been seen for longer than this may have been anything.
_BLIND_SECONDS = 600
# A process that was frozen for longer than this may have lost its Lease, and the pool may have changed.
_CURRENT_SECONDS = 20
UP, DOWN = "up", "down"
_NODES_TRIED = 10

CanEmpty = Callable[[str], bool]


class _Stopwatch:
    """The seconds that have passed between readings of a clock, leaving out its jumps in either direction.

    A clock that is wrong for a moment then neither ends a wait early nor makes it last for a day.
    """

    def __init__(self, clock: Callable[[], float], longest_step: float) -> None:
        self._clock, self._longest_step = clock, longest_step
        self._reading, self._seconds = -inf, 0.0
        self._has_jumped = False

    def read(self) -> float:
        before, self._reading = self._reading, self._clock()
        if abs(self._reading - before) <= self._longest_step:
            self._seconds += self._reading - before
        else:
            self._has_jumped = True
        return self._seconds

    def take_jump(self) -> bool:
        """Whether the clock has jumped since this was last asked."""
        has_jumped, self._has_jumped = self._has_jumped, False
        return has_jumped


class FloorKeeper:
    """Scales one floor's Deployment. Unless it `applies`, it only logs what it would do."""

    def __init__(
        self, floor: Floor, cluster: Cluster, cache: ClusterCache, hot_for: float, applies: bool
    ) -> None:
        self.floor, self._cluster, self._cache = floor, cluster, cache
        self._hot_for, self._applies = hot_for, applies
        self.replicas: int | None = None
        self.wanted: int | None = None
        """This is what use calls for now, whatever the maximum."""
        self.pending = 0
        self.hold: Hold | None = None
        self.changes = {UP: 0, DOWN: 0}
        self._counts: deque[tuple[float, int]] = deque()
        """These are the counts that use has lately called for, with their times."""
        self._stopwatch = _Stopwatch(cluster.now, max(hot_for, _BLIND_SECONDS))
        self._rises = Rises(hot_for)
        self._changed_at, self._uid = -inf, ""
        self._attempt: PoolState | None = None
        """The pool as it was at a rise whose call failed."""
        self._room_of_one: Floats | None = None
        self._empty_since: dict[str, float] = {}

    def check(self) -> None:
        """Raise unless the Deployment is a floor, and one that this account may scale."""
        try:
            deployment = self._read()
            if self._applies:
                self._cluster.scale(deployment, deployment.spec.replicas, dry_run=True)
        except PlimsollError as error:
            raise PlimsollError(
                f"refusing the floor {self.floor.namespace}/{self.floor.name}: {error}"
            ) from None

    def step(self, pools: PoolLoads, demand: Demand, can_empty: CanEmpty) -> None:
        try:
            self._follow(pools, demand, can_empty)
        except PlimsollError as error:
            hold = error.hold if isinstance(error, HoldError) else Hold.ERROR
            if hold is not self.hold:
                logs.warning("the floor holds still", pool=self.floor.pool, reason=str(error))
                self._record("FloorHeld", f"The floor of {self.floor.pool} holds still: {error}.", True)
            self.hold = hold
        else:
            if self.hold:
                logs.info("the floor follows use again", pool=self.floor.pool)
            self.hold = None

    def _follow(self, pools: PoolLoads, demand: Demand, can_empty: CanEmpty) -> None:
        now, maximum = self._stopwatch.read(), self.floor.maximum
        deployment, known = self._read(), self.replicas
        if self._applies or self.replicas is None:
            self.replicas = deployment.spec.replicas
        homes = {pod.node: pod for pod in self._cache.pods_of([self.floor.key]) if not pod.terminating}
        self.pending, replicas = max(0, deployment.spec.replicas - len(homes)), self.replicas
        if replicas > maximum:
            return self._scale(deployment, maximum, "that is its maximum")
        if self._attempt and known is not None and replicas > known:
            # The call failed, and was carried out all the same.
            self._rises.add(self._attempt, known, replicas, now)
        self._attempt = None
        pool = self._measure(pools, demand, deployment.spec.template, homes)
        self.wanted = pool.wanted
        empty = self._lasting_empty(pools, homes, now)
        self._note(now, pool.wanted, replicas)
        self._rises.judge(pool, now)
        lasting, peak = min(self._counts_of(self._hot_for, now)), max(self._counts_of(PEAK_SECONDS, now))
        if min(lasting, maximum) > replicas:
            if empty:
                cause = (
                    f"it would rise, but {empty[0]} has stayed empty, so the pods that need room may not move"
                )
                raise HoldError(Hold.EMPTY_NODE, cause)
            self._rise(deployment, pool, replicas, lasting, now)
        elif peak < replicas and now - self._changed_at >= self._hot_for:
            if self._applies and not self.pending:
                self._let_a_node_go(pools, homes, can_empty)
            self._require_current(pools)
            self._scale(deployment, replicas - 1, f"the last hour's peak called for {peak}")
        if self._rises.are_ineffective:
            raise HoldError(
                Hold.INEFFECTIVE,
                "the nodes of two rises in a row filled up and utilization did not fall, "
                "so it adds nodes at most once an hour",
            )
        return None

    def _rise(
        self, deployment: ControllerObject, pool: PoolState, replicas: int, wanted: int, now: float
    ) -> None:
        allowed = min(wanted, self.floor.maximum, self._rises.most_replicas(pool, replicas, now))
        if allowed > replicas:
            self._require_current(pool.pools)
            self._attempt = pool
            self._scale(deployment, allowed, f"the pool's use has called for {wanted}")
            self._attempt = None
            self._rises.add(pool, replicas, allowed, self._changed_at)

    def _age_of(self, pools: PoolLoads) -> float:
        return abs(self._cache.clock() - pools.nodes.read_at)

    def _require_current(self, pools: PoolLoads) -> None:
        if (age := self._age_of(pools)) > _CURRENT_SECONDS:
            raise HoldError(Hold.STALE_USAGE, f"the pool's use was read {age:.0f} s ago")

    def _read(self) -> ControllerObject:
        deployment = self._cluster.deployment(self.floor.namespace, self.floor.name)
        self._uid = deployment.metadata.uid if deployment else ""
        if deployment is None:
            raise HoldError(Hold.DEPLOYMENT, "there is no such Deployment")
        if reason := why_no_floor(self.floor.namespace, deployment.spec.template):
            raise HoldError(Hold.DEPLOYMENT, reason)
        return deployment

    def _measure(
        self, pools: PoolLoads, demand: Demand, template: api.Pod, homes: dict[str, Pod]
    ) -> PoolState:
        selected = selected_nodes(pools, self.floor.pool, api.parts(template)[1])
        numbers = pools.pools.named(self.floor.pool)
        members = np.isin(pools.pool, numbers)
        has_floor_pod = np.array([name in homes for name in pools.nodes.names], bool)
        available = selected & (pools.is_open | has_floor_pod)
        if not numbers:
            return PoolState(pools, members, available, wanted=0)
        _require_fresh_usage(pools, members)
        if (room := demand.room_of_one(selected)) is not None:
            self._room_of_one = room
        return PoolState(pools, members, available, demand.count(numbers[0], selected, self._room_of_one))

    def _note(self, now: float, wanted: int, replicas: int) -> None:
        """A time in which use was not seen counts as one that called for no change."""
        seen_at = self._counts[-1][0] if self._counts else -inf
        if self._stopwatch.take_jump() or seen_at < now - max(self._hot_for, _BLIND_SECONDS):
            self._counts.append((now - 1e-3, replicas))
        self._counts.append((now, wanted))
        while self._counts[0][0] < now - max(self._hot_for, PEAK_SECONDS):
            self._counts.popleft()

    def _counts_of(self, seconds: float, now: float) -> list[int]:
        return [count for at, count in self._counts if at >= now - seconds]

    def _lasting_empty(self, pools: PoolLoads, homes: dict[str, Pod], now: float) -> list[str]:
        names = (pools.nodes.names[node] for node in np.flatnonzero(pools.is_open & ~pools.nodes.is_in_use))
        self._empty_since = {name: self._empty_since.get(name, now) for name in names if name in homes}
        return [name for name, since in self._empty_since.items() if now - since >= self._hot_for]

    def _let_a_node_go(self, pools: PoolLoads, homes: dict[str, Pod], can_empty: CanEmpty) -> None:
        """Choose the node that loses its floor pod, or it might be one that cannot be emptied.

        A ReplicaSet that shrinks deletes its newest pod, which will be the replacement of this one.
        """
        loads = pools.nodes
        fullness = (loads.requested / np.maximum(loads.allocatable, 1)).max(axis=0)
        names = [
            loads.names[node]
            for node in fullness.argsort(kind="stable").tolist()
            if loads.names[node] in homes and pools.strategy_of(node) is Strategy.SHRINK
            if not pools.records[node].is_kept
        ]
        # Each try calls the API server, and slow answers must leave time to act.
        in_time = takewhile(lambda _: self._age_of(pools) < _CURRENT_SECONDS / 2, names[:_NODES_TRIED])
        if name := next(filter(can_empty, in_time), None):
            self._require_current(pools)
            self._cluster.evict(homes[name], dry_run=False)

    def _scale(self, deployment: ControllerObject, replicas: int, because: str) -> None:
        before = self.replicas or 0
        if self._applies:
            self._cluster.scale(deployment, replicas, dry_run=False)
            self.changes[UP if replicas > before else DOWN] += 1
        self.replicas, self._changed_at = replicas, self._stopwatch.read()
        said = {"pool": self.floor.pool, "from": before, "to": replicas, "reason": because}
        logs.info("scaled the floor" if self._applies else "would scale the floor", **said)
        message = f"The floor of {self.floor.pool} went from {before} to {replicas} nodes, because {because}."
        self._record("FloorRaised" if replicas > before else "FloorLowered", message)

    def _record(self, reason: str, message: str, is_warning: bool = False) -> None:
        if self._applies and self._uid:
            self._cluster.record(Event(self.floor.key, self._uid, reason, message, is_warning))


class Floors:
    """All the floors, counted together so that no two count the same room."""

    def __init__(self, keepers: Sequence[FloorKeeper] = (), target: float = FLOOR_TARGET) -> None:
        self.keepers, self._target = keepers, target

    def step(self, pools: PoolLoads, can_empty: CanEmpty) -> None:
        if self.keepers:
            demand = Demand(pools, self._target)
            for keeper in self.keepers:
                keeper.step(pools, demand, can_empty)


def _require_fresh_usage(pools: PoolLoads, members: Flags) -> None:
    """A node that has just been added has no sample yet, and no use to miss."""
    in_use = members & pools.nodes.is_in_use
    unsampled, count = int((in_use & ~pools.nodes.is_sampled).sum()), int(in_use.sum())
    if unsampled > (1 - LEAST_COVERAGE) * count + 1e-9 or not pools.nodes.is_sampled[members].any():
        raise HoldError(Hold.STALE_USAGE, f"{unsampled} of the {count} nodes in use have no fresh sample")

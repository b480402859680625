"""Keeping each floor's replicas at the count of nodes that its pool's use calls for."""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from extender import logs
from extender.arrays import Flags, Floats
from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterClient
from extender.commands.rebalance.floor.floor_count import HoldError, HoldReason, NodeCounter, selected_nodes
from extender.commands.rebalance.floor.scale_up_limiter import PoolState, ScaleUpLimiter
from extender.commands.rebalance.node_monitor import is_usage_stale
from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.disruption.floor import Floor, why_no_floor
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.margins import FLOOR_TARGET
from extender.scheduler.strategy import Strategy

# A floor scales down only to the most that use has called for in this time.
PEAK_SECONDS = 3600
# Use that has not been seen for longer than this may have been anything.
_MAX_GAP_SECONDS = 600
# A process that was frozen for longer than this may have lost its Lease, and the pool may have changed.
_MAX_READING_AGE_SECONDS = 20
UP = "up"
DOWN = "down"
_NODES_TRIED = 10

CanEmpty = Callable[[str], bool]
"""Whether `rebalance` could empty the named node."""


class _Stopwatch:
    """The seconds that have passed between readings of a clock, leaving out its jumps in either direction.

    A clock that is wrong for a moment then neither ends a wait early nor makes it last for a day.
    """

    def __init__(self, clock: Callable[[], float], longest_step: float) -> None:
        self._clock = clock
        self._longest_step = longest_step
        self._reading = -inf
        self._seconds = 0.0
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


class FloorScaler:
    """Scales one floor's Deployment to follow its pool's use."""

    def __init__(
        self, floor: Floor, cluster: ClusterClient, cache: ClusterCache, hot_for: float, applies: bool
    ) -> None:
        """`hot_for` is in seconds. Unless it `applies`, it only logs what it would do."""
        self.floor = floor
        self._cluster = cluster
        self._cache = cache
        self._hot_for = hot_for
        self._applies = applies
        self.replicas: int | None = None
        self.wanted: int | None = None
        """How many nodes use calls for now, whatever the maximum."""
        self.pending = 0
        """How many floor pods have no node."""
        self.hold: HoldReason | None = None
        self.changes = {UP: 0, DOWN: 0}
        self._wanted_history: deque[tuple[float, int]] = deque()
        """Recent values of `wanted`, as (seconds on the stopwatch, nodes)."""
        self._stopwatch = _Stopwatch(cluster.now, max(hot_for, _MAX_GAP_SECONDS))
        self._limiter = ScaleUpLimiter(hot_for)
        self._changed_at = -inf
        self._deployment_uid = ""
        self._unconfirmed: PoolState | None = None
        """The pool as it was at a scale-up whose call failed, and which may still have been made."""
        self._room_per_node: Floats | None = None
        """The last known value, for when the pool has no measured node."""
        self._empty_since: dict[str, float] = {}

    def check(self) -> None:
        """Raise unless the Deployment is a floor, and one that this account may scale."""
        try:
            deployment = self._read_deployment()
            if self._applies:
                self._cluster.scale(deployment, deployment.spec.replicas, dry_run=True)
        except PlimsollError as error:
            raise PlimsollError(
                f"refusing the floor {self.floor.namespace}/{self.floor.name}: {error}"
            ) from None

    def step(self, pools: PoolLoads, counter: NodeCounter, can_empty: CanEmpty) -> None:
        """Scale the floor if that is due. An error holds it, and is reported when the reason changes."""
        try:
            self._reconcile(pools, counter, can_empty)
        except PlimsollError as error:
            hold = error.hold if isinstance(error, HoldError) else HoldReason.ERROR
            if hold is not self.hold:
                logs.warning("the floor is paused", pool=self.floor.pool, reason=str(error))
                message = f"The floor of {self.floor.pool} is paused: {error}."
                self._record_event("FloorHeld", message, is_warning=True)
            self.hold = hold
        else:
            if self.hold:
                logs.info("the floor has resumed", pool=self.floor.pool)
            self.hold = None

    def _reconcile(self, pools: PoolLoads, counter: NodeCounter, can_empty: CanEmpty) -> None:
        now = self._stopwatch.read()
        maximum = self.floor.maximum
        deployment = self._read_deployment()
        last_replicas = self.replicas
        # A dry run keeps its own count, as if it had scaled.
        if self._applies or self.replicas is None:
            self.replicas = deployment.spec.replicas
        replicas = self.replicas
        floor_pods = {pod.node: pod for pod in self._cache.pods_of([self.floor.key]) if not pod.terminating}
        self.pending = max(0, deployment.spec.replicas - len(floor_pods))
        if replicas > maximum:
            self._scale(deployment, maximum, "that is its maximum")
            return
        if self._unconfirmed and last_replicas is not None and replicas > last_replicas:
            # The call failed, and was carried out all the same.
            self._limiter.record(self._unconfirmed, last_replicas, replicas, now)
        self._unconfirmed = None

        pool = self._measure(pools, counter, deployment.spec.template, floor_pods)
        self.wanted = pool.wanted
        empty = self._long_empty_nodes(pools, floor_pods, now)
        self._record_wanted(now, pool.wanted, replicas)
        self._limiter.review(pool, now)
        sustained = min(self._wanted_in_last(self._hot_for, now))
        peak = max(self._wanted_in_last(PEAK_SECONDS, now))

        if min(sustained, maximum) > replicas:
            if empty:
                raise HoldError(
                    HoldReason.EMPTY_NODE,
                    f"the pool needs more nodes, but {empty[0]} is still empty, "
                    "so the pods that need room may be unable to move",
                )
            self._scale_up(deployment, pool, replicas, sustained, now)
        elif peak < replicas and now - self._changed_at >= self._hot_for:
            if self._applies and not self.pending:
                self._evict_a_floor_pod(pools, floor_pods, can_empty)
            self._require_current(pools)
            self._scale(deployment, replicas - 1, f"the last hour's peak needed only {peak}")
        if self._limiter.is_ineffective:
            raise HoldError(
                HoldReason.INEFFECTIVE,
                "two scale-ups in a row did not lower utilization, so it scales up at most once an hour",
            )

    def _scale_up(
        self, deployment: ControllerObject, pool: PoolState, replicas: int, wanted: int, now: float
    ) -> None:
        allowed = min(wanted, self.floor.maximum, self._limiter.max_replicas(pool, replicas, now))
        if allowed > replicas:
            self._require_current(pool.pools)
            self._unconfirmed = pool
            self._scale(deployment, allowed, f"the pool's usage needs {wanted}")
            self._unconfirmed = None
            self._limiter.record(pool, replicas, allowed, self._changed_at)

    def _age_of(self, pools: PoolLoads) -> float:
        return abs(self._cache.clock() - pools.nodes.read_at)

    def _require_current(self, pools: PoolLoads) -> None:
        if (age := self._age_of(pools)) > _MAX_READING_AGE_SECONDS:
            raise HoldError(HoldReason.STALE_USAGE, f"the pool's usage data is {age:.0f} s old")

    def _read_deployment(self) -> ControllerObject:
        deployment = self._cluster.deployment(self.floor.namespace, self.floor.name)
        self._deployment_uid = deployment.metadata.uid if deployment else ""
        if deployment is None:
            raise HoldError(HoldReason.DEPLOYMENT, "there is no such Deployment")
        if reason := why_no_floor(self.floor.namespace, deployment.spec.template):
            raise HoldError(HoldReason.DEPLOYMENT, reason)
        return deployment

    def _measure(
        self, pools: PoolLoads, counter: NodeCounter, template: api.Pod, floor_pods: dict[str, Pod]
    ) -> PoolState:
        selected = selected_nodes(pools, self.floor.pool, api.parts(template)[1])
        pool_indexes = pools.pools.named(self.floor.pool)
        members = np.isin(pools.pool, pool_indexes)
        has_floor_pod = np.array([name in floor_pods for name in pools.nodes.names], bool)
        available = selected & (pools.accepts_pods | has_floor_pod)
        if not pool_indexes:
            return PoolState(pools, members, available, wanted=0)
        _require_fresh_usage(pools, members)
        if (room := counter.room_per_node(selected)) is not None:
            self._room_per_node = room
        return PoolState(
            pools, members, available, counter.count(pool_indexes[0], selected, self._room_per_node)
        )

    def _record_wanted(self, now: float, wanted: int, replicas: int) -> None:
        """Add to the history. A gap in which use was not seen counts as having called for no change."""
        seen_at = self._wanted_history[-1][0] if self._wanted_history else -inf
        if self._stopwatch.take_jump() or seen_at < now - max(self._hot_for, _MAX_GAP_SECONDS):
            self._wanted_history.append((now - 1e-3, replicas))
        self._wanted_history.append((now, wanted))
        while self._wanted_history[0][0] < now - max(self._hot_for, PEAK_SECONDS):
            self._wanted_history.popleft()

    def _wanted_in_last(self, seconds: float, now: float) -> list[int]:
        return [count for at, count in self._wanted_history if at >= now - seconds]

    def _long_empty_nodes(self, pools: PoolLoads, floor_pods: dict[str, Pod], now: float) -> list[str]:
        """The nodes that the floor keeps, and that have had no workload for `hot_for`."""
        columns = np.flatnonzero(pools.accepts_pods & ~pools.nodes.is_in_use)
        names = (pools.nodes.names[column] for column in columns)
        self._empty_since = {name: self._empty_since.get(name, now) for name in names if name in floor_pods}
        return [name for name, since in self._empty_since.items() if now - since >= self._hot_for]

    def _evict_a_floor_pod(self, pools: PoolLoads, floor_pods: dict[str, Pod], can_empty: CanEmpty) -> None:
        """Before a scale-down, evict the floor pod of the least requested node that can be emptied.

        A ReplicaSet that shrinks deletes its newest pod, which will be the replacement of the evicted one.
        Otherwise the node that loses its floor pod might be one that cannot be removed.
        """
        loads = pools.nodes
        share_requested = (loads.requested / np.maximum(loads.allocatable, 1)).max(axis=0)
        candidates = [
            loads.names[column]
            for column in share_requested.argsort(kind="stable").tolist()
            if loads.names[column] in floor_pods
            and pools.strategy_of(column) is Strategy.SHRINK
            and not pools.records[column].is_kept
        ]
        for node in candidates[:_NODES_TRIED]:
            # Each try calls the API server, and slow answers must leave time to act.
            if self._age_of(pools) >= _MAX_READING_AGE_SECONDS / 2:
                return
            if can_empty(node):
                self._require_current(pools)
                self._cluster.evict(floor_pods[node], dry_run=False)
                return

    def _scale(self, deployment: ControllerObject, replicas: int, because: str) -> None:
        before = self.replicas or 0
        if self._applies:
            self._cluster.scale(deployment, replicas, dry_run=False)
            self.changes[UP if replicas > before else DOWN] += 1
        self.replicas = replicas
        self._changed_at = self._stopwatch.read()
        fields = {"pool": self.floor.pool, "from": before, "to": replicas, "reason": because}
        logs.info("scaled the floor" if self._applies else "would scale the floor", **fields)
        message = f"The floor of {self.floor.pool} went from {before} to {replicas} nodes, because {because}."
        self._record_event("FloorRaised" if replicas > before else "FloorLowered", message)

    def _record_event(self, reason: str, message: str, is_warning: bool = False) -> None:
        if self._applies and self._deployment_uid:
            self._cluster.record(Event(self.floor.key, self._deployment_uid, reason, message, is_warning))


class Floors:
    """All the floors, counted together so that no two count the same room."""

    def __init__(self, scalers: Sequence[FloorScaler] = (), target: float = FLOOR_TARGET) -> None:
        self.scalers = scalers
        self._target = target

    def step(self, pools: PoolLoads, can_empty: CanEmpty) -> None:
        if self.scalers:
            counter = NodeCounter(pools, self._target)
            for scaler in self.scalers:
                scaler.step(pools, counter, can_empty)


def _require_fresh_usage(pools: PoolLoads, members: Flags) -> None:
    """Only nodes in use count, since one that has just been added has no sample yet and no use to miss."""
    in_use = members & pools.nodes.is_in_use
    unsampled, count = int((in_use & ~pools.nodes.is_sampled).sum()), int(in_use.sum())
    if is_usage_stale(unsampled, count) or not pools.nodes.is_sampled[members].any():
        raise HoldError(
            HoldReason.STALE_USAGE, f"{unsampled} of the {count} nodes in use have no fresh sample"
        )

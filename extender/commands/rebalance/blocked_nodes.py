"""The Event on a node that its pool could do without, and whose removal stays blocked."""

from collections.abc import Collection

from extender import logs
from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.model.disruption.eviction import Immovable
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.cache.queries.scale_down_messages import describe_blocker
from extender.scheduler.results.scale_down import ScaleDownBlocker
from extender.scheduler.strategy import Strategy

_REPEAT_SECONDS = 3600
# Each Event is a call to the API server, and relief must not wait for hundreds of them.
_EVENTS_PER_STEP = 20


class BlockedNodes:
    """Records `ScaleDownBlocked`, at most hourly, on each node that has been blocked for `seconds`.

    Only pools that shrink count, and with `pool`, only that one. With `dry_run` it only logs.
    """

    def __init__(
        self,
        cache: ClusterCache,
        cluster: ClusterReader,
        seconds: float,
        *,
        pool: str | None = None,
        delete_emptydir_data: bool = False,
        dry_run: bool = False,
    ) -> None:
        self._cache = cache
        self._cluster = cluster
        self._seconds = seconds
        self._pool = pool
        self._delete_emptydir_data = delete_emptydir_data
        self._dry_run = dry_run
        self._blocked_since: dict[str, float] = {}
        self._reported_at: dict[str, float] = {}

    @property
    def names(self) -> Collection[str]:
        """The nodes that were blocked at the last step, however briefly."""
        return self._blocked_since.keys()

    def step(self, pools: PoolLoads) -> None:
        now = self._cluster.now()
        blocked = self._blocked(pools)
        self._blocked_since = {node: self._blocked_since.get(node, now) for node in blocked}
        self._reported_at = {node: at for node, at in self._reported_at.items() if now - at < _REPEAT_SECONDS}
        due = [
            node
            for node, since in self._blocked_since.items()
            if now - since >= self._seconds and node not in self._reported_at
        ]
        for node in due[:_EVENTS_PER_STEP]:
            self._reported_at[node] = now
            message = f"The pool does not need this node, but {describe_blocker(node, blocked[node])}"
            logs.warning("scale-down is blocked", node=node, reason=message)
            if not self._dry_run:
                self._cluster.record(
                    Event(f"/Node/{node}", node, "ScaleDownBlocked", message, is_warning=True)
                )

    def _blocked(self, loads: PoolLoads) -> dict[str, ScaleDownBlocker]:
        pools = loads.pools
        chosen = pools.named(self._pool) if self._pool else range(len(pools.names))
        shrinking = [pools.names[pool] for pool in chosen if pools.strategies[pool] is Strategy.SHRINK]
        blockers = self._cache.scale_down_blockers(loads.policy, shrinking)
        return {node: blocker for node, blocker in blockers.items() if self._needs_attention(blocker)}

    def _needs_attention(self, blocker: ScaleDownBlocker) -> bool:
        """Whether anything blocks the node but a floor pod, or an emptyDir that this process may delete."""
        causes = {blocking.cause for blocking in blocker.besides_floor}
        if self._delete_emptydir_data:
            causes.discard(Immovable.EMPTY_DIR)
        return bool(causes)

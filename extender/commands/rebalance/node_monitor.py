"""Which nodes have stayed hot or spare, and whether the cache is fresh enough to act on."""

from itertools import compress

import numpy as np

from extender import logs
from extender.arrays import Flags
from extender.model.errors import PlimsollError
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy

# The share of nodes that must have a fresh sample. With fewer, too much is a guess.
_MIN_COVERAGE = 0.9
# Even a watch with no events is heard from every 15 s.
_MAX_WATCH_AGE_SECONDS = 35
# Updates are a poll apart, or a little more while an eviction is checked.
_MAX_GAP_SECONDS = 360


class WatchBehindError(PlimsollError):
    """The watch is behind, so the cache may not show the cluster as it is."""


class StaleUsageError(PlimsollError):
    """Too many nodes have no fresh sample."""


def is_usage_stale(unsampled_nodes: int, nodes: int) -> bool:
    """Whether too many nodes lack a fresh sample for pods to be evicted or a floor to be scaled."""
    return unsampled_nodes > (1 - _MIN_COVERAGE) * nodes + 1e-9


class NodeMonitor:
    """Times how long each node has been hot or spare."""

    def __init__(
        self,
        cache: ClusterCache,
        policy: Policy,
        pool: str | None,
        hot_for: float,
        spare_for: float,
        fall_back_to_requests: bool = False,
    ) -> None:
        """`hot_for` and `spare_for` are in seconds.

        `fall_back_to_requests` lets requests stand for use where nothing is measured. It is for previews.
        """
        self._cache = cache
        self._policy = policy
        self._pool = pool
        self._hot_for = hot_for
        self._spare_for = spare_for
        self._fall_back_to_requests = fall_back_to_requests
        self._hot_since: dict[str, float] = {}
        self._spare_since: dict[str, float] = {}
        self._utilization: dict[str, float] = {}
        """By node, the measured utilization of its fuller resource, from 0 to 1."""
        self._not_cool: set[str] = set()
        self._in_shrinking_pools: set[str] = set()
        self._is_sampled = np.zeros(0, bool)
        self._pool_had_nodes = True
        self.pools: PoolLoads
        """The pools as they were at the last update."""
        self.hot: list[str] = []
        """The nodes that have been over the ceiling for `hot_for`, the hottest first."""
        self.spare: list[str] = []
        """The nodes that have been spare for `spare_for`, in the order in which to remove them."""
        self.updated_at = cache.clock()

    def update(self) -> PoolLoads:
        """Read the nodes from the cache, and bring `hot` and `spare` up to date."""
        policy = self._policy
        pools = self.pools = self._cache.pool_loads(policy)
        loads = pools.nodes
        now = self._cache.clock()
        if not 0 <= now - self.updated_at <= _MAX_GAP_SECONDS:
            # The process was frozen or the clock has jumped, so what happened meanwhile is unknown.
            self._hot_since = {}
            self._spare_since = {}
        self.updated_at = now
        self._is_sampled = loads.is_sampled

        is_selected = self.is_selected(pools)
        has_pool = not self._pool or bool(pools.pools.named(self._pool))
        if self._pool_had_nodes and not has_pool:
            logs.warning("no node is in this pool", pool=self._pool, pools=",".join(pools.names[:20]))
        self._pool_had_nodes = has_pool
        pool_shrinks = np.array([strategy is Strategy.SHRINK for strategy in pools.pools.strategies])
        shrinks = is_selected & pool_shrinks[pools.pool]
        self._in_shrinking_pools = set(compress(loads.names, shrinks))

        is_known = loads.is_sampled | (self._fall_back_to_requests and not loads.measuring)
        utilization = loads.highest_utilization(policy, loads.current_use)
        self._utilization = dict(zip(loads.names, utilization.tolist(), strict=True))
        is_over = loads.is_over_ceiling(policy)
        is_over_by_pods = loads.is_over_ceiling(policy, loads.peak_use)
        self._not_cool = set(compress(loads.names, is_over | is_over_by_pods | ~is_known))

        hot = list(compress(loads.names, is_selected & is_known & is_over))
        hot.sort(key=lambda node: -self._utilization[node])
        self._hot_since = {node: self._hot_since.get(node, now) for node in hot}
        self.hot = [node for node in hot if now - self._hot_since[node] >= self._hot_for]

        may_be_spare = shrinks & is_known & loads.is_in_use
        spare = [loads.names[column] for column in pools.spare_in_order if may_be_spare[column]]
        self._spare_since = {node: self._spare_since.get(node, now) for node in spare}
        self.spare = [node for node in spare if now - self._spare_since[node] >= self._spare_for]
        return pools

    def is_selected(self, pools: PoolLoads) -> Flags:
        """By node, whether it is in a pool that --pool names. Without that flag, every node is."""
        if not self._pool:
            return np.ones(len(pools.pool), bool)
        return np.isin(pools.pool, pools.pools.named(self._pool))

    def is_in_shrinking_pool(self, node: str) -> bool:
        return node in self._in_shrinking_pools

    def is_cool(self, node: str) -> bool:
        """Whether both the node's own sample and its pods show it under the ceiling, or it was removed."""
        return node not in self._not_cool

    def describe_hot_node(self, node: str) -> str:
        """The start of a sentence, such as "node-1, at 93%, has been over 85% for 10 minutes"."""
        over = f"over {self._policy.ceiling:.0%}"
        state = f"has been {over} for {self._hot_for / 60:.3g} minutes" if self._hot_for else f"is {over}"
        return f"{node}, at {self._utilization.get(node, 0):.0%}, {state}"

    def restart_hot_timer(self, node: str) -> None:
        """Make a node wait for `hot_for` again, since its samples do not yet show that pods have left it."""
        self._hot_since.pop(node, None)
        self.hot = [other for other in self.hot if other != node]

    def require_current(self) -> None:
        """Raise unless the watch is current and enough nodes have a fresh sample."""
        self.require_watch()
        unsampled, nodes = int((~self._is_sampled).sum()), len(self._is_sampled)
        if is_usage_stale(unsampled, nodes):
            raise StaleUsageError(
                f"refusing to evict on missing or stale usage: "
                f"{unsampled} of {nodes} nodes have no fresh sample"
            )

    def require_watch(self) -> None:
        """Raise unless the watch is current."""
        sync = self._cache.sync
        if not sync.listed or any(age > _MAX_WATCH_AGE_SECONDS for age in sync.ages().values()):
            raise WatchBehindError(f"refusing to evict while {sync.problem() or 'the watch is behind'}")

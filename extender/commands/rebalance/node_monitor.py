"""Which nodes have stayed hot or spare, and whether what we know of the cluster is fit to act on."""

from itertools import compress

import numpy as np

from extender import logs
from extender.model.errors import PlimsollError
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.scoring.policy import Policy, Strategy

# Short of this share of nodes with a fresh sample, too much is a guess.
LEAST_COVERAGE = 0.9
# A quiet watch shows a sign of life every 15 s.
_BEHIND_SECONDS = 35
# Looks are a poll apart, or a little more while an eviction is checked.
_LONGEST_GAP_SECONDS = 360


class BehindError(PlimsollError):
    pass


class StaleError(PlimsollError):
    pass


def require_fresh_usage(unsampled_nodes: int, nodes: int) -> None:
    if unsampled_nodes > (1 - LEAST_COVERAGE) * nodes + 1e-9:
        raise StaleError(
            f"refusing to evict on missing or stale usage: "
            f"{unsampled_nodes} of {nodes} nodes have no fresh sample"
        )


class NodeMonitor:
    """Times how long each node has been hot or spare."""

    def __init__(
        self,
        cache: ClusterCache,
        policy: Policy,
        pool: str | None,
        hot_for: float,
        spare_for: float,
        may_go_by_requests: bool = False,
    ) -> None:
        """The two times are in seconds. Only a preview may go by requests, where nothing is measured."""
        self._cache, self._policy, self._pool = cache, policy, pool
        self._hot_for, self._spare_for, self._may_go_by_requests = hot_for, spare_for, may_go_by_requests
        self._hot_since: dict[str, float] = {}
        self._spare_since: dict[str, float] = {}
        self._utilization: dict[str, float] = {}
        """By node, the measured share of its fuller resource."""
        self._not_cool: set[str] = set()
        self._in_shrinking_pools: set[str] = set()
        self._is_sampled, self._pool_has_nodes = np.zeros(0, bool), True
        self.pools: PoolLoads
        """As they were at the last look."""
        self.hot: list[str] = []
        """The nodes that have been over the ceiling for long enough, the hottest first."""
        self.spare: list[str] = []
        """The nodes that have been spare for long enough, the first to go first."""
        self.looked_at = cache.clock()

    def look(self) -> PoolLoads:
        pools = self.pools = self._cache.pool_loads(self._policy)
        loads, now = pools.nodes, self._cache.clock()
        if not 0 <= now - self.looked_at <= _LONGEST_GAP_SECONDS:
            # The process was frozen or the clock has jumped, so what happened meanwhile is unknown.
            self._hot_since, self._spare_since = {}, {}
        self.looked_at, self._is_sampled = now, loads.is_sampled
        wanted = self.wanted_pools(pools)
        had_nodes, self._pool_has_nodes = self._pool_has_nodes, bool(wanted)
        if had_nodes and not self._pool_has_nodes:
            logs.warning("no node is in this pool", pool=self._pool, pools=",".join(pools.names[:20]))
        is_wanted = np.isin(pools.pool, wanted)
        shrinks = is_wanted & np.array([own is Strategy.SHRINK for own in pools.pools.strategies])[pools.pool]
        self._in_shrinking_pools = set(compress(loads.names, shrinks))
        is_known = loads.is_sampled | (self._may_go_by_requests and not loads.measuring)
        utilization, is_over = (
            loads.fullest(self._policy, loads.current_use),
            loads.is_over_ceiling(self._policy),
        )
        self._utilization = dict(zip(loads.names, utilization.tolist(), strict=True))
        is_over_by_pods = loads.is_over_ceiling(self._policy, loads.peak_use)
        self._not_cool = set(compress(loads.names, is_over | is_over_by_pods | ~is_known))

        hot = sorted(
            compress(loads.names, is_wanted & is_known & is_over), key=lambda n: -self._utilization[n]
        )
        is_spare = shrinks & is_known & loads.is_in_use
        spare = [loads.names[column] for column in pools.spare_in_order if is_spare[column]]
        self._hot_since = {node: self._hot_since.get(node, now) for node in hot}
        self._spare_since = {node: self._spare_since.get(node, now) for node in spare}
        self.hot = [node for node in hot if now - self._hot_since[node] >= self._hot_for]
        self.spare = [node for node in spare if now - self._spare_since[node] >= self._spare_for]
        return pools

    def wanted_pools(self, pools: PoolLoads) -> list[int]:
        """The numbers of those that --pool names. A pool may be scaled to zero, so there may be none."""
        return pools.pools.named(self._pool) if self._pool else list(range(len(pools.pools.names)))

    def may_be_emptied(self, node: str) -> bool:
        return node in self._in_shrinking_pools

    def is_cool(self, node: str) -> bool:
        """Whether both its own sample and its pods show it under the ceiling, or it has gone."""
        return node not in self._not_cool

    def heat_of(self, node: str) -> str:
        """The start of a sentence about a hot node, with its measured utilization."""
        over = f"over {self._policy.ceiling:.0%}"
        state = f"has been {over} for {self._hot_for / 60:.3g} minutes" if self._hot_for else f"is {over}"
        return f"{node}, at {self._utilization.get(node, 0):.0%}, {state}"

    def begin_again(self, node: str) -> None:
        """Pods have just left this node, and its samples do not show that yet."""
        self._hot_since.pop(node, None)
        self.hot = [other for other in self.hot if other != node]

    def require_current(self) -> None:
        self.require_watch()
        require_fresh_usage(int((~self._is_sampled).sum()), len(self._is_sampled))

    def require_watch(self) -> None:
        sync = self._cache.sync
        if not sync.listed or any(age > _BEHIND_SECONDS for age in sync.ages().values()):
            raise BehindError(f"refusing to evict while {sync.problem() or 'the watch is behind'}")

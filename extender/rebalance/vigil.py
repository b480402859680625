"""Which nodes have stayed hot or spare, and whether what we know of the cluster is fit to act on."""

import numpy as np

from extender import logs
from extender.ledger import Ledger
from extender.ledger.queries.pool_loads import PoolLoads
from extender.model.errors import PlimsollError
from extender.placement.policy import Policy, Strategy

# Short of this share of nodes with a fresh sample, too much is a guess.
LEAST_COVERAGE = 0.9
# A quiet watch shows a sign of life every 15 s.
_BEHIND_SECONDS = 35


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


class Vigil:
    def __init__(self, ledger: Ledger, policy: Policy, pool: str | None, seconds: float) -> None:
        self._ledger, self._policy, self._pool, self._seconds = ledger, policy, pool, seconds
        self._hot_since: dict[str, float] = {}
        self._spare_since: dict[str, float] = {}
        self._is_sampled, self._pool_has_nodes = np.zeros(0, bool), True
        self.hot: list[str] = []
        """These nodes have been over the ceiling for long enough, and the hottest comes first."""
        self.spare: list[str] = []
        """These have been spare for as long, and the emptiest comes first."""
        self.looked_at = ledger.clock()

    def look(self) -> PoolLoads:
        pools = self._ledger.pool_loads(self._policy)
        self.looked_at, loads = self._ledger.clock(), pools.nodes
        self._is_sampled = loads.is_sampled
        # A pool may be scaled to zero for a time, so a name that no node has is no error here.
        wanted = pools.pools.named(self._pool) if self._pool else list(range(len(pools.pools.names)))
        had_nodes, self._pool_has_nodes = self._pool_has_nodes, bool(wanted)
        if had_nodes and not self._pool_has_nodes:
            logs.warning("no node is in this pool", pool=self._pool, pools=",".join(pools.names[:20]))
        is_wanted = np.isin(pools.pool, wanted) & loads.is_sampled
        shrinks = np.array([each is Strategy.SHRINK for each in pools.pools.strategies])[pools.pool]
        heat = loads.fullest(self._policy, loads.current_use)

        def lasting(since: dict[str, float], columns: list[int]) -> tuple[dict[str, float], list[str]]:
            since = {loads.names[c]: since.get(loads.names[c], self.looked_at) for c in columns}
            return since, [node for node, at in since.items() if self.looked_at - at >= self._seconds]

        hot = np.flatnonzero(is_wanted & loads.is_over_ceiling(self._policy)).tolist()
        spare = is_wanted & shrinks & loads.is_in_use
        self._hot_since, self.hot = lasting(self._hot_since, sorted(hot, key=lambda c: -heat[c]))
        self._spare_since, self.spare = lasting(
            self._spare_since, [c for c in pools.spare_in_order if spare[c]]
        )
        return pools

    def begin_again(self, node: str) -> None:
        """Pods have just left this node, and its samples do not show that yet."""
        self._hot_since.pop(node, None)
        self.hot = [each for each in self.hot if each != node]

    def require_current(self) -> None:
        self.require_watch()
        require_fresh_usage(int((~self._is_sampled).sum()), len(self._is_sampled))

    def require_watch(self) -> None:
        sync = self._ledger.sync
        if not sync.listed or any(age > _BEHIND_SECONDS for age in sync.ages().values()):
            raise BehindError(f"refusing to evict while {sync.problem() or 'the watch is behind'}")

"""How fast a floor may add nodes, given what came of those that it has added."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf

import numpy as np

from extender.arrays import Flags
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.usage.resources import ROW

SHARE_ADDED_AT_ONCE = 0.25
SECONDS_BETWEEN_INEFFECTIVE_RISES = 3600
# A smaller fall in utilization may be noise.
_LEAST_FALL = 0.02


@dataclass(frozen=True)
class PoolState:
    """A floor's pool at one moment. The flags are by node."""

    pools: PoolLoads
    members: Flags
    available: Flags
    """The nodes that have a floor pod or could take one, so that keeping them adds no node."""
    wanted: int
    """How many nodes the pool's use calls for."""

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self.pools.nodes.names[node] for node in np.flatnonzero(self.members))

    @property
    def utilization(self) -> float:
        """Of the nodes in use, so that a node which has only just joined does not lower it."""
        return self._utilization(self.members & self.pools.nodes.is_in_use)

    @property
    def has_enough_nodes(self) -> bool:
        return self.wanted <= int((self.available & self.pools.nodes.is_in_use).sum())

    def is_over_ceiling_without(self, names: frozenset[str]) -> bool:
        """Whether the available nodes other than these are over the ceiling, taken together."""
        is_other = np.array([name not in names for name in self.pools.nodes.names], bool)
        return self._utilization(self.available & is_other) > self.pools.policy.ceiling

    def _utilization(self, among: Flags) -> float:
        loads = self.pools.nodes
        rows = [ROW[resource] for resource in self.pools.policy.resources if resource in ROW]
        among = among & loads.is_sampled
        use, usable = (table[rows][:, among].sum(axis=1) for table in (loads.floor_use.total, loads.usable))
        return float((use / np.maximum(usable, 1)).max(initial=0))


@dataclass
class _Rise:
    """A rise that added nodes, with the names and the utilization of the pool's nodes before it."""

    at: float
    before: int
    """The floor's replicas or the available nodes, whichever was more."""
    after: int
    names: frozenset[str]
    utilization: float
    is_ineffective: bool = False
    """Its nodes filled up, and utilization did not fall."""

    def has_helped(self, pool: PoolState) -> bool:
        return pool.has_enough_nodes or pool.utilization < self.utilization - _LEAST_FALL


class Rises:
    """The rises that have added nodes since utilization last fell. Times are in seconds."""

    def __init__(self, hot_for: float) -> None:
        self._hot_for = hot_for
        self._rises: list[_Rise] = []
        self._lower_since = inf

    @property
    def are_ineffective(self) -> bool:
        """Whether two in a row added nodes that filled up, with no fall in utilization."""
        return any(first.is_ineffective and second.is_ineffective for first, second in pairwise(self._rises))

    def add(self, pool: PoolState, before: int, after: int, now: float) -> None:
        """Note that the floor's replicas went from `before` to `after`."""
        before = max(before, int(pool.available.sum()))
        if after > before:
            self._rises.append(_Rise(now, before, after, pool.names, pool.utilization))
            self._lower_since = inf

    def judge(self, pool: PoolState, now: float) -> None:
        """See what has come of each. A fall must last for `hot_for`, as new nodes take a while to fill."""
        for rise in self._rises:
            has_its_nodes = pool.available.sum() > rise.before
            if has_its_nodes and now - rise.at >= self._hot_for and not rise.has_helped(pool):
                rise.is_ineffective = rise.is_ineffective or pool.is_over_ceiling_without(rise.names)
        if self._rises and self._rises[-1].has_helped(pool):
            self._lower_since = min(self._lower_since, now)
        else:
            self._lower_since = inf
        if now - self._lower_since >= self._hot_for:
            self._rises.clear()

    def most_replicas(self, pool: PoolState, replicas: int, now: float) -> int:
        """How far a floor with this many replicas may rise now."""
        paid_for = max(replicas, int(pool.available.sum()))
        if self.are_ineffective and now - self._rises[-1].at < SECONDS_BETWEEN_INEFFECTIVE_RISES:
            return paid_for
        recent = [rise for rise in self._rises if now - rise.at < self._hot_for]
        # The nodes that have just been added must not widen the limit.
        pool_size = min([int(pool.members.sum()), *(len(rise.names) for rise in recent)])
        limit = max(1, ceil(SHARE_ADDED_AT_ONCE * pool_size))
        return paid_for + max(0, limit - sum(rise.after - rise.before for rise in recent))

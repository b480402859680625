"""How fast a floor may add nodes, given what came of those that it has added."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf

import numpy as np

from extender.arrays import Flags
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.usage.resources import ROW

SHARE_ADDED_AT_ONCE = 0.25
SECONDS_BETWEEN_INEFFECTIVE_SCALE_UPS = 3600
# A smaller fall in utilization may be noise.
_MIN_FALL = 0.02


@dataclass(frozen=True)
class PoolState:
    """A floor's pool at one moment."""

    pools: PoolLoads
    members: Flags
    """By node, whether it is in the pool."""
    available: Flags
    """By node, whether it has a floor pod or could take one, so that keeping it adds no node."""
    wanted: int
    """How many nodes the pool's use calls for."""

    @property
    def node_names(self) -> frozenset[str]:
        return frozenset(self.pools.nodes.names[column] for column in np.flatnonzero(self.members))

    @property
    def utilization(self) -> float:
        """From 0 to 1. Only nodes in use count, so that one which has only just joined does not lower it."""
        return self._utilization(self.members & self.pools.nodes.is_in_use)

    @property
    def has_enough_nodes(self) -> bool:
        return self.wanted <= int((self.available & self.pools.nodes.is_in_use).sum())

    def is_over_ceiling_without(self, names: frozenset[str]) -> bool:
        """Whether the available nodes other than the named ones are over the ceiling, taken together."""
        is_other = np.array([name not in names for name in self.pools.nodes.names], bool)
        return self._utilization(self.available & is_other) > self.pools.policy.ceiling

    def _utilization(self, among: Flags) -> float:
        loads = self.pools.nodes
        rows = [ROW[resource] for resource in self.pools.policy.resources if resource in ROW]
        measured = among & loads.is_sampled
        use = loads.floor_use.total[rows][:, measured].sum(axis=1)
        usable = loads.usable[rows][:, measured].sum(axis=1)
        return float((use / np.maximum(usable, 1)).max(initial=0))


@dataclass
class _ScaleUp:
    """A rise in the floor's replicas that added nodes."""

    at: float
    before: int
    """The floor's replicas or the available nodes, whichever was more."""
    after: int
    nodes_before: frozenset[str]
    utilization_before: float
    is_ineffective: bool = False
    """Whether its nodes filled up with no fall in utilization."""

    def has_helped(self, pool: PoolState) -> bool:
        return pool.has_enough_nodes or pool.utilization < self.utilization_before - _MIN_FALL


class ScaleUpLimiter:
    """Limits one floor's scale-ups, by those made since utilization last fell. Times are in seconds."""

    def __init__(self, hot_for: float) -> None:
        self._hot_for = hot_for
        self._scale_ups: list[_ScaleUp] = []
        self._helped_since = inf

    @property
    def is_ineffective(self) -> bool:
        """Whether two scale-ups in a row added nodes that filled up, with no fall in utilization."""
        pairs = pairwise(self._scale_ups)
        return any(first.is_ineffective and second.is_ineffective for first, second in pairs)

    def record(self, pool: PoolState, before: int, after: int, now: float) -> None:
        """Record that the floor's replicas went from `before` to `after`."""
        before = max(before, int(pool.available.sum()))
        if after > before:
            self._scale_ups.append(_ScaleUp(now, before, after, pool.node_names, pool.utilization))
            self._helped_since = inf

    def review(self, pool: PoolState, now: float) -> None:
        """Mark the scale-ups that were ineffective, and forget them all once the last has helped.

        A fall in utilization must last for `hot_for`, since new nodes take a while to fill.
        """
        for scale_up in self._scale_ups:
            has_its_nodes = pool.available.sum() > scale_up.before
            if (
                has_its_nodes
                and now - scale_up.at >= self._hot_for
                and not scale_up.has_helped(pool)
                and pool.is_over_ceiling_without(scale_up.nodes_before)
            ):
                scale_up.is_ineffective = True
        if self._scale_ups and self._scale_ups[-1].has_helped(pool):
            self._helped_since = min(self._helped_since, now)
        else:
            self._helped_since = inf
        if now - self._helped_since >= self._hot_for:
            self._scale_ups.clear()

    def max_replicas(self, pool: PoolState, replicas: int, now: float) -> int:
        """The most that a floor with this many replicas may be scaled to now."""
        without_new_nodes = max(replicas, int(pool.available.sum()))
        if self.is_ineffective and now - self._scale_ups[-1].at < SECONDS_BETWEEN_INEFFECTIVE_SCALE_UPS:
            return without_new_nodes
        recent = [scale_up for scale_up in self._scale_ups if now - scale_up.at < self._hot_for]
        # The nodes that have just been added must not widen the limit.
        pool_size = min([int(pool.members.sum()), *(len(scale_up.nodes_before) for scale_up in recent)])
        limit = max(1, ceil(SHARE_ADDED_AT_ONCE * pool_size))
        added = sum(scale_up.after - scale_up.before for scale_up in recent)
        return without_new_nodes + max(0, limit - added)

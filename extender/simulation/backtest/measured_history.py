"""What really happened on the nodes, as measured. Nothing here is simulated."""

from dataclasses import dataclass, replace

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE, Node
from extender.model.pools import UNLABELLED, pool_of
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.backtest.replay import utilization_percent
from extender.simulation.simulation import Simulation
from extender.snapshot.history.nodes.node_history import UNITS, FormerNode
from extender.snapshot.history.usage_history import UsageHistory

_UNDESCRIBED = FormerNode([0] * len(MEASURED), {})
# A pool is taken to be autoscaled if on most days its count of nodes varies by this share.
_DAILY_SWING = 0.1
# In a large pool half of that is enough, if it is this many nodes. Cluster Autoscaler removes only nodes that
# are under half requested, so under the default scheduler a pool swings far less than its load.
_DAILY_SWING_NODES = 3
# Machines of one size differ in allocatable by what each pool reserves, and slightly in memory.
_SAME_SIZE_WITHIN = 0.1


@dataclass(frozen=True)
class MeasuredHistory:
    """The nodes' own use over time. Today's nodes come first, in order of name, and then the deleted ones."""

    names: list[str]
    pool: Ints
    """Each node's pool number. It is 0 for a deleted node whose pool is unknown or no longer exists."""
    is_pool_unknown: Flags
    """The deleted nodes that might have been in any pool."""
    instance_types: list[str]
    allocatable: Floats
    """Shape (resources, nodes), in millicores and bytes."""
    use: Floats
    """Shape (resources, nodes, steps), in millicores and bytes."""
    points: Floats
    """The utilization of the fuller resource, in percent. Shape (nodes, steps)."""
    existed: Flags
    """Shape (nodes, steps)."""
    is_known: Flags
    """Whether there is a sample. Shape (nodes, steps)."""
    times: Floats
    """The end of each step, in seconds since the epoch."""
    step_hours: float

    @classmethod
    def of(cls, history: UsageHistory, today: Simulation) -> "MeasuredHistory | None":
        """None if the history lacks the nodes' own use."""
        if (nodes := history.nodes) is None:
            return None
        deleted = {
            name: nodes.former.get(name, _UNDESCRIBED) for name in nodes.names if name not in today.column_of
        }
        names, row_of = [*today.start.names, *deleted], {name: row for row, name in enumerate(nodes.names)}
        rows = np.array([row_of.get(name, -1) for name in names])
        sizes = (
            np.array([former.allocatable for former in deleted.values()], float).reshape(-1, len(MEASURED)).T
        )
        allocatable = np.concatenate([today.start.usable, sizes], axis=1)
        is_known = nodes.is_known[rows] & ((rows >= 0) & allocatable.any(axis=0))[:, None]
        use = nodes.use[:, rows] * UNITS[:, None, None] * is_known
        labels = [
            *(node.labels for node in today.filters.nodes),
            *(former.labels for former in deleted.values()),
        ]
        instance_types = [node_labels.get(INSTANCE_TYPE, "") for node_labels in labels]
        finder = _PoolFinder(today)
        pools: list[int | None] = [*today.pools.pool.tolist(), *map(finder.pool_of, deleted.values())]
        return cls(
            names,
            np.array([pool or 0 for pool in pools]),
            np.array([pool is None for pool in pools]),
            instance_types,
            allocatable,
            use,
            utilization_percent(today.policy, allocatable, use),
            nodes.existed[rows] | (rows < 0)[:, None],
            is_known,
            history.times(),
            history.step_seconds / 3600,
        )

    @property
    def is_unknown(self) -> Flags:
        """Where a node of known size existed and has no sample. Shape (nodes, steps)."""
        return np.asarray(self.existed & ~self.is_known & (self.allocatable.sum(axis=0) > 0)[:, None])

    @property
    def is_unattributed(self) -> Flags:
        """The nodes whose pool or size is unknown."""
        return np.asarray((self.pool == 0) | ~self.allocatable.any(axis=0))

    def between(self, start: float, end: float) -> "MeasuredHistory":
        """Keep the steps that lie wholly between these moments."""
        steps = (self.times - 3600 * self.step_hours >= start - 1) & (self.times <= end + 1)
        return replace(
            self,
            use=self.use[..., steps],
            points=self.points[:, steps],
            existed=self.existed[:, steps],
            is_known=self.is_known[:, steps],
            times=self.times[steps],
        )

    def with_deleted(self, current: Flags) -> Flags:
        """Extend a mask of today's nodes to the deleted nodes of the same pools.

        A mask of the whole cluster extends to every node, even one whose pool is unknown.
        """
        return np.isin(self.pool, self.pool[: len(current)][current]) | current.all()

    def steps_with_samples(self, nodes: Flags | slice = slice(None)) -> Flags:
        return np.asarray(self.is_known[nodes].any(axis=0))

    def node_hours(self, flags: Flags) -> float:
        return round(float(flags.sum()) * self.step_hours, 2)

    def is_autoscaled(self, nodes: Flags) -> bool:
        """Whether the number of these nodes both rose and fell on most days."""
        seen = self.steps_with_samples()
        counts, steps_a_day = self.existed[nodes].sum(axis=0)[seen], max(1, round(24 / self.step_hours))
        days = counts[len(counts) % steps_a_day :].reshape(-1, steps_a_day)
        changes = np.diff(days, axis=1)
        # A pool that only grew, or was cut down once, has not shown that nodes come when they are needed.
        swings = np.ptp(days, axis=1) * ((changes > 0).any(axis=1) & (changes < 0).any(axis=1))
        by_share = _DAILY_SWING * days.mean(axis=1)
        return bool(
            len(days) and (swings >= np.clip(_DAILY_SWING_NODES, by_share / 2, by_share)).mean() > 0.5
        )


class _PoolFinder:
    """Finds a deleted node's pool by its label, or else by today's nodes of its instance type or size."""

    def __init__(self, today: Simulation) -> None:
        self._pools, self._pool, self._sizes = today.pools.pools, today.pools.pool, today.start.usable
        self._types = np.array([node.labels.get(INSTANCE_TYPE, "") for node in today.filters.nodes])

    def pool_of(self, former: FormerNode) -> int | None:
        """The pool's number, 0 if that pool no longer exists, or None if it is unknown."""
        name = pool_of(Node("", {}, former.labels, ()), self._pools.labels)
        if name.short != UNLABELLED:
            return self._pools.aliases.index(name) if name in self._pools.aliases else 0
        candidates: list[int] = np.unique(self._pool).tolist()
        if len(candidates) > 1:
            candidates = np.unique(self._pool[self._is_like(former)]).tolist()
        return candidates[0] if len(candidates) == 1 else None

    def _is_like(self, former: FormerNode) -> Flags:
        if instance_type := former.labels.get(INSTANCE_TYPE):
            return np.asarray(self._types == instance_type)
        size = np.array(former.allocatable)[:, None]
        return np.asarray((abs(self._sizes - size) < _SAME_SIZE_WITHIN * size).all(axis=0))

"""What really happened on the nodes, as measured. Nothing here is simulated."""

from dataclasses import dataclass, replace

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE, Node
from extender.model.pools import UNLABELLED, pool_of
from extender.scheduler.cache.pools import Pools
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.backtest.replay import fullest
from extender.simulation.simulation import Simulation
from extender.snapshot.history.node_history import UNITS, FormerNode
from extender.snapshot.history.usage_history import UsageHistory

_UNDESCRIBED = FormerNode([0] * len(MEASURED), {})
# A pool is taken to be autoscaled if on most days its count of nodes varies by this share.
_DAILY_SWING = 0.1


@dataclass(frozen=True)
class Past:
    """Today's nodes come first, in order of name, and then those that have gone."""

    names: list[str]
    pool: Ints
    """This is 0 for a node that has gone, if it was in none of today's pools or nothing tells which."""
    instance_types: list[str]
    allocatable: Floats
    use: Floats
    """This is by resource, node and step. The next three are by node and step."""
    points: Floats
    existed: Flags
    is_known: Flags
    times: Floats
    step_hours: float

    @classmethod
    def of(cls, history: UsageHistory, today: Simulation) -> "Past | None":
        if (nodes := history.nodes) is None:
            return None
        gone = {
            name: nodes.former.get(name, _UNDESCRIBED) for name in nodes.names if name not in today.column_of
        }
        names, row_of = [*today.start.names, *gone], {name: row for row, name in enumerate(nodes.names)}
        rows = np.array([row_of.get(name, -1) for name in names])
        sizes = np.array([each.allocatable for each in gone.values()], float).reshape(-1, len(MEASURED)).T
        allocatable = np.concatenate([today.start.usable, sizes], axis=1)
        is_known = nodes.is_known[rows] & ((rows >= 0) & allocatable.any(axis=0))[:, None]
        use = nodes.use[:, rows] * UNITS[:, None, None] * is_known
        labels = [*(node.labels for node in today.filters.nodes), *(each.labels for each in gone.values())]
        return cls(
            names,
            np.array([*today.pools.pool, *(_pool_of(each, today.pools.pools) for each in gone.values())]),
            [each.get(INSTANCE_TYPE, "") for each in labels],
            allocatable,
            use,
            fullest(today.policy, allocatable, use),
            nodes.existed[rows] | (rows < 0)[:, None],
            is_known,
            history.times(),
            history.step_seconds / 3600,
        )

    @property
    def is_unknown(self) -> Flags:
        """Pick out the steps without a sample, of the nodes whose size is known."""
        return np.asarray(self.existed & ~self.is_known & (self.allocatable.sum(axis=0) > 0)[:, None])

    @property
    def is_unattributed(self) -> Flags:
        return np.asarray((self.pool == 0) | ~self.allocatable.any(axis=0))

    def between(self, start: float, end: float) -> "Past":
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

    def with_former(self, todays: Flags) -> Flags:
        """Widen some pools' nodes to those that they had. The whole cluster has had every node."""
        return np.isin(self.pool, self.pool[: len(todays)][todays]) | todays.all()

    def steps_with_samples(self, nodes: Flags | slice = slice(None)) -> Flags:
        return np.asarray(self.is_known[nodes].any(axis=0))

    def node_hours(self, flags: Flags) -> float:
        return round(float(flags.sum()) * self.step_hours, 2)

    def is_autoscaled(self, nodes: Flags) -> bool:
        seen = self.steps_with_samples()
        counts, a_day = self.existed[nodes].sum(axis=0)[seen], max(1, round(24 / self.step_hours))
        days = counts[len(counts) % a_day :].reshape(-1, a_day)
        changes = np.diff(days, axis=1)
        # A pool that only grew, or was cut down once, has not shown that nodes come when they are needed.
        swings = np.ptp(days, axis=1) * ((changes > 0).any(axis=1) & (changes < 0).any(axis=1))
        return bool(len(days) and (swings >= _DAILY_SWING * days.mean(axis=1)).mean() > 0.5)


def _pool_of(former: FormerNode, pools: Pools) -> int:
    name = pool_of(Node("", {}, former.labels, ()), pools.labels)
    if name.short == UNLABELLED:
        return int(len(pools.names) == 2)
    return pools.aliases.index(name) if name in pools.aliases else 0

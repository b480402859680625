"""For each pool: will there be fewer hot nodes, and could there be fewer nodes?"""

from enum import StrEnum

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.results import PoolSaving
from extender.model.quantity import CPU, MEMORY, is_accelerator
from extender.results import Change, Result, points
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.results.scale_down import ScaleDownBlocker
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.spread import Spread
from extender.simulation.backtest.backtest import Backtest, Placement
from extender.simulation.backtest.prices import total
from extender.simulation.backtest.utilization import (
    BeforeAndAfter,
    RemainingUtilization,
    UtilizationComparison,
    compare_utilization,
    level,
    measured_level,
    remaining_utilization,
)
from extender.simulation.simulation import Level

# To be worthwhile, hot time or spread must fall by this share, and spread also by this many points.
WORTHWHILE_SHARE = 1 / 3
WORTHWHILE_POINTS = 3
# Where no node is hot, the busiest node must also fall by this share, or the spread by this many points.
WHEN_COOL_SHARE = 1 / 4
WHEN_COOL_POINTS = 10
# Hot time decides the verdict only if nodes were hot for at least this share of their time.
NOTICEABLY_HOT = 0.01


class Verdict(StrEnum):
    """Whether Plimsoll is worth installing. The cluster gets the first member that any pool has."""

    WORTHWHILE = "worthwhile"
    CANNOT_TELL = "cannot tell"
    LITTLE_TO_GAIN = "little to gain"


class PoolReport(Result):
    """The backtest's result for one pool."""

    name: str
    nodes: int
    peers: list[str]
    """The other pools that its pods may move to, with which it is judged."""
    verdict: Verdict
    gains_on: list[str]
    modelled: float
    """The percent of the load whose placement under Plimsoll could be simulated."""
    strategy: str
    """The strategy that was simulated."""
    recommended_strategy: str
    peak: BeforeAndAfter
    hot_nodes: BeforeAndAfter
    hot_node_hours: BeforeAndAfter | None
    unknown_node_hours: float | None
    measured_nodes: int
    unmeasured_nodes: list[str]
    """The nodes that lack samples for some or all of the time."""
    is_autoscaled: bool
    empty_nodes: Change
    """The number of nodes that run only DaemonSet pods."""
    before: Level
    after: Level
    spare_nodes: int
    spare_node_names: list[str]
    unconfirmed: dict[str, ScaleDownLimit]
    """Nodes that are spare by the pool's totals, but that the simulation could not remove, and why."""
    kept_by: dict[str, ScaleDownBlocker]
    """What blocks scale-down, by node name."""
    limited_by: ScaleDownLimit
    """Why no further node can be removed."""
    without_spare_nodes: RemainingUtilization
    more_with_requests_near_use: int
    """How many more nodes could be removed with `rightsize`'s advice."""
    oversized: list[str]
    """The workloads whose requests would free the most nodes."""
    monthly_saving: float | None


def pool_report(backtest: Backtest, name: str, prices: Floats, resized: PoolSaving | None) -> PoolReport:
    """Judge one pool. `prices` is monthly, by node, with NaN for a node that has none."""
    pools = backtest.today.pools
    members = pools.members(name)
    first = int(members.argmax())
    peers, strategy = pools.groups == pools.groups[first], pools.strategy_of(first)
    utilization, history = compare_utilization(backtest, members), backtest.judged_history
    empty = Change(
        _empty_nodes(backtest, backtest.before, members), _empty_nodes(backtest, backtest.after, members)
    )
    gains_on, modelled = _gains_on(backtest, peers), _modelled_share(backtest, peers)
    if strategy.frees_nodes:
        is_worthwhile = empty.after > empty.before and not _is_made_hotter(
            compare_utilization(backtest, peers), 100
        )
    else:
        is_worthwhile = _is_worth_levelling(backtest, peers, gains_on)
    is_unsure = modelled < 0.5 or backtest.metric_gaps.pool_has_gaps[first]
    otherwise = Verdict.CANNOT_TELL if is_unsure else Verdict.LITTLE_TO_GAIN
    is_worthwhile &= not backtest.metric_gaps.is_unmeasured[members].all()
    spare, limit = backtest.is_spare & members, backtest.limit(pools.pool[first])
    spare_count = int(spare.sum())
    names = backtest.today.start.names
    lacks_samples = (
        history.is_unknown[: len(names)].any(axis=1) if history else backtest.metric_gaps.is_unmeasured
    )
    measured_nodes = int((members & ~backtest.metric_gaps.is_unmeasured).sum())
    return PoolReport(
        name=name,
        nodes=int(members.sum()),
        peers=sorted({pools.name_of(node) for node in np.flatnonzero(peers & ~members).tolist()}),
        verdict=Verdict.WORTHWHILE if is_worthwhile else otherwise,
        gains_on=gains_on,
        modelled=points(modelled),
        strategy=strategy,
        recommended_strategy=_recommended_strategy(backtest, members, spare_count),
        peak=utilization.of("peak"),
        hot_nodes=utilization.of("hot_nodes"),
        hot_node_hours=utilization.hours,
        unknown_node_hours=history.node_hours(history.is_unknown[history.with_deleted(members)])
        if history
        else None,
        measured_nodes=measured_nodes if backtest.is_measured else 0,
        unmeasured_nodes=backtest.today.filters.all_nodes.where(lacks_samples & members).names(),
        is_autoscaled=bool(history and history.is_autoscaled(history.with_deleted(peers))),
        empty_nodes=empty,
        before=level(backtest, backtest.before, members),
        after=level(backtest, backtest.after, members),
        spare_nodes=spare_count,
        spare_node_names=backtest.today.filters.all_nodes.where(spare).names(),
        unconfirmed={names[node]: why for node, why in backtest.removal.unconfirmed.items() if members[node]},
        kept_by={
            name: blocker
            for name, blocker in backtest.scale_down_blockers.items()
            if members[backtest.today.column_of[name]]
        },
        limited_by=limit,
        without_spare_nodes=remaining_utilization(backtest, backtest.removal.remaining_nodes, members),
        more_with_requests_near_use=resized.nodes_freed if resized else 0,
        oversized=resized.workloads[:3] if resized else [],
        monthly_saving=None if np.isnan(prices[members]).all() else total(prices[spare]),
    )


def _gains_on(backtest: Backtest, peers: Flags) -> list[str]:
    """The resources that get markedly more level than in both today's placement and the measured history."""
    baselines = [level(backtest, backtest.before, peers)]
    if measured := measured_level(backtest, peers):
        baselines.append(measured)
    after = level(backtest, backtest.after, peers)

    def gains(old: Spread, new: Spread) -> bool:
        fall, is_hot = round(old.sd - new.sd, 2), old.max > 100 * backtest.today.policy.ceiling
        matters = is_hot or fall >= WHEN_COOL_POINTS or new.max <= (1 - WHEN_COOL_SHARE) * old.max
        return matters and fall >= max(WORTHWHILE_POINTS, WORTHWHILE_SHARE * old.sd)

    return [
        resource
        for resource in (CPU, MEMORY)
        if all(gains(getattr(before, resource), getattr(after, resource)) for before in baselines)
    ]


def _is_worth_levelling(backtest: Backtest, peers: Flags, gains_on: list[str]) -> bool:
    """Judge by hot time, or by spread if there is no history or the pool is rarely hot."""
    utilization = compare_utilization(backtest, peers)
    hot_nodes = min(utilization.before.hot_nodes, utilization.replayed.hot_nodes)
    if backtest.replay.step_hours and hot_nodes >= NOTICEABLY_HOT * peers.sum():
        return utilization.after.hot_nodes <= (1 - WORTHWHILE_SHARE) * hot_nodes
    is_hotter = utilization.after.hot_nodes > hot_nodes or _is_made_hotter(
        utilization, 100 * backtest.today.policy.ceiling
    )
    return bool(gains_on) and not is_hotter


def _is_made_hotter(utilization: UtilizationComparison, threshold: float) -> bool:
    """Whether the peak rises, to over `threshold` percent."""
    return utilization.after.peak > max(threshold, min(utilization.before.peak, utilization.replayed.peak))


def _modelled_share(backtest: Backtest, peers: Flags) -> float:
    """The share of the load that the backtest moved.

    DaemonSets are left out, since no scheduler moves them.
    """
    today = backtest.today
    could_move = peers[backtest.before.node_of_pod] & ~backtest.is_per_node
    allocatable = np.maximum(today.start.usable[:, peers].sum(axis=1), 1)
    weights = (1 / allocatable) @ backtest.replay.means() * could_move
    return float(weights[backtest.is_rolled].sum() / weights.sum()) if weights.any() else 1


def _empty_nodes(backtest: Backtest, placement: Placement, members: Flags) -> int:
    is_empty = members.copy()
    is_empty[placement.node_of_pod[~backtest.is_per_node]] = False
    return int(is_empty.sum())


def _recommended_strategy(backtest: Backtest, members: Flags, spare_nodes: int) -> Strategy:
    nodes = (backtest.today.filters.nodes[node] for node in np.flatnonzero(members))
    if all(any(is_accelerator(r) and amount for r, amount in node.allocatable.items()) for node in nodes):
        return Strategy.PACK
    return Strategy.SHRINK if spare_nodes else Strategy.LEVEL

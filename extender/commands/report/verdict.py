"""For each pool: will there be fewer hot nodes, and could there be fewer nodes?"""

from enum import StrEnum

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.rightsize import PoolSaving
from extender.model.quantity import CPU, MEMORY, is_accelerator
from extender.results import Change, Result, points
from extender.scheduler.cache.queries.scale_down_blockers import ScaleDownBlocker
from extender.scheduler.cache.queries.spare import Limit
from extender.scheduler.scoring.policy import Strategy
from extender.scheduler.usage.spread import Spread
from extender.simulation.backtest.backtest import Backtest, Placement
from extender.simulation.backtest.heat import (
    Figure,
    Heats,
    HeatWithout,
    heat_without,
    heats,
    level,
    measured_level,
)
from extender.simulation.backtest.prices import total
from extender.simulation.simulation import Level

# A gain is worthwhile if it takes this share off the hot time or the spread, and the spread falls this far.
WORTHWHILE_SHARE, WORTHWHILE_POINTS = 1 / 3, 3
# Where no node is hot, little is at stake, unless the hottest falls by this share or the spread this far.
WHEN_COOL_SHARE, WHEN_COOL_POINTS = 1 / 4, 10
# Nodes must have been hot for this share of their time, for that to decide the verdict.
NOTICEABLY_HOT = 0.01


class Verdict(StrEnum):
    WORTHWHILE = "worthwhile"
    CANNOT_TELL = "cannot tell"
    LITTLE_TO_GAIN = "little to gain"


class PoolReport(Result):
    name: str
    nodes: int
    peers: list[str]
    verdict: Verdict
    gains_on: list[str]
    modelled: float
    """Plimsoll's placement could be worked out for this share of the load, in points."""
    strategy: str
    """This is the one that was tried."""
    recommended_strategy: str
    peak: Figure
    hot_nodes: Figure
    hot_node_hours: Figure | None
    unknown_node_hours: float | None
    measured_nodes: int
    unmeasured_nodes: list[str]
    """These lack samples for part of the time, or for all of it."""
    is_autoscaled: bool
    empty_nodes: Change
    """These have no pod but their DaemonSets."""
    before: Level
    after: Level
    spare_nodes: int
    spare_node_names: list[str]
    unconfirmed: dict[str, Limit]
    """These nodes are spare now, and could not go when their pods were placed."""
    kept_by: dict[str, ScaleDownBlocker]
    limited_by: Limit
    without_spare_nodes: HeatWithout
    more_with_requests_near_use: int
    oversized: list[str]
    """If requests are the limit, these workloads' matter most."""
    monthly_saving: float | None


def pool_report(backtest: Backtest, name: str, prices: Floats, resized: PoolSaving | None) -> PoolReport:
    """`prices` has each node's for a month, or NaN."""
    pools = backtest.today.pools
    members = pools.members(name)
    first = int(members.argmax())
    peers, strategy = pools.groups == pools.groups[first], pools.strategy_of(first)
    placements = backtest.before, backtest.after
    own, past = heats(backtest, members), backtest.past
    empty = Change(*(_empty_nodes(backtest, each, members) for each in placements))
    gains_on, modelled = _gains_on(backtest, peers), _modelled(backtest, peers)
    if strategy.frees_nodes:
        is_worthwhile = empty.after > empty.before and not _is_made_hotter(heats(backtest, peers), 100)
    else:
        is_worthwhile = _is_worth_levelling(backtest, peers, gains_on)
    is_unsure = modelled < 0.5 or backtest.metric_gaps.is_pool_in_doubt[first]
    otherwise = Verdict.CANNOT_TELL if is_unsure else Verdict.LITTLE_TO_GAIN
    is_worthwhile &= not backtest.metric_gaps.is_unmeasured[members].all()
    spare, limit = backtest.is_spare & members, backtest.limit(pools.pool[first])
    count = int(spare.sum())
    names = backtest.today.start.names
    lacks_samples = past.is_unknown[: len(names)].any(axis=1) if past else backtest.metric_gaps.is_unmeasured
    return PoolReport(
        name=name,
        nodes=int(members.sum()),
        peers=sorted({pools.name_of(node) for node in np.flatnonzero(peers & ~members).tolist()}),
        verdict=Verdict.WORTHWHILE if is_worthwhile else otherwise,
        gains_on=gains_on,
        modelled=points(modelled),
        strategy=strategy,
        recommended_strategy=_recommended(backtest, members, count),
        peak=own.of("peak"),
        hot_nodes=own.of("hot_nodes"),
        hot_node_hours=own.hours,
        unknown_node_hours=past.node_hours(past.is_unknown[past.with_former(members)]) if past else None,
        measured_nodes=int((members & ~backtest.metric_gaps.is_unmeasured).sum()) * backtest.is_measured,
        unmeasured_nodes=backtest.today.filters.everywhere.where(lacks_samples & members).names(),
        is_autoscaled=bool(past and past.is_autoscaled(past.with_former(peers))),
        empty_nodes=empty,
        before=level(backtest, backtest.before, members),
        after=level(backtest, backtest.after, members),
        spare_nodes=count,
        spare_node_names=backtest.today.filters.everywhere.where(spare).names(),
        unconfirmed={names[node]: why for node, why in backtest.removal.unconfirmed.items() if members[node]},
        kept_by={
            name: each for name, each in backtest.keepers.items() if members[backtest.today.column_of[name]]
        },
        limited_by=limit,
        without_spare_nodes=heat_without(backtest, backtest.removal.heating, members),
        more_with_requests_near_use=resized.nodes_freed if resized else 0,
        oversized=resized.workloads[:3] if resized else [],
        monthly_saving=None if np.isnan(prices[members]).all() else total(prices[spare]),
    )


def _gains_on(backtest: Backtest, peers: Flags) -> list[str]:
    """A gain must hold against today's placement, and against what was measured."""
    befores = list(filter(None, [level(backtest, backtest.before, peers), measured_level(backtest, peers)]))
    after = level(backtest, backtest.after, peers)

    def gains(old: Spread, new: Spread) -> bool:
        fall, is_hot = round(old.sd - new.sd, 2), old.max > 100 * backtest.today.policy.ceiling
        matters = is_hot or fall >= WHEN_COOL_POINTS or new.max <= (1 - WHEN_COOL_SHARE) * old.max
        return matters and fall >= max(WORTHWHILE_POINTS, WORTHWHILE_SHARE * old.sd)

    return [r for r in (CPU, MEMORY) if all(gains(getattr(each, r), getattr(after, r)) for each in befores)]


def _is_worth_levelling(backtest: Backtest, peers: Flags, gains_on: list[str]) -> bool:
    """Hot time is what matters. One moment cannot show it, and a cool pool has none: those go by spread."""
    each = heats(backtest, peers)
    hot_nodes = min(each.before.hot_nodes, each.replayed.hot_nodes)
    if backtest.replay.step_hours and hot_nodes >= NOTICEABLY_HOT * peers.sum():
        return each.after.hot_nodes <= (1 - WORTHWHILE_SHARE) * hot_nodes
    is_hotter = each.after.hot_nodes > hot_nodes or _is_made_hotter(each, 100 * backtest.today.policy.ceiling)
    return bool(gains_on) and not is_hotter


def _is_made_hotter(each: Heats, beyond: float) -> bool:
    return each.after.peak > max(beyond, min(each.before.peak, each.replayed.peak))


def _modelled(backtest: Backtest, peers: Flags) -> float:
    """DaemonSets are left out, since no scheduler moves them."""
    today = backtest.today
    could_move = peers[backtest.before.homes] & ~np.array(
        [each.pod.is_per_node for each in today.running], bool
    )
    moved = np.array([reason is None for reason in backtest.stays_for], bool)
    weights = (
        (1 / np.maximum(today.start.usable[:, peers].sum(axis=1), 1)) @ backtest.replay.means() * could_move
    )
    return float(weights[moved].sum() / weights.sum()) if weights.any() else 1


def _empty_nodes(backtest: Backtest, placement: Placement, members: Flags) -> int:
    is_empty = members.copy()
    is_empty[
        placement.homes[np.array([not each.pod.is_per_node for each in backtest.today.running], bool)]
    ] = False
    return int(is_empty.sum())


def _recommended(backtest: Backtest, members: Flags, spare_nodes: int) -> Strategy:
    nodes = (backtest.today.filters.nodes[node] for node in np.flatnonzero(members))
    if all(any(is_accelerator(r) and amount for r, amount in node.allocatable.items()) for node in nodes):
        return Strategy.PACK
    return Strategy.SHRINK if spare_nodes else Strategy.LEVEL

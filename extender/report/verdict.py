"""For each pool: will there be fewer hot nodes, and could there be fewer nodes?"""

from enum import StrEnum

import numpy as np

from extender.arrays import Flags, Floats
from extender.ledger.queries.keepers import Keeper
from extender.ledger.queries.spare import Limit
from extender.model.quantity import CPU, MEMORY, is_accelerator
from extender.placement.policy import Strategy
from extender.report.replay import requests_of
from extender.report.request_gaps import furthest_from_requests
from extender.report.trial import Placement, Trial
from extender.results import Change, Result, points
from extender.usage.spread import Spread
from extender.whatif.whatif import Level

# A gain is worthwhile if it takes this share off the hot time or the spread, and the spread falls this far.
WORTHWHILE_SHARE, WORTHWHILE_POINTS = 1 / 3, 3
# Where no node is hot, little is at stake, unless the hottest falls by this share or the spread this far.
WHEN_COOL_SHARE, WHEN_COOL_POINTS = 1 / 4, 10
# Nodes must have been hot for this share of their time, for that to decide the verdict.
NOTICEABLY_HOT = 0.01
HOURS_A_MONTH = 730


class Verdict(StrEnum):
    WORTHWHILE = "worthwhile"
    CANNOT_TELL = "cannot tell"
    LITTLE_TO_GAIN = "little to gain"


class Heat(Result):
    peak: float
    """This is the most that any node used of its CPU or its memory, in points."""
    hot_nodes: float
    """This many nodes were over the ceiling, on average."""
    hot_node_hours: float | None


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
    peak: Change
    hot_nodes: Change
    hot_node_hours: Change | None
    empty_nodes: Change
    """These have no pod but their DaemonSets."""
    before: Level
    after: Level
    spare_nodes: int
    spare_node_names: list[str]
    unconfirmed: dict[str, Limit]
    """These nodes are spare now, and could not go when their pods were placed."""
    kept_by: dict[str, Keeper]
    limited_by: Limit
    without_spare_nodes: Heat
    more_with_requests_near_use: int
    oversized: list[str]
    """If requests are the limit, these workloads' matter most."""
    monthly_saving: float | None


def pool_report(trial: Trial, name: str, price: float | None) -> PoolReport:
    pools = trial.today.pools
    members = pools.members(name)
    first = int(members.argmax())
    peers, strategy = pools.groups == pools.groups[first], pools.strategy_of(first)
    placements = trial.before, trial.after
    before, after = (heat(trial, each.points[members]) for each in placements)
    empty = Change(*(_empty_nodes(trial, each, members) for each in placements))
    gains_on, modelled = _gains_on(trial, peers), _modelled(trial, peers)
    if strategy.frees_nodes:
        is_worthwhile = empty.after > empty.before
    else:
        is_worthwhile = _is_worth_levelling(trial, peers, gains_on)
    otherwise = Verdict.CANNOT_TELL if modelled < 0.5 else Verdict.LITTLE_TO_GAIN
    spare, limit = trial.is_spare & members, trial.limit(pools.pool[first])
    count, more = int(spare.sum()), int((trial.is_spare_if_resized & members & ~spare).sum())
    names = trial.today.start.names
    return PoolReport(
        name=name,
        nodes=int(members.sum()),
        peers=sorted({pools.name_of(node) for node in np.flatnonzero(peers & ~members).tolist()}),
        verdict=Verdict.WORTHWHILE if is_worthwhile else otherwise,
        gains_on=gains_on,
        modelled=points(modelled),
        strategy=strategy,
        recommended_strategy=_recommended(trial, members, count),
        peak=Change(before.peak, after.peak),
        hot_nodes=Change(before.hot_nodes, after.hot_nodes),
        hot_node_hours=hours_changed(before, after),
        empty_nodes=empty,
        before=trial.level(trial.before, members),
        after=trial.level(trial.after, members),
        spare_nodes=count,
        spare_node_names=trial.today.filters.everywhere.where(spare).names(),
        unconfirmed={names[node]: why for node, why in trial.removal.unconfirmed.items() if members[node]},
        kept_by={name: each for name, each in trial.keepers.items() if members[trial.today.column_of[name]]},
        limited_by=limit,
        without_spare_nodes=heat(trial, trial.removal.points[members]),
        more_with_requests_near_use=more,
        oversized=_oversized(trial, peers) if more else [],
        monthly_saving=None if price is None else round(count * price * HOURS_A_MONTH, 2),
    )


def heat(trial: Trial, utilization: Floats) -> Heat:
    """`utilization` is in points, by node and step."""
    hot, hours = (utilization > 100 * trial.today.policy.ceiling).sum(axis=0), trial.replay.step_hours
    hot_hours = round(float(hot.sum() * hours), 2) if hours else None
    return Heat(round(float(utilization.max()), 2), round(float(hot.mean()), 2), hot_hours)


def hours_changed(before: Heat, after: Heat) -> Change | None:
    return None if before.hot_node_hours is None else Change(before.hot_node_hours, after.hot_node_hours or 0)


def _gains_on(trial: Trial, peers: Flags) -> list[str]:
    before, after = (trial.level(each, peers) for each in (trial.before, trial.after))

    def gains(old: Spread, new: Spread) -> bool:
        fall, is_hot = round(old.sd - new.sd, 2), old.max > 100 * trial.today.policy.ceiling
        matters = is_hot or fall >= WHEN_COOL_POINTS or new.max <= (1 - WHEN_COOL_SHARE) * old.max
        return matters and fall >= max(WORTHWHILE_POINTS, WORTHWHILE_SHARE * old.sd)

    return [name for name in (CPU, MEMORY) if gains(getattr(before, name), getattr(after, name))]


def _is_worth_levelling(trial: Trial, peers: Flags, gains_on: list[str]) -> bool:
    """Hot time is what matters. One moment cannot show it, and a cool pool has none: those go by spread."""
    before, after = (heat(trial, each.points[peers]) for each in (trial.before, trial.after))
    if trial.replay.step_hours and before.hot_nodes >= NOTICEABLY_HOT * peers.sum():
        return after.hot_nodes <= (1 - WORTHWHILE_SHARE) * before.hot_nodes
    return bool(gains_on)


def _modelled(trial: Trial, peers: Flags) -> float:
    """DaemonSets are left out, since no scheduler moves them."""
    today = trial.today
    could_move = peers[trial.before.homes] & ~np.array([each.pod.is_per_node for each in today.running], bool)
    moved = np.array([reason is None for reason in trial.stays_for], bool)
    weights = (
        (1 / np.maximum(today.start.allocatable[:, peers].sum(axis=1), 1)) @ trial.replay.means() * could_move
    )
    return float(weights[moved].sum() / weights.sum()) if weights.any() else 1


def _empty_nodes(trial: Trial, placement: Placement, members: Flags) -> int:
    is_empty = members.copy()
    is_empty[placement.homes[np.array([not each.pod.is_per_node for each in trial.today.running], bool)]] = (
        False
    )
    return int(is_empty.sum())


def _recommended(trial: Trial, members: Flags, spare_nodes: int) -> Strategy:
    nodes = (trial.today.filters.nodes[node] for node in np.flatnonzero(members))
    if all(any(is_accelerator(r) and amount for r, amount in node.allocatable.items()) for node in nodes):
        return Strategy.PACK
    return Strategy.SHRINK if spare_nodes else Strategy.LEVEL


def _oversized(trial: Trial, peers: Flags) -> list[str]:
    """Only the resource that is more fully requested holds nodes."""
    today, pods = trial.today, np.flatnonzero(peers[trial.before.homes])
    requests, allocatable = requests_of(today)[:, pods], today.start.allocatable[:, peers].sum(axis=1)
    shares = requests.sum(axis=1) / np.maximum(allocatable, 1)
    needed = np.where((shares == shares.max())[:, None], trial.requests_near_use[:, pods], requests)
    names = [today.running[pod].workload for pod in pods]
    return [each.name for each in furthest_from_requests(names, requests, needed, allocatable)[:3]]

"""What Plimsoll would do for a cluster. This is the JSON of `plimsoll report`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.report.comparison import Comparison, compare
from extender.commands.report.request_gaps import WorkloadReport, furthest_from_requests
from extender.commands.report.verdict import PoolReport, Verdict, pool_report
from extender.commands.rightsize.rightsize import Rightsizing, rightsize
from extender.model.errors import BadInputError
from extender.model.quantity import CPU, MEMORY
from extender.results import Change, Result, points
from extender.scheduler.pod_info import UNCHECKED
from extender.scheduler.usage.resources import ROW
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.heat import Figure, heats, level
from extender.simulation.backtest.prices import total
from extender.simulation.backtest.replay import requests_of
from extender.simulation.backtest.rollouts import STOCK_SCHEDULERS
from extender.simulation.simulation import Level
from extender.snapshot.snapshot import Snapshot

_SHOWN_ROWS = [ROW[CPU], ROW[MEMORY]]


class NodeReport(Result):
    """With a history, these are means."""

    name: str
    cpu: Change
    memory: Change
    pool: str


class Staying(Result):
    """`cpu` and `memory` are these pods' share of all pods' load, in points."""

    pods: int
    cpu: float
    memory: float


class Unmodelled(Staying):
    workload: str
    reason: str


class Period(Result):
    start: datetime
    judged_from: datetime
    end: datetime
    step_seconds: float
    asked_hours: float
    covered_hours: float
    """This leaves out the gaps, and whatever Prometheus no longer has."""
    judged_hours: float
    unmatched: float
    """This share of the CPU, in points, was used by workloads that have no pod today, and is left out."""
    nodes_measured: bool
    """The history has the nodes' own use. Without that, every `before` is a replay."""
    unknown_node_hours: float | None
    """For this long in the judged time, nodes were there and have no sample."""
    unattributed_node_hours: float | None
    """For this long there were nodes that have gone, and whose size or pool is not known."""


class Report(Result):
    """Without a `period`, `after` is a best case: it plans and judges on the same samples."""

    before: Level
    after: Level
    worthwhile: bool
    gains_on: list[str]
    sampled_nodes: int
    measured: bool
    pod_coverage: float
    """The share of running pods with a fresh sample, in points."""
    pools: int
    pods: int
    staying: dict[str, Staying]
    nodes: list[NodeReport]
    """The hottest first."""
    workloads: list[WorkloadReport]
    """The furthest from their requests first."""
    verdict: Verdict
    ceiling: float
    peak: Figure
    hot_node_hours: Figure | None
    spare_nodes: int
    monthly_saving: float | None
    unpriced_spare_nodes: int
    on_plimsoll: float
    """This share of the load that a scheduler could move, in points, names Plimsoll's already."""
    by_pool: list[PoolReport]
    unmodelled: list[Unmodelled]
    """The heaviest first."""
    period: Period | None
    comparison: Comparison | None
    rightsizing: Rightsizing | None
    """Where requests keep nodes, this is what `rightsize` would say."""

    @property
    def is_on_plimsoll(self) -> bool:
        return self.on_plimsoll > 50


def report(
    backtest: Backtest,
    pool: str | None = None,
    prices: Mapping[str, float] = {},
    compare_at: datetime | None = None,
    for_advice: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot,
) -> Report:
    """`prices` are for an hour, by pool or instance type. `for_advice` is called only if advice is needed."""
    today, snapshot = backtest.today, backtest.snapshot
    monthly = backtest.monthly_prices(prices)
    shown = today.pools.members(pool)
    pods = shown[backtest.before.homes]
    is_by_requests = backtest.is_measured and backtest.could_gain_from_requests[shown].any()
    resized = rightsize(backtest, for_advice(snapshot), pool, (), prices)[0] if is_by_requests else None
    savings = {each.name: each for each in resized.by_pool} if resized else {}
    by_pool = [
        pool_report(backtest, name, monthly[: len(shown)], savings.get(name))
        for name in today.pools.named(pool)
    ]
    verdict = min((each.verdict for each in by_pool), key=list(Verdict).index)
    overall, of_spare = heats(backtest, shown), monthly[: len(shown)][backtest.is_spare & shown]
    shares = backtest.replay.means() * pods
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    return Report(
        before=level(backtest, backtest.before, shown),
        after=level(backtest, backtest.after, shown),
        worthwhile=verdict is Verdict.WORTHWHILE,
        gains_on=sorted({resource for each in by_pool for resource in each.gains_on}),
        sampled_nodes=int(today.start.is_sampled[shown].sum()),
        measured=backtest.is_measured,
        pod_coverage=points(today.start.pod_coverage),
        pools=len(by_pool),
        pods=int(pods.sum()),
        staying=_staying(backtest, pods, shares),
        nodes=_nodes(backtest, shown),
        workloads=_furthest_from_requests(backtest, snapshot, pods, today.start.usable[:, shown].sum(axis=1)),
        verdict=verdict,
        ceiling=points(today.policy.ceiling),
        peak=overall.of("peak"),
        hot_node_hours=overall.hours,
        monthly_saving=total(of_spare) if prices else None,
        unpriced_spare_nodes=int(np.isnan(of_spare).sum()),
        on_plimsoll=_on_plimsoll(backtest, shares),
        spare_nodes=sum(each.spare_nodes for each in by_pool),
        by_pool=by_pool,
        unmodelled=_unmodelled(backtest, pods, shares),
        rightsizing=resized,
        period=_period(backtest, shown),
        comparison=_comparison(backtest, compare_at, shown, monthly if prices else None)
        if compare_at
        else None,
    )


def _comparison(backtest: Backtest, at: datetime, shown: Flags, prices: Floats | None) -> Comparison:
    if not (past := backtest.whole_past):
        raise BadInputError(
            "--compare-at needs the nodes' own past, and this history has none: Prometheus must scrape "
            "node-exporter or cAdvisor's whole machines, and an older snapshot must be made again"
        )
    return compare(past, at, past.with_former(shown), 100 * backtest.today.policy.ceiling, prices)


def _on_plimsoll(backtest: Backtest, shares: Floats) -> float:
    """Pods name a stock scheduler whether or not Plimsoll extends it, so that name shows nothing."""
    running, name = backtest.today.running, backtest.scheduler_name
    load = shares.sum(axis=0) * np.array([each.pod.is_reschedulable for each in running], bool)
    is_ours = np.array([each.spec.scheduler_name == name for each in running], bool)
    return points(load[is_ours].sum() / load.sum()) if load.any() and name not in STOCK_SCHEDULERS else 0


def _staying(backtest: Backtest, pods: Flags, shares: Floats) -> dict[str, Staying]:
    by_reason = defaultdict(list)
    for pod in np.flatnonzero(pods).tolist():
        if reason := backtest.stays_for[pod]:
            by_reason[reason].append(pod)
    return {reason: Staying(*_share(these, shares)) for reason, these in sorted(by_reason.items())}


def _unmodelled(backtest: Backtest, pods: Flags, shares: Floats) -> list[Unmodelled]:
    """A DaemonSet is not listed: its pods stay under any scheduler."""
    by_workload = defaultdict(list)
    for pod in np.flatnonzero(pods).tolist():
        each, reason = backtest.today.running[pod], backtest.stays_for[pod]
        if reason and each.pod.is_reschedulable:
            detail = (
                f": {', '.join(each.constraints.unchecked) or 'volume claims'}" if reason == UNCHECKED else ""
            )
            by_workload[each.workload, reason + detail].append(pod)
    listed = [Unmodelled(*_share(these, shares), *key) for key, these in sorted(by_workload.items())]
    return sorted(listed, key=lambda each: -max(each.cpu, each.memory))


def _share(pods: list[int], shares: Floats) -> tuple[int, float, float]:
    cpu, memory = map(points, shares[:, pods].sum(axis=1)[_SHOWN_ROWS])
    return len(pods), cpu, memory


def _nodes(backtest: Backtest, shown: Flags) -> list[NodeReport]:
    today = backtest.today
    before, after = (
        today.in_points(each.use.mean(axis=2))[_SHOWN_ROWS].round(2).T.tolist()
        for each in (backtest.before, backtest.after)
    )
    nodes = [
        NodeReport(name, Change(old[0], new[0]), Change(old[1], new[1]), today.pools.name_of(node))
        for node, (name, old, new) in enumerate(zip(today.start.names, before, after, strict=True))
        if shown[node]
    ]
    return sorted(nodes, key=lambda node: -max(node.cpu.before, node.memory.before))


def _furthest_from_requests(
    backtest: Backtest, snapshot: Snapshot, pods: Flags, allocatable: Floats
) -> list[WorkloadReport]:
    running, use = backtest.today.running, backtest.replay.means()
    if backtest.replay.step_hours:
        measured = np.flatnonzero(pods & np.isfinite(backtest.replay.learned).all(axis=0))
    else:
        # The cache counts a pod that warms up for at least its demand, and that is no measurement.
        recent = snapshot.history[0] if snapshot.history else ()
        use_of = {key: amounts for key, amounts, _ in chain(snapshot.samples.pods, recent)}
        measured = np.flatnonzero(pods & backtest.is_sampled)
        for pod in measured.tolist():
            use[:, pod] = use_of[running[pod].pod.key]
    names = [running[pod].workload for pod in measured]
    return furthest_from_requests(
        names, requests_of(backtest.today)[:, measured], use[:, measured], allocatable
    )


def _period(backtest: Backtest, shown: Flags) -> Period | None:
    replay, history, past = backtest.replay, backtest.snapshot.usage_history, backtest.past
    if replay.times is None or history is None:
        return None
    step, judged = history.step_seconds, replay.times[replay.judged]
    start, middle, end = (
        datetime.fromtimestamp(at, UTC) for at in (replay.times[0] - step, judged[0] - step, judged[-1])
    )
    asked, covered, judged_hours = (
        round(seconds / 3600, 2)
        for seconds in (history.asked_seconds, len(replay.times) * step, len(judged) * step)
    )
    period = Period(
        start,
        middle,
        end,
        step,
        asked,
        covered,
        judged_hours,
        points(history.unmatched_share),
        bool(past),
        None,
        None,
    )
    if past:
        period.unknown_node_hours = past.node_hours(past.is_unknown[past.with_former(shown)])
        period.unattributed_node_hours = past.node_hours(past.existed[past.is_unattributed])
    return period

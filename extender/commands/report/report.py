"""What Plimsoll would do for a cluster: the JSON of `plimsoll report`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.report.comparison import PeriodComparison, compare
from extender.commands.report.pool_report import PoolReport, Verdict, pool_report
from extender.commands.report.request_gaps import WorkloadReport, furthest_from_requests
from extender.commands.rightsize.bill.shapes import NodeType
from extender.commands.rightsize.results import Rightsizing
from extender.commands.rightsize.rightsize import rightsize
from extender.commands.rightsize.settings import AdviceSettings
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.errors import BadInputError, NotAllowedError
from extender.model.quantity import CPU, MEMORY
from extender.results import Change, Result, points
from extender.scheduler.usage.resources import ROW
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.prices import total
from extender.simulation.backtest.replay import requests_of
from extender.simulation.backtest.rollouts import DEFAULT_SCHEDULERS
from extender.simulation.backtest.utilization import BeforeAndAfter, compare_utilization, level
from extender.simulation.simulation import Level
from extender.snapshot.snapshot import Snapshot

_SHOWN_ROWS = [ROW[CPU], ROW[MEMORY]]
_DEFAULT_ADVICE = AdviceSettings()


class NodeReport(Result):
    """One node's utilization in percent, before and after the rollout. With a history, it is the mean."""

    name: str
    cpu: Change
    memory: Change
    pool: str


class UnmovedPods(Result):
    """Pods that the backtest left in place. `cpu` and `memory` are their percent of all pods' load."""

    pods: int
    cpu: float
    memory: float


class UnmodelledWorkload(UnmovedPods):
    """The pods of one workload that the backtest left in place, and why."""

    workload: str
    reason: str


class BacktestPeriod(Result):
    """The history that was replayed: learned from until `judged_from`, and judged on after it."""

    start: datetime
    judged_from: datetime
    end: datetime
    step_seconds: float
    asked_hours: float
    covered_hours: float
    """The hours that have data, which excludes gaps and whatever Prometheus no longer has."""
    judged_hours: float
    unmatched: float
    """The percent of the CPU that was used by workloads with no pod today. The replay leaves it out."""
    nodes_measured: bool
    """Whether the history has the nodes' own use. Without that, every `before` is a replay."""
    unknown_node_hours: float | None
    """Node-hours of the judged time in which a node existed and has no sample."""
    unattributed_node_hours: float | None
    """Node-hours of deleted nodes whose size or pool is not known."""


class Report(Result):
    """The cluster as it is (`before`), and with every workload rolled under Plimsoll (`after`).

    Without a `period`, `after` is a best case, because it is planned and judged on the same samples.
    """

    before: Level
    after: Level
    worthwhile: bool
    gains_on: list[str]
    """The resources that would be markedly more level."""
    sampled_nodes: int
    measured: bool
    """Whether there are any metrics. Without them, requests stand for use."""
    pod_coverage: float
    """The percent of running pods that have a fresh sample."""
    pools: int
    pods: int
    staying: dict[str, UnmovedPods]
    """The pods that were not moved, by reason."""
    nodes: list[NodeReport]
    """The hottest first."""
    workloads: list[WorkloadReport]
    """The furthest from their requests first."""
    verdict: Verdict
    ceiling: float
    """In percent, as is `peak`."""
    peak: BeforeAndAfter
    hot_node_hours: BeforeAndAfter | None
    spare_nodes: int
    monthly_saving: float | None
    unpriced_spare_nodes: int
    on_plimsoll: float
    """The percent of the reschedulable load whose pods already name Plimsoll's scheduler."""
    by_pool: list[PoolReport]
    unmodelled: list[UnmodelledWorkload]
    """The heaviest first."""
    period: BacktestPeriod | None
    comparison: PeriodComparison | None
    rightsizing: Rightsizing | None
    """What `rightsize` would say, if requests are what keeps nodes, or one of its flags was given."""
    rightsizing_error: str | None
    """The missing permission for which there is no `rightsizing`."""

    @property
    def is_on_plimsoll(self) -> bool:
        return self.on_plimsoll > 50


def report(
    backtest: Backtest,
    pool: str | None = None,
    prices: Mapping[str, float] = {},
    compare_at: datetime | None = None,
    with_rightsizing_data: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot,
    settings: AdviceSettings = _DEFAULT_ADVICE,
    node_types: Sequence[NodeType] = (),
) -> Report:
    """Build the report, for one pool or for all.

    `prices` are hourly, by pool or instance type. `with_rightsizing_data` adds what `rightsize` needs.
    That can be slow, so it is called only if advice is needed.
    """
    today, snapshot = backtest.today, backtest.snapshot
    monthly = backtest.monthly_prices(prices)
    shown = today.pools.members(pool)
    pods = shown[backtest.before.node_of_pod]
    resized, rightsizing_error = None, None
    # Without a history the advice is only a rough estimate, so it is left out unless it could free a node.
    is_asked_for = snapshot.usage_history or settings != _DEFAULT_ADVICE or node_types
    if backtest.is_measured and (is_asked_for or backtest.could_gain_from_requests[shown].any()):
        try:
            resized, _ = rightsize(
                backtest, with_rightsizing_data(snapshot), settings, pool, prices, node_types
            )
        except NotAllowedError as error:
            rightsizing_error = str(error)
    savings = {saving.name: saving for saving in resized.by_pool} if resized else {}
    by_pool = [
        pool_report(backtest, name, monthly[: len(shown)], savings.get(name))
        for name in today.pools.named(pool)
    ]
    verdict = min((result.verdict for result in by_pool), key=list(Verdict).index)
    overall = compare_utilization(backtest, shown)
    spare_prices = monthly[: len(shown)][backtest.is_spare & shown]
    # Each pod's share of the shown pods' load, with shape (resources, pods).
    shares = backtest.replay.means() * pods
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    comparison = None
    if compare_at:
        comparison = _comparison(backtest, compare_at, shown, monthly if prices else None)
    return Report(
        before=level(backtest, backtest.before, shown),
        after=level(backtest, backtest.after, shown),
        worthwhile=verdict is Verdict.WORTHWHILE,
        gains_on=sorted({resource for result in by_pool for resource in result.gains_on}),
        sampled_nodes=int(today.start.is_sampled[shown].sum()),
        measured=backtest.is_measured,
        pod_coverage=points(today.start.pod_coverage),
        pools=len(by_pool),
        pods=int(pods.sum()),
        staying=_unmoved_pods(backtest, pods, shares),
        nodes=_nodes(backtest, shown),
        workloads=_furthest_from_requests(backtest, snapshot, pods, today.start.usable[:, shown].sum(axis=1)),
        verdict=verdict,
        ceiling=points(today.policy.ceiling),
        peak=overall.of("peak"),
        hot_node_hours=overall.hours,
        monthly_saving=total(spare_prices) if prices else None,
        unpriced_spare_nodes=int(np.isnan(spare_prices).sum()),
        on_plimsoll=_percent_on_plimsoll(backtest, shares),
        spare_nodes=sum(result.spare_nodes for result in by_pool),
        by_pool=by_pool,
        unmodelled=_unmodelled(backtest, pods, shares),
        rightsizing=resized,
        rightsizing_error=rightsizing_error,
        period=_period(backtest, shown),
        comparison=comparison,
    )


def _comparison(backtest: Backtest, at: datetime, shown: Flags, prices: Floats | None) -> PeriodComparison:
    if not (history := backtest.whole_history):
        raise BadInputError(
            "--compare-at needs the nodes' own past, and this history has none: Prometheus must scrape "
            "node-exporter or cAdvisor's whole machines, and an older snapshot must be made again"
        )
    return compare(history, at, history.with_deleted(shown), 100 * backtest.today.policy.ceiling, prices)


def _percent_on_plimsoll(backtest: Backtest, shares: Floats) -> float:
    """0 for a default scheduler's name, which pods use whether or not Plimsoll extends that scheduler."""
    running, name = backtest.today.running, backtest.scheduler_name
    load = shares.sum(axis=0) * np.array([info.pod.is_reschedulable for info in running], bool)
    names_plimsoll = np.array([info.spec.scheduler_name == name for info in running], bool)
    return (
        points(load[names_plimsoll].sum() / load.sum())
        if load.any() and name not in DEFAULT_SCHEDULERS
        else 0
    )


def _unmoved_pods(backtest: Backtest, pods: Flags, shares: Floats) -> dict[str, UnmovedPods]:
    by_reason = defaultdict(list)
    for pod in np.flatnonzero(pods).tolist():
        if reason := backtest.why_not_rolled[pod]:
            by_reason[reason].append(pod)
    return {
        reason: UnmovedPods(*_count_and_load(members, shares))
        for reason, members in sorted(by_reason.items())
    }


def _unmodelled(backtest: Backtest, pods: Flags, shares: Floats) -> list[UnmodelledWorkload]:
    """The workloads that the backtest could not move, but for DaemonSets, which no scheduler moves."""
    by_workload = defaultdict(list)
    for pod in np.flatnonzero(pods).tolist():
        info, reason = backtest.today.running[pod], backtest.why_not_rolled[pod]
        if not reason or not info.pod.is_reschedulable:
            continue
        text = str(reason)
        if reason == NotEvictable.UNCHECKED_CONSTRAINT:
            text += f": {', '.join(info.constraints.unchecked) or 'volume claims'}"
        by_workload[info.workload, text].append(pod)
    listed = [
        UnmodelledWorkload(*_count_and_load(members, shares), workload, text)
        for (workload, text), members in sorted(by_workload.items())
    ]
    return sorted(listed, key=lambda workload: -max(workload.cpu, workload.memory))


def _count_and_load(pods: list[int], shares: Floats) -> tuple[int, float, float]:
    """The number of pods, and their percent of the CPU and of the memory in use."""
    cpu, memory = map(points, shares[:, pods].sum(axis=1)[_SHOWN_ROWS])
    return len(pods), cpu, memory


def _nodes(backtest: Backtest, shown: Flags) -> list[NodeReport]:
    today = backtest.today
    before, after = (
        today.in_points(placement.use.mean(axis=2))[_SHOWN_ROWS].round(2).T.tolist()
        for placement in (backtest.before, backtest.after)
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
        # Use raw samples: the cache counts a pod that is warming up at no less than its workload's demand.
        recent = snapshot.history[0] if snapshot.history else ()
        use_of = {key: amounts for key, amounts, _ in chain(snapshot.samples.pods, recent)}
        measured = np.flatnonzero(pods & backtest.is_sampled)
        for pod in measured.tolist():
            use[:, pod] = use_of[running[pod].pod.key]
    names = [running[pod].workload for pod in measured]
    return furthest_from_requests(
        names, requests_of(backtest.today)[:, measured], use[:, measured], allocatable
    )


def _period(backtest: Backtest, shown: Flags) -> BacktestPeriod | None:
    replay, usage_history, history = backtest.replay, backtest.snapshot.usage_history, backtest.judged_history
    if replay.times is None or usage_history is None:
        return None
    step, judged = usage_history.step_seconds, replay.times[replay.judged]
    return BacktestPeriod(
        start=datetime.fromtimestamp(replay.times[0] - step, UTC),
        judged_from=datetime.fromtimestamp(judged[0] - step, UTC),
        end=datetime.fromtimestamp(judged[-1], UTC),
        step_seconds=step,
        asked_hours=round(usage_history.asked_seconds / 3600, 2),
        covered_hours=round(len(replay.times) * step / 3600, 2),
        judged_hours=round(len(judged) * step / 3600, 2),
        unmatched=points(usage_history.unmatched_share),
        nodes_measured=bool(history),
        unknown_node_hours=history.node_hours(history.is_unknown[history.with_deleted(shown)])
        if history
        else None,
        unattributed_node_hours=history.node_hours(history.existed[history.is_unattributed])
        if history
        else None,
    )

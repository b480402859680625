"""`plimsoll report`, as one page that loads nothing from anywhere, and runs no script."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from extender.arrays import Flags, Floats
from extender.commands.report.output import charts, compare_at, details, pools, summary
from extender.commands.report.output.context import ReportContext
from extender.commands.report.output.next_steps import next_steps
from extender.commands.report.report import Report
from extender.commands.rightsize.output import details as rightsize_details
from extender.commands.shared import words
from extender.logs import printable
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.measured_history import MeasuredHistory

_ROWS_IN_A_TABLE = 100
_MAX_NAMED_NODES = 16


@dataclass(frozen=True)
class _CaptionedMap:
    """A heat map, with its caption and axes."""

    caption: str
    cells: charts.HeatMap
    timeline: charts.Timeline
    names: list[str]
    """The rows' labels. Empty if there are too many nodes to name."""
    nodes: int


@dataclass(frozen=True)
class _PoolCharts:
    """One pool's charts. `maps` and `lines` each have the one for before, and then the one for after."""

    maps: list[_CaptionedMap]
    lines: list[str]
    top: int
    """The maximum of the lines' y axis, in percent."""


def report_page(report: Report, backtest: Backtest, context: ReportContext) -> str:
    replay, history = backtest.replay, backtest.whole_history
    timeline = None
    if replay.times is not None:
        timeline = charts.Timeline(replay.times[replay.judged], 3600 * replay.step_hours)
    comparison_map = None
    if report.comparison and history:
        shown = np.any([backtest.today.pools.members(pool.name) for pool in report.by_pool], axis=0)
        comparison_map = _measured_map(history, history.with_deleted(shown), report.ceiling)
    advice = summary.firm_advice(report)
    environment = Environment(
        loader=PackageLoader("extender.commands.report.output", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = environment.get_template("report.html").render(
        report=report,
        context=context,
        summary=summary,
        pools=pools,
        compare_at=compare_at,
        advice=advice,
        advice_sections=[
            summary.bill_by_pool(advice),
            *rightsize_details.sections(advice, most_changes=_ROWS_IN_A_TABLE),
        ]
        if advice
        else [],
        detail_sections=details.sections(report, _ROWS_IN_A_TABLE),
        next_steps=next_steps(report, context),
        words=words,
        timeline=timeline,
        comparison_map=comparison_map,
        pool_charts={
            pool.name: _pool_charts(report, backtest, pool.name, timeline) for pool in report.by_pool
        },
        shades=charts.shades(report.ceiling),
    )
    # Pure ASCII reads the same whatever encoding the shell saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _pool_charts(
    report: Report, backtest: Backtest, pool: str, timeline: charts.Timeline | None
) -> _PoolCharts:
    members, history, ceiling = backtest.today.pools.members(pool), backtest.judged_history, report.ceiling
    nodes = _hottest_first(history.points[: len(members)] if history else backtest.before.points, members)
    before, after = (placement.points[nodes] for placement in (backtest.before, backtest.after))
    if timeline is None:
        top = _axis_top(before, after)
        return _PoolCharts([], [charts.line_over_nodes(points[:, 0], top) for points in (before, after)], top)

    def replayed(caption: str, points: Floats) -> _CaptionedMap:
        points = np.where(backtest.metric_gaps.is_unmeasured[nodes, None], charts.UNKNOWN, points)
        names = [backtest.today.start.names[node] for node in nodes]
        return _map(caption, points, timeline, names, ceiling)

    before_map, times = replayed("Replayed as placed now", before), timeline
    if history:
        pool_nodes, sampled_steps = (
            history.with_deleted(members),
            history.steps_with_samples(history.with_deleted(members)),
        )
        before_map = _measured_map(history, pool_nodes, ceiling)
        before = history.points[pool_nodes][:, sampled_steps]
        times = charts.Timeline(history.times[sampled_steps], timeline.step_seconds)
    top, caption = _axis_top(before, after), pools.after_title(report)
    lines = [
        charts.line_over_time(before.max(axis=0), times.times, timeline, top),
        charts.line_over_time(after.max(axis=0), timeline.times, timeline, top),
    ]
    return _PoolCharts([before_map, replayed(f"Replayed {caption}", after)], lines, top)


def _measured_map(history: MeasuredHistory, among: Flags, ceiling: float) -> _CaptionedMap:
    nodes = _hottest_first(history.points, among & history.existed.any(axis=1))
    points = np.where(
        history.is_known, history.points, np.where(history.existed, charts.UNKNOWN, charts.ABSENT)
    )
    timeline = charts.Timeline(history.times, 3600 * history.step_hours)
    return _map("As measured", points[nodes], timeline, [history.names[node] for node in nodes], ceiling)


def _map(
    caption: str, points: Floats, timeline: charts.Timeline, names: list[str], ceiling: float
) -> _CaptionedMap:
    labels = list(words.distinct(names, 16).values()) if len(names) <= _MAX_NAMED_NODES else []
    return _CaptionedMap(caption, charts.heat_map(points, timeline, ceiling), timeline, labels, len(names))


def _hottest_first(points: Floats, among: Flags) -> list[int]:
    nodes = np.flatnonzero(among)
    means = points[nodes].sum(axis=1) / np.maximum((points[nodes] > 0).sum(axis=1), 1)
    order: list[int] = nodes[np.argsort(-means, kind="stable")].tolist()
    return order


def _axis_top(*points: Floats) -> int:
    return 20 * ceil(max(100, *(values.max(initial=0) for values in points)) / 20)

"""`plimsoll report`, as one page that loads nothing from anywhere, and runs no script."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from extender.arrays import Flags, Floats
from extender.commands.report.output import before_and_after, charts, pool_verdicts, verdicts
from extender.commands.report.output.text import SD_MEANS, gap
from extender.commands.report.report import Report
from extender.commands.rightsize import output as rightsize
from extender.commands.shared import words
from extender.logs import printable
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.past import Past

_ROWS_IN_A_TABLE = 100
_MOST_NAMED_NODES = 16


@dataclass(frozen=True)
class _Map:
    caption: str
    cells: charts.HeatMap
    timeline: charts.Timeline
    names: list[str]
    """These label the rows, if they are few."""
    nodes: int


@dataclass(frozen=True)
class _Pictures:
    """The maps and the lines each have one for what was, and then one for Plimsoll's placement."""

    maps: list[_Map]
    lines: list[str]
    top: int


def report_page(report: Report, backtest: Backtest, context: verdicts.ReportContext) -> str:
    replay, past = backtest.replay, backtest.whole_past
    timeline = (
        None
        if replay.times is None
        else charts.Timeline(replay.times[replay.judged], 3600 * replay.step_hours)
    )
    shown = np.any([backtest.today.pools.members(pool.name) for pool in report.by_pool], axis=0)
    environment = Environment(
        loader=PackageLoader("extender.commands.report.output", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = environment.get_template("report.html").render(
        report=report,
        context=context,
        verdicts=verdicts,
        pool_verdicts=pool_verdicts,
        before_and_after=before_and_after,
        rightsize=rightsize,
        words=words,
        timeline=timeline,
        whole_past=_map_of_past(past, past.with_former(shown), report.ceiling)
        if report.comparison and past
        else None,
        pictures={pool.name: _pictures(report, backtest, pool.name, timeline) for pool in report.by_pool},
        shades=charts.shades(report.ceiling),
        sd_means=SD_MEANS,
        gap=gap,
        rows_shown=_ROWS_IN_A_TABLE,
    )
    # Then it reads the same whatever encoding the shell saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _pictures(report: Report, backtest: Backtest, pool: str, timeline: charts.Timeline | None) -> _Pictures:
    members, past, ceiling = backtest.today.pools.members(pool), backtest.past, report.ceiling
    nodes = _hottest_first(past.points[: len(members)] if past else backtest.before.points, members)
    before, after = (placement.points[nodes] for placement in (backtest.before, backtest.after))
    if timeline is None:
        top = _top(before, after)
        return _Pictures([], [charts.line_over_nodes(points[:, 0], top) for points in (before, after)], top)

    def replayed(caption: str, points: Floats) -> _Map:
        points = np.where(backtest.metric_gaps.is_unmeasured[nodes, None], charts.UNKNOWN, points)
        names = [backtest.today.start.names[node] for node in nodes]
        return _map(caption, points, timeline, names, ceiling)

    first, times = replayed("Replayed as placed now", before), timeline
    if past:
        theirs, seen = past.with_former(members), past.steps_with_samples(past.with_former(members))
        first = _map_of_past(past, theirs, ceiling)
        before = past.points[theirs][:, seen]
        times = charts.Timeline(past.times[seen], timeline.step_seconds)
    top, caption = _top(before, after), pool_verdicts.after_title(report)
    lines = [
        charts.line_over_time(points.max(axis=0), each.times, timeline, top)
        for points, each in [(before, times), (after, timeline)]
    ]
    return _Pictures([first, replayed(f"Replayed {caption}", after)], lines, top)


def _map_of_past(past: Past, among: Flags, ceiling: float) -> _Map:
    nodes = _hottest_first(past.points, among & past.existed.any(axis=1))
    points = np.where(past.is_known, past.points, np.where(past.existed, charts.UNKNOWN, charts.ABSENT))
    timeline = charts.Timeline(past.times, 3600 * past.step_hours)
    return _map("As measured", points[nodes], timeline, [past.names[node] for node in nodes], ceiling)


def _map(caption: str, points: Floats, timeline: charts.Timeline, names: list[str], ceiling: float) -> _Map:
    labels = list(words.distinct(names, 16).values()) if len(names) <= _MOST_NAMED_NODES else []
    return _Map(caption, charts.heat_map(points, timeline, ceiling), timeline, labels, len(names))


def _hottest_first(points: Floats, among: Flags) -> list[int]:
    nodes = np.flatnonzero(among)
    means = points[nodes].sum(axis=1) / np.maximum((points[nodes] > 0).sum(axis=1), 1)
    order: list[int] = nodes[np.argsort(-means, kind="stable")].tolist()
    return order


def _top(*points: Floats) -> int:
    return 20 * ceil(max(100, *(each.max(initial=0) for each in points)) / 20)

"""`plimsoll report`, as one page that loads nothing from anywhere, and runs no script."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from extender.logs import printable
from extender.report.report import Report
from extender.report.trial import Trial
from extender.views import charts, verdicts, words
from extender.views.report import RESOURCES, SD_MEANS, gap

_ROWS_IN_A_TABLE = 100
_MOST_NAMED_NODES = 16


@dataclass(frozen=True)
class _Pictures:
    """The maps and the lines each have one for today's placement, and then one for Plimsoll's."""

    maps: list[charts.HeatMap]
    names: list[str]
    """These label the maps' rows, if they are few."""
    nodes_a_row: int
    lines: list[str]
    top: int


def report_page(report: Report, trial: Trial, context: verdicts.ReportContext) -> str:
    replay = trial.replay
    timeline = (
        None
        if replay.times is None
        else charts.Timeline(replay.times[replay.judged], 3600 * replay.step_hours)
    )
    environment = Environment(
        loader=PackageLoader("extender.views", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = environment.get_template("report.html").render(
        report=report,
        context=context,
        verdicts=verdicts,
        words=words,
        timeline=timeline,
        pictures={
            pool.name: _pictures(trial, pool.name, timeline, report.ceiling) for pool in report.by_pool
        },
        shades=charts.shades(report.ceiling),
        resources=RESOURCES,
        sd_means=SD_MEANS,
        gap=gap,
        rows_shown=_ROWS_IN_A_TABLE,
    )
    # Then it reads the same whatever encoding the shell saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _pictures(trial: Trial, pool: str, timeline: charts.Timeline | None, ceiling: float) -> _Pictures:
    nodes = np.flatnonzero(trial.today.pools.members(pool))
    nodes = nodes[np.argsort(-trial.before.points[nodes].mean(axis=1), kind="stable")]
    both = [placement.points[nodes] for placement in (trial.before, trial.after)]
    top = 20 * ceil(max(100, *(points.max() for points in both)) / 20)
    if timeline is None:
        return _Pictures([], [], 1, [charts.line_over_nodes(points[:, 0], top) for points in both], top)
    names = words.distinct([trial.today.start.names[node] for node in nodes], 16)
    return _Pictures(
        maps=[charts.heat_map(points, timeline, ceiling) for points in both],
        names=list(names.values()) if len(nodes) <= _MOST_NAMED_NODES else [],
        nodes_a_row=charts.nodes_a_row(len(nodes)),
        lines=[charts.line_over_time(points.max(axis=0), timeline, top) for points in both],
        top=top,
    )

"""What a report suggests doing next. The commands repeat the flags that the report was given."""

import shlex
from collections.abc import Collection, Sequence

from extender.commands.report.output.context import ReportContext
from extender.commands.report.pool_report import Verdict
from extender.commands.report.report import Report
from extender.commands.rightsize.options import ADVICE_FLAGS
from extender.commands.shared.given_flags import GivenFlag
from extender.commands.shared.suggestions import Suggestion, suggest
from extender.scheduler.cache.queries.spare import ScaleDownLimit

_INSTALL = (
    "helm install plimsoll charts/plimsoll -n plimsoll --create-namespace "
    "--set image.repository=example.com/plimsoll --set mode=observe"
)
_NEVER_REPEATED = {"--verbose", "--limit", "--compare-at"}
_FOR_ONE_MOMENT = {"--window", "--poll-interval"}
_NOT_FOR_REBALANCE = {"--history", "--price", *ADVICE_FLAGS}


def next_steps(report: Report, context: ReportContext) -> list[Suggestion]:
    resized = report.rightsizing
    if not (resized and (resized.nodes_freed or (resized.changes and not resized.estimated))):
        return [_for_placement(report, context)]
    sentence = "See which requests to change"
    if resized.estimated:
        to_cut = _with_a_week(sentence, "rightsize", context)
    else:
        to_cut = _step(sentence, "rightsize", _without(context.flags, _FOR_ONE_MOMENT))
    if resized.nodes_freed and not report.worthwhile:
        return [to_cut]
    return [_for_placement(report, context), to_cut]


def _for_placement(report: Report, context: ReportContext) -> Suggestion:
    if report.is_on_plimsoll and report.worthwhile:
        flags = _without(context.flags, _NOT_FOR_REBALANCE)
        return _step("Next, see which moves would help", "rebalance", flags)
    if not report.period and (context.reads_prometheus or not report.measured or not report.worthwhile):
        return _with_a_week("Next, judge by a week of history", "report", context)
    if report.is_on_plimsoll and not report.comparison:
        sentence = "To measure what it changed, give the day on which it took over"
        return _with_a_week(sentence, "report", context, "--compare-at", "YYYY-MM-DD")
    if report.is_on_plimsoll or report.verdict is Verdict.LITTLE_TO_GAIN:
        needless = "There is no need to install it. " if not report.is_on_plimsoll else ""
        return _with_a_week(f"{needless}Run this again when the cluster has changed", "report", context)
    if any(pool.limited_by is ScaleDownLimit.UNKNOWN for pool in report.by_pool) and not report.worthwhile:
        return _with_a_week("Next, get every node scraped, and run this again later", "report", context)
    command = _INSTALL.split()
    for key, value in context.chart_values.items():
        command += ["--set", f"{key}={value}"]
    return Suggestion(
        "Next, push the image (see docs/install.md) and install in observe mode:",
        shlex.join(command),
    )


def _with_a_week(sentence: str, command: str, context: ReportContext, *more: str) -> Suggestion:
    """A step that reads the live cluster, and a week of its history from Prometheus."""
    flags = _without(context.flags, {"--snapshot", "--usage", "--history", *_FOR_ONE_MOMENT})
    if not any(flag.name == "--prometheus-url" for flag in flags):
        sentence += " (with your Prometheus's address)"
        flags.append(GivenFlag("--prometheus-url", "http://localhost:9090"))
    return _step(sentence, command, flags, "--history", "7d", *more)


def _step(sentence: str, command: str, flags: Sequence[GivenFlag], *more: str) -> Suggestion:
    return suggest(sentence, command, _without(flags, _NEVER_REPEATED), *more)


def _without(flags: Sequence[GivenFlag], names: Collection[str]) -> list[GivenFlag]:
    return [flag for flag in flags if flag.name not in names]

"""What a report says of the whole cluster, in sentences. The text and the page both use them."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from extender.commands.report.report import Period, Report
from extender.commands.report.verdict import WORTHWHILE_SHARE, Verdict
from extender.commands.shared import coverage, words
from extender.scheduler.cache.queries.spare import Limit
from extender.scheduler.scoring.policy import Strategy

_INSTALL = (
    "helm install plimsoll charts/plimsoll -n plimsoll --create-namespace "
    "--set image.repository=example.com/plimsoll --set mode=observe"
)


@dataclass(frozen=True)
class ReportContext:
    """This is what is known of how a report was asked for."""

    cluster: str
    at: datetime
    source_flags: list[str]
    """These would make another command read the same cluster."""
    snapshot_flags: list[str]
    prometheus_url: str | None
    chart_values: dict[str, str]
    """These are chart values that would make Plimsoll place pods as the report did."""
    has_short_history: bool


def headline(report: Report) -> str:
    if report.is_on_plimsoll and report.measured:
        return _how_it_is_doing(report)
    if report.verdict is Verdict.CANNOT_TELL:
        unsure = [pool for pool in report.by_pool if pool.verdict is Verdict.CANNOT_TELL]
        if any(pool.limited_by is Limit.UNKNOWN for pool in unsure):
            where = f" of {words.some([pool.name for pool in unsure])}" * (report.pools > 1)
            return f"Plimsoll cannot tell: too much of the use{where} is unknown."
        return "Plimsoll cannot tell: it could not model most of the load."
    hours, gaining = report.hot_node_hours, [p for p in report.by_pool if p.verdict is Verdict.WORTHWHILE]
    if report.verdict is Verdict.LITTLE_TO_GAIN:
        return _little_to_gain(report)
    if (
        hours
        and hours.before >= 1
        and hours.after <= (1 - WORTHWHILE_SHARE) * min(hours.before, hours.replayed or 0)
    ):
        fewer = f"{words.hours(hours.after)} in place of {hours.before:,.0f}"
        return f"Worthwhile: nodes would have run hot for {fewer}."
    if all(Strategy(pool.strategy).frees_nodes for pool in gaining):
        freed = round(sum(pool.empty_nodes.after - pool.empty_nodes.before for pool in gaining))
        return f"Worthwhile: Plimsoll would leave {words.count(freed, 'more node')} empty."
    gains = " and ".join(map(words.noun_of, report.gains_on)) or "the load"
    return f"Worthwhile: Plimsoll would make {gains} markedly more level."


def _little_to_gain(report: Report) -> str:
    hours, resized = report.hot_node_hours, report.rightsizing
    if hours and hours.before >= 1 and (hours.replayed or 0) <= (1 - WORTHWHILE_SHARE) * hours.before:
        ran = f"nodes ran hot for {words.hours(hours.before)}"
        return f"There is little to gain: {ran}, but their pods have since moved."
    if resized and resized.nodes_freed:
        cut, freed = (
            words.count(resized.changed_workloads, "workload"),
            words.count(resized.nodes_freed, "node"),
        )
        return f"There is little to gain from placement alone, but new requests for {cut} would free {freed}."
    return "There is little to gain: Plimsoll would not make this cluster much cooler."


def _how_it_is_doing(report: Report) -> str:
    hours, hot = report.hot_node_hours, round(sum(pool.hot_nodes.before for pool in report.by_pool))
    if hours and hours.before:
        heat = f"nodes ran hot for {words.hours(hours.before)}"
    elif hot:
        heat = f"{words.count(hot, 'node')} {'is' if hot == 1 else 'are'} hot"
    else:
        is_sure = not any(pool.unmeasured_nodes or pool.unknown_node_hours for pool in report.by_pool)
        heat = f"no {'node' if is_sure else 'measured node'} {'ran' if hours else 'is'} hot"
    more = ", and moving some pods would do better" * report.worthwhile
    return f"Plimsoll already places {report.on_plimsoll:.0f}% of the load: {heat}{more}."


def basis(report: Report, context: ReportContext) -> str:
    size = f"{words.count(len(report.nodes), 'node')} and {words.count(report.pods, 'pod')}"
    pools = f", in {report.pools} pools" if report.pools > 1 else ""
    about = (
        f"{context.cluster}, {words.day(report.period.end if report.period else context.at)}: {size}{pools}."
    )
    if period := report.period:
        judged = f"was judged on the {words.span(period.judged_hours)} to {words.day(period.end)}"
        return f"{about} Plimsoll learned from the use since {words.day(period.start)}, and {judged}."
    if not report.measured:
        return f"{about} There are no metrics, so this goes by requests."
    use = "Partly estimated" if coverage.is_low(report.pod_coverage) else "By measured use"
    sampled = f"{use}, at one moment, with a fresh sample of {words.count(report.sampled_nodes, 'node')}."
    return " ".join([about, sampled, *coverage.about_pods(report.pod_coverage)])


def savings(report: Report) -> list[str]:
    """One pool's own sentences have its saving."""
    if not report.monthly_saving or (report.pools == 1 and not report.unpriced_spare_nodes):
        return []
    unpriced = report.unpriced_spare_nodes
    rest = f" That leaves out {words.count(unpriced, 'node')} with no price." * bool(unpriced)
    nodes = words.count(report.spare_nodes, "node")
    return [f"In all, {nodes} could go, saving {report.monthly_saving:,.0f} a month.{rest}"]


def caveats(report: Report, context: ReportContext) -> list[str]:
    if report.period:
        notes = _about_the_history(report.period)
    elif report.measured:
        notes = [
            "This is a best case, planned and judged on one sample. It cannot show how long nodes run hot, "
            "or the busiest hour, so remove no node on its word alone."
        ]
    else:
        notes = ["Requests cannot show which nodes run hot, or whether fewer would bear the real load."]
    return notes + ["There is too little history to replay, so it was not used."] * context.has_short_history


def _about_the_history(period: Period) -> list[str]:
    notes = [
        "What the nodes did was measured. What they would have done is a replay."
        if period.nodes_measured
        else 'This history lacks the nodes\' own use, so "now" is a replay too, and not what happened.',
        f"In a replay, each workload's use, in steps of {period.step_seconds / 60:g} minutes, is played "
        "against today's pods. Plimsoll placed them without seeing the days on which it is judged.",
    ]
    if period.covered_hours < 0.98 * period.asked_hours:
        covered, asked = words.span(period.covered_hours), words.span(period.asked_hours)
        notes.append(f"There is data for only {covered} of the {asked} asked for.")
    if hours := period.unattributed_node_hours:
        notes.append(
            f"For {words.hours(hours, 'node-hour')} there were nodes that have gone, and nothing tells "
            "their pool or their size. They are unattributed, and count for no pool. kube-state-metrics can "
            "tell both."
        )
    if (unmatched := period.unmatched) >= 5:
        notes.append(
            f"Workloads that have no pod today used {unmatched:.0f}% of the CPU. They are left out of "
            "the replay, but no node that they needed is counted as one that could go."
        )
    return notes


def next_steps(report: Report, context: ReportContext) -> list[tuple[str, str]]:
    """Give sentences, each with the command that it leads to."""
    if not any(pool.more_with_requests_near_use for pool in report.by_pool):
        return [_about_placement(report, context)]
    is_in_the_file = report.rightsizing and not (report.rightsizing.estimated or context.prometheus_url)
    sentence = "Requests keep nodes that the load does not need. See which few to cut"
    to_cut = (
        (f"{sentence}:", shlex.join(["plimsoll", "rightsize", *context.snapshot_flags]))
        if is_in_the_file
        else _over_a_week(sentence, "rightsize", context)
    )
    return [*[_about_placement(report, context)] * report.worthwhile, to_cut]


def _about_placement(report: Report, context: ReportContext) -> tuple[str, str]:
    if report.is_on_plimsoll and report.worthwhile:
        flags = context.snapshot_flags or context.source_flags
        return "Next, see which moves would help:", shlex.join(["plimsoll", "rebalance", *flags])
    if not report.period and (context.prometheus_url or not report.measured or not report.worthwhile):
        return _over_a_week("Next, see what a week of real use says", "report", context)
    if report.is_on_plimsoll and not report.comparison:
        sentence = "To measure what it changed, give the day on which it took over"
        return _over_a_week(sentence, "report", context, "--compare-at", "YYYY-MM-DD")
    if report.is_on_plimsoll or report.verdict is Verdict.LITTLE_TO_GAIN:
        needless = "There is no need to install it. " * (not report.is_on_plimsoll)
        return _over_a_week(f"{needless}When the cluster has changed, ask again", "report", context)
    if any(pool.limited_by is Limit.UNKNOWN for pool in report.by_pool) and not report.worthwhile:
        return _over_a_week("Next, see that every node is scraped, and later ask again", "report", context)
    values = (part for key, value in context.chart_values.items() for part in ("--set", f"{key}={value}"))
    return (
        "Next, push the image as docs/install.md says, and install Plimsoll so that it only observes:",
        shlex.join([*_INSTALL.split(), *values]),
    )


def _over_a_week(sentence: str, command: str, context: ReportContext, *more: str) -> tuple[str, str]:
    url = context.prometheus_url
    flags = [
        *context.source_flags,
        "--prometheus-url",
        url or "http://localhost:9090",
        "--history",
        "7d",
        *more,
    ]
    hint = "" if url else " (with your Prometheus's address)"
    return f"{sentence}{hint}:", shlex.join(["plimsoll", command, *flags])

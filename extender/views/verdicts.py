"""What a report says of the whole cluster, in sentences. The text and the page both use them."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from extender.ledger.queries.spare import Limit
from extender.placement.policy import Strategy
from extender.report.report import Period, Report
from extender.report.verdict import WORTHWHILE_SHARE, Verdict
from extender.views import coverage, words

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
        if hours and hours.before >= 1 and (hours.replayed or 0) <= (1 - WORTHWHILE_SHARE) * hours.before:
            ran = f"nodes ran hot for {words.hours(hours.before)}"
            return f"There is little to gain: {ran}, but their pods have since moved."
        return "There is little to gain: Plimsoll would not make this cluster much cooler."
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


def next_step(report: Report, context: ReportContext) -> tuple[str, str]:
    """Give a sentence, and the command that it leads to."""
    url = context.prometheus_url
    a_week = [*context.source_flags, "--prometheus-url", url or "http://localhost:9090", "--history", "7d"]
    hint = "" if url else " (with your Prometheus's address)"

    def command(*parts: str) -> str:
        return shlex.join(["plimsoll", *parts])

    if any(pool.more_with_requests_near_use for pool in report.by_pool):
        sentence = "Requests are what keeps nodes. Next, see which few to cut"
        if report.period and not url:
            return f"{sentence}:", command("rightsize", *context.snapshot_flags)
        return f"{sentence}{hint}:", command("rightsize", *a_week)
    if report.is_on_plimsoll and report.worthwhile:
        return "Next, see which moves would help:", command(
            "rebalance", *context.snapshot_flags, *context.source_flags
        )
    if not report.period and (url or not report.measured or not report.worthwhile):
        return f"Next, see what a week of real use says{hint}:", command("report", *a_week)
    if report.is_on_plimsoll:
        sentence = f"To measure what it changed, give the day on which it took over{hint}:"
        return sentence, command("report", *a_week, "--compare-at", "YYYY-MM-DD")
    if report.verdict is Verdict.LITTLE_TO_GAIN:
        return f"There is no need to install it. When the cluster has changed, ask again{hint}:", command(
            "report", *a_week
        )
    if any(pool.limited_by is Limit.UNKNOWN for pool in report.by_pool) and not report.worthwhile:
        return (
            f"Next, see that every node is scraped, and ask again when there is more history{hint}:",
            command("report", *a_week),
        )
    values = (part for key, value in context.chart_values.items() for part in ("--set", f"{key}={value}"))
    return (
        "Next, push the image as docs/install.md says, and install Plimsoll so that it only observes:",
        shlex.join([*_INSTALL.split(), *values]),
    )

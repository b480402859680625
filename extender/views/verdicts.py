"""What a report says, in sentences for someone outside the team. The text and the page both use them."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from extender.ledger.queries.spare import Limit
from extender.placement.policy import Strategy
from extender.report.report import Report
from extender.report.verdict import WORTHWHILE_SHARE, PoolReport, Verdict
from extender.views import coverage, keepers, words

_INSTALL = (
    "helm install plimsoll charts/plimsoll -n plimsoll --create-namespace "
    "--set image.repository=example.com/plimsoll --set mode=observe"
)
_NAMED = 50
_LIMITS = {
    Limit.REQUESTS: "the pods' requests would no longer fit",
    Limit.USAGE: "the rest would then run too hot",
    Limit.CONSTRAINTS: "some pods or nodes must stay where they are",
    Limit.LAST_NODE: "each zone keeps a node, and room for its replicas",
}
_STRATEGIES = {
    Strategy.LEVEL: "level",
    Strategy.SHRINK: "shrink if an autoscaler may remove its nodes, and otherwise level",
    Strategy.PACK: "pack, which keeps whole nodes of devices free",
}


@dataclass(frozen=True)
class ReportContext:
    """This is what is known of how a report was asked for."""

    cluster: str
    at: datetime
    source_flags: list[str]
    """These would make another command read the same cluster."""
    prometheus_url: str | None
    chart_values: dict[str, str]
    """These are chart values that would make Plimsoll place pods as the report did."""
    has_short_history: bool


def headline(report: Report) -> str:
    if report.verdict is Verdict.CANNOT_TELL:
        return "Plimsoll cannot tell: it could not model most of the load."
    if report.verdict is Verdict.LITTLE_TO_GAIN:
        return "There is little to gain: Plimsoll would not make this cluster much cooler."
    hours, gaining = report.hot_node_hours, [p for p in report.by_pool if p.verdict is Verdict.WORTHWHILE]
    if hours and hours.after <= (1 - WORTHWHILE_SHARE) * hours.before and hours.before >= 1:
        return (
            f"Worthwhile: nodes would have run hot for {_hours(hours.after)} in place of {hours.before:,.0f}."
        )
    if all(Strategy(pool.strategy).frees_nodes for pool in gaining):
        freed = round(sum(pool.empty_nodes.after - pool.empty_nodes.before for pool in gaining))
        return f"Worthwhile: Plimsoll would leave {words.count(freed, 'more node')} empty."
    gains = " and ".join("CPU" if name == "cpu" else name for name in report.gains_on) or "the load"
    return f"Worthwhile: Plimsoll would make {gains} markedly more level."


def basis(report: Report, context: ReportContext) -> str:
    size = f"{words.count(len(report.nodes), 'node')} and {words.count(report.pods, 'pod')}"
    pools = f", in {report.pools} pools" if report.pools > 1 else ""
    about = f"{context.cluster}, {_day(report.period.end if report.period else context.at)}: {size}{pools}."
    if period := report.period:
        judged = f"was judged on the {words.span(period.judged_hours)} to {_day(period.end)}"
        return f"{about} Plimsoll learned from the use since {_day(period.start)}, and {judged}."
    if not report.measured:
        return f"{about} There are no metrics, so this goes by requests."
    use = "Partly estimated" if coverage.is_low(report.pod_coverage) else "By measured use"
    sampled = f"{use}, at one moment, with a fresh sample of {words.count(report.sampled_nodes, 'node')}."
    return " ".join([about, sampled, *coverage.about_pods(report.pod_coverage)])


def title_of(pool: PoolReport, report: Report) -> str:
    name = "The cluster" if report.pools == 1 and pool.name == "unlabelled" else f"Pool {pool.name}"
    return f"{name}, {words.count(pool.nodes, 'node')}: {pool.verdict}"


def about_pool(pool: PoolReport, report: Report) -> list[str]:
    parts = _heat(pool, report), _nodes(pool, report), keepers.sentences(pool.kept_by), _advice(pool)
    return [" ".join(each) for each in parts if each]


def _heat(pool: PoolReport, report: Report) -> list[str]:
    hours, hot, over = pool.hot_node_hours, pool.hot_nodes, f"over {report.ceiling:g}%"
    peaks = f"{pool.peak.before:.0f}% now, and {pool.peak.after:.0f}% with Plimsoll"
    if hours and (hours.before or hours.after):
        now = f"As the pods are placed now, its nodes run hot ({over}) for {_hours(hours.before)} in all."
        said = [now, f"With Plimsoll that would be {_hours(hours.after)}.", f"The peak is {peaks}."]
    elif hours:
        said = [f"No node runs hot ({over}), now or with Plimsoll.", f"The peak is {peaks}."]
    elif report.measured:
        said = [
            f"Hot nodes ({over}): {hot.before:g} now, and {hot.after:g} with Plimsoll.",
            f"The hottest is at {peaks}.",
        ]
    else:
        said = [f"The fullest node has requests of {peaks}."]
    if Strategy(pool.strategy).frees_nodes:
        empty = f"With {pool.strategy}, {words.count(round(pool.empty_nodes.after), 'node')} would be empty"
        cost = ", and the cost is that heat" if pool.peak.after >= pool.peak.before + 5 else ""
        said.append(f"{empty} ({pool.empty_nodes.before:g} now){cost}.")
    elif pool.verdict is Verdict.LITTLE_TO_GAIN and report.measured and hot.after >= pool.nodes / 5:
        said.append("It is too hot for placement alone to cool, and needs more nodes or larger requests.")
    if pool.modelled < 50:
        said.append(f"Only {pool.modelled:.0f}% of its load could be modelled.")
    return said


def _nodes(pool: PoolReport, report: Report) -> list[str]:
    limit = _LIMITS[pool.limited_by]
    if pool.limited_by is Limit.USAGE and not report.measured:
        limit = "the pods' requests would pass the ceiling"
    if pool.limited_by is Limit.REQUESTS and report.period:
        limit = "the pods' requests would leave too little room"
    if pool.spare_nodes:
        saving = f", saving {pool.monthly_saving:,.0f} a month" if pool.monthly_saving is not None else ""
        named = words.some(pool.spare_node_names, _NAMED)
        said = [f"{words.count(pool.spare_nodes, 'node')} could go{saving}: {named}."]
        if report.measured:
            said.append(_heat_without(pool, report))
        said.append(f"No more could go, since {limit}.")
        if pool.limited_by is Limit.REQUESTS:
            said.append(f"Any scheduler could free {'these nodes' if pool.spare_nodes > 1 else 'that node'}.")
    else:
        said = [f"No node could go, since {limit}."]
    if names := list(pool.unconfirmed):
        said.append(
            f"By the pool's totals at this moment, {words.some(names)} would be spare too, "
            "but that did not hold when the pods were placed."
        )
    if more := pool.more_with_requests_near_use:
        said += [
            f"With requests near use, {more:,} more could.",
            f"These matter most: {', '.join(pool.oversized)}.",
        ]
    return said


def _heat_without(pool: PoolReport, report: Report) -> str:
    heat = pool.without_spare_nodes
    if heat.peak <= report.ceiling:
        return f"The rest would stay cool, and peak at about {heat.peak:.0f}%."
    hours = f", and run hot for {_hours(heat.hot_node_hours)}" if heat.hot_node_hours else ""
    return f"The price is heat: the rest would peak at about {heat.peak:.0f}%{hours}."


def _advice(pool: PoolReport) -> list[str]:
    said = [f"The strategy to use is {_STRATEGIES[Strategy(pool.recommended_strategy)]}."]
    if pool.peers:
        said.append(f"It is judged together with {words.some(pool.peers)}, since pods may move between them.")
    return said


def caveats(report: Report, context: ReportContext) -> list[str]:
    notes, period = [], report.period
    if period:
        notes.append(
            f"Each workload's use, in steps of {period.step_seconds / 60:g} minutes, is played against "
            "today's pods where they are, and where Plimsoll would put them. It placed them without seeing "
            "the days on which it is judged."
        )
        if period.covered_hours < 0.98 * period.asked_hours:
            covered, asked = words.span(period.covered_hours), words.span(period.asked_hours)
            notes.append(f"There is data for only {covered} of the {asked} asked for.")
        if (unmatched := period.unmatched) >= 5:
            notes.append(
                f"Workloads that have no pod today used {unmatched:.0f}% of the CPU. They are left out of "
                "both placements, but no node that they needed is counted as one that could go."
            )
    elif report.measured:
        notes.append(
            "This is a best case, planned and judged on one sample. It cannot show how long nodes run hot, "
            "or the busiest hour, so remove no node on its word alone."
        )
    else:
        notes.append("Requests cannot show which nodes run hot, or whether fewer would bear the real load.")
    if context.has_short_history:
        notes.append("There is too little history to replay, so it was not used.")
    return notes


def next_step(report: Report, context: ReportContext) -> tuple[str, str]:
    """Give a sentence, and the command that it leads to."""
    url = context.prometheus_url
    with_history = shlex.join(
        [
            "plimsoll",
            "report",
            *context.source_flags,
            "--prometheus-url",
            url or "http://localhost:9090",
            "--history",
            "7d",
        ]
    )
    hint = "" if url else " (with your Prometheus's address)"
    install = shlex.join(
        [
            *_INSTALL.split(),
            *(part for k, v in context.chart_values.items() for part in ("--set", f"{k}={v}")),
        ]
    )
    if not report.period and (url or not report.measured or report.verdict is not Verdict.WORTHWHILE):
        return f"Next, see what a week of real use says{hint}:", with_history
    if report.verdict is Verdict.LITTLE_TO_GAIN:
        return f"There is no need to install it. When the cluster has changed, ask again{hint}:", with_history
    return (
        "Next, push the image as docs/install.md says, and install Plimsoll so that it only observes:",
        install,
    )


def _hours(hours: float) -> str:
    return (
        f"{hours:,.0f} hours"
        if hours >= 10
        else f"{round(hours, 1):g} hour{'' if round(hours, 1) == 1 else 's'}"
    )


def _day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"

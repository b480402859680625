"""What a report says of one pool, in sentences for someone outside the team."""

from extender.commands.report.pool_report import PoolReport, Verdict
from extender.commands.report.report import Report
from extender.commands.rightsize.output.section import short_name
from extender.commands.shared import blocker_messages, words
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.strategy import Strategy
from extender.simulation.backtest.utilization import BeforeAndAfter, RemainingUtilization

_MAX_NAMED_NODES = 50
_LIMITS = {
    ScaleDownLimit.REQUESTS: "the pods' requests would no longer fit",
    ScaleDownLimit.USAGE: "the rest would then run too hot",
    ScaleDownLimit.CONSTRAINTS: "some pods or nodes must stay where they are",
    ScaleDownLimit.LAST_NODE: "each zone keeps a node, and room for its replicas",
    ScaleDownLimit.UNKNOWN: "too much of the use is unknown",
}
_STRATEGIES = {
    Strategy.LEVEL: "level",
    Strategy.SHRINK: "shrink if an autoscaler may remove its nodes, and otherwise level",
    Strategy.PACK: "pack, which keeps whole nodes of devices free",
}


def title_of(pool: PoolReport, report: Report) -> str:
    name = "The cluster" if report.pools == 1 and pool.name == "unlabelled" else f"Pool {pool.name}"
    return f"{name}, {words.count(pool.nodes, 'node')}: {pool.verdict}"


def about_pool(pool: PoolReport, report: Report) -> list[str]:
    """The paragraphs about a pool: its utilization, its spare nodes, what blocks scale-down, and its
    strategy.
    """
    utilization = [*_hot_nodes(pool, report), *_missing_samples(pool), *_remarks(pool, report)]
    paragraphs = (
        utilization,
        _spare_nodes(pool, report),
        blocker_messages.sentences(pool.kept_by),
        _strategy_advice(pool),
    )
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def after_title(report: Report) -> str:
    """The label of the simulated placement."""
    return "after a rollout" if report.is_on_plimsoll else "with Plimsoll"


def _hot_nodes(pool: PoolReport, report: Report) -> list[str]:
    hot, over, after = pool.hot_nodes, f"over {report.ceiling:g}%", after_title(report)
    peaks = f"{pool.peak.before:.0f}% now, and {pool.peak.after:.0f}% {after}"
    if pool.measured_nodes == 0 and report.measured:
        return ["None of its nodes is measured, so it is not known whether they run hot."]
    if (hours := pool.hot_node_hours) and report.period and report.period.nodes_measured:
        return _measured_hot_nodes(pool, hours, over, after)
    if hours and (hours.before or hours.after):
        now = f"Replayed as its pods are now, its nodes run hot ({over}) for {words.hours(hours.before)}."
        return [now, f"That would be {words.hours(hours.after)} {after}.", f"The peak is {peaks}."]
    if hours:
        return [f"In the replay no node runs hot ({over}), now or {after}.", f"The peak is {peaks}."]
    if report.measured:
        return [
            f"Hot nodes ({over}): {hot.before:g} now, and {hot.after:g} {after}.",
            f"The hottest is at {peaks}.",
        ]
    return [f"The fullest node has requests of {peaks}."]


def _measured_hot_nodes(pool: PoolReport, hours: BeforeAndAfter, over: str, after: str) -> list[str]:
    peak = f"peaked at {pool.peak.before:.0f}%"
    if hours.before:
        sentences = [f"Its nodes ran hot ({over}) for {words.hours(hours.before)} in all, and {peak}."]
    elif pool.unknown_node_hours:
        sentences = [f"In the hours that are known, its nodes stayed under the ceiling, and {peak}."]
    else:
        sentences = [f"No node ran hot ({over}), and the hottest {peak}."]
    would = f"{words.hours(hours.after)}, and a peak of" if hours.before or hours.after else "a peak of"
    sentences.append(f"{after[0].upper()}{after[1:]} that would have been {would} {pool.peak.after:.0f}%.")
    replayed = hours.replayed or 0
    if abs(replayed - hours.before) > max(1, hours.before / 3):
        sentences.append(
            f"The pods have moved or changed since: where they are today, the same use would "
            f"make nodes hot for {words.hours(replayed)}."
        )
    return sentences


def _missing_samples(pool: PoolReport) -> list[str]:
    names = words.list_names(pool.unmeasured_nodes) or "nodes that have gone"
    if pool.unknown_node_hours:
        return [f"The use of {words.hours(pool.unknown_node_hours, 'node-hour')} is unknown, on {names}."]
    return [f"There is no sample of {names}."] if pool.unmeasured_nodes and pool.measured_nodes else []


def _remarks(pool: PoolReport, report: Report) -> list[str]:
    sentences, is_hotter = [], pool.peak.after >= pool.peak.before + 5
    is_little = pool.verdict is Verdict.LITTLE_TO_GAIN and report.measured
    if Strategy(pool.strategy).frees_nodes:
        empty = f"With {pool.strategy}, {words.count(round(pool.empty_nodes.after), 'node')} would be empty"
        cost = ", at the cost of that higher peak" if is_hotter else ""
        sentences.append(f"{empty} ({pool.empty_nodes.before:g} now){cost}.")
    elif is_little and is_hotter and pool.peak.after > report.ceiling:
        sentences.append(
            "Placing its pods anew would make it hotter, as happens where replicas differ widely in use."
        )
    elif is_little and pool.hot_nodes.after >= pool.nodes / 5:
        sentences.append(
            "It is too hot for placement alone to cool, and needs more nodes or larger requests."
        )
    if pool.modelled < 50 and (pool.measured_nodes or not report.measured):
        sentences.append(f"Only {pool.modelled:.0f}% of its load could be modelled.")
    return sentences


def _spare_nodes(pool: PoolReport, report: Report) -> list[str]:
    limit = _LIMITS[pool.limited_by]
    if pool.limited_by is ScaleDownLimit.USAGE and not report.measured:
        limit = "the pods' requests would pass the ceiling"
    if pool.limited_by is ScaleDownLimit.REQUESTS and report.period:
        limit = "the pods' requests would leave too little room"
    if pool.spare_nodes:
        saving = f", saving {pool.monthly_saving:,.0f} a month" if pool.monthly_saving else ""
        named = words.list_names(pool.spare_node_names, _MAX_NAMED_NODES)
        sentences = [f"{words.count(pool.spare_nodes, 'node')} could go{saving}: {named}."]
        if report.measured:
            sentences.append(_remaining_nodes(pool.without_spare_nodes, report.ceiling))
        if pool.is_autoscaled:
            sentences.append("That counts on its autoscaler to add nodes for the busier hours, as it has.")
        sentences.append(f"No more could go, since {limit}.")
        if pool.limited_by is ScaleDownLimit.REQUESTS:
            sentences.append(
                f"Any scheduler could free {'these nodes' if pool.spare_nodes > 1 else 'that node'}."
            )
    elif pool.limited_by is ScaleDownLimit.UNKNOWN:
        return [f"No node is counted as spare, since {limit}."]
    else:
        sentences = [f"No node could go, since {limit}."]
    if names := list(pool.unconfirmed):
        sentences.append(
            f"By the pool's totals at this moment, {words.list_names(names)} would be spare too, "
            "but that did not hold when the pods were placed."
        )
    if more := pool.more_with_requests_near_use:
        sentences += [
            f"With requests near use, {more:,} more could.",
            f"These matter most: {', '.join(map(short_name, pool.oversized))}.",
        ]
    return sentences


def _remaining_nodes(remaining: RemainingUtilization, ceiling: float) -> str:
    peak = f"peak {words.between(remaining.peak_range)}"
    if remaining.peak_range.high <= ceiling:
        return f"The rest would stay cool, and {peak}."
    if remaining.hot_node_hours:
        hours = words.hours(remaining.hot_node_hours)
        return f"The rest would {peak}, and run hot for about {hours}."
    return f"The rest could run hot: they would {peak}."


def _strategy_advice(pool: PoolReport) -> list[str]:
    sentences = [f"The strategy to use is {_STRATEGIES[Strategy(pool.recommended_strategy)]}."]
    if pool.peers:
        sentences.append(
            f"It is judged together with {words.list_names(pool.peers)}, since pods may move between them."
        )
    return sentences

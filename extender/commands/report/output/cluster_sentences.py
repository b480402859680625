"""What a report says of the whole cluster, in sentences. The text and the page both use them."""

from extender.commands.report.output.context import ReportContext
from extender.commands.report.pool_report import WORTHWHILE_SHARE, Verdict
from extender.commands.report.report import BacktestPeriod, Report
from extender.commands.rightsize.output.summary import saved_percent
from extender.commands.shared import coverage, words
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.strategy import Strategy


def headline(report: Report) -> str:
    if report.is_on_plimsoll and report.measured:
        return _headline_when_installed(report)
    if report.verdict is Verdict.CANNOT_TELL:
        unsure = [pool for pool in report.by_pool if pool.verdict is Verdict.CANNOT_TELL]
        if any(pool.limited_by is ScaleDownLimit.UNKNOWN for pool in unsure):
            where = f" of {words.list_names([pool.name for pool in unsure])}" if report.pools > 1 else ""
            return f"Plimsoll cannot tell: too much of the use{where} is unknown."
        return "Plimsoll cannot tell: it could not model most of the load."
    hours, gaining = (
        report.hot_node_hours,
        [pool for pool in report.by_pool if pool.verdict is Verdict.WORTHWHILE],
    )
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
        saving = f"new requests would cut the bill by {saved_percent(resized)}%"
        return f"There is little to gain from placement alone, but {saving}."
    return "There is little to gain: Plimsoll would not make this cluster much cooler."


def _headline_when_installed(report: Report) -> str:
    hours, hot = report.hot_node_hours, round(sum(pool.hot_nodes.before for pool in report.by_pool))
    if hours and hours.before:
        state = f"nodes ran hot for {words.hours(hours.before)}"
    elif hot:
        state = f"{words.count(hot, 'node')} {'is' if hot == 1 else 'are'} hot"
    else:
        is_sure = not any(pool.unmeasured_nodes or pool.unknown_node_hours for pool in report.by_pool)
        state = f"no {'node' if is_sure else 'measured node'} {'ran' if hours else 'is'} hot"
    more = ", and moving some pods would do better" if report.worthwhile else ""
    return f"Plimsoll already places {report.on_plimsoll:.0f}% of the load: {state}{more}."


def basis(report: Report, context: ReportContext) -> str:
    """What the report is based on: the cluster, its size, and the data."""
    size = f"{words.count(len(report.nodes), 'node')} and {words.count(report.pods, 'pod')}"
    pools = f", in {report.pools} pools" if report.pools > 1 else ""
    about = (
        f"{context.cluster}, {words.day(report.period.end if report.period else context.at)}: {size}{pools}."
    )
    if period := report.period:
        judged = f"was judged on the {words.hours_or_days(period.judged_hours)} to {words.day(period.end)}"
        return f"{about} Plimsoll learned from the use since {words.day(period.start)}, and {judged}."
    if not report.measured:
        return f"{about} There are no metrics, so this goes by requests."
    use = "Partly estimated" if coverage.is_low(report.pod_coverage) else "By measured use"
    sampled = f"{use}, at one moment, with a fresh sample of {words.count(report.sampled_nodes, 'node')}."
    return " ".join([about, sampled, *coverage.about_pods(report.pod_coverage)])


def savings(report: Report) -> list[str]:
    """The total saving. Empty if it would repeat the only pool's own sentence."""
    if not report.monthly_saving or (report.pools == 1 and not report.unpriced_spare_nodes):
        return []
    unpriced = report.unpriced_spare_nodes
    rest = f" That leaves out {words.count(unpriced, 'node')} with no price." if unpriced else ""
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
    if report.rightsizing_error:
        notes.append(f"There is no advice on requests: {report.rightsizing_error}")
    if context.has_short_history:
        notes.append("There is too little history to replay, so it was not used.")
    return notes


def _about_the_history(period: BacktestPeriod) -> list[str]:
    notes = [
        "What the nodes did was measured. What they would have done is a replay."
        if period.nodes_measured
        else 'This history lacks the nodes\' own use, so "now" is a replay too, and not what happened.',
        f"In a replay, each workload's use, in steps of {period.step_seconds / 60:g} minutes, is played "
        "against today's pods. Plimsoll placed them without seeing the days on which it is judged.",
    ]
    if period.covered_hours < 0.98 * period.asked_hours:
        covered, asked = words.hours_or_days(period.covered_hours), words.hours_or_days(period.asked_hours)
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

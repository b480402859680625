"""What a report says of the whole cluster: the headline, the bill, and the limits of its data."""

from collections.abc import Iterator
from dataclasses import replace

from extender.commands.report.output.context import ReportContext
from extender.commands.report.pool_report import WORTHWHILE_SHARE, Verdict
from extender.commands.report.report import BacktestPeriod, Report
from extender.commands.rightsize.output import summary as rightsize_summary
from extender.commands.rightsize.output.section import Section, money, number_of_nodes
from extender.commands.rightsize.results import Rightsizing
from extender.commands.shared import coverage, words
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.strategy import Strategy


def headline(report: Report) -> str:
    if report.is_on_plimsoll and report.measured:
        return _when_installed(report)
    if report.verdict is Verdict.CANNOT_TELL:
        return f"Cannot tell: {_why_unsure(report)}."
    if report.verdict is Verdict.LITTLE_TO_GAIN:
        return _little_to_gain(report)
    return f"Worthwhile: Plimsoll would {_gain(report)}."


def _why_unsure(report: Report) -> str:
    unsure = [pool for pool in report.by_pool if pool.verdict is Verdict.CANNOT_TELL]
    where = f" in {words.list_names([pool.name for pool in unsure])}" if report.pools > 1 else ""
    if any(pool.limited_by is ScaleDownLimit.UNKNOWN for pool in unsure):
        return f"too many metrics are missing{where}"
    return f"most of the load{where} could not be simulated"


def _gain(report: Report) -> str:
    hours = report.hot_node_hours
    if (
        hours
        and hours.before >= 1
        and hours.after <= (1 - WORTHWHILE_SHARE) * min(hours.before, hours.replayed or 0)
    ):
        return f"cut hot node-hours from {words.rounded(hours.before)} to {words.rounded(hours.after)}"
    gaining = [pool for pool in report.by_pool if pool.verdict is Verdict.WORTHWHILE]
    if all(Strategy(pool.strategy).frees_nodes for pool in gaining):
        freed = round(sum(pool.empty_nodes.after - pool.empty_nodes.before for pool in gaining))
        return f"leave {words.count(freed, 'more node')} empty"
    resources = " and ".join(map(words.noun_of, report.gains_on)) or "the load"
    return f"spread {resources} much more evenly"


def _little_to_gain(report: Report) -> str:
    hours, resized = report.hot_node_hours, report.rightsizing
    if hours and hours.before >= 1 and (hours.replayed or 0) <= (1 - WORTHWHILE_SHARE) * hours.before:
        hot = words.hours(hours.before, "hot node-hour")
        return f"Little to gain: there were {hot}, but the pods have since moved."
    if resized and resized.nodes_freed:
        freed = words.count(resized.nodes_freed, "node")
        return f"Little to gain from placement, but new requests could free {freed}."
    return "Little to gain: Plimsoll would not make this cluster much cooler."


def _when_installed(report: Report) -> str:
    hours, hot = report.hot_node_hours, round(sum(pool.hot_nodes.before for pool in report.by_pool))
    if hours and hours.before:
        state = f"nodes ran hot for {words.hours(hours.before, 'node-hour')}"
    elif hot:
        state = f"{words.count(hot, 'node')} {'is' if hot == 1 else 'are'} hot"
    else:
        is_sure = not any(pool.unmeasured_nodes or pool.unknown_node_hours for pool in report.by_pool)
        state = f"no {'node' if is_sure else 'measured node'} {'ran' if hours else 'is'} hot"
    more = ". Moving pods would help" if report.worthwhile else ""
    return f"Plimsoll places {report.on_plimsoll:.0f}% of the load, and {state}{more}."


def basis(report: Report, context: ReportContext) -> str:
    """The cluster, its size, and the data that the report goes by."""
    if period := report.period:
        data = f"judged on the last {words.hours_or_days(period.judged_hours)}"
    elif not report.measured:
        data = "by requests, as there are no metrics"
    elif coverage.is_low(report.pod_coverage):
        data = "by partly estimated use"
    else:
        data = "by measured use at one moment"
    size = f"{words.count(len(report.nodes), 'node')}, {words.count(report.pods, 'pod')}"
    return f"{context.cluster}, {words.day(period.end if period else context.at)}: {size}, {data}."


def firm_advice(report: Report) -> Rightsizing | None:
    """The advice on requests, unless it is only an estimate from the use of whole pods."""
    return report.rightsizing if report.rightsizing and not report.rightsizing.estimated else None


def bill(report: Report, context: ReportContext) -> Iterator[str]:
    """What the nodes cost, and what removing spare nodes and changing requests would save."""
    if context.monthly_cost is not None:
        unpriced = (
            f", without {words.count(context.unpriced_nodes, 'unpriced node')}"
            if context.unpriced_nodes
            else ""
        )
        saving = ""
        if report.monthly_saving:
            priced = words.count(report.spare_nodes - report.unpriced_spare_nodes, "spare node")
            saving = f" Removing {priced} would save {money(report.monthly_saving)}."
        yield f"Today's nodes cost {money(context.monthly_cost)} a month{unpriced}.{saving}"
    if advice := firm_advice(report):
        yield rightsize_summary.headline(advice)


def bill_tables(report: Report) -> list[Section]:
    """The whole bill, if there are several pools, and then each pool's."""
    if not (advice := firm_advice(report)):
        return []
    return [total_bill(advice), bill_by_pool(advice)] if report.pools > 1 else [bill_by_pool(advice)]


def bill_by_pool(advice: Rightsizing) -> Section:
    costs = rightsize_summary.costs(advice)
    return replace(
        costs, title="The bill, by pool", notes=[*rightsize_summary.subheadings(advice), *costs.notes]
    )


def total_bill(advice: Rightsizing) -> Section:
    cases = {
        "Now": advice.now,
        "What today's requests need": advice.before,
        "With the new requests": advice.after,
        "And on the recommended node shapes": advice.on_node_shapes,
    }
    has_prices = advice.now.monthly_cost is not None
    rows = [
        [
            name,
            number_of_nodes(case.nodes),
            *([money(case.monthly_cost)] if has_prices else []),
            f"{case.cost_ratio:.0%}",
        ]
        for name, case in cases.items()
        if case
    ]
    columns = ["The total bill", "Nodes", *(["A month"] if has_prices else []), "Bill"]
    return Section("", columns, rows, name_columns=1)


def caveats(report: Report, context: ReportContext) -> Iterator[str]:
    if report.period:
        yield from _about_the_history(report.period)
    elif report.measured:
        yield from coverage.about_pods(report.pod_coverage)
        yield "One sample is a best case. Check a week of history before you remove a node."
    else:
        yield "Requests cannot show which nodes run hot, or whether fewer would bear the load."
    if context.has_short_history:
        yield "There is too little history to replay, so it was not used."
    if report.rightsizing_error:
        yield f"There is no advice on requests: {report.rightsizing_error}"


def _about_the_history(period: BacktestPeriod) -> Iterator[str]:
    if not period.nodes_measured:
        yield 'The history has no node metrics, so "as placed now" is simulated too.'
    if period.covered_hours < 0.98 * period.asked_hours:
        covered, asked = words.hours_or_days(period.covered_hours), words.hours_or_days(period.asked_hours)
        yield f"There is data for only {covered} of the {asked} asked for."
    if hours := period.unattributed_node_hours:
        yield (
            f"Deleted nodes of unknown pool or size ({words.hours(hours, 'node-hour')}) count for no pool. "
            "kube-state-metrics can tell both."
        )
    if period.unmatched >= 5:
        yield (
            f"Workloads with no pod today used {period.unmatched:.0f}% of the CPU. They are not replayed, "
            "but the nodes that they needed do not count as spare."
        )

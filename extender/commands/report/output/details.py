"""The tables that `--verbose` adds, and that end the page."""

from collections.abc import Iterator

from extender.commands.report.output import pools
from extender.commands.report.pool_report import PoolReport
from extender.commands.report.report import Report
from extender.commands.report.request_gaps import RequestedAndUsed
from extender.commands.rightsize.output.section import Section, money, pool_name, short_name
from extender.commands.rightsize.output.summary import LIMITS
from extender.commands.shared import blocker_messages, words
from extender.commands.shared.words import RESOURCES
from extender.scheduler.cache.queries.spare import ScaleDownLimit

_MAX_NAMED_NODES = 50


def sections(report: Report, limit: int) -> list[Section]:
    """Those that have something to say. `limit` caps the nodes and workloads listed, unless it is 0."""
    blockers = {node: blocker for pool in report.by_pool for node, blocker in pool.kept_by.items()}
    every = [
        _spare_nodes(report),
        Section("What blocks scale-down", notes=blocker_messages.sentences(blockers)),
        _not_simulated(report, limit),
        _nodes(report, limit),
        _spread(report),
        _workloads(report),
        Section("How this was simulated", notes=list(_method(report))),
    ]
    return [section for section in every if section.rows or section.notes]


def _spare_nodes(report: Report) -> Section:
    rows = [
        ["" if position else pools.name_of(pool, report), label, value]
        for pool in report.by_pool
        for position, (label, value) in enumerate(_about_spare_nodes(pool, report))
    ]
    return Section("Spare nodes", ["Pool", "", ""], rows, name_columns=3)


def _about_spare_nodes(pool: PoolReport, report: Report) -> Iterator[tuple[str, str]]:
    yield "can be removed", words.list_names(pool.spare_node_names, _MAX_NAMED_NODES) or "none"
    if pool.monthly_saving:
        yield "saving a month", money(pool.monthly_saving)
    if pool.spare_nodes and report.measured:
        remaining = pool.without_spare_nodes
        hot = (
            f", hot for {words.hours(remaining.hot_node_hours, 'node-hour')}"
            if remaining.hot_node_hours
            else ""
        )
        yield "peak without them", words.between(remaining.peak_range) + hot
    yield "why no more" if pool.spare_nodes else "why", _limit(pool, report)
    if pool.unconfirmed:
        yield (
            "spare only by totals",
            f"{words.list_names(list(pool.unconfirmed))} (removal failed in simulation)",
        )
    if more := pool.more_with_requests_near_use:
        yield "with new requests", f"{more:,} more; start with {', '.join(map(short_name, pool.oversized))}"
    if pool.peers:
        yield "shares pods with", words.list_names(pool.peers)


def _limit(pool: PoolReport, report: Report) -> str:
    if pool.limited_by is ScaleDownLimit.USAGE and not report.measured:
        return "requests would pass the ceiling"
    if pool.limited_by is ScaleDownLimit.REQUESTS:
        return (
            "requests need the other nodes, under any scheduler"
            if pool.spare_nodes
            else "requests need every node"
        )
    return LIMITS[pool.limited_by]


def _not_simulated(report: Report, limit: int) -> Section:
    rows = [
        [short_name(entry.workload), f"{entry.pods:,}", f"{entry.cpu:.0f}%", entry.reason]
        for entry in report.unmodelled[: limit or None]
    ]
    return Section(
        _title("Pods that the simulation left in place", len(rows), len(report.unmodelled)),
        ["Workload", "Pods", "Of all CPU", "Reason"],
        rows,
        name_columns=1,
        ends_in_text=True,
    )


def _nodes(report: Report, limit: int) -> Section:
    rows = [
        [
            node.name,
            pool_name(node.pool, report.pools),
            pools.percent_change(node.cpu.before, node.cpu.after),
            pools.percent_change(node.memory.before, node.memory.after),
        ]
        for node in report.nodes[: limit or None]
    ]
    basis = "mean use" if report.period else "use" if report.measured else "requests"
    title = _title(
        f"Nodes by {basis}, as placed now -> {pools.after_title(report)}", len(rows), len(report.nodes)
    )
    return Section(title, ["Node", "Pool", *RESOURCES.values()], rows)


def _title(title: str, shown: int, total: int) -> str:
    return f"{title} (top {shown:,} of {total:,})" if shown < total else title


def _spread(report: Report) -> Section:
    rows = []
    for resource, title in RESOURCES.items():
        old, new = getattr(report.before, resource), getattr(report.after, resource)
        rows.append([title, pools.percent_change(old.max, new.max), f"{old.sd:.1f} -> {new.sd:.1f}"])
    return Section(
        f"Balance between nodes, as placed now -> {pools.after_title(report)}",
        ["", "Hottest node", "Standard deviation"],
        rows,
        name_columns=1,
    )


def _workloads(report: Report) -> Section:
    rows = [
        [
            short_name(workload.name),
            *(_used_of_requested(name, getattr(workload, name)) for name in RESOURCES),
        ]
        for workload in report.workloads
    ]
    columns = ["Workload", "CPU used", "Memory used"]
    return Section("Workloads furthest from their requests", columns, rows, name_columns=1)


def _used_of_requested(resource: str, amounts: RequestedAndUsed) -> str:
    used, requested = (words.plain_amount(resource, amount) for amount in (amounts.used, amounts.requested))
    return f"{used.removesuffix(' cores')} of {requested}"


def _method(report: Report) -> Iterator[str]:
    if period := report.period:
        yield (
            f"Plimsoll placed today's pods by their use from {words.day(period.start)} to "
            f"{words.day(period.judged_from)}. The next {words.hours_or_days(period.judged_hours)} were then "
            f"replayed on that placement, in steps of {period.step_seconds / 60:g} minutes. A replay shows "
            "demand, which can pass 100%."
        )

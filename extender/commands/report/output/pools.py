"""The table with a row for each pool, and the notes without which it would mislead."""

from collections import defaultdict
from collections.abc import Iterator

from extender.commands.report.pool_report import PoolReport, Verdict
from extender.commands.report.report import Report
from extender.commands.rightsize.output.section import Section, pool_name
from extender.commands.shared import words
from extender.scheduler.strategy import Strategy

_MARKEDLY_HOTTER_POINTS = 5
_STRATEGY_ADVICE = {
    Strategy.LEVEL: "use the level strategy",
    Strategy.SHRINK: "use the shrink strategy if an autoscaler may remove nodes",
    Strategy.PACK: "use the pack strategy, which keeps whole nodes of devices free",
}


def table(report: Report) -> Section:
    columns = ["Pool", "Verdict", "Nodes", "Spare"]
    if report.measured:
        columns += ["Hot node-hours" if report.period else "Hot nodes", "Hottest node"]
    else:
        columns += ["Most requested node"]
    rows = [
        [
            name_of(pool, report),
            pool.verdict.value,
            f"{pool.nodes:,}",
            f"{pool.spare_nodes:,}",
            *_heat(pool, report),
        ]
        for pool in report.by_pool
    ]
    return Section("", columns, rows, notes=[*_legend(report), *_notes(report)])


def name_of(pool: PoolReport, report: Report) -> str:
    return pool_name(pool.name, report.pools)


def before_title(report: Report) -> str:
    """The label of today's figures."""
    return "as measured" if report.period and report.period.nodes_measured else "as placed now"


def after_title(report: Report) -> str:
    """The label of the simulated placement."""
    return "after a rollout" if report.is_on_plimsoll else "with Plimsoll"


def percent_change(before: float, after: float) -> str:
    return f"{before:.0f}% -> {after:.0f}%"


def _heat(pool: PoolReport, report: Report) -> list[str]:
    peak = percent_change(pool.peak.before, pool.peak.after)
    if not report.measured:
        return [peak]
    if not pool.measured_nodes:
        return ["unknown", "unknown"]
    hot = pool.hot_node_hours or pool.hot_nodes
    return [f"{words.rounded(hot.before)} -> {words.rounded(hot.after)}", peak]


def _legend(report: Report) -> Iterator[str]:
    yield f"Arrows: {before_title(report)} -> simulated {after_title(report)}."
    hot = f"hot above {report.ceiling:g}%, and " if report.measured else ""
    yield f"A node is {hot}spare if its pool can do without it."


def _notes(report: Report) -> list[str]:
    """Each note once, after the names of the pools that it is about."""
    pools_by_note = defaultdict(list)
    for pool in report.by_pool:
        for note in (*_on_data(pool, report), *_on_heat(pool, report), *_on_spare_nodes(pool, report)):
            pools_by_note[note].append(pool.name)
    if report.pools == 1:
        return [f"{note[0].upper()}{note[1:]}." for note in pools_by_note]
    return [f"In {words.list_names(names)}, {note}." for note, names in pools_by_note.items()]


def _on_data(pool: PoolReport, report: Report) -> Iterator[str]:
    if report.measured and not pool.measured_nodes:
        yield "no node has metrics"
        return
    names = words.list_names(pool.unmeasured_nodes) or "deleted nodes"
    if pool.unknown_node_hours:
        yield f"metrics are missing for {words.hours(pool.unknown_node_hours, 'node-hour')}, on {names}"
    elif pool.unmeasured_nodes and pool.measured_nodes:
        yield f"metrics are missing for {names}"
    if pool.modelled < 50:
        yield f"{100 - pool.modelled:.0f}% of the load could not be simulated: --verbose says why"


def _on_heat(pool: PoolReport, report: Report) -> Iterator[str]:
    hours = pool.hot_node_hours
    if hours and report.period and report.period.nodes_measured:
        replayed = hours.replayed or 0
        if abs(replayed - hours.before) > max(1, hours.before / 3):
            yield f"pods have moved since: today's placement gives {words.hours(replayed, 'hot node-hour')}"
    is_hotter = pool.peak.after >= pool.peak.before + _MARKEDLY_HOTTER_POINTS
    if Strategy(pool.strategy).frees_nodes:
        empty = words.count(round(pool.empty_nodes.after), "node")
        cost = ", at the cost of a higher peak" if is_hotter else ""
        yield f"{pool.strategy} would leave {empty} empty ({pool.empty_nodes.before:g} now){cost}"
    elif pool.verdict is Verdict.LITTLE_TO_GAIN and report.measured:
        if is_hotter and pool.peak.after > report.ceiling:
            yield "a rollout would make nodes hotter, as happens where replicas differ widely in use"
        elif pool.hot_nodes.after >= pool.nodes / 5:
            yield "placement alone cannot cool the nodes: add nodes, or raise requests"


def _on_spare_nodes(pool: PoolReport, report: Report) -> Iterator[str]:
    peak = pool.without_spare_nodes.peak_range.high
    if pool.spare_nodes and report.measured and peak > report.ceiling:
        yield f"removing the spare nodes could take the rest to {peak:.0f}%"
    if pool.spare_nodes and pool.is_autoscaled:
        yield "nodes are spare only if the autoscaler adds them back for busy hours"
    if blocked := sum(bool(blocker.besides_floor) for blocker in pool.kept_by.values()):
        yield f"scale-down is blocked on {words.count(blocked, 'node')}: --verbose says why"
    if pool.recommended_strategy != pool.strategy:
        yield _STRATEGY_ADVICE[Strategy(pool.recommended_strategy)]

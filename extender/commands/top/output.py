"""`plimsoll top`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import blocker_messages as keepers
from extender.commands.shared import coverage, words
from extender.commands.shared.bars import bar
from extender.logs import printable
from extender.scheduler.cache.queries.pool_loads import PoolSummary
from extender.scheduler.cache.trouble import Trouble
from extender.scheduler.decisions import Verdict
from extender.scheduler.overview import Fill, NodeFill, Overview
from extender.scheduler.scoring.policy import Strategy
from extender.scheduler.scoring.score import PRESSURE_IGNORED_PERCENT

_NAME_WIDTH = 19
_BAR_WIDTH = 16
# The bar, its ceiling line, and figures as wide as " 100% +10".
_CELL_WIDTH = _BAR_WIDTH + 10
_LABEL_WIDTH = 6
_COOLEST_SHOWN = 3
_NAMED = 20
_JUMP_POINTS = 10
_TROUBLES = {
    Trouble.STUCK: "pods that run elsewhere do not become Ready there",
    Trouble.REJECTED: "the kubelet keeps rejecting pods",
}


def show_overview(overview: Overview, console: Console, limit: int) -> None:
    """Of a large cluster, the fullest nodes and the few coolest. A limit of 0 shows them all."""
    for sentence in _summary(overview):
        console.print(Text(printable(sentence)))
    if len(overview.pools) > 1 or any(pool.strategy != Strategy.LEVEL for pool in overview.pools):
        console.print()
        console.print(_pools(overview.pools))
    freeing = {pool.name for pool in overview.pools if Strategy(pool.strategy).frees_nodes}
    kept = {node.name: node.kept_by for node in overview.nodes if node.kept_by and node.pool in freeing}
    spare = [node.name for node in reversed(overview.nodes) if node.spare]
    for sentence in [*([f"Spare: {words.some(spare, _NAMED)}."] if spare else []), *keepers.sentences(kept)]:
        console.print(Text(printable(sentence)))
    show_nodes(overview, console, limit)
    notes = [f"The line is the ceiling, {overview.ceiling:g}%. +N is held for pods not yet bound."]
    if any(_has_jumped(node, overview.ceiling) for node in overview.nodes):
        notes.append("`used` is smoothed, so a node whose latest sample is far from it shows that as `now`.")
    console.print(Text("\n".join(["", *notes])))
    if overview.sampled_nodes and overview.pod_coverage is not None:
        for sentence in coverage.about_pods(overview.pod_coverage):
            console.print(sentence)


def show_nodes(overview: Overview, console: Console, limit: int) -> None:
    nodes = overview.nodes
    hidden = max(0, len(nodes) - limit) if limit else 0
    coolest = min(_COOLEST_SHOWN, limit // 2) if hidden else 0
    for pair in words.pairs(list(overview.sd)):
        titles = "".join(f" {words.shortened(resource, _CELL_WIDTH):{_CELL_WIDTH}}" for resource in pair)
        lines = [Text(), Text(f"{'node':{_NAME_WIDTH + _LABEL_WIDTH}}{titles}".rstrip(), "bold")]
        for node in nodes[: len(nodes) - hidden - coolest]:
            lines += _rows(node, pair, overview.ceiling, console)
        if hidden:
            lines.append(Text(f"... {words.count(hidden, 'more node')}; --limit 0 shows all", "bright_black"))
        for node in nodes[len(nodes) - coolest :]:
            lines += _rows(node, pair, overview.ceiling, console)
        console.print(Text("\n").join(lines), soft_wrap=True)


def _summary(overview: Overview) -> list[str]:
    nodes = words.count(len(overview.nodes), "node")
    measured = (
        f"{overview.sampled_nodes:,} with a fresh sample" if overview.sampled_nodes else "use is estimated"
    )
    spread = ", ".join(f"{resource} {sd:.1f}" for resource, sd in overview.sd.items())
    sentences = [f"{nodes}, {measured}. Mode {overview.mode}." + (f" sd: {spread}." if spread else "")]
    if overview.stepping_aside:
        sentences.append(f"Stepping aside: {overview.stepping_aside}.")
    for trouble, what in _TROUBLES.items():
        if names := [node.name for node in overview.nodes if node.trouble == trouble]:
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            sentences.append(f"In trouble, because {what}: {', '.join(names[:_NAMED])}{more}.")
    if pressed := _under_pressure(overview.nodes):
        sentences.append(f"Under pressure: {words.some(pressed, _NAMED)}.")
    if total := sum(observed.pods for observed in overview.observed.values()):
        cooler, warmer = overview.observed[Verdict.COOLER], overview.observed[Verdict.WARMER]
        sentences.append(
            f"Of {words.count(total, 'pod')} observed, Plimsoll's choice was cooler for {cooler.pods:,}, "
            f"by {cooler.mean_points:.1f} points on average, "
            f"and warmer for {warmer.pods:,}, by {warmer.mean_points:.1f}."
        )
    return sentences


def _under_pressure(nodes: list[NodeFill]) -> list[str]:
    """The nodes whose pressure adds to their score, the highest first."""
    by_pressure = sorted(((node.pressure or 0, node.name) for node in nodes), reverse=True)
    return [f"{name} ({percent:.0f}%)" for percent, name in by_pressure if percent > PRESSURE_IGNORED_PERCENT]


def _pools(pools: tuple[PoolSummary, ...]) -> Table:
    titles = ["nodes", "spare", "hot", "needed", "cpu", "memory"]
    table = Table("pool", "strategy", *titles, box=None, pad_edge=False)
    for column in table.columns[2:]:
        column.justify = "right"
    for pool in pools:
        counts = (
            f"{n:,}" for n in (pool.nodes, pool.spare_nodes, pool.nodes_over_ceiling, pool.nodes_needed)
        )
        used = (f"{pool.used.get(resource, 0):.0f}%" for resource in titles[-2:])
        table.add_row(Text(words.shortened(pool.name, 24)), Text(printable(pool.strategy)), *counts, *used)
    return table


def _on_two_lines(name: str) -> tuple[str, str]:
    """A long name breaks before its domain, or else before a dash."""
    if len(name) <= _NAME_WIDTH:
        return name, ""
    breaks = [name.find(".", 1, _NAME_WIDTH + 1), name.rfind("-", 1, _NAME_WIDTH + 1), _NAME_WIDTH]
    cut = next(position for position in breaks if position > 0)
    return name[:cut], words.shortened(name[cut:], _NAME_WIDTH)


def _has_jumped(node: NodeFill, ceiling: float) -> bool:
    return any(
        abs(fill.latest - fill.used) >= _JUMP_POINTS or (fill.used > ceiling) != (fill.latest > ceiling)
        for fill in node.resources.values()
        if fill.latest is not None
    )


def _rows(node: NodeFill, resources: list[str], ceiling: float, console: Console) -> list[Text]:
    first, rest = _on_two_lines(printable(node.name))
    state = "(in trouble)" if node.trouble else "(spare)" if node.spare else ""
    # The state goes under the name, on a line of its own if the name takes two.
    rest, last = (rest, state) if rest else (state, "")
    rows = {
        "used": Text.assemble(f"{first:{_NAME_WIDTH}}", (f"{'used':>{_LABEL_WIDTH}}", "bright_black")),
        "req.": Text.assemble((f"{rest:>{_NAME_WIDTH}}{'req.':>{_LABEL_WIDTH}}", "bright_black")),
    }
    if _has_jumped(node, ceiling):
        rows["now"] = Text.assemble((f"{last:>{_NAME_WIDTH}}{'now':>{_LABEL_WIDTH}}", "bright_black"))
    elif last:
        rows["state"] = Text.assemble((f"{last:>{_NAME_WIDTH}}", "bright_black"))
    for resource in resources:
        fill = node.resources.get(resource)
        cells = _cells(fill, ceiling, console) if fill else {}
        for label, row in rows.items():
            cell = cells.get(label, Text())
            cell.pad_right(_CELL_WIDTH - len(cell))
            row.append(" ").append_text(cell)
    for row in rows.values():
        row.rstrip()
    return list(rows.values())


def _cells(fill: Fill, ceiling: float, console: Console) -> dict[str, Text]:
    def drawn(percent: float, more: float = 0, style: str = "") -> Text:
        return bar(console, _BAR_WIDTH, percent, more=more, ceiling=ceiling, style=style).append(
            f"{percent:4.0f}%"
        )

    cells = {"used": drawn(fill.used, fill.held), "req.": drawn(fill.requested, style="blue")}
    if fill.held:
        cells["used"].append(f" +{fill.held:.0f}", "cyan")
    return cells if fill.latest is None else cells | {"now": drawn(fill.latest)}

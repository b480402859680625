"""`plimsoll top`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import blocker_messages, coverage, words
from extender.commands.shared.bars import bar
from extender.logs import printable
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.results.overview import (
    ChoiceComparison,
    Fill,
    NodeFill,
    Overview,
    PoolSummary,
    Trouble,
)
from extender.scheduler.strategy import Strategy
from extender.scheduler.thresholds import PRESSURE_IGNORED_PERCENT

_MIN_NAME_WIDTH = 19
_BAR_WIDTH = 16
# The bar, its ceiling line, and figures as wide as " 100% +10".
_CELL_WIDTH = _BAR_WIDTH + 10
_LABEL_WIDTH = 6
_WIDTH_WITHOUT_NAME = _LABEL_WIDTH + 2 * (1 + _CELL_WIDTH) + 1
_LEAST_UTILIZED_SHOWN = 3
_MAX_NAMES_LISTED = 20
# A latest sample this far from the smoothed use gets a row of its own.
_NOTABLE_DIFFERENCE_POINTS = 10
_TROUBLES = {
    Trouble.STUCK: "pods that run elsewhere do not become Ready there",
    Trouble.REJECTED: "the kubelet keeps rejecting pods",
}


def show_overview(overview: Overview, console: Console, limit: int) -> None:
    """Print a summary, the pools, bars for up to `limit` nodes, and the next step. A limit of 0 shows all."""
    for sentence in _summary(overview):
        words.say(console, sentence)
    if len(overview.pools) > 1 or any(pool.strategy != Strategy.LEVEL for pool in overview.pools):
        console.print()
        console.print(_pool_table(overview.pools))
    for sentence in _scale_down_summary(overview):
        words.say(console, sentence)
    if not overview.nodes:
        return
    show_nodes(overview, console, limit)
    console.print()
    for sentence in _notes(overview):
        words.say(console, sentence)
    hottest = next((node for node in overview.nodes if node.over_ceiling), overview.nodes[0])
    console.print()
    words.say(console, f"To list a node's pods: plimsoll top {hottest.name}")


def show_nodes(overview: Overview, console: Console, limit: int) -> None:
    """Print bars for the nodes, two resources at a time.

    With more nodes than `limit`, it shows the most utilized and a few of the least utilized.
    """
    nodes = overview.nodes
    hidden = max(0, len(nodes) - limit) if limit else 0
    bottom_count = min(_LEAST_UTILIZED_SHOWN, limit // 2) if hidden else 0
    top_nodes = nodes[: len(nodes) - hidden - bottom_count]
    bottom_nodes = nodes[len(nodes) - bottom_count :]
    names = words.distinct(
        [node.name for node in nodes], max(_MIN_NAME_WIDTH, console.width - _WIDTH_WITHOUT_NAME)
    )
    # A name that cannot be shortened to fit gets a line of its own.
    fitting = [len(name) for name in names.values() if len(name) <= console.width - _WIDTH_WITHOUT_NAME]
    width = max([_MIN_NAME_WIDTH, *fitting])
    for resources in words.pairs(list(overview.sd)):
        titles = "".join(f" {words.shortened(resource, _CELL_WIDTH):{_CELL_WIDTH}}" for resource in resources)
        lines = [Text(), Text(f"{'node':{width + _LABEL_WIDTH}}{titles}".rstrip(), "bold")]
        for node in top_nodes:
            lines += _rows(node, names[node.name], width, resources, overview.ceiling, console)
        if hidden:
            lines.append(Text(f"... {words.count(hidden, 'more node')}; --limit 0 shows all", "bright_black"))
        for node in bottom_nodes:
            lines += _rows(node, names[node.name], width, resources, overview.ceiling, console)
        console.print(Text("\n").join(lines), soft_wrap=True)


def _summary(overview: Overview) -> list[str]:
    nodes = words.count(len(overview.nodes), "node")
    hot = sum(node.over_ceiling for node in overview.nodes)
    sentences = [f"{nodes}, {hot:,} over the ceiling of {overview.ceiling:g}%. The mode is {overview.mode}."]
    if overview.stepping_aside:
        sentences.append(f"Falling back to the default scheduler: {overview.stepping_aside}.")
    for trouble, what in _TROUBLES.items():
        if names := [node.name for node in overview.nodes if node.trouble == trouble]:
            sentences.append(f"In trouble, because {what}: {words.list_names(names, _MAX_NAMES_LISTED)}.")
    if under_pressure := _under_pressure(overview.nodes):
        sentences.append(f"Under pressure: {words.list_names(under_pressure, _MAX_NAMES_LISTED)}.")
    if total := sum(observed.pods for observed in overview.observed.values()):
        cooler = overview.observed[ChoiceComparison.COOLER]
        warmer = overview.observed[ChoiceComparison.WARMER]
        sentences.append(
            f"Of {words.count(total, 'pod')} observed, Plimsoll's choice was cooler for {cooler.pods:,}, "
            f"by {cooler.mean_points:.1f} points on average, "
            f"and warmer for {warmer.pods:,}, by {warmer.mean_points:.1f}."
        )
    return sentences


def _notes(overview: Overview) -> list[str]:
    """The legend that applies to the bars, and how even and how well measured the nodes are."""
    notes = ["The line in each bar is the ceiling."]
    if any(usage.held for node in overview.nodes for usage in node.resources.values()):
        notes.append("+N is held for pods that are not yet bound.")
    if any(_latest_differs(node, overview.ceiling) for node in overview.nodes):
        notes.append("`used` is smoothed, and `now` is the latest sample.")
    if spread := ", ".join(f"{resource} {sd:.1f}" for resource, sd in overview.sd.items()):
        notes.append(f"Standard deviation between nodes, in points: {spread}.")
    if unsampled := len(overview.nodes) - overview.sampled_nodes:
        notes.append(f"Use is estimated on {words.count(unsampled, 'node')} with no fresh sample.")
    if overview.sampled_nodes:
        notes += coverage.about_pods(overview.pod_coverage)
    return notes


def _scale_down_summary(overview: Overview) -> list[str]:
    """Sentences that name the spare nodes, and say what blocks the removal of others."""
    sentences = []
    if spare := [node.name for node in reversed(overview.nodes) if node.spare]:
        sentences.append(f"Spare: {words.list_names(spare, _MAX_NAMES_LISTED)}.")
    shrinking = {pool.name for pool in overview.pools if Strategy(pool.strategy).frees_nodes}
    blocked = {node.name: node.kept_by for node in overview.nodes if node.kept_by and node.pool in shrinking}
    sentences.extend(blocker_messages.sentences(blocked))
    return sentences


def _under_pressure(nodes: list[NodeFill]) -> list[str]:
    """The nodes whose pressure adds to their score, the highest first."""
    by_pressure = sorted(((node.pressure or 0, node.name) for node in nodes), reverse=True)
    return [f"{name} ({percent:.0f}%)" for percent, name in by_pressure if percent > PRESSURE_IGNORED_PERCENT]


def _pool_table(pools: tuple[PoolSummary, ...]) -> Table:
    table = Table(
        "pool", "strategy", "nodes", "spare", "hot", "needed", CPU, MEMORY, box=None, pad_edge=False
    )
    for column in table.columns[2:]:
        column.justify = "right"
    for pool in pools:
        table.add_row(
            Text(words.shortened(pool.name, 24)),
            Text(printable(pool.strategy)),
            f"{pool.nodes:,}",
            f"{pool.spare_nodes:,}",
            f"{pool.nodes_over_ceiling:,}",
            f"{pool.nodes_needed:,}",
            f"{pool.used.get(CPU, 0):.0f}%",
            f"{pool.used.get(MEMORY, 0):.0f}%",
        )
    return table


def _latest_differs(node: NodeFill, ceiling: float) -> bool:
    """Whether a latest sample is far from the smoothed use, or on the other side of the ceiling."""
    return any(
        abs(usage.latest - usage.used) >= _NOTABLE_DIFFERENCE_POINTS
        or (usage.used > ceiling) != (usage.latest > ceiling)
        for usage in node.resources.values()
        if usage.latest is not None
    )


def _state(node: NodeFill) -> str:
    if node.trouble:
        return "(in trouble)"
    if node.spare:
        return "(spare)"
    return ""


def _rows(
    node: NodeFill, name: str, name_width: int, resources: list[str], ceiling: float, console: Console
) -> list[Text]:
    """The lines for one node: `used`, `req.` and, if its latest sample differs, `now`."""
    rows = {}
    if len(name) > name_width:
        rows["name"] = Text(name)
        name = ""
    rows["used"] = Text.assemble(f"{name:{name_width}}", (f"{'used':>{_LABEL_WIDTH}}", "bright_black"))
    rows["req."] = Text.assemble((f"{_state(node):{name_width}}{'req.':>{_LABEL_WIDTH}}", "bright_black"))
    if _latest_differs(node, ceiling):
        rows["now"] = Text.assemble((f"{'now':>{name_width + _LABEL_WIDTH}}", "bright_black"))
    for resource in resources:
        usage = node.resources.get(resource)
        cells = _cells(usage, ceiling, console) if usage else {}
        for label, row in rows.items():
            cell = cells.get(label, Text())
            cell.pad_right(_CELL_WIDTH - len(cell))
            row.append(" ").append_text(cell)
    for row in rows.values():
        row.rstrip()
    return list(rows.values())


def _cells(usage: Fill, ceiling: float, console: Console) -> dict[str, Text]:
    """The bars for one resource of a node, by the label of their row."""

    def bar_with_figure(percent: float, more: float = 0, style: str = "") -> Text:
        cell = bar(console, _BAR_WIDTH, percent, more=more, ceiling=ceiling, style=style)
        return cell.append(f"{percent:4.0f}%")

    cells = {
        "used": bar_with_figure(usage.used, more=usage.held),
        "req.": bar_with_figure(usage.requested, style="blue"),
    }
    if usage.held:
        cells["used"].append(f" +{usage.held:.0f}", "cyan")
    if usage.latest is not None:
        cells["now"] = bar_with_figure(usage.latest)
    return cells

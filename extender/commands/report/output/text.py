"""`plimsoll report`, as text."""

from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.report.comparison import PeriodComparison
from extender.commands.report.output import cluster_sentences, comparison_sentences, pool_sentences
from extender.commands.report.output.context import ReportContext
from extender.commands.report.output.next_steps import next_steps
from extender.commands.report.report import Report, UnmodelledWorkload
from extender.commands.report.request_gaps import RequestedAndUsed
from extender.commands.rightsize.output.text import show_summary
from extender.commands.shared import words
from extender.commands.shared.bars import bar
from extender.commands.shared.levels import show_levels
from extender.commands.shared.suggestions import show_suggestion
from extender.commands.shared.words import RESOURCES

SD_EXPLANATION = "sd is the standard deviation of the nodes' utilization, in points. Lower is more level."
_WORKLOADS_SHOWN = 5


def used_of_requested(resource: str, amounts: RequestedAndUsed) -> str:
    used, requested = (words.plain_amount(resource, amount) for amount in (amounts.used, amounts.requested))
    return f"{used.removesuffix(' cores')} of {requested}"


def show_report(report: Report, context: ReportContext, verbose: bool, limit: int, console: Console) -> None:
    say = partial(words.say, console)
    if report.comparison:
        _show_comparison(report.comparison, console)
    say(cluster_sentences.headline(report), "bold")
    say(" ".join([cluster_sentences.basis(report, context), *cluster_sentences.savings(report)]))
    for pool in report.by_pool:
        console.print()
        say(pool_sentences.title_of(pool, report), "bold")
        for paragraph in pool_sentences.about_pool(pool, report):
            say(paragraph, indent=2)
    if report.rightsizing and not report.rightsizing.estimated:
        console.print()
        show_summary(report.rightsizing, console)
    if report.unmodelled:
        _show_unmodelled(report.unmodelled, limit, console)
    for table in [
        *(_node_table(report, name, limit, console) for name in RESOURCES),
        _workload_table(report),
    ]:
        if table.row_count:
            console.print()
            console.print(table)
    console.print()
    show_levels(report.before, report.after, pool_sentences.after_title(report), console)
    console.print()
    for note in [SD_EXPLANATION, *cluster_sentences.caveats(report, context)]:
        say(note)
    for step in next_steps(report, context):
        show_suggestion(step, console)


def _show_unmodelled(unmodelled: list[UnmodelledWorkload], limit: int, console: Console) -> None:
    console.print("\nNot modelled, and left where they are:", style="bold")
    for entry in unmodelled[: limit or None]:
        load = f"{words.count(entry.pods, 'pod')} with {entry.cpu:.0f}% of the CPU"
        words.say(console, f"{entry.workload}, {load}: {entry.reason}", indent=2)
    if 0 < limit < len(unmodelled):
        words.say(console, f"... {len(unmodelled) - limit:,} more; --limit 0 shows all", "bright_black", 2)


def _show_comparison(comparison: PeriodComparison, console: Console) -> None:
    words.say(console, comparison_sentences.headline(comparison), "bold")
    table = Table("", "before", "after", box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in comparison_sentences.rows(comparison):
        table.add_row(*row)
    console.print()
    console.print(table)
    console.print()
    words.say(console, " ".join(comparison_sentences.notes(comparison)))
    console.print()


def _node_table(report: Report, resource: str, limit: int, console: Console) -> Table:
    """A bar for each node. Beyond `limit` nodes, only the hottest and a few of the coolest are shown."""
    nodes = sorted(report.nodes, key=lambda node: -getattr(node, resource).before)
    names = words.distinct([node.name for node in nodes], 30)
    hidden = max(0, len(nodes) - limit) if limit else 0
    coolest = min(3, limit // 2) if hidden else 0
    table = Table(
        f"{'Mean ' if report.period else ''}{RESOURCES[resource]}",
        "as placed now" if report.period else "now",
        pool_sentences.after_title(report),
        box=None,
        pad_edge=False,
    )
    for position, node in enumerate(nodes):
        if position < len(nodes) - hidden - coolest or position >= len(nodes) - coolest:
            change = getattr(node, resource)
            bars = (
                bar(console, 18, percent).append(f"{percent:4.0f}%")
                for percent in (change.before, change.after)
            )
            table.add_row(Text(names[node.name]), *bars)
        elif position == len(nodes) - coolest - 1:
            table.add_row(f"... {hidden:,} more", style="bright_black")
    return table


def _workload_table(report: Report) -> Table:
    table = Table("Furthest from requests", "CPU used", "Memory used", box=None, pad_edge=False)
    for workload in report.workloads[:_WORKLOADS_SHOWN]:
        figures = (used_of_requested(name, getattr(workload, name)) for name in RESOURCES)
        table.add_row(Text(words.shortened(workload.name, 36)), *figures)
    return table

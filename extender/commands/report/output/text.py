"""`plimsoll report`, as text."""

from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.report.comparison import Comparison
from extender.commands.report.output import before_and_after, pool_verdicts, verdicts
from extender.commands.report.report import Report, Unmodelled
from extender.commands.report.request_gaps import Gap
from extender.commands.shared import words
from extender.commands.shared.bars import bar
from extender.commands.shared.levels import show_levels
from extender.commands.shared.words import RESOURCES
from extender.logs import printable

SD_MEANS = "sd is the standard deviation of the nodes' utilization, in points. Lower is more level."
_WORKLOADS_SHOWN = 5


def gap(resource: str, amounts: Gap) -> str:
    used, requested = (words.plain_amount(resource, each) for each in (amounts.used, amounts.requested))
    return f"{used.removesuffix(' cores')} of {requested}"


def show_report(report: Report, context: verdicts.ReportContext, limit: int, console: Console) -> None:
    say = partial(words.say, console)
    if report.comparison:
        _show_comparison(report.comparison, console)
    say(verdicts.headline(report), "bold")
    say(" ".join([verdicts.basis(report, context), *verdicts.savings(report)]))
    for pool in report.by_pool:
        console.print()
        say(pool_verdicts.title_of(pool, report), "bold")
        for paragraph in pool_verdicts.about_pool(pool, report):
            say(paragraph, indent=2)
    if report.unmodelled:
        _show_unmodelled(report.unmodelled, limit, console)
    for table in [*(_nodes(report, name, limit, console) for name in RESOURCES), _workloads(report)]:
        if table.row_count:
            console.print()
            console.print(table)
    console.print()
    show_levels(report.before, report.after, pool_verdicts.after_title(report), console)
    console.print()
    for note in [SD_MEANS, *verdicts.caveats(report, context)]:
        say(note)
    for sentence, command in verdicts.next_steps(report, context):
        console.print()
        say(sentence)
        console.print(Text(f"  {printable(command)}", "bold"), soft_wrap=True)


def _show_unmodelled(unmodelled: list[Unmodelled], limit: int, console: Console) -> None:
    console.print("\nNot modelled, and left where they are:", style="bold")
    for each in unmodelled[: limit or None]:
        load = f"{words.count(each.pods, 'pod')} with {each.cpu:.0f}% of the CPU"
        words.say(console, f"{each.workload}, {load}: {each.reason}", indent=2)
    if 0 < limit < len(unmodelled):
        words.say(console, f"... {len(unmodelled) - limit:,} more; --limit 0 shows all", "bright_black", 2)


def _show_comparison(comparison: Comparison, console: Console) -> None:
    words.say(console, before_and_after.headline(comparison), "bold")
    table = Table("", "before", "after", box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in before_and_after.rows(comparison):
        table.add_row(*row)
    console.print()
    console.print(table)
    console.print()
    words.say(console, " ".join(before_and_after.notes(comparison)))
    console.print()


def _nodes(report: Report, resource: str, limit: int, console: Console) -> Table:
    nodes = sorted(report.nodes, key=lambda node: -getattr(node, resource).before)
    names = words.distinct([node.name for node in nodes], 30)
    hidden = max(0, len(nodes) - limit) if limit else 0
    coolest = min(3, limit // 2) if hidden else 0
    table = Table(
        f"{'Mean ' if report.period else ''}{RESOURCES[resource]}",
        "as placed now" if report.period else "now",
        pool_verdicts.after_title(report),
        box=None,
        pad_edge=False,
    )
    for position, node in enumerate(nodes):
        if position < len(nodes) - hidden - coolest or position >= len(nodes) - coolest:
            change = getattr(node, resource)
            bars = (bar(console, 18, p).append(f"{p:4.0f}%") for p in (change.before, change.after))
            table.add_row(Text(names[node.name]), *bars)
        elif position == len(nodes) - coolest - 1:
            table.add_row(f"... {hidden:,} more", style="bright_black")
    return table


def _workloads(report: Report) -> Table:
    table = Table("Furthest from requests", "CPU used", "Memory used", box=None, pad_edge=False)
    for workload in report.workloads[:_WORKLOADS_SHOWN]:
        figures = (gap(name, getattr(workload, name)) for name in RESOURCES)
        table.add_row(Text(words.shortened(workload.name, 36)), *figures)
    return table

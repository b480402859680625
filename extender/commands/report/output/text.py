"""`plimsoll report`, laid out for a terminal."""

from rich.console import Console

from extender.commands.report.output import compare_at, details, pools, summary
from extender.commands.report.output.context import ReportContext
from extender.commands.report.output.next_steps import next_steps
from extender.commands.report.report import Report
from extender.commands.rightsize.output.text import show_section
from extender.commands.shared import words
from extender.commands.shared.suggestions import show_suggestion


def show_report(report: Report, context: ReportContext, verbose: bool, limit: int, console: Console) -> None:
    if report.comparison:
        words.say(console, compare_at.headline(report.comparison), "bold")
        show_section(compare_at.table(report.comparison), console)
        console.print()
    words.say(console, summary.headline(report), "bold")
    for line in (summary.basis(report, context), *summary.bill(report, context)):
        words.say(console, line)
    show_section(pools.table(report), console)
    for caveat in summary.caveats(report, context):
        words.say(console, caveat)
    if verbose:
        for section in (*summary.bill_tables(report), *details.sections(report, limit)):
            show_section(section, console)
    for step in next_steps(report, context):
        show_suggestion(step, console)

"""`plimsoll rightsize`, laid out for a terminal. No name is broken across lines."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.output import details, summary
from extender.commands.rightsize.output.section import Section
from extender.commands.rightsize.patches.objects import patches
from extender.commands.rightsize.results import Rightsizing
from extender.commands.shared import words
from extender.commands.shared.given_flags import GivenFlag
from extender.commands.shared.suggestions import Suggestion, show_suggestion, suggest
from extender.logs import printable

_GAP = "  "


def show_rightsizing(
    result: Rightsizing,
    all_advice: Sequence[Advice],
    lists_all: bool,
    flags: Sequence[GivenFlag],
    console: Console,
) -> None:
    show_summary(result, console)
    for section in details.sections(result, lists_all):
        show_section(section, console)
    for step in _next_steps(all_advice, flags):
        show_suggestion(step, console)


def show_summary(result: Rightsizing, console: Console) -> None:
    words.say(console, summary.headline(result), "bold")
    for line in summary.subheadings(result):
        words.say(console, line)
    show_section(summary.costs(result), console)


def show_section(section: Section, console: Console) -> None:
    console.print()
    if section.title:
        words.say(console, section.title, "bold")
    if section.rows:
        lines = "\n".join(_table_lines(section, console.width))
        console.print(Text(lines + "\n" * bool(section.notes)), soft_wrap=True)
    for entry in section.entries:
        words.say(console, entry.heading, indent=2)
        for line in entry.lines:
            words.say(console, line, indent=4)
    for note in section.notes:
        words.say(console, note)


def _table_lines(section: Section, width: int) -> Iterator[str]:
    """A name that is too long for its column gets a line of its own. rich's table would fold it."""
    rows = [[printable(cell) for cell in row] for row in (section.columns, *section.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = width - sum(len(_GAP) + column for column in widths[1:])
    widths[0] = max((len(row[0]) for row in rows if len(row[0]) <= room), default=0)
    for name, *cells in rows:
        if len(name) > widths[0]:
            yield name
        padded = (
            cell.ljust(widths[index]) if index < section.name_columns else cell.rjust(widths[index])
            for index, cell in enumerate([name if len(name) <= widths[0] else "", *cells])
        )
        yield _GAP.join(padded).rstrip()


def _next_steps(all_advice: Sequence[Advice], flags: Sequence[GivenFlag]) -> Iterator[Suggestion]:
    workloads = [advice.workload for advice in all_advice if any(patches([advice]))]
    other_flags = [flag for flag in flags if flag.name != "--output-dir"]
    if any(workload.is_from_helm for workload in workloads):
        sentence = "Next, print the new values for Helm. docs/cut-the-bill.md says how to apply them"
        yield suggest(sentence, "rightsize", other_flags, "-o", "values")
    if len(other_flags) == len(flags) and not all(workload.is_from_helm for workload in workloads):
        sentence = "Next, write the patches and their undo. docs/cut-the-bill.md says how to apply them"
        yield suggest(sentence, "rightsize", flags, "--output-dir", "rightsizing")

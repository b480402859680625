"""`plimsoll rightsize`, laid out for a terminal. No name is broken across lines."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.output import details, summary
from extender.commands.rightsize.output.section import Section
from extender.commands.rightsize.patches.objects import patches
from extender.commands.rightsize.results import Rightsizing
from extender.commands.shared import words
from extender.commands.shared.columns import show_columns
from extender.commands.shared.given_flags import GivenFlag
from extender.commands.shared.suggestions import Suggestion, show_suggestion, suggest


def show_rightsizing(
    result: Rightsizing,
    all_advice: Sequence[Advice],
    lists_all: bool,
    flags: Sequence[GivenFlag],
    console: Console,
) -> None:
    words.say(console, summary.headline(result), "bold")
    for line in summary.subheadings(result):
        words.say(console, line)
    for section in (summary.costs(result), *details.sections(result, lists_all)):
        show_section(section, console)
    for step in _next_steps(all_advice, flags):
        show_suggestion(step, console)


def show_section(section: Section, console: Console) -> None:
    console.print()
    if section.title:
        words.say(console, section.title, "bold")
    if section.rows:
        show_columns(console, section.columns, section.rows, section.align)
        if section.notes:
            console.print()
    for entry in section.entries:
        words.say(console, entry.heading, indent=2)
        for line in entry.lines:
            words.say(console, line, indent=4)
    for note in section.notes:
        words.say(console, note)


def _next_steps(all_advice: Sequence[Advice], flags: Sequence[GivenFlag]) -> Iterator[Suggestion]:
    workloads = [advice.workload for advice in all_advice if any(patches([advice]))]
    other_flags = [flag for flag in flags if flag.name != "--output-dir"]
    if any(workload.is_from_helm for workload in workloads):
        sentence = "Next, print the new values for Helm. docs/cut-the-bill.md says how to apply them"
        yield suggest(sentence, "rightsize", other_flags, "-o", "values")
    if len(other_flags) == len(flags) and not all(workload.is_from_helm for workload in workloads):
        sentence = "Next, write the patches and their undo. docs/cut-the-bill.md says how to apply them"
        yield suggest(sentence, "rightsize", flags, "--output-dir", "rightsizing")

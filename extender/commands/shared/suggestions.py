"""A command that the output suggests running next."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from extender.commands.shared import words
from extender.commands.shared.given_flags import SECRET, GivenFlag
from extender.logs import printable


class Suggestion(NamedTuple):
    """A sentence that ends in a colon, and the shell command that follows it."""

    sentence: str
    command: str


def suggest(sentence: str, command: str, flags: Iterable[GivenFlag], *more: str) -> Suggestion:
    """A subcommand with these flags, apart from the output's format."""
    arguments = [word for flag in flags if flag.name != "--output" for word in flag.arguments()]
    if any(SECRET in word for word in arguments):
        sentence += f" (with your credentials in place of {SECRET})"
    return Suggestion(f"{sentence}:", shlex.join(["plimsoll", command, *arguments, *more]))


def show_suggestion(suggestion: Suggestion, console: Console) -> None:
    """The command stays on one line, so that it can be copied."""
    console.print()
    words.say(console, suggestion.sentence)
    console.print(Text(f"  {printable(suggestion.command)}", "bold"), soft_wrap=True)

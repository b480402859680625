"""Printing a command's result as text or JSON, and its progress."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import click
import msgspec
from rich.console import Console
from rich.progress import track

from extender.commands.shared.options import option

_Item = TypeVar("_Item")

output_option = option(
    "--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The output format."
)


def with_progress(description: str, items: Sequence[_Item]) -> Iterable[_Item]:
    """Show a bar on standard error, if that is a terminal, until the work is done."""
    console = Console(stderr=True)
    return track(
        items,
        description,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def show(output: str, result: object, as_text: Callable[[Console], None]) -> None:
    """Print a command's result in the format that `--output` asks for."""
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        as_text(Console(highlight=False))

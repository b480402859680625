"""Progress on standard error, and results on standard output as the Markdown that the docs hold."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

_T = TypeVar("_T")


def progress(items: Iterable[_T], description: str, total: int | None = None) -> Iterable[_T]:
    return track(items, description, total=total, console=Console(stderr=True), refresh_per_second=1)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("".join(f"| {' | '.join(cells)} |\n" for cells in lines), flush=True)

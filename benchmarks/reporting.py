"""Progress on standard error, and results on standard output as the Markdown that the docs hold."""

from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import TypeVar

from rich.console import Console
from rich.progress import track

_T = TypeVar("_T")


def progress(items: Iterable[_T], description: str, total: int | None = None) -> Iterable[_T]:
    return track(items, description, total=total, console=Console(stderr=True), refresh_per_second=1)


def with_error(values: Sequence[float], form: str = ".2f") -> str:
    """Format the mean of the values, with its standard error if there are several."""
    error = f" ± {stdev(values) / sqrt(len(values)):{form.lstrip('+')}}" if len(values) > 1 else ""
    return f"{fmean(values):{form}}{error}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("".join(f"| {' | '.join(cells)} |\n" for cells in lines), flush=True)

"""A table of text in which no word is broken. rich's own table folds or cuts a name that is too long."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from extender.logs import printable

_GAP = "  "
_MIN_WRAPPED_WIDTH = 24


def show_columns(console: Console, titles: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """Print a table. `align` has a < or a > for each column.

    If it is too wide, a last column of text wraps at spaces, and then a long first cell gets its own line.
    """
    header, *lines = _lines([titles, *rows], align, console.width)
    console.print(Text(header, "bold"), soft_wrap=True)
    console.print(Text("\n".join(lines)), soft_wrap=True)


def _lines(table: Sequence[Sequence[str]], align: str, width: int) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    width -= len(_GAP) * (len(widths) - 1)
    if align.endswith("<"):
        widths[-1] = min(widths[-1], max(_MIN_WRAPPED_WIDTH, width - sum(widths[:-1])))
    room = width - sum(widths[1:])
    widths[0] = max((len(row[0]) for row in rows if len(row[0]) <= room), default=0)

    for first, *middle, last in rows:
        cells = [first, *middle]
        if len(first) > widths[0]:
            yield first
            cells[0] = ""
        parts = textwrap.wrap(last, widths[-1] or 1, break_long_words=False, break_on_hyphens=False)
        for part in parts or [""]:
            columns = zip([*cells, part], align, widths, strict=True)
            yield _GAP.join(f"{cell:{side}{size}}" for cell, side, size in columns).rstrip()
            cells = [""] * len(cells)

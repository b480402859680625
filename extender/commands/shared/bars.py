"""A percentage as a bar of text."""

from itertools import groupby

from rich.console import Console
from rich.text import Text

_YELLOW_PERCENT, _RED_PERCENT = 65, 85


def bar(
    console: Console,
    width: int,
    percent: float,
    *,
    more: float = 0,
    ceiling: float | None = None,
    style: str = "",
) -> Text:
    """A bar of `width` characters, filled to `percent`.

    `more` is a further percentage, drawn in a lighter shade. `ceiling` is a percentage, marked by an extra
    character. Without a `style`, the colour shows how full the bar is.
    """
    full, lighter, empty, line = "#+.|" if console.options.ascii_only else "█▒░│"
    total = percent + more
    style = style or _colour(total, ceiling)
    filled = _cell_count(percent, width)
    filled_with_more = _cell_count(total, width)
    cells = [(full, style)] * filled + [(lighter, "cyan")] * (filled_with_more - filled)
    cells += [(empty, "bright_black")] * (width - len(cells))
    if ceiling is not None:
        cells.insert(round(width * ceiling / 100), (line, "bold"))
    # rich's time grows with the number of styled pieces, so equal cells become one piece.
    pieces = [(symbol * len(list(run)), colour) for (symbol, colour), run in groupby(cells)]
    return Text.assemble(*pieces)


def _colour(percent: float, ceiling: float | None) -> str:
    if percent > (ceiling or _RED_PERCENT):
        return "red"
    return "yellow" if percent > _YELLOW_PERCENT else "green"


def _cell_count(percent: float, width: int) -> int:
    return min(width, max(0, round(width * percent / 100)))

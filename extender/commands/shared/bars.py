"""A percentage as a bar of text."""

from rich.console import Console
from rich.text import Text

_WARM, _HOT = 65, 85


def bar(
    console: Console,
    width: int,
    percent: float,
    *,
    more: float = 0,
    ceiling: float | None = None,
    style: str = "",
) -> Text:
    """`more` goes on top, in a lighter shade. Without a `style`, the colour says how full it is."""
    full, lighter, empty, line = "#+.|" if console.options.ascii_only else "█▒░│"
    total = percent + more
    style = style or ("red" if total > (ceiling or _HOT) else "yellow" if total > _WARM else "green")
    filled, topped = (min(width, max(0, round(width * part / 100))) for part in (percent, total))
    cells = [(full, style)] * filled + [(lighter, "cyan")] * (topped - filled)
    cells += [(empty, "bright_black")] * (width - len(cells))
    if ceiling is not None:
        cells.insert(round(width * ceiling / 100), (line, "bold"))
    return Text.assemble(*cells)

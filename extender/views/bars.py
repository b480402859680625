"""A percentage as a bar of text."""

from rich.console import Console
from rich.text import Text

_WARM, _HOT = 65, 85


def bar(percent: float, width: int, console: Console) -> Text:
    """The bar takes `width` columns, and the figure five more."""
    full, empty = "#." if console.options.ascii_only else "█░"
    filled = min(width, round(width * percent / 100))
    colour = "red" if percent > _HOT else "yellow" if percent > _WARM else "green"
    return Text.assemble(
        (full * filled, colour), (empty * (width - filled), "bright_black"), f"{percent:4.0f}%"
    )

"""Amounts, ages and names as people read them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from extender.logs import printable
from extender.model.quantity import CPU, MEMORY
from extender.results import Range

RESOURCES = {CPU: "CPU", MEMORY: "Memory"}


def noun_of(resource: str) -> str:
    """Name it in the middle of a sentence."""
    return "CPU" if resource == CPU else resource


def say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    for line in Text(printable(text), style).wrap(console, max(1, console.width - indent)):
        line.rstrip()
        console.print(Text(" " * indent) + line, soft_wrap=True)


def amount(resource: str, value: float) -> str:
    if resource == CPU:
        return f"{value:.0f}m"
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{value / 2**30:.1f}Gi" if value >= 2**30 else f"{value / 2**20:.0f}Mi"
    return f"{value:g}"


def plain_amount(resource: str, value: float) -> str:
    """Give CPU in cores, for a reader who does not write manifests."""
    if resource != CPU:
        return amount(resource, value)
    cores = f"{value / 1000:,.{0 if value >= 10**5 else 1 if value >= 1000 else 2}f}"
    return f"{cores} cores"


def span(hours: float) -> str:
    number, unit = (round(hours / 24, 1), "day") if hours >= 48 else (round(hours, 1), "hour")
    return f"{number:g} {unit}{'' if number == 1 else 's'}"


def hours(number: float, noun: str = "hour") -> str:
    return (
        f"{number:,.0f} {noun}s"
        if number >= 10
        else f"{round(number, 1):g} {noun}{'s' * (round(number, 1) != 1)}"
    )


def between(percents: Range) -> str:
    low, high = (f"{each:.0f}%" for each in (percents.low, percents.high))
    return f"at about {high}" if low == high else f"between {low} and {high}"


def day(at: datetime) -> str:
    return f"{at.day} {at:%b %Y}"


def moment(at: datetime) -> str:
    """Midnight in UTC goes by its day alone."""
    at = at.astimezone(UTC)
    return f"{day(at)}{f' at {at:%H:%M} UTC' * bool(at.hour or at.minute)}"


def age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.0f}h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def pairs(resources: list[str]) -> list[list[str]]:
    """Two resources fit side by side in 80 columns."""
    return [resources[start : start + 2] for start in range(0, len(resources), 2)]


def distinct(names: Sequence[str], width: int) -> dict[str, str]:
    """Shorten each name in the first way that keeps them all apart. EKS's differ before their domain."""
    for cut in (lambda name: name.partition(".")[0] if len(name) > width else name), str:
        short = {name: shortened(cut(name), width) for name in names}
        if len(set(short.values())) == len(short):
            return short
    return {name: printable(name) for name in names}


def shortened(name: str, width: int) -> str:
    """Nodes' names differ at the end, so it is the middle that goes."""
    name = printable(name)
    head = (width - 2) // 2
    return name if len(name) <= width else f"{name[:head]}..{name[head + 2 - width :]}"

"""Formatting of amounts, times and names for text output."""

import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from extender.logs import printable
from extender.model.quantity import CPU, MEMORY
from extender.results import Range

RESOURCES = {CPU: "CPU", MEMORY: "Memory"}


def noun_of(resource: str) -> str:
    """A resource's name as it is written in the middle of a sentence."""
    return "CPU" if resource == CPU else resource


def say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Print indented text, wrapped only at spaces. Markup and control characters are not interpreted."""
    width = max(1, console.width - indent)
    for line in textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False) or [""]:
        console.print(Text(" " * indent) + Text(line, style), soft_wrap=True)


def amount(resource: str, value: float) -> str:
    """Millicores, bytes or a count as a Kubernetes quantity, such as 250m or 1.5Gi."""
    if resource == CPU:
        return f"{value:.0f}m"
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{value / 2**30:.1f}Gi" if value >= 2**30 else f"{value / 2**20:.0f}Mi"
    return f"{value:g}"


def plain_amount(resource: str, value: float) -> str:
    """An amount with CPU in cores rather than millicores, for a reader who does not write manifests."""
    if resource != CPU:
        return amount(resource, value)
    cores = value / 1000
    if cores >= 100:
        return f"{cores:,.0f} cores"
    return f"{cores:.1f} cores" if cores >= 1 else f"{cores:.2f} cores"


def hours_or_days(hours: float) -> str:
    """A duration in hours, or in days from 48 hours up."""
    if hours >= 48:
        return _to_one_decimal(hours / 24, "day")
    return _to_one_decimal(hours, "hour")


def hours(number: float, noun: str = "hour") -> str:
    """A number with its noun, such as "2.5 hours". From 10 up it is rounded to a whole number."""
    text = rounded(number)
    return f"1 {noun}" if text == "1" else f"{text} {noun}s"


def rounded(number: float) -> str:
    """A number to one decimal, or from 10 up, whole."""
    return f"{number:,.0f}" if number >= 10 else f"{round(number, 1):g}"


def _to_one_decimal(number: float, noun: str) -> str:
    number = round(number, 1)
    return f"1 {noun}" if number == 1 else f"{number:g} {noun}s"


def between(percents: Range) -> str:
    low, high = f"{percents.low:.0f}%", f"{percents.high:.0f}%"
    return f"about {high}" if low == high else f"{low} to {high}"


def day(at: datetime) -> str:
    return f"{at.day} {at:%b %Y}"


def moment(at: datetime) -> str:
    """The date and time in UTC, or only the date at midnight."""
    at = at.astimezone(UTC)
    if at.hour or at.minute:
        return f"{day(at)} at {at:%H:%M} UTC"
    return day(at)


def age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.0f}h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def list_names(names: Sequence[str], most: int = 5) -> str:
    """The first `most` names, and a count of the rest."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def pairs(resources: list[str]) -> list[list[str]]:
    """The resources in groups of two, which is how many fit side by side in 80 columns."""
    return [resources[start : start + 2] for start in range(0, len(resources), 2)]


def distinct(names: Sequence[str], width: int) -> dict[str, str]:
    """Map each name to a form of at most `width` characters, or to itself if the short forms would collide.

    Dropping the domain is tried first, because EKS's node names differ only before it.
    """
    without_domain = {name: name.partition(".")[0] if len(name) > width else name for name in names}
    whole = {name: name for name in names}
    for forms in (without_domain, whole):
        short = {name: shortened(form, width) for name, form in forms.items()}
        if len(set(short.values())) == len(short):
            return short
    return {name: printable(name) for name in names}


def shortened(name: str, width: int) -> str:
    """Cut a name to `width` by removing its middle, since node names usually differ at the end."""
    name = printable(name)
    head = (width - 2) // 2
    return name if len(name) <= width else f"{name[:head]}..{name[head + 2 - width :]}"

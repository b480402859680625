"""Amounts, ages and names as people read them."""

from extender.logs import printable
from extender.model.quantity import CPU, MEMORY


def amount(resource: str, value: float) -> str:
    if resource == CPU:
        return f"{value:.0f}m"
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{value / 2**30:.1f}Gi" if value >= 2**30 else f"{value / 2**20:.0f}Mi"
    return f"{value:g}"


def age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.0f}h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def pairs(resources: list[str]) -> list[list[str]]:
    """Two resources fit side by side in 80 columns."""
    return [resources[start : start + 2] for start in range(0, len(resources), 2)]


def shortened(name: str, width: int) -> str:
    """Nodes' names differ at the end, so it is the middle that goes."""
    name = printable(name)
    head = (width - 2) // 2
    return name if len(name) <= width else f"{name[:head]}..{name[head + 2 - width :]}"

"""A table of the standard deviation and maximum of the nodes' utilization, before and after a change."""

from rich.console import Console
from rich.table import Table

from extender.commands.shared.words import RESOURCES
from extender.simulation.simulation import Level


def show_levels(before: Level, after: Level, after_title: str, console: Console) -> None:
    table = Table("", "sd now", after_title, "hottest now", after_title, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, title in RESOURCES.items():
        old, new = getattr(before, name), getattr(after, name)
        table.add_row(title, f"{old.sd:.1f}", f"{new.sd:.1f}", f"{old.max:.0f}%", f"{new.max:.0f}%")
    console.print(table)

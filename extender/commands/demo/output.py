"""Each node's load under stock and under Plimsoll, side by side."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared.bars import bar
from extender.results import Result
from extender.scheduler.usage.spread import Spread


class NodeLevel(Result):
    name: str
    cores: float
    memory_gib: float
    pods: int
    cpu: float
    memory: float
    """Like `cpu`, a percentage of allocatable."""


class Levels(Result):
    nodes: list[NodeLevel]
    cpu: Spread
    memory: Spread


class Comparison(Result):
    name: str
    about: str
    stock: Levels
    plimsoll: Levels


class BrokenNode(Result):
    node: str
    new_pods: int
    before: int
    """Plimsoll gave it this many of those while it was sound. The next two are after it broke."""
    stock: int
    plimsoll: int


class Demo(Result):
    cases: list[Comparison]
    broken_node: BrokenNode


def show_demo(demo: Demo, console: Console) -> None:
    for comparison in demo.cases:
        _show_comparison(comparison, console)
    console.print("\nsd is the standard deviation of the nodes' load, in points. Lower is more level.")
    broken = demo.broken_node
    console.print(
        f"\nThen {broken.node} broke: it stayed Ready, and its pods did not. The demo dates that back by 5 "
        f"minutes, which is how long Plimsoll waits. Of {broken.new_pods} new pods, it was given:\n",
        highlight=False,
    )
    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_row("with Plimsoll, before it broke", str(broken.before))
    table.add_row("by stock kube-scheduler, afterwards", str(broken.stock))
    table.add_row("with Plimsoll, afterwards", str(broken.plimsoll), style="bold")
    console.print(table)


def _show_comparison(comparison: Comparison, console: Console) -> None:
    sides = (comparison.stock, comparison.plimsoll)
    console.print(Text(f"\n{comparison.about}"))
    for resource, title in [("cpu", "CPU"), ("memory", "Memory")]:
        table = Table(title, "", "stock kube-scheduler", "with Plimsoll", box=None, pad_edge=False)
        table.columns[1].justify, table.columns[1].width = "right", 8
        for nodes in zip(*(side.nodes for side in sides), strict=True):
            size = f"{nodes[0].cores:g} cores" if resource == "cpu" else f"{nodes[0].memory_gib:g} GiB"
            percents = [getattr(node, resource) for node in nodes]
            table.add_row(
                Text(nodes[0].name), size, *(bar(console, 22, p).append(f"{p:4.0f}%") for p in percents)
            )
        spreads = [getattr(side, resource) for side in sides]
        table.add_row("", "", *(f"sd {s.sd:.1f}, hottest {s.max:.0f}%" for s in spreads), style="bold")
        console.print()
        console.print(table)

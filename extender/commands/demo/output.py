"""The demo's results, and their text: each node's load without and with Plimsoll, side by side."""

from msgspec import field
from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared.bars import bar
from extender.results import Result
from extender.scheduler.usage.spread import Spread


class NodeLoad(Result):
    """A node's size, and the load that a scheduler put on it."""

    name: str
    cores: float
    memory_gib: float
    pods: int
    cpu: float
    """Percent of allocatable."""
    memory: float
    """Percent of allocatable."""


class ClusterLoad(Result):
    """The load of every node under one scheduler, and how uneven it is."""

    nodes: list[NodeLoad]
    cpu: Spread
    memory: Spread


class SchedulerComparison(Result):
    """The same workloads, placed by the default scheduler and by Plimsoll."""

    name: str
    about: str
    """A description for the reader."""
    default: ClusterLoad = field(name="stock")
    plimsoll: ClusterLoad


class BrokenNode(Result):
    """How many new pods went to a node that stayed Ready while its pods became unready."""

    node: str
    new_pods: int
    """The number of pods created for each of the three counts."""
    before: int
    """Pods that Plimsoll put on the node while it was healthy."""
    default: int = field(name="stock")
    """Pods that the default scheduler put on the node after it broke."""
    plimsoll: int
    """Pods that Plimsoll put on the node after it broke."""


class Demo(Result):
    """The JSON of `plimsoll demo`."""

    cases: list[SchedulerComparison]
    broken_node: BrokenNode


def show_demo(demo: Demo, console: Console) -> None:
    for comparison in demo.cases:
        _show_comparison(comparison, console)
    console.print("\nsd is the standard deviation of the nodes' load, in points. Lower is more even.")
    broken = demo.broken_node
    console.print(
        f"\nThen {broken.node} broke: it stayed Ready, but its pods did not. Plimsoll reacts to that after 5 "
        f"minutes, which the demo skips. Of {broken.new_pods} new pods, the node was given:\n",
        highlight=False,
    )
    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_row("with Plimsoll, before it broke", str(broken.before))
    table.add_row("by the default scheduler, afterwards", str(broken.default))
    table.add_row("with Plimsoll, afterwards", str(broken.plimsoll), style="bold")
    console.print(table)
    console.print("\nTo see what Plimsoll would change in your own cluster: plimsoll report")


def _show_comparison(comparison: SchedulerComparison, console: Console) -> None:
    sides = (comparison.default, comparison.plimsoll)
    console.print(Text(f"\n{comparison.about}"))
    for resource, title in [("cpu", "CPU"), ("memory", "Memory")]:
        table = Table(title, "", "default scheduler", "with Plimsoll", box=None, pad_edge=False)
        table.columns[1].justify = "right"
        table.columns[1].width = 8
        for nodes in zip(*(side.nodes for side in sides), strict=True):
            size = f"{nodes[0].cores:g} cores" if resource == "cpu" else f"{nodes[0].memory_gib:g} GiB"
            percents = [getattr(node, resource) for node in nodes]
            bars = [bar(console, 22, percent).append(f"{percent:4.0f}%") for percent in percents]
            table.add_row(Text(nodes[0].name), size, *bars)
        spreads = [getattr(side, resource) for side in sides]
        summaries = [f"sd {spread.sd:.1f}, hottest {spread.max:.0f}%" for spread in spreads]
        table.add_row("", "", *summaries, style="bold")
        console.print()
        console.print(table)

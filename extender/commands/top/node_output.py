"""`plimsoll top NODE`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.top.output import show_nodes
from extender.logs import printable
from extender.model.disruption.not_evictable import FIXES, with_fix
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.results.node_pods import NodePods, PodUse


def show_node_pods(result: NodePods, console: Console, limit: int) -> None:
    """Print the node's utilization, and a table of its first `limit` pods. A limit of 0 shows all."""
    node = result.nodes[0]
    pods = result.pods
    state = f"{'over' if node.over_ceiling else 'under'} the ceiling of {result.ceiling:g}%"
    words.say(console, f"{node.name} is {state}, with {words.count(len(pods), 'pod')}.")
    if node.pressure is not None:
        console.print(f"Its pressure is {node.pressure:.0f}%.")
    show_nodes(result, console, limit=0)
    table = Table("pod", "cpu", "req.", "memory", "req.", "eviction", box=None, pad_edge=False)
    for column in table.columns[1:-1]:
        column.justify = "right"
        column.no_wrap = True
    shown = pods[:limit] if limit else pods
    names = words.distinct([pod.name for pod in shown], max(28, console.width - 60))
    for pod in shown:
        table.add_row(
            Text(names[pod.name], overflow="fold"),
            _use_cell(pod, CPU),
            _request_cell(pod, CPU),
            _use_cell(pod, MEMORY),
            _request_cell(pod, MEMORY),
            Text(printable(_eviction(pod))),
        )
    if len(shown) < len(pods):
        table.add_row(f"... {words.count(len(pods) - len(shown), 'more pod')}", style="bright_black")
    if any(result.outside_pods.values()):
        cpu = words.amount(CPU, result.outside_pods[CPU])
        memory = words.amount(MEMORY, result.outside_pods[MEMORY])
        table.add_row("(outside pods)", cpu, "", memory, "", "", style="bright_black")
    console.print()
    console.print(table)
    if notes := _notes(shown):
        console.print()
        for note in notes:
            words.say(console, note)
    if node.over_ceiling and any(pod.movable for pod in pods):
        console.print("\nTo see which evictions would help: plimsoll rebalance")


def _uses_more_than_requested(pod: PodUse, resource: str) -> bool:
    return pod.latest is not None and pod.latest[resource] > pod.requested[resource]


def _use_cell(pod: PodUse, resource: str) -> Text:
    """The pod's use, with ~ before an estimate and * after a sample that is over the request."""
    if pod.latest is None:
        return Text(f"~{words.amount(resource, pod.used[resource])}")
    amount = words.amount(resource, pod.latest[resource])
    if _uses_more_than_requested(pod, resource):
        return Text(f"{amount}*", "red")
    return Text(amount)


def _request_cell(pod: PodUse, resource: str) -> str:
    requested = pod.requested[resource]
    return words.amount(resource, requested) if requested else "-"


def _eviction(pod: PodUse) -> str:
    if pod.movable:
        return "possible"
    if pod.movable is None:
        return f"unknown: {pod.stays_because}"
    return f"blocked: {pod.stays_because}"


def _notes(pods: list[PodUse]) -> list[str]:
    """The footnotes that apply to a table of these pods, and then the fix for each reason that has one."""
    notes = []
    if any(pod.latest for pod in pods):
        notes.append("A pod's use is its latest sample.")
    if any(pod.latest is None for pod in pods):
        notes.append("~ marks an estimate.")
    if any(_uses_more_than_requested(pod, resource) for pod in pods for resource in pod.requested):
        notes.append("* marks use above the request.")
    legend = [" ".join(notes)] if notes else []
    reasons = dict.fromkeys(pod.stays_because for pod in pods)
    return legend + [with_fix(reason) for reason in reasons if reason in FIXES]

"""`plimsoll top NODE`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.top.output import show_nodes
from extender.logs import printable
from extender.model.disruption.not_evictable import FIXES, LIFTED_BY_ALWAYS
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.results.node_pods import NodePods, PodUse


def show_node_pods(result: NodePods, console: Console, limit: int) -> None:
    """Print the node's utilization, and a table of its first `limit` pods. A limit of 0 shows all."""
    node = result.nodes[0]
    pods = result.pods
    state = f"{'over' if node.over_ceiling else 'under'} the ceiling of {result.ceiling:g}%"
    console.print(Text(printable(f"{node.name} is {state}, with {words.count(len(pods), 'pod')}.")))
    if node.pressure is not None:
        console.print(f"Its pressure is {node.pressure:.0f}%.")
    show_nodes(result, console, limit=0)
    table = Table("pod", "cpu", "req.", "memory", "req.", "could move", box=None, pad_edge=False)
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
            Text(printable(_could_move(pod))),
        )
    if len(shown) < len(pods):
        table.add_row(f"... {words.count(len(pods) - len(shown), 'more pod')}", style="bright_black")
    if any(result.outside_pods.values()):
        cpu = words.amount(CPU, result.outside_pods[CPU])
        memory = words.amount(MEMORY, result.outside_pods[MEMORY])
        table.add_row("(outside pods)", cpu, "", memory, "", "no", style="bright_black")
    console.print()
    console.print(table)
    console.print()
    words.say(console, " ".join(_notes(shown)))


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


def _could_move(pod: PodUse) -> str:
    if pod.movable:
        return "yes"
    if pod.movable is None:
        return f"unknown: {pod.stays_because}"
    return f"no: {pod.stays_because}"


def _notes(pods: list[PodUse]) -> list[str]:
    """The footnotes that apply to a table of these pods."""
    notes = []
    if any(pod.latest for pod in pods):
        notes.append("Use is each pod's latest sample.")
    if any(pod.latest is None for pod in pods):
        notes.append("~ marks an estimate.")
    if any(_uses_more_than_requested(pod, resource) for pod in pods for resource in pod.requested):
        notes.append("* is more than the pod requests.")
    if any(pod.movable for pod in pods):
        notes.append("`plimsoll rebalance` says where the pods that could move would go.")
    if any(pod.stays_because in LIFTED_BY_ALWAYS for pod in pods):
        notes.append('The annotation plimsoll/evict: "always" would let some of the others move.')
    for reason in dict.fromkeys(pod.stays_because for pod in pods):
        if reason in FIXES and reason not in LIFTED_BY_ALWAYS:
            notes.append(f'For "{reason}", {FIXES[reason]}.')
    return notes

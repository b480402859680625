"""`plimsoll top NODE`, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.commands.shared import words
from extender.commands.top.output import show_nodes
from extender.logs import printable
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.eviction.eligibility import LIFTED_BY_ALWAYS
from extender.server.node_pods import NodePods, PodUse


def show_node_pods(result: NodePods, console: Console, limit: int) -> None:
    """A limit of 0 shows every pod."""
    (node,), pods = result.nodes, result.pods
    state = f"{'over' if node.over_ceiling else 'under'} the ceiling of {result.ceiling:g}%"
    console.print(Text(printable(f"{node.name} is {state}, with {words.count(len(pods), 'pod')}.")))
    if node.pressure is not None:
        console.print(f"Its pressure is {node.pressure:.0f}%.")
    show_nodes(result, console, 0)
    table = Table("pod", "cpu", "req.", "memory", "req.", "could move", box=None, pad_edge=False)
    for column in table.columns[1:-1]:
        column.justify, column.no_wrap = "right", True
    shown = pods[: limit or None]
    names = words.distinct([pod.name for pod in shown], max(28, console.width - 60))
    for pod in shown:
        cells = (cell for resource in (CPU, MEMORY) for cell in _use_and_request(pod, resource))
        table.add_row(Text(names[pod.name], overflow="fold"), *cells, Text(printable(_could_move(pod))))
    if len(shown) < len(pods):
        table.add_row(f"... {words.count(len(pods) - len(shown), 'more pod')}", style="bright_black")
    if any(result.outside_pods.values()):
        cpu, memory = (words.amount(resource, result.outside_pods[resource]) for resource in (CPU, MEMORY))
        table.add_row("(outside pods)", cpu, "", memory, "", "no", style="bright_black")
    console.print()
    console.print(table)
    console.print()
    for note in _notes(shown):
        words.say(console, note)


def _use_and_request(pod: PodUse, resource: str) -> tuple[Text, str]:
    used, requested = (pod.latest or pod.used)[resource], pod.requested[resource]
    amount = "~" * (pod.latest is None) + words.amount(resource, used)
    is_over = pod.latest is not None and used > requested
    return Text(amount + "*" * is_over, "red" * is_over), words.amount(
        resource, requested
    ) if requested else "-"


def _could_move(pod: PodUse) -> str:
    return "yes" if pod.movable else f"{'unknown' if pod.movable is None else 'no'}: {pod.stays_because}"


def _notes(pods: list[PodUse]) -> list[str]:
    is_over = any(pod.latest and pod.latest[r] > pod.requested[r] for pod in pods for r in pod.requested)
    notes = {
        "Use is each pod's latest sample.": any(pod.latest for pod in pods),
        "~ marks an estimate.": any(pod.latest is None for pod in pods),
        "* is more than the pod requests.": is_over,
        "`plimsoll rebalance` says where the pods that could move would go.": any(
            pod.movable for pod in pods
        ),
        'The annotation plimsoll/evict: "always" would let some of the others move.': any(
            pod.stays_because in LIFTED_BY_ALWAYS for pod in pods
        ),
    }
    return [" ".join(note for note, applies in notes.items() if applies)]

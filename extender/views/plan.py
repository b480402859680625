"""`plimsoll plan`, as text."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from extender.logs import printable
from extender.model.core_annotations import PIN_CPU
from extender.model.quantity import CPU, PODS
from extender.plan.plan import Plan, WorkloadPlan
from extender.plan.shortfall import Shortfall
from extender.results import Change
from extender.views import coverage, words
from extender.views.bars import bar

_NAME_WIDTH = 21
_BAR_WIDTH = 12


def show_plan(plan: Plan, ceiling: float, limit: int, console: Console) -> None:
    sentences = [sentence for workload in plan.workloads for sentence in _about(workload)]
    if plan.without:
        sentences.insert(0, f"Without {words.some(plan.without)}, everything fits.")
    if plan.unplanned:
        sentences.append(f"Not planned: {', '.join(plan.unplanned)}.")
    for sentence in sentences:
        console.print(Text(printable(sentence)))

    nodes = sorted(plan.nodes, key=lambda node: -node.added)
    shown = nodes[: limit or None]
    names = words.distinct([node.name for node in shown], _NAME_WIDTH)
    resources = list(dict.fromkeys(resource for node in nodes for resource in node.used))
    for pair in words.pairs(resources):
        table = Table(
            "node",
            "new",
            *(Column(Text(printable(name))) for name in pair),
            box=None,
            pad_edge=False,
            padding=(0, 1, 0, 0),
        )
        table.columns[1].justify = "right"
        for node in shown:
            cells = (_cell(node.used.get(resource), ceiling, console) for resource in pair)
            table.add_row(Text(names[node.name]), f"+{node.added}" if node.added else "", *cells)
        console.print()
        console.print(table)
    if hidden := nodes[len(shown) :]:
        replicas = words.count(sum(node.added for node in hidden), "replica")
        console.print(f"... {words.count(len(hidden), 'more node')}, with {replicas}; --limit 0 shows all")
    console.print(f"\n{_basis(plan)}")


def _basis(plan: Plan) -> str:
    if not plan.measured:
        return "Before > after, by requests, as there are no metrics. The line is the ceiling."
    use = "partly estimated" if coverage.is_low(plan.pod_coverage) else "measured"
    gaps = coverage.about_pods(plan.pod_coverage) + coverage.about_nodes(plan.sampled_nodes, len(plan.nodes))
    return "\n".join([f"Before > after, by {use} use. The line is the ceiling.", *gaps])


def _about(workload: WorkloadPlan) -> list[str]:
    nodes = words.count(len(workload.placements), "node")
    replacing = f", in place of {workload.replaced:,}" if workload.replaced else ""
    sentences = [f"{workload.name} fits: {words.count(workload.replicas, 'replica')} on {nodes}{replacing}."]
    sentences += [f"  {note}" for note in workload.notes]
    if workload.unchecked:
        sentences.append(f"  Not checked, so pods may go elsewhere or wait: {', '.join(workload.unchecked)}.")
    if workload.advised:
        sentences.append(f"  kube-scheduler may choose otherwise, for: {', '.join(workload.advised)}.")
    return sentences


def _cell(change: Change | None, ceiling: float, console: Console) -> Text:
    if change is None:
        return Text()
    drawn = bar(console, _BAR_WIDTH, change.before, more=change.after - change.before, ceiling=100 * ceiling)
    return drawn.append(f"{change.before:4.0f} >{change.after:4.0f}% ")


def describe_shortfall(shortfall: Shortfall) -> str:
    needed, short = words.count(shortfall.needed, "replica"), shortfall.needed - shortfall.fit
    parts = [f"{shortfall.workload} needs {needed} and {shortfall.fit:,} fit: {short:,} short"]
    if shortfall.while_rolling:
        parts[0] += ", and its rollout may stop no more old pods to make room"
    if shortfall.nodes:
        parts[0] += f", on {words.some(shortfall.nodes, 10)}"
    for resource, nodes in shortfall.ran_out.items():
        missing = words.amount(CPU if resource == PIN_CPU else resource, shortfall.missing[resource])
        name = {PIN_CPU: "cores to pin", PODS: "the pod count"}.get(resource, resource)
        why = f"the rest need {missing}" if shortfall.missing[resource] else "a pinned pod must request CPU"
        parts.append(f"{name} ran out on {words.count(nodes, 'node')} ({why})")
    parts += [
        f"{reason} rules out {words.count(nodes, 'node')}" for reason, nodes in shortfall.ruled_out.items()
    ]
    return "; ".join(parts if len(parts) > 1 else [*parts, "the cluster has no nodes"])

"""`plimsoll plan`, as text."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from extender.commands.plan.admission import DRY_RUN, MODEL
from extender.commands.plan.plan import Plan, WorkloadPlan
from extender.commands.plan.shortfall import Shortfall
from extender.commands.shared import coverage, words
from extender.commands.shared.bars import bar
from extender.logs import printable
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, PODS
from extender.results import Change

_NAME_WIDTH = 21
_BAR_WIDTH = 12
_MAX_UNCHECKED_SHOWN = 5
_ADMISSION = {
    DRY_RUN: "A server-side dry run showed what admission does.",
    MODEL: "Where there was no dry run, admission was worked out from what could be read.",
}


def show_plan(plan: Plan, ceiling: float, limit: int, console: Console) -> None:
    if not plan.shortfall:
        _show_placements(plan, ceiling, limit, console)
    console.print(Text(printable(as_sentence(plan.verdict)), "bold"), soft_wrap=True)


def as_sentence(verdict: str) -> str:
    return f"{verdict[0].upper()}{verdict[1:]}."


def verdict_of(plan: Plan) -> str:
    """The outcome and its main reason, in one line."""
    if plan.shortfall:
        why = _describe_shortfall(plan.shortfall)
    elif plan.over_limit:
        worst, others = plan.over_limit[0], len({over.node for over in plan.over_limit}) - 1
        why = f"{worst.node} would use {worst.used.after:.0f}% of its {worst.resource}"
        why += f", and the limit is {worst.limit:g}%"
        if others:
            why += f"; {words.count(others, 'more node')} would pass it too"
    elif unchecked := plan.all_unchecked:
        why = "; ".join(unchecked[:_MAX_UNCHECKED_SHOWN])
        if len(unchecked) > _MAX_UNCHECKED_SHOWN:
            why += f"; and {len(unchecked) - _MAX_UNCHECKED_SHOWN:,} more"
    else:
        pods = words.count(sum(workload.replicas for workload in plan.workloads), "pod")
        why = f"{pods} would be placed" + (
            f", without {words.list_names(plan.without)}" if plan.without else ""
        )
    return f"{plan.outcome}: {why}"


def _show_placements(plan: Plan, ceiling: float, limit: int, console: Console) -> None:
    sentences = [sentence for workload in plan.workloads for sentence in _describe_workload(workload)]
    for title, things in [("Not planned", plan.unplanned), ("Left out", plan.left_out)]:
        if things:
            sentences.append(f"{title}: {'; '.join(things)}.")
    if plan.gave_way:
        sentences.append(f"Preempted, as their priority is negative: {words.list_names(plan.gave_way, 20)}.")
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
    if bases := {workload.admission for workload in plan.workloads} & _ADMISSION.keys():
        console.print(" ".join(sentence for basis, sentence in _ADMISSION.items() if basis in bases))
    console.print()


def _basis(plan: Plan) -> str:
    """The legend under the table, which says what its figures are based on."""
    if not plan.measured:
        return "Before > after, by requests, as there are no metrics. The line is the ceiling."
    use = "partly estimated" if coverage.is_low(plan.pod_coverage) else "measured"
    gaps = coverage.about_pods(plan.pod_coverage) + coverage.about_nodes(plan.sampled_nodes, len(plan.nodes))
    return "\n".join([f"Before > after, by {use} use. The line is the ceiling.", *gaps])


def _describe_workload(workload: WorkloadPlan) -> list[str]:
    nodes = words.count(len(workload.placements), "node")
    replacing = f", in place of {workload.replaced:,}" if workload.replaced else ""
    sentences = [f"{workload.name}: {words.count(workload.replicas, 'replica')} on {nodes}{replacing}."]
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


def _describe_shortfall(shortfall: Shortfall) -> str:
    if shortfall.refused and not (shortfall.fit or shortfall.while_rolling):
        return f"the API server would refuse {shortfall.workload}: {shortfall.refused}"
    needed, short = words.count(shortfall.needed, "replica"), shortfall.needed - shortfall.fit
    parts = [f"{shortfall.workload} needs {needed} and {shortfall.fit:,} fit: {short:,} short"]
    if shortfall.while_rolling:
        parts[0] += ", and its rollout may stop no more old pods to make room"
    if shortfall.refused:
        parts.append(shortfall.refused)
    if shortfall.nodes:
        parts[0] += f", on {words.list_names(shortfall.nodes, 10)}"
    for resource, nodes in shortfall.ran_out.items():
        missing = words.amount(CPU if resource == PIN_CPU else resource, shortfall.missing[resource])
        name = {PIN_CPU: "cores to pin", PODS: "the pod count"}.get(resource, resource)
        why = f"the rest need {missing}" if shortfall.missing[resource] else "a pinned pod must request CPU"
        parts.append(f"{name} ran out on {words.count(nodes, 'node')} ({why})")
    parts += [
        f"{reason} rules out {words.count(nodes, 'node')}" for reason, nodes in shortfall.ruled_out.items()
    ]
    return "; ".join(parts if len(parts) > 1 else [*parts, "the cluster has no nodes"])

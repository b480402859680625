"""`plimsoll plan`, as text. The last line is the verdict, which is never wrapped because CI reads it."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from extender.commands.plan.admission import DRY_RUN, MODEL
from extender.commands.plan.plan import Plan, PlanOutcome, WorkloadPlan
from extender.commands.plan.shortfall import Shortfall
from extender.commands.shared import coverage, words
from extender.commands.shared.bars import bar
from extender.commands.shared.columns import show_columns
from extender.logs import printable
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import CPU, PODS
from extender.results import Change

_NAME_WIDTH = 21
_BAR_WIDTH = 12
_MAX_UNCHECKED_SHOWN = 5
_ADMISSION = {
    DRY_RUN: "Admission was checked with a server-side dry run.",
    MODEL: "Without a server-side dry run, a webhook or policy could still refuse a pod.",
}


def show_plan(plan: Plan, ceiling: float, limit: int, console: Console) -> None:
    if plan.shortfall:
        _show_shortfall(plan.shortfall, console)
    else:
        _show_workloads(plan, console)
        _show_nodes(plan, ceiling, limit, console)
        _show_basis(plan, console)
    console.print()
    if step := _next_step(plan):
        words.say(console, step)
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


def _next_step(plan: Plan) -> str | None:
    shortfall = plan.shortfall
    if shortfall and shortfall.refused:
        return "Next, change the manifest, or the quota or policy that refuses it."
    if shortfall and shortfall.while_rolling:
        return "Next, raise maxUnavailable, or add nodes."
    if shortfall and shortfall.nodes:
        return "Next, make room on those nodes, or lower the DaemonSet's requests."
    if shortfall and not shortfall.ran_out and shortfall.ruled_out:
        return "Next, relax the constraints, or add nodes that meet them."
    if shortfall:
        return "Next, add nodes, or lower the requests or the number of replicas."
    if plan.over_limit:
        return "Next, add nodes, or run fewer replicas."
    if plan.outcome is PlanOutcome.UNCHECKED:
        return (
            "With --no-strict, what could not be checked does not fail the plan." if plan.workloads else None
        )
    return None if plan.without else "Next, add --without NODE to check that it still fits if a node is lost."


def _show_shortfall(shortfall: Shortfall, console: Console) -> None:
    if _is_refused_outright(shortfall):
        words.say(console, f"The API server would refuse {shortfall.workload}.", "bold")
    else:
        needed = words.count(shortfall.needed, "replica")
        words.say(console, f"{shortfall.workload}: {shortfall.fit:,} of {needed} would fit.", "bold")
    if shortfall.refused:
        words.say(console, shortfall.refused, indent=2)
    if shortfall.nodes:
        words.say(console, f"It does not fit on {words.list_names(shortfall.nodes, 10)}.")
    rows = [
        [f"{nodes:,}", f"{_resource_name(resource)} ran out ({_still_needed(shortfall, resource)})"]
        for resource, nodes in shortfall.ran_out.items()
    ]
    rows += [[f"{nodes:,}", f"ruled out by {reason}"] for reason, nodes in shortfall.ruled_out.items()]
    if rows:
        console.print()
        show_columns(console, ["nodes", "why the next replica does not fit"], rows, "><")


def _show_workloads(plan: Plan, console: Console) -> None:
    for workload in plan.workloads:
        headline, *notes = _describe_workload(workload)
        words.say(console, headline, "bold")
        for note in notes:
            words.say(console, note, indent=2)
    sentences = []
    for title, things in [("Not planned", plan.unplanned), ("Left out", plan.left_out)]:
        if things:
            sentences.append(f"{title}: {'; '.join(things)}.")
    if plan.gave_way:
        sentences.append(f"Preempted, as their priority is negative: {words.list_names(plan.gave_way, 20)}.")
    for sentence in sentences:
        words.say(console, sentence)


def _show_nodes(plan: Plan, ceiling: float, limit: int, console: Console) -> None:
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


def _show_basis(plan: Plan, console: Console) -> None:
    """The legend under the table, which says what its figures are based on."""
    if plan.measured:
        shown = "partly estimated use" if coverage.is_low(plan.pod_coverage) else "measured use"
        notes = coverage.about_pods(plan.pod_coverage) + coverage.about_nodes(
            plan.sampled_nodes, len(plan.nodes)
        )
    else:
        shown, notes = "requests", []
    bases = {workload.admission for workload in plan.workloads}
    notes += [sentence for basis, sentence in _ADMISSION.items() if basis in bases]
    for sentence in (f"The bars show {shown} before and after, and the line is the ceiling.", *notes):
        words.say(console, sentence)


def _describe_workload(workload: WorkloadPlan) -> list[str]:
    nodes = words.count(len(workload.placements), "node")
    replacing = f", in place of {workload.replaced:,}" if workload.replaced else ""
    sentences = [f"{workload.name}: {words.count(workload.replicas, 'replica')} on {nodes}{replacing}."]
    sentences += workload.notes
    if workload.unchecked:
        sentences.append(
            f"Not checked, so its pods may land elsewhere or stay Pending: {', '.join(workload.unchecked)}."
        )
    if workload.advised:
        sentences.append(f"kube-scheduler may choose other nodes, because of: {', '.join(workload.advised)}.")
    return sentences


def _cell(change: Change | None, ceiling: float, console: Console) -> Text:
    if change is None:
        return Text()
    drawn = bar(console, _BAR_WIDTH, change.before, more=change.after - change.before, ceiling=100 * ceiling)
    return drawn.append(f"{change.before:4.0f} >{change.after:4.0f}% ")


def _describe_shortfall(shortfall: Shortfall) -> str:
    if _is_refused_outright(shortfall):
        return f"the API server would refuse {shortfall.workload}: {shortfall.refused}"
    needed, short = words.count(shortfall.needed, "replica"), shortfall.needed - shortfall.fit
    parts = [f"{shortfall.workload} needs {needed} and {shortfall.fit:,} fit: {short:,} short"]
    if shortfall.while_rolling:
        parts[0] += ", so its rollout would stall"
    if shortfall.refused:
        parts.append(shortfall.refused)
    if shortfall.nodes:
        parts[0] += f", on {words.list_names(shortfall.nodes, 10)}"
    for resource, nodes in shortfall.ran_out.items():
        name, why = _resource_name(resource), _still_needed(shortfall, resource)
        parts.append(f"{name} ran out on {words.count(nodes, 'node')} ({why})")
    parts += [
        f"{reason} rules out {words.count(nodes, 'node')}" for reason, nodes in shortfall.ruled_out.items()
    ]
    return "; ".join(parts if len(parts) > 1 else [*parts, "the cluster has no nodes"])


def _is_refused_outright(shortfall: Shortfall) -> bool:
    return bool(shortfall.refused) and not (shortfall.fit or shortfall.while_rolling)


def _resource_name(resource: str) -> str:
    return {PIN_CPU: "cores to pin", PODS: "the pod count"}.get(resource, resource)


def _still_needed(shortfall: Shortfall, resource: str) -> str:
    if missing := shortfall.missing[resource]:
        return f"the rest need {words.amount(CPU if resource == PIN_CPU else resource, missing)}"
    return "a pinned pod must request CPU"

"""The first lines, for a manager: the headline, and what each pool costs."""

from collections.abc import Iterator

from extender.commands.rightsize.output.section import (
    Section,
    count_of_nodes,
    money,
    number_of_nodes,
    pool_name,
)
from extender.commands.rightsize.results import Bill, NodeShape, PoolSaving, Rightsizing
from extender.commands.shared import words
from extender.scheduler.cache.queries.spare import ScaleDownLimit

LIMITS = {
    ScaleDownLimit.REQUESTS: "the requests fill its nodes",
    ScaleDownLimit.USAGE: "fewer nodes would run too hot",
    ScaleDownLimit.CONSTRAINTS: "its pods' constraints need the nodes",
    ScaleDownLimit.LAST_NODE: "each zone keeps a node",
    ScaleDownLimit.UNKNOWN: "too much of its use is unknown",
}


def saved_percent(result: Rightsizing) -> int:
    """What the changes themselves save, in percent of today's bill. Negative if the raises cost more."""
    return round(100 * (result.before.cost_ratio - result.after.cost_ratio))


def headline(result: Rightsizing) -> str:
    percent = saved_percent(result)
    if not percent:
        raised = len({change.workload for change in result.changes if change.raised})
        uses = "uses more than it requests" if raised == 1 else "use more than they request"
        text = "New requests would not cut the bill on these nodes."
        return f"{text} {words.count(raised, 'workload')} {uses}." if raised else text
    amount = ""
    if result.monthly_saving and not result.unpriced_nodes:
        amount = f", or {money(abs(result.monthly_saving))} a month"
    if percent < 0:
        return f"New requests would raise the bill by {-percent}%{amount}: workloads need more."
    blocked = ", but scale-down blockers take most of that" if result.mostly_blocked else ""
    workloads = words.count(result.changed_workloads, "workload")
    return f"New requests for {workloads} would cut the bill by {percent}%{amount}{blocked}."


def subheadings(result: Rightsizing) -> list[str]:
    lines = []
    if (unneeded := round(100 * (result.now.cost_ratio - result.before.cost_ratio))) > 0:
        lines.append(
            f"Apart from that, {unneeded}% of the bill is for nodes that today's requests do not need."
        )
    if shapes := result.on_node_shapes:
        cost = "" if result.unpriced_nodes else f": {money(shapes.monthly_cost)} a month"
        opening = (
            "With the recommended shape too" if saved_percent(result) > 0 else "With the recommended shape"
        )
        lines.append(f"{opening}, it would be {shapes.cost_ratio:.0%} of today's bill{cost}.")
    if result.blocked_nodes:
        lines.append(
            f"Until its blockers are lifted, scale-down stops {count_of_nodes(result.blocked_nodes)} short."
        )
    return lines


def costs(result: Rightsizing) -> Section:
    """For each pool: now, with the new requests, and on the recommended shape."""
    has_prices = result.now.monthly_cost is not None
    rows = []
    for pool in result.by_pool:
        name = pool_name(pool.name, len(result.by_pool))
        for position, (case, nodes, bill) in enumerate(_cases(pool)):
            cost = [money(bill.monthly_cost) or "no price"] if has_prices else []
            rows.append(["" if position else name, case, nodes, *cost, f"{bill.cost_ratio:.0%}"])
    columns = ["Pool", "", "Nodes", *(["A month"] if has_prices else []), "Bill"]
    return Section("", columns, rows, notes=list(_notes(result)))


def _cases(pool: PoolSaving) -> Iterator[tuple[str, str, Bill]]:
    yield f"now, on {pool.memory_per_core:g} GiB a core", number_of_nodes(pool.now.nodes), pool.now
    if number_of_nodes(pool.before.nodes) != number_of_nodes(pool.now.nodes):
        yield "what today's requests need", number_of_nodes(pool.before.nodes), pool.before
    low, likely, high = map(
        number_of_nodes, (pool.after.nodes_range.low, pool.after.nodes, pool.after.nodes_range.high)
    )
    yield "with the new requests", likely if low == high else f"{likely} ({low} to {high})", pool.after
    if shape := pool.node_shape:
        label = shape.name or f"{shape.memory_per_core:g} GiB a core"
        yield f"and on {label}", number_of_nodes(shape.nodes), shape


def _notes(result: Rightsizing) -> Iterator[str]:
    for pool in result.by_pool:
        where = f" for {pool.name}" if len(result.by_pool) > 1 else ""
        if pool.node_shape:
            yield f"Shape{where}: {_describe(pool.node_shape, pool.karpenter)}."
        if pool.after.nodes >= pool.before.nodes and not pool.more_nodes_needed:
            yield f"No saving from requests{where}: {LIMITS[pool.limited_by]}."
    if result.now.monthly_cost is not None and result.unpriced_nodes:
        yield f"The amounts leave out {words.count(result.unpriced_nodes, 'node')} with no --price."
    if any(pool.autoscaled for pool in result.by_pool):
        yield "An autoscaled pool's nodes are a mean over the last day."
    heat = result.heat
    highest = heat.peak_range.high
    margin = f", or {highest:.0f}% with a safety margin" if highest >= heat.peak + 1 else ""
    hot = f", passed for {words.hours(heat.hot_node_hours, 'node-hour')}" if heat.hot_node_hours else ""
    yield f"Peak under Plimsoll: {heat.peak:.0f}%{margin}. Ceiling: {result.ceiling:g}%{hot}."


def _describe(shape: NodeShape, is_karpenters: bool) -> str:
    if requirement := shape.karpenter_requirement:
        return f"in the NodePool, allow {', '.join(requirement.values)} in {requirement.key}"
    if is_karpenters:
        return f"in the NodePool, allow {shape.family} instance families"
    return f"{shape.family} nodes of {shape.cores:g} cores and {shape.cores * shape.memory_per_core:,.0f} GiB"

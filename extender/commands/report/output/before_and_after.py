"""`report --compare-at`, in sentences and rows. The text and the page both use them."""

from extender.commands.report.comparison import Comparison, Side
from extender.commands.shared import words


def headline(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    old, new = before.hot_node_hours_a_day, after.hot_node_hours_a_day
    heat = f"nodes ran hot for {words.hours(new, 'node-hour')} a day, against {round(old, 1):,g} before"
    if not (old or new):
        heat = "no node ran hot, as before" if not _unknown(comparison) else "no node was seen to run hot"
    nodes = f"there were {after.mean_nodes:,.1f} nodes on average, against {before.mean_nodes:,.1f}"
    has_changed = abs(after.mean_nodes - before.mean_nodes) >= 0.5
    return f"Since {words.moment(comparison.at)}, {heat}{f', and {nodes}' * has_changed}."


def rows(comparison: Comparison) -> list[tuple[str, str, str]]:
    def figures(side: Side) -> dict[str, str]:
        cost = {} if side.monthly_cost is None else {"Cost a month": f"{side.monthly_cost:,.0f}"}
        return {
            "Measured for": words.span(side.hours),
            "Hot node-hours a day": f"{side.hot_node_hours_a_day:,.1f}",
            "Peak": f"{side.peak:.0f}%",
            "Mean nodes": f"{side.mean_nodes:,.1f}",
            "Mean use": f"{side.mean_use:.0f}%",
            **{f"{words.RESOURCES[r]} load": words.plain_amount(r, load) for r, load in side.load.items()},
            **cost,
        }

    before, after = figures(comparison.before), figures(comparison.after)
    return [(name, before[name], after[name]) for name in before]


def notes(comparison: Comparison) -> list[str]:
    before, after = comparison.before, comparison.after
    said = ["These figures were measured, and nothing in them is simulated."]
    for resource in comparison.load_differs:
        old, new = before.load[resource], after.load[resource]
        by = f"{abs(100 * new / old - 100):.0f}% " if old else ""
        said.append(
            f"The load differed: {words.noun_of(resource)} use was {by}{'higher' if new > old else 'lower'} "
            "afterwards, which may explain some of the change."
        )
    if min(before.hours, after.hours) < 23:
        said.append("One side is shorter than a day, so it may lack the day's busiest hours.")
    if unknown := _unknown(comparison):
        said.append(
            f"The use of {words.hours(unknown, 'node-hour')} is unknown, and none of it counts as hot."
        )
    if unpriced := (before.unpriced_node_hours or 0) + (after.unpriced_node_hours or 0):
        said.append(f"The cost leaves out {words.hours(unpriced, 'node-hour')} with no price.")
    return said


def _unknown(comparison: Comparison) -> float:
    return comparison.before.unknown_node_hours + comparison.after.unknown_node_hours

"""`report --compare-at`: a headline, and a table of what was measured before and after."""

from extender.commands.report.comparison import MeasuredPeriod, PeriodComparison
from extender.commands.rightsize.output.section import Section
from extender.commands.shared import words


def headline(comparison: PeriodComparison) -> str:
    before, after = comparison.before, comparison.after
    old, new = before.hot_node_hours_a_day, after.hot_node_hours_a_day
    if old or new:
        text = f"hot node-hours a day went from {round(old, 1):,g} to {round(new, 1):,g}"
    elif _unknown_node_hours(comparison):
        text = "no node was seen to run hot"
    else:
        text = "no node ran hot, as before"
    old_nodes, new_nodes = before.mean_nodes, after.mean_nodes
    if old_nodes is not None and new_nodes is not None and abs(new_nodes - old_nodes) >= 0.5:
        text += f", and the mean number of nodes went from {old_nodes:,.1f} to {new_nodes:,.1f}"
    return f"Since {words.moment(comparison.at)}, {text}."


def table(comparison: PeriodComparison) -> Section:
    def figures(side: MeasuredPeriod) -> dict[str, str]:
        nodes = {} if side.mean_nodes is None else {"Mean nodes": f"{side.mean_nodes:,.1f}"}
        cost = {} if side.monthly_cost is None else {"Cost a month": f"{side.monthly_cost:,.0f}"}
        return {
            "Period": words.hours_or_days(side.hours),
            "Hot node-hours a day": f"{side.hot_node_hours_a_day:,.1f}",
            "Hottest node": f"{side.peak:.0f}%",
            **nodes,
            "Mean use": f"{side.mean_use:.0f}%",
            **{f"{words.RESOURCES[r]} load": words.plain_amount(r, load) for r, load in side.load.items()},
            **cost,
        }

    before, after = figures(comparison.before), figures(comparison.after)
    rows = [(name, before[name], after[name]) for name in before]
    return Section("", ["Measured", "Before", "After"], rows, notes=_notes(comparison), name_columns=1)


def _notes(comparison: PeriodComparison) -> list[str]:
    before, after = comparison.before, comparison.after
    sentences = []
    for resource in comparison.load_differs:
        old, new = before.load[resource], after.load[resource]
        by = f"{abs(100 * new / old - 100):.0f}% " if old else ""
        sentences.append(
            f"{words.RESOURCES[resource]} use was {by}{'higher' if new > old else 'lower'} "
            "afterwards, which may explain some of the change."
        )
    if min(before.hours, after.hours) < 23:
        sentences.append("One side is shorter than a day, so it may lack the day's busiest hours.")
    if unknown := _unknown_node_hours(comparison):
        sentences.append(
            f"The use of {words.hours(unknown, 'node-hour')} is unknown, and none of it counts as hot."
        )
    unattributed = words.hours(before.unattributed_node_hours + after.unattributed_node_hours, "node-hour")
    if before.mean_nodes is None:
        sentences.append(
            f"No number of nodes or cost is given, because the pool of {unattributed} of deleted nodes "
            "is unknown. The other figures leave those nodes out. Without --pool they are counted."
        )
    elif before.unattributed_node_hours or after.unattributed_node_hours:
        sentences.append(
            f"No cost is given, because {unattributed} of deleted nodes have no price and are in no "
            "known pool. Give prices by instance type."
        )
    elif unpriced := (before.unpriced_node_hours or 0) + (after.unpriced_node_hours or 0):
        sentences.append(f"The cost leaves out {words.hours(unpriced, 'node-hour')} with no price.")
    return sentences


def _unknown_node_hours(comparison: PeriodComparison) -> float:
    return comparison.before.unknown_node_hours + comparison.after.unknown_node_hours

"""`report --compare-at`: the measured history before and after one moment. Nothing here is simulated."""

from datetime import UTC, datetime
from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.errors import BadInputError
from extender.results import Result, points
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.simulation.backtest.prices import total

# If the load changed by more than this share, the report warns that the load may explain the difference.
_SIGNIFICANT_LOAD_CHANGE = 0.15
_MIN_HOURS = 1


class MeasuredPeriod(Result):
    """What the nodes did on one side of the moment. Hours in which no node has a sample are left out."""

    hours: float
    hot_node_hours_a_day: float
    peak: float
    """The highest utilization of any node, in percent."""
    mean_nodes: float | None
    """None if deleted nodes that may have been in the chosen pools could not be counted."""
    mean_use: float
    """The use of the fuller resource, in percent of all the nodes' allocatable."""
    load: dict[str, int]
    """The mean use of all the nodes together, by resource, in millicores and bytes."""
    unknown_node_hours: float
    unattributed_node_hours: float
    """The time of the deleted nodes that left the number of nodes or the cost in doubt."""
    monthly_cost: float | None
    """None without prices, or if the cost would leave out deleted nodes whose pool is unknown or gone."""
    unpriced_node_hours: float | None


class PeriodComparison(Result):
    """The measured history before and after the moment `at`."""

    at: datetime
    before: MeasuredPeriod
    after: MeasuredPeriod
    load_differs: list[str]
    """The resources whose load changed significantly."""


def compare(
    history: MeasuredHistory, at: datetime, nodes: Flags, ceiling: float, prices: Floats | None
) -> PeriodComparison:
    """Compare the periods before and after `at`. The step that contains it belongs to neither.

    `ceiling` is in percent. `prices` is monthly, by node, with NaN for a node that has none.
    """
    sides = {"before": history.between(-inf, at.timestamp()), "after": history.between(at.timestamp(), inf)}
    for word, side in sides.items():
        if side.steps_with_samples(nodes).sum() * history.step_hours < _MIN_HOURS - 1e-6:
            problem = f"there is not an hour of samples {word} {_format_time(at.timestamp())}"
            raise BadInputError(problem + _history_range_hint(history))
    # Leaving out deleted nodes would make a pool that shrank look as if it had not, or had grown.
    existed = np.any([side.existed.any(axis=1) for side in sides.values()], axis=0)
    uncounted = existed & history.is_pool_unknown & ~nodes
    unpriced = existed & nodes & (history.pool == 0) & (prices is not None and np.isnan(prices))
    before, after = (_measure(side, nodes, ceiling, prices, uncounted, unpriced) for side in sides.values())
    differs = [
        resource
        for resource in MEASURED
        if not uncounted.any()
        and abs(after.load[resource] - before.load[resource])
        > _SIGNIFICANT_LOAD_CHANGE * before.load[resource]
    ]
    return PeriodComparison(at, before, after, differs)


def _measure(
    history: MeasuredHistory,
    nodes: Flags,
    ceiling: float,
    prices: Floats | None,
    uncounted: Flags,
    unpriced: Flags,
) -> MeasuredPeriod:
    """`uncounted` and `unpriced` are the deleted nodes that are missing from `nodes` and from `prices`."""
    in_doubt = uncounted | unpriced
    steps = history.steps_with_samples(nodes)
    existed, is_known = history.existed[nodes][:, steps], history.is_known[nodes][:, steps]
    utilization = history.points[nodes][:, steps]
    used, allocatable = (
        history.use[:, nodes].sum(axis=(1, 2)),
        history.allocatable[:, nodes] @ is_known.sum(axis=1),
    )
    shares, share_of_time_present = used / np.maximum(allocatable, 1), existed.mean(axis=1)
    # A node without a sample is taken to have carried as much as the others, for its size.
    load = shares * (history.allocatable[:, nodes] @ share_of_time_present)
    return MeasuredPeriod(
        hours=history.node_hours(steps),
        hot_node_hours_a_day=round(24 * float((utilization > ceiling).sum(axis=0).mean()), 2),
        peak=round(float(utilization.max()), 2),
        mean_nodes=None if uncounted.any() else round(float(share_of_time_present.sum()), 2),
        mean_use=points(shares.max()),
        load=dict(zip(MEASURED, map(round, load.tolist()), strict=True)),
        unknown_node_hours=history.node_hours(existed & ~is_known),
        unattributed_node_hours=history.node_hours(history.existed[in_doubt]),
        monthly_cost=None
        if prices is None or in_doubt.any()
        else total(prices[nodes] * share_of_time_present),
        unpriced_node_hours=None if prices is None else history.node_hours(existed[np.isnan(prices[nodes])]),
    )


def _history_range_hint(history: MeasuredHistory) -> str:
    times = history.times[history.steps_with_samples()]
    if not len(times):
        return ""
    start, end = times[0] - 3600 * history.step_hours, times[-1]
    return f"; the nodes' history goes from {_format_time(start)} to {_format_time(end)}"


def _format_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"

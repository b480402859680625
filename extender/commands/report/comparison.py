"""The measured past, before and after one moment. Nothing here is simulated."""

from datetime import UTC, datetime
from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.errors import BadInputError
from extender.results import Result, points
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.backtest.past import Past
from extender.simulation.backtest.prices import total

# If the load changed by more than this share, that may explain more than the change that is being judged.
_MUCH = 0.15
_LEAST_HOURS = 1


class Side(Result):
    """Hours in which no node has a sample are left out."""

    hours: float
    hot_node_hours_a_day: float
    peak: float
    mean_nodes: float
    mean_use: float
    """This is of the fuller resource, in points of all the nodes' allocatable."""
    load: dict[str, int]
    """This is the mean use of all the nodes together, in millicores and bytes."""
    unknown_node_hours: float
    monthly_cost: float | None
    unpriced_node_hours: float | None


class Comparison(Result):
    at: datetime
    before: Side
    after: Side
    load_differs: list[str]
    """The load on these resources changed markedly."""


def compare(past: Past, at: datetime, nodes: Flags, ceiling: float, prices: Floats | None) -> Comparison:
    """The step in which the moment falls is on neither side."""
    sides = {"before": past.between(-inf, at.timestamp()), "after": past.between(at.timestamp(), inf)}
    for word, side in sides.items():
        if side.steps_with_samples(nodes).sum() * past.step_hours < _LEAST_HOURS - 1e-6:
            raise BadInputError(
                f"there is not an hour of samples {word} {_minute(at.timestamp())}{_span(past)}"
            )
    before, after = (_side(each, nodes, ceiling, prices) for each in sides.values())
    differs = [r for r in MEASURED if abs(after.load[r] - before.load[r]) > _MUCH * before.load[r]]
    return Comparison(at, before, after, differs)


def _side(past: Past, nodes: Flags, ceiling: float, prices: Floats | None) -> Side:
    steps = past.steps_with_samples(nodes)
    existed, is_known = (each[nodes][:, steps] for each in (past.existed, past.is_known))
    utilization = past.points[nodes][:, steps]
    used, had = past.use[:, nodes].sum(axis=(1, 2)), past.allocatable[:, nodes] @ is_known.sum(axis=1)
    shares, presence = used / np.maximum(had, 1), existed.mean(axis=1)
    # A node without a sample is taken to have carried as much as the others, for its size.
    load = shares * (past.allocatable[:, nodes] @ presence)
    return Side(
        hours=past.node_hours(steps),
        hot_node_hours_a_day=round(24 * float((utilization > ceiling).sum(axis=0).mean()), 2),
        peak=round(float(utilization.max()), 2),
        mean_nodes=round(float(presence.sum()), 2),
        mean_use=points(shares.max()),
        load=dict(zip(MEASURED, map(round, load.tolist()), strict=True)),
        unknown_node_hours=past.node_hours(existed & ~is_known),
        monthly_cost=None if prices is None else total(prices[nodes] * presence),
        unpriced_node_hours=None if prices is None else past.node_hours(existed[np.isnan(prices[nodes])]),
    )


def _span(past: Past) -> str:
    times = past.times[past.steps_with_samples()]
    if not len(times):
        return ""
    return (
        f"; the nodes' history goes from {_minute(times[0] - 3600 * past.step_hours)} to {_minute(times[-1])}"
    )


def _minute(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"

"""How level a cluster is. Every command and metric that speaks of spread takes it from here."""

from statistics import fmean

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.results import Result


class Spread(Result):
    """How uneven the nodes' utilization of one resource is, in percentage points."""

    sd: float
    """The standard deviation of the nodes' utilization, each from the mean of its pool and its peers."""
    max: float
    """The highest utilization of any node."""

    def rounded(self) -> "Spread":
        return Spread(round(self.sd, 2), round(self.max, 2))


def spread_of(shares: Floats, groups: Ints, among: Flags | slice = slice(None)) -> Spread | None:
    """Measure one resource on these nodes. A node that lacks it has a share of NaN, and is left out.

    Each group has its own mean, because no scheduler could fill an idle pool that pods may not enter.
    """
    present = np.isfinite(shares)
    points = 100 * np.nan_to_num(shares)
    group_means = np.bincount(groups, points) / np.maximum(np.bincount(groups, present), 1)
    distances = (points - group_means[groups])[among][present[among]]
    points = points[among][present[among]]
    if not len(points):
        return None
    return Spread(float(np.sqrt((distances**2).mean())), float(points.max()))


def spread_over_time(shares: Floats, groups: Ints, among: Flags) -> Spread | None:
    """Return the mean of the steps' sd, and the highest utilization. `shares` has shape (nodes, steps)."""
    spreads = list(filter(None, (spread_of(step, groups, among) for step in shares.T)))
    if not spreads:
        return None
    return Spread(fmean(spread.sd for spread in spreads), max(spread.max for spread in spreads))

"""How level a cluster is. Every command and metric that speaks of spread takes it from here."""

from statistics import fmean

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.results import Result


class Spread(Result):
    """Both are in points."""

    sd: float
    """The standard deviation of the nodes' utilization, each from the mean of its pool and its peers."""
    max: float

    def rounded(self) -> "Spread":
        return Spread(round(self.sd, 2), round(self.max, 2))


def spread_of(shares: Floats, groups: Ints, among: Flags | slice = slice(None)) -> Spread | None:
    """Measure one resource on these nodes. A node that lacks it has a share of NaN, and is left out.

    Each group has its own mean, because no scheduler could fill an idle pool that pods may not enter.
    """
    present, points = np.isfinite(shares), 100 * np.nan_to_num(shares)
    means = np.bincount(groups, points)[groups] / np.maximum(np.bincount(groups, present)[groups], 1)
    distances, points = (points - means)[among][present[among]], points[among][present[among]]
    return Spread(float(np.sqrt((distances**2).mean())), float(points.max())) if len(points) else None


def spread_over_time(shares: Floats, groups: Ints, among: Flags) -> Spread | None:
    """`shares` has a column for each step. Give the mean of the steps' sd, and the highest of all."""
    spreads = list(filter(None, (spread_of(step, groups, among) for step in shares.T)))
    return Spread(fmean(each.sd for each in spreads), max(each.max for each in spreads)) if spreads else None

"""How full a node would be with the pod on it, as one number."""

import numpy as np

from extender.placement.candidates import Candidates, Floats


def projection(candidates: Candidates) -> Floats:
    """The weighted mean, over resources, of (usage + held + demand) / allocatable."""
    projected = candidates.share(candidates.usage + candidates.held + candidates.demand)
    return _weighted_mean(candidates, projected, candidates.demand)


def requested_share(candidates: Candidates) -> Floats:
    """The same by requests alone."""
    requested = candidates.share(candidates.requested + candidates.requests)
    return _weighted_mean(candidates, requested, candidates.requests)


def weights(candidates: Candidates, wanted: Floats) -> Floats:
    """Each resource weighs the square of what the pod wants of it, as a share of the cluster's total.

    Squaring lets a lopsided pod go where its main resource is spare, which levels both better. A pod
    that wants nothing weighs them equally.
    """
    total = candidates.cluster_total[candidates.weighed, 0]
    squares: Floats = (wanted[candidates.weighed, 0] / np.where(total > 0, total, np.inf)) ** 2
    return squares if squares.any() else np.ones(len(squares))


def _weighted_mean(candidates: Candidates, shares: Floats, wanted: Floats) -> Floats:
    """A resource that a node lacks is left out. A node that lacks them all gets NaN, which sorts last."""
    rows, weight = candidates.weighed, weights(candidates, wanted)
    weight_present = weight @ (candidates.allocatable[rows] > 0)
    mean: Floats = weight @ shares[rows] / np.where(weight_present > 0, weight_present, np.nan)
    # Equal nodes must tie, so that the name decides and not the last bit of a sum.
    return mean.round(12)

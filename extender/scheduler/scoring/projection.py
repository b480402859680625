"""How full a node would be with the pod on it, as one number."""

import numpy as np

from extender.arrays import Floats
from extender.scheduler.scoring.candidates import Candidates


def projection(candidates: Candidates) -> Floats:
    """Give the weighted mean, over resources, of (load + held load + the pod's load) / allocatable."""
    return weighted_mean(candidates, candidates.shares.projected(), candidates.pod_load)


def resource_weights(candidates: Candidates, wanted: Floats) -> list[float]:
    """Each levelled resource weighs the square of what the pod wants of it, as a share of the cluster.

    Squaring lets a lopsided pod go where its main resource is spare, which levels both better. A pod
    that wants nothing weighs them equally.
    """
    rows = candidates.levelled
    pairs = zip(wanted[rows].tolist(), candidates.cluster_allocatable[rows].tolist(), strict=True)
    squares = [(amount / total) ** 2 if total else 0 for amount, total in pairs]
    return squares if any(squares) else [1] * len(squares)


def weighted_mean(candidates: Candidates, shares: Floats, wanted: Floats) -> Floats:
    rows = candidates.levelled
    return mean_in_points(shares[rows], resource_weights(candidates, wanted), candidates.allocatable[rows])


def mean_in_points(shares: Floats, weights: list[float], allocatable: Floats) -> Floats:
    """A resource that a node lacks is left out. A node that lacks them all gets NaN, which sorts last."""
    weight_present: Floats | float = sum(weights)
    if np.count_nonzero(allocatable) < allocatable.size:
        weight_present = np.dot(weights, allocatable > 0)
        weight_present = np.where(weight_present > 0, weight_present, np.nan)
    # Equal nodes must tie, so that the name decides and not the last bit of a sum.
    mean: Floats = np.rint(np.dot(weights, shares) * (1e11 / weight_present)) / 1e9
    return mean

"""How full a node would be with the pod on it, as one number."""

import numpy as np

from extender.arrays import Floats
from extender.scheduler.scoring.candidates import Candidates


def projection(candidates: Candidates) -> Floats:
    """Return the weighted mean, over resources, of (load + held load + the pod's load) / allocatable."""
    return weighted_mean(candidates, candidates.shares.projected(), candidates.pod_load)


def resource_weights(candidates: Candidates, wanted: Floats) -> list[float]:
    """Weigh each levelled resource by the square of the pod's amount, as a share of the cluster's.

    `wanted` is the pod's amount of each resource. Squaring sends a CPU-heavy or memory-heavy pod to a node
    that has its main resource free, which levels both better. A pod that wants nothing weighs them equally.
    """
    rows = candidates.levelled
    pairs = zip(wanted[rows].tolist(), candidates.cluster_allocatable[rows].tolist(), strict=True)
    squares = [(amount / total) ** 2 if total else 0 for amount, total in pairs]
    return squares if any(squares) else [1] * len(squares)


def weighted_mean(candidates: Candidates, shares: Floats, wanted: Floats) -> Floats:
    rows = candidates.levelled
    return mean_in_points(shares[rows], resource_weights(candidates, wanted), candidates.allocatable[rows])


def mean_in_points(shares: Floats, weights: list[float], allocatable: Floats) -> Floats:
    """Reduce shares of shape (resources, nodes) to each node's weighted mean, in percentage points.

    A resource that a node lacks is left out. A node that lacks them all gets NaN, which sorts last.
    """
    weight_present: Floats | float = sum(weights)
    if np.count_nonzero(allocatable) < allocatable.size:
        weight_present = np.dot(weights, allocatable > 0)
        weight_present = np.where(weight_present > 0, weight_present, np.nan)
    # Multiply by 100 and round to 9 decimals. Equal nodes must tie, so that the name decides between them
    # and not a floating-point error.
    mean: Floats = np.rint(np.dot(weights, shares) * (1e11 / weight_present)) / 1e9
    return mean

"""The formulas for what a pod counts for. Running, held and simulated pods all go through them."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats
from extender.scheduler.usage.settings import UsageSettings

FIGURES = TYPICAL_USE, HIGH_ESTIMATE, LOAD, KNOWN_USE = range(4)
"""The indexes of an estimate's first axis. The package's docstring defines each figure."""


@dataclass(frozen=True)
class EstimateInputs:
    """What is known of some pods. The defaults describe a pod that has not started.

    Amounts have shape (resources, pods), and flags are indexed by pod.
    """

    requests: Floats
    """Defaulted requests."""
    demand: Floats
    start_up_peak: Floats
    guess: Floats
    """0 for a pod that needs no guess."""
    is_learned: Flags
    """Whether its workload's demand comes from samples."""
    is_warming: Flags | bool = True
    is_sampled: Flags | bool = False
    smoothed_use: Floats | float = 0
    latest_use: Floats | float = 0
    uses_nothing: Flags | bool = False
    """Whether no container is running, long after the pod was bound."""


def estimate(pods: EstimateInputs, settings: UsageSettings) -> Floats:
    """Return an array of shape (figures, resources, pods)."""
    # A missing sample does not mean idle, and nor does a low one from a pod that is still warming up.
    typical = np.where(pods.is_sampled, pods.smoothed_use, pods.demand)
    typical = np.maximum(typical, pods.demand * pods.is_warming)
    high = np.maximum(typical, pods.latest_use * pods.is_sampled)
    high = np.maximum(high, pods.start_up_peak * pods.is_warming)
    load = np.maximum(load_of(typical, pods.requests, settings), pods.guess)
    known = np.where(pods.is_learned, high, np.maximum(pods.smoothed_use, pods.latest_use) * pods.is_sampled)
    # A pod that runs nothing may yet start, so the figures that placement reads keep room for it.
    return np.array([np.where(pods.uses_nothing, 0, typical), high, load, known])


def load_of(typical_use: Floats, requests: Floats | float, settings: UsageSettings) -> Floats:
    """Blend use with requests, because a pod that uses nothing still takes room."""
    return typical_use + settings.request_weight * (requests - typical_use)

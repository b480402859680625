"""What a pod counts for. This is the only place that says so, for running, held and imagined pods alike."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats
from extender.scheduler.usage.settings import UsageSettings

FIGURES = TYPICAL_USE, PEAK_USE, LOAD, KNOWN_USE = range(4)
"""An estimate has a table for each of these, with a row for each resource and a column for each pod."""


@dataclass(frozen=True)
class Evidence:
    """What is known of some pods. The defaults describe a pod that has not started."""

    requests: Floats
    """These are defaulted requests."""
    demand: Floats
    start_up_peak: Floats
    guess: Floats
    """This is 0 for a pod that need not be guessed at."""
    is_learned: Flags
    is_warming: Flags | bool = True
    is_sampled: Flags | bool = False
    smoothed_use: Floats | float = 0
    latest_use: Floats | float = 0
    uses_nothing: Flags | bool = False
    """No container is running, long after the pod was bound."""


def estimate(pods: Evidence, settings: UsageSettings) -> Floats:
    # A missing sample does not mean idle, and nor does a low one from a pod that is still warming up.
    typical = np.where(pods.is_sampled, pods.smoothed_use, pods.demand)
    typical = np.maximum(typical, pods.demand * pods.is_warming)
    peak = np.maximum(typical, pods.latest_use * pods.is_sampled)
    peak = np.maximum(peak, pods.start_up_peak * pods.is_warming)
    load = np.maximum(load_of(typical, pods.requests, settings), pods.guess)
    known = np.where(pods.is_learned, peak, np.maximum(pods.smoothed_use, pods.latest_use) * pods.is_sampled)
    # A pod that runs nothing may yet start, so the figures that placement reads keep room for it.
    return np.array([np.where(pods.uses_nothing, 0, typical), peak, load, known])


def load_of(typical_use: Floats, requests: Floats | float, settings: UsageSettings) -> Floats:
    """Blend use with requests, because a pod that uses nothing still takes room."""
    return typical_use + settings.request_weight * (requests - typical_use)

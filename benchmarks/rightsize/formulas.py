"""Models of VPA's and KRR's recommendations, written from their formulas. None of their code runs."""

import numpy as np

from benchmarks.traces.data import STEPS_A_DAY
from extender.arrays import Floats

_MIB = 2**20

WorkloadLives = list[tuple[int, Floats]]
"""For each pod of a workload: its first step, and its use from then on with shape (resources, steps)."""


def like_vpa(lives: WorkloadLives) -> Floats:
    """Take the 90th percentile of CPU and of daily peaks of memory, plus 15%. Decay is left out."""
    peaks = [
        use[1, (first + np.arange(use.shape[1])) // STEPS_A_DAY == day].max(initial=0)
        for first, use in lives
        for day in range(first // STEPS_A_DAY, (first + use.shape[1] - 1) // STEPS_A_DAY + 1)
    ]
    cpu = np.concatenate([use[0] for _, use in lives])
    return np.array(
        [max(1.15 * np.percentile(cpu, 90), 25), max(1.15 * np.percentile(peaks, 90), 250 * _MIB)]
    )


def like_krr(lives: WorkloadLives) -> Floats:
    """Take the highest of the pods' 95th percentiles of CPU, and their most memory plus 15%."""
    cpu, memory = max(np.percentile(use[0], 95) for _, use in lives), max(use[1].max() for _, use in lives)
    return np.maximum([cpu, 1.15 * memory], [10, 100 * _MIB])

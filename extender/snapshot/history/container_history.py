"""What each workload's containers used, summarized for a few periods of the history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Flags, Floats

PERCENTILES = np.array([10, 20, 30, 40, 50, 60, 70, 75, 80, 85, 88, 90, 92, 94, 95, 96, 98, 99, 100])
"""The CPU percentiles kept for each period, from which one over several periods is estimated."""
# Indices on the last axis of `ContainerHistory.figures`. SAMPLES counts the CPU samples.
SAMPLES, PEAK_MEMORY, START_UP_CPU, OOM_KILLS, FIRST_PERCENTILE = range(5)
FIGURE_COUNT = FIRST_PERCENTILE + len(PERCENTILES)
"""The length of the last axis of `ContainerHistory.figures`."""

ContainerKey = tuple[str, str]
"""A workload's key and a container's name."""


class ContainerUse(NamedTuple):
    """One container's usage, across all the pods of its workload."""

    p95_cpu: float
    """The 95th percentile of 5-minute CPU use, in millicores."""
    peak_memory: float
    """The highest working set, in bytes."""
    start_up_cpu: float = 0
    """The highest CPU use in a container's first 10 minutes, in millicores."""
    was_oom_killed: bool = False


@dataclass(frozen=True)
class ContainerHistory:
    """Usage statistics for each container of each workload, in each period."""

    keys: Sequence[ContainerKey]
    ends: Floats
    """The end of each period, in seconds since the epoch."""
    figures: NDArray[np.float32]
    """Shape (containers, periods, FIGURE_COUNT). CPU is in millicores and memory in bytes."""
    lacks_oom_source: bool = False
    """Whether Prometheus was found to have no metric that shows OOM kills."""

    def of_periods(self, periods: Flags) -> "ContainerHistory":
        """The history of only the periods that the mask selects."""
        return replace(self, ends=self.ends[periods], figures=self.figures[:, periods])

    def summarize(self) -> dict[ContainerKey, ContainerUse]:
        """Each container's usage over all periods. One without both CPU and memory samples is left out."""
        maxima = self.figures.max(axis=1, initial=0).tolist()
        return {
            key: ContainerUse(_p95_cpu(periods), peak[PEAK_MEMORY], peak[START_UP_CPU], peak[OOM_KILLS] > 0)
            for key, periods, peak in zip(self.keys, self.figures, maxima, strict=True)
            if peak[SAMPLES] and peak[PEAK_MEMORY]
        }


def percentiles_of(samples: NDArray[np.floating]) -> Floats:
    """The samples' value at each of PERCENTILES, by nearest rank."""
    ranks = (len(samples) * PERCENTILES + 99) // 100  # Rounded up.
    return np.asarray(np.sort(samples)[ranks - 1])


def _p95_cpu(periods: NDArray[np.float32]) -> float:
    """The 95th percentile of CPU over all periods, from figures of shape (periods, FIGURE_COUNT).

    Each stored percentile stands for all samples between it and the one before, so the result errs upwards.
    """
    values = periods[:, FIRST_PERCENTILE:].ravel()
    weights = np.outer(periods[:, SAMPLES].astype(float), np.diff(PERCENTILES, prepend=0)).ravel()
    order = values.argsort(kind="stable")
    position = weights[order].cumsum().searchsorted(weights.sum() * 95 / 100 - 1e-3)
    return float(values[order][position])

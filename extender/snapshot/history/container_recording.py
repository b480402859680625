"""Aggregating containers' series by workload, one period of the history at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Floats
from extender.model.pod import Pod
from extender.model.pod_names import WorkloadsByPodName
from extender.snapshot.history.container_history import (
    FIGURE_COUNT,
    FIRST_PERCENTILE,
    SAMPLES,
    ContainerHistory,
    ContainerKey,
    percentiles_of,
)
from extender.snapshot.history.usage_history import UsageHistory

_PERIODS_PER_HALF = 4

ContainerValues = tuple[str, str, NDArray[np.floating]]
"""A pod's namespace/name, a container's name, and its samples in millicores or bytes."""


def periods_of(history: UsageHistory) -> list[tuple[float, float]]:
    """Each period's start and end, in seconds since the epoch.

    One boundary is at the middle of the history, because a backtest learns from the first half alone.
    """
    times, covered = history.times(), history.covered_steps()
    edges = np.append(times[0] - history.step_seconds, times)
    middle = int(covered[len(covered) // 2]) if len(covered) else 0
    first_half = np.linspace(0, middle, _PERIODS_PER_HALF + 1)
    second_half = np.linspace(middle, len(times), _PERIODS_PER_HALF + 1)
    boundaries = np.unique(np.concatenate([first_half, second_half]).astype(int))
    return list(pairwise(edges[boundaries].tolist()))


class ContainerRecorder:
    """Builds a `ContainerHistory`. `ends` has the end of each period, in seconds since the epoch."""

    def __init__(self, pods: Sequence[Pod], ends: Sequence[float]) -> None:
        self.workload_of = cache(WorkloadsByPodName(pod for pod in pods if pod.node and not pod.finished).get)
        self._ends = ends
        self._figures = defaultdict[ContainerKey, Floats](lambda: np.zeros((len(ends), FIGURE_COUNT)))

    def add_cpu(self, period: int, series: Iterable[ContainerValues]) -> None:
        """Record the count and the percentiles of each container's CPU samples in the period."""
        for key, samples in self._by_workload(series).items():
            pooled = np.concatenate(samples)
            self._figures[key][period, SAMPLES] = len(pooled)
            self._figures[key][period, FIRST_PERCENTILE:] = percentiles_of(pooled)

    def add_max(self, period: int, figure: int, series: Iterable[ContainerValues]) -> None:
        """Record each container's highest value in the period under `figure`, such as OOM_KILLS."""
        for key, samples in self._by_workload(series).items():
            self._figures[key][period, figure] = np.concatenate(samples).max()

    def history(self) -> ContainerHistory:
        keys = sorted(self._figures)
        figures = np.array([self._figures[key] for key in keys], np.float32)
        return ContainerHistory(
            keys, np.array(self._ends, float), figures.reshape(len(keys), len(self._ends), FIGURE_COUNT)
        )

    def _by_workload(
        self, series: Iterable[ContainerValues]
    ) -> dict[ContainerKey, list[NDArray[np.floating]]]:
        found = defaultdict(list)
        for pod, container, values in series:
            if len(values) and (workload := self.workload_of(pod)):
                found[workload, container].append(values)
        return found

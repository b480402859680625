"""Aggregating containers' series by workload, one period of the history at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from math import inf
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Floats
from extender.model.pod import Pod
from extender.model.pod_names import WorkloadsByPodName
from extender.model.quantity import CPU
from extender.snapshot.history.container_history import (
    DAY_SECONDS,
    FIGURE_COUNT,
    FIRST_PERCENTILE,
    LAST_DAY,
    PERIOD_DETAILS,
    SAMPLES,
    ContainerHistory,
    ContainerKey,
)
from extender.snapshot.history.container_series import ContainerSeries, between
from extender.snapshot.history.percentiles import CPU_PERCENTILES, MEMORY_PERCENTILES, percentiles_of
from extender.snapshot.history.usage_history import UsageHistory

_PERIODS_PER_HALF = 4

_Records = NDArray[np.void]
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
        self._details = defaultdict[ContainerKey, _Records](lambda: np.zeros(len(ends), PERIOD_DETAILS))
        self._last_day = defaultdict[ContainerKey, _Records](lambda: np.zeros((), LAST_DAY))

    def add_series(self, resource: str, series: Sequence[ContainerSeries]) -> None:
        """Record the use of CPU or memory over the whole history, replacing what those containers had."""
        add = self.add_cpu if resource == CPU else self.add_memory
        for period, (after, until) in enumerate(pairwise([-inf, *self._ends])):
            add(period, values_of(between(series, after, until)))
        self.add_last_day(resource, series)

    def add_cpu(self, period: int, series: Iterable[ContainerValues]) -> None:
        """Record the percentiles of each container's CPU samples in the period, and how its pods differ."""
        for key, by_pod in self._by_workload(series).items():
            pooled = np.concatenate(by_pod)
            self._figures[key][period, SAMPLES] = len(pooled)
            self._figures[key][period, FIRST_PERCENTILE:] = percentiles_of(pooled, CPU_PERCENTILES)
            self._details[key]["pods_cpu"][period] = _busiest_and_median(by_pod)

    def add_memory(self, period: int, series: Iterable[ContainerValues]) -> None:
        """Like `add_cpu`. The maximum is recorded separately, since samples can miss it."""
        for key, by_pod in self._by_workload(series).items():
            pooled, details = np.concatenate(by_pod), self._details[key]
            details["memory_samples"][period] = len(pooled)
            details["memory"][period] = percentiles_of(pooled, MEMORY_PERCENTILES)
            details["pods_memory"][period] = _busiest_and_median(by_pod)

    def add_last_day(self, resource: str, series: Iterable[ContainerSeries]) -> None:
        """Record the percentiles of CPU or memory, from those samples that are in the last day."""
        percentiles = CPU_PERCENTILES if resource == CPU else MEMORY_PERCENTILES
        in_last_day = values_of(between(series, self._ends[-1] - DAY_SECONDS, self._ends[-1]))
        for key, by_pod in self._by_workload(in_last_day).items():
            pooled = np.concatenate(by_pod)
            self._last_day[key][f"{resource}_samples"] = len(pooled)
            self._last_day[key][resource] = percentiles_of(pooled, percentiles)

    def add_max(self, period: int, figure: int, series: Iterable[ContainerValues]) -> None:
        """Record each container's highest value in the period under `figure`, such as OOM_KILLS."""
        for key, by_pod in self._by_workload(series).items():
            self._figures[key][period, figure] = np.concatenate(by_pod).max()

    def add_peak_rss(self, period: int, series: Iterable[ContainerValues]) -> None:
        for key, by_pod in self._by_workload(series).items():
            self._details[key]["peak_rss"][period] = np.concatenate(by_pod).max()

    def add_total(self, field: str, series: Iterable[ContainerValues]) -> None:
        """Record the sum of each container's values under a field of LAST_DAY, such as "restarts"."""
        for key, by_pod in self._by_workload(series).items():
            self._last_day[key][field] = np.concatenate(by_pod).sum()

    def history(self) -> ContainerHistory:
        keys = sorted(self._figures)
        shape = len(keys), len(self._ends)
        return ContainerHistory(
            keys,
            np.array(self._ends, float),
            np.array([self._figures[key] for key in keys], np.float32).reshape(*shape, FIGURE_COUNT),
            np.array([self._details[key] for key in keys], PERIOD_DETAILS).reshape(shape),
            np.array([self._last_day[key] for key in keys], LAST_DAY),
        )

    def _by_workload(
        self, series: Iterable[ContainerValues]
    ) -> dict[ContainerKey, list[NDArray[np.floating]]]:
        """Each container's values, in one array for each pod that has any."""
        found = defaultdict[ContainerKey, dict[str, NDArray[np.floating]]](dict)
        for pod, container, values in series:
            if len(values) and (workload := self.workload_of(pod)):
                by_pod = found[workload, container]
                by_pod[pod] = np.concatenate([by_pod[pod], values]) if pod in by_pod else values
        return {key: list(by_pod.values()) for key, by_pod in found.items()}


def values_of(series: Iterable[ContainerSeries]) -> Iterator[ContainerValues]:
    return ((one.pod, one.container, one.values) for one in series)


def _busiest_and_median(by_pod: Sequence[NDArray[np.floating]]) -> tuple[float, float]:
    """Of the mean use of the pods that ran for over half as long as the longest-lived one."""
    longest = max(map(len, by_pod))
    means = [float(values.sum()) / len(values) for values in by_pod if len(values) > longest / 2]
    return max(means), median_low(means)

"""Summing containers' series up by workload, a part of the history after another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from extender.arrays import Floats
from extender.model.pod import Pod
from extender.model.pod_names import WorkloadsByPodName
from extender.snapshot.history.container_history import (
    FIGURES,
    FIRST_PERCENTILE,
    SAMPLES,
    ContainerHistory,
    ContainerKey,
    percentiles_of,
)
from extender.snapshot.history.usage_history import UsageHistory

_PARTS_A_HALF = 4

ContainerLine = tuple[str, str, Floats]
"""This has a pod's namespace/name, its container's name, and values in millicores or bytes."""


def parts_of(history: UsageHistory) -> list[tuple[float, float]]:
    """Give each part's start and end. One ends just where the half that a backtest learns from does."""
    times, covered = history.times(), history.covered_steps()
    edges = np.append(times[0] - history.step_seconds, times)
    middle = int(covered[len(covered) // 2]) if len(covered) else 0
    halves = (np.linspace(*each, _PARTS_A_HALF + 1) for each in [(0, middle), (middle, len(times))])
    return list(pairwise(edges[np.unique(np.concatenate(list(halves)).astype(int))].tolist()))


class ContainerRecorder:
    def __init__(self, pods: Sequence[Pod], ends: Sequence[float]) -> None:
        self.workload_of = cache(WorkloadsByPodName(pod for pod in pods if pod.node and not pod.finished).get)
        self._ends = ends
        self._figures = defaultdict[ContainerKey, Floats](lambda: np.zeros((len(ends), FIGURES)))

    def add_cpu(self, part: int, lines: Iterable[ContainerLine]) -> None:
        for key, samples in self._by_workload(lines).items():
            pooled = np.concatenate(samples)
            self._figures[key][part, SAMPLES] = len(pooled)
            self._figures[key][part, FIRST_PERCENTILE:] = percentiles_of(pooled)

    def add_most(self, part: int, figure: int, lines: Iterable[ContainerLine]) -> None:
        for key, samples in self._by_workload(lines).items():
            self._figures[key][part, figure] = np.concatenate(samples).max()

    def history(self) -> ContainerHistory:
        keys = sorted(self._figures)
        figures = np.array([self._figures[key] for key in keys], np.float32)
        return ContainerHistory(
            keys, np.array(self._ends, float), figures.reshape(len(keys), len(self._ends), FIGURES)
        )

    def _by_workload(self, lines: Iterable[ContainerLine]) -> dict[ContainerKey, list[Floats]]:
        found = defaultdict(list)
        for pod, container, values in lines:
            if len(values) and (workload := self.workload_of(pod)):
                found[workload, container].append(values)
        return found

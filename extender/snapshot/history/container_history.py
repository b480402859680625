"""What each workload's containers used, summarized for a few periods of the history and for its last day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import median

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Flags, Floats
from extender.snapshot.history.percentiles import CPU_PERCENTILES, MEMORY_PERCENTILES, Distribution

DAY_SECONDS = 86400

# Indices on the last axis of `ContainerHistory.figures`. SAMPLES counts the CPU samples.
SAMPLES, PEAK_MEMORY, START_UP_CPU, OOM_KILLS, FIRST_PERCENTILE = range(5)
FIGURE_COUNT = FIRST_PERCENTILE + len(CPU_PERCENTILES)
"""The length of the last axis of `ContainerHistory.figures`."""

# Snapshots store these records as they are, so their layout cannot change. What is not known is 0.
PERIOD_DETAILS = np.dtype(
    [
        ("memory_samples", "<f4"),
        ("memory", "<f4", len(MEMORY_PERCENTILES)),
        ("peak_rss", "<f4"),
        # The mean use of the busiest long-lived pod, and of the median one.
        ("pods_cpu", "<f4", 2),
        ("pods_memory", "<f4", 2),
    ]
)
LAST_DAY = np.dtype(
    [
        ("cpu_samples", "<f4"),
        ("cpu", "<f4", len(CPU_PERCENTILES)),
        ("memory_samples", "<f4"),
        ("memory", "<f4", len(MEMORY_PERCENTILES)),
        ("throttled_cfs_periods", "<f4"),
        ("cfs_periods", "<f4"),
        ("not_ready_samples", "<f4"),
        ("readiness_samples", "<f4"),
        ("restarts", "<f4"),
        ("pod_days", "<f4"),
    ]
)

ContainerKey = tuple[str, str]
"""A workload's key and a container's name."""


@dataclass(frozen=True)
class ContainerUse:
    """One container's usage across all the pods of its workload, in millicores and bytes.

    A figure is None where the history cannot tell.
    """

    cpu: Distribution
    """Of 5-minute rates."""
    peak_memory: float
    """The highest working set."""
    memory: Distribution | None = None
    last_day_cpu: Distribution | None = None
    last_day_memory: Distribution | None = None
    peak_memory_by_period: tuple[float | None, ...] = ()
    """Oldest first."""
    peak_rss: float | None = None
    """The highest RSS of the pods whose working set was over the request. None if there were none."""
    start_up_cpu: float | None = None
    """The highest CPU use in the first 10 minutes of several pods. None if no start was seen."""
    was_oom_killed: bool = False
    throttled_share: float | None = None
    """The share of CFS periods that were throttled in the last day, from 0 to 1."""
    not_ready_share: float | None = None
    """The share of its pods' time in the last day for which it was not ready, from 0 to 1."""
    restarts_per_pod_day: float | None = None
    """In the last day."""
    busiest_pod_cpu: float | None = None
    """The mean use of the busiest of the long-lived pods that ran side by side, in a typical period."""
    median_pod_cpu: float | None = None
    """The same for the median pod. Of two pods, that is the less busy one."""
    busiest_pod_memory: float | None = None
    median_pod_memory: float | None = None

    @classmethod
    def estimated(cls, cpu: float, peak_memory: float) -> "ContainerUse":
        """The use of a container that has no history of its own. Every percentile of CPU is `cpu`."""
        return cls(Distribution.constant(cpu), peak_memory)

    def cpu_percentile(self, percent: float) -> float:
        return self.cpu.percentile(percent)

    def last_day_cpu_percentile(self, percent: float) -> float | None:
        return self.last_day_cpu.percentile(percent) if self.last_day_cpu else None

    def memory_percentile(self, percent: float) -> float | None:
        """The 100th is `peak_memory`, which is always known."""
        if percent >= 100:
            return self.peak_memory
        return min(self.memory.percentile(percent), self.peak_memory) if self.memory else None

    def last_day_memory_percentile(self, percent: float) -> float | None:
        """The 100th is the highest sample that was read, which may be below the day's true maximum."""
        if not self.last_day_memory:
            return None
        return min(self.last_day_memory.percentile(percent), self.peak_memory)


@dataclass(frozen=True)
class ContainerHistory:
    """Usage statistics for each container of each workload. CPU is in millicores and memory in bytes."""

    keys: Sequence[ContainerKey]
    ends: Floats
    """The end of each period, in seconds since the epoch."""
    figures: NDArray[np.float32]
    """Shape (containers, periods, FIGURE_COUNT)."""
    details: NDArray[np.void]
    """PERIOD_DETAILS records, with shape (containers, periods)."""
    last_day: NDArray[np.void]
    """A LAST_DAY record for each container."""
    lacks_oom_source: bool = False
    """Whether Prometheus was found to have no metric that shows OOM kills."""

    def of_periods(self, periods: Flags) -> "ContainerHistory":
        """The history of only the periods that the mask selects.

        Without the last period it does not have the last day's use, but it keeps that day's health.
        """
        last_day = self.last_day.copy()
        if not periods[-1:].all():
            for field in ("cpu_samples", "cpu", "memory_samples", "memory"):
                last_day[field] = 0
        figures, details = self.figures[:, periods], self.details[:, periods]
        return replace(self, ends=self.ends[periods], figures=figures, details=details, last_day=last_day)

    def of_containers(self, containers: Flags) -> "ContainerHistory":
        """The history of only the containers that the mask selects."""
        return replace(
            self,
            keys=list(compress(self.keys, containers)),
            figures=self.figures[containers],
            details=self.details[containers],
            last_day=self.last_day[containers],
        )

    def summarize(self) -> dict[ContainerKey, ContainerUse]:
        """Each container's usage over all periods. One without both CPU and memory samples is left out.

        If the last day's use was not recorded, the last periods that fit in a day stand for it.
        """
        if not len(self.ends):
            return {}
        cpu = _distributions(self.figures[..., SAMPLES], self.figures[..., FIRST_PERCENTILE:])
        memory = _distributions(self.details["memory_samples"], self.details["memory"], MEMORY_PERCENTILES)
        last_day_cpu, last_day_memory = self._last_day_use()
        maxima = self.figures.max(axis=1).tolist()
        uses = {}
        for row, (key, highest) in enumerate(zip(self.keys, maxima, strict=True)):
            if not ((its_cpu := cpu[row]) and highest[PEAK_MEMORY]):
                continue
            details, day = self.details[row], self.last_day[row]
            busiest_pod_cpu, median_pod_cpu = _typical(details["pods_cpu"].tolist())
            busiest_pod_memory, median_pod_memory = _typical(details["pods_memory"].tolist())
            peaks = self.figures[row, :, PEAK_MEMORY].tolist()
            uses[key] = ContainerUse(
                cpu=its_cpu,
                peak_memory=highest[PEAK_MEMORY],
                memory=memory[row],
                last_day_cpu=last_day_cpu[row],
                last_day_memory=last_day_memory[row],
                peak_memory_by_period=tuple(peak or None for peak in peaks),
                peak_rss=max(details["peak_rss"].tolist()) or None,
                start_up_cpu=highest[START_UP_CPU] or None,
                was_oom_killed=highest[OOM_KILLS] > 0,
                throttled_share=_ratio(day["throttled_cfs_periods"], day["cfs_periods"]),
                not_ready_share=_ratio(day["not_ready_samples"], day["readiness_samples"]),
                restarts_per_pod_day=_ratio(day["restarts"], day["pod_days"]),
                busiest_pod_cpu=busiest_pod_cpu,
                median_pod_cpu=median_pod_cpu,
                busiest_pod_memory=busiest_pod_memory,
                median_pod_memory=median_pod_memory,
            )
        return uses

    def _last_day_use(self) -> tuple[list[Distribution | None], list[Distribution | None]]:
        """Each container's CPU, and each container's memory."""
        if self.last_day["cpu_samples"].any():
            of_memory = self.last_day[:, None]
            cpu = _distributions(of_memory["cpu_samples"], of_memory["cpu"])
        else:
            first = min(self.ends.searchsorted(self.ends[-1] - DAY_SECONDS) + 1, len(self.ends) - 1)
            figures, of_memory = self.figures[:, first:], self.details[:, first:]
            cpu = _distributions(figures[..., SAMPLES], figures[..., FIRST_PERCENTILE:])
        return cpu, _distributions(of_memory["memory_samples"], of_memory["memory"], MEMORY_PERCENTILES)


def _distributions(
    counts: NDArray[np.floating],
    values: NDArray[np.floating],
    percentiles: NDArray[np.number] = CPU_PERCENTILES,
) -> list[Distribution | None]:
    """One for each container that has samples. `counts` has shape (containers, periods)."""
    return [
        Distribution(its_counts, its_values, percentiles) if its_counts.any() else None
        for its_counts, its_values in zip(counts, values, strict=True)
    ]


def _typical(busiest_and_median: list[list[float]]) -> tuple[float, float] | tuple[None, None]:
    """The median of each over the periods that have them, so that one unusual period does not count."""
    known = [pair for pair in busiest_and_median if pair[0]]
    if not known:
        return None, None
    return median(pair[0] for pair in known), median(pair[1] for pair in known)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

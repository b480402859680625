"""Reading signs that a container could not do its work: OOM kills, throttling, restarts and readiness."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import chain
from math import ceil, inf

import numpy as np

from extender.clients.metrics import promql
from extender.snapshot.history.container_history import DAY_SECONDS
from extender.snapshot.history.container_queries.common import Period, in_steps, over_period
from extender.snapshot.history.container_recording import ContainerRecorder, ContainerValues
from extender.snapshot.history.container_series import ContainerSeries, between
from extender.snapshot.history.queries import HistoryQueries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset

_STATUS_SAMPLES = 30


def oom_kills(queries: HistoryQueries, pods: Subset, period: Period) -> list[ContainerValues]:
    return over_period(queries, "oom-kills", promql.oom_kills, pods, period)


def has_oom_source(queries: HistoryQueries, periods: Sequence[Period]) -> bool:
    """Whether an OOM kill would have been seen, at the end of any period."""

    def sources(time: float, pods: str) -> list[tuple[object, float]]:
        return [*queries.instant("oom-kills", promql.oom_sources(queries.selector(pods)), time)]

    return any(
        pods.read(partial(sources, end)) for _, end in reversed(periods) for pods in queries.pod_subsets
    )


def record_throttling(queries: HistoryQueries, recorder: ContainerRecorder, day: Period) -> None:
    for field, is_throttled in ("cfs_periods", False), ("throttled_cfs_periods", True):
        query = partial(promql.cfs_periods, only_throttled=is_throttled)
        jobs = (partial(over_period, queries, "throttling", query, pods, day) for pods in queries.pod_subsets)
        recorder.add_total(field, chain.from_iterable(queries.in_order(jobs)))


def record_statuses(
    queries: HistoryQueries,
    recorder: ContainerRecorder,
    day: Period,
    usage: Iterable[ContainerSeries],
    current_pods: Collection[str],
) -> None:
    """Record readiness and restarts. `usage` has the day's CPU, and `current_pods` have not finished.

    kube-state-metrics reports an evicted pod as not ready until it is deleted, which can take days. So a pod
    that has gone or finished counts only until it last used CPU.
    """
    last_seen = dict.fromkeys(current_pods, inf)
    for series in usage:
        # A rate outlasts its container by as much as its window.
        ran_until = int(series.times[-1]) - promql.SHORTEST_WINDOW_SECONDS
        last_seen[series.pod] = max(last_seen.get(series.pod, 0), ran_until)
    start, end = day
    steps = Steps.aligned(start, end, 60 * ceil((end - start) / _STATUS_SAMPLES / 60))

    def read(status: str) -> list[ContainerSeries]:
        query = partial(promql.container_status, status)
        jobs = (
            partial(in_steps, queries, "container-status", query, pods, steps) for pods in queries.pod_subsets
        )
        return [
            part
            for series in chain.from_iterable(queries.in_order(jobs))
            for part in between([series], start, last_seen.get(series.pod, 0))
        ]

    readiness, restarts = read("ready"), read("restarts_total")
    totals = {
        "readiness_samples": ((series, len(series.values)) for series in readiness),
        "not_ready_samples": ((series, np.count_nonzero(series.values == 0)) for series in readiness),
        "restarts": ((series, _increase(series)) for series in restarts),
        "pod_days": ((series, (len(series.values) - 1) * steps.seconds / DAY_SECONDS) for series in restarts),
    }
    for field, values in totals.items():
        recorder.add_total(
            field, ((series.pod, series.container, np.array([value], float)) for series, value in values)
        )


def _increase(counter: ContainerSeries) -> float:
    """The counter starts again from 0 when a StatefulSet's pod is replaced."""
    earlier, later = counter.values[:-1], counter.values[1:]
    return float(np.where(later < earlier, later, later - earlier).sum())

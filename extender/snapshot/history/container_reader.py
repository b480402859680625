"""Reading each container's CPU percentiles, peak memory and OOM kills from Prometheus, for `rightsize`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from extender.clients.metrics import promql
from extender.clients.metrics.labels import pod_key, unit_scale
from extender.clients.metrics.prometheus_api import QueryLimitError
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.snapshot.history.container_history import OOM_KILLS, PEAK_MEMORY, START_UP_CPU, ContainerHistory
from extender.snapshot.history.container_recording import ContainerRecorder, ContainerValues, periods_of
from extender.snapshot.history.cpu_rates import ContainerRates, seconds_between_rates
from extender.snapshot.history.prometheus_reader import HistoryReader
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset, named_subsets
from extender.snapshot.history.usage_history import UsageHistory

NAMES_PER_QUERY = 100
_START_UP_SECONDS, _START_UP_STEP_SECONDS = 600, 120
# Pods that start within this long share a query.
_START_UP_GROUP_SECONDS = 4 * 3600

Progress = Callable[[Sequence[int]], Iterable[int]]
Period = tuple[float, float]
"""A start and an end, in seconds since the epoch."""


def read_containers(
    reader: HistoryReader, history: UsageHistory, progress: Progress = iter
) -> ContainerHistory:
    """Read the containers' usage over the same time as `history`."""
    periods, queries = periods_of(history), reader.queries
    recorder = ContainerRecorder(reader.snapshot.pods, [end for _, end in periods])
    with queries.cancelled_on_error():
        series = _ContainerSeries(reader, history, (periods[0][0], periods[-1][1]))
        maxima = {PEAK_MEMORY: series.peak_memory, OOM_KILLS: series.oom_kills}
        answers = queries.in_order(
            partial(read, pods, period)
            for period in periods
            for read in maxima.values()
            for pods in queries.pod_subsets
        )
        rate_answers = queries.in_order(
            partial(series.rates, pods, period) for period in periods for pods in queries.pod_subsets
        )
        parts = len(queries.pod_subsets)
        for period in progress(range(len(periods))):
            rates = list(chain.from_iterable(islice(rate_answers, parts)))
            recorder.add_cpu(period, series.possible_cpu(rates))
            for figure in maxima:
                recorder.add_max(period, figure, chain.from_iterable(islice(answers, parts)))
            recorder.add_max(period, START_UP_CPU, series.start_up_cpu(rates, recorder.workload_of))
            # Otherwise two periods' rates would be in memory at once.
            del rates
        containers = recorder.history()
        has_oom_source = containers.figures[..., OOM_KILLS].any() or series.has_oom_source(periods)
    return replace(containers, lacks_oom_source=not has_oom_source)


class _ContainerSeries:
    """Reads containers' series, without impossible samples. `whole` is the time that the history covers."""

    def __init__(self, reader: HistoryReader, history: UsageHistory, whole: Period) -> None:
        self._queries, self._cpu_rates = reader.queries, reader.cpu_rates
        self._start, self._end = whole
        self._step_seconds = seconds_between_rates(len(reader.snapshot.pods), self._end - self._start)
        # A StatefulSet's pod may have run on other nodes under its name.
        on_one_node = (pod for pod in reader.snapshot.pods if not (pod.owner and pod.owner.keeps_names))
        self._limits = history.sample_limits(reader.snapshot.nodes, on_one_node)
        self._pods_seen: set[str] = set()

    def rates(self, pods: Subset, period: Period) -> list[ContainerRates]:
        start, end = period
        first = min(start + self._step_seconds, end)
        return self._cpu_rates.at_steps(pods, Steps.between(first, end, self._step_seconds))

    def possible_cpu(self, rates: Iterable[ContainerRates]) -> Iterator[ContainerValues]:
        """In millicores."""
        return (self._possible_cpu(series.pod, series.container, series.millicores) for series in rates)

    def peak_memory(self, pods: Subset, period: Period) -> list[ContainerValues]:
        """In bytes. An impossible sample hides the real peak, so such a pod is queried again without it."""
        peaks, pods_by_limit = [], defaultdict[float, set[str]](set)
        for pod, container, peak in self._over_period("container-memory", promql.peak_memory, pods, period):
            highest = self._limits.of_key(pod)[ROW[MEMORY]]
            if peak[0] <= highest:
                peaks.append((pod, container, peak))
            else:
                pods_by_limit[highest].add(pod)
        for highest, keys in pods_by_limit.items():
            query = partial(promql.peak_memory_within_limit, highest=highest)
            for named in _by_name(keys):
                found = self._over_period("container-memory", query, named, period)
                peaks += [(pod, container, peak) for pod, container, peak in found if pod in keys]
        return peaks

    def oom_kills(self, pods: Subset, period: Period) -> list[ContainerValues]:
        return self._over_period("oom-kills", promql.oom_kills, pods, period)

    def has_oom_source(self, periods: Sequence[Period]) -> bool:
        """Whether an OOM kill would have been seen, at the end of any period."""

        def sources(time: float, pods: str) -> list[tuple[object, float]]:
            return [
                *self._queries.instant("oom-kills", promql.oom_sources(self._queries.selector(pods)), time)
            ]

        return any(
            pods.read(partial(sources, end))
            for _, end in reversed(periods)
            for pods in self._queries.pod_subsets
        )

    def start_up_cpu(
        self, rates: Iterable[ContainerRates], workload_of: Callable[[str], str | None]
    ) -> Iterator[ContainerValues]:
        """In millicores, for one new pod of each workload. Call it with each period's rates in turn."""
        first_rates = defaultdict[str, dict[str, int]](dict)
        for pod, container, _, times, _ in rates:
            if pod not in self._pods_seen:
                first_rates[pod].setdefault(container, int(times[0]))
        self._pods_seen.update(first_rates)
        # A pod that has a rate at the history's first step may have been running for long.
        new_pods = (
            pod for pod in first_rates if min(first_rates[pod].values()) > self._start + self._step_seconds
        )
        chosen = {workload: pod for pod in sorted(new_pods) if (workload := workload_of(pod))}
        groups = defaultdict[int, list[str]](list)
        for pod in chosen.values():
            groups[min(first_rates[pod].values()) // _START_UP_GROUP_SECONDS].append(pod)
        jobs = []
        for pods in groups.values():
            starts = [time for pod in pods for time in first_rates[pod].values()]
            first = (min(starts) - 2 * self._step_seconds) // _START_UP_STEP_SECONDS * _START_UP_STEP_SECONDS
            last = min(max(starts) + _START_UP_SECONDS, self._end)
            read = partial(self._start_ups, Steps.between(first, last, _START_UP_STEP_SECONDS))
            jobs += [partial(named.read, read) for named in _by_name(pods)]
        return chain.from_iterable(self._queries.in_order(jobs))

    def _start_ups(self, steps: Steps, pods: str) -> Iterator[ContainerValues]:
        query = promql.start_up_cpu(self._queries.selector(pods))
        for labels, _, millicores in self._queries.range("start-up", query, steps, unit_scale(CPU)):
            yield self._possible_cpu(pod_key(labels), labels.get("container", ""), millicores)

    def _possible_cpu(self, pod: str, container: str, millicores: NDArray[np.floating]) -> ContainerValues:
        return pod, container, millicores[millicores <= self._limits.of_key(pod)[ROW[CPU]]]

    def _over_period(
        self, purpose: str, query: Callable[[str, float], str], pods: Subset, period: Period
    ) -> list[ContainerValues]:
        """Run `query(selector, seconds)` at the period's end.

        If even the fewest pods hit a limit, the period is halved, and a container has a value for each part.
        """
        start, end = period

        def read(matcher: str) -> Iterator[ContainerValues]:
            text = query(self._queries.selector(matcher), end - start)
            for labels, value in self._queries.instant(purpose, text, end):
                yield pod_key(labels), labels.get("container", ""), np.array([value])

        try:
            return pods.read(read)
        except QueryLimitError:
            if end - start < 2 * promql.SHORTEST_WINDOW_SECONDS:
                raise
        middle = (start + end) // 2
        halves = (start, middle), (middle, end)
        return [values for half in halves for values in self._over_period(purpose, query, pods, half)]


def _by_name(pods: Iterable[str]) -> Sequence[Subset]:
    """Subsets that hold these pods, given as namespace/name, and any others of the same names."""
    return named_subsets("pod", (pod.partition("/")[2] for pod in pods), NAMES_PER_QUERY)

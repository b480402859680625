"""Reading containers' CPU use, at all times and as they start."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from extender.clients.metrics import promql
from extender.clients.metrics.labels import pod_key, unit_scale
from extender.model.quantity import CPU
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.history.container_queries.common import Period, by_name
from extender.snapshot.history.container_recording import ContainerValues
from extender.snapshot.history.container_series import ContainerSeries
from extender.snapshot.history.cpu_rates import seconds_between_rates
from extender.snapshot.history.prometheus_reader import HistoryReader
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset

_START_UP_SECONDS, _START_UP_STEP_SECONDS = 600, 120
# Pods that start within this long share a query.
_START_UP_GROUP_SECONDS = 4 * 3600
# One pod may have started on a busy node, or with a warm cache.
_FIRST_START_UPS = 3


class ContainerCpuReader:
    """Reads CPU in millicores. `whole` is the time that the history covers."""

    def __init__(self, reader: HistoryReader, limits: SampleLimits, whole: Period) -> None:
        self._queries, self._cpu_rates, self._limits = reader.queries, reader.cpu_rates, limits
        self._start, self._end = whole
        self._step_seconds = seconds_between_rates(len(reader.snapshot.pods), self._end - self._start)
        self._pods_seen: set[str] = set()
        self._start_ups_read = defaultdict[str, int](int)

    def rates(self, pods: Subset, period: Period) -> list[ContainerSeries]:
        start, end = period
        first = min(start + self._step_seconds, end)
        return self._cpu_rates.at_steps(pods, Steps.between(first, end, self._step_seconds))

    def start_up_cpu(
        self, rates: Iterable[ContainerSeries], workload_of: Callable[[str], str | None]
    ) -> Iterator[ContainerValues]:
        """For a workload's first few new pods, and then for one in each period.

        Call it with each period's rates in turn.
        """
        first_rates = defaultdict[str, dict[str, int]](dict)
        for pod, container, _, times, _ in rates:
            if pod not in self._pods_seen:
                first_rates[pod].setdefault(container, int(times[0]))
        self._pods_seen.update(first_rates)
        new_pods = defaultdict[str, list[str]](list)
        for pod in sorted(first_rates):
            # A pod that has a rate at the history's first step may have been running for long.
            is_new = min(first_rates[pod].values()) > self._start + self._step_seconds
            if is_new and (workload := workload_of(pod)):
                new_pods[workload].append(pod)
        groups = defaultdict[int, list[str]](list)
        for workload, pods in new_pods.items():
            for pod in pods[-max(_FIRST_START_UPS - self._start_ups_read[workload], 1) :]:
                groups[min(first_rates[pod].values()) // _START_UP_GROUP_SECONDS].append(pod)
                self._start_ups_read[workload] += 1
        jobs = []
        for pods in groups.values():
            starts = [time for pod in pods for time in first_rates[pod].values()]
            first = (min(starts) - 2 * self._step_seconds) // _START_UP_STEP_SECONDS * _START_UP_STEP_SECONDS
            last = min(max(starts) + _START_UP_SECONDS, self._end)
            read = partial(self._start_ups, Steps.between(first, last, _START_UP_STEP_SECONDS))
            jobs += [partial(named.read, read) for named in by_name(pods)]
        return chain.from_iterable(self._queries.in_order(jobs))

    def _start_ups(self, steps: Steps, pods: str) -> Iterator[ContainerValues]:
        query = promql.start_up_cpu(self._queries.selector(pods))
        for labels, _, millicores in self._queries.range("start-up", query, steps, unit_scale(CPU)):
            pod = pod_key(labels)
            yield (
                pod,
                labels.get("container", ""),
                millicores[millicores <= self._limits.of_key(pod)[ROW[CPU]]],
            )

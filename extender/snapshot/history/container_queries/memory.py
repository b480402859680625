"""Reading containers' memory: every peak, and more only where that could change the advice."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from math import inf

import numpy as np

from extender.clients.metrics import promql
from extender.model.quantity import MEMORY, parse_resources, round_up
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.history.container_history import PEAK_MEMORY, ContainerKey, ContainerUse
from extender.snapshot.history.container_queries.common import Period, by_name, in_steps, over_period
from extender.snapshot.history.container_queries.step_means import MemoryMeans
from extender.snapshot.history.container_recording import ContainerRecorder, ContainerValues, values_of
from extender.snapshot.history.container_series import ContainerSeries, possible_samples
from extender.snapshot.history.queries import HistoryQueries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset
from extender.snapshot.snapshot import Snapshot

# A container has spikes if its peak is this many times the 99th percentile of its means. The lower ratio
# applies if the peak is over the request, since a spike could then raise that.
_SPIKE_RATIO, _SPIKE_RATIO_OVER_REQUEST = 1.5, 1.1
# By the fewest pods that it applies to, so that a workload has over 200 samples a day. The numbers are prime,
# so that an hourly spike is neither always seen nor missed.
_MINUTES_BETWEEN_SAMPLES = {6: 37, 4: 23, 2: 13, 0: 7}


def has_spikes(use: ContainerUse, request: float) -> bool:
    """Whether the percentiles in `use`, which are of the means of steps, may be far from the true ones.

    A mean hides how high a short spike was, and makes it last a whole step.
    """
    ratio = _SPIKE_RATIO_OVER_REQUEST if use.peak_memory > request else _SPIKE_RATIO
    return use.peak_memory > ratio * (use.memory_percentile(99) or 0)


class ContainerMemoryReader:
    """Reads memory in bytes, without impossible samples."""

    def __init__(
        self,
        queries: HistoryQueries,
        limits: SampleLimits,
        snapshot: Snapshot,
        recorder: ContainerRecorder,
        periods: Sequence[Period],
    ) -> None:
        self._queries, self._limits, self._workload_of = queries, limits, recorder.workload_of
        self._recorder, self._periods = recorder, periods
        self._pods: list[set[str]] = [set() for _ in periods]
        self._peaks_over_request: list[dict[tuple[str, str], float]] = [{} for _ in periods]
        """For each period, by pod and container."""
        self._replicas = Counter(self._workload_of(pod.key) for pod in snapshot.pods if not pod.finished)
        self._requests: dict[ContainerKey, float] = {}
        """The lowest among each workload's pods."""
        for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=False):
            if source.spec and not pod.finished and (workload := self._workload_of(pod.key)):
                for container in [*(source.spec.containers or ()), *(source.spec.init_containers or ())]:
                    requests = container.resources.requests if container.resources else None
                    request, key = (
                        round_up(parse_resources(requests)).get(MEMORY, 0),
                        (workload, container.name),
                    )
                    self._requests[key] = min(request, self._requests.get(key, request))

    def peaks(self, pods: Subset, period: Period) -> list[ContainerValues]:
        """An impossible sample hides the real peak, so such a pod is queried again without it."""
        read = partial(over_period, self._queries, "container-memory", period=period)
        peaks, pods_by_limit = [], defaultdict[float, set[str]](set)
        for pod, container, peak in read(promql.peak_memory, pods):
            highest = self._limits.of_key(pod)[ROW[MEMORY]]
            if peak[0] <= highest:
                peaks.append((pod, container, peak))
            else:
                pods_by_limit[highest].add(pod)
        for highest, keys in pods_by_limit.items():
            query = partial(promql.peak_memory_within_limit, highest=highest)
            for named in by_name(keys):
                peaks += [
                    (pod, container, peak) for pod, container, peak in read(query, named) if pod in keys
                ]
        return peaks

    def record_peaks(self, period: int, peaks: Sequence[ContainerValues]) -> None:
        """Call this for every period before recording anything else."""
        self._recorder.add_max(period, PEAK_MEMORY, peaks)
        over_request = self._peaks_over_request[period]
        for pod, container, (peak,) in peaks:
            if workload := self._workload_of(pod):
                self._pods[period].add(pod)
                if peak > self._requests.get((workload, container), inf):
                    over_request[pod, container] = max(peak, over_request.get((pod, container), 0))

    def record_percentiles(self, means: Sequence[MemoryMeans], last_day: Period) -> None:
        """They are of the steps' means, or of single samples for a workload that has spikes."""

        def means_in(period: Period) -> list[ContainerSeries]:
            series = chain.from_iterable(table.between(*period) for table in means)
            return possible_samples(series, self._limits, MEMORY)

        for number, period in enumerate(self._periods):
            self._recorder.add_memory(number, values_of(means_in(period)))
        self._recorder.add_last_day(MEMORY, means_in(last_day))
        uses = self._recorder.history().summarize()
        spiky = {key[0] for key, use in uses.items() if has_spikes(use, self._requests.get(key, 0))}
        self._recorder.add_series(MEMORY, self._single_samples(spiky))

    def record_rss(self) -> None:
        """Record the highest RSS of the containers whose peak was over their request.

        Where one has no RSS, its working set stands for it, so that a gap is not taken for page cache. A
        workload's container that never has any is left out.
        """
        parts = [
            (period, named)
            for period, peaks in zip(self._periods, self._peaks_over_request, strict=True)
            for named in by_name(pod for pod, _ in peaks)
        ]
        read = partial(over_period, self._queries, "container-rss", promql.peak_rss)
        answers = self._queries.in_order(partial(read, named, period) for period, named in parts)
        rss = defaultdict[tuple[Period, str, str], float](float)
        for (period, _), answer in zip(parts, answers, strict=True):
            for pod, container, (value,) in answer:
                rss[period, pod, container] = max(rss[period, pod, container], value)
        has_rss = {(self._workload_of(pod), container) for (_, pod, container), value in rss.items() if value}
        for number, period in enumerate(self._periods):
            highest = (
                (pod, container, np.array([min(rss[period, pod, container] or peak, peak)]))
                for (pod, container), peak in self._peaks_over_request[number].items()
                if (self._workload_of(pod), container) in has_rss
            )
            self._recorder.add_peak_rss(number, highest)

    def _single_samples(self, workloads: set[str]) -> list[ContainerSeries]:
        def read(named: Subset, steps: Steps, pods: set[str]) -> list[ContainerSeries]:
            found = in_steps(self._queries, "memory-samples", promql.working_set, named, steps)
            return possible_samples((series for series in found if series.pod in pods), self._limits, MEMORY)

        jobs = []
        for period, all_pods in zip(self._periods, self._pods, strict=True):
            pods_by_step = defaultdict[int, set[str]](set)
            for pod in all_pods:
                if (workload := self._workload_of(pod)) in workloads:
                    pods_by_step[_seconds_between_samples(self._replicas[workload])].add(pod)
            for seconds, pods in pods_by_step.items():
                steps = Steps.aligned(*period, seconds)
                jobs += [partial(read, named, steps, pods) for named in by_name(pods)]
        return list(chain.from_iterable(self._queries.in_order(jobs)))


def _seconds_between_samples(replicas: int) -> int:
    return 60 * next(minutes for fewest, minutes in _MINUTES_BETWEEN_SAMPLES.items() if replicas >= fewest)

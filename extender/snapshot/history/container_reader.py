"""Reading each container's CPU percentiles, peak memory and OOM kills from Prometheus, for `rightsize`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from extender.clients.metrics import promql
from extender.clients.metrics.labels import pod_key, unit_scale
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.snapshot.history.container_history import OOM_KILLS, PEAK_MEMORY, START_UP_CPU, ContainerHistory
from extender.snapshot.history.container_recording import ContainerRecorder, ContainerValues, periods_of
from extender.snapshot.history.prometheus_reader import HistoryReader, is_valid_sample
from extender.snapshot.history.usage_history import UsageHistory

_RATE_SECONDS = 300
MAX_RATES = 3_000_000
"""If the history has more 5-minute CPU rates than this, only every fifth or seventh is read."""
# 5 and 7 share no factor with the 12 rates in an hour, so an hourly job is neither always seen nor missed.
_STRIDES = (1, 5, 7)
_NAMES_PER_QUERY = 500
_START_UP_STEP_SECONDS = 120

Progress = Callable[[Sequence[int]], Iterable[int]]


def read_containers(
    reader: HistoryReader, history: UsageHistory, progress: Progress = iter
) -> ContainerHistory:
    """Read the containers' usage over the same time as `history`."""
    periods, selector = periods_of(history), reader.selector
    recorder = ContainerRecorder(reader.snapshot.pods, [end for _, end in periods])
    rates = len(reader.snapshot.pods) * (periods[-1][1] - periods[0][0]) / _RATE_SECONDS
    stride = next((stride for stride in _STRIDES if rates / stride <= MAX_RATES), _STRIDES[-1])
    step_seconds = _RATE_SECONDS * stride
    series = _ContainerSeries(reader, history)
    shards = reader.pod_shards()
    for period in progress(range(len(periods))):
        start, end = periods[period]
        queries = (promql.container_cpu(selector, shard) for shard in shards)
        recorder.add_cpu(
            period,
            series.read_cpu("container-cpu", queries, min(start + step_seconds, end), end, step_seconds),
        )
        recorder.add_max(period, PEAK_MEMORY, series.read_peak_memory(start, end))
        queries = (promql.oom_kills(selector, shard, end - start) for shard in shards)
        recorder.add_max(period, OOM_KILLS, series.read("oom-kills", queries, end, end, end - start))
        # One new pod of each workload shows what it takes to start.
        new_pods = (
            pod for pod, at in series.first_seen.items() if at > max(start, periods[0][0] + step_seconds)
        )
        names = sorted({recorder.workload_of(pod): pod.partition("/")[2] for pod in new_pods}.values())
        queries = (promql.start_up_cpu(selector, batch) for batch in _in_batches(names))
        span = start - 2 * step_seconds, end, _START_UP_STEP_SECONDS
        recorder.add_max(period, START_UP_CPU, series.read_cpu("start-up", queries, *span))
    return recorder.history()


class _ContainerSeries:
    """Reads containers' series, without impossible samples. `span` is start, end and step, in seconds."""

    def __init__(self, reader: HistoryReader, history: UsageHistory) -> None:
        self._reader = reader
        # A StatefulSet's pod may have run on other nodes under its name.
        on_one_node = (pod for pod in reader.snapshot.pods if not (pod.owner and pod.owner.keeps_names))
        self._limits = history.sample_limits(reader.snapshot.nodes, on_one_node)
        self.first_seen: dict[str, float] = {}
        """The time of each pod's first sample of CPU, by namespace/name."""

    def read(self, name: str, queries: Iterable[str], *span: float) -> Iterator[ContainerValues]:
        for query in queries:
            for labels, points in self._reader.api.range_query(name, query, *span):
                if name == "container-cpu" and len(points):
                    self.first_seen.setdefault(pod_key(labels), points[0, 0])
                yield pod_key(labels), labels.get("container", ""), points[is_valid_sample(points[:, 1]), 1]

    def read_cpu(self, name: str, queries: Iterable[str], *span: float) -> Iterator[ContainerValues]:
        """In millicores."""
        for pod, container, cores in self.read(name, queries, *span):
            millicores = unit_scale(CPU) * cores
            yield pod, container, millicores[millicores <= self._limits.of_key(pod)[ROW[CPU]]]

    def read_peak_memory(self, start: float, end: float) -> Iterator[ContainerValues]:
        """In bytes. An impossible sample hides the real peak, so such a pod is queried again without it."""
        selector, seconds = self._reader.selector, end - start
        pods_by_limit = defaultdict[float, set[str]](set)
        queries = (promql.peak_memory(selector, shard, seconds) for shard in self._reader.pod_shards())
        for pod, container, peak in self.read("container-memory", queries, end, end, seconds):
            highest = self._limits.of_key(pod)[ROW[MEMORY]]
            if (peak <= highest).all():
                yield pod, container, peak
            else:
                pods_by_limit[highest].add(pod)
        for highest, pods in pods_by_limit.items():
            names = _in_batches(sorted(pod.partition("/")[2] for pod in pods))
            queries = (promql.peak_memory_within_limit(selector, batch, seconds, highest) for batch in names)
            for pod, container, peak in self.read("container-memory", queries, end, end, seconds):
                if pod in pods:
                    yield pod, container, peak


def _in_batches(names: list[str]) -> Iterator[list[str]]:
    return (names[first : first + _NAMES_PER_QUERY] for first in range(0, len(names), _NAMES_PER_QUERY))

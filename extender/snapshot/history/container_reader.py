"""Reading from Prometheus what each container used at its busiest, for `rightsize`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from extender.clients.metrics import promql
from extender.clients.metrics.series import pod_key, scale_of
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import ROW
from extender.snapshot.history.container_history import MOST_MEMORY, OOM_KILLS, START_UP_CPU, ContainerHistory
from extender.snapshot.history.container_recording import ContainerLine, ContainerRecorder, parts_of
from extender.snapshot.history.prometheus_reader import HistoryReader, are_sound
from extender.snapshot.history.usage_history import UsageHistory

# Every 5-minute rate is read up to this many. Past that it is every fifth or seventh, which share no factor
# with the twelve of an hour, so that what happens hourly is neither always met nor always missed.
MOST_RATES, _EVERY_NTH, _RATE_SECONDS = 3_000_000, (1, 5, 7), 300
_NAMES_A_QUERY, _START_UP_STEP_SECONDS = 500, 120

Progress = Callable[[Sequence[int]], Iterable[int]]


def read_containers(
    reader: HistoryReader, history: UsageHistory, progress: Progress = iter
) -> ContainerHistory:
    parts, selector = parts_of(history), reader.selector
    recorder = ContainerRecorder(reader.snapshot.pods, [end for _, end in parts])
    rates = len(reader.snapshot.pods) * (parts[-1][1] - parts[0][0]) / _RATE_SECONDS
    apart = _RATE_SECONDS * next((n for n in _EVERY_NTH if rates / n <= MOST_RATES), _EVERY_NTH[-1])
    series = _ContainerSeries(reader, history)
    for part in progress(range(len(parts))):
        (start, end), endings = parts[part], reader.endings()
        queries = (promql.container_cpu(selector, ending) for ending in endings)
        recorder.add_cpu(part, series.cpu("container-cpu", queries, min(start + apart, end), end, apart))
        recorder.add_most(part, MOST_MEMORY, series.most_memory(start, end))
        queries = (promql.oom_kills(selector, ending, end - start) for ending in endings)
        recorder.add_most(part, OOM_KILLS, series.lines("oom-kills", queries, end, end, end - start))
        # One new pod of each workload shows what it takes to start.
        new = (pod for pod, at in series.first_seen.items() if at > max(start, parts[0][0] + apart))
        names = sorted({recorder.workload_of(pod): pod.partition("/")[2] for pod in new}.values())
        queries = (promql.start_up_cpu(selector, batch) for batch in _in_batches(names))
        span = start - 2 * apart, end, _START_UP_STEP_SECONDS
        recorder.add_most(part, START_UP_CPU, series.cpu("start-up", queries, *span))
    return recorder.history()


class _ContainerSeries:
    """Containers' series, without impossible samples. A `span` is a start, an end and a step in seconds."""

    def __init__(self, reader: HistoryReader, history: UsageHistory) -> None:
        self._reader = reader
        # A StatefulSet's pod may have run on other nodes under its name.
        on_one_node = (pod for pod in reader.snapshot.pods if not (pod.owner and pod.owner.keeps_names))
        self._limits = history.sample_limits(reader.snapshot.nodes, on_one_node)
        self.first_seen: dict[str, float] = {}
        """The time of each pod's first sample of CPU, by namespace/name."""

    def lines(self, name: str, queries: Iterable[str], *span: float) -> Iterator[ContainerLine]:
        for query in queries:
            for labels, points in self._reader.api.over_time(name, query, *span):
                if name == "container-cpu" and len(points):
                    self.first_seen.setdefault(pod_key(labels), points[0, 0])
                yield pod_key(labels), labels.get("container", ""), points[are_sound(points[:, 1]), 1]

    def cpu(self, name: str, queries: Iterable[str], *span: float) -> Iterator[ContainerLine]:
        """In millicores."""
        for pod, container, cores in self.lines(name, queries, *span):
            millicores = scale_of(CPU) * cores
            yield pod, container, millicores[millicores <= self._limits.of_key(pod)[ROW[CPU]]]

    def most_memory(self, start: float, end: float) -> Iterator[ContainerLine]:
        """In bytes. An impossible maximum hides the real one, so that is asked for again."""
        selector, seconds = self._reader.selector, end - start
        pods_by_limit = defaultdict[float, set[str]](set)
        queries = (promql.most_memory(selector, ending, seconds) for ending in self._reader.endings())
        for pod, container, most in self.lines("container-memory", queries, end, end, seconds):
            highest = self._limits.of_key(pod)[ROW[MEMORY]]
            if (most <= highest).all():
                yield pod, container, most
            else:
                pods_by_limit[highest].add(pod)
        for highest, pods in pods_by_limit.items():
            names = _in_batches(sorted(pod.partition("/")[2] for pod in pods))
            queries = (promql.most_possible_memory(selector, batch, seconds, highest) for batch in names)
            lines = self.lines("container-memory", queries, end, end, seconds)
            yield from (line for line in lines if line[0] in pods)


def _in_batches(names: list[str]) -> Iterator[list[str]]:
    return (names[first : first + _NAMES_A_QUERY] for first in range(0, len(names), _NAMES_A_QUERY))

"""Reading from Prometheus what each container used at its busiest, for `rightsize`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from extender.model.quantity import CPU
from extender.sources import promql
from extender.sources.history import HistoryReader, are_sound, scale_of
from extender.sources.series import pod_key
from extender.usage.container_history import MOST_MEMORY, OOM_KILLS, START_UP_CPU, ContainerHistory
from extender.usage.container_recording import ContainerLine, ContainerRecorder, parts_of
from extender.usage.history import UsageHistory

# Every 5-minute rate is read up to this many. Past that it is every fifth or seventh, which share no factor
# with the twelve of an hour, so that what happens hourly is neither always met nor always missed.
MOST_RATES, _EVERY_NTH, _RATE_SECONDS = 3_000_000, (1, 5, 7), 300
_NAMES_A_QUERY, _START_UP_STEP_SECONDS = 500, 120

Progress = Callable[[Sequence[int]], Iterable[int]]


def read_containers(
    reader: HistoryReader, history: UsageHistory, progress: Progress = iter
) -> ContainerHistory:
    parts, selector = parts_of(history), reader.selector
    recorder = ContainerRecorder(reader.inventory.pods, [end for _, end in parts])
    rates = len(reader.inventory.pods) * (parts[-1][1] - parts[0][0]) / _RATE_SECONDS
    apart = _RATE_SECONDS * next((n for n in _EVERY_NTH if rates / n <= MOST_RATES), _EVERY_NTH[-1])
    first_seen: dict[str, float] = {}

    def lines(name: str, queries: Iterable[str], *span: float, scale: int = 1) -> Iterator[ContainerLine]:
        for query in queries:
            for labels, points in reader.api.over_time(name, query, *span):
                if name == "container-cpu" and len(points):
                    first_seen.setdefault(pod_key(labels), points[0, 0])
                yield pod_key(labels), labels.get("container", ""), scale * points[are_sound(points[:, 1]), 1]

    for part in progress(range(len(parts))):
        (start, end), endings = parts[part], reader.endings()
        of_cpu = (promql.container_cpu(selector, each) for each in endings)
        recorder.add_cpu(
            part, lines("container-cpu", of_cpu, min(start + apart, end), end, apart, scale=scale_of(CPU))
        )
        for figure, name, query in [
            (MOST_MEMORY, "container-memory", promql.most_memory),
            (OOM_KILLS, "oom-kills", promql.oom_kills),
        ]:
            queries = (query(selector, each, end - start) for each in endings)
            recorder.add_most(part, figure, lines(name, queries, end, end, end - start))
        # One new pod of each workload shows what it takes to start.
        new = (pod for pod, at in first_seen.items() if at > max(start, parts[0][0] + apart))
        names = sorted({recorder.workload_of(pod): pod.partition("/")[2] for pod in new}.values())
        queries = (
            promql.start_up_cpu(selector, names[first : first + _NAMES_A_QUERY])
            for first in range(0, len(names), _NAMES_A_QUERY)
        )
        span = start - 2 * apart, end, _START_UP_STEP_SECONDS
        recorder.add_most(part, START_UP_CPU, lines("start-up", queries, *span, scale=scale_of(CPU)))
    return recorder.history()

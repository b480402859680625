"""Reading each container's use and health from Prometheus, for `rightsize`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from extender.model.quantity import CPU
from extender.snapshot.history.container_history import (
    DAY_SECONDS,
    OOM_KILLS,
    START_UP_CPU,
    ContainerHistory,
)
from extender.snapshot.history.container_queries import health
from extender.snapshot.history.container_queries.cpu import ContainerCpuReader
from extender.snapshot.history.container_queries.memory import ContainerMemoryReader
from extender.snapshot.history.container_recording import (
    ContainerRecorder,
    periods_of,
    values_of,
)
from extender.snapshot.history.container_series import ContainerSeries, between, possible_samples
from extender.snapshot.history.prometheus_reader import HistoryReader
from extender.snapshot.history.usage_history import UsageHistory

Progress = Callable[[Sequence[int]], Iterable[int]]


def read_containers(
    reader: HistoryReader, history: UsageHistory, progress: Progress = iter
) -> ContainerHistory:
    """Read the containers' usage over the same time as `history`."""
    periods, queries, snapshot = periods_of(history), reader.queries, reader.snapshot
    start, end = periods[0][0], periods[-1][1]
    last_day = max(start, end - DAY_SECONDS), end
    recorder = ContainerRecorder(snapshot.pods, [end for _, end in periods])
    # A StatefulSet's pod may have run on other nodes under its name.
    on_one_node = (pod for pod in snapshot.pods if not (pod.owner and pod.owner.keeps_names))
    limits = history.sample_limits(snapshot.nodes, on_one_node)
    with queries.cancelled_on_error():
        cpu = ContainerCpuReader(reader, limits, (start, end))
        memory = ContainerMemoryReader(queries, limits, snapshot, recorder, periods)
        maxima = queries.in_order(
            partial(read, pods, period)
            for period in periods
            for read in (memory.peaks, partial(health.oom_kills, queries))
            for pods in queries.pod_subsets
        )
        all_rates = queries.in_order(
            partial(cpu.rates, pods, period) for period in periods for pods in queries.pod_subsets
        )
        parts = len(queries.pod_subsets)
        last_day_cpu: list[ContainerSeries] = []
        for number in progress(range(len(periods))):
            rates = possible_samples(chain.from_iterable(islice(all_rates, parts)), limits, CPU)
            recorder.add_cpu(number, values_of(rates))
            last_day_cpu += between(rates, *last_day)
            memory.record_peaks(number, list(chain.from_iterable(islice(maxima, parts))))
            recorder.add_max(number, OOM_KILLS, chain.from_iterable(islice(maxima, parts)))
            recorder.add_max(number, START_UP_CPU, cpu.start_up_cpu(rates, recorder.workload_of))
            # Or else two periods' rates would be held at once.
            del rates
        recorder.add_last_day(CPU, last_day_cpu)

        memory.record_percentiles(reader.memory_means, last_day)
        memory.record_rss()
        health.record_throttling(queries, recorder, last_day)
        current_pods = [pod.key for pod in snapshot.pods if pod.node and not pod.finished]
        health.record_statuses(queries, recorder, last_day, last_day_cpu, current_pods)
        containers = recorder.history()
        has_oom_source = containers.figures[..., OOM_KILLS].any() or health.has_oom_source(queries, periods)
    return replace(containers, lacks_oom_source=not has_oom_source)

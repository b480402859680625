"""A replay that records usage, and returns it as a command would read it from Prometheus."""

import dataclasses
from itertools import chain
from typing import NamedTuple

import numpy as np

from benchmarks.traces.autoscalers import ClusterAutoscaler
from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.scenario import Script
from benchmarks.traces.simulation import Replica, SchedulerModel, TraceReplay
from extender.arrays import Flags, Floats, Ints, sum_by
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED
from extender.snapshot.history.container_history import PEAK_MEMORY, START_UP_CPU, ContainerHistory
from extender.snapshot.history.container_queries.memory import has_spikes
from extender.snapshot.history.container_recording import ContainerRecorder, periods_of, values_of
from extender.snapshot.history.container_series import ContainerSeries, between
from extender.snapshot.history.nodes.node_recording import NodeMetadataSample
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# A week is read from Prometheus in steps of 30 minutes, each of which covers this many steps of the trace.
MERGED_STEPS = 6
_START_UP_STEPS = 600 // STEP_SECONDS

Lives = dict[Replica, tuple[int, Floats]]


class UsageSummary(NamedTuple):
    """How evenly and how heavily the nodes were used over a period."""

    cpu_sd: float
    """The mean standard deviation between nodes, in percentage points."""
    hot_node_hours: float
    peak: float
    """The highest use of CPU or memory on any node, in percent."""


class RecordingReplay(TraceReplay):
    """Records what each pod and node used, as Prometheus would. `without` names nodes to leave out."""

    def __init__(self, script: Script, model: SchedulerModel, without: tuple[str, ...] = ()) -> None:
        self._without = without
        self._pods: list[tuple[list[Replica], Floats]] = []
        self.node_use_by_step: list[Floats] = []
        """Indexed by step: millicores and bytes, with shape (resources, nodes)."""
        self.most_pending = 0
        """The most pods that were Pending at once in the second half of the replay."""
        super().__init__(script, model)

    def _first_nodes(self) -> Flags:
        return super()._first_nodes() & ~np.isin(self._fleet.names, self._without)

    def _record(self, pod_use: Floats, node_use: Floats) -> None:
        self._pods.append((self._bound, pod_use))
        self.node_use_by_step.append(node_use * self._exists)
        if len(self.node_use_by_step) > len(self._script.events) / 2:
            self.most_pending = max(self.most_pending, len(self._pending))

    def second_half(self) -> UsageSummary:
        """Summarize the second half of the replay, in the steps that `report` uses."""
        use = np.array(self.node_use_by_step[len(self.node_use_by_step) // 2 :])
        means = use.reshape(-1, MERGED_STEPS, *use.shape[1:]).mean(axis=1)
        percent = (100 * means / self._fleet.allocatable)[..., self._exists]
        hot_hours = (percent.max(axis=1) > 100 * Policy.ceiling).sum() * MERGED_STEPS * STEP_SECONDS / 3600
        return UsageSummary(percent[:, 0].std(axis=1).mean(), hot_hours, percent.max())

    def lives(self) -> Lives:
        """Each pod's first step, and its use from then on with shape (resources, steps)."""
        pods = list(chain.from_iterable(bound for bound, _ in self._pods))
        numbers = {pod: number for number, pod in enumerate(dict.fromkeys(pods))}
        number_of_sample = np.fromiter(map(numbers.__getitem__, pods), int)
        order = number_of_sample.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(number_of_sample[order], prepend=-1))
        steps = np.repeat(np.arange(len(self._pods)), [len(bound) for bound, _ in self._pods])[order]
        use = np.concatenate([use for _, use in self._pods], axis=1)[:, order]
        lives = zip(steps[starts].tolist(), np.split(use, starts[1:], axis=1), strict=True)
        return dict(zip(numbers, lives, strict=True))

    def as_snapshot(self) -> Snapshot:
        observer = PlimsollScheduler()
        observer.take_over(self._fleet, np.flatnonzero(self._exists))
        for pod in self._bound:
            observer.bound(pod)
        observer.tick(len(self.node_use_by_step))
        snapshot, steps = observer.snapshot(), len(self.node_use_by_step) // MERGED_STEPS
        recorder, names = HistoryRecorder(snapshot.nodes, snapshot.pods, steps), self._fleet.names
        # As in the default queries, a pod's CPU is spread over each step, and its memory is a mean over the
        # part in which it ran.
        cpu, memory, lives = [], [], self.lives()
        for pod, (first, use) in lives.items():
            merged_steps = (first + np.arange(use.shape[1])) // MERGED_STEPS
            at, scrapes = np.unique(merged_steps, return_counts=True)
            line, sums = (f"default/{pod.name}", names[pod.node], at), sum_by(merged_steps, use, steps)[:, at]
            cpu.append(UsageSeries(*line, sums[0] / MERGED_STEPS))
            memory.append(UsageSeries(*line, sums[1] / scrapes))
        # Pods may want more than their node has, but no real sample shows more.
        by_step = np.minimum(self.node_use_by_step, self._fleet.allocatable).reshape(
            steps, MERGED_STEPS, 2, -1
        )
        for row, of_pods in enumerate([cpu, memory]):
            use = by_step[:, :, row].mean(axis=1)
            of_nodes = (
                UsageSeries(None, name, np.flatnonzero(node_use), node_use[node_use > 0])
                for name, node_use in zip(names, use.T, strict=True)
            )
            recorder.add(row, range(steps), of_pods, of_nodes)
        for node, name in enumerate(names):
            at = np.flatnonzero(by_step[:, -1, 0, node])
            if len(at):
                size = dict(zip(MEASURED, self._fleet.allocatable[:, node], strict=True))
                recorder.nodes.add_metadata(NodeMetadataSample(name, at, allocatable=size, is_listed=True))
        seconds = len(self.node_use_by_step) * STEP_SECONDS
        history = recorder.history(seconds, seconds, MERGED_STEPS * STEP_SECONDS)
        history = dataclasses.replace(history, containers=self._containers(snapshot, history, lives))
        return dataclasses.replace(snapshot, usage_history=history)

    def _containers(self, snapshot: Snapshot, history: UsageHistory, lives: Lives) -> ContainerHistory:
        """Traces have no RSS, throttling, restarts or readiness, and their pods start at their usual use."""
        periods = periods_of(history)
        recorder = ContainerRecorder(snapshot.pods, [end for _, end in periods])
        cpu, memory, memory_means = [], [], []
        for pod, (first, use) in lives.items():
            steps = first + np.arange(use.shape[1])
            merged, positions, counts = np.unique(
                steps // MERGED_STEPS, return_inverse=True, return_counts=True
            )
            cpu.append(_series(pod, steps + 1, use[0]))
            memory.append(_series(pod, steps + 1, use[1]))
            memory_means.append(
                _series(pod, (merged + 1) * MERGED_STEPS, np.bincount(positions, use[1]) / counts)
            )
        recorder.add_series(CPU, cpu)
        for number, period in enumerate(periods):
            recorder.add_max(number, PEAK_MEMORY, values_of(between(memory, *period)))
            starts = (series for series in cpu if max(period[0], STEP_SECONDS) < series.times[0] <= period[1])
            first_rates = (
                (series.pod, series.container, series.values[:_START_UP_STEPS]) for series in starts
            )
            recorder.add_max(number, START_UP_CPU, first_rates)
        # As from Prometheus, memory's percentiles are of the steps' means, unless it has spikes.
        recorder.add_series(MEMORY, memory_means)
        requests = {recorder.workload_of(pod.key): pod.requests.get(MEMORY, 0) for pod in snapshot.pods}
        uses = recorder.history().summarize()
        spiky = {workload for (workload, _), use in uses.items() if has_spikes(use, requests[workload])}
        recorder.add_series(
            MEMORY, [series for series in memory if recorder.workload_of(series.pod) in spiky]
        )
        return recorder.history()


def _series(pod: Replica, steps: Ints, values: Floats) -> ContainerSeries:
    """`steps` has the number of the trace's steps that had passed at each value."""
    times = (STEP_SECONDS * steps).astype(np.uint32)
    return ContainerSeries(f"default/{pod.name}", "", None, times, values.astype(np.float32))


class AutoscaledRecordingReplay(RecordingReplay, ClusterAutoscaler):
    """A recording replay under Cluster Autoscaler."""

"""A replay that records usage, and returns it as a command would read it from Prometheus."""

import copy
import dataclasses
from typing import NamedTuple, Self

import numpy as np

from benchmarks.traces.autoscalers import ClusterAutoscaler
from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.scenario import Script
from benchmarks.traces.simulation import Replica, SchedulerModel, TraceReplay
from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED
from extender.snapshot.history.container_history import PEAK_MEMORY, ContainerHistory
from extender.snapshot.history.container_recording import ContainerRecorder, periods_of
from extender.snapshot.history.node_recording import NodeMetadataSample
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# A week is read from Prometheus in steps of 30 minutes, each of which covers this many steps of the trace.
MERGED_STEPS = 6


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

    def without_recording(self) -> Self:
        """A shallow copy without the recorded usage, which is small enough to deep-copy."""
        light = copy.copy(self)
        light._pods, light.node_use_by_step = [], []
        return light

    def second_half(self) -> UsageSummary:
        """Summarize the second half of the replay, in the steps that `report` uses."""
        use = np.array(self.node_use_by_step[len(self.node_use_by_step) // 2 :])
        means = use.reshape(-1, MERGED_STEPS, *use.shape[1:]).mean(axis=1)
        percent = (100 * means / self._fleet.allocatable)[..., self._exists]
        hot_hours = (percent.max(axis=1) > 100 * Policy.ceiling).sum() * MERGED_STEPS * STEP_SECONDS / 3600
        return UsageSummary(percent[:, 0].std(axis=1).mean(), hot_hours, percent.max())

    def lives(self) -> dict[Replica, tuple[int, Floats]]:
        """Each pod's first step, and its use from then on with shape (resources, steps)."""
        lives: dict[Replica, tuple[int, list[Floats]]] = {}
        for step, (pods, use) in enumerate(self._pods):
            for pod, its_use in zip(pods, use.T, strict=True):
                lives.setdefault(pod, (step, []))[1].append(its_use)
        return {pod: (first, np.array(uses).T) for pod, (first, uses) in lives.items()}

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
        cpu, memory = [], []
        for pod, (first, use) in self.lives().items():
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
        history = dataclasses.replace(history, containers=self._containers(snapshot, history))
        return dataclasses.replace(snapshot, usage_history=history)

    def _containers(self, snapshot: Snapshot, history: UsageHistory) -> ContainerHistory:
        parts, lives = periods_of(history), self.lives()
        recorder = ContainerRecorder(snapshot.pods, [end for _, end in parts])
        for part, span in enumerate(parts):
            start, end = (round(seconds / STEP_SECONDS) for seconds in span)
            lines = [
                (f"default/{pod.name}", use[:, max(start - first, 0) : max(end - first, 0)])
                for pod, (first, use) in lives.items()
            ]
            recorder.add_cpu(part, ((pod, "", use[0]) for pod, use in lines))
            recorder.add_max(part, PEAK_MEMORY, ((pod, "", use[1]) for pod, use in lines))
        return recorder.history()


class AutoscaledRecordingReplay(RecordingReplay, ClusterAutoscaler):
    """A recording replay under Cluster Autoscaler."""

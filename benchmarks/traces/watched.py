"""A simulation that keeps its past, and gives it as a command would read it from Prometheus."""

import copy
import dataclasses
from typing import Self

import numpy as np

from benchmarks.traces.autoscalers import ClusterAutoscaler
from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import Script
from benchmarks.traces.simulation import Model, Replica, TraceReplay
from extender.arrays import Flags, Floats, sum_by
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED
from extender.snapshot.history.container_history import MOST_MEMORY, ContainerHistory
from extender.snapshot.history.container_recording import ContainerRecorder, parts_of
from extender.snapshot.history.node_recording import NodeMetadataSample
from extender.snapshot.history.recording import Line, Recorder
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# This is how many of the trace's steps make one of the steps in which a week is read from Prometheus.
MERGED = 6


class Watched(TraceReplay):
    """It keeps what each pod and node used, as Prometheus would, and may do without some nodes."""

    def __init__(self, script: Script, model: Model, without: tuple[str, ...] = ()) -> None:
        self._without = without
        self._pods: list[tuple[list[Replica], Floats]] = []
        self.nodes: list[Floats] = []
        self.most_pending = 0
        super().__init__(script, model)

    def _first_nodes(self) -> Flags:
        return super()._first_nodes() & ~np.isin(self._fleet.names, self._without)

    def _watch(self, pod_use: Floats, node_use: Floats) -> None:
        self._pods.append((self._bound, pod_use))
        self.nodes.append(node_use * self._exists)
        if len(self.nodes) > len(self._script.events) / 2:
            self.most_pending = max(self.most_pending, len(self._pending))

    def without_its_past(self) -> Self:
        """Give a shallow copy that is light enough to be copied in full."""
        light = copy.copy(self)
        light._pods, light.nodes = [], []
        return light

    def second_half(self) -> tuple[float, float, float]:
        """Give the mean CPU sd, the hot node-hours and the peak, in the steps that a report has."""
        use = np.array(self.nodes[len(self.nodes) // 2 :])
        points = (100 * use.reshape(-1, MERGED, *use.shape[1:]).mean(axis=1) / self._fleet.allocatable)[
            ..., self._exists
        ]
        hot = (points.max(axis=1) > 100 * Policy.ceiling).sum() * MERGED * STEP_SECONDS / 3600
        return points[:, 0].std(axis=1).mean(), hot, points.max()

    def lives(self) -> dict[Replica, tuple[int, Floats]]:
        """Give each pod's first step, and its use from then on."""
        lives: dict[Replica, tuple[int, list[Floats]]] = {}
        for step, (pods, use) in enumerate(self._pods):
            for pod, its_use in zip(pods, use.T, strict=True):
                lives.setdefault(pod, (step, []))[1].append(its_use)
        return {pod: (first, np.array(uses).T) for pod, (first, uses) in lives.items()}

    def as_snapshot(self) -> Snapshot:
        observer = Plimsoll()
        observer.take_over(self._fleet, np.flatnonzero(self._exists))
        for pod in self._bound:
            observer.bound(pod)
        observer.tick(len(self.nodes))
        snapshot, steps = observer.snapshot(), len(self.nodes) // MERGED
        recorder, names = Recorder(snapshot.nodes, snapshot.pods, steps), self._fleet.names
        # As in the default queries, a pod's CPU is spread over each step, and its memory is a mean over the
        # part in which it ran.
        cpu, memory = [], []
        for pod, (first, use) in self.lives().items():
            own = (first + np.arange(use.shape[1])) // MERGED
            at, scrapes = np.unique(own, return_counts=True)
            line, sums = (f"default/{pod.name}", names[pod.node], at), sum_by(own, use, steps)[:, at]
            cpu.append(Line(*line, sums[0] / MERGED))
            memory.append(Line(*line, sums[1] / scrapes))
        # Pods may want more than their node has, but no real sample shows more.
        by_step = np.minimum(self.nodes, self._fleet.allocatable).reshape(steps, MERGED, 2, -1)
        for row, (of_pods, use) in enumerate(
            [(cpu, by_step[:, :, 0].mean(axis=1)), (memory, by_step[:, :, 1].mean(axis=1))]
        ):
            of_nodes = (
                Line(None, name, np.flatnonzero(each), each[each > 0])
                for name, each in zip(names, use.T, strict=True)
            )
            recorder.add(row, range(steps), of_pods, of_nodes)
        for node, name in enumerate(names):
            if len(at := np.flatnonzero(by_step[:, -1, 0, node])):
                size = dict(zip(MEASURED, self._fleet.allocatable[:, node], strict=True))
                recorder.nodes.note(NodeMetadataSample(name, at, allocatable=size, is_listed=True))
        seconds = len(self.nodes) * STEP_SECONDS
        history = recorder.history(seconds, seconds, MERGED * STEP_SECONDS)
        history = dataclasses.replace(history, containers=self._containers(snapshot, history))
        return dataclasses.replace(snapshot, usage_history=history)

    def _containers(self, snapshot: Snapshot, history: UsageHistory) -> ContainerHistory:
        parts, lives = parts_of(history), self.lives()
        recorder = ContainerRecorder(snapshot.pods, [end for _, end in parts])
        for part, span in enumerate(parts):
            start, end = (round(each / STEP_SECONDS) for each in span)
            lines = [
                (f"default/{pod.name}", use[:, max(start - first, 0) : max(end - first, 0)])
                for pod, (first, use) in lives.items()
            ]
            recorder.add_cpu(part, ((pod, "", use[0]) for pod, use in lines))
            recorder.add_most(part, MOST_MEMORY, ((pod, "", use[1]) for pod, use in lines))
        return recorder.history()


class WatchedAutoscaled(Watched, ClusterAutoscaler):
    pass

"""Summing pods' and nodes' series into a history, a stretch of time after another, so that few are kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.pod_names import WorkloadsByPodName
from extender.model.quantity import CPU
from extender.scheduler.usage.resources import MEASURED, ROW, in_rows
from extender.snapshot.history.node_history import UNITS, as_series
from extender.snapshot.history.node_recording import NodeRecorder
from extender.snapshot.history.usage_history import UsageHistory

# Unless nearly every pod's series names its node, the rest would pass for load outside pods.
_LEAST_SHARE_WITH_A_NODE = 0.95
# A few steps may be a start-up or a spike, so a young pod is taken to be much like its siblings.
_STEPS_TO_HALF_TRUST = 4
# A rate is spread over a whole step however briefly the pod ran. Memory is a mean over the time that it ran.
_RATE = ROW[CPU]


class Line(NamedTuple):
    """This is one pod's or one node's use of one resource, in millicores or bytes."""

    pod: str | None
    node: str | None
    steps: Ints
    amounts: Floats
    address: str = ""

    def within(self, steps: range, highest: float) -> tuple[Ints, Floats]:
        """Give its part of these steps, counted from the first of them, less any amount above `highest`."""
        kept = (self.steps >= steps.start) & (self.steps < steps.stop) & (self.amounts <= highest)
        return self.steps[kept] - steps.start, self.amounts[kept]


class Recorder:
    def __init__(self, nodes: Sequence[Node], pods: Sequence[Pod], steps: int) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._node_row = {name: row for row, name in enumerate(self._nodes)}
        self._names = WorkloadsByPodName(pod for pod in pods if pod.node and not pod.finished)
        self._workloads = sorted(set(self._names.of_todays.values()))
        self._workload_row = {name: row for row, name in enumerate(self._workloads)}
        self._pod_row = {key: row for row, key in enumerate(self._names.of_todays)}
        shape = len(MEASURED), len(self._workloads), steps
        self._means, self._pods = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self._own, self._of_workload, self._own_steps = np.zeros((3, len(MEASURED), len(self._pod_row)))
        self._on_nodes = np.zeros((len(MEASURED), len(self._nodes), steps))
        self.nodes = NodeRecorder(nodes, steps)
        self._unmatched = np.zeros((len(MEASURED) + 1, len(self._nodes), steps), np.float32)
        self._total, self._unmatched_total, self._without_a_node = np.zeros((3, len(MEASURED)))

    def add(self, resource: int, steps: range, of_pods: Iterable[Line], of_nodes: Iterable[Line]) -> None:
        """Take in every line of one resource over these steps.

        A pod is taken to begin and end with its line, so its line must reach past these steps if it ran on.
        """
        sums, counts, began, ended = np.zeros((4, len(self._workloads), len(steps)))
        on_nodes, todays = self._on_nodes[resource, :, steps.start : steps.stop], []
        limits = self.nodes.sample_limits()
        for line in of_pods:
            at, amounts = line.within(steps, highest=limits.of_key(line.node or "")[resource])
            if not len(at):
                continue
            pod, node = self._pod_row.get(line.pod or ""), self._node_row.get(line.node or "")
            workload = self._workload_row.get(self._names.get(line.pod or "") or "")
            still_runs = pod is not None and line.steps[-1] == self._pods.shape[2] - 1
            begins, ends = line.steps[0] >= steps.start, line.steps[-1] < steps.stop and not still_runs
            total = amounts.sum()
            self._total[resource] += total
            self.nodes.saw(line.node, steps.start + at)
            if node is not None:
                # A pod's memory counts for its first step and not its last, so a rollout does not double it.
                there = slice(len(at) - (ends and resource != _RATE))
                on_nodes[node, at[there]] += amounts[there]
                if workload is None:
                    self._add_unmatched(resource, node, steps.start + at[there], amounts[there], ends)
            elif pod is not None:
                self._without_a_node[resource] += total
            if workload is None:
                self._unmatched_total[resource] += total
                continue
            sums[workload, at] += amounts
            counts[workload, at] += 1
            # A pod that came and went within one step may have run beside any of the others.
            if len(at) > 1 or begins != ends:
                began[workload, at[0]] += begins
                ended[workload, at[-1]] += ends
            if pod is not None:
                whole = slice(int(begins), len(at) - ends)
                self._own[resource, pod] += amounts[whole].sum()
                todays.append((pod, workload, at[whole].astype(np.uint16)))

        # A pod that begins in the step in which a sibling ends has replaced it, and the two are one replica.
        replicas = counts - np.minimum(began, ended)
        means = sums / np.maximum(replicas if resource == _RATE else counts, 1)
        cells = resource, slice(None), slice(steps.start, steps.stop)
        self._means[cells], self._pods[cells] = means, replicas
        for pod, workload, whole_steps in todays:
            self._of_workload[resource, pod] += means[workload, whole_steps].sum()
            self._own_steps[resource, pod] += len(whole_steps)
        self.nodes.add(resource, ((line.node, line.address, line.steps, line.amounts) for line in of_nodes))

    def _add_unmatched(self, resource: int, node: int, steps: Ints, amounts: Floats, ends: bool) -> None:
        self._unmatched[resource, node, steps] += amounts / UNITS[resource]
        if resource == _RATE:
            # Pods are counted at the end of a step, so that short ones in a row do not pass for many at once.
            self._unmatched[-1, node, steps[: len(steps) - ends]] += 1

    def _outside_pods(self, measured: Floats) -> Floats:
        """Give each node's mean. `measured` is by resource, node and step."""
        is_comparable = np.isfinite(measured) & (self._on_nodes > 0)
        sums = np.where(is_comparable, measured - self._on_nodes, 0).sum(axis=2)
        reserved = np.array([in_rows(node.reserved) for node in self._nodes.values()]).reshape(
            -1, len(MEASURED)
        )
        outside: Floats = np.maximum((sums / np.maximum(is_comparable.sum(axis=2), 1)).T - reserved, 0)
        return outside * (self._without_a_node <= (1 - _LEAST_SHARE_WITH_A_NODE) * self._total)

    def history(self, asked_seconds: float, end: float, step_seconds: float) -> UsageHistory:
        # A step counts only where every resource was measured.
        pods = self._pods.min(axis=0)
        # Prometheus may have kept less than was asked for, and the empty steps before that are dropped.
        nodes, measured = self.nodes.finish(end - step_seconds * np.arange(pods.shape[1], dtype=float)[::-1])
        kept = slice((pods.any(axis=0) | (nodes.is_known.any(axis=0) if nodes else False)).argmax(), None)
        use = self._means / UNITS[:, None, None].astype(np.float32) * (pods > 0)
        factors = np.divide(
            self._own, self._of_workload, np.ones_like(self._own), where=self._of_workload > 0
        )
        factors = 1 + (factors - 1) * self._own_steps / (self._own_steps + _STEPS_TO_HALF_TRUST)
        return UsageHistory(
            asked_seconds,
            end,
            step_seconds,
            self._workloads,
            use=as_series(use[..., kept]),
            pods=as_series(pods[:, kept]),
            factors=dict(zip(self._pod_row, factors.T.round(3).tolist(), strict=True)),
            outside_pods=dict(zip(self._nodes, self._outside_pods(measured).round().tolist(), strict=True)),
            unmatched={
                name: as_series(self._unmatched[:, row, kept])
                for name, row in self._node_row.items()
                if self._unmatched[:, row].any()
            },
            unmatched_share=round(float(self._unmatched_total[0] / max(self._total[0], 1)), 4),
            nodes=nodes and nodes.over(kept),
        )

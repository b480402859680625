"""Aggregating pods' and nodes' series into a history, a few steps at a time, to save memory."""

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

# Unless nearly every pod's series names its node, the rest would be mistaken for use outside pods.
_MIN_SHARE_WITH_A_NODE = 0.95
# A few steps may be a start-up or a spike, so a pod's difference from its workload's mean is discounted.
# After this many steps it counts by half.
_HALF_WEIGHT_STEPS = 4
# CPU is averaged over a whole step, however briefly the pod ran. Memory is averaged over the time it ran.
_CPU_ROW = ROW[CPU]


class UsageSeries(NamedTuple):
    """One pod's or one node's use of one resource over time."""

    pod: str | None
    """The pod's namespace/name, or None for a node's own series."""
    node: str | None
    steps: Ints
    """The step numbers that have a sample, in ascending order."""
    amounts: Floats
    """The sample at each of `steps`, in millicores or bytes."""
    address: str = ""
    """The scrape target's host, which identifies the node if `node` is None."""

    def within(self, steps: range, highest: float) -> tuple[Ints, Floats]:
        """The samples in these steps that are at most `highest`, with steps counted from `steps.start`."""
        kept = (self.steps >= steps.start) & (self.steps < steps.stop) & (self.amounts <= highest)
        return self.steps[kept] - steps.start, self.amounts[kept]


class HistoryRecorder:
    """Builds a `UsageHistory` of `steps` steps for the snapshot's nodes and pods."""

    def __init__(self, nodes: Sequence[Node], pods: Sequence[Pod], steps: int) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._node_row = {name: row for row, name in enumerate(self._nodes)}
        self._names = WorkloadsByPodName(pod for pod in pods if pod.node and not pod.finished)
        self._workloads = sorted(set(self._names.of_existing_pods.values()))
        self._workload_row = {name: row for row, name in enumerate(self._workloads)}
        self._pod_row = {key: row for row, key in enumerate(self._names.of_existing_pods)}
        shape = len(MEASURED), len(self._workloads), steps
        self._means, self._pods = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        # Shape (resources, current pods): a pod's summed use, its workload's mean summed over the same
        # steps, and the number of those steps.
        self._pod_sums, self._workload_sums, self._pod_steps = np.zeros(
            (3, len(MEASURED), len(self._pod_row))
        )
        self._on_nodes = np.zeros((len(MEASURED), len(self._nodes), steps))
        self.nodes = NodeRecorder(nodes, steps)
        self._unmatched = np.zeros((len(MEASURED) + 1, len(self._nodes), steps), np.float32)
        self._total, self._unmatched_total, self._without_a_node = np.zeros((3, len(MEASURED)))

    def add(
        self, resource: int, steps: range, of_pods: Iterable[UsageSeries], of_nodes: Iterable[UsageSeries]
    ) -> None:
        """Add all the series of one resource over these steps. `resource` is an index in MEASURED.

        A pod is assumed to start and end with its series, so the series of a pod that ran before or after
        these steps must extend past them.
        """
        sums, counts, began, ended = np.zeros((4, len(self._workloads), len(steps)))
        on_nodes = self._on_nodes[resource, :, steps.start : steps.stop]
        current_pods = []
        limits = self.nodes.sample_limits()
        for series in of_pods:
            at, amounts = series.within(steps, highest=limits.of_key(series.node or "")[resource])
            if not len(at):
                continue
            pod, node = self._pod_row.get(series.pod or ""), self._node_row.get(series.node or "")
            workload = self._workload_row.get(self._names.get(series.pod or "") or "")
            still_runs = pod is not None and series.steps[-1] == self._pods.shape[2] - 1
            begins = series.steps[0] >= steps.start
            ends = series.steps[-1] < steps.stop and not still_runs
            total = amounts.sum()
            self._total[resource] += total
            self.nodes.mark_seen(series.node, steps.start + at)
            if node is not None:
                # A pod's memory counts for its first step and not its last, so a rollout does not double it.
                counted = slice(-1) if ends and resource != _CPU_ROW else slice(None)
                on_nodes[node, at[counted]] += amounts[counted]
                if workload is None:
                    self._add_unmatched(resource, node, steps.start + at[counted], amounts[counted], ends)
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
                whole = slice(1 if begins else 0, -1 if ends else None)
                self._pod_sums[resource, pod] += amounts[whole].sum()
                current_pods.append((pod, workload, at[whole].astype(np.uint16)))

        # A pod that begins in the step in which a sibling ends has replaced it, and the two are one replica.
        replicas = counts - np.minimum(began, ended)
        means = sums / np.maximum(replicas if resource == _CPU_ROW else counts, 1)
        cells = resource, slice(None), slice(steps.start, steps.stop)
        self._means[cells], self._pods[cells] = means, replicas
        for pod, workload, whole_steps in current_pods:
            self._workload_sums[resource, pod] += means[workload, whole_steps].sum()
            self._pod_steps[resource, pod] += len(whole_steps)
        self.nodes.add(
            resource, ((series.node, series.address, series.steps, series.amounts) for series in of_nodes)
        )

    def _add_unmatched(self, resource: int, node: int, steps: Ints, amounts: Floats, ends: bool) -> None:
        self._unmatched[resource, node, steps] += amounts / UNITS[resource]
        if resource == _CPU_ROW:
            # Pods are counted at the end of a step, so consecutive short pods do not look concurrent.
            running = steps[:-1] if ends else steps
            self._unmatched[-1, node, running] += 1

    def _outside_pods(self, measured: Floats) -> Floats:
        """Mean use beyond pods and the reservation, with shape (nodes, resources).

        `measured` has shape (resources, nodes, steps). Both are in millicores and bytes.
        """
        is_comparable = np.isfinite(measured) & (self._on_nodes > 0)
        sums = np.where(is_comparable, measured - self._on_nodes, 0).sum(axis=2)
        reserved = np.array([in_rows(node.reserved) for node in self._nodes.values()])
        reserved = reserved.reshape(-1, len(MEASURED))
        outside: Floats = np.maximum((sums / np.maximum(is_comparable.sum(axis=2), 1)).T - reserved, 0)
        return outside * (self._without_a_node <= (1 - _MIN_SHARE_WITH_A_NODE) * self._total)

    def history(self, asked_seconds: float, end: float, step_seconds: float) -> UsageHistory:
        # A step counts only where every resource was measured.
        pods = self._pods.min(axis=0)
        nodes, measured = self.nodes.finish(end - step_seconds * np.arange(pods.shape[1], dtype=float)[::-1])
        # Prometheus may have kept less than was asked for, so leading empty steps are dropped.
        has_data = pods.any(axis=0)
        if nodes:
            has_data |= nodes.is_known.any(axis=0)
        kept = slice(has_data.argmax(), None)
        use = self._means / UNITS[:, None, None].astype(np.float32) * (pods > 0)
        factors = np.divide(
            self._pod_sums, self._workload_sums, np.ones_like(self._pod_sums), where=self._workload_sums > 0
        )
        factors = 1 + (factors - 1) * self._pod_steps / (self._pod_steps + _HALF_WEIGHT_STEPS)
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

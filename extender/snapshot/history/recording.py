"""Aggregating pods' and nodes' series into a history, a few steps at a time, to save memory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Flags, Floats, Ints
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.pod_names import WorkloadsByPodName
from extender.model.quantity import CPU
from extender.scheduler.usage.resources import MEASURED, ROW, in_rows
from extender.snapshot.history.nodes.node_history import UNITS, as_series
from extender.snapshot.history.nodes.node_recording import NodeRecorder
from extender.snapshot.history.usage_history import UsageHistory

# Unless nearly every pod's series names its node, the rest would be mistaken for use outside pods.
_MIN_SHARE_WITH_A_NODE = 0.95
# A few steps may be a start-up or a spike, so a pod's difference from its workload's mean is discounted.
# After this many steps it counts by half.
_HALF_WEIGHT_STEPS = 4
# CPU is averaged over a whole step, however briefly the pod ran. Memory is averaged over the time it ran.
_CPU_ROW = ROW[CPU]
_SERIES_AT_ONCE = 1000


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


class _PodTable(NamedTuple):
    """Many pods' series over some steps. Each array has a row for each series."""

    series: list[UsageSeries]
    amounts: Floats
    """Shape (series, steps), and 0 where there is no sample."""
    has_sample: Flags
    is_first: Flags
    """Shape (series, steps): marks the first sample in these steps. `is_last` marks the last."""
    is_last: Flags

    @classmethod
    def of(cls, series: list[UsageSeries], steps: range, highest: Floats) -> "_PodTable":
        """The samples in these steps that are at most each series' `highest`. One with none is left out."""
        rows = np.repeat(np.arange(len(series)), [len(usage.steps) for usage in series])
        columns = np.concatenate([usage.steps for usage in series]).astype(np.intp) - steps.start
        values = np.concatenate([usage.amounts for usage in series])
        kept = (columns >= 0) & (columns < len(steps)) & (values <= highest[rows])
        table = np.full((len(series), len(steps)), np.nan)
        table[rows[kept], columns[kept]] = values[kept]
        is_kept = ~np.isnan(table).all(axis=1)
        has_sample = ~np.isnan(table[is_kept])
        count = has_sample.cumsum(axis=1)
        return cls(
            list(compress(series, is_kept)),
            np.where(has_sample, table[is_kept], 0),
            has_sample,
            is_first=has_sample & (count == 1),
            is_last=has_sample & (count == count[:, -1:]),
        )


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
        by_workload = np.zeros((4, len(self._workloads), len(steps)))
        limits, remaining = self.nodes.sample_limits(), iter(of_pods)
        current_pods = []
        while series := list(islice(remaining, _SERIES_AT_ONCE)):
            highest = limits.highest[
                resource, [limits.column_of.get(usage.node or "", 0) for usage in series]
            ]
            table = _PodTable.of(series, steps, highest)
            current_pods.append(self._add_pods(resource, steps, table, by_workload))

        sums, counts, began, ended = by_workload
        # A pod that begins in the step in which a sibling ends has replaced it, and the two are one replica.
        replicas = counts - np.minimum(began, ended)
        means = sums / np.maximum(replicas if resource == _CPU_ROW else counts, 1)
        cells = resource, slice(None), slice(steps.start, steps.stop)
        self._means[cells], self._pods[cells] = means, replicas
        for pods, workloads, is_whole in current_pods:
            np.add.at(self._workload_sums[resource], pods, (means[workloads] * is_whole).sum(axis=1))
            np.add.at(self._pod_steps[resource], pods, is_whole.sum(axis=1))
        self.nodes.add(
            resource, ((series.node, series.address, series.steps, series.amounts) for series in of_nodes)
        )

    def _add_pods(
        self, resource: int, steps: range, table: _PodTable, by_workload: Floats
    ) -> tuple[Ints, Ints, Flags]:
        """Add to the nodes' totals, and to each workload's use, pods, pods that began and pods that ended.

        Returns the current pods' rows, their workloads' rows, and the steps that each ran the whole of.
        """
        keys = [usage.pod or "" for usage in table.series]
        pods = _rows(self._pod_row, keys)
        workloads = _rows(self._workload_row, (self._names.get(key) or "" for key in keys))
        nodes = _rows(self._node_row, (usage.node or "" for usage in table.series))
        first_steps = np.array([usage.steps[0] for usage in table.series])
        last_steps = np.array([usage.steps[-1] for usage in table.series])
        still_runs = (pods >= 0) & (last_steps == self._pods.shape[2] - 1)
        begins, ends = first_steps >= steps.start, (last_steps < steps.stop) & ~still_runs
        beginning, ending = table.is_first & begins[:, None], table.is_last & ends[:, None]

        totals = table.amounts.sum(axis=1)
        self._total[resource] += totals.sum()
        self._without_a_node[resource] += totals[(nodes < 0) & (pods >= 0)].sum()
        self._unmatched_total[resource] += totals[workloads < 0].sum()
        self._mark_nodes_seen(table, steps)

        # A pod's memory counts for its first step and not its last, so a rollout does not double it.
        counted = table.amounts if resource == _CPU_ROW else table.amounts * ~ending
        columns, nodes_of_unmatched = slice(steps.start, steps.stop), np.where(workloads < 0, nodes, -1)
        _add_rows(self._on_nodes[resource, :, columns], nodes, counted)
        _add_rows(self._unmatched[resource, :, columns], nodes_of_unmatched, counted / UNITS[resource])
        if resource == _CPU_ROW:
            # Pods are counted at the end of a step, so consecutive short pods do not look concurrent.
            _add_rows(self._unmatched[-1, :, columns], nodes_of_unmatched, table.has_sample & ~ending)

        # A pod that came and went within one step may have run beside any of the others.
        may_replace = ~(beginning & ending)
        additions: list[Floats | Flags] = [
            table.amounts,
            table.has_sample,
            beginning & may_replace,
            ending & may_replace,
        ]
        for total, addition in zip(by_workload, additions, strict=True):
            _add_rows(total, workloads, addition)

        is_current = (pods >= 0) & (workloads >= 0)
        is_whole = (table.has_sample & ~beginning & ~ending)[is_current]
        np.add.at(
            self._pod_sums[resource], pods[is_current], (table.amounts[is_current] * is_whole).sum(axis=1)
        )
        return pods[is_current], workloads[is_current], is_whole

    def _mark_nodes_seen(self, table: _PodTable, steps: range) -> None:
        row_of = {name: row for row, name in enumerate({usage.node or "" for usage in table.series})}
        pods = np.zeros((len(row_of), len(steps)))
        _add_rows(pods, _rows(row_of, (usage.node or "" for usage in table.series)), table.has_sample)
        for name, row in row_of.items():
            self.nodes.mark_seen(name, steps.start + pods[row].nonzero()[0])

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


def _rows(row_of: Mapping[str, int], names: Iterable[str]) -> Ints:
    """Each name's row, or -1 if it has none."""
    return np.array([row_of.get(name, -1) for name in names], np.intp)


def _add_rows(totals: NDArray[np.floating], rows: Ints, values: Floats | Flags) -> None:
    """Add each row of `values` to the row of `totals` that `rows` gives, unless that is -1."""
    targets, positions = np.unique(rows[rows >= 0], return_inverse=True)
    steps = totals.shape[1]
    cells = positions[:, None] * steps + np.arange(steps)
    totals[targets] += np.bincount(cells.ravel(), values[rows >= 0].ravel()).reshape(-1, steps)

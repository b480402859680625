"""Plays the pods' use against a placement of them, over days or for one moment.

Pods are indexed as in `Simulation.running`, and nodes in order of name. Use is in millicores and bytes.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.samples import Readings, Samples
from extender.simulation.simulation import Simulation
from extender.snapshot.history.nodes.node_history import UNITS
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# With fewer steps than this there would be next to nothing to learn from, or to judge by.
LEAST_STEPS = 12


@dataclass(frozen=True)
class Churn:
    """How the pods at each step differed from today's pods, which are the ones that get placed."""

    scale: Floats
    """Each row's number of pods, as a multiple of today's. Shape (rows, steps).

    It is 1 where a long-running workload had none.
    """
    ran: Flags
    """Whether the row had any pod. Shape (rows, steps)."""
    unmatched: Floats
    """The use of workloads that have no pod today. Shape (resources, nodes, steps)."""
    unmatched_pods: Floats
    """The number of those workloads' pods. Shape (nodes, steps)."""


@dataclass(frozen=True)
class UsageReplay:
    """Every pod's use over time, which does not depend on the node that the pod is on."""

    series: Floats
    """Shape (resources, rows, steps). A row is a workload's mean use per pod, or one pod's own use."""
    rows: Ints
    """Each pod's row in `series`."""
    factors: Floats
    """Shape (resources, pods). A pod uses its row times its factor."""
    outside_pods: Floats
    """The use that belongs to no pod, and stays on its node. Shape (resources, nodes)."""
    learned: Floats
    """The use that the scheduler is told of, or NaN if unknown. Shape (resources, pods)."""
    judged: slice
    """The steps on which placements are judged."""
    times: Floats | None = None
    """The end of each step, in seconds since the epoch. None for one moment, whose `step_hours` is 0."""
    step_hours: float = 0
    churn: Churn | None = None

    @classmethod
    def of_one_moment(cls, simulation: Simulation, snapshot: Snapshot) -> "UsageReplay":
        """One step, from the current samples. A pod of unknown use counts its declared requests."""
        start, uids = simulation.start, [info.pod.uid for info in simulation.running]
        (estimated, _), is_known = simulation.cache.use_of(uids), simulation.cache.is_use_known(uids)
        use, node_of_pod = np.where(is_known, estimated, requests_of(simulation)), nodes_of_pods(simulation)
        on_nodes = sum_by(node_of_pod, use, len(start.names))
        estimated_on_nodes = sum_by(node_of_pod, estimated, len(start.names))
        # What a node's own sample shows beyond its pods stays on the node. It may be unmeasured pods' use.
        shown = np.minimum(_node_samples(simulation, snapshot), start.typical_use)
        outside = np.maximum(np.maximum(start.typical_use - estimated_on_nodes, shown - on_nodes), 0)
        rows, learned = np.arange(len(uids)), np.where(is_known, use, np.nan)
        return cls(use[..., None], rows, np.ones_like(use), outside, learned, slice(None))

    @classmethod
    def of_history(
        cls, simulation: Simulation, history: UsageHistory, moment: "UsageReplay"
    ) -> "UsageReplay | None":
        """Learn from the first half of the history, and judge on the second. None if it is too short."""
        steps = history.covered_steps()
        if len(steps) < LEAST_STEPS:
            return None
        half, counts = len(steps) // 2, history.pods[:, steps].astype(np.float32)
        use, ran = history.use[..., steps] * UNITS[:, None, None].astype(np.float32), counts > 0
        row_of = {name: row for row, name in enumerate(history.workloads) if ran[row].any()}
        rows = np.array([row_of.get(info.workload, -1) for info in simulation.running], np.intp)
        # What its workload has used says nothing of a pod that runs no container.
        rows[simulation.cache.uses_nothing([info.pod.uid for info in simulation.running])] = -1
        no_factors = [1] * len(MEASURED)
        factors = _as_columns([history.factors.get(info.pod.key, no_factors) for info in simulation.running])
        with np.errstate(invalid="ignore"):
            means = use[..., :half].sum(axis=2) / ran[:, :half].sum(axis=1)
        learned = np.where(rows >= 0, means[:, rows] * factors, np.nan)

        # Between its runs a Job uses nothing. Any other workload runs today, so its mean fills its gaps.
        is_batch_pod = [info.pod.is_batch for info in simulation.running]
        # Counting at rows + 1 and dropping the first bin leaves out the pods whose row is -1.
        is_batch = np.bincount(rows + 1, is_batch_pod, len(ran) + 1)[1:] > 0
        usual = use.sum(axis=2) / np.maximum(ran.sum(axis=1), 1) * ~is_batch
        use = np.where(ran, use, usual[..., None]).astype(np.float32)
        pods_today = np.maximum(np.bincount(rows + 1, minlength=len(ran) + 1)[1:, None], 1)
        scale = np.where(ran | is_batch[:, None], counts / pods_today, 1)

        # A pod with no history gets a row of its own, with what it uses now.
        (without_history,) = (rows < 0).nonzero()
        rows[without_history], factors[:, without_history] = len(ran) + np.arange(len(without_history)), 1
        series = np.concatenate(
            [use, np.repeat(moment.series[:, without_history].astype(np.float32), len(steps), axis=2)], axis=1
        )
        padding = (0, len(without_history)), (0, 0)
        churn = Churn(
            np.pad(scale, padding, constant_values=1),
            np.pad(ran, padding),
            *_unmatched(simulation, history, steps),
        )
        outside = [history.outside_pods.get(name, [0] * len(MEASURED)) for name in simulation.start.names]
        return cls(
            series=series,
            rows=rows,
            factors=factors,
            outside_pods=np.array(outside, float).T,
            learned=learned,
            judged=slice(half, None),
            times=history.times()[steps],
            step_hours=history.step_seconds / 3600,
            churn=churn,
        )

    @property
    def has_history(self) -> Flags:
        """For each pod, whether its workload has any sample in the history."""
        if self.churn is None:
            return np.zeros(len(self.rows), bool)
        return np.asarray(self.churn.ran.any(axis=1))[self.rows]

    def of_pod(self, pod: int) -> Floats:
        """One pod's use, with shape (resources, judged steps)."""
        use: Floats = self.series[:, self.rows[pod], self.judged] * self.factors[:, pod, None]
        return use

    def total(self, pods: Ints, scale: Floats | None = None) -> Floats:
        """The use of the given pods, with shape (resources, all steps). `scale` is like that of `Churn`."""
        rows, row_of_pod = np.unique(self.rows[pods], return_inverse=True)
        series = self.series[:, rows] if scale is None else self.series[:, rows] * scale[rows]
        use: Floats = np.einsum("kr,krt->kt", sum_by(row_of_pod, self.factors[:, pods], len(rows)), series)
        return use

    def of_nodes(self, node_of_pod: Ints) -> Floats:
        """The nodes' use under this placement, with shape (resources, nodes, judged steps)."""
        total = np.repeat(self.outside_pods[..., None], self.series[..., self.judged].shape[2], axis=2)
        pods_by_node = np.split(node_of_pod.argsort(kind="stable"), np.bincount(node_of_pod).cumsum()[:-1])
        for node, pods in enumerate(pods_by_node):
            use = self.series[:, self.rows[pods], self.judged] * self.factors[:, pods, None]
            total[:, node] += use.sum(axis=1)
        return total

    def means(self) -> Floats:
        """The mean use over the judged steps, with shape (resources, pods)."""
        means: Floats = self._row_means[:, self.rows] * self.factors
        return means

    @cached_property
    def _row_means(self) -> Floats:
        means: Floats = self.series[..., self.judged].mean(axis=2)
        return means

    def percentile(self, percent: float) -> Floats:
        """A percentile of the use over all steps, with shape (resources, pods)."""
        use: Floats = np.percentile(self.series, percent, axis=2)[:, self.rows] * self.factors
        return use

    def as_snapshot(self, simulation: Simulation, snapshot: Snapshot, node_of_pod: Ints) -> Snapshot:
        """The cluster with its pods on these nodes, warmed up, and sampled at their `learned` use."""
        names, at, is_learned = simulation.start.names, snapshot.at, np.isfinite(self.learned).all(axis=0)
        pods = [
            replace(info.pod, node=names[column], created_at=1, started_at=1)
            for info, column in zip(simulation.running, node_of_pod.tolist(), strict=True)
        ]
        # A replay can put more on a node than it has, and a sample that said so would be dropped.
        capacity = np.array([in_rows(node.capacity) for node in simulation.filters.nodes], float).T
        capacity[capacity == 0] = np.inf
        pod_use = np.minimum(self.learned, capacity[:, node_of_pod])
        of_pods = Readings([pod.key for pod in pods], pod_use, np.full(len(pods), at)).where(is_learned)
        defaulted = np.array([in_rows(pod.defaulted_requests) for pod in pods]).reshape(-1, len(MEASURED)).T
        on_nodes = (
            sum_by(node_of_pod, np.where(is_learned, self.learned, defaulted), len(names)) + self.outside_pods
        )
        of_nodes = Readings(
            names, np.minimum(on_nodes + _reserved(simulation), capacity), np.full(len(names), at)
        )
        is_measured = is_learned.any() or simulation.start.measuring
        return dataclasses.replace(
            snapshot,
            pods=pods,
            pod_objects=[info.source for info in simulation.running],
            samples=Samples(of_nodes, of_pods) if is_measured else Samples(),
            history=(of_pods, of_pods) if is_measured else None,
        )


def nodes_of_pods(simulation: Simulation) -> Ints:
    """The column of each running pod's node."""
    return np.array([simulation.column_of[info.pod.node] for info in simulation.running], np.intp)


def requests_of(simulation: Simulation) -> Floats:
    """The running pods' requests, with shape (resources, pods)."""
    return _as_columns([in_rows(info.pod.requests) for info in simulation.running])


def utilization_percent(policy: Policy, allocatable: Floats, use: Floats) -> Floats:
    """The utilization of the fuller resource that has a ceiling, in percent. Shape (nodes, steps)."""
    rows = [row for row, resource in enumerate(MEASURED) if resource in policy.resources]
    sizes = np.where(allocatable > 0, allocatable, np.inf)[rows, :, None]
    points: Floats = (100 * use[rows] / sizes).max(axis=0, initial=0)
    return points.round(6)


def _as_columns(amounts: Sequence[Sequence[float]]) -> Floats:
    """Turn each pod's amounts into an array of shape (resources, pods), even if there is no pod."""
    return np.array(amounts, float).reshape(-1, len(MEASURED)).T


def _unmatched(simulation: Simulation, history: UsageHistory, steps: Ints) -> tuple[Floats, Floats]:
    rows = np.zeros((len(MEASURED) + 1, len(simulation.start.names), len(steps)))
    for node, name in enumerate(simulation.start.names):
        if name in history.unmatched:
            rows[:, node] = history.unmatched[name][:, steps]
    return rows[:-1] * UNITS[:, None, None], rows[-1]


def _reserved(simulation: Simulation) -> Floats:
    return np.array([in_rows(node.reserved) for node in simulation.filters.nodes], float).T


def _node_samples(simulation: Simulation, snapshot: Snapshot) -> Floats:
    samples = {name: amounts for name, amounts, _ in snapshot.samples.nodes}
    amounts = np.array([samples.get(name, [0] * len(MEASURED)) for name in simulation.start.names], float).T
    fresh: Floats = (amounts - _reserved(simulation)) * simulation.start.is_sampled
    return fresh

"""What each workload and each node used over days."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Floats
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.scheduler.usage.validation import SampleLimits, is_measurement_of_pod
from extender.snapshot.history.container_history import (
    FIRST_PERCENTILE,
    PEAK_MEMORY,
    START_UP_CPU,
    ContainerHistory,
)
from extender.snapshot.history.nodes.node_history import UNITS, NodeHistory, Series


@dataclass(frozen=True)
class UsageHistory:
    """Usage over equal steps of time. "Current" pods and nodes are those in the snapshot."""

    asked_seconds: float
    """The length of history that was requested. Prometheus may have had less."""
    end: float
    """The end of the last step, in seconds since the epoch."""
    step_seconds: float
    workloads: Sequence[str]
    use: Series
    """Shape (resources, workloads, steps): mean use per pod, in cores and GiB. 0 if there was no pod."""
    pods: Series
    """Shape (workloads, steps): the number of pods."""
    factors: Mapping[str, Sequence[float]]
    """Each current pod's use as a multiple of its workload's mean, indexed by resource."""
    outside_pods: Mapping[str, Sequence[float]]
    """Each node's mean use outside pods, indexed by resource, in millicores and bytes."""
    unmatched: Mapping[str, Series]
    """By node, the use of workloads that have no current pod, in cores and GiB.

    Shape (resources + 1, steps). The last row is the number of pods.
    """
    unmatched_share: float
    """The share of all pods' CPU use, from 0 to 1, that belongs to workloads with no current pod."""
    nodes: NodeHistory | None = None
    containers: ContainerHistory | None = None

    def times(self) -> Floats:
        """The end of each step, in seconds since the epoch."""
        return self.end - self.step_seconds * np.arange(self.pods.shape[1], dtype=float)[::-1]

    def covered_steps(self) -> NDArray[np.intp]:
        """The steps that have data. One that lacks over half the usual workloads is a gap."""
        seen = (self.pods > 0).sum(axis=0)
        usual = np.median(seen[seen > 0]) if seen.any() else 1
        return np.flatnonzero(seen >= usual / 2)

    def hours_of_data(self) -> dict[str, float]:
        """The hours for which each workload had a measured pod."""
        hours = (self.pods > 0).sum(axis=1) * self.step_seconds / 3600
        return dict(zip(self.workloads, hours.tolist(), strict=True))

    def last(self, seconds: float) -> "UsageHistory":
        """The most recent `seconds` of the history."""
        steps = slice(-max(1, round(seconds / self.step_seconds)), None)
        use, pods = self.use[..., steps], self.pods[:, steps]
        unmatched = {node: rows[:, steps] for node, rows in self.unmatched.items()}
        nodes = self.nodes and self.nodes.over(steps)
        containers = self.containers and self.containers.of_periods(self.containers.ends > self.end - seconds)
        return replace(
            self,
            asked_seconds=seconds,
            use=use,
            pods=pods,
            unmatched=unmatched,
            nodes=nodes,
            containers=containers,
        )

    def sample_limits(self, nodes: Iterable[Node], pods: Iterable[Pod] = ()) -> SampleLimits:
        """The highest possible samples, from the sizes of current and former nodes."""
        former = self.nodes.former if self.nodes else {}
        sizes = {name: dict(zip(MEASURED, node.allocatable, strict=True)) for name, node in former.items()}
        return SampleLimits.of_sizes({**sizes, **{node.name: node.capacity for node in nodes}}, pods)


def valid_history(history: UsageHistory, nodes: Iterable[Node]) -> UsageHistory:
    """The history with impossible values, and the zeros of gVisor or Kata pods, turned into gaps."""
    limits = history.sample_limits(nodes)
    highest = limits.on_any_node
    is_possible = (history.use <= (highest / UNITS)[:, None, None]).all(axis=0)
    is_valid = is_measurement_of_pod(history.use) & is_possible
    history = replace(history, use=history.use * is_valid, pods=history.pods * is_valid)
    if of_nodes := history.nodes:
        highest_by_node = np.array([limits.of_key(name) / UNITS for name in of_nodes.names]).T
        is_known = of_nodes.is_known & (of_nodes.use <= highest_by_node[..., None]).all(axis=0)
        history = replace(history, nodes=replace(of_nodes, use=of_nodes.use * is_known, is_known=is_known))
    if containers := history.containers:
        # An impossible figure has hidden the real one, so nothing is known of that container.
        peaks = containers.figures.max(axis=1, initial=0)
        peak_cpu = np.maximum(peaks[:, START_UP_CPU], peaks[:, FIRST_PERCENTILE:].max(axis=1))
        is_kept = (peak_cpu <= highest[ROW[CPU]]) & (peaks[:, PEAK_MEMORY] <= highest[ROW[MEMORY]])
        history = replace(history, containers=containers.of_containers(is_kept))
    return history

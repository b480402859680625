"""What each workload and each node used over days."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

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
    MOST_MEMORY,
    START_UP_CPU,
    ContainerHistory,
)
from extender.snapshot.history.node_history import UNITS, NodeHistory, Series


@dataclass(frozen=True)
class UsageHistory:
    asked_seconds: float
    end: float
    step_seconds: float
    workloads: Sequence[str]
    use: Series
    """This is the mean use of a workload's pods, by resource, workload and step, or 0 if it had none."""
    pods: Series
    """This is how many pods each workload had at each step."""
    factors: Mapping[str, Sequence[float]]
    """This is how each of today's pods has compared with its workload's mean, on each resource."""
    outside_pods: Mapping[str, Sequence[float]]
    """This is each node's mean load outside pods, in millicores and bytes."""
    unmatched: Mapping[str, Series]
    """This is what ran on a node of workloads that have no pod today: a row a resource, and one of pods."""
    unmatched_share: float
    """This share of the CPU was used by those workloads."""
    nodes: NodeHistory | None = None
    containers: ContainerHistory | None = None

    def times(self) -> Floats:
        """Give the end of each step."""
        return self.end - self.step_seconds * np.arange(self.pods.shape[1], dtype=float)[::-1]

    def covered_steps(self) -> NDArray[np.intp]:
        """A step at which most pods are missing is a gap in the data, and not a quiet hour."""
        seen = (self.pods > 0).sum(axis=0)
        usual = np.median(seen[seen > 0]) if seen.any() else 1
        return np.flatnonzero(seen >= usual / 2)

    def hours_of_data(self) -> dict[str, float]:
        hours = (self.pods > 0).sum(axis=1) * self.step_seconds / 3600
        return dict(zip(self.workloads, hours.tolist(), strict=True))

    def last(self, seconds: float) -> "UsageHistory":
        steps = slice(-max(1, round(seconds / self.step_seconds)), None)
        use, pods = self.use[..., steps], self.pods[:, steps]
        unmatched = {node: rows[:, steps] for node, rows in self.unmatched.items()}
        nodes = self.nodes and self.nodes.over(steps)
        containers = self.containers and self.containers.of_parts(self.containers.ends > self.end - seconds)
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
        """By the sizes of today's nodes, and of those that have gone."""
        former = self.nodes.former if self.nodes else {}
        sizes = {name: dict(zip(MEASURED, node.allocatable, strict=True)) for name, node in former.items()}
        return SampleLimits.of_sizes({**sizes, **{node.name: node.capacity for node in nodes}}, pods)


def valid_history(history: UsageHistory, nodes: Iterable[Node]) -> UsageHistory:
    """A stored history, with each impossible figure and each sandboxed pod's zeros made into a gap."""
    limits = history.sample_limits(nodes)
    highest = limits.on_any_node
    is_valid = is_measurement_of_pod(history.use) & (history.use <= (highest / UNITS)[:, None, None]).all(
        axis=0
    )
    history = replace(history, use=history.use * is_valid, pods=history.pods * is_valid)
    if past := history.nodes:
        highest_by_node = np.array([limits.of_key(name) / UNITS for name in past.names]).T
        is_known = past.is_known & (past.use <= highest_by_node[..., None]).all(axis=0)
        history = replace(history, nodes=replace(past, use=past.use * is_known, is_known=is_known))
    if containers := history.containers:
        # An impossible figure has hidden the real one, so nothing is known of that container.
        most = containers.figures.max(axis=1, initial=0)
        most_cpu = np.maximum(most[:, START_UP_CPU], most[:, FIRST_PERCENTILE:].max(axis=1))
        is_kept = (most_cpu <= highest[ROW[CPU]]) & (most[:, MOST_MEMORY] <= highest[ROW[MEMORY]])
        keys = list(compress(containers.keys, is_kept))
        history = replace(
            history, containers=replace(containers, keys=keys, figures=containers.figures[is_kept])
        )
    return history

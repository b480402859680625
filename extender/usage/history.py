"""What each workload and each node used over days."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Floats
from extender.usage.container_history import ContainerHistory
from extender.usage.node_history import NodeHistory, Series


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

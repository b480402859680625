"""Telling a sample that a node could have produced from one that it could not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Flags, Floats
from extender.model.node import Node
from extender.model.pod import Pod
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.samples import Readings, Samples

# A rate is computed from two timestamps that are each a little off, so a saturated node can read over 100%.
SAMPLE_TOLERANCE = 1.1


def highest_possible(capacity: Floats) -> Floats:
    """The most that a sample may read on each node. `capacity` is by resource and node, and 0 if unknown.

    A node of unknown size is taken to be as large as the largest.
    """
    largest = capacity.max(axis=1, initial=0, keepdims=True)
    return SAMPLE_TOLERANCE * np.where(capacity > 0, capacity, np.where(largest > 0, largest, np.inf))


def is_measurement_of_pod(amounts: NDArray[np.floating]) -> Flags:
    """Whether each pod's amounts are a measurement. The first axis is of the resources.

    A running container always holds some memory. Under gVisor or Kata, cAdvisor reports zeros instead.
    """
    return np.asarray(amounts.any(axis=0))


@dataclass(frozen=True)
class SampleLimits:
    """The most that a sample of each node or pod may read, for sources that average before the cache does."""

    column_of: Mapping[str, int]
    """The column of `highest` for each node's name and each pod's namespace/name. The rest get column 0."""
    highest: Floats
    """Millicores and bytes. Shape (resources, nodes)."""

    @classmethod
    def of(cls, nodes: Iterable[Node] = (), pods: Iterable[Pod] = ()) -> "SampleLimits":
        return cls.of_sizes({node.name: node.capacity for node in nodes}, pods)

    @classmethod
    def of_sizes(cls, sizes: Mapping[str, Mapping[str, float]], pods: Iterable[Pod] = ()) -> "SampleLimits":
        """`sizes` has each node's capacity, in millicores and bytes."""
        column_of = {name: column for column, name in enumerate(sizes, start=1)}
        column_of |= {pod.key: column_of.get(pod.node, 0) for pod in pods}
        capacity = [[0, *(size.get(resource, 0) for size in sizes.values())] for resource in MEASURED]
        return cls(column_of, highest_possible(np.array(capacity, float)))

    @property
    def on_any_node(self) -> Floats:
        """The limit for a node of unknown size, indexed by resource."""
        return self.highest[:, 0]

    def of_key(self, key: str) -> Floats:
        """Return the limit for one node or pod, indexed by resource."""
        return self.highest[:, self.column_of.get(key, 0)]

    def valid(self, samples: Samples) -> Samples:
        """Return the samples without the impossible readings."""
        pods = self._possible(samples.pods)
        return replace(
            samples, nodes=self._possible(samples.nodes), pods=pods.where(is_measurement_of_pod(pods.amounts))
        )

    def _possible(self, readings: Readings) -> Readings:
        columns = [self.column_of.get(key, 0) for key in readings.keys]
        return readings.where((readings.amounts <= self.highest[:, columns]).all(axis=0))


NO_LIMITS = SampleLimits.of()

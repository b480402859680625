"""Measured usage, whichever source it came from."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from extender.model import api
from extender.model.errors import BadInputError
from extender.model.quantity import CPU, MEMORY, NANO, parse_resources

Reading = tuple[str, float, float, float]
"""A node's name or a pod's namespace/name, millicores, bytes, and when they were measured."""

# Far beyond any machine, and far short of where sums would overflow.
_ABSURD = 1e20


@dataclass(frozen=True)
class Readings:
    keys: list[str] = field(default_factory=list)
    amounts: NDArray[np.float64] = field(default_factory=lambda: np.zeros((2, 0)))
    """A row of millicores and a row of bytes."""
    at: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> "Readings":
        """A reading that is NaN, infinite or negative is no reading."""
        keys, numbers = [], array("d")
        for key, cpu, memory, at in readings:
            if 0 <= cpu < _ABSURD and 0 <= memory < _ABSURD and 0 <= at < _ABSURD:
                keys.append(key)
                numbers.extend((cpu, memory, at))
        table = np.array(numbers).reshape(-1, 3).T.copy()
        return cls(keys, table[:2], table[2])

    @classmethod
    def mean(cls, polls: Iterable["Readings"]) -> "Readings":
        """Each key's mean over its distinct samples, dated by the newest."""
        by_key: defaultdict[str, dict[float, list[float]]] = defaultdict(dict)
        for poll in polls:
            for key, amounts, at in zip(poll.keys, poll.amounts.T.tolist(), poll.at.tolist(), strict=True):
                by_key[key][at] = amounts
        means = {key: np.mean(list(samples.values()), axis=0) for key, samples in by_key.items()}
        return cls.of((key, cpu, memory, max(by_key[key])) for key, (cpu, memory) in means.items())

    def since(self, moment: float) -> "Readings":
        kept = self.at >= moment
        return Readings(list(compress(self.keys, kept)), self.amounts[:, kept], self.at[kept])


@dataclass(frozen=True)
class Samples:
    nodes: Readings = field(default_factory=Readings)
    pods: Readings = field(default_factory=Readings)

    def newest(self) -> float | None:
        times: list[float] = [*self.nodes.at.tolist(), *self.pods.at.tolist()]
        return max(times, default=None)


def read_node_metrics(source: api.Metrics) -> Reading:
    metadata = source.metadata or api.Metadata()
    return _reading(metadata.name, [source.usage], source.timestamp)


def read_pod_metrics(source: api.Metrics) -> Reading:
    metadata = source.metadata or api.Metadata()
    key = f"{metadata.namespace or 'default'}/{metadata.name}"
    return _reading(key, [container.usage for container in source.containers or ()], source.timestamp)


def read_pod_history(source: api.Metrics) -> tuple[Reading, Reading]:
    key, *_ = read_pod_metrics(source)
    recent, longer = source.plimsoll_recent_usage, source.plimsoll_longer_usage
    return _reading(key, [recent], source.timestamp), _reading(key, [longer], source.timestamp)


def _reading(key: str, usages: list[api.ResourceList], timestamp: api.Time) -> Reading:
    """What is missing becomes NaN, never 0."""
    if timestamp is None:
        raise BadInputError("timestamp is missing")
    parsed = [parse_resources(usage) for usage in usages] or [{}]
    cpu, memory = (sum(usage.get(resource, np.nan) for usage in parsed) / NANO for resource in (CPU, MEMORY))
    return key, 1000 * cpu, memory, timestamp.timestamp()

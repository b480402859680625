"""Measured usage, whichever source it came from."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import add

import numpy as np
from numpy.typing import ArrayLike

from extender.arrays import Floats
from extender.model import api
from extender.model.errors import BadInputError
from extender.model.quantity import nano_units_per_amount, parse_resources
from extender.scheduler.usage.resources import MEASURED

Reading = tuple[str, Sequence[float], float]
"""A node's name or a pod's namespace/name, its use of each measured resource, and when that was measured."""

# Far beyond any machine, and far short of where sums would overflow.
_MAX_PLAUSIBLE = 1e20


@dataclass(frozen=True)
class Readings:
    """One reading for each of some nodes or pods."""

    keys: list[str] = field(default_factory=list)
    """Node names, or pods' namespace/name."""
    amounts: Floats = field(default_factory=lambda: np.zeros((len(MEASURED), 0)))
    """Millicores and bytes. Shape (resources, keys)."""
    at: Floats = field(default_factory=lambda: np.zeros(0))
    """When each was measured, in Unix seconds."""

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> "Readings":
        """Collect readings, and drop any with a number that is NaN, infinite or negative."""
        keys, numbers = [], array("d")
        for key, amounts, at in readings:
            keys.append(key)
            numbers.extend(amounts)
            numbers.append(at)
        table = np.array(numbers).reshape(-1, len(MEASURED) + 1).T
        is_valid = ((table >= 0) & (table < _MAX_PLAUSIBLE)).all(axis=0)
        return cls(keys, table[:-1], table[-1]).where(is_valid)

    def __iter__(self) -> Iterator[Reading]:
        return zip(self.keys, zip(*self.amounts.tolist(), strict=True), self.at.tolist(), strict=True)

    def where(self, flags: ArrayLike) -> "Readings":
        kept = np.asarray(flags, bool)
        return Readings(list(compress(self.keys, kept)), self.amounts[:, kept], self.at[kept])

    def since(self, moment: float) -> "Readings":
        return self.where(self.at >= moment)


class RunningMean:
    """Each key's mean over its distinct samples, dated by the last. It stores only running sums."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[tuple[float, ...], int, float]] = {}
        """By key: the totals by resource, the number of samples, and the time of the last."""

    def add(self, poll: Readings) -> None:
        for key, amounts, at in poll:
            sums, count, last_at = self._sums.get(key, ((0,) * len(MEASURED), 0, np.nan))
            if at != last_at:
                self._sums[key] = tuple(map(add, sums, amounts)), count + 1, at

    def keep(self, keys: Iterable[str]) -> None:
        for key in self._sums.keys() - keys:
            del self._sums[key]

    def readings(self) -> Readings:
        return Readings.of(
            (key, [total / count for total in totals], at) for key, (totals, count, at) in self._sums.items()
        )


@dataclass(frozen=True)
class Samples:
    """The result of one poll of a metrics source."""

    nodes: Readings = field(default_factory=Readings)
    pods: Readings = field(default_factory=Readings)
    pressure: Mapping[str, float] = field(default_factory=dict)
    """By node name: the share of time, from 0 to 1, for which its tasks waited for disk or memory."""

    def newest(self) -> float | None:
        times: list[float] = [*self.nodes.at.tolist(), *self.pods.at.tolist()]
        return max(times, default=None)


def read_node_metrics(source: api.ResourceMetrics) -> Reading:
    metadata = source.metadata or api.Metadata()
    return _reading(metadata.name, [source.usage], source.timestamp)


def read_pod_metrics(source: api.ResourceMetrics) -> Reading:
    metadata = source.metadata or api.Metadata()
    key = f"{metadata.namespace or 'default'}/{metadata.name}"
    return _reading(key, [container.usage for container in source.containers or ()], source.timestamp)


def read_pod_history(source: api.ResourceMetrics) -> tuple[Reading, Reading]:
    """Return the pod's means over the pod and demand smoothing windows, which only snapshots have."""
    key, *_ = read_pod_metrics(source)
    recent, longer = source.plimsoll_recent_usage, source.plimsoll_longer_usage
    return _reading(key, [recent], source.timestamp), _reading(key, [longer], source.timestamp)


def _reading(key: str, usages: list[api.ResourceList], timestamp: api.Time) -> Reading:
    """What is missing becomes NaN, never 0."""
    if timestamp is None:
        raise BadInputError("timestamp is missing")
    parsed = [parse_resources(usage) for usage in usages] or [{}]
    amounts = []
    for resource in MEASURED:
        nanos = sum([usage.get(resource, np.nan) for usage in parsed])
        amounts.append(nanos / nano_units_per_amount(resource))
    return key, amounts, timestamp.timestamp()

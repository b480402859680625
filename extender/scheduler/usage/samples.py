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
_ABSURD = 1e20


@dataclass(frozen=True)
class Readings:
    keys: list[str] = field(default_factory=list)
    amounts: Floats = field(default_factory=lambda: np.zeros((len(MEASURED), 0)))
    """There is a row for each measured resource, and a column for each key."""
    at: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> "Readings":
        """A reading that is NaN, infinite or negative is no reading."""
        keys, numbers = [], array("d")
        for key, amounts, at in readings:
            keys.append(key)
            numbers.extend(amounts)
            numbers.append(at)
        table = np.array(numbers).reshape(-1, len(MEASURED) + 1).T
        return cls(keys, table[:-1], table[-1]).where(((table >= 0) & (table < _ABSURD)).all(axis=0))

    def __iter__(self) -> Iterator[Reading]:
        return zip(self.keys, zip(*self.amounts.tolist(), strict=True), self.at.tolist(), strict=True)

    def where(self, flags: ArrayLike) -> "Readings":
        kept = np.asarray(flags, bool)
        return Readings(list(compress(self.keys, kept)), self.amounts[:, kept], self.at[kept])

    def since(self, moment: float) -> "Readings":
        return self.where(self.at >= moment)


class RunningMean:
    """Each key's mean over its distinct samples, dated by the last. It keeps sums, and no poll."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[tuple[float, ...], int, float]] = {}

    def add(self, poll: Readings) -> None:
        for key, amounts, at in poll:
            sums, count, last_at = self._sums.get(key, ((0,) * len(MEASURED), 0, np.nan))
            if at != last_at:
                self._sums[key] = tuple(map(add, sums, amounts)), count + 1, at

    def keep(self, keys: Iterable[str]) -> None:
        for key in self._sums.keys() - keys:
            del self._sums[key]

    def readings(self) -> Readings:
        sums = self._sums.items()
        return Readings.of((key, [total / n for total in totals], at) for key, (totals, n, at) in sums)


@dataclass(frozen=True)
class Samples:
    nodes: Readings = field(default_factory=Readings)
    pods: Readings = field(default_factory=Readings)
    pressure: Mapping[str, float] = field(default_factory=dict)
    """By node name: the share of time, from 0 to 1, for which its tasks waited for disk or memory."""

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
    amounts = [sum([usage.get(r, np.nan) for usage in parsed]) / nano_units_per_amount(r) for r in MEASURED]
    return key, amounts, timestamp.timestamp()

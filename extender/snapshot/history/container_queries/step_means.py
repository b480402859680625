"""Containers' mean memory in each step, which is read for their pods and kept for their percentiles."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from extender.clients.metrics.labels import pod_key
from extender.snapshot.history.container_series import ContainerSeries
from extender.snapshot.history.queries import Points, is_valid_sample, numbered
from extender.snapshot.history.steps import Steps


class MemoryMeans(NamedTuple):
    """The answer to one query, as a table. A series for each container would take several times the space."""

    pods: list[str]
    containers: list[str]
    times: NDArray[np.uint32]
    values: NDArray[np.float32]
    """Shape (containers, times), in bytes. -1 where there is no valid sample."""

    @classmethod
    def of(cls, answer: Sequence[Points], steps: Steps) -> Self:
        """The part of the answer that is in these steps. It must have a series."""
        row_of: dict[tuple[str, str], int] = {}
        keys = ((pod_key(labels), labels.get("container", "")) for labels, _ in answer)
        rows = np.array([row_of.setdefault(key, len(row_of)) for key in keys])
        series, numbers, values = numbered([points for _, points in answer], steps)
        # A container may be scraped twice, or have restarted, and each leaves two series.
        table = np.full(len(row_of) * len(steps.numbers), -1, np.float32)
        cells = rows[series] * len(steps.numbers) + numbers - steps.numbers.start
        np.maximum.at(table, cells, np.where(is_valid_sample(values), values, -1).astype(np.float32))
        pods, containers = (list(map(sys.intern, names)) for names in zip(*row_of, strict=True))
        return cls(pods, containers, steps.times(np.array(steps.numbers)), table.reshape(len(row_of), -1))

    def between(self, after: float, until: float) -> Iterator[ContainerSeries]:
        """Each container's means in the steps that end after one time and up to another."""
        columns = (self.times > after) & (self.times <= until)
        times, table = self.times[columns], self.values[:, columns]
        has_sample = table >= 0
        for row in np.flatnonzero(has_sample.any(axis=1)).tolist():
            kept = has_sample[row]
            yield ContainerSeries(self.pods[row], self.containers[row], None, times[kept], table[row][kept])

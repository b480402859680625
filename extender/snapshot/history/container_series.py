"""One container's samples over time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.validation import SampleLimits


class ContainerSeries(NamedTuple):
    """The samples of one pod's container, stored compactly. There is at least one."""

    pod: str
    """The pod's namespace/name."""
    container: str
    node: str | None
    times: NDArray[np.uint32]
    """In seconds since the epoch, in ascending order."""
    values: NDArray[np.float32]
    """CPU is in millicores and memory in bytes."""


def without_duplicates(all_series: Iterable[ContainerSeries]) -> list[ContainerSeries]:
    """One series for each container, with the highest value at each time.

    A container may be scraped twice, or have restarted, and each leaves two series.
    """
    found: dict[tuple[str, str, str | None], ContainerSeries] = {}
    for series in all_series:
        key = series.pod, series.container, series.node
        found[key] = _higher_of(found[key], series) if key in found else series
    return list(found.values())


def between(all_series: Iterable[ContainerSeries], after: float, until: float) -> Iterator[ContainerSeries]:
    """The part of each series that is after one time and up to another, if it has any."""
    for series in all_series:
        first, last = int(series.times[0]), int(series.times[-1])
        if after < first and last <= until:
            yield series
        elif after < last and first <= until:
            start, end = series.times.searchsorted([after, until], "right")
            if start < end:
                yield series._replace(times=series.times[start:end], values=series.values[start:end])


def possible_samples(
    all_series: Iterable[ContainerSeries], limits: SampleLimits, resource: str
) -> list[ContainerSeries]:
    """The series without the samples that are more than the pod's node has."""
    kept = []
    for series in all_series:
        is_possible = series.values <= limits.of_key(series.pod)[ROW[resource]]
        if is_possible.all():
            kept.append(series)
        elif is_possible.any():
            kept.append(series._replace(times=series.times[is_possible], values=series.values[is_possible]))
    return kept


def _higher_of(one: ContainerSeries, other: ContainerSeries) -> ContainerSeries:
    times, positions = np.unique(np.concatenate([one.times, other.times]), return_inverse=True)
    values = np.zeros(len(times), np.float32)
    np.maximum.at(values, positions, np.concatenate([one.values, other.values]))
    return one._replace(times=times, values=values)

"""Containers' 5-minute rates of CPU, which give both their percentiles and their pods' means."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from extender.arrays import Floats, Ints
from extender.clients.metrics import promql
from extender.clients.metrics.labels import node_of_pod, pod_key, unit_scale
from extender.clients.metrics.promql import ScrapeDensity
from extender.model.quantity import CPU
from extender.snapshot.history.container_series import ContainerSeries, between, without_duplicates
from extender.snapshot.history.queries import HistoryQueries, StepSeries
from extender.snapshot.history.recording import UsageSeries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset

RATE_SECONDS = 300
MAX_RATES = 3_000_000
"""If the history has more 5-minute CPU rates than this, only every fifth or seventh is read."""
# 5 and 7 share no factor with the 12 rates in an hour, so an hourly job is neither always seen nor missed.
_STRIDES = (1, 5, 7)
# Samples of a container in 10 minutes.
_FEWEST_IF_DENSE, _MOST_IF_SPARSE = 6, 3
# A node that has just joined or left has few samples, however often it is scraped.
_MIN_SHARE_OF_DENSE_NODES = 0.9


def seconds_between_rates(pods: int, seconds: float) -> int:
    """How far apart the rates are read, for that many pods over a history of `seconds`."""
    rates = pods * seconds / RATE_SECONDS
    return RATE_SECONDS * next((stride for stride in _STRIDES if rates / stride <= MAX_RATES), _STRIDES[-1])


class CpuRates:
    """Reads containers' rates, and keeps those that it read for pods so that no rate is read twice.

    How often containers were scraped is probed at `probe_times`. It can change, as where old data is
    downsampled.
    """

    def __init__(self, queries: HistoryQueries, probe_times: Sequence[int]) -> None:
        self._queries, self._probe_times = queries, probe_times
        self._densities = list(queries.in_order(partial(self._probe, time) for time in probe_times))
        self._kept: dict[tuple[Subset, int, int], list[ContainerSeries]] = {}
        """By the pods that were read, and the times after which and until which the rates stand for them."""

    def density(self, first: float, last: float) -> ScrapeDensity:
        """How often containers were scraped between these times, going by the probes at and around them."""
        nearest = slice(
            max(bisect_right(self._probe_times, first) - 1, 0), bisect_left(self._probe_times, last) + 1
        )
        found = [density for density in self._densities[nearest] if density]
        # A single probe may have met the edge of an outage.
        if len(set(found)) != 1 or found == [ScrapeDensity.SPARSE]:
            return ScrapeDensity.UNKNOWN
        return found[0]

    def pod_means(self, pods: Subset, steps: Steps, kept_steps: Steps) -> list[UsageSeries]:
        """Each pod's mean in each of `steps`. Scrapes must be dense. The rates in `kept_steps` are kept."""
        rates = self._read(
            pods, Steps.between(steps.first - steps.seconds + RATE_SECONDS, steps.last, RATE_SECONDS)
        )
        self._kept[pods, kept_steps.first - steps.seconds, kept_steps.last] = rates
        sums = defaultdict[tuple[str, str | None], Floats](lambda: np.zeros((2, steps.numbers.stop)))
        for container in rates:
            numbers, means = step_means(container, steps)
            total, containers = sums[container.pod, container.node]
            total[numbers] += means
            containers[numbers] += 1
        return [
            UsageSeries(pod, node, np.flatnonzero(containers), total[containers > 0])
            for (pod, node), (total, containers) in sums.items()
        ]

    def at_steps(self, pods: Subset, steps: Steps) -> list[ContainerSeries]:
        """The rates that end at these steps. A container may have several entries, for different times."""
        start, end = steps.first - RATE_SECONDS, steps.last
        overlaps = [
            (max(after, start), min(until, end), rates)
            for (subset, after, until), rates in self._kept.items()
            if subset == pods and after < end and until > start
        ]
        if steps.seconds != RATE_SECONDS or sum(until - after for after, until, _ in overlaps) != end - start:
            return self._read(pods, steps)
        return [part for after, until, rates in overlaps for part in between(rates, after, until)]

    def _probe(self, time: int) -> ScrapeDensity | None:
        """None if there are no samples at that time."""

        def read(pods: str) -> Iterator[float]:
            query = promql.samples_in_ten_minutes(self._queries.selector(pods))
            return (count for _, count in self._queries.instant("scrape-interval", query, time))

        counts = np.array(self._queries.pod_subsets[0].read(read))
        if not len(counts):
            return None
        if (counts >= _FEWEST_IF_DENSE).mean() >= _MIN_SHARE_OF_DENSE_NODES:
            return ScrapeDensity.DENSE
        return ScrapeDensity.SPARSE if counts.max() <= _MOST_IF_SPARSE else ScrapeDensity.UNKNOWN

    def _read(self, pods: Subset, steps: Steps) -> list[ContainerSeries]:
        return without_duplicates(
            ContainerSeries(
                pod_key(labels),
                labels.get("container", ""),
                node_of_pod(labels, self._queries.aliases),
                steps.times(numbers),
                millicores.astype(np.float32),
            )
            for labels, numbers, millicores in pods.read(partial(self._query, steps))
        )

    def _query(self, steps: Steps, pods: str) -> Iterator[StepSeries]:
        """A range must be at multiples of its step, so it is asked for a later time, with an offset."""
        query = partial(
            promql.container_cpu, self._queries.selector(pods), self.density(steps.first, steps.last)
        )
        read = partial(self._queries.range, "container-cpu", scale=unit_scale(CPU))
        offset = -steps.origin % steps.seconds
        # Some stores cut a range short at the present, so a step that would pass it is read by itself.
        if offset and steps.last + offset > self._queries.now:
            yield from read(query(0), steps.only(steps.numbers[-1:]))
            steps = steps.only(steps.numbers[:-1])
        if steps.numbers:
            yield from read(query(offset), replace(steps, origin=steps.origin + offset))


def step_means(rates: ContainerSeries, steps: Steps) -> tuple[Ints, Floats]:
    """The numbers of the steps that have a rate, and the container's mean over the whole of each.

    It used nothing before its first rate and after its last. Rates that are missing between are interpolated.
    """
    times = np.arange(int(rates.times[0]), int(rates.times[-1]) + 1, RATE_SECONDS)
    numbers = (times - steps.origin + steps.seconds - 1) // steps.seconds
    sums = np.bincount(numbers, np.interp(times, rates.times, rates.values))
    measured = np.unique(numbers[times.searchsorted(rates.times)])
    return measured, sums[measured] * RATE_SECONDS / steps.seconds

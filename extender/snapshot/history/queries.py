"""Running a history's queries: a few at once, for this cluster only, in forms that stores answer alike."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import compress, islice, pairwise, starmap
from math import ceil
from typing import NamedTuple, TypeVar

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.clients.metrics.labels import OtherClusters, other_clusters
from extender.clients.metrics.prometheus_api import Labels, PrometheusApi, PrometheusSettings
from extender.clients.metrics.promql import nodes_with_containers
from extender.model.node import aliases_of
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import ALL_PODS, pod_subsets
from extender.snapshot.snapshot import Snapshot

QUERIES_AT_ONCE = 3
"""A Prometheus runs 20 at once by default, and has other users."""
_CLUSTER_CHECKS = 12
_MAX_SAMPLE = 1e20
_SERIES_AT_ONCE = 200

_T = TypeVar("_T")
Points = tuple[Labels, Floats]
"""A series' labels, and its times and values with shape (samples, 2)."""


class StepSeries(NamedTuple):
    """The valid samples of one series. There is at least one."""

    labels: Labels
    steps: Ints
    """The step numbers, in ascending order."""
    values: Floats


class HistoryQueries:
    """Queries about a snapshot's cluster. A query's `purpose` names it in messages."""

    def __init__(self, settings: PrometheusSettings, snapshot: Snapshot, seconds: float) -> None:
        self._api, self._selector = PrometheusApi(settings), settings.selector
        self._executor = ThreadPoolExecutor(QUERIES_AT_ONCE, "history")
        self._is_cancelled = False
        self._other_clusters = OtherClusters()
        self.replaced = settings.queries
        """The user's replacements for default queries."""
        self.now = snapshot.at
        self.aliases = aliases_of(snapshot.nodes)
        self.pod_subsets = pod_subsets([pod.key for pod in snapshot.pods])
        if not (settings.selector or settings.queries):
            with self.cancelled_on_error():
                self._other_clusters = self._find_other_clusters(seconds)
            self._selector = self._other_clusters.short_selector()

    def selector(self, *matchers: str) -> str:
        """The label matchers for this cluster, and these."""
        return ",".join(filter(None, [self._selector, *matchers]))

    def instant(self, purpose: str, query: str, at: float) -> list[tuple[Labels, float]]:
        """Each series' labels and value at that time, if the value is valid."""
        samples = self._samples(purpose, query, at)
        return list(compress(samples, is_valid_sample(np.array([value for _, value in samples]))))

    def range(self, purpose: str, query: str, steps: Steps, scale: float = 1) -> list[StepSeries]:
        """The valid samples of the query's series, multiplied by `scale`."""
        answer = self.points(purpose, query, steps)
        found: list[StepSeries] = []
        while part := list(islice(answer, _SERIES_AT_ONCE)):
            labels, points = zip(*part, strict=True)
            series, numbers, values = numbered(points, steps)
            kept = is_valid_sample(values)
            found += starmap(
                StepSeries, split_by_series(labels, series[kept], numbers[kept], scale * values[kept])
            )
        return found

    def points(self, purpose: str, query: str, steps: Steps) -> Iterator[Points]:
        """The query's series, unchecked. Several steps must end at multiples of their length."""
        if len(steps.numbers) == 1:
            samples = self._samples(purpose, query, steps.last)
            return ((labels, np.array([[steps.last, value]])) for labels, value in samples)
        if steps.origin % steps.seconds:
            raise ValueError(f"some stores would move {steps} to multiples of the step")
        self._check_not_cancelled()
        answer = self._api.range_query(purpose, query, steps.first, steps.last, steps.seconds)
        return ((labels, points) for labels, points in answer if not self._other_clusters.has(labels))

    def in_order(self, jobs: Iterable[Callable[[], _T]]) -> Iterator[_T]:
        """Run jobs that make queries, and yield their results. Only a few run ahead, which bounds memory."""
        submitted = map(self._executor.submit, jobs)
        running: deque[Future[_T]] = deque(islice(submitted, QUERIES_AT_ONCE))
        while running:
            running[0].result()
            running.extend(islice(submitted, 1))
            yield running.popleft().result()

    @contextmanager
    def cancelled_on_error(self) -> Iterator[None]:
        """After an error or an interrupt, jobs that are running ahead send no more queries."""
        try:
            yield
        except BaseException:
            self._is_cancelled = True
            raise

    def _samples(self, purpose: str, query: str, at: float) -> list[tuple[Labels, float]]:
        self._check_not_cancelled()
        return [
            (sample.metric, _number(sample.value[1]))
            for sample in self._api.instant_query(purpose, query, at)
            if not self._other_clusters.has(sample.metric)
        ]

    def _check_not_cancelled(self) -> None:
        if self._is_cancelled:
            raise CancelledError

    def _find_other_clusters(self, seconds: float) -> OtherClusters:
        """The other clusters that the store held at any of a few times in the last `seconds`."""

        def nodes_at(time: float) -> list[Labels]:
            found = ALL_PODS.read(lambda pods: self.instant("clusters", nodes_with_containers(pods), time))
            return [labels for labels, _ in found]

        times = [self.now - check * ceil(seconds / _CLUSTER_CHECKS) for check in range(_CLUSTER_CHECKS)]
        current, *earlier = self.in_order(partial(nodes_at, time) for time in times)
        seen = {frozenset(labels.items()): labels for nodes in (current, *earlier) for labels in nodes}
        return other_clusters(list(seen.values()), current, self.aliases)


def is_valid_sample(values: Floats) -> Flags:
    """Whether each value is usable: not NaN, negative or absurdly large."""
    return (values >= 0) & (values < _MAX_SAMPLE)


def numbered(answer: Sequence[Floats], steps: Steps) -> tuple[Ints, Ints, Floats]:
    """The series' index, the step's number and the value of every point that is in these steps.

    An answer has thousands of short series, and working on them one by one would be slow.
    """
    series = np.repeat(np.arange(len(answer)), [len(points) for points in answer])
    times, values = np.concatenate(answer).T
    numbers = np.rint((times - steps.origin) / steps.seconds)
    kept = (numbers >= steps.numbers.start) & (numbers < steps.numbers.stop)
    return series[kept], numbers[kept].astype(np.intp), values[kept]


def split_by_series(
    keys: Sequence[_T], series: Ints, numbers: Ints, values: Floats
) -> Iterator[tuple[_T, Ints, Floats]]:
    """The step numbers and values of each key that has any. `series` indexes `keys`, in ascending order."""
    edges = series.searchsorted(np.arange(len(keys) + 1)).tolist()
    for key, (start, end) in zip(keys, pairwise(edges), strict=True):
        if start < end:
            yield key, numbers[start:end], values[start:end]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan

"""Querying containers' series over a period or in steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from extender.clients.metrics import promql
from extender.clients.metrics.labels import pod_key
from extender.clients.metrics.prometheus_api import QueryLimitError
from extender.snapshot.history.container_recording import ContainerValues
from extender.snapshot.history.container_series import ContainerSeries, without_duplicates
from extender.snapshot.history.queries import HistoryQueries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import Subset, named_subsets

NAMES_PER_QUERY = 100

Period = tuple[float, float]
"""A start and an end, in seconds since the epoch."""


def over_period(
    queries: HistoryQueries, purpose: str, query: Callable[[str, float], str], pods: Subset, period: Period
) -> list[ContainerValues]:
    """Run `query(selector, seconds)` at the period's end.

    If even the fewest pods hit a limit, the period is halved, and a container has a value for each part.
    """
    start, end = period

    def read(matcher: str) -> Iterator[ContainerValues]:
        text = query(queries.selector(matcher), end - start)
        for labels, value in queries.instant(purpose, text, end):
            yield pod_key(labels), labels.get("container", ""), np.array([value])

    try:
        return pods.read(read)
    except QueryLimitError:
        if end - start < 2 * promql.SHORTEST_WINDOW_SECONDS:
            raise
    middle = (start + end) // 2
    halves = (start, middle), (middle, end)
    return [values for half in halves for values in over_period(queries, purpose, query, pods, half)]


def in_steps(
    queries: HistoryQueries, purpose: str, query: Callable[[str], str], pods: Subset, steps: Steps
) -> list[ContainerSeries]:
    """Run `query(selector)` at each step. The series name no node."""

    def read(matcher: str) -> Iterator[ContainerSeries]:
        for labels, numbers, values in queries.range(purpose, query(queries.selector(matcher)), steps):
            yield ContainerSeries(
                pod_key(labels),
                labels.get("container", ""),
                None,
                steps.times(numbers),
                values.astype(np.float32),
            )

    return without_duplicates(pods.read(read)) if steps.numbers else []


def by_name(pods: Iterable[str]) -> Sequence[Subset]:
    """Subsets that hold these pods, given as namespace/name, and any others of the same names."""
    return named_subsets("pod", (pod.partition("/")[2] for pod in pods), NAMES_PER_QUERY)

"""Queries to Prometheus or a compatible store, which give a whole answer or an error.

Only the parameters that every store knows are sent: Google's service refuses any other.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import Lock
from typing import TypeVar

import msgspec
import numpy as np
import urllib3

from extender import logs
from extender.arrays import Floats
from extender.clients.api_server.client import READ_SECONDS, ClusterError
from extender.clients.metrics.prometheus_answers import (
    Labels,
    QueryAnswer,
    Sample,
    decode_sample,
    decode_series,
    is_about_a_limit,
    shortened,
)
from extender.clients.metrics.prometheus_connection import (
    PrometheusConnection,
    PrometheusSettings,
    parse_header,
)
from extender.clients.transport import root_cause
from extender.model.errors import reading

__all__ = [
    "MAX_QUERY_BYTES",
    "Labels",
    "PrometheusApi",
    "PrometheusSettings",
    "QueryLimitError",
    "Sample",
    "parse_header",
]

# VictoriaMetrics takes 16 KB, and a proxy that turns the form into a URL often only 8 KB.
MAX_QUERY_BYTES = 8000
# Prometheus's default query timeout.
HISTORY_SECONDS = 120
PARTIAL_RETRY_SECONDS = (1, 3)
"""How long to wait before each further attempt after a partial answer."""
# Splitting ends once this many queries in a row have hit a limit, or none has succeeded for this long.
MAX_REFUSALS = 60
MAX_REFUSED_SECONDS = 480

_T = TypeVar("_T")


class QueryLimitError(ClusterError):
    """A query is too long, too slow or reads too much. One for fewer series may succeed."""


class PrometheusApi:
    """Runs instant and range queries. Several threads may use it at once.

    A query's `purpose` names it in messages. Times are in seconds since the epoch. The store is asked
    during the call, and the series are decoded as they are iterated.
    """

    def __init__(self, settings: PrometheusSettings) -> None:
        self._connection = PrometheusConnection(settings)
        self._users_texts = [*settings.queries.values(), settings.pressure_query, settings.selector]
        self._warnings: dict[str, str] = {}
        self._most_steps: dict[tuple[str, float], int] = {}
        """By purpose and step, the number of steps that a query had to be cut to."""
        self._refused_at: list[float] = []
        """When each query since the last answer hit a limit."""
        self._lock = Lock()

    def instant_query(
        self, purpose: str, query: str, at: float | None = None, *, allow_partial: bool = False
    ) -> Iterator[Sample]:
        """The samples at the time `at`, which makes this a query of history, or else now."""
        if at is None:
            result = self._ask(purpose, {"query": query}, READ_SECONDS, allow_partial)
        else:
            self._check_length(purpose, query)
            result = self._ask_of_history(purpose, {"query": query, "time": at})
        return self._decoded(purpose, result, decode_sample)

    def range_query(
        self, purpose: str, query: str, start: float, end: float, step: float
    ) -> Iterator[tuple[Labels, Floats]]:
        """Each series' labels and points, which have shape (samples, 2): a time and a value.

        `start` should be a multiple of `step`, since some stores round it down to one. A range that hits
        a limit is halved until it fits, and QueryLimitError means that not even one step does.
        """
        self._check_length(purpose, query)
        steps = int((end - start) // step) + 1
        most_steps = self._most_steps.get((purpose, step), steps)

        def ask(first: int, length: int) -> list[msgspec.Raw]:
            span = {"start": start + first * step, "end": start + (first + length - 1) * step, "step": step}
            return self._ask_of_history(purpose, {"query": query, **span})

        parts: list[list[msgspec.Raw]] = []
        done = 0
        while done < steps:
            length = min(most_steps, steps - done)
            try:
                parts.append(ask(done, length))
                done += length
            except QueryLimitError:
                if length == 1:
                    raise
                # No shorter range gets under a limit on series, and one step shows that at little cost.
                ask(done + length - 1, 1)
                most_steps = (length + 1) // 2
        if len(parts) == 1:
            return self._decoded(purpose, parts[0], decode_series)
        self._most_steps[purpose, step] = most_steps
        return _joined(self._decoded(purpose, part, decode_series) for part in parts)

    def _check_length(self, purpose: str, query: str) -> None:
        """What the user wrote does not count, since it cannot be split and their store may well take it."""
        for text in self._users_texts:
            query = query.replace(text, "")
        if len(query.encode()) > MAX_QUERY_BYTES:
            raise QueryLimitError(f"the {purpose} query is longer than {MAX_QUERY_BYTES:,} bytes")

    def _ask_of_history(self, purpose: str, fields: Mapping[str, object]) -> list[msgspec.Raw]:
        """Once the store seems to refuse every query, raise a plain ClusterError, to end the splitting."""
        try:
            result = self._ask(purpose, fields, HISTORY_SECONDS)
        except QueryLimitError as error:
            with self._lock:
                self._refused_at.append(time.monotonic())
                refusals, seconds = len(self._refused_at), self._refused_at[-1] - self._refused_at[0]
            if refusals >= MAX_REFUSALS or seconds >= MAX_REFUSED_SECONDS:
                raise ClusterError(str(error), error.status) from None
            raise
        with self._lock:
            self._refused_at.clear()
        return result

    def _ask(
        self, purpose: str, fields: Mapping[str, object], seconds: float, allow_partial: bool = False
    ) -> list[msgspec.Raw]:
        """The series of a whole answer, not yet decoded."""
        waits = iter(PARTIAL_RETRY_SECONDS)
        answer, result = self._ask_once(purpose, fields, seconds)
        while answer.why_partial and not allow_partial:
            message = f"the {purpose} query was answered only in part: {shortened(answer.why_partial)}"
            # Thanos reports a limit of one of its stores as a warning.
            if is_about_a_limit(answer.why_partial):
                raise QueryLimitError(message)
            if (wait := next(waits, None)) is None:
                raise ClusterError(message)
            time.sleep(wait)
            answer, result = self._ask_once(purpose, fields, seconds)
        warnings = answer.why_partial or "; ".join(answer.warnings or ())
        if warnings and warnings != self._warnings.get(purpose):
            logs.warning("Prometheus warns", query=purpose, warnings=shortened(warnings))
        self._warnings[purpose] = warnings
        return result

    def _ask_once(
        self, purpose: str, fields: Mapping[str, object], seconds: float
    ) -> tuple[QueryAnswer, list[msgspec.Raw]]:
        route, result_type = ("query_range", "matrix") if "step" in fields else ("query", "vector")
        url, failed = self._connection.shown_url, f"the {purpose} query failed"
        try:
            response, body = self._connection.post(route, fields, seconds)
        except (TimeoutError, urllib3.exceptions.ReadTimeoutError):
            raise QueryLimitError(f"{failed}: {url} did not finish its answer within {seconds:g} s") from None
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(f"cannot reach {url}: {root_cause(error)}") from None
        status = f"{response.status} {response.reason}"
        if response.status != 200:
            message = _error_message(body, response.headers.get("Content-Type", ""))
            # 413 is Content Too Large, and 504 is Gateway Timeout.
            is_limit = response.status in (413, 504) or is_about_a_limit(message)
            raise (QueryLimitError if is_limit else ClusterError)(
                f"{failed}: {shortened(message) or f'{url} answered {status}'}", response.status
            )
        with reading(f"{url} answered the {purpose} query with {status}"):
            answer = msgspec.json.decode(body, type=QueryAnswer)
        if answer.data is None or answer.data.result_type != result_type:
            raise ClusterError(
                f"{failed}: {shortened(answer.error_message) or 'it must give an instant vector'}"
            )
        return answer, answer.data.result or []

    def _decoded(
        self, purpose: str, result: list[msgspec.Raw], decode: Callable[[msgspec.Raw], _T]
    ) -> Iterator[_T]:
        with reading(f"{self._connection.shown_url} answered the {purpose} query with 200 OK"):
            yield from map(decode, result)


def _error_message(body: bytearray, content_type: str) -> str:
    """The message in a failed response. The query frontends of Thanos and Cortex send some as plain text."""
    try:
        return msgspec.json.decode(body, type=QueryAnswer).error_message
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return body.decode(errors="replace") if content_type.startswith("text/plain") else ""


def _joined(parts: Iterable[Iterable[tuple[Labels, Floats]]]) -> Iterator[tuple[Labels, Floats]]:
    """The series of consecutive time ranges, each once, and ordered by its labels as Prometheus does."""
    points_of = defaultdict[tuple[tuple[str, str], ...], list[Floats]](list)
    for part in parts:
        for labels, points in part:
            points_of[tuple(sorted(labels.items()))].append(points)
    for pairs in sorted(points_of):
        yield dict(pairs), np.concatenate(points_of.pop(pairs))

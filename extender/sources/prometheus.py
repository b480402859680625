"""Usage from Prometheus, or from anything that answers its queries."""

import re
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from math import isnan, nan
from operator import mul
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
import numpy as np
import urllib3

from extender import logs
from extender.arrays import Floats
from extender.kube.client import CONNECT_SECONDS, READ_SECONDS, ClusterError, root_cause
from extender.kube.transport import basic_auth, pool_for, verifying_context
from extender.model.errors import BadInputError, PlimsollError, reading
from extender.model.quantity import NANO, nano_units_per_amount
from extender.sources.poller import UsageSource
from extender.sources.promql import averaged, default_queries, query_over_steps
from extender.usage.resources import MEASURED
from extender.usage.samples import Readings, Samples
from extender.usage.settings import UsageSettings

_NODE_LABELS = ("node", "nodename", "instance")
_HEADERS_OF_THE_BODY = ("content-type", "content-length", "transfer-encoding")

# This is how long Prometheus lets a query run by default.
_RANGE_SECONDS = 120

_T = TypeVar("_T")
_KeyOf = Callable[[Mapping[str, str]], str | None]


@dataclass(frozen=True)
class PrometheusSettings:
    url: str
    token_file: Path | None = None
    ca_file: Path | None = None
    queries: Mapping[str, str] = field(default_factory=dict)
    """Those that replace a default."""
    headers: Sequence[tuple[str, str]] = ()
    selector: str = ""
    """Label matchers for the default queries."""


def parse_header(text: str) -> tuple[str, str]:
    """A value may be a secret, so no error repeats it."""
    name, colon, value = (part.strip(" ") for part in text.partition(":"))
    if not (colon and re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name)):
        raise BadInputError("a header is a name, a colon and a value, such as 'X-Scope-OrgID: prod'")
    if not (value and value.isascii() and value.isprintable()):
        raise BadInputError(f"the value of {name} must be one line of ASCII text")
    if name.lower() in _HEADERS_OF_THE_BODY:
        raise BadInputError(f"{name} is set by Plimsoll")
    return name, value


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, str]


class _SeriesOverTime(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, float]] = []


class _Result(msgspec.Struct, rename="camel"):
    result_type: str
    result: list[msgspec.Raw]


class _Answer(msgspec.Struct):
    data: _Result | None = None
    error: str = ""
    warnings: list[str] = []


class Prometheus(UsageSource):
    name = "prometheus"

    def __init__(self, settings: PrometheusSettings, node_aliases: Callable[[], Mapping[str, str]]) -> None:
        self._settings = settings
        self._node_aliases = node_aliases
        self._warnings: dict[str, list[str]] = {}
        self._url = urllib3.util.parse_url(settings.url)
        try:
            context = verifying_context(settings.ca_file)
        except OSError as error:
            raise PlimsollError(f"Prometheus's CA file {settings.ca_file}: {error.strerror}") from None
        self._pool = pool_for(settings.url, context, retries=False)
        if self._credentials() and "Authorization" in urllib3.HTTPHeaderDict(settings.headers):
            raise PlimsollError(
                "give Prometheus an Authorization header, or else a token file or a password in its URL"
            )

    def poll(self) -> Samples:
        return self.mean(0, 0)

    def mean(self, seconds: float, interval: float) -> Samples:
        aliases = self._node_aliases()
        nodes = self._dated("node", seconds, lambda labels: _node_name(labels, aliases))
        return Samples(nodes, self._dated("pod", seconds, _pod_key))

    def history(self) -> tuple[Readings, Readings]:
        return self._undated(UsageSettings.pod_smoothing), self._undated(UsageSettings.demand_smoothing)

    def has_default(self, name: str) -> bool:
        return name not in self._settings.queries

    def over_time(
        self, name: str, start: float, end: float, step: float, endings: str
    ) -> Iterator[tuple[str, str | None, Floats]]:
        """Give each series' pod, its node, and its points, as rows of a time and a value."""
        query = self._settings.queries.get(name) or query_over_steps(
            name, self._settings.selector, step, endings
        )
        # Prometheus writes numbers as text.
        aliases, decode = self._node_aliases(), msgspec.json.Decoder(_SeriesOverTime, strict=False).decode
        for series in self._ask(name, {"query": query, "start": start, "end": end, "step": step}, decode):
            points = np.fromiter(chain.from_iterable(series.values), float).reshape(-1, 2)
            yield _pod_key(series.metric), _node_name(series.metric, aliases), points

    def _dated(self, kind: str, seconds: float, key_of: _KeyOf) -> Readings:
        """Prometheus repeats a sample for 5 minutes under the query's time, so its age is a third query."""
        places: dict[str, int] = {}
        use = self._use(kind, seconds, key_of, places)
        times = self._values(f"{kind}-time", 0, key_of, places)
        # The window still holds what has stopped reporting, and that must not pass for new.
        undated = nan if seconds and not all(map(isnan, times)) else time.time()
        return _joined(places, use, times, undated)

    def _undated(self, seconds: float) -> Readings:
        places: dict[str, int] = {}
        return _joined(places, self._use("pod", seconds, _pod_key, places), [], time.time())

    def _use(
        self, kind: str, seconds: float, key_of: _KeyOf, places: dict[str, int]
    ) -> list[Sequence[float]]:
        """Ask for each measured resource: the latest use, or the mean over that many seconds."""
        return [self._values(f"{kind}-{resource}", seconds, key_of, places) for resource in MEASURED]

    def _query(self, name: str, seconds: float) -> str:
        if given := self._settings.queries.get(name):
            return averaged(given, seconds)
        return default_queries(self._settings.selector, seconds)[name]

    def _values(self, name: str, seconds: float, key_of: _KeyOf, places: dict[str, int]) -> Sequence[float]:
        """Give each key's value at its place, and a new key the next place. So queries share their keys."""
        values = array("d", [nan]) * len(places)
        for series in self._ask(
            name, {"query": self._query(name, seconds)}, msgspec.json.Decoder(_Series).decode
        ):
            self.give_way()
            if key := key_of(series.metric):
                place, value = places.setdefault(key, len(places)), _number(series.value[1])
                if place == len(values):
                    values.append(value)
                elif isnan(values[place]) or value > values[place]:
                    values[place] = value
        return values

    def _ask(
        self, name: str, fields: Mapping[str, object], decode: Callable[[msgspec.Raw], _T]
    ) -> Iterator[_T]:
        route, shape, seconds = (
            ("query_range", "matrix", _RANGE_SECONDS)
            if "step" in fields
            else ("query", "vector", READ_SECONDS)
        )
        url = self._url._replace(auth=None).url
        headers = urllib3.HTTPHeaderDict(self._settings.headers)
        headers.update(self._credentials() | {"Content-Type": "application/x-www-form-urlencoded"})
        try:
            response = self._pool.request(
                "POST",
                f"{url}/api/v1/{route}",
                body=urlencode(fields),
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
            )
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(f"cannot reach {url}: {root_cause(error)}") from None
        with reading(f"{url} answered the {name} query with {response.status} {response.reason}"):
            is_readable = response.status == 200 or response.data.startswith(b"{")
            answer = msgspec.json.decode(response.data, type=_Answer) if is_readable else _Answer()
            if response.status != 200 and not answer.error:
                raise ClusterError(f"{url} answered {response.status} {response.reason}")
            if answer.data is None or answer.data.result_type != shape:
                raise ClusterError(
                    f"the {name} query failed: {answer.error or 'it must give an instant vector'}"
                )
            if answer.warnings and answer.warnings != self._warnings.get(name):
                logs.warning("Prometheus warns", query=name, warnings="; ".join(answer.warnings))
            self._warnings[name] = answer.warnings
            yield from map(decode, answer.data.result)

    def _credentials(self) -> dict[str, str]:
        """The token is read for each call, since it may rotate."""
        path = self._settings.token_file
        if path is None:
            return {"Authorization": basic_auth(self._url.auth)} if self._url.auth else {}
        try:
            token = path.read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise PlimsollError(f"Prometheus's token file {path}: {error.strerror}") from None
        if not (token and token.isascii() and token.isprintable()):
            raise PlimsollError(f"Prometheus's token file {path} must hold one line of ASCII text")
        return {"Authorization": f"Bearer {token}"}


def _joined(
    keys: Iterable[str], use: list[Sequence[float]], times: Sequence[float], undated: float
) -> Readings:
    """Queries that were replaced may have no times to go with them. Such a sample is dated `undated`."""
    # Prometheus gives cores where we count millicores.
    scales = [NANO // nano_units_per_amount(resource) for resource in MEASURED]
    return Readings.of(
        (key, list(map(mul, scales, amounts)), undated if isnan(at) else at)
        for key, at, *amounts in zip(
            keys, *(chain(each, repeat(nan)) for each in (times, *use)), strict=False
        )
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return nan


def _pod_key(labels: Mapping[str, str]) -> str:
    return f"{labels.get('namespace')}/{labels.get('pod')}"


def _node_name(labels: Mapping[str, str], aliases: Mapping[str, str]) -> str | None:
    """By name or address, with or without a port."""
    for value in filter(None, map(labels.get, _NODE_LABELS)):
        if name := aliases.get(value) or aliases.get(value.rpartition(":")[0].strip("[]")):
            return name
    return None

"""An HTTP client for Prometheus's query API, and its settings."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
import numpy as np
import urllib3

from extender import logs
from extender.arrays import Floats
from extender.clients.api_server.client import (
    CONNECT_SECONDS,
    MAX_RETRIES,
    READ_SECONDS,
    ClusterError,
    root_cause,
)
from extender.clients.transport import basic_auth, pool_for, verifying_context
from extender.model.errors import BadInputError, PlimsollError, reading

_BODY_HEADERS = ("content-type", "content-length", "transfer-encoding")
# Prometheus's default query timeout.
RANGE_SECONDS = 120
_CHUNK_BYTES = 2**17

_T = TypeVar("_T")
Labels = Mapping[str, str]


@dataclass(frozen=True)
class PrometheusSettings:
    """How to reach Prometheus, and the user's changes to the default queries."""

    url: str
    token_file: Path | None = None
    ca_file: Path | None = None
    queries: Mapping[str, str] = field(default_factory=dict)
    """The user's replacements for default queries, keyed by `promql.QUERY_NAMES`."""
    headers: Sequence[tuple[str, str]] = ()
    selector: str = ""
    """Label matchers for the default queries."""
    pressure_query: str = ""
    """Replaces the default pressure query. Unlike `queries`, it leaves cluster detection on."""


def parse_header(text: str) -> tuple[str, str]:
    """Split `Name: value`. No error repeats the value, which may be a secret."""
    name, colon, value = (part.strip(" ") for part in text.partition(":"))
    if not (colon and re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name)):
        raise BadInputError("a header is a name, a colon and a value, such as 'X-Scope-OrgID: prod'")
    if not (value and value.isascii() and value.isprintable()):
        raise BadInputError(f"the value of {name} must be one line of ASCII text")
    if name.lower() in _BODY_HEADERS:
        raise BadInputError(f"{name} is set by Plimsoll")
    return name, value


class Sample(msgspec.Struct, gc=False):
    """One element of an instant vector."""

    metric: dict[str, str]
    value: tuple[float, str]
    """The query's time in seconds since the epoch, and the value as a string."""


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, float]] = []


class _Result(msgspec.Struct, rename="camel"):
    result_type: str
    result: list[msgspec.Raw]


class _Response(msgspec.Struct):
    data: _Result | None = None
    error: str = ""
    warnings: list[str] = []


class PrometheusApi:
    """Runs instant and range queries. A query's `name` is used only in messages."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._warnings: dict[str, list[str]] = {}
        self._url = urllib3.util.parse_url(settings.url)
        self._shown_url = self._url._replace(auth=None).url
        try:
            context = verifying_context(settings.ca_file)
        except OSError as error:
            raise PlimsollError(f"Prometheus's CA file {settings.ca_file}: {error.strerror}") from None
        self._pool = pool_for(settings.url, context, retries=False)
        self._ca_pem = b""
        if self._credentials() and "Authorization" in urllib3.HTTPHeaderDict(settings.headers):
            raise PlimsollError(
                "give Prometheus an Authorization header, or else a token file or a password in its URL"
            )

    def instant_query(self, name: str, query: str) -> Iterator[Sample]:
        return self._query(name, {"query": query}, msgspec.json.Decoder(Sample).decode)

    def range_query(
        self, name: str, query: str, start: float, end: float, step: float
    ) -> Iterator[tuple[Labels, Floats]]:
        """Yield each series' labels and points. Times are in seconds since the epoch.

        The points have shape (samples, 2): a time and a value.
        """
        # Prometheus writes numbers as strings. msgspec converts all but "+Inf", which is replaced below.
        decode = msgspec.json.Decoder(_Series, strict=False).decode
        # Thanos reads only raw samples unless it is told otherwise, and may have kept none of the older days.
        resolution = "1h" if step >= 2 * 3600 else "5m"
        fields = {
            "query": query,
            "start": start,
            "end": end,
            "step": step,
            "max_source_resolution": resolution,
        }
        for series in self._query(
            name, fields, lambda raw: decode(bytes(raw).replace(b'"+Inf"]', b'"NaN"]'))
        ):
            yield series.metric, np.fromiter(chain.from_iterable(series.values), float).reshape(-1, 2)

    def _query(
        self, name: str, fields: Mapping[str, object], decode: Callable[[msgspec.Raw], _T]
    ) -> Iterator[_T]:
        if "step" in fields:
            route, result_type, seconds = "query_range", "matrix", RANGE_SECONDS
        else:
            route, result_type, seconds = "query", "vector", READ_SECONDS
        try:
            response, body = self._post(route, fields, seconds)
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(f"cannot reach {self._shown_url}: {root_cause(error)}") from None
        status = f"{response.status} {response.reason}"
        with reading(f"{self._shown_url} answered the {name} query with {status}"):
            is_readable = response.status == 200 or body.startswith(b"{")
            answer = msgspec.json.decode(body, type=_Response) if is_readable else _Response()
            if response.status != 200 and not answer.error:
                raise ClusterError(f"{self._shown_url} answered {status}")
            if answer.data is None or answer.data.result_type != result_type:
                raise ClusterError(
                    f"the {name} query failed: {answer.error or 'it must give an instant vector'}"
                )
            if answer.warnings and answer.warnings != self._warnings.get(name):
                logs.warning("Prometheus warns", query=name, warnings="; ".join(answer.warnings))
            self._warnings[name] = answer.warnings
            yield from map(decode, answer.data.result)

    def _post(
        self, route: str, fields: Mapping[str, object], seconds: float
    ) -> tuple[urllib3.BaseHTTPResponse, bytearray]:
        """Send a query and read its response within `seconds`, including any retries after a 429."""
        self._reload_ca()
        deadline = time.monotonic() + seconds
        headers = urllib3.HTTPHeaderDict({"Accept-Encoding": "gzip"})
        headers.update(self._settings.headers)
        headers.update(self._credentials() | {"Content-Type": "application/x-www-form-urlencoded"})
        for retries in count():
            response = self._pool.request(
                "POST",
                f"{self._shown_url}/api/v1/{route}",
                body=urlencode(fields),
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
                preload_content=False,
            )
            body = self._read(response, deadline, seconds)
            retry_after = response.headers.get("Retry-After", "")
            wait = int(retry_after) if re.fullmatch("[0-9]{1,9}", retry_after) else 2**retries
            if response.status != 429 or retries == MAX_RETRIES or time.monotonic() + wait > deadline:
                break
            time.sleep(wait)
        return response, body

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float, seconds: float) -> bytearray:
        body = bytearray()
        try:
            while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
                body += chunk
                if time.monotonic() > deadline:
                    raise ClusterError(f"{self._shown_url} did not finish its answer within {seconds:g} s")
        finally:
            # A fully read response has already released its connection. Any other must not be reused.
            response.close()
            response.release_conn()
        return body

    def _reload_ca(self) -> None:
        """Pick up a rotated CA file. Keep the last CA while the file is missing, empty or half written."""
        if path := self._settings.ca_file:
            with suppress(OSError):
                if (pem := path.read_bytes()) != self._ca_pem:
                    self._pool = pool_for(self._settings.url, verifying_context(path), retries=False)
                    self._ca_pem = pem

    def _credentials(self) -> dict[str, str]:
        """The Authorization header, if any. The token is read on every call, since it may rotate."""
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

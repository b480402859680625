"""The HTTP connection to Prometheus: its settings, credentials, deadlines and retries after a 429."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from extender.clients.api_server.client import CONNECT_SECONDS, MAX_RETRIES
from extender.clients.transport import basic_auth, pool_for, verifying_context
from extender.model.errors import BadInputError, PlimsollError

_BODY_HEADERS = ("content-type", "content-length", "transfer-encoding")
_CHUNK_BYTES = 2**17
_KEPT_CONNECTIONS = 8
# gzip makes an answer five times smaller, but triples Prometheus's CPU time, which pays only on a slow link.
SLOW_BYTES_PER_SECOND = 4e6
_TIMED_BYTES = 2**19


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


class PrometheusConnection:
    """Posts forms to the query API. Several threads may use it at once."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._url = urllib3.util.parse_url(settings.url)
        self.shown_url = self._url._replace(auth=None).url
        self._wants_gzip = not re.fullmatch(r"localhost|127\.[0-9.]+|\[::1\]", self._url.host or "")
        try:
            context = verifying_context(settings.ca_file)
        except OSError as error:
            raise PlimsollError(f"Prometheus's CA file {settings.ca_file}: {error.strerror}") from None
        self._pool = pool_for(settings.url, context, retries=False, maxsize=_KEPT_CONNECTIONS)
        self._ca_pem = b""
        if self._credentials() and "Authorization" in urllib3.HTTPHeaderDict(settings.headers):
            raise PlimsollError(
                "give Prometheus an Authorization header, or else a token file or a password in its URL"
            )

    def post(
        self, route: str, fields: Mapping[str, object], seconds: float
    ) -> tuple[urllib3.BaseHTTPResponse, bytearray]:
        """Send a query and read its response within `seconds`, including any retries after a 429.

        Raises TimeoutError if that is not enough, and urllib3's HTTPError for any other failure.
        """
        self._reload_ca()
        deadline = time.monotonic() + seconds
        headers = urllib3.HTTPHeaderDict({"Accept-Encoding": "gzip" if self._wants_gzip else "identity"})
        headers.update(self._settings.headers)
        headers.update(self._credentials() | {"Content-Type": "application/x-www-form-urlencoded"})
        for retries in count():
            response = self._pool.request(
                "POST",
                f"{self.shown_url}/api/v1/{route}",
                body=urlencode(fields),
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
                preload_content=False,
            )
            body = self._read(response, deadline)
            retry_after = response.headers.get("Retry-After", "")
            wait = int(retry_after) if re.fullmatch("[0-9]{1,9}", retry_after) else 2**retries
            if response.status != 429 or retries == MAX_RETRIES or time.monotonic() + wait > deadline:
                break
            time.sleep(wait)
        return response, body

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytearray:
        body, began = bytearray(), time.monotonic()
        try:
            while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
                body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
        finally:
            # A fully read response has already released its connection. Any other must not be reused.
            response.close()
            response.release_conn()
        # A loopback address may be `kubectl port-forward` to a distant cluster.
        if len(body) >= _TIMED_BYTES and time.monotonic() - began > len(body) / SLOW_BYTES_PER_SECOND:
            self._wants_gzip = True
        return body

    def _reload_ca(self) -> None:
        """Pick up a rotated CA file. Keep the last CA while the file is missing, empty or half written."""
        if path := self._settings.ca_file:
            with suppress(OSError):
                if (pem := path.read_bytes()) != self._ca_pem:
                    self._pool = pool_for(
                        self._settings.url, verifying_context(path), retries=False, maxsize=_KEPT_CONNECTIONS
                    )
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

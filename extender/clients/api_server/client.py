"""The HTTP client for the API server: single requests, paginated lists and watch streams."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import urllib3

from extender import __version__
from extender.clients.api_server.stream_idle import call_before_waiting
from extender.clients.transport import root_cause
from extender.model import api
from extender.model.errors import BadInputError, PlimsollError, reading

CONNECT_SECONDS = 5
READ_SECONDS = 30
PAGE_SIZE = 500
LARGEST_PAGE_BYTES = 2**23
_PIECE_BYTES = 2**17
# The same as kubectl.
MAX_RETRIES = 10

Query = Mapping[str, str | int]


class ClusterError(PlimsollError):
    """A call failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, causes: Collection[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes
        """The reasons in the Status's `details.causes`, such as DisruptionBudget."""


class _RetryAfterError(ClusterError):
    """The server asks for the call to be repeated after `retry_after` seconds."""

    retry_after: int


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] | None = None


class Status(msgspec.Struct):
    """The Status object in which the API server describes a failure."""

    code: int = 0
    message: str = ""
    details: _Details | None = None


class ObjectIdentity(api.Object):
    """The metadata fields that identify an object or a page of a list."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    continue_: str = msgspec.field(default="", name="continue")


class PartialObjectMetadata(api.Object):
    """An object's identity alone, which can be decoded even if the rest of the object is malformed."""

    metadata: ObjectIdentity = msgspec.field(default_factory=ObjectIdentity)


class Page(PartialObjectMetadata):
    """One page of a list, with its items still as JSON."""

    items: list[msgspec.Raw] | None = None


class Client:
    """A client for one cluster, chosen as kubectl would. A failed call raises ClusterError."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        # Importing the `kubernetes` library is slow, and a command that reads a file does not need it.
        from extender.clients.api_server.access.connection import Connection

        self._connection = Connection(kubeconfig, context)
        self.host = self._connection.host
        self.context = self._connection.context
        """The kubeconfig context's name. Empty when running under a pod's service account."""

    def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = "application/json",
        seconds: float = READ_SECONDS,
    ) -> bytes:
        """Return the response body. `seconds` limits the wait for it to begin, retries included."""
        with self._open_with_retries(method, path, query, body, content_type, seconds) as response:
            return response.read()

    def pages(self, path: str, query: Query | None = None, seconds: float = READ_SECONDS) -> Iterator[Page]:
        """Yield the pages of a list. A page may be empty. The last has the list's resourceVersion."""
        token = ""
        while True:
            page_query, body = {**(query or {}), "limit": PAGE_SIZE, "continue": token}, bytearray()
            with self._open_with_retries(
                "GET", path, page_query, None, "application/json", seconds
            ) as response:
                for chunk in response.stream(_PIECE_BYTES, decode_content=True):
                    body += chunk
                    if len(body) > LARGEST_PAGE_BYTES and (items := _pop_complete_items(body)):
                        yield Page(items=items)
            with reading(path):
                page = msgspec.json.decode(body, type=Page)
            yield page
            if not (token := page.metadata.continue_):
                return

    def lines(
        self, path: str, query: Query, read_seconds: float, caught_up: Callable[[], None] = lambda: None
    ) -> Iterator[bytes]:
        """Yield the lines of a streamed response, calling `caught_up` before each wait. Never retries."""
        with self._open("GET", path, query, None, "application/json", read_seconds) as response:
            call_before_waiting(response, caught_up)
            rest = b""
            while chunk := response.read1(_PIECE_BYTES):
                *complete, rest = (rest + chunk).split(b"\n")
                yield from complete
            if rest.strip():
                raise ClusterError(f"{self.host} ended its answer in the middle of an object")

    @contextmanager
    def _open_with_retries(
        self, method: str, path: str, query: Query | None, body: object, content_type: str, seconds: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        deadline = time.monotonic() + seconds
        with ExitStack() as stack:
            for retries in count():
                try:
                    response = stack.enter_context(
                        self._open(method, path, query, body, content_type, seconds)
                    )
                    break
                except _RetryAfterError as busy:
                    seconds = deadline - time.monotonic() - busy.retry_after
                    if seconds <= 0 or retries == MAX_RETRIES:
                        raise
                    time.sleep(busy.retry_after)
            yield response

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: object,
        content_type: str,
        read_seconds: float,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            pool, credential = self._connection.pool_and_credential(read_seconds)
        except BadInputError as error:
            raise ClusterError(f"cannot renew the credentials for {self.host}: {error}") from None
        headers = credential.headers() | {
            "Accept": "application/json",
            "Content-Type": content_type,
            "User-Agent": f"plimsoll/{__version__}",
        }
        # A compressed watch could hold events back.
        if self._connection.accepts_gzip and "watch" not in (query or ()):
            headers["Accept-Encoding"] = "gzip"
        try:
            response = pool.request(
                method,
                f"{self.host}{path}?{urlencode(query or {})}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                # Without a read timeout, a half-open connection would hang for ever.
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, read_seconds), read=read_seconds),
                retries=False,
                preload_content=False,
            )
            try:
                if response.status == 401:
                    self._connection.on_unauthorized(credential)
                if response.status >= 300:
                    raise _error_from(self.host, method, response)
                yield response
            finally:
                # A fully read response has already released its connection. Any other must not be reused.
                response.close()
                response.release_conn()
        except urllib3.exceptions.ProtocolError:
            raise ClusterError(f"lost the connection to {self.host}") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if isinstance(error, urllib3.exceptions.SSLError):
                self._connection.on_tls_error()
            raise ClusterError(f"cannot reach {self._connection.route}: {root_cause(error)}") from None


def _pop_complete_items(body: bytearray) -> list[msgspec.Raw]:
    """Remove the complete items from a partly received list, and return them.

    metrics-server ignores `limit`, and every pod's usage in one response would take a fifth of our memory.
    """
    end = body.rfind(b'},{"metadata":', -_PIECE_BYTES) + 1
    start = body.find(b'"items":[', 0, _PIECE_BYTES) + len(b'"items":[')
    if end <= start:
        return []
    try:
        items = msgspec.json.decode(b"[" + body[start:end] + b"]", type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return []  # The cut was inside an item.
    del body[start : end + 1]
    return items


def _error_from(host: str, method: str, response: urllib3.BaseHTTPResponse) -> ClusterError:
    try:
        status = msgspec.json.decode(response.read(2**16), type=Status)
    except (msgspec.DecodeError, UnicodeError):
        status = Status(message=response.reason or "")
    causes = [cause.reason for cause in (status.details or _Details()).causes or ()]
    message = f"{host} answered {response.status}: {status.message}"
    retry_after = response.headers.get("Retry-After", "")
    throttled = response.status == 429 and "DisruptionBudget" not in causes
    # A write that ended in a 5xx may have been carried out, so only a read is repeated after one.
    may_retry = throttled or (response.status >= 500 and method == "GET")
    if may_retry and re.fullmatch("[0-9]{1,9}", retry_after):
        busy = _RetryAfterError(message, response.status, causes)
        busy.retry_after = int(retry_after)
        return busy
    return ClusterError(message, response.status, causes)

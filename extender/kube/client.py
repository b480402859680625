"""Raw HTTP to the API server: requests, lists in pages, and streams."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import urllib3

from extender import __version__
from extender.kube.gathering import call_before_waiting
from extender.kube.transport import root_cause as root_cause
from extender.model import api
from extender.model.errors import BadInputError, PlimsollError, reading

CONNECT_SECONDS = 5
READ_SECONDS = 30
PAGE_SIZE = 500
# As kubectl.
MAX_RETRIES = 10

Query = Mapping[str, str | int]


class ClusterError(PlimsollError):
    """A call failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, causes: Collection[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes
        """The API server's own names for what went wrong, such as DisruptionBudget."""


class _BusyError(ClusterError):
    """The server asks for the same call again, after this many seconds."""

    retry_after: int


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] | None = None


class Status(msgspec.Struct):
    """How the API server describes a failure."""

    code: int = 0
    message: str = ""
    details: _Details | None = None


class Identity(api.Object):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    continue_: str = msgspec.field(default="", name="continue")


class Identified(api.Object):
    """The little that is read of every object, so that one too odd to read in full can still be skipped."""

    metadata: Identity = msgspec.field(default_factory=Identity)


class Page(Identified):
    items: list[msgspec.Raw] | None = None


class Client:
    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        # This brings in `kubernetes`, which a command that reads a file should not have to wait for.
        from extender.kube.access.connection import Connection

        self._connection = Connection(kubeconfig, context)
        self.host = self._connection.host
        self.context = self._connection.context
        """Empty under a pod's service account."""

    def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = "application/json",
        seconds: float = READ_SECONDS,
    ) -> bytearray:
        """`seconds` is how long the caller will wait for the answer to begin, retries included."""
        deadline, retries = time.monotonic() + seconds, 0
        while True:
            try:
                with self._open(method, path, query, body, content_type, seconds) as response:
                    return _whole_body(response)
            except _BusyError as busy:
                seconds = deadline - time.monotonic() - busy.retry_after
                if seconds <= 0 or retries == MAX_RETRIES:
                    raise
                retries += 1
                time.sleep(busy.retry_after)

    def pages(self, path: str, query: Query | None = None, seconds: float = READ_SECONDS) -> Iterator[Page]:
        """Only an empty `continue` ends a list."""
        token = ""
        while True:
            body = self.request(
                "GET", path, {**(query or {}), "limit": PAGE_SIZE, "continue": token}, seconds=seconds
            )
            with reading(path):
                page = msgspec.json.decode(body, type=Page)
            yield page
            if not (token := page.metadata.continue_):
                return

    def lines(
        self, path: str, query: Query, read_seconds: float, caught_up: Callable[[], None] = lambda: None
    ) -> Iterator[bytes]:
        """Give the lines of a streamed answer, calling `caught_up` before each wait. It never retries."""
        with self._open("GET", path, query, None, "application/json", read_seconds) as response:
            call_before_waiting(response, caught_up)
            rest = b""
            while piece := response.read1(2**17):
                *complete, rest = (rest + piece).split(b"\n")
                yield from complete
            if rest.strip():
                raise ClusterError(f"{self.host} ended its answer in the middle of an object")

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
            pool, credential = self._connection.ready(read_seconds)
        except BadInputError as error:
            raise ClusterError(f"cannot renew the credentials for {self.host}: {error}") from None
        headers = credential.headers() | {
            "Accept": "application/json",
            "Content-Type": content_type,
            "User-Agent": f"plimsoll/{__version__}",
        }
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
                    self._connection.refused(credential)
                if response.status >= 300:
                    raise _refusal(self.host, method, response)
                yield response
            finally:
                if not response.closed:
                    response.close()
                response.release_conn()
        except urllib3.exceptions.ProtocolError:
            raise ClusterError(f"lost the connection to {self.host}") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ClusterError(f"cannot reach {self._connection.route}: {root_cause(error)}") from None


def _whole_body(response: urllib3.BaseHTTPResponse) -> bytearray:
    """Every pod's usage comes in one answer, and `read` would for a moment hold it twice."""
    body = bytearray()
    for chunk in response.stream(2**18):
        body += chunk
    return body


def _refusal(host: str, method: str, response: urllib3.BaseHTTPResponse) -> ClusterError:
    try:
        status = msgspec.json.decode(response.read(2**16), type=Status)
    except (msgspec.DecodeError, UnicodeError):
        status = Status(message=response.reason or "")
    causes = [cause.reason for cause in (status.details or _Details()).causes or ()]
    message = f"{host} answered {response.status}: {status.message}"
    retry_after = response.headers.get("Retry-After", "")
    throttled = response.status == 429 and "DisruptionBudget" not in causes
    # A write that ended in a 5xx may have been carried out, so only a read is repeated after one.
    if re.fullmatch("[0-9]{1,9}", retry_after) and (
        throttled or (response.status >= 500 and method == "GET")
    ):
        busy = _BusyError(message, response.status, causes)
        busy.retry_after = int(retry_after)
        return busy
    return ClusterError(message, response.status, causes)

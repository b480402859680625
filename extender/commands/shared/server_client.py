"""The client of a running Plimsoll's `/top` and `/explain`."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
import urllib3

from extender.clients.transport import root_cause
from extender.model.errors import PlimsollError, reading
from extender.server.listening import Tls

_T = TypeVar("_T")
_TIMEOUT = urllib3.Timeout(connect=5, read=30)


class NotFoundError(PlimsollError):
    """The server answered 404."""


class _ErrorResponse(msgspec.Struct, rename="pascal"):
    error: str


def ask(url: str, route: str, query: Mapping[str, str], answer: type[_T], tls: Tls | None) -> _T:
    """GET a route, and decode the JSON response as the type `answer`."""
    context = tls.client_context() if tls else None
    try:
        with urllib3.PoolManager(ssl_context=context, timeout=_TIMEOUT, retries=False) as pool:
            response = pool.request("GET", url + route, fields=query)
    except urllib3.exceptions.HTTPError as error:
        raise PlimsollError(f"cannot reach Plimsoll at {url}: {root_cause(error)}") from None
    with reading(f"{url} answered {response.status}, and not as Plimsoll would"):
        if response.status != 200:
            error_type = NotFoundError if response.status == 404 else PlimsollError
            raise error_type(msgspec.json.decode(response.data, type=_ErrorResponse).error)
        return msgspec.json.decode(response.data, type=answer)

"""A proxy in front of a real store, which can behave as Thanos and Google's service are documented to."""

import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl

import urllib3

from tests.servers import serving


def unchanged(fields, ask):
    """A behaviour takes a request's fields and a function that asks the store. It gives status and body."""
    return ask(fields)


def thanos(fields, ask):
    """Its query-frontend rounds a range down to its step."""
    if "step" in fields:
        step = float(fields["step"])
        fields = fields | {key: float(fields[key]) // step * step for key in ("start", "end")}
    return ask(fields)


def google(fields, ask):
    """It refuses unknown parameters and patterns on a metric's name, and its errors are objects."""

    def refusal(message):
        return 400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    known = {"query", "timeout", *(("start", "end", "step") if "start" in fields else ("time",))}
    if unknown := fields.keys() - known:
        return refusal(f'Invalid JSON payload received. Unknown name "{min(unknown)}"')
    if re.search("__name__ *[=!]~", fields["query"]):
        return refusal("=~ is an unsupported matchtype for the __name__ label")
    status, body = ask(fields)
    return (status, body) if status == 200 else refusal(body["error"])


def in_part(mark, is_partial):
    """Loses every second series of an answer, and adds `mark` to it, whenever `is_partial(fields)`."""

    def behave(fields, ask):
        status, body = ask(fields)
        if is_partial(fields):
            del body["data"]["result"][::2]
            body |= mark
        return status, body

    return behave


@contextmanager
def in_front_of(url, now, behave=unchanged):
    """Gives the proxy's URL, and the list of each query's fields and status. To the store, it is `now`."""
    calls = []
    pool = urllib3.PoolManager(maxsize=8, retries=False)

    def answer(call):
        def ask(fields):
            fields = fields if "start" in fields else {"time": now} | fields
            response = pool.request_encode_body("POST", url + call.route, fields, encode_multipart=False)
            return response.status, json.loads(response.data)

        fields = dict(parse_qsl(call.body.decode()))
        status, body = behave(fields, ask)
        calls.append((fields, status))
        call.reply(body, status)

    with serving(answer) as proxy_url:
        yield proxy_url, calls

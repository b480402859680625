"""Limits, partial answers and errors, in the words of each store. tests/e2e has the real stores."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qsl

import numpy as np
import pytest

from extender.clients.api_server.client import ClusterError
from extender.clients.metrics import prometheus_api, prometheus_connection
from extender.clients.metrics.poller import Poller
from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import (
    MAX_QUERY_BYTES,
    MAX_REFUSALS,
    PrometheusApi,
    PrometheusSettings,
    QueryLimitError,
)
from extender.model.errors import BadInputError
from tests.servers import serving
from tests.world import World, sized

TEXT = {"Content-Type": "text/plain; charset=utf-8"}
TOO_MANY = {"error": "query processing would load too many samples into memory in query execution"}, 422
LIMITS = [
    TOO_MANY,
    ({"error": "query timed out in expression evaluation"}, 503),
    (b"exceeded maximum resolution of 11,000 points per timeseries", 400, TEXT),
    ({"error": "fetch series for block 01F0: exceeded chunks limit: limit 20 violated (got 29)"}, 500),
    ({"error": "the query hit the max number of chunks limit (limit: 2000000 chunks)"}, 422),
    ({"error": "the query exceeded the maximum number of series (err-mimir-max-series-per-query)"}, 422),
    ({"error": "the query time range exceeds the limit (query length: 745h, limit: 744h)"}, 400),
    ({"error": "cannot select more than -search.maxSamplesPerQuery=1000 samples"}, 422),
    ({"error": "timeout exceeded during the query: 30.000 seconds"}, 503),
    ({"error": {"code": 504, "message": "Deadline exceeded"}}, 504),
    (b"<html>Gateway Time-out</html>", 504),
    ({"data": {"resultType": "matrix", "result": []}, "warnings": ["exceeded series limit"]}, 200),
]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(prometheus_api, "PARTIAL_RETRY_SECONDS", (0, 0))


@contextmanager
def store(reply, **settings):
    """Gives a client, and the list of the fields that it has sent. `reply` takes those fields."""
    asked = []

    def answer(call):
        asked.append(fields := dict(parse_qsl(call.body.decode())))
        call.reply(*reply(fields))

    with serving(answer) as url:
        yield PrometheusApi(PrometheusSettings(url, **settings)), asked


def result(kind, *series, **more):
    return {"data": {"resultType": kind, "result": series}, **more}, 200


def at_most(steps, refusal=TOO_MANY):
    """A store in which the pod `b` has always run, and `a` began at 600 s. Each value is its own time."""

    def reply(fields):
        times = range(int(fields["start"]), int(fields["end"]) + 1, int(fields["step"]))
        of_pods = {"a": [at for at in times if at >= 600], "b": times}
        series = [
            {"metric": {"pod": pod}, "values": [[at, str(at)] for at in times]}
            for pod, times in of_pods.items()
            if times
        ]
        return refusal if len(times) > steps else result("matrix", *series)

    return reply


def eleven_steps(api):
    return [(labels["pod"], points.tolist()) for labels, points in api.range_query("cpu", "x", 0, 1000, 100)]


WHOLE = [(pod, [[at, at] for at in range(first, 1001, 100)]) for pod, first in [("a", 600), ("b", 0)]]


@pytest.mark.parametrize("refusal", LIMITS)
def test_a_range_that_hits_a_limit_is_halved_and_the_next_starts_small(refusal):
    with store(at_most(3, refusal)) as (api, asked):
        assert (eleven_steps(api), len(asked)) == (WHOLE, 8)
        assert (eleven_steps(api), len(asked)) == (WHOLE, 8 + 4)


def test_threads_share_a_client():
    with store(at_most(1)) as (api, _), ThreadPoolExecutor(4) as threads:
        assert list(threads.map(eleven_steps, [api] * 8)) == [WHOLE] * 8


def test_an_answer_that_takes_too_long_is_a_limit(monkeypatch):
    monkeypatch.setattr(prometheus_api, "HISTORY_SECONDS", 0.05)
    with serving(lambda call: call.stall()) as url, pytest.raises(QueryLimitError, match="did not finish"):
        eleven_steps(PrometheusApi(PrometheusSettings(url)))


def test_a_store_that_refuses_everything_ends_the_splitting():
    with store(lambda _: TOO_MANY) as (api, asked):
        with pytest.raises(QueryLimitError, match=r"the cpu query failed: .* too many samples"):
            eleven_steps(api)
        assert len(asked) == 2
        while len(asked) < MAX_REFUSALS - 1:
            with pytest.raises(QueryLimitError):
                api.instant_query("peak", "x", at=1000)
        with pytest.raises(ClusterError, match="too many samples") as raised:
            api.instant_query("peak", "x", at=1000)
    assert raised.type is ClusterError


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (({"error": "1:3: parse error"}, 400), "1:3: parse error"),
        (({"error": {"code": 403, "message": "Permission denied"}}, 403), "Permission denied"),
        ((b"no org id\n", 401, TEXT), "no org id"),
        (({"error": f"in {json.dumps('x' * 9000)}:\n\x1b[2Jbad regexp"}, 422), 'in "...": [2Jbad regexp'),
        (({"error": "a" * 9000 + "z"}, 500), f"{'a' * 100} ... {'a' * 299}z"),
    ],
    ids=["text", "object", "not JSON", "quoting the query", "long"],
)
def test_any_other_failure_is_asked_once_and_told_briefly(reply, message):
    with store(lambda _: reply) as (api, asked), pytest.raises(ClusterError) as raised:
        eleven_steps(api)
    assert (str(raised.value), len(asked)) == (f"the cpu query failed: {message}", 1)


def test_only_plimsolls_own_text_in_a_query_of_history_can_be_too_long():
    long = "x" * (MAX_QUERY_BYTES + 1)
    with store(lambda _: result("vector"), queries={"pod-cpu": long}) as (api, asked):
        api.instant_query("mine", f"max({long})", at=5)
        api.instant_query("poll", long.upper())
        with pytest.raises(QueryLimitError):
            api.instant_query("peak", long.upper(), at=5)
    assert [fields.get("time") for fields in asked] == ["5", None]


@pytest.mark.parametrize(
    "remarks",
    [
        {"warnings": ["PromQL info: metric might not be a counter", "PromQL warning: mixed histograms"]},
        {"warnings": ["No StoreAPIs matched for this query"]},
        {"infos": ["anything"], "isPartial": False, "warnings": None},
    ],
)
def test_a_remark_does_not_make_an_answer_partial(remarks):
    with store(lambda _: result("vector", **remarks)) as (api, asked):
        assert (list(api.instant_query("peak", "x", at=5)), len(asked)) == ([], 1)


@pytest.mark.parametrize("mark", [{"isPartial": True}, {"warnings": ["remote_read: connection refused"]}])
def test_a_partial_answer_fails_a_command_but_serve_uses_it(mark):
    sample = {"metric": {"node": "M1"}, "value": [0, "1"]}
    body, _ = result("vector", sample, **mark)
    world, calls = World(sized("M1")), []
    with serving(lambda call: (calls.append(call.body), call.reply(body))) as url:
        source = Prometheus(PrometheusSettings(url), world.cache.node_aliases)
        with pytest.raises(ClusterError, match="only in part"):
            source.poll()
        assert len(calls) == 3
        assert list(Poller(source, world.cache).source.poll().nodes.keys) == ["M1"]


@pytest.mark.parametrize(
    ("host", "slow_below", "expected"),
    [
        ("127.0.0.1", 1, ["identity", "identity"]),
        ("127.0.0.1", np.inf, ["identity", "gzip"]),
        ("prometheus.test", 1, ["gzip", "gzip"]),
    ],
)
def test_gzip_is_asked_for_unless_the_link_is_local_and_fast(monkeypatch, host, slow_below, expected):
    monkeypatch.setattr(prometheus_connection, "SLOW_BYTES_PER_SECOND", slow_below)
    encodings = []

    def answer(call):
        encodings.append(call.headers["Accept-Encoding"])
        call.reply(*result("vector", padding=" " * 2**20))

    with serving(answer) as url:
        # The server is also the proxy, through which the name is reached.
        monkeypatch.setenv("HTTP_PROXY", url)
        monkeypatch.setenv("NO_PROXY", "localhost")
        api = PrometheusApi(PrometheusSettings(url.replace("127.0.0.1", host)))
        for _ in expected:
            api.instant_query("up", "up")
    assert encodings == expected


def points_of(values):
    with store(lambda _: result("matrix", {"metric": {}, "values": values})) as (api, _):
        return next(api.range_query("cpu", "x", 0, 0, 1))[1]


def test_every_form_of_number_is_decoded_exactly():
    texts = ["0", "-0", "1e-09", "1.5e+21", "0.30000000000000004", "1" + "0" * 20, "NaN", "+Inf", "-Inf"]
    points = points_of([[1.5, text] for text in texts])
    np.testing.assert_array_equal(points[:, 1], [*map(float, texts[:6]), *[np.nan] * 3])
    assert (set(points[:, 0]), points_of([]).shape) == ({1.5}, (0, 2))


@pytest.mark.parametrize("values", [[[1, "one"]], [[1]], [[1, ""]], {"a": 1}])
def test_points_that_are_not_numbers_are_an_error(values):
    with pytest.raises(BadInputError, match="answered the cpu query"):
        points_of(values)

"""Sources that misbehave, against scripted servers. tests/e2e has the real ones."""

import gzip
import json
import logging
import ssl
import time
from contextlib import contextmanager
from copy import copy
from urllib.parse import parse_qs

import click
import pytest
import trustme
from click.testing import CliRunner

from extender.clients.api_server.client import Client
from extender.clients.metrics import prometheus_api
from extender.clients.metrics.metrics_server import MetricsApi
from extender.clients.metrics.poller import Poller
from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusApi, PrometheusSettings
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.shared.sources import usage_options
from extender.snapshot.history.queries import is_valid_sample
from tests.commands import run, service
from tests.servers import Exchange, serving, write_kubeconfig
from tests.world import World, filler, pod, share_of, sized

BUSY = filler("M1", 50)


@pytest.fixture
def world(caplog):
    caplog.set_level(logging.INFO, "plimsoll")
    world = World(sized("M1"), sized("M2"), BUSY)
    world.now = time.time()
    return world


def poller_of(world, source):
    world.feed.poller = Poller(source, world.cache)
    return world.feed.poller


class TestMetricsApi:
    @pytest.fixture
    def poll(self, world, tmp_path):
        answers = {}

        def answer(call):
            reply = answers[call.route.rpartition("/")[2]]
            call.reply({"items": reply}) if isinstance(reply, list) else call.reply({"message": "no"}, reply)

        with serving(answer) as url:
            client = Client(write_kubeconfig(tmp_path, url))

            def run(nodes, pods=(), required=False):
                answers.update(nodes=nodes, pods=list(pods))
                (world.feed.poller or poller_of(world, MetricsApi(client, required))).step()

            yield run

    def test_the_fall_back_and_the_recovery_show_in_the_log_and_in_metrics(self, world, poll, caplog):
        def state():
            names = [
                ("usage_source", {"source": "metrics-server"}),
                ("usage_coverage_ratio", {"kind": "nodes"}),
            ]
            names += [("usage_sample_age_seconds", {}), ("usage_poll_errors_total", {})]
            return [round(world.metric(name, **labels), 1) for name, labels in names]

        world.now = int(world.now)
        poll([node_metrics(name, share_of(name, 60), world.now) for name in ["M1", "M2"]])
        assert state() == [1, 1, 0, 0]
        for _ in range(2):
            world.now += 100
            poll(503)
        assert state() == [0, 0, 200, 2]
        assert world.percent("M2") > 55
        poll([node_metrics("M1", share_of("M1", 60), world.now)])
        assert state() == [1, 0.5, 100, 2]
        assert caplog.messages == [
            "placing by measured usage",
            "too few pods have a fresh sample; the rest are estimated",
            "cannot poll usage",
            "no fresh usage; placing by requests and learned demand",
            "placing by measured usage",
            "nodes without a fresh sample",
        ]
        assert caplog.records[-1].fields["nodes"] == "M2"

    def test_too_few_pods_are_logged_once_and_so_is_the_recovery(self, world, poll, caplog):
        nodes = [node_metrics(name, share_of(name, 60), world.now) for name in ["M1", "M2"]]
        busy = [pod_metrics(BUSY["metadata"]["name"], share_of("M1", 60), world.now)]
        for pods in (busy, [], []):
            poll(nodes, pods)
        world.add(*(unmeasured := service("web", "M1", "M1", "M2")))
        for _ in range(2):
            poll(nodes)
        world.delete(*unmeasured)
        poll(nodes)
        assert [(record.levelname, record.fields.get("coverage")) for record in caplog.records] == [
            ("INFO", None),
            ("WARNING", "25%"),
            ("INFO", "100%"),
        ]

    @pytest.mark.parametrize("ahead", [100, 600, 10**8])
    @pytest.mark.parametrize("frozen", [False, True])
    def test_a_sample_from_the_future_is_as_old_as_when_it_came(self, world, poll, ahead, frozen):
        began = world.now
        for seconds in range(0, 900, 60):
            world.now = began + seconds
            at = ahead + (began if frozen else world.now)
            use = share_of("M1", 70)
            poll([node_metrics("M1", use, at)], [pod_metrics(BUSY["metadata"]["name"], use, at)])
            fresh = not frozen or seconds <= 180
            coverage = [world.metric("usage_coverage_ratio", kind=kind) for kind in ("nodes", "pods")]
            assert coverage == ([0.5, 1] if fresh else [0, 0])
            assert world.percent("M1") == (70 if fresh else 50)

    @pytest.mark.parametrize(("required", "errors"), [(False, 0), (True, 1)])
    def test_its_absence_is_an_error_only_if_it_was_asked_for(self, world, poll, required, errors):
        poll(404, required=required)
        assert world.metric("usage_poll_errors_total") == errors
        assert world.metric("usage_source", source="requests") == 1
        assert world.http.get("/readyz").status_code == 200

    @pytest.mark.parametrize(
        "damage",
        [
            {"containers": []},
            {"containers": [{"usage": {"memory": "1"}}]},
            {"containers": [{"usage": {"cpu": "NaN", "memory": "1"}}]},
            {"containers": 7},
            {"timestamp": None},
        ],
    )
    def test_an_odd_item_does_not_look_idle_or_spoil_the_rest(self, world, poll, damage):
        odd = pod_metrics(BUSY["metadata"]["name"], share_of("M1", 0), world.now) | damage
        poll([node_metrics("M2", share_of("M2", 70), world.now)], [odd])
        assert (world.percent("M1"), world.percent("M2")) == (50, 70)


def vector(*series):
    result = [{"metric": labels, "value": [0, value]} for labels, value in series]
    return {"status": "success", "data": {"resultType": "vector", "result": result}}


class TestPrometheus:
    @contextmanager
    def polling(self, world, answer, tls=None, **settings):
        with serving(answer, tls) as url:
            yield poller_of(world, Prometheus(PrometheusSettings(url, **settings), world.cache.node_aliases))

    def test_a_token_that_rotates_and_a_private_ca(self, world, tmp_path):
        authority, context, seen = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), set()
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca")
        (tmp_path / "token").write_bytes("first\r\n".encode("utf-8-sig"))

        def answer(call):
            seen.add(call.headers["Authorization"])
            call.reply(vector())

        with self.polling(
            world, answer, context, token_file=tmp_path / "token", ca_file=tmp_path / "ca"
        ) as poller:
            poller.step()
            (tmp_path / "token").write_text("second")
            poller.step()
        assert (seen, poller.errors) == ({"Bearer first", "Bearer second"}, 0)
        with self.polling(world, answer, context) as without_the_ca:
            without_the_ca.step()
        assert without_the_ca.errors == 1

    @pytest.mark.parametrize(
        ("reply", "status", "cause"),
        [
            (
                {"status": "error", "error": "too many samples"},
                422,
                "clusters query failed: too many samples",
            ),
            (b"<html>Sign in</html>", 401, "answered 401 Unauthorized"),
            ({"message": "Missing Authentication Token"}, 403, "answered 403 Forbidden"),
            (b"<html>Grafana</html>", 200, "malformed"),
            ({"data": {"resultType": "scalar", "result": [0, "1"]}}, 200, "instant vector"),
        ],
    )
    def test_a_failure_names_its_cause(self, world, caplog, reply, status, cause):
        with self.polling(world, lambda call: call.reply(reply, status)) as poller:
            poller.step()
        assert cause in caplog.records[0].fields["reason"]
        assert (poller.errors, world.percent("M1")) == (1, 50)

    def test_warnings_are_logged_once_and_history_that_fails_costs_nothing(self, world, caplog):
        def answer(call):
            if b"avg_over_time" in call.body:
                return call.reply({"error": "timed out"}, 503)
            return call.reply(
                vector() | {"warnings": ["PromQL info: odd"] if b"MemTotal" in call.body else []}
            )

        with self.polling(world, answer) as poller:
            poller.step()
            poller.step()
        assert poller.errors == 0
        assert caplog.messages.count("Prometheus warns") == 1
        assert caplog.messages.count("beginning without the history of usage") == 1

    def test_an_answer_that_trickles_has_a_deadline(self, world, monkeypatch, caplog):
        monkeypatch.setattr(prometheus_api, "READ_SECONDS", 0.3)

        def trickle(call):
            call.begin_stream()
            while not call.server.closing.wait(0.02):
                call.send_chunk(b" ")

        with self.polling(world, trickle) as poller:
            poller.step()
        assert "did not finish its answer within 0.3 s" in caplog.records[0].fields["reason"]

    @pytest.mark.parametrize(("wait", "errors"), [("0", 0), ("3600", 1)])
    def test_after_a_429_it_asks_again_if_there_is_time(self, world, wait, errors):
        replies = iter([(b"slow down", 429, {"Retry-After": wait})] * 2)
        with self.polling(world, lambda call: call.reply(*next(replies, [vector()]))) as poller:
            poller.step()
        assert poller.errors == errors

    def test_a_history_may_be_compressed_and_infinity_is_no_sample(self):
        series = {"metric": {"pod": "+Inf"}, "values": [[0, "1"], [300, "+Inf"], [600, "-Inf"], [900, "2"]]}
        body, calls = json.dumps({"data": {"resultType": "matrix", "result": [series]}}).encode(), []

        def answer(call):
            calls.append((call.headers["Accept-Encoding"], set(parse_qs(call.body.decode()))))
            call.reply(gzip.compress(body), headers={"Content-Encoding": "gzip"})

        with serving(answer) as url:
            ((labels, points),) = PrometheusApi(PrometheusSettings(url)).range_query("a", "a", 0, 900, 300)
        assert (labels, points[is_valid_sample(points[:, 1])].tolist()) == (
            {"pod": "+Inf"},
            [[0, 1], [900, 2]],
        )
        assert calls == [("identity", {"query", "start", "end", "step"})]

    def test_a_source_that_hangs_blocks_no_decision_and_readiness_only_until_it_times_out(
        self, world, monkeypatch
    ):
        monkeypatch.setattr(prometheus_api, "READ_SECONDS", 2)
        asked = []
        with self.polling(world, lambda call: (asked.append(call), call.stall())) as poller:
            world.feed.spawn("usage", poller.step)
            wait_until("the poll", lambda: asked)
            assert (world.select(pod(1)), world.http.get("/readyz").status_code, poller.polls) == (
                "M2",
                503,
                0,
            )
            wait_until("the timeout", lambda: poller.polls)
        assert (world.http.get("/readyz").status_code, poller.errors) == (200, 1)


class TestFlags:
    @pytest.fixture
    def calls_of(self, tmp_path):
        def report(*flags):
            calls = []
            with serving(lambda call: (calls.append(copy(call)), call.reply(vector()))) as url:
                result = run(tmp_path, [sized("M1")], "report", f"--prometheus-url={url}", *flags)
            assert result.exit_code == 0, result.output
            assert len(calls) == 7 + (not any("selector" in flag for flag in flags))
            return calls

        return report

    @pytest.mark.parametrize("by_variable", [False, True])
    def test_headers_arrive_as_they_were_typed(self, calls_of, monkeypatch, by_variable):
        headers = {"X-Scope-OrgID": "a|b", "Authorization": 'Odd k="v, w": {x} %s'}
        lines = [f"{name}: {value}" for name, value in headers.items()]
        if by_variable:
            monkeypatch.setenv("PLIMSOLL_PROMETHEUS_HEADER", "\r\n".join([*lines, "", ""]))
        for call in calls_of(*(f"--prometheus-header={line}" for line in lines if not by_variable)):
            assert {name: call.headers[name] for name in headers} == headers

    def test_a_replaced_query_gets_no_selector(self, calls_of):
        calls = calls_of('--prometheus-selector={cluster="prod",}', "--prometheus-node-cpu-query=mine")
        own, *defaults = (parse_qs(call.body.decode())["query"][0] for call in calls)
        assert own == "mine"
        assert all(query.count('cluster="prod"}') == query.count("{") > 0 for query in defaults)

    @pytest.mark.parametrize(
        ("flag", "cause"),
        [
            ("header=hunter2", "a name, a colon and a value"),
            ("header=Bad Name: hunter2", "a name, a colon and a value"),
            ("header=A: hunter2\r\nB: c", "one line of ASCII"),
            ("header=A: hunter2\u20ac", "one line of ASCII"),
            ("header=A:", "one line of ASCII"),
            ("header=Content-Length: 1", "set by Plimsoll"),
            ("header=authorization: hunter2", "or else a token file or a password"),
            ("selector=", "label matchers"),
            ("selector=cluster=prod", "label matchers"),
            ('selector=a="b"} or up{c="d"', "label matchers"),
            ('selector=a="b" # c', "label matchers"),
            ('selector=a="b\\"', "label matchers"),
            ('selector=a=~"b\\.c"', "label matchers"),
            ('selector=__name__="up"', "label matchers"),
        ],
    )
    def test_bad_text_is_refused_before_anything_is_sent(self, tmp_path, flag, cause):
        calls = []
        with serving(calls.append) as url:
            with_password = f"--prometheus-url={url.replace('//', '//me:hunter2@')}"
            result = run(tmp_path, [sized("M1")], "report", with_password, f"--prometheus-{flag}")
        assert (bool(result.exit_code), calls) == (True, [])
        assert cause in result.stderr
        assert "hunter2" not in result.stderr

    def test_the_proxy_of_the_environment_is_asked_for_a_tunnel(self, tmp_path, monkeypatch):
        """The proxy refuses, so the name is never looked up."""
        asked = []
        monkeypatch.setattr(Exchange, "do_CONNECT", Exchange.do_GET, raising=False)
        with serving(lambda call: (asked.append(call.path), call.reply(b"", 403))) as proxy:
            monkeypatch.setenv("HTTPS_PROXY", proxy)
            monkeypatch.setenv("NO_PROXY", "other.invalid")
            flags = ["--usage=prometheus", "--prometheus-url=https://mimir.invalid"]
            result = run(tmp_path, [sized("M1")], "report", *flags)
        assert asked == ["mimir.invalid:443"]
        assert "403" in result.stderr

    @pytest.mark.parametrize(
        ("text", "weight"),
        [("0.2", 0.2), ("20%", 0.2), ("20", 0.2), ("1", 1), ("1.0", 1), ("0", 0), ("1.5%", 0.015)]
        + [(text, None) for text in ("1.5", "20.5", "101", "101%", "-1", "nan", "")],
    )
    def test_the_request_weight(self, text, weight):
        command = click.command()(usage_options(lambda **flags: click.echo(flags["request_weight"])))
        result = CliRunner().invoke(command, [f"--request-weight={text}"])
        if weight is None:
            assert f"{text!r} is not" in result.stderr
        else:
            assert float(result.stdout) == weight

"""The default queries against a real Prometheus, on series shaped like kube-prometheus-stack's."""

import json
import sys
import time

import pytest

from extender.clients.metrics.poller import Poller
from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.commands.demo.sandbox.objects import deployment
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import wait_until
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.usage.settings import UsageSettings
from tests.commands import answer, run
from tests.e2e.prometheus import GIB, job, line, node_exporter, query
from tests.servers import serving
from tests.world import World, filler, replica, sized
from tools.prometheus import find_programs, prometheus

CADVISOR = {"job": "kubelet", "metrics_path": "/metrics/cadvisor"}
WEB = replica("web", "100m", "100Mi", on="Mname")
BROKEN = filler("Mnan", 50)


def with_address(name, address):
    built = sized(name)
    built["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
    return built


CLUSTER = [
    *map(sized, ["Mname", "Mmissing", "Mnan", "Mgone"]),
    with_address("Mv4", "127.0.0.4"),
    with_address("Mv6", "::1"),
    WEB,
    BROKEN,
]


def cadvisor(source, cpu_seconds, gib):
    """Two containers, one of them restarted; the pause container; and the pod's own cgroup."""
    identity = CADVISOR | {"namespace": "default", "pod": source["metadata"]["name"]}
    for serial, container in enumerate(["app", "app", "proxy", "POD", ""]):
        labels = identity | {"container": container, "id": f"/kubepods/{serial}"}
        yield line("container_cpu_usage_seconds_total", cpu_seconds / 2, **labels)
        yield line("container_memory_working_set_bytes", gib * GIB / 2, **labels)


def series(at, now):
    """WEB used 4 cores until an hour ago, and 1 since."""
    seconds = at - now + 7 * 3600
    yield from cadvisor(WEB, seconds + 3 * min(seconds, 6 * 3600), 4)
    yield from cadvisor(BROKEN, 0, float("nan"))
    if at > now - 600:
        yield from node_exporter(seconds, 2, 8, job="node-exporter", instance="Mname")
        yield from node_exporter(seconds, 4, 16, job="node-exporter", instance="127.0.0.4:9100")
        yield from node_exporter(seconds, 6, 24, job="node-exporter", instance="[::1]:9100")
        yield from node_exporter(seconds, 0, float("nan"), job="node-exporter", instance="Mnan:9100")
    if now - 600 < at < now - 200:
        yield from node_exporter(seconds, 0, 1, job="node-exporter", instance="Mgone")


@pytest.fixture(scope="module")
def url(require, tmp_path_factory):
    require(find_programs)
    now = time.time()
    times = range(int(now) - 7 * 3600, int(now), 30)
    history = [f"{with_instance(text)} {at}" for at in times for text in series(at, now)]
    with (
        serving(
            lambda call: call.reply("\n".join([*map(with_instance, series(time.time(), now)), ""]).encode())
        ) as target,
        prometheus(tmp_path_factory.mktemp("prometheus"), [job("all", target)], history) as running,
    ):
        wait_until("a scrape", lambda: query(running, "up == 1"))
        yield running


def with_instance(text):
    """The past and the scrapes must be the same series, so neither is left for Prometheus to label."""
    return text if "instance=" in text else text.replace("{", '{instance="kubelet",')


def polled(url, **settings):
    world = World(*CLUSTER, cache=ClusterCache(time.time, UsageSettings(request_weight=0)))
    poller = Poller(Prometheus(PrometheusSettings(url, **settings), world.cache.node_aliases), world.cache)
    poller.step()
    return world, poller


def test_crane_8_nodes_match_by_name_or_address_and_a_warning_names_the_rest(url, caplog):
    world, _ = polled(url)
    for name, percent in {"Mname": 25, "Mv4": 50, "Mv6": 75, "Mnan": 50}.items():
        assert (world.percent(name), world.percent(name, "memory")) == pytest.approx(
            (percent, percent), abs=1
        )
    warning, about_pods = caplog.records
    assert about_pods.fields["coverage"] == "50%"
    assert (warning.message, warning.fields["nodes"]) == (
        "nodes without a fresh sample",
        "Mgone,Mmissing,Mnan",
    )


def test_history_warms_a_restart(url):
    world, _ = polled(url)
    assert world.demand(replica("web", "100m", "100Mi")) == pytest.approx(3500, rel=0.1)


def test_a_query_can_be_replaced(url):
    two_cores = 'label_replace(vector(2), "node", "Mmissing", "", "")'
    world, _ = polled(url, queries={"node-cpu": two_cores, "node-memory": two_cores})
    assert world.percent("Mmissing") == 25


def test_a_wrong_query_is_named(url, caplog):
    _, poller = polled(url, queries={"pod-memory": "sum("})
    assert poller.errors == 1
    assert "the pod-memory query failed" in caplog.records[0].fields["reason"]
    assert "parse error" in caplog.records[0].fields["reason"]


def test_a_snapshot_carries_the_history_and_a_window_answers_at_once(url, tmp_path):
    flag = f"--prometheus-url={url}"
    snapshot = run(tmp_path, CLUSTER, "snapshot", flag).stdout
    from_prometheus, from_file = (
        answer(tmp_path, CLUSTER, "report", flag),
        answer(tmp_path, snapshot, "report"),
    )
    assert from_file["after"]["cpu"] == pytest.approx(from_prometheus["after"]["cpu"], abs=0.5)
    (tmp_path / "web.json").write_text(json.dumps(deployment("web", 1, "100m", "100Mi")))
    plan = answer(tmp_path, snapshot, "plan", str(tmp_path / "web.json"), "--request-weight=0")
    (cpu,) = (each["used"]["cpu"] for each in plan["nodes"] if each["added"])
    # The workload's demand is 3.5 of a node's 8 cores, though its pod now uses one.
    assert cpu["after"] - cpu["before"] == pytest.approx(100 * 3.5 / 8, rel=0.1)
    (web,) = answer(tmp_path, CLUSTER, "report", flag, "--window=4h")["workloads"]
    assert web["cpu"]["used"] == pytest.approx(3250, rel=0.1)


def test_serve_reads_it(url, tmp_path):
    (tmp_path / "snapshot.json").write_text(json.dumps(CLUSTER))
    flags = [f"--snapshot={tmp_path}/snapshot.json", "--usage=prometheus", f"--prometheus-url={url}"]
    with PlimsollProcess([sys.executable, "-m", "extender", "serve", *flags], tmp_path) as plimsoll:
        plimsoll.wait_until_ready()
        assert plimsoll.metric("plimsoll_usage_source", source="prometheus") == 1
        assert plimsoll.metric("plimsoll_node_utilization_ratio", node="Mv6", resource="memory") == 0.75

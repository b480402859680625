"""The default queries in a real Prometheus, on the labels and timing of each common way to install it.

The series are loaded with their own times, so like cAdvisor's they never get a staleness marker.
"""

import time
from contextlib import contextmanager
from urllib.parse import parse_qsl

import pytest
import urllib3

from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.clients.metrics.promql import parse_selector
from tests.commands import answer
from tests.e2e.prometheus import GIB, line, node_exporter
from tests.servers import serving
from tests.world import pod, running, sized
from tools.prometheus import find_programs, prometheus

MIB = 2**20
HOUR = 3600
ALIASES = {"M1": "M1", "127.0.0.9": "M1"}
STACK = {"job": "kubelet", "metrics_path": "/metrics/cadvisor", "node": "M1", "instance": "127.0.0.9:10250"}
PLAIN = {"job": "kubernetes-nodes-cadvisor", "instance": "M1", "kubernetes_io_hostname": "M1"}
GKE = {"job": "gmp-kubelet-cadvisor", "node": "M1", "instance": "M1:cadvisor"}
STACK_EXPORTER = {
    "job": "node-exporter",
    "instance": "127.0.0.9:9100",
    "pod": "exporter",
    "container": "main",
}
PLAIN_EXPORTER = {"job": "kubernetes-service-endpoints", "instance": "127.0.0.9:9100", "node": "M1"}
ODD_NAME = 'a"} or up{b=\\'

# Seconds between scrapes, cAdvisor's labels, node-exporter's, and those of the kubelet's /metrics/resource.
INSTALLS = {
    "stack": (10, STACK, STACK_EXPORTER, None),
    "stack-with-resource": (10, STACK, STACK_EXPORTER, STACK | {"metrics_path": "/metrics/resource"}),
    "plain": (60, PLAIN | {"metrics_path": "/metrics/cadvisor"}, PLAIN_EXPORTER, None),
    "plain-with-resource": (60, PLAIN, PLAIN_EXPORTER, PLAIN | {"job": "kubernetes-nodes-resource"}),
    "gke": (30, GKE, None, None),
    "gke-kubelet-scraping": (30, GKE | {"job": "kubelet"}, None, None),
}


def cgroup(labels, every, cores, mib, began=-HOUR, ended=0, lag=0):
    """Times are seconds from now. A sample is `lag` older than the scrape that brought it."""
    for at in range(ended - lag, began, -every):
        yield at, line("container_cpu_usage_seconds_total", cores * (at - began), **labels)
        yield at, line("container_memory_working_set_bytes", mib * MIB, **labels)


def container(labels, pod_name, name, serial):
    return labels | {
        "namespace": "default",
        "pod": pod_name,
        "container": name,
        "id": serial and f"/{serial}",
    }


def install(cluster, every, cadvisor, exporter, resource):
    """The node uses 2 cores and 8Gi, and `web` uses 1.5 cores and 300Mi."""
    cadvisor = cadvisor | {"cluster": cluster}
    for serial, (name, cores, mib) in enumerate(
        [("app", 1, 200), ("proxy", 0.5, 100), ("POD", 0.1, 1), ("", 1.6, 301)], 1
    ):
        yield from cgroup(container(cadvisor, "web", name, str(serial)), every, cores, mib, lag=serial * 3)
        if resource and name in ("app", "proxy"):
            yield from cgroup(container(resource | {"cluster": cluster}, "web", name, ""), every, cores, mib)
    if not cluster.startswith("stack"):
        yield from cgroup(cadvisor | {"id": "/"}, every, 2, 8 * 1024)
        yield from cgroup(cadvisor | {"id": "/kubepods.slice"}, every, 1.6, 301)
    for at in range(-600, 1, every) if exporter else ():
        yield from ((at, text) for text in node_exporter(at + HOUR, 2, 8, cluster=cluster, **exporter))


def churn(cluster, every):
    """Each pod now uses 100m and 10Mi, and had a container of 2 cores and 200Mi a little while ago."""
    labels = STACK | {"cluster": cluster}
    for name, before in {"db-0": "db", "after-init": "init"}.items():
        yield from cgroup(container(labels, name, before, "old"), every, 2, 200, ended=-130)
        yield from cgroup(container(labels, name, "db", "new"), every, 0.1, 10, began=-125)
    yield from cgroup(container(labels, "restarted", "db", "old"), every, 2, 200, ended=-every - 10)
    yield from cgroup(container(labels, "restarted", "db", "new"), every, 0.1, 10, began=-every - 5)


@pytest.fixture(scope="module")
def now():
    return int(time.time())


@pytest.fixture(scope="module")
def frontend(require, tmp_path_factory, now):
    """Like Mimir's, it wants a tenant. It also fixes the time of queries, so that results are exact."""
    require(find_programs)
    samples = [sample for name, shape in INSTALLS.items() for sample in install(name, *shape)]
    samples += [*churn("churn-10", 10), *churn("churn-60", 60)]
    samples += cgroup(container(GKE | {"cluster": ODD_NAME}, "web", "app", "1"), 30, 7, 7000)
    history = [f"{text} {now + at}" for at, text in sorted(samples)]

    @contextmanager
    def at(seconds):
        def relay(call):
            if call.headers["X-Scope-OrgID"] != "shop":
                return call.reply(b"no org id", 401)
            fields = dict(parse_qsl(call.body.decode()), time=str(now + seconds))
            response = urllib3.request("GET", url + call.route, fields=fields)
            return call.reply(response.data, response.status)

        with serving(relay) as relay_url:
            yield relay_url

    with prometheus(tmp_path_factory.mktemp("prometheus"), [], history) as url:
        yield at


def source(url, selector):
    settings = PrometheusSettings(url, headers=[("X-Scope-OrgID", "shop")], selector=parse_selector(selector))
    return Prometheus(settings, lambda: ALIASES)


def use(readings):
    return {key: amounts for key, amounts, _ in readings}


@pytest.mark.parametrize("cluster", INSTALLS)
@pytest.mark.parametrize("window", [0, 300])
def test_each_install_is_read_at_any_moment_between_scrapes(frontend, now, cluster, window):
    every = INSTALLS[cluster][0]
    for seconds in (0, every // 2, every - 1):
        with frontend(seconds) as url:
            samples = source(url, f'cluster="{cluster}"').mean(window, 0)
        # `rate` does not extrapolate all the way over cAdvisor's lag.
        assert use(samples.pods) == {"default/web": (pytest.approx(1500, rel=0.12), 300 * MIB)}
        assert use(samples.nodes) == {"M1": pytest.approx((2000, 8 * GIB))}
        assert all(now - 10 <= at <= now for at in [*samples.nodes.at, *samples.pods.at])


@pytest.mark.parametrize("every", [10, 60])
def test_a_dead_container_counts_neither_now_nor_in_a_window_nor_in_history(frontend, every):
    expected = dict.fromkeys(
        ["default/db-0", "default/after-init", "default/restarted"], pytest.approx((100, 10 * MIB), rel=0.1)
    )
    with frontend(0) as url:
        churned = source(url, f'cluster="churn-{every}"')
        for readings in (churned.poll().pods, churned.mean(300, 0).pods, *churned.history()):
            assert use(readings) == expected


@pytest.mark.parametrize(
    "selector",
    ['cluster="a\\"} or up{b=\\\\"', f"{{cluster=`{ODD_NAME}`}}", "cluster =~ 'a.*', job != \"x,y\","],
)
def test_a_selector_keeps_like_named_pods_apart_and_its_text_stays_text(frontend, selector):
    with frontend(0) as url:
        assert use(source(url, selector).poll().pods) == {"default/web": pytest.approx((7000, 7000 * MIB))}


def test_report_takes_the_flags_as_the_chart_writes_them(frontend, now, tmp_path):
    db = running(pod("1", "200Mi"), "M1", now - 125)
    db["metadata"]["name"] = "db-0"
    with frontend(0) as url:
        flags = ["--prometheus-header=X-Scope-OrgID: shop", '--prometheus-selector=cluster="churn-60"']
        report = answer(tmp_path, [sized("M1"), db], "report", f"--prometheus-url={url}", *flags)
    assert (report["podCoverage"], report["workloads"][0]["memory"]["used"]) == (100, 10 * MIB)

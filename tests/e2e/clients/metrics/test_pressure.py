"""Pressure, from a real node-exporter through a real Prometheus.

Each exporter reads a /proc of its own, since a test cannot make this machine stall on demand.
"""

import shutil
from contextlib import ExitStack

import pytest

from extender.clients.metrics.poller import Poller
from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusSettings
from extender.commands.demo.sandbox.process import Process, free_port, wait_until
from extender.commands.demo.sandbox.programs import UnavailableError
from tests.e2e.prometheus import job, query
from tests.world import World, filler, pod, sized
from tools.prometheus import find_programs, prometheus

# The seconds for which each node's tasks wait, for CPU, disk and memory. Mdisk waits a little for memory too.
WAITS = {"Mdisk": (0, 90, 15), "Mmemory": (0, 15, 90), "Mcpu": (200, 0, 0)}


def find_exporter():
    if not (found := shutil.which("prometheus-node-exporter")):
        raise UnavailableError("node-exporter is missing: install the package prometheus-node-exporter")
    return found


def write_pressure(proc, waits):
    (proc / "pressure").mkdir(parents=True, exist_ok=True)
    for resource, seconds in zip(("cpu", "io", "memory"), waits, strict=True):
        averages = "avg10=0.00 avg60=0.00 avg300=0.00"
        (proc / "next").write_text(f"some {averages} total={seconds * 10**6}\nfull {averages} total=0\n")
        (proc / "next").replace(proc / "pressure" / resource)


@pytest.fixture(scope="module")
def url(require, tmp_path_factory):
    require(find_programs)
    exporter, folder, jobs = require(find_exporter), tmp_path_factory.mktemp("pressure"), []
    with ExitStack() as stack:
        for name in WAITS:
            write_pressure(folder / name, (0, 0, 0))
            address = f"127.0.0.1:{free_port()}"
            flags = ["--collector.disable-defaults", "--collector.pressure", f"--path.procfs={folder / name}"]
            stack.enter_context(Process(name, [exporter, *flags, f"--web.listen-address={address}"], folder))
            jobs.append(job(name, f"http://{address}", node=name))
        running = stack.enter_context(prometheus(folder, jobs))
        scraped = "count_over_time(node_pressure_io_waiting_seconds_total[5m]) >= 3"
        wait_until("three scrapes of each", lambda: len(query(running, scraped)) == len(WAITS))
        for name, waits in WAITS.items():
            write_pressure(folder / name, waits)
        waited = '{__name__=~"node_pressure_.*_waiting_seconds_total"} > 0'
        wait_until("a scrape of the waits", lambda: len(query(running, waited)) == 5)
        yield running


def polled(url, **settings):
    """Mquiet has no exporter, and is fuller than the others."""
    world = World(*map(sized, [*WAITS, "Mquiet"]), filler("Mquiet", 10))
    Poller(Prometheus(PrometheusSettings(url, **settings), world.cache.node_aliases), world.cache).step()
    return world, {node["name"]: node["pressure"] for node in world.http.get("/top").json["nodes"]}


def test_the_larger_of_disk_and_memory_pressure_steers_pods_and_cpu_pressure_does_not(url, caplog):
    world, pressure = polled(url)
    # 90 s in 5 minutes is 30%, and `rate` extrapolates a young series by up to half again.
    assert [30 <= pressure[name] <= 46 for name in ("Mdisk", "Mmemory")] == [True, True]
    assert (pressure["Mcpu"], pressure["Mquiet"]) == (0, None)
    assert world.order(pod("100m"))[:2] == ["Mcpu", "Mquiet"]
    assert "pressure" not in caplog.text


def test_a_query_of_the_users_scores_another_signal(url):
    _, pressure = polled(url, pressure_query="node_pressure_cpu_waiting_seconds_total / 400")
    assert pressure == {"Mcpu": 50, "Mdisk": 0, "Mmemory": 0, "Mquiet": None}


def test_a_query_that_fails_is_logged_once_and_fails_no_poll(url, caplog):
    world = World(sized("Mdisk"))
    source = Prometheus(PrometheusSettings(url, pressure_query="rate("), world.cache.node_aliases)
    poller = Poller(source, world.cache)
    poller.step()
    poller.step()
    assert (poller.errors, caplog.text.count("cannot read pressure")) == (0, 1)

"""The history from a real Prometheus that scrapes every 30 s, with node-exporter and its recording rule."""

import threading
import time
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from extender.clients.metrics.prometheus_api import (
    MAX_QUERY_BYTES,
    PrometheusApi,
    PrometheusSettings,
    QueryLimitError,
)
from extender.snapshot.header import StoredHistory
from extender.snapshot.history import cpu_rates, steps
from extender.snapshot.history.container_reader import read_containers
from extender.snapshot.history.prometheus_reader import HistoryReader
from tests.commands import service
from tests.e2e.prometheus import GIB, line
from tests.world import sized, snapshot_of
from tools.prometheus import find_programs, prometheus

SECONDS, END = 4 * 3600, 1_800_000_000
ROLLED, RESTARTED, OUTAGE, SCRAPED_TWICE = 6030, 9060, range(11_100, 11_700), range(3600, 5400)
NODES = {"M1": 1, "M2": 2, "M3": 3}
POD = service("web", "M1")[0]
POD["metadata"]["name"] = "web-7d9f5c6b48-x7k2p"
LISTED = replace(snapshot_of([*map(sized, NODES), POD]), at=END + 10)
APP, SIDECAR = (("default/Deployment/web", name) for name in ("app", "sidecar"))
CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
RULE = "instance:node_cpu:rate:sum"


def of_pods(second):
    """`app` uses 1 core, and 3 in the first 3 minutes of its second pod. `sidecar` uses a tenth of a core."""
    pod = POD["metadata"]["name"] if second >= ROLLED else "web-58c4d7f9bb-b4n8q"
    labels = {"namespace": "default", "pod": pod, "node": "M1", "instance": "M1:10250"}
    age = second - ROLLED if second >= ROLLED else second + 10**5
    for job in ("kubelet", "again"):
        yield line(CPU, age + 2 * min(age, 180), container="app", job=job, **labels)
        yield line(MEMORY, 2 * GIB if second == 7500 else GIB, container="app", job=job, **labels)
    run, age = ("2", second - RESTARTED) if second >= RESTARTED else ("1", age)
    yield line(CPU, age / 10, container="sidecar", id=run, **labels)
    yield line(MEMORY, GIB, container="sidecar", id=run, **labels)
    status = {"namespace": "default", "pod": pod, "container": "sidecar"}
    yield line(
        "kube_pod_container_status_restarts_total", 0, source="restarts", **status | {"container": "app"}
    )
    if second >= RESTARTED:
        metric = "kube_pod_init_container_status_last_terminated_reason"
        yield line(metric, 1, reason="OOMKilled", source="reasons", **status)


def of_nodes(second):
    """M2's exporter is scraped twice for a while, and M3's rule begins late. One rule also counts steal."""
    for node, cores in NODES.items():
        instance = {"instance": f"{node}:9100"}
        jobs = ["one", "two"] if node == "M2" and second in SCRAPED_TWICE else ["one"]
        for job in jobs:
            yield line("node_cpu_seconds_total", cores * (second + 10**5), mode="user", job=job, **instance)
            yield line("node_memory_MemTotal_bytes", 32 * GIB, job=job, **instance)
            yield line("node_memory_MemAvailable_bytes", 24 * GIB, job=job, **instance)
        if node != "M3" or second > SECONDS / 2:
            yield line(RULE, cores * len(jobs), rule="right", **instance)
            yield line(RULE, cores * len(jobs) + 0.5, rule="wrong", **instance)


def of_another_cluster(second):
    """It has no cluster label, too many nodes to name in a query, and a pod of the same name."""
    for number in range(300 if second == SECONDS else 1):
        labels = {"namespace": "default", "pod": POD["metadata"]["name"], "container": "app"}
        yield line(MEMORY, 9 * GIB, node=f"{'other' * 8}-{number}", foreign="yes", **labels)


@pytest.fixture(scope="module")
def url(require, tmp_path_factory):
    require(find_programs)
    history = [
        f"{text} {END - SECONDS + second}"
        for second in range(-900, SECONDS + 1, 30)
        if second not in OUTAGE
        for series in (of_pods, of_nodes, of_another_cluster)
        for text in series(second)
    ]
    with prometheus(tmp_path_factory.mktemp("prometheus"), [], history) as url:
        yield url


@pytest.fixture(autouse=True)
def steps_of_half_an_hour(monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 8)


@pytest.fixture
def asked(monkeypatch):
    """Fills with each query's purpose, text, times, and how many were running when it was sent."""
    queries, running = [], set()

    def recording(method):
        def query(api, purpose, text, *times):
            running.add(threading.get_ident())
            queries.append((purpose, text, times, len(running)))
            try:
                time.sleep(0.001)
                return method(api, purpose, text, *times)
            finally:
                running.remove(threading.get_ident())

        return query

    for name in ("instant_query", "range_query"):
        monkeypatch.setattr(PrometheusApi, name, recording(getattr(PrometheusApi, name)))
    return queries


def read(url, *hidden):
    """With no matchers to hide series, other clusters are looked for."""
    selector = ",".join(['foreign=""', *hidden]) if hidden else ""
    reader = HistoryReader(PrometheusSettings(url, selector=selector), LISTED, SECONDS)
    history = reader.read()
    return replace(history, containers=read_containers(reader, history))


def cpu_and_memory(use):
    return use.cpu_percentile(95), use.peak_memory


def test_one_reading_of_rates_gives_pods_and_containers_their_cpu(url, asked):
    history = read(url)
    assert history.pods.tolist() == [[1] * 8]
    # The fourth step has the new pod's start.
    assert history.use[0, 0] == pytest.approx([1.1, 1.1, 1.1, 1.3, 1.1, 1.1, 1.1, 1.1], rel=0.04)
    use = history.containers.summarize()
    assert (*cpu_and_memory(use[APP]), use[APP].start_up_cpu) == pytest.approx((1000, 2 * GIB, 3000))
    assert cpu_and_memory(use[SIDECAR]) == pytest.approx((100, GIB), rel=0.1)
    (of_cpu,) = [text for purpose, text, *_ in asked if purpose in ("pod-cpu", "container-cpu")]
    assert "irate" not in of_cpu


@pytest.mark.parametrize("most_rates", [cpu_rates.MAX_RATES, 1], ids=["every rate", "every seventh"])
def test_queries_are_short_aligned_in_the_past_and_few_at_once(url, asked, monkeypatch, most_rates):
    monkeypatch.setattr(cpu_rates, "MAX_RATES", most_rates)
    monkeypatch.setattr(steps, "MAX_STEPS", 16)
    assert cpu_and_memory(read(url).containers.summarize()[APP]) == pytest.approx((1000, 2 * GIB))
    ranges = [times for _, _, times, _ in asked if len(times) == 3]
    assert ranges
    assert all(start % step == end % step == 0 and start < end <= LISTED.at for start, end, step in ranges)
    assert max(len(text) for _, text, *_ in asked) < MAX_QUERY_BYTES
    assert max(running for *_, running in asked) <= 3


def test_rates_that_are_not_at_multiples_of_their_step_are_read_at_their_own_times(url):
    reader = HistoryReader(PrometheusSettings(url), LISTED, SECONDS)
    (pods,) = reader.queries.pod_subsets

    def rates_of_app(first, step):
        found = reader.cpu_rates.at_steps(pods, steps.Steps.between(first, END, step))
        of_app = (rates for rates in found if rates.container == "app")
        return {time: rate for rates in of_app for time, rate in zip(rates.times, rates.values, strict=True)}

    first = END - SECONDS + 6300
    every, some = rates_of_app(first, 300), rates_of_app(first, 2700)
    assert some == {time: every[time] for time in (first, first + 2700, first + 5400, END) if time in every}
    assert some[first] > 2000


@pytest.mark.parametrize(
    ("hidden", "counted"),
    [('rule!="wrong"', "M2:9100|M3:9100"), ('rule!="right"', "M1:9100|M2:9100|M3:9100")],
    ids=["the usual rule", "a rule that means something else"],
)
def test_a_node_is_read_from_the_rule_only_where_that_is_complete_and_right(url, asked, hidden, counted):
    nodes = read(url, hidden).nodes
    assert nodes.is_known.all()
    reserved = LISTED.nodes[0].reserved.get("cpu", 0) / 1000
    assert nodes.use[0] + reserved == pytest.approx(np.tile([[1], [2], [3]], 8), rel=0.02)
    (of_counters,) = [text for _, text, times, _ in asked if "node_cpu_seconds" in text and len(times) == 3]
    assert f'instance=~"{counted}"' in of_counters


@pytest.mark.parametrize(
    ("hidden", "is_killed", "lacks_source"),
    [('source!="restarts"', True, False), ('source!="reasons"', False, False), ('source=""', False, True)],
    ids=["a native sidecar was killed", "nothing has restarted", "nothing is scraped"],
)
def test_a_snapshot_has_the_oom_kills_or_that_none_could_be_seen(url, hidden, is_killed, lacks_source):
    stored = msgspec.json.encode(StoredHistory.of(read(url, hidden)))
    containers = msgspec.json.decode(stored, type=StoredHistory).read().containers
    killed = {key: use.was_oom_killed for key, use in containers.summarize().items()}
    assert (killed, containers.lacks_oom_source) == ({APP: False, SIDECAR: is_killed}, lacks_source)


def test_a_query_that_hits_a_limit_is_split_by_pods_by_nodes_and_by_time(url, monkeypatch):
    def limited(method):
        def query(api, purpose, text, *times):
            has_all_pods = "container!=" in text and "pod=~" not in text
            has_several_nodes = "9100|" in text
            if has_all_pods or has_several_nodes or (purpose == "container-memory" and "[1800s]" in text):
                raise QueryLimitError("too many samples")
            return method(api, purpose, text, *times)

        return query

    whole = read(url)
    for name in ("instant_query", "range_query"):
        monkeypatch.setattr(PrometheusApi, name, limited(getattr(PrometheusApi, name)))
    assert StoredHistory.of(read(url)) == StoredHistory.of(whole)

"""Every panel's query, against a real Prometheus that scrapes real Plimsolls under a real kube-scheduler."""

import itertools
import json
import math
import re
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import node_metrics, publish, serve_metrics_api
from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port, wait_until
from extender.model.node import HOSTNAME
from extender.scheduler.strategy import Strategy
from extender.server.scheduler_config import extender_entry
from tests.e2e.checks import deploy
from tests.e2e.prometheus import job, query
from tests.servers import serving
from tests.world import ROOT, World, pod, replica, running
from tools.dashboard import PATH
from tools.prometheus import find_programs, prometheus
from tools.testbed import floor_deployment

PANELS = json.loads(PATH.read_text())["panels"]
QUERIES = {
    (panel["title"], target["legendFormat"]): target["expr"]
    for panel in PANELS
    for target in panel.get("targets", ())
}


@pytest.fixture(scope="module")
def scraped(require, programs, tmp_path_factory):
    """Job `deciding` has an active replica and a standby. Job `observing` has one in observe mode."""
    require(find_programs)
    with control_plane(programs) as plane, ExitStack() as stack:
        cluster = plane.cluster
        plane.start_controllers()
        cluster.create(node("big", 48, "512Gi"), node("small", 16, "64Gi"))
        serve_metrics_api(cluster)
        publish(
            cluster,
            *(node_metrics(name, {"cpu": "0", "memory": "0"}, time.time()) for name in ("big", "small")),
        )
        active = plane.start_plimsoll(["--scheduler-version=v1.34.0"])
        standby = plane.start_plimsoll(["--scheduler-lease=default/not-ours"])
        observer = plane.start_plimsoll(["--mode=observe"])
        cluster.create(floor_deployment(0, nodeSelector={HOSTNAME: "small"}))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            "--watch",
            "--hot-for=0",
            "--ceiling=10%",
            "--floor=unlabelled=default/floor:5",
            "--floor-target=10%",
            "--poll-interval=500ms",
            f"--metrics-listen={address}",
        ]
        command = [sys.executable, "-m", "extender", "rebalance", f"--kubeconfig={plane.kubeconfig}", *flags]
        watcher = stack.enter_context(PlimsollProcess(command, plane.folder, address))
        watcher.wait_until_ready()
        jobs = [job("active", active.url, job="deciding"), job("standby", standby.url, job="deciding")]
        # Pressure needs Prometheus as the source of usage, which those three do not have.
        # Nor do they have a pool that shrinks, where a pod with no controller keeps a node,
        # or a workload that is over its request.
        nodes = node("big", 48, "512Gi"), node("small", 16, "64Gi")
        pressed = World(*nodes, pod("1", on="big"), pod("1", on="small"), strategy=Strategy.SHRINK)
        pressed.add(outgrown := running(replica("web", "100m"), "big"))
        pressed.cache.record(replace(pressed.samples([(outgrown, "300m", "1Gi")]), pressure={"big": 0.3}))
        exported = pressed.http.get("/metrics").data
        jobs.append(job("pressed", stack.enter_context(serving(lambda call: call.reply(exported)))))
        url = stack.enter_context(
            prometheus(
                tmp_path_factory.mktemp("prometheus"),
                [*jobs, job("observing", observer.url), job("cooling", watcher.url)],
            )
        )
        wait_until("a scrape of each", lambda: len(query(url, "up == 1")) == 5)

        with plane.start_scheduler(extender_entry(observer.url)):
            assert deploy(cluster, deployment("observed", 10, 1, "2Gi")) == {"big": 5, "small": 5}
        with plane.start_scheduler(extender_entry(active.url)):
            deploy(cluster, deployment("decided", 4, 1, "2Gi"))
        # A node waits for relief only if its own sample is over the ceiling.
        publish(cluster, node_metrics("small", {"cpu": "8", "memory": "16Gi"}, time.time()))
        # Each target is scraped at its own moment in the interval.
        for scraped_when in [
            'plimsoll_holds_ended_total{outcome="landed"} == 4',
            "sum(plimsoll_observed_pods_total) == 10",
            "plimsoll_rebalance_pods_left",
        ]:
            wait_until(scraped_when, partial(query, url, scraped_when))
        yield url, active, observer, watcher, exported.decode()


def values(url, expression, job_name):
    for variable, value in {
        "$job": job_name,
        "$namespace": ".*",
        "$pool": "unlabelled",
        "$__rate_interval": "5m",
        "$__range": "1h",
    }.items():
        expression = expression.replace(variable, value)
    return [float(series["value"][1]) for series in query(url, expression)]


@pytest.mark.parametrize(("title", "legend"), QUERIES)
def test_every_query_has_data(scraped, title, legend):
    job_name = "observing" if title.startswith("Observe") else "deciding"
    if title in ("Pressure", "Workloads over their requests") or "scale-down" in title:
        job_name = "pressed"
    found = values(scraped[0], QUERIES[title, legend], job_name)
    assert found
    assert all(map(math.isfinite, found))


def test_only_the_active_replica_is_counted(scraped):
    assert values(scraped[0], QUERIES["Active replicas", "Active replicas"], "deciding") == [1]
    assert values(scraped[0], re.sub(r"^max", "count", QUERIES["CPU by node", "hottest"]), "deciding") == [2]
    unfiltered = {
        title
        for (title, _), expression in QUERIES.items()
        if "and on (job, instance)" not in expression
        and not re.search("plimsoll_(rebalance|floor)", expression)
    }
    assert unfiltered == {"Active replicas", "Longest wait for an attempt"}


def test_observe_left_placement_to_kube_scheduler_and_saw_that_it_could_do_better(scraped):
    observer = scraped[2]
    assert observer.metric("plimsoll_decisions_total", outcome="observed") == 10
    assert observer.metric("plimsoll_observed_pods_total") == 10
    assert observer.metric("plimsoll_observed_points_total", choice="cooler") > 10


def test_the_metrics_reference_has_the_right_labels(scraped):
    rows = re.findall(r"^\| `(plimsoll_\w+)([^`]*)` \|", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    exported = {}
    texts = (
        urllib3.request("GET", f"{server.url}/metrics").data.decode() for server in (scraped[1], scraped[3])
    )
    for family in itertools.chain(*map(text_string_to_metric_families, [*texts, scraped[4]])):
        if family.name.startswith("plimsoll_") and family.samples:
            name = family.name + ("_total" if family.type == "counter" else "")
            exported[name] = set(family.samples[0].labels) - {"le"}
    # No node is in trouble here. The tests of stuck nodes read this one by its labels.
    exported["plimsoll_node_in_trouble"] = {"node", "reason"}
    assert exported == {name: set(re.findall(r"\w+", labels)) for name, labels in rows}


def test_the_rows_ask_their_questions_in_order_and_no_panels_overlap():
    assert [panel["title"] for panel in PANELS if panel["type"] == "row"] == [
        "Is it working?",
        "Is the cluster more level?",
        "How are the pools?",
        "Which nodes are hot?",
        "Which workloads have outgrown their requests?",
        "Are hot nodes being rebalanced?",
        "Are decisions fast?",
        "Is usage fresh?",
    ]
    boxes = [panel["gridPos"] for panel in PANELS]
    cells = [
        c
        for b in boxes
        for c in itertools.product(range(b["x"], b["x"] + b["w"]), range(b["y"], b["y"] + b["h"]))
    ]
    assert len(cells) == len(set(cells)) == 24 * (max(y for _, y in cells) + 1)

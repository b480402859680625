"""The same history gives the same advice on every store.

Prometheus and VictoriaMetrics are real. Thanos and Google's service are a proxy in front of Prometheus.
"""

import json
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from random import Random

import numpy as np
import pytest
import urllib3

from extender import logs
from extender.clients.metrics import prometheus_api
from extender.commands.demo.sandbox.objects import node
from tests.commands import run
from tests.e2e.stores import google, in_front_of, in_part, thanos, unchanged
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import MIB
from tools.prometheus import (
    Cgroup,
    Gauge,
    backfill,
    find_programs,
    find_victoria_metrics,
    prometheus,
    victoria_metrics,
)

# A moment that is a multiple of no step.
NOW = 1_750_000_037
SCRAPE_SECONDS, SCRAPES = 60, 4 * 1440 + 60
ROLLED, LATE = 2000, SCRAPES - 60
CPU_TOLERANCE = 0.03
APPS = "steady", "peaks-late", "killed-late", "java", "meshed"
# Their pods' names come to more than the 16 KB that VictoriaMetrics allows a query.
NEW_APPS = [f"checkout-recommendation-service-of-tenant-{number:03}" for number in range(130)]
THANOS_WARNING = {"warnings": ["receive series from Addr: 10.0.0.7:10901: rpc error: code = Unavailable"]}


def pod_name(app, is_old=False):
    """It ends in random characters, from those that Kubernetes uses."""
    prefix = f"{app}-58c4d7f9bb-" if is_old else f"{app}-7d9f5c6b48-"
    return prefix + "".join(Random(prefix).choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def cluster():
    pods = {app: default_scheduled(app, "m1", cpu=2)[0] for app in APPS}
    # One spike raises no request, but it does limit a cut.
    pods["peaks-late"] = default_scheduled("peaks-late", "m1", cpu=2, memory="8Gi")[0]
    pods |= {app: default_scheduled(app, "m2", cpu="100m", memory="100Mi")[0] for app in NEW_APPS}
    for app, pod in pods.items():
        pod["metadata"]["name"] = pod_name(app)
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}}
    pods["meshed"]["spec"]["initContainers"] = [
        {"name": "sidecar", "restartPolicy": "Always", "resources": resources}
    ]
    return [node("m1", 16, "64Gi"), node("m2", 16, "64Gi"), *pods.values()]


def labels_of(pod, container="app", **more):
    return {"namespace": "default", "pod": pod, "container": container, **more}


def cgroups():
    """Each container has 300Mi, and a noisy daily wave of CPU around 200m."""
    random = np.random.default_rng(0)
    wave = 200 + 100 * np.sin(2 * np.pi * np.arange(SCRAPES) / 1440)
    for app, container in [*((app, "app") for app in APPS), ("meshed", "sidecar")]:
        use = np.array([wave * random.lognormal(0, 0.2, SCRAPES), np.full(SCRAPES, 300 * MIB)])
        if app == "peaks-late":
            use[1, LATE] = 3000 * MIB
        if app == "java":
            use[0, ROLLED : ROLLED + 4] = 4000
        yield Cgroup(labels_of(pod_name(app, is_old=True), container, node="m1"), 0, use[:, :ROLLED])
        yield Cgroup(labels_of(pod_name(app), container, node="m1"), ROLLED, use[:, ROLLED:])
    for app in NEW_APPS:
        use = np.tile([[50.0], [50 * MIB]], 90)
        use[0, :4] = 80
        yield Cgroup(labels_of(pod_name(app), node="m2"), SCRAPES - 90, use)
    for name in "m1", "m2":
        yield Cgroup({"id": "/", "node": name}, 0, np.array([8 * wave, np.full(SCRAPES, 4096 * MIB)]))


def oom_kills():
    for kind, app, container in ("container", "killed-late", "app"), ("init_container", "meshed", "sidecar"):
        labels = labels_of(pod_name(app), container, reason="OOMKilled")
        yield Gauge(f"kube_pod_{kind}_status_last_terminated_reason", labels, range(LATE, LATE + 5), 1)


@pytest.fixture(scope="module")
def stores(require, tmp_path_factory):
    """The URLs of real stores that hold the same samples. The small ones allow a query few samples."""
    require(find_programs)
    require(find_victoria_metrics)
    folder, small = tmp_path_factory.mktemp("prometheus"), tmp_path_factory.mktemp("small")
    start = NOW - 10 - (SCRAPES - 1) * SCRAPE_SECONDS
    backfill(folder, list(cgroups()), start, SCRAPES, gauges=list(oom_kills()), scrape_seconds=SCRAPE_SECONDS)
    shutil.copytree(folder / "data", small / "data")
    with ExitStack() as stack:
        url = stack.enter_context(prometheus(folder, []))
        everything = {"query": '{__name__!=""}[5d]', "time": NOW}
        series = urllib3.request("GET", f"{url}/api/v1/query", fields=everything, timeout=60).json()
        others = {
            "small Prometheus": prometheus(small, [], extra_flags=["--query.max-samples=1200"]),
            "VictoriaMetrics": victoria_metrics(tmp_path_factory.mktemp("vm"), series["data"]["result"]),
            "small VictoriaMetrics": victoria_metrics(
                tmp_path_factory.mktemp("vm"), series["data"]["result"], ["-search.maxSamplesPerQuery=20000"]
            ),
        }
        yield {"Prometheus": url} | {name: stack.enter_context(store) for name, store in others.items()}


@pytest.fixture(scope="module")
def run_with(stores, tmp_path_factory):
    """Runs a command at NOW, and gives its result and the queries that it sent."""

    def run_on(store, behave=unchanged, command=("rightsize", "--all")):
        with pytest.MonkeyPatch.context() as patch, in_front_of(stores[store], NOW, behave) as (url, calls):
            # The fixture that keeps pytest's logging does not cover the fixtures of a module.
            patch.setattr(logs, "configure", lambda *_: None)
            patch.setattr(time, "time", lambda: NOW)
            patch.setattr(prometheus_api, "PARTIAL_RETRY_SECONDS", (0, 0))
            flags = f"--prometheus-url={url}", "--history=4d", "-o", "json"
            return run(tmp_path_factory.mktemp("run"), cluster(), *command, *flags), calls

    return run_on


def advice_in(result):
    """The new requests by resource, and then by workload and container."""
    assert result.exit_code == 0, result.output
    changes = json.loads(result.stdout)["changes"]
    return {
        resource: {
            (change["workload"].split("/")[2], change["container"]): change[resource]["to"]
            for change in changes
            if resource in change
        }
        for resource in ("cpu", "memory")
    }


@pytest.fixture(scope="module")
def expected(run_with):
    return advice_in(run_with("Prometheus")[0])


def test_the_advice_has_the_newest_peak_and_cuts_no_memory_after_an_oom_kill(expected):
    assert expected["memory"] == {
        ("steady", "app"): 345 * MIB,
        ("java", "app"): 345 * MIB,
        ("meshed", "app"): 345 * MIB,
        ("peaks-late", "app"): 3450 * MIB,
    }
    assert len(expected["cpu"]) == 6
    assert expected["cpu"]["java", "app"] == 1000
    assert 360 < expected["cpu"]["steady", "app"] < 400


@pytest.mark.parametrize("behave", [thanos, google])
def test_thanos_and_google_give_the_same_advice(run_with, expected, behave):
    result, calls = run_with("Prometheus", behave)
    assert advice_in(result) == expected
    assert {status for _, status in calls} == {200}
    assert max(len(fields["query"]) for fields, _ in calls) <= prometheus_api.MAX_QUERY_BYTES


def test_a_prometheus_with_a_low_limit_gives_the_same_advice(run_with, expected):
    result, calls = run_with("small Prometheus", thanos)
    assert advice_in(result) == expected
    assert {status for _, status in calls} == {200, 422}


@pytest.mark.parametrize(("store", "refuses"), [("VictoriaMetrics", False), ("small VictoriaMetrics", True)])
def test_victoria_metrics_gives_the_same_memory_and_nearly_the_same_cpu(run_with, expected, store, refuses):
    result, calls = run_with(store)
    advice = advice_in(result)
    assert advice["memory"] == expected["memory"]
    assert advice["cpu"] == pytest.approx(expected["cpu"], rel=CPU_TOLERANCE)
    assert any(status != 200 for _, status in calls) == refuses


def test_victoria_metrics_gives_nearly_the_same_report(run_with):
    def figures(store):
        report = json.loads(run_with(store, command=["report"])[0].stdout)
        return {
            "peak": report["peak"]["before"],
            "replayed peak": report["peak"]["replayed"],
            "covered hours": report["period"]["coveredHours"],
            "nodes with a fresh sample": report["sampledNodes"],
            "pods with a fresh sample": report["podCoverage"],
        }

    expected = figures("Prometheus")
    assert list(expected.values())[2:] == [96, 2, 100]
    assert figures("VictoriaMetrics") == pytest.approx(expected, rel=CPU_TOLERANCE)


def test_it_says_when_no_source_of_oom_kills_is_scraped(run_with):
    def without_kube_state_metrics(fields, ask):
        return ask(fields | {"query": fields["query"].replace("kube_pod_", "absent_")})

    result, _ = run_with("VictoriaMetrics", without_kube_state_metrics)
    assert json.loads(result.stdout)["lacksOomSource"] is True


def test_a_partial_answer_is_asked_for_again(run_with, expected):
    attempts = Counter()

    def is_first_attempt(fields):
        attempts[str(fields)] += 1
        return attempts[str(fields)] == 1

    assert advice_in(run_with("Prometheus", in_part(THANOS_WARNING, is_first_attempt))[0]) == expected


@pytest.mark.parametrize(
    ("mark", "cause"), [(THANOS_WARNING, "code = Unavailable"), ({"isPartial": True}, "isPartial")]
)
def test_no_advice_is_built_on_an_answer_that_stays_partial(run_with, mark, cause):
    result, _ = run_with("Prometheus", in_part(mark, lambda fields: "OOMKilled" in fields["query"]))
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


def test_a_store_that_refuses_all_history_is_soon_left_alone(run_with):
    def refuse(fields, ask):
        if fields.keys() == {"query"}:
            return ask(fields)
        return 422, {
            "error": f"executing {json.dumps(fields['query'])}: the query hit the max number of chunks"
        }

    result, calls = run_with("Prometheus", refuse)
    assert (result.exit_code, "max number of chunks" in result.stderr) == (1, True)
    assert len(result.stderr) < 300
    assert sum(status != 200 for _, status in calls) <= prometheus_api.MAX_REFUSALS + 8

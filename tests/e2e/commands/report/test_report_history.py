"""`--history`, against a real Prometheus that has three days in cAdvisor's shape."""

import json
import time
from urllib.parse import parse_qsl

import msgspec
import numpy as np
import pytest
import urllib3

from extender.snapshot.header import SnapshotHeader
from extender.snapshot.history import prometheus_reader, steps, subsets
from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.servers import serving
from tests.world import sized
from tools.prometheus import SCRAPE_SECONDS, Cgroup, backfill, find_programs, prometheus

SCRAPES = 3 * 288
# Prometheus was down for six hours of the first day.
OUTAGE = range(100, 172)
CLUSTER = [sized("M1"), sized("M2"), *default_scheduled("web", *["M1"] * 4)]
for _number, _pod in enumerate(CLUSTER[2:]):
    _pod["metadata"]["name"] = f"web-a1-new{_number}"


def cgroups():
    """A pod of `web` uses 2 cores for half of each day, and 1 otherwise. It has rolled, and scaled."""
    web = np.array([np.where(np.arange(SCRAPES) % 288 < 144, 2000, 1000), np.full(SCRAPES, 2**30)])

    def container(name, node, first, last, **more):
        labels = {"namespace": "default", "pod": name, "container": "app", "node": node, "id": name} | more
        return Cgroup(labels, first, web[:, first:last])

    for number in range(4):
        yield container(f"web-z9-old{number}", "M1", 0, 720)
        yield container(f"web-a1-new{number}", "M1", 720, SCRAPES)
        yield container(f"web-a1-new{number}", "M1", 720, SCRAPES, container="", id="pod")
    yield from (container(f"web-z9-more{number}", "M2", 200, 260) for number in range(2))
    yield container("web-gone-b2-xxxxx", "M2", 0, 400)


@pytest.fixture(scope="module", params=[0, 750, 1500], ids="rolled {} s into a step".format)
def served(request, require, tmp_path_factory):
    """Gives the flag for Prometheus, and a list that fills with the range queries that it is asked."""
    require(find_programs)
    folder, asked = tmp_path_factory.mktemp("prometheus"), []
    # Steps begin on the hour, so this puts every sample at the same place in its step, whatever the time.
    end = (int(time.time()) // 3600 - 1) * 3600 + request.param
    backfill(folder, list(cgroups()), end - SCRAPES * SCRAPE_SECONDS, SCRAPES, OUTAGE)

    def relay(call):
        fields = dict(parse_qsl(call.body.decode()))
        asked.extend([fields] if "step" in fields else [])
        response = urllib3.request("GET", url + call.route, fields=fields)
        return call.reply(response.data, response.status)

    with prometheus(folder, []) as url, serving(relay) as front:
        yield f"--prometheus-url={front}", asked


def test_the_hot_hours_of_pods_that_have_since_rolled_are_counted(tmp_path, served):
    report = answer(tmp_path, CLUSTER, "report", served[0], "--history=7d")
    (pool,), period = report["byPool"], report["period"]
    assert (period["askedHours"], period["coveredHours"]) == (168, pytest.approx(72 - 6, abs=1))
    assert period["unmatched"] == pytest.approx(10, abs=2)
    # The judged 33 hours have all of one busy half-day, and none of the one before.
    assert pool["hotNodeHours"] == pytest.approx({"before": 12, "after": 0, "replayed": 12}, abs=1)
    assert pool["peak"] == pytest.approx({"before": 100, "after": 50, "replayed": 100}, abs=1)
    assert "only 2.8 days of the 7 days" in " ".join(
        run(tmp_path, CLUSTER, "report", served[0], "--history=7d").stdout.split()
    )


@pytest.mark.parametrize("steps_a_query", [48, 3])
def test_a_rollout_is_not_taken_for_twice_the_replicas_wherever_the_queries_are_cut(
    tmp_path, served, monkeypatch, steps_a_query
):
    monkeypatch.setattr(prometheus_reader, "STEPS_PER_QUERY", steps_a_query)
    monkeypatch.setattr(steps, "MAX_STEPS", 48)
    snapshot = json.loads(run(tmp_path, CLUSTER, "snapshot", served[0], "--history=24h").stdout)
    history = msgspec.convert(snapshot["plimsoll"], SnapshotHeader).history.read()
    covered = history.covered_steps()
    assert set(history.pods[0, covered].tolist()) == {4}
    assert set(history.use[1, 0, covered].tolist()) == {1}
    assert history.factors == {}, "no pod has used more or less than its siblings"


def test_no_query_covers_more_than_a_day_and_many_pods_are_shared_among_several(
    tmp_path, served, monkeypatch
):
    flag, asked = served
    whole = answer(tmp_path, CLUSTER, "report", flag, "--history=4d")["byPool"][0]
    asked.clear()
    monkeypatch.setattr(subsets, "PODS_PER_QUERY", 2)
    in_parts = answer(tmp_path, CLUSTER, "report", flag, "--history=4d")["byPool"][0]
    assert in_parts["hotNodeHours"] == pytest.approx(whole["hotNodeHours"], abs=0.5)
    of_pods = [query for query in asked if query["query"].startswith(("(rate(", "(avg_over_time("))]
    assert (
        max((float(query["end"]) - float(query["start"])) / float(query["step"]) for query in of_pods) == 47
    )
    assert all("pod=~" in query["query"] for query in of_pods)


def test_a_snapshot_holds_the_history_compactly_and_gives_the_same_report(tmp_path, served):
    snapshot = run(tmp_path, CLUSTER, "snapshot", served[0], "--history=7d").stdout
    live, stored = (
        answer(tmp_path, CLUSTER, "report", served[0], "--history=7d"),
        answer(tmp_path, snapshot, "report"),
    )
    assert stored["byPool"][0]["hotNodeHours"] == pytest.approx(live["byPool"][0]["hotNodeHours"], abs=0.5)
    header = json.loads(snapshot)["plimsoll"]
    assert len(json.dumps(header["history"].pop("containers"))) < 2600
    assert len(json.dumps(header)) < 3500

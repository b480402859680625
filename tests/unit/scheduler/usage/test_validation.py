"""Samples that no node could have produced, pods that use nothing, and what counts as over the ceiling."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.clients.metrics.poller import UsageSource
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics, stamp
from extender.commands.demo.sandbox.objects import deployment
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.validation import SAMPLE_TOLERANCE
from extender.snapshot.header import StoredHistory
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from extender.snapshot.history.usage_history import valid_history
from extender.snapshot.measuring import with_usage
from tests.commands import answer, measured, run, service
from tests.unit.scheduler.test_asking import run as ask
from tests.world import START, World, bound, pod, replica, running, sized, snapshot_of, stuck

GIB = 2**30
NODES = {"S": (4000, 16 * GIB), "M": (8000, 32 * GIB), "L": (16000, 64 * GIB)}
PODS = [running(replica(app, "500m", "1Gi"), name) for app in ("web", "api") for name in NODES]
KEYS = [f"default/{built['metadata']['name']}" for built in PODS]
HOMES = {key: built["spec"]["nodeName"] for key, built in zip(KEYS, PODS, strict=True)}
NEW_PODS = [replica(app, "200m", "256Mi") for app in ("web", "api", "other") * 2]


def decisions_after(polls):
    """Each poll has the amounts of some nodes and pods. Gives every later explanation, and `top`."""
    world = World(*map(sized, NODES), *PODS)
    for poll in polls:
        world.now += 30
        readings = [(key, amounts, world.now) for key, amounts in poll.items()]
        of_nodes, of_pods = ([r for r in readings if (r[0] in NODES) == wanted] for wanted in (True, False))
        world.cache.record(Samples(Readings.of(of_nodes), Readings.of(of_pods)))
    for waiting in NEW_PODS:
        world.place(waiting)
    return list(map(world.explain, NEW_PODS)), world.http.get("/top").json


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    polls=st.integers(1, 10),
    wrong=st.tuples(st.integers(0, 9), st.sampled_from([*NODES, *KEYS]), st.sampled_from([0, 1])),
    times_capacity=st.floats(SAMPLE_TOLERANCE * 1.001, 3) | st.floats(3, 1e9),
)
def test_an_impossible_sample_changes_no_later_decision(seed, polls, wrong, times_capacity):
    random, history = np.random.default_rng(seed), []
    for _ in range(polls):
        poll = {key: random.uniform(0.01, 0.4, 2) * NODES[HOMES[key]] for key in KEYS}
        history.append(poll | {n: sum(poll[k] for k in KEYS if HOMES[k] == n) + 100 for n in NODES})
    at, key, resource = wrong
    at %= polls
    amounts = history[at].pop(key)
    expected = decisions_after(history)
    amounts[resource] = times_capacity * NODES[HOMES.get(key, key)][resource]
    history[at][key] = amounts
    assert decisions_after(history) == expected


def test_dropped_samples_are_counted_and_a_saturated_node_is_not_one():
    web = running(replica("web", 1, "1Gi"), "M1")
    world = World(sized("M1"), sized("M2"), web)
    world.sample((web, "18446744074", "1Gi"), M1=5000, M2=104)
    dropped = [world.metric("usage_samples_dropped_total", kind=kind) for kind in ("nodes", "pods")]
    assert (dropped, world.percent("M1"), world.percent("M2")) == ([1, 1], 12.5, 104)


def test_an_impossible_sample_stays_out_of_a_window():
    web = running(pod(1, "1Gi"), "S")
    key, millicores = f"default/{web['metadata']['name']}", iter([1000, 9000, 1000])

    class Source(UsageSource):
        name = "scripted"

        def poll(self):
            cpu = next(millicores, 1000)
            # Far in the future, so that it is fresh on any day.
            return Samples(pods=Readings.of([(key, (cpu, GIB), 4e9 + cpu)]))

    listed = with_usage(
        snapshot_of([sized("S"), sized("L"), web]), Source(), True, window=0.03, interval=0.01
    )
    assert listed.samples.pods.amounts.tolist() == [[1000], [GIB]]


def history_of(millicores, memory=GIB):
    (web,) = service("web", "S")
    listed, steps = snapshot_of([sized("S"), sized("L"), web]), np.arange(len(millicores))
    recorder = HistoryRecorder(listed.nodes, listed.pods, len(steps))
    for row, amounts in enumerate([np.array(millicores, float), np.full(len(steps), float(memory))]):
        lines = (
            [UsageSeries(listed.pods[0].key, "S", steps, amounts)],
            [UsageSeries(None, "S", steps, amounts)],
        )
        recorder.add(row, range(len(steps)), *lines)
    return listed.nodes, recorder.history(1800 * len(steps), START, 1800)


def test_an_impossible_sample_is_a_gap_in_a_history():
    _, history = history_of([1000, 9000, 1000])
    assert (history.use[0, 0].tolist(), history.pods[0].tolist()) == ([1, 0, 1], [1, 0, 1])
    assert history.nodes.is_known[history.nodes.names.index("S")].tolist() == [True, False, True]


@pytest.mark.parametrize("stored", [(10_000, 1), (0, 0)], ids=["impossible", "sandboxed"])
def test_a_stored_history_has_a_gap_where_it_has_no_real_figure(stored):
    nodes, history = history_of([1000, 1000, 1000])
    history.use[:, 0, 1] = stored
    assert valid_history(StoredHistory.of(history).read(), nodes).pods[0].tolist() == [1, 0, 1]


def test_pods_that_read_zero_are_unmeasured_and_teach_nothing(tmp_path):
    boxed = service("boxed", "L1", "L1", "L2", cpu="2", memory="4Gi")
    zeros = [pod_metrics(built["metadata"]["name"], {"cpu": "0", "memory": "0"}, START) for built in boxed]
    nodes = [node_metrics(name, {"cpu": "6", "memory": "10Gi"}, START) for name in ("L1", "L2")]
    things = [sized("L1"), sized("L2"), *boxed, *zeros, *nodes]
    assert answer(tmp_path, things, "report")["podCoverage"] == 0
    world = World(sized("L1"), sized("L2"), *boxed)
    world.sample(*((built, "0", "0") for built in boxed), seconds=600, L1=40, L2=40)
    assert world.demand(replica("boxed", "2", "4Gi")) >= 2000


def crash_looping(source, node_name):
    built = stuck(source, node_name, phase="Running")
    built["status"]["containerStatuses"] = [{"name": "app", "state": {"waiting": {}}}]
    return built


@pytest.mark.parametrize("not_running", [stuck, crash_looping])
@pytest.mark.parametrize("node_samples", [{"L1": 38, "L2": 57}, {}], ids=["sampled", "not sampled"])
def test_a_pod_that_runs_no_container_is_not_reported_and_keeps_its_room(not_running, node_samples):
    busy, other = running(replica("big", 1, "1Gi"), "L2"), running(pod(1, "1Gi"), "L1")
    world = World(sized("L1"), sized("L2"), busy, other, not_running(replica("big", 1, "1Gi"), "L1"))
    world.sample((busy, "9", "1Gi"), (other, "6080m", "1Gi"), seconds=60, **node_samples)
    assert (world.percent("L1"), world.metric("pool_nodes_over_ceiling")) == (38, 0)
    assert world.metric("usage_coverage_ratio", kind="pods") == 1
    assert world.select(pod(1)) == "L2"


def test_a_pod_counts_until_its_warm_up_is_over_and_again_once_it_runs():
    source, world = replica("web", 4, "1Gi"), World(sized("M"))
    world.add(stuck(source, "M", since=START - 200))
    assert world.percent("M") == 50
    world.now += 120
    assert world.percent("M") == 0
    initializing = {"initContainerStatuses": [{"state": {"running": {"startedAt": stamp(world.now)}}}]}
    world.add(bound(stuck(source, "M"), "M", **initializing))
    assert world.percent("M") == 50


def test_report_does_not_count_a_pod_that_runs_no_container(tmp_path):
    things = measured([sized("L1"), sized("L2"), *service("big", "L2")], lambda _: ("9", "1Gi"))
    report = answer(tmp_path, [*things, stuck(replica("big", "500m", "2Gi"), "L1")], "report")
    assert report["before"]["cpu"] == {"sd": 28.12, "max": 56.25}


def amplified(name):
    built = sized(name)
    built["status"]["capacity"] = dict(built["status"]["allocatable"])
    built["status"]["allocatable"]["cpu"] = "32"
    return built


def test_utilization_is_a_share_of_capacity_where_allocatable_is_larger():
    busy = running(pod(16, "8Gi"), "Lamplified")
    world = World(amplified("Lamplified"), sized("L"), busy)
    world.sample((busy, "15600m", "8Gi"), Lamplified=(97.5, 13), L=(56, 13))
    assert (world.percent("Lamplified"), world.metric("pool_nodes_over_ceiling")) == (97.5, 1)
    assert world.metric("node_requested_ratio", node="Lamplified", resource="cpu") == 0.5
    assert world.select(pod(1)) == "L"


def test_the_planners_go_by_capacity_too(tmp_path):
    things = measured([amplified("L"), *service("busy", "L", cpu="16")], lambda _: ("15600m", "8Gi"))
    assert answer(tmp_path, things, "report")["before"]["cpu"]["max"] == 97.5
    assert answer(tmp_path, things, "rebalance")["before"]["cpu"]["max"] == 97.5
    (tmp_path / "web.json").write_text(json.dumps(deployment("web", 1, "100m", "1Gi")))
    assert run(tmp_path, things, "plan", str(tmp_path / "web.json"), "--max-use=90%").exit_code == 1


def is_hot_everywhere(world, name):
    """The answers of `top`, `top NODE` and the metric, which must agree."""
    (node,) = (node for node in world.http.get("/top").json["nodes"] if node["name"] == name)
    answers = {
        node["overCeiling"],
        "is over the ceiling" in ask(world, "top", name).stdout,
        world.metric("pool_nodes_over_ceiling") == 1,
    }
    assert len(answers) == 1
    return answers.pop()


def test_a_node_is_over_the_ceiling_by_its_latest_sample_and_not_by_averages_or_holds():
    web = running(replica("web", 1, "1Gi"), "M")
    world = World(sized("M"), web)
    world.sample((web, "7600m", "1Gi"), seconds=600, M=(95, 10))
    assert is_hot_everywhere(world, "M")
    world.sample((web, "4", "1Gi"), seconds=30, M=(50, 10))
    world.select(replica("web", 1, "1Gi"))
    assert (world.percent("M") > 85, is_hot_everywhere(world, "M")) == (True, False)


@pytest.mark.parametrize(("of_pods", "is_hot"), [("6", True), ("5900m", False), ("1", False)])
def test_only_what_the_system_uses_of_its_reservation_is_taken_off(of_pods, is_hot):
    """The node has 8 cores, of which 7 are allocatable, and its sample reads 6.4."""
    reserving, web = sized("M"), running(pod(1, "1Gi"), "M")
    reserving["status"]["capacity"] = dict(reserving["status"]["allocatable"])
    reserving["status"]["allocatable"]["cpu"] = "7"
    world = World(reserving, web)
    world.sample((web, of_pods, "1Gi"), M=(80, 10))
    assert is_hot_everywhere(world, "M") == is_hot


def test_without_a_fresh_sample_a_node_goes_by_its_running_pods():
    web = running(pod(1, "1Gi"), "M")
    world = World(sized("M"), web, stuck(pod(6), "M", since=START))
    world.sample((web, "4", "1Gi"))
    assert not is_hot_everywhere(world, "M")
    world.sample((web, "7", "1Gi"), seconds=30)
    assert is_hot_everywhere(world, "M")


def under_pressure(world, **shares):
    world.cache.record(replace(world.samples(M1=30, M2=40), pressure=shares))
    return world


@pytest.mark.parametrize(("share", "points"), [(0.1, 0), (0.15, 5), (0.35, 25), (0.9, 40), (35, 0)])
def test_pressure_adds_a_point_for_each_percent_above_10_up_to_40(share, points):
    world, waiting = under_pressure(World(sized("M1"), sized("M2")), M1=share), pod("100m")
    assert world.select(waiting) == ("M2" if points > 10 else "M1")
    (pressed,) = (node for node in world.explain(waiting)["candidates"] if node["node"] == "M1")
    assert pressed["terms"].get("pressure", 0) == points


def test_pressure_is_shown_and_goes_stale_and_makes_no_node_hot():
    world, waiting = under_pressure(World(sized("M1"), sized("M2")), M1=0.35, M2=0.02), pod("100m")
    world.select(waiting)
    assert "pressure 35%" in ask(world, "explain", waiting["metadata"]["name"]).stdout
    assert "Under pressure: M1 (35%)." in ask(world, "top").stdout
    assert (world.metric("node_pressure_ratio", node="M1"), is_hot_everywhere(world, "M1")) == (0.35, False)
    world.sample(seconds=210, M1=30, M2=40)
    assert world.select(pod("100m")) == "M1"
    assert [node["pressure"] for node in world.http.get("/top").json["nodes"]] == [None, None]


def test_a_snapshot_keeps_pressure_and_rebalance_evicts_nothing_for_it(tmp_path):
    things = measured([sized("M1"), sized("M2"), *service("web", "M1", "M1", "M2", "M2")])
    next(thing for thing in things if thing["kind"] == "NodeMetrics")["plimsollPressure"] = 0.9
    saved = json.loads(run(tmp_path, things, "snapshot").stdout)["items"]
    assert [item.get("plimsollPressure") for item in saved if item["kind"] == "NodeMetrics"] == [0.9, None]
    assert answer(tmp_path, things, "rebalance")["moves"] == []

"""What the commands make of samples that are missing, stale or from the future, and of a window of them."""

import io
import json
import time
import weakref

import msgspec
import pytest
from click.testing import CliRunner
from rich.console import Console

from extender.clients.metrics import poller as usage
from extender.commands import main
from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.top.output import show_overview
from extender.model.errors import PlimsollError
from extender.scheduler.results.overview import Overview
from extender.scheduler.usage.samples import Readings, Samples
from tests.commands import answer, measured, run, service
from tests.servers import serving, write_kubeconfig
from tests.world import EXAMPLES, START, World, replica, running, sized

NODES = [sized("M1"), sized("M2"), sized("M3")]
PODS = service("web", "M1", "M1", "M1", "M1", "M2")
PLAN = ["plan", str(EXAMPLES / "web.yaml")]


def with_samples_of(nodes, pods):
    return [*NODES, *PODS, *measured(nodes + pods)[len(nodes + pods) :]]


def said(*arguments):
    return " ".join(run(*arguments).stdout.split())


@pytest.mark.parametrize(
    "command", [["report"], ["report", "-o", "html"], PLAN], ids=["text", "html", "plan"]
)
@pytest.mark.parametrize(
    ("pods", "warning"), [(0, "No pod has a fresh sample"), (3, "Only 60% of running pods"), (4, "")]
)
def test_low_coverage_of_pods_is_said(tmp_path, command, pods, warning):
    cluster = with_samples_of(NODES, PODS[:pods])
    text = said(tmp_path, cluster, *command)
    assert warning in text
    assert ("measured use" in text, "estimate" in text) == (not warning, bool(warning))
    assert answer(tmp_path, cluster, *command)["podCoverage"] == 20 * pods


def test_with_no_pods_none_is_missing(tmp_path):
    assert "measured use" in said(tmp_path, measured(NODES), "report")


def test_a_plan_counts_the_nodes_without_a_sample(tmp_path):
    cluster = with_samples_of(NODES[:1], PODS)
    assert "no fresh sample of 2 of 3 nodes" in said(tmp_path, cluster, *PLAN)
    assert answer(tmp_path, cluster, *PLAN)["sampledNodes"] == 1


def test_top_says_it_too():
    def shown(body):
        console = Console(file=io.StringIO(), width=200)
        show_overview(msgspec.convert(body, Overview), console, 0)
        return console.file.getvalue()

    world = World(*NODES, *PODS)
    world.sample((PODS[0], "1", "1Gi"), M1=20)
    body = world.http.get("/top").json
    assert "Only 20% of running pods" in shown(body)


def dated(now, offsets):
    """Each node's samples and its pods' are `offsets` seconds from now. M1 runs most of the pods."""
    pods = [running(replica("web", "500m", "2Gi"), home, now - 3600) for home in ["M1"] * 6 + ["M2"]]
    home = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods}
    cluster = measured([*(sized(name) for name in offsets), *pods])
    for sample in cluster[len(offsets) + len(pods) :]:
        name = sample["metadata"]["name"]
        sample["timestamp"] = stamp(now + offsets[home.get(name, name)])
    return cluster


@pytest.mark.parametrize(
    "offsets",
    [
        {"M1": -40, "M2": -20, "M3": 600},
        {"M1": 600, "M2": -20, "M3": -40},
        {"M1": -40, "M2": -20, "M3": 170},
        {"M1": -40, "M2": 10**8},
    ],
)
def test_one_fast_clock_does_not_move_the_present_of_a_snapshot(tmp_path, offsets):
    in_step = answer(tmp_path, dated(START, dict.fromkeys(offsets, 0)), "report")
    assert (in_step["worthwhile"], in_step["sampledNodes"]) == (True, len(offsets))
    assert answer(tmp_path, dated(START, offsets), "report") == in_step


@pytest.fixture
def live(tmp_path):
    def invoke(cluster, *arguments):
        def list_them(call):
            kind = call.route.rpartition("/")[2].removesuffix("s").title()
            kind += "Metrics" if "metrics" in call.route else ""
            call.reply({"metadata": {}, "items": [item for item in cluster if item["kind"] == kind]})

        with serving(list_them) as url:
            flag = f"--kubeconfig={write_kubeconfig(tmp_path, url)}"
            return CliRunner().invoke(main, [*arguments, flag], catch_exceptions=False).stdout

    return invoke


@pytest.mark.parametrize("window", [[], ["--window=100ms", "--poll-interval=100ms"]])
@pytest.mark.parametrize(("offset", "sampled"), [(600, 3), (-600, 2)])
def test_a_live_cluster_with_one_wrong_clock_and_its_snapshot_agree(tmp_path, live, window, offset, sampled):
    cluster = dated(time.time(), {"M1": -40, "M2": -20, "M3": offset})
    report = json.loads(live(cluster, "report", "-o", "json", *window))
    assert (report["sampledNodes"], report["podCoverage"], report["worthwhile"]) == (sampled, 100, True)
    assert answer(tmp_path, live(cluster, "snapshot", *window), "report") == report


def test_samples_that_are_all_stale_are_not_dropped_in_silence(live, caplog):
    assert "by requests" in " ".join(live(dated(time.time(), {"M1": -600, "M2": -600}), "report").split())
    assert "every sample is stale, or this machine's clock is fast" in caplog.messages


class Scripted(usage.UsageSource):
    """Each poll has (key, millicores, time) for both nodes and pods, or is None to fail."""

    name = "scripted"

    def __init__(self, *polls):
        self.polls = list(polls)
        self.given = []
        self.now = 0

    def poll(self):
        assert not any(earlier() for earlier in self.given), "an earlier poll is still kept"
        if (rows := self.polls.pop(0)) is None:
            raise PlimsollError("not now")
        readings = Readings.of((key, (cpu, 2 * cpu), at) for key, cpu, at in rows)
        self.given.append(weakref.ref(readings))
        return Samples(readings, readings)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def window_of(monkeypatch):
    def watch(*polls):
        source = Scripted(*polls)
        monkeypatch.setattr(usage, "time", source)
        return source.mean(len(polls) - 1, 1)

    return watch


def test_a_window_is_the_mean_of_distinct_samples_and_owns_up_to_gaps(window_of, caplog):
    samples = window_of([("a", 100, 1)], [("a", 100, 1)], None, [("a", 400, 2)])
    assert list(samples.nodes) == list(samples.pods) == [("a", (250, 500), 2)]
    assert caplog.records[-1].fields == {"source": "scripted", "failed_polls": 1, "reason": "not now"}


def test_a_pod_that_goes_and_comes_back_is_another_but_a_node_is_the_same(window_of):
    samples = window_of([("db-0", 200, 1)], [], [("db-0", 10, 3)])
    assert (list(samples.pods), list(samples.nodes)) == ([("db-0", (10, 20), 3)], [("db-0", (105, 210), 3)])

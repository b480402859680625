"""The modes, and `explain` and `top` through their real commands and routes."""

import json

import pytest
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.objects import node
from extender.model.disruption.not_evictable import NotEvictable, with_fix
from extender.scheduler import decisions
from extender.scheduler.extender_args import Mode
from extender.snapshot.from_files import load_snapshot
from tests.commands import service
from tests.servers import serving
from tests.world import EXAMPLES, GPU, World, bound, filler, limited, pod, replica, sized, snapshot_of


def run(world, *arguments):
    """Run a command against the world's routes, through a real HTTP server on loopback."""

    def relay(call):
        response = world.http.get(call.path)
        call.reply(response.data, response.status_code)

    with serving(relay) as url:
        return CliRunner().invoke(
            main, [*arguments, f"--url={url}"], env={"COLUMNS": "80"}, catch_exceptions=False
        )


def explained(world, waiting):
    return json.loads(run(world, "explain", waiting["metadata"]["name"], "-o", "json").stdout)


def lines(result):
    """The output's lines with single spaces, after checking that they are printable and fit 80 columns."""
    assert all(len(line) <= 80 and line.isprintable() for line in result.stdout.splitlines()), result.stdout
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def hot_and_cool(**settings):
    return World(sized("M1"), sized("M2"), filler("M1", 60), filler("M2", 20), **settings)


class TestModes:
    def test_advise_never_decides(self):
        world = hot_and_cool(mode=Mode.ADVISE)
        waiting = pod(1)
        assert world.passed(waiting) == ["M1", "M2"]
        assert world.scores(waiting) == {"M1": 0, "M2": 10}
        assert world.passed(pod(1), ["M1"]) == ["M1"]
        assert world.metric("decisions_total") == world.metric("decisions_total", outcome="advised") == 2
        assert world.metric("holds") == 2

    def test_observe_changes_nothing_on_any_route(self):
        world = hot_and_cool(mode=Mode.OBSERVE)
        waiting = pod(7)
        assert world.passed(waiting) == world.ask("filter", waiting)["NodeNames"] == ["M1", "M2"]
        assert world.scores(waiting) == {}
        assert world.metric("decisions_total") == world.metric("decisions_total", outcome="observed") == 1
        assert world.metric("holds") == 0

    @pytest.mark.parametrize("verb", ["select", "prioritize"])
    def test_observe_reports_how_often_and_by_how_much_its_choice_was_cooler(self, verb):
        world = hot_and_cool(mode=Mode.OBSERVE)
        first, second = pod("800m", "3277Mi"), pod("800m", "3277Mi")
        for waiting, landing in [(first, "M1"), (second, "M2")]:
            world.ask(verb, waiting)
            world.add(bound(waiting, landing), bound(waiting, landing, phase="Running"))
        counts = [world.metric("observed_pods_total", choice=name) for name in ("cooler", "same", "warmer")]
        assert counts == [1, 1, 0]
        assert world.metric("observed_points_total", choice="cooler") == pytest.approx(40)
        text = " ".join(lines(run(world, "explain", first["metadata"]["name"])))
        assert "would have chosen M2" in text
        assert "40.0 points cooler" in text
        assert text.endswith("plimsoll top M1")
        assert "Of 2 pods observed, Plimsoll's choice was cooler for 1, by 40.0" in " ".join(
            lines(run(world, "top"))
        )

    def test_observe_reports_when_spreading_chose_a_warmer_node(self):
        world = hot_and_cool(mode=Mode.OBSERVE)
        waiting = replica("web", "1m", "1Mi")
        world.add(replica("web", "1m", "1Mi", on="M2"))
        world.passed(waiting)
        world.add(bound(waiting, "M2"))
        assert world.metric("observed_points_total", choice="warmer") == pytest.approx(40, abs=0.1)


class TestExplain:
    def test_kubernetes_107556_usage_holds_rate_projection_and_sample_age(self):
        world = hot_and_cool(resources=("cpu",))
        waiting = pod("400m")
        world.sample(age=12, M2=20)
        world.select(pod("800m"))
        # Neither pod's use is known, so each counts twice its request in the projection, and not in the peak.
        world.place(waiting)
        answer = explained(world, waiting)
        winner, runner_up = answer["candidates"]
        assert (answer["outcome"], answer["landedOn"], answer["candidateCount"]) == ("decided", "M2", 2)
        assert winner == {
            "node": "M2",
            "lostOn": None,
            "lostBecause": None,
            "projection": 50,
            "pressure": 0,
            "score": 50,
            "terms": {"projection": 50},
            "sampleAgeSeconds": 12,
            "resources": {
                "cpu": {"usage": 20, "held": 20, "rate": 10, "projected": 50, "peak": 35, "requested": 35}
            },
        }
        assert (runner_up["lostOn"], runner_up["projection"], runner_up["sampleAgeSeconds"]) == (
            "projection",
            70,
            None,
        )
        shown = lines(run(world, "explain", f"default/{waiting['metadata']['name']}"))
        assert "1. M2 projection 50.0%, sample 12s old" in shown
        assert any(line.startswith("cpu 20.0% 20.0% 10.0% 50.0% 35.0%") for line in shown)

    def test_the_worked_example_in_the_docs(self):
        world = World(cache=load_snapshot(EXAMPLES / "cluster.yaml"))
        world.http.post("/select", data=(EXAMPLES / "request.json").read_bytes())
        answer = json.loads(run(world, "explain", "pod/web", "-o", "json").stdout)
        projections = [(candidate["node"], candidate["projection"]) for candidate in answer["candidates"]]
        assert projections == [("large", 60.5), ("small", 72.5)]
        assert [demand["weight"] for demand in answer["demand"].values()] == [80, 20]

    def test_each_runner_up_names_the_rule_that_it_lost_on(self):
        soft = [{"key": "k", "effect": "PreferNoSchedule"}]
        nodes = [*map(sized, ["M1", "M2", "M3", "M4"]), sized("M5", taints=soft)]
        world, waiting = World(*nodes, filler("M3", 90), replica("web", on="M4")), replica("web")
        world.select(waiting)
        lost_on = [candidate["lostOn"] for candidate in explained(world, waiting)["candidates"]]
        assert lost_on == [None, "name", "headroom", "spreading", "node preferences"]

    def test_each_score_is_shown_as_a_sum_and_the_largest_difference_is_named(self):
        nodes = [sized("M1"), sized("M2"), sized("M3"), filler("M1", 90), filler("M2", 70)]
        replicas = [replica("web", 0, "0", on=name) for name in ["M2", "M3", "M3", "M3", "M3", "M3"]]
        crowd = [pod(0, "0", on="M2") for _ in range(105)]
        world = World(*nodes, *replicas, *crowd, resources=("cpu",))
        waiting = limited(replica("web", "400m", "1Gi"), memory="16Gi")
        world.select(waiting)
        first, second, third = explained(world, waiting)["candidates"]
        assert (first["node"], first["terms"]) == (
            "M2",
            {"projection": 75, "pod slots": 60, "memory limit": 20},
        )
        assert (second["node"], second["score"], second["lostOn"]) == ("M3", 165, "spreading")
        assert (third["terms"], third["lostOn"]) == (
            {"over the ceiling": 155, "memory limit": 20},
            "headroom",
        )
        shown = lines(run(world, "explain", waiting["metadata"]["name"]))
        assert "Score 155.0 = 75.0 projection + 60.0 pod slots + 20.0 memory limit" in shown

    def test_a_node_does_not_lose_on_its_projection_to_one_that_is_over_the_ceiling(self):
        replicas = [replica("web", 0, "0", on="M2") for _ in range(2)]
        crowd = [pod(0, "0", on="M2") for _ in range(105)]
        world = World(sized("M1"), sized("M2"), filler("M1", 86), filler("M2", 80), *replicas, *crowd)
        assert world.select(waiting := replica("web", "10m", "1Mi")) == "M1"
        assert explained(world, waiting)["candidates"][1]["lostOn"] == "headroom"

    def test_an_unknown_node_and_falling_back_are_explained_too(self):
        world = hot_and_cool()
        waiting, left = pod(1), pod(1, annotations={"plimsoll/strategy": "none"})
        world.select(waiting, ["M1", "new"])
        world.passed(left)
        assert "2. new no projection, no sample" in lines(run(world, "explain", waiting["metadata"]["name"]))
        text = " ".join(lines(run(world, "explain", left["metadata"]["name"])))
        assert "Plimsoll fell back to the default scheduler" in text
        assert "the strategy is none" in text

    def test_a_name_in_two_namespaces_must_be_told_apart(self):
        world = hot_and_cool()
        first, second = pod(1), pod(1)
        name = first["metadata"]["name"]
        second["metadata"] |= {"name": name, "namespace": "shop"}
        world.place_all([first, second])
        assert f"default/{name}, shop/{name}" in run(world, "explain", name).stderr
        assert run(world, "explain", name, "-n", "shop").stdout.startswith(f"shop/{name}")

    @pytest.mark.parametrize(
        "asked",
        ["deployment/web", "deploy/web", "deployments.apps/web", "default/Deployment/web", "rs/web-b2"],
    )
    def test_a_workload_shows_where_its_pods_went_and_why_the_latest_did(self, asked):
        world = hot_and_cool()
        pods = [replica("web", "100m", revision="b2") for _ in range(3)]
        world.add(replica("web", "100m", on="M2"))
        world.sample(M2=20)
        world.place_all([*pods, replica("api")])
        shown = lines(run(world, "explain", asked))
        assert "3 decided" in shown[0]
        assert shown[1:3] == ["2 on M2", "1 on M1"]
        assert f"default/{pods[-1]['metadata']['name']}" in shown
        for value in ("default/Deployment/web", "its owner", "high guess", "1 old pod"):
            assert value in " ".join(shown)

    def test_a_pod_in_a_namespace_that_is_named_like_a_kind_is_still_found(self):
        world = hot_and_cool()
        waiting = pod(1)
        waiting["metadata"] |= {"name": "etl", "namespace": "jobs"}
        world.place_all([waiting, replica("etl", kind="Job")])
        assert run(world, "explain", "jobs/etl").stdout.startswith("jobs/etl")
        assert "remembers 1 pod" in run(world, "explain", "job/etl").stdout
        assert "no record of workload deployment/etl" in run(world, "explain", "deployment/etl").stderr
        assert "no record of pod shop/etl" in run(world, "explain", "shop/etl").stderr

    def test_the_history_is_bounded(self, monkeypatch):
        monkeypatch.setattr(decisions, "MAX_DECISIONS", 2)
        world = hot_and_cool()
        pods = [pod() for _ in range(3)]
        world.place_all(pods)
        results = [run(world, "explain", placed["metadata"]["name"]) for placed in pods]
        assert [result.exit_code for result in results] == [1, 0, 0]
        assert "no record of pod" in results[0].stderr


class TestTop:
    def test_requested_used_and_held_against_the_ceiling(self):
        world = hot_and_cool()
        world.sample(M2=50)
        world.select(pod(2, "4Gi"), ["M2"])
        shown = lines(run(world, "top"))
        assert shown[3:7] == [
            "M2 used ████████▒▒▒▒░░│░░ 50% +25 ████████▒▒░░░░│░░ 50% +12",
            "req. ███░░░░░░░░░░░│░░ 20% ███░░░░░░░░░░░│░░ 20%",
            "M1 used ██████████░░░░│░░ 60% ██████████░░░░│░░ 60%",
            "req. ██████████░░░░│░░ 60% ██████████░░░░│░░ 60%",
        ]
        first = json.loads(run(world, "top", "-o", "json").stdout)["nodes"][0]
        assert first["resources"]["cpu"] == {"requested": 20, "used": 50, "held": 25, "latest": 50}

    def test_an_empty_cluster_and_a_resource_that_some_nodes_lack(self):
        assert lines(run(World(), "top"))[0].startswith("0 nodes")
        world = World(sized("M1", more={GPU: 2}), sized("M2"), resources=("cpu", "memory", GPU))
        assert f"node {GPU}" in lines(run(world, "top"))


def test_both_fit_a_screen_at_5000_nodes_with_long_names_that_stay_text():
    names = [f"[red]\x1b[2Jgke-production-europe-west4-general-pool-5f8e0b15-{n:04}" for n in range(5000)]
    world, waiting = World(*(node(name, 8, "32Gi") for name in names), pod(7, on=names[-1])), pod(1)
    world.select(waiting)
    top, explanation = lines(run(world, "top")), lines(run(world, "explain", waiting["metadata"]["name"]))
    assert max(len(top), len(explanation)) < 45
    assert top[3].startswith(r"[red]\x1")
    assert "-4999 used" in top[3]
    assert "... 4,985 more nodes; --limit 0 shows all" in top


@pytest.mark.parametrize("command", [["top"], ["explain", "web"]])
def test_something_else_at_the_url_gets_one_line(command):
    with serving(lambda call: call.reply(b"<html>")) as url:
        wrong = CliRunner().invoke(main, [*command, f"--url={url}"])
    gone = CliRunner().invoke(main, [*command, f"--url={url}"])
    assert "not as Plimsoll would" in wrong.stderr
    assert gone.stderr == f"Error: cannot reach Plimsoll at {url}: Connection refused\n"


class TestOneNode:
    @pytest.fixture
    def jumped(self):
        """Two pods on M1 have used a core each for an hour, and one of them has just jumped."""
        web, (db,) = service("web", "M1", "M2"), service("db", "M1", kind="StatefulSet")
        objects = [sized("M1"), sized("M2"), *web, db]
        world = World(*objects, snapshot=snapshot_of(objects))
        world.sample((web[0], "1", "1Gi"), (db, "1", "1Gi"), seconds=3600, M1=(25, 7))
        world.sample((web[0], "1", "1Gi"), (db, "6680m", "1Gi"), seconds=30, M1=(96, 7))
        return world

    def test_the_latest_sample_shows_and_counts(self, jumped):
        top = json.loads(run(jumped, "top", "-o", "json").stdout)
        cpu = top["nodes"][0]["resources"]["cpu"]
        assert (cpu["used"] < 70, cpu["latest"], top["pools"][0]["nodesOverCeiling"]) == (True, 96, 1)
        assert [line for line in lines(run(jumped, "top")) if line.startswith("now") and "96%" in line]

    @pytest.mark.parametrize("name", ["M1", "node/M1"])
    def test_its_pods_come_by_use_with_their_requests_and_whether_they_could_move(self, jumped, name):
        pods = json.loads(run(jumped, "top", name, "-o", "json").stdout)["pods"]
        assert [
            (row["latest"]["cpu"], row["requested"]["cpu"], row["movable"], row["staysBecause"])
            for row in pods
        ] == [
            (6680, 500, False, NotEvictable.STATEFUL_SET),
            (1000, 500, True, None),
        ]
        text = lines(run(jumped, "top", name))
        assert text[0] == "M1 is over the ceiling of 85%, with 2 pods."
        assert f"{pods[0]['name']} 6680m* 500m 1.0Gi 2.0Gi blocked: {NotEvictable.STATEFUL_SET}" in text
        assert with_fix(NotEvictable.STATEFUL_SET) in text

    def test_pods_that_cannot_be_read_in_full_are_listed_all_the_same(self):
        (listed,) = json.loads(run(hot_and_cool(), "top", "M1", "-o", "json").stdout)["pods"]
        assert (listed["used"]["cpu"], listed["latest"], listed["movable"]) == (4800, None, None)

    @pytest.mark.parametrize(
        ("name", "cause"), [("M", "no node 'M'; there is M1, M2"), (" ", "NODE is empty")]
    )
    def test_a_node_that_is_not_there(self, name, cause):
        assert cause in run(hot_and_cool(), "top", name).stderr

"""One table of rules, one what-if and one definition of spread, whichever command is asked."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.plan.plan import plan
from extender.model import api
from extender.model.admission.manifest import Manifest, read_workload
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.scoring.policy import ORDERS, Policy
from extender.scheduler.scoring.ranking import Gate, Order, ScoreTerm, rank
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.rollouts import roll_everything
from extender.simulation.placing import destination
from extender.simulation.simulation import Simulation
from tests.commands import answer, measured, service
from tests.world import START, World, pod, record_of, replica, running, sized, snapshot_of


def test_a_new_term_needs_only_its_place_in_the_list_to_order_nodes_and_be_explained():
    level = ORDERS[Strategy.LEVEL]
    size = ScoreTerm("cores", "size", "it is larger", lambda candidates, _: candidates.allocatable[0] / 100)
    world = World(sized("S"), sized("L"), orders={Strategy.LEVEL: Order(level.gates, [*level.terms, size])})
    waiting = pod(1)
    assert world.select(waiting) == "S"
    _, runner_up = world.http.get(f"/explain?pod={waiting['metadata']['name']}").json["candidates"]
    assert (runner_up["lostOn"], runner_up["lostBecause"]) == ("size", "it is larger")
    assert runner_up["terms"]["cores"] == 160


flags = st.lists(st.booleans(), min_size=5, max_size=5)
numbers = st.lists(st.sampled_from([-1.0, 0.0, 0.5, np.nan]), min_size=5, max_size=5)


@given(st.lists(flags | numbers, max_size=4), numbers)
def test_the_winner_is_the_first_of_the_whole_order(keys, points):
    world = World(*(sized(f"M{number}") for number in range(5)))
    gate = Gate("", "", "", lambda _: list(map(np.array, keys)))
    term = ScoreTerm("", "", "", lambda *_: np.array(points))
    ranking = rank(world.candidates(pod(1), list(world.names)), Order([gate], [term]))
    assert ranking.winner == ranking.order()[0]


@st.composite
def clusters(draw):
    """Pods of `web` in two revisions and of `db`, warm or not, and most of them with a sample."""
    nodes = [
        node(f"n{number}", cores, f"{4 * cores}Gi", zone=draw(st.sampled_from("ab")))
        for number, cores in enumerate(draw(st.lists(st.sampled_from([8, 16]), min_size=2, max_size=4)))
    ]
    pods, uses = [], []
    for app, revision in draw(
        st.lists(st.sampled_from([("web", "a1"), ("web", "b2"), ("db", "a1")]), max_size=7)
    ):
        home, age = draw(st.sampled_from(nodes))["metadata"]["name"], draw(st.sampled_from([60, 3600]))
        pods.append(running(replica(app, "500m", "1Gi", revision=revision), home, since=START - age))
        if millicores := draw(st.sampled_from([0, 100, 900, 4000])):
            uses.append((pods[-1], f"{millicores}m", f"{millicores}Mi"))
    world = World(*nodes, *pods)
    world.sample(*uses)
    return world, snapshot_of([*nodes, *pods], world.samples(uses)), pods


@given(clusters(), st.integers(1, 8))
def test_a_plan_agrees_with_live_decisions_with_samples_and_warm_up_in_play(cluster, replicas):
    world, listed, _ = cluster
    result = plan(
        listed, Manifest([read_workload(deployment("db", replicas, "500m", "1Gi"), "default")]), Policy()
    )
    assert result.placements == world.place_all(replica("db", "500m", "1Gi") for _ in range(replicas))


@given(clusters())
def test_a_replacement_goes_where_a_live_decision_sends_it_in_mid_rollout(cluster):
    world, listed, pods = cluster
    simulation = Simulation(listed, Policy(), UsageSettings())
    for source in pods:
        labels = source["metadata"]["labels"]
        new = replica(labels["app"], "500m", "1Gi", revision=labels["pod-template-hash"])
        assert (
            destination(simulation, PodInfo.of(record_of(new), msgspec.convert(new, api.Pod), listed.objects))
            == world.order(new)[0]
        )


def test_a_roll_on_paper_sees_the_old_pods_peaks_as_serve_does():
    """Without the old pod, M1 would be empty and best. With it, one more would pass the ceiling."""
    old, other = running(replica("web", 1, "1Gi"), "M1"), running(pod(1, "1Gi"), "M2")
    world = World(sized("M1"), sized("M2"), old, other)
    uses = [(old, "4", "1Gi"), (other, "1", "1Gi")]
    world.sample(*uses)
    listed = snapshot_of([sized("M1"), sized("M2"), old, other], world.samples(uses))
    simulation = Simulation(listed, Policy(), UsageSettings())
    assert world.select(replica("web", 1, "1Gi", revision="b2")) == "M2"
    assert roll_everything(
        simulation, [None] * len(simulation.running), ~simulation.filters.is_present, iter
    ).went_to == {old["metadata"]["uid"]: "M2"}


def test_top_report_rebalance_and_the_metrics_give_one_spread(tmp_path):
    tainted = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}
    things = [
        sized("M1"),
        sized("M2"),
        sized("M3", **tainted),
        node("M4", 0, "0"),
        *service("web", *["M1"] * 4),
    ]
    world = World(*things)
    world.sample(*((replica, "1", "4Gi") for replica in things[4:]))
    # M1 and M2 are 25 points from their pool's mean, M3 is at its own, and M4 has no CPU.
    expected = pytest.approx(25 * (2 / 3) ** 0.5, abs=0.01)
    assert world.http.get("/top").json["sd"]["cpu"] == expected
    assert 100 * world.metric("cluster_spread_ratio", resource="cpu") == expected
    for command in ("report", "rebalance"):
        assert answer(tmp_path, measured(things), command)["before"]["cpu"]["sd"] == expected

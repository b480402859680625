"""The API server accepts quantities far beyond any machine, and they stop no command."""

import json

import pytest

from extender.commands.demo.sandbox.objects import deployment, node
from extender.model.quantity import parse_resources, round_up
from tests.commands import measured, run, service
from tests.unit.commands.rightsize.clusters import with_use
from tests.world import World, limited, pod, sized

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HUGE = "9e18"


def with_three_containers(built):
    (first,) = built["spec"]["containers"]
    built["spec"]["containers"] += [first | {"name": name} for name in ("second", "third")]
    return built


def beside_a_service(*things):
    return [sized("M1"), sized("M2"), *service("web", "M1", "M2"), *things]


CLUSTERS = {
    "cpu": beside_a_service(*service("big", "M1", cpu="1e18")),
    "memory": beside_a_service(*map(with_three_containers, service("big", "M1", "M1", memory=HUGE))),
    "limits": beside_a_service(limited(*service("big", "M1"), cpu=HUGE, memory=HUGE)),
    "capacity": beside_a_service(node("vast", HUGE, HUGE)),
    "usage": beside_a_service(),
}


def test_an_amount_stops_at_the_most_that_64_bits_hold():
    amounts = round_up(parse_resources({"cpu": "1e18", "memory": "1e18"}))
    assert amounts == {"cpu": 2**63 - 1, "memory": 10**18}


@pytest.mark.parametrize("huge", CLUSTERS)
def test_every_command_gives_a_result(tmp_path, huge):
    snapshot, use = with_use(CLUSTERS[huge]), (HUGE, HUGE) if huge == "usage" else ("1", "4Gi")
    snapshot["items"] = measured(snapshot["items"], lambda _: use)
    for command in ("report", "rightsize", "rebalance", "snapshot"):
        result = run(tmp_path, snapshot, command)
        assert (result.exit_code, bool(result.stdout)) == (0, True), result.output


@pytest.mark.parametrize("huge", ["cpu", "memory"])
def test_the_node_of_a_huge_pod_is_full(tmp_path, huge):
    (tmp_path / "new.json").write_text(json.dumps(deployment("new", 1, "1", "1Gi")))
    plan = ["plan", str(tmp_path / "new.json")]
    assert run(tmp_path, CLUSTERS[huge], *plan).exit_code == 0
    assert run(tmp_path, CLUSTERS[huge], *plan, "--without=M2").exit_code == 1
    world = World(*CLUSTERS[huge])
    assert world.select(pod("1", "1Gi")) == "M2"
    assert world.http.get("/top").status_code == 200


def test_a_huge_manifest_does_not_fit(tmp_path):
    (tmp_path / "new.json").write_text(json.dumps(deployment("new", 2, HUGE, HUGE)))
    result = run(tmp_path, beside_a_service(), "plan", str(tmp_path / "new.json"), "-o", "json")
    assert json.loads(result.stdout)["verdict"].startswith("does not fit")

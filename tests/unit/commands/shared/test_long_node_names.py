"""Nodes whose names are as long as EKS's."""

import pytest

from extender.commands.demo.sandbox.objects import node
from extender.commands.shared.words import distinct
from extender.model.node import REMOVAL_MARK
from tests.unit.scheduler.test_asking import run as ask
from tests.world import World

EKS = [f"ip-10-0-{number}-17.eu-central-1.compute.internal" for number in (1, 2)]
GKE = [f"gke-production-default-pool-1a2b3c4d-{ending}" for ending in ("x9z1", "k2m7")]


def test_top_shows_the_state_of_a_node_with_a_long_name():
    mark = {"key": REMOVAL_MARK, "effect": "PreferNoSchedule"}
    world = World(node(EKS[0], 4, "16Gi", taints=[mark]), node(EKS[1], 4, "16Gi"))
    assert ask(world, "top").stdout.count("(spare)") == 1


def test_top_prints_names_whole_if_their_short_forms_would_be_the_same():
    names = [f"aks-nodepool{number}-31718369-vmss000000" for number in (1, 2)]
    shown = ask(World(*(node(name, 4, "16Gi") for name in names)), "top").stdout.splitlines()
    assert set(names) <= set(shown)


@pytest.mark.parametrize("width", [19, 20])
@pytest.mark.parametrize("name", [*EKS, *GKE])
def test_top_takes_a_name_as_tables_shorten_it(name, width):
    world = World(*(node(name, 4, "16Gi") for name in [*EKS, *GKE]))
    short = distinct([*EKS, *GKE], width)[name]
    assert short != name
    assert [node["name"] for node in world.http.get("/top", query_string={"node": short}).json["nodes"]] == [
        name
    ]


def test_a_short_name_of_two_nodes_is_refused():
    world = World(node("worker.zone-a", 4, "16Gi"), node("worker.zone-b", 4, "16Gi"))
    result = ask(world, "top", "worker")
    assert result.exit_code == 1
    assert "worker.zone-a, worker.zone-b" in result.stderr

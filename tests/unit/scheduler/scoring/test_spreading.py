"""Spreading replicas, and which preferences Plimsoll leaves to kube-scheduler."""

import pytest

from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.demo.sandbox.objects import node
from extender.model.node import HOSTNAME, ZONE
from tests.world import START, World, filler, replica, sized
from tools.testbed import preferring


def anyway(app, key=HOSTNAME, when="ScheduleAnyway"):
    return [
        {
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": when,
            "labelSelector": {"matchLabels": {"app": app}},
        }
    ]


def anti_affinity(app, **term):
    affinity = preferring("podAntiAffinity", app)
    terms(affinity)[0]["podAffinityTerm"] |= term
    return affinity


def terms(affinity):
    return affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "ReplicationController"])
def test_every_zone_gets_a_replica_before_load_has_a_say(kind):
    nodes = [sized("L", zone="a"), sized("S1", zone="b"), sized("S2", zone="c")]
    world = World(*nodes, filler("S1", 70), filler("S2", 70))
    assert world.place_all(replica("web", "100m", kind=kind) for _ in range(3)) == {"L": 1, "S1": 1, "S2": 1}


def test_a_jobs_pods_are_not_spread():
    world = World(sized("L", zone="a"), sized("S", zone="b"), filler("S", 70))
    assert world.place_all(replica("batch", "100m", kind="Job") for _ in range(3)) == {"L": 3}


def test_the_second_replica_avoids_the_first_ones_node():
    world = World(node("big", 96, "384Gi"), sized("S"), filler("S", 50))
    assert [world.place(replica("web", "100m")) for _ in range(3)] == ["big", "S", "big"]


def test_zones_fill_in_proportion_to_their_cpu():
    nodes = [sized("M1", zone="a"), sized("M2", zone="b"), sized("M3", zone="b"), sized("M4", zone="b")]
    world = World(*nodes, filler("M2", 50), filler("M3", 50), filler("M4", 50))
    assert world.place_all(replica("web", "100m") for _ in range(12))["M1"] == 3


def test_a_zone_with_fewer_replicas_gets_one_that_would_take_another_past_its_share():
    """As in a drain: zone b has lost a node, so zone a's share of four replicas is 2.4."""
    nodes = [*(sized(f"Ma{n}", zone="a") for n in range(3)), *(sized(f"Mb{n}", zone="b") for n in range(2))]
    siblings = [replica("web", "100m", on=name) for name in ("Ma0", "Ma1", "Mb0")]
    assert World(*nodes, *siblings, filler("Mb1", 5)).select(replica("web", "100m")) == "Mb1"
    assert World(*nodes, *siblings, filler("Mb1", 15)).select(replica("web", "100m")) == "Ma2"


def test_nodes_without_a_zone_form_one():
    world = World(sized("L1"), sized("L2"), sized("S", zone="a"), filler("S", 50), replica("web", on="L1"))
    assert world.select(replica("web")) == "S"


def test_one_fresh_node_does_not_take_every_replica_when_the_others_are_over_the_ceiling():
    old = [f"M{n}" for n in range(9)]
    world = World(*map(sized, [*old, "Mfresh"]), *(filler(name, 86) for name in old))
    assert world.place_all(replica("web", "100m") for _ in range(30))["Mfresh"] == 6


def test_replicas_outside_the_sample_of_candidates_count():
    nodes = [sized("L1", zone="a"), sized("L2", zone="a"), sized("S", zone="b")]
    world = World(*nodes, filler("S", 50), replica("web", on="L1"))
    assert world.select(replica("web"), ["L2", "S"]) == "S"


def test_held_replicas_count_and_terminating_ones_do_not():
    leaving = replica("web", on="L")
    leaving["metadata"]["deletionTimestamp"] = stamp(START)
    world = World(sized("L"), sized("S"), filler("S", 50), leaving)
    assert [world.select(replica("web")) for _ in range(2)] == ["L", "S"]


def test_the_same_name_in_another_namespace_is_another_controller():
    other = replica("web", on="L")
    other["metadata"]["namespace"] = "other"
    assert World(sized("L"), sized("S"), filler("S", 50), other).select(replica("web")) == "L"


def test_shares_leave_out_nodes_that_the_pod_would_rather_avoid():
    avoided = node("huge", 1000, "4000Gi", taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    world = World(avoided, sized("M1"), sized("M2"), filler("M2", 60))
    assert world.place_all(replica("web", "100m") for _ in range(6)) == {"M1": 5, "M2": 1}


def test_a_canary_spares_a_busy_zone_that_has_an_old_replica_and_the_rest_of_the_rollout_reaches_it():
    nodes = [sized("L1", zone="a"), sized("L2", zone="b"), sized("S", zone="c")]
    old = [replica("web", "100m", on=name) for name in ["L1"] * 4 + ["L2"] * 3 + ["S"]]
    world = World(*nodes, filler("S", 75), *old)
    new = [replica("web", "100m", revision="b2") for _ in old]
    assert "S" not in world.place_all(new[:5])
    assert world.place_all(new[5:])["S"] == 1


def test_a_rollout_makes_its_own_room():
    old = [replica("web", 2, "8Gi", on="M1") for _ in range(2)]
    world = World(sized("M1"), sized("M2"), filler("M2", 30), *old)
    assert world.order(replica("web", 2, "8Gi", revision="b2"))[0] == "M1"
    assert world.order(replica("other", 2, "8Gi"))[0] == "M2"


@pytest.mark.parametrize(
    "wish",
    [
        {"affinity": anti_affinity("web")},
        {"affinity": anti_affinity("web", namespaces=["default"])},
        {"affinity": anti_affinity("web", namespaceSelector={})},
        {"topologySpreadConstraints": anyway("web")},
    ],
)
def test_a_wish_to_be_apart_from_its_own_kind_is_decided_and_outranks_size(wish):
    world = World(sized("L"), sized("S1"), sized("S2"))
    assert world.place_all(replica("web", "100m", **wish) for _ in range(6)) == {"L": 2, "S1": 2, "S2": 2}


@pytest.mark.parametrize(("zone_weight", "rack_weight", "winner"), [(90, 10, "M3"), (10, 90, "M2")])
def test_the_heaviest_term_comes_first(zone_weight, rack_weight, winner):
    homes = {"M1": ("a", "1"), "M2": ("a", "2"), "M3": ("b", "1")}
    nodes = [sized(name, zone=zone, labels={"rack": rack}) for name, (zone, rack) in homes.items()]
    affinity = preferring("podAntiAffinity", "web", ZONE, zone_weight)
    terms(affinity).extend(terms(preferring("podAntiAffinity", "web", "rack", rack_weight)))
    assert World(*nodes, replica("web", on="M1")).select(replica("web", affinity=affinity)) == winner


def test_a_node_without_the_label_is_empty_to_anti_affinity_and_shunned_by_schedule_anyway():
    world = World(
        sized("L"), sized("S", labels={"rack": "1"}), replica("web", on="S"), replica("web", on="L")
    )
    assert world.order(replica("web", affinity=preferring("podAntiAffinity", "web", "rack")))[0] == "L"
    assert world.order(replica("web", topologySpreadConstraints=anyway("web", "rack")))[0] == "S"


ADVISED = {
    "pod affinity": replica("web", affinity=preferring("podAffinity", "cache")),
    "in selected namespaces": replica(
        "web", affinity=anti_affinity("web", namespaceSelector={"matchLabels": {"a": "b"}})
    ),
    "a resource claim": replica("web", resourceClaims=[{"name": "gpu"}]),
}


@pytest.mark.parametrize("waiting", ADVISED.values(), ids=ADVISED)
def test_other_preferences_are_left_to_kube_scheduler(waiting):
    world = World(sized("L"), sized("S"))
    assert world.passed(waiting) == ["L", "S"]
    assert world.scores(waiting) == {"L": 10, "S": 0}
    assert world.metric("decisions_total") == world.metric("decisions_total", outcome="advised") == 1
    assert world.metric("holds") == 1


def test_hard_spreading_has_been_applied_already_so_the_pod_is_decided():
    waiting = replica("web", topologySpreadConstraints=anyway("db", when="DoNotSchedule"))
    assert World(sized("L"), sized("S")).passed(waiting) == ["L"]


@pytest.mark.parametrize(("others_at", "on_the_cool_node"), [(20, 1), (60, 2)])
def test_only_a_much_cooler_node_takes_more_than_its_share(others_at, on_the_cool_node):
    busy = ["M1", "M2", "M3"]
    world = World(*map(sized, [*busy, "Mcool"]), *(filler(name, others_at) for name in busy))
    assert world.place_all(replica("web", "100m") for _ in range(4))["Mcool"] == on_the_cool_node


def test_replicas_that_ask_to_be_apart_are_even_over_zones_of_any_size():
    nodes = [*(sized(f"L{n}", zone="a") for n in range(6)), *(sized(f"S{n}", zone="b") for n in range(3))]
    placed = World(*nodes).place_all(replica("web", "100m", affinity=anti_affinity("web")) for _ in range(6))
    assert sum(count for name, count in placed.items() if name.startswith("S")) == 3


def test_a_quorum_of_several_controllers_that_asks_for_other_hosts_gets_other_zones_too():
    nodes = [*(sized(f"L{n}", zone="a") for n in range(3)), sized("S1", zone="b"), sized("S2", zone="c")]
    members = [replica(f"member{n}", "100m", affinity=anti_affinity("quorum")) for n in range(3)]
    for member in members:
        member["metadata"]["labels"]["app"] = "quorum"
    assert World(*nodes).place_all(members) == {"L0": 1, "S1": 1, "S2": 1}


@pytest.mark.parametrize(
    ("percent", "in_a_sync", "winner"), [(80, False, "M2"), (80, True, "M1"), (90, True, "M2")]
)
def test_in_a_sync_old_pods_may_take_a_node_past_the_ceiling_but_not_past_95(percent, in_a_sync, winner):
    old = replica("web", f"{80 * percent}m", "1Gi", on="M1")
    another_rollout = [replica("api", "1m", "1Mi", revision=revision, on="M2") for revision in ("a1", "b2")]
    world = World(sized("M1"), sized("M2"), filler("M2", 40), old, *another_rollout[: 1 + in_a_sync])
    assert world.select(replica("web", "800m", "1Gi", revision="b2")) == winner

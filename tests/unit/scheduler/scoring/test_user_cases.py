"""Cases that a gate or a term is there for. `make bench-rules` runs them with each of those taken out."""

from collections import Counter
from dataclasses import replace

import pytest

from extender.commands.demo.sandbox.objects import node
from extender.model.node import REMOVAL_MARK
from extender.scheduler.strategy import Strategy
from tests.world import (
    GPU,
    World,
    filler,
    limited,
    pod,
    prefers,
    replica,
    running,
    share_of,
    sized,
    stuck,
    with_image,
    with_images,
)
from tools.testbed import preferring

MARK = {"key": REMOVAL_MARK, "value": "1800000000", "effect": "PreferNoSchedule"}


@pytest.mark.parametrize("phase", ["Pending", "Running"], ids=["being created", "never Ready"])
def test_amazon_vpc_cni_59_a_ready_node_whose_pods_cannot_start_gets_no_more(phase):
    healthy, apps = ["M1", "M2", "M3"], ["auth", "docs", "pay", "shop"]
    world = World(*map(sized, [*healthy, "M4"]))
    world.add(*(running(replica(app, "500m", "1Gi"), name) for app in apps for name in healthy))
    world.add(*(stuck(replica(app, "500m", "1Gi"), "M4", phase=phase) for app in apps))
    world.sample(M1=55, M2=55, M3=55, M4=0)
    assert "M4" not in world.place_all(replica(f"next{n}", "200m", "256Mi") for n in range(8))


@pytest.mark.parametrize("strategy", [Strategy.LEVEL, Strategy.SHRINK, Strategy.PACK])
@pytest.mark.parametrize(("percent", "homes"), [(105, {"Mmarked1"}), (60, {"M1", "M2"})])
def test_nodes_marked_for_removal_take_pods_only_if_the_others_have_no_room(strategy, percent, homes):
    marked = [sized(name, taints=[MARK]) for name in ("Mmarked1", "Mmarked2")]
    world = World(sized("M1"), sized("M2"), *marked, filler("M1", 60), filler("M2", 60), strategy=strategy)
    world.sample(M1=(percent, 60), M2=(percent, 60), Mmarked1=0, Mmarked2=0)
    assert set(world.place_all(replica(app, "250m", "1Gi") for app in ("auth", "docs"))) <= homes


def test_a_pool_that_packs_by_requests_leaves_a_marked_node_empty():
    world = World(sized("M1"), sized("M2", taints=[MARK]), filler("M1", 90), strategy=Strategy.PACK)
    assert world.select(pod("100m")) == "M1"


def test_online_services_136_a_light_wish_for_spot_does_not_undo_anti_affinity():
    world = World(sized("Mspot", labels={"spot": "yes"}), *map(sized, ["M1", "M2", "M3"]))
    world.sample(Mspot=(80, 25), M1=25, M2=25, M3=25)
    affinity = prefers(spot=1) | preferring("podAntiAffinity", "gateway")
    placed = world.place_all(replica("gateway", "500m", "512Mi", affinity=affinity) for _ in range(3))
    assert placed == {"Mspot": 1, "M1": 1, "M2": 1}


@pytest.mark.parametrize(("percent", "winner"), [(90, "Mspot"), (98, "M1")])
def test_pods_that_prefer_spot_get_it_until_it_would_pass_100(percent, winner):
    world = World(sized("Mspot", labels={"spot": "yes"}), sized("M1"))
    world.sample(Mspot=(percent, 25), M1=25)
    assert world.select(pod("500m", affinity=prefers(spot=1))) == winner


def memory_or_cpu_is_short(*residents):
    """Whichever the pod mostly needs decides. M1 has 10Gi free, and M2 has 2 cores."""
    world = World(sized("M1"), sized("M2"), sized("L"), pod("500m", "22Gi", on="M1"), pod(6, "12Gi", on="M2"))
    world.add(*(resident for resident, _ in residents))
    world.sample(*((resident, "500m", memory) for resident, memory in residents), seconds=600)
    return world


def test_autoscaler_4086_a_pod_that_comes_back_with_other_requests_uses_what_it_did():
    world = memory_or_cpu_is_short((running(replica("index", "500m", "1Gi"), "L"), "11Gi"))
    assert world.select(replica("index", "510m", "1Gi"), ["M1", "M2"]) == "M2"


@pytest.mark.parametrize("is_seen_to_go", [True, False])
def test_autoscaler_8848_a_member_that_comes_back_counts_for_what_it_used(is_seen_to_go):
    def member(number):
        built = replica("db", "500m", "1Gi", kind="StatefulSet")
        built["metadata"]["name"] = f"db-{number}"
        return built

    members = [running(member(number), "L") for number in range(5)]
    world = memory_or_cpu_is_short(*zip(members, ["11Gi", *["1Gi"] * 4], strict=True))
    world.delete(*members[: 2 * is_seen_to_go])
    assert world.order(member(1), ["M1", "M2"])[0] == "M1"
    assert world.place(member(0), ["M1", "M2"]) == "M2"
    assert world.percent("M2", "memory") == pytest.approx(100 * (12 + 11) / 32, abs=0.1)


@pytest.mark.parametrize(("percent", "winner"), [(31, "M2"), (45, "M1")])
def test_rh_che_1059_a_node_that_has_a_large_image_is_worth_a_little_load(percent, winner):
    nodes = [sized("M1"), with_images(sized("M2"), workspace=10)]
    world = World(*nodes, filler("M1", 30), filler("M2", percent))
    assert world.select(with_image(pod("500m", "1Gi"), "workspace")) == winner


@pytest.mark.parametrize("memory_in_use", ["8Gi", "35.5Gi"])
def test_a_limit_far_above_a_small_node_goes_to_a_busier_large_one(memory_in_use):
    world = World(sized("M"), node("large", 24, "96Gi"), pod("8880m", memory_in_use, on="large"))
    assert world.select(limited(pod("500m", "1Gi"), memory="64Gi")) == "large"


def test_scheduler_plugins_357_a_node_whose_limits_are_three_times_its_memory_is_passed_over():
    greedy = limited(pod(0, "1Mi", on="M1"), memory="96Gi")
    world = World(sized("M1"), sized("M2"), filler("M1", 30), filler("M2", 31), greedy)
    assert world.order(limited(pod(1, "1Gi"), memory="1Gi"))[0] == "M1"
    assert world.order(limited(pod(1, "1Gi"), memory="2Gi"))[0] == "M2"


@pytest.mark.parametrize("is_measured", [False, True])
def test_a_deployment_leaves_idle_gpus_their_cpu(is_measured):
    world = World(node("gpu", 48, "192Gi", more={GPU: 8}), node("a", 24, "96Gi"), node("b", 24, "96Gi"))
    if is_measured:
        world.add(sized("S", unschedulable=True))
        world.sample(S=0)
    placed = Counter(world.place(replica("web", 2, "1Gi"), ["gpu", "a", "b"]) for _ in range(16))
    assert placed["gpu"] <= 6


def test_cloud_platform_2951_the_last_pod_slots_are_left():
    crowds = [
        *(pod("20m", "1Mi", on="M1") for _ in range(103)),
        *(pod("152m", "1Mi", on="M2") for _ in range(20)),
    ]
    world = World(sized("M1"), sized("M2"), *crowds)
    assert world.place_all(pod("50m", "1Mi") for _ in range(6)) == {"M1": 1, "M2": 5}


def test_a_node_of_idle_pods_keeps_room_for_a_new_daemon_set():
    idle = running(pod("7700m", "1Gi"), "M1")
    world = World(sized("M1"), sized("M2"), idle, filler("M2", 40))
    world.sample((idle, "10m", "1Gi"))
    assert world.select(pod("200m")) == "M2"


def test_a_pool_that_packs_leaves_a_node_that_is_known_to_run_hot():
    busy = running(pod(2, "8Gi"), "M1")
    world = World(sized("M1"), sized("M2"), busy, strategy=Strategy.PACK)
    world.sample((busy, "7", "8Gi"))
    assert world.select(pod("500m")) == "M2"


def test_a_cool_node_that_stalls_on_its_disk_gets_no_pod():
    world = World(sized("M1"), sized("M2"))
    world.cache.record(replace(world.samples(M1=20, M2=45), pressure={"M1": 0.6}))
    assert world.select(pod("500m")) == "M2"


def test_mybinder_920_pods_with_no_owner_or_requests_do_not_pile_up():
    world = World(sized("M1"), sized("M2"), sized("M3"))
    world.sample(M1=13, M2=38, M3=38)
    assert max(world.place_all(pod() for _ in range(7)).values()) <= 4


def test_a_pod_goes_where_others_were_preempted_for_it():
    world = World(sized("M1"), sized("M2"), filler("M2", 70))
    assert world.select(pod(1, status={"nominatedNodeName": "M2"})) == "M2"


def test_a_replica_goes_to_no_node_that_plimsoll_knows_nothing_of():
    world = World(sized("M1", zone="a"), replica("web", on="M1"))
    assert world.passed(replica("web"), ["M1", "new"]) == ["M1"]


def test_a_node_that_its_operator_has_softly_tainted_is_kept_for_last():
    tainted = sized("M2", taints=[{"key": "for-batch", "effect": "PreferNoSchedule"}])
    assert World(sized("M1"), tainted, filler("M1", 60)).select(pod(1)) == "M1"


def test_bare_members_of_a_quorum_that_ask_to_be_apart_get_a_node_each():
    world = World(sized("L"), sized("S1"), sized("S2"), filler("S1", 50), filler("S2", 50))
    apart = {"labels": {"app": "etcd"}, "affinity": preferring("podAntiAffinity", "etcd")}
    assert len(world.place_all(pod("100m", **apart) for _ in range(3))) == 3


def test_a_small_zone_gets_one_of_three_replicas():
    nodes = [*(sized(f"L{n}", zone="ab"[n % 2]) for n in range(4)), sized("S", zone="c")]
    assert World(*nodes, filler("S", 70)).place_all(replica("web", "100m") for _ in range(3))["S"] == 1


def test_a_cool_zone_does_not_take_most_of_a_service():
    nodes = [sized(f"M{zone}{n}", zone=zone) for zone in "ab" for n in range(8)]
    world = World(*nodes, *(filler(f"Mb{n}", 20) for n in range(8)))
    placed = world.place_all(replica("web", "100m") for _ in range(8))
    assert sum(count for name, count in placed.items() if name.startswith("Ma")) == 4


def test_a_service_that_scales_up_in_a_lull_counts_for_what_it_usually_uses():
    """M1 has the spare memory and M2 the spare CPU. In the lull, the service needs only memory."""
    first, on_m1, on_m2 = running(replica("web", "100m", "1Gi"), "S"), filler("M1", 5), filler("M2", 5)
    world = World(sized("M1"), sized("M2"), sized("S"), first, on_m1, on_m2)
    others = (on_m1, *share_of("M1", (60, 10)).values()), (on_m2, *share_of("M2", (10, 60)).values())
    world.sample((first, "3", "2Gi"), *others, seconds=3600)
    world.sample((first, "50m", "2Gi"), *others, seconds=120)
    assert world.select(replica("web", "100m", "1Gi"), ["M1", "M2"]) == "M2"


@pytest.mark.parametrize(("seconds_later", "winner"), [(0, "M2"), (300, "M1")])
def test_a_replacement_does_not_go_back_to_the_node_that_it_was_just_evicted_from(seconds_later, winner):
    evicted = running(replica("web", "100m"), "M1")
    evicted["status"]["conditions"].append(
        {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    )
    world = World(sized("M1"), sized("M2"), filler("M2", 40), evicted)
    world.delete(evicted)
    world.now += seconds_later
    assert world.select(replica("web", "100m")) == winner

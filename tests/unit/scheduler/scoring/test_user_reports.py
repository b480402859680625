"""What people hit with other schedulers. Each test names the public report that it restates."""

from collections import Counter

import pytest

from extender.commands.demo.sandbox.objects import node
from extender.scheduler.strategy import Strategy
from tests.world import GPU, World, bound, filler, pod, replica, running, share_of, sized


def test_bk_bcs_25_replicas_follow_node_size():
    world = World(node("big", 48, "512Gi"), node("small", 16, "64Gi"))
    assert world.place_all(replica("web", 1, "2Gi") for _ in range(10)) == {"big": 8, "small": 2}


def test_eru_545_the_emptier_node_is_not_the_better_if_the_pod_would_fill_it():
    world = World(node("two", 2, "64Gi"), node("ten", 10, "64Gi"), pod(1, on="two"), pod(6, on="ten"))
    assert world.select(pod(1)) == "ten"


def test_volcano_5313_a_burst_does_not_herd():
    world = World(sized("S"), sized("M"), sized("L"))
    burst = [pod("250m") for _ in range(56)]
    winners = [world.select(waiting) for waiting in burst]
    assert Counter(winners) == pytest.approx({"S": 8, "M": 16, "L": 32}, abs=1)
    world.add(*map(bound, burst, winners))
    assert world.metric("holds") == 0


def test_kubernetes_105220_pods_without_requests_follow_node_size():
    world = World(sized("S"), sized("M"), sized("L"))
    assert world.place_all(pod() for _ in range(70)) == {"S": 10, "M": 20, "L": 40}


def test_kubernetes_61607_an_empty_node_does_not_take_a_whole_deployment():
    world = World(*map(sized, ["M1", "M2", "M3", "M4"]), *(filler(name, 60) for name in ["M1", "M2", "M3"]))
    assert world.place_all(replica("web", "250m") for _ in range(4))["M4"] == 2


@pytest.mark.parametrize(("strategy", "room"), [(Strategy.LEVEL, []), (Strategy.PACK, ["L"])])
def test_kubernetes_93547_only_packing_leaves_room_for_a_large_pod(strategy, room):
    world = World(*map(sized, ["S1", "S2", "S3", "S4", "L"]), strategy=strategy)
    for _ in range(16):
        waiting = pod(1)
        world.place(waiting, world.ask("filter", waiting)["NodeNames"])
    assert world.ask("filter", pod(12))["NodeNames"] == room


def test_kubernetes_72916_a_replica_on_a_full_node_still_counts_for_its_zone():
    nodes = [sized("M1", zone="a"), sized("M2", zone="a"), sized("M3", zone="b")]
    world = World(*nodes, replica("web", 1, on="M1"), filler("M1", 87), filler("M3", 50))
    assert world.select(replica("web", 1), ["M2", "M3"]) == "M3"


def test_kubernetes_70201_a_node_that_rejects_every_pod_stops_getting_them():
    world = World(*map(sized, ["M1", "M2", "M3"]), filler("M1", 5), filler("M2", 60), filler("M3", 60))
    winners = []
    for _ in range(6):
        waiting = pod("100m")
        winners.append(world.place(waiting))
        if winners[-1] == "M1":
            world.add(bound(waiting, "M1", phase="Failed", reason="UnexpectedAdmissionError"))
    assert winners == ["M1", "M1", "M1", "M2", "M3", "M2"]


@pytest.mark.parametrize(("strategy", "room"), [(Strategy.LEVEL, []), (Strategy.PACK, ["L2"])])
def test_kubernetes_68036_packing_keeps_a_node_of_gpus_whole(strategy, room):
    world = World(sized("L1", more={GPU: 4}), sized("L2", more={GPU: 4}), strategy=strategy)
    world.place_all(pod(devices={GPU: 1}) for _ in range(2))
    assert world.ask("filter", pod(devices={GPU: 4}))["NodeNames"] == room


def test_descheduler_225_equal_requests_and_unequal_use():
    hot, cool = filler("M1", 50), filler("M2", 50)
    world = World(sized("M1"), sized("M2"), hot, cool)
    world.sample((hot, *share_of("M1", 80).values()), (cool, *share_of("M2", 15).values()), M1=80, M2=15)
    assert world.place_all(pod("250m", "512Mi") for _ in range(5)) == {"M2": 5}


def test_koordinator_2531_pods_that_idle_while_they_warm_up():
    world = World(sized("S"), sized("L"))
    placed = []

    def sample(cores, seconds):
        share = {name: 100 * cores * sum(p["spec"]["nodeName"] == name for p in placed) for name in "SL"}
        use = [(replica, f"{cores}", "0") for replica in placed]
        world.sample(*use, seconds=seconds, S=(share["S"] // 4, 0), L=(share["L"] // 16, 0))

    for _ in range(10):
        waiting = replica("web", 1, "0", status={"phase": "Pending"})
        placed.append(bound(waiting, world.place(waiting)))
        sample(0, 30)
    assert Counter(replica["spec"]["nodeName"] for replica in placed) == {"S": 2, "L": 8}

    # Init containers take ten minutes, and only then does the warm-up start.
    sample(0, 600)
    world.add(*(running(replica, replica["spec"]["nodeName"], since=world.now) for replica in placed))
    sample(0, 270)
    assert (world.percent("S"), world.percent("L")) == (50, 50)
    sample(1, 120)
    assert (world.percent("S"), world.percent("L")) == (50, 50)


def test_koordinator_1563_a_frozen_sample_does_not_shut_a_node_out():
    world = World(sized("M1"), sized("M2"), filler("M1", 20), filler("M2", 50))
    world.sample(M1=95, M2=50)
    assert world.order(pod("100m"))[0] == "M2"
    for age in range(60, 2400, 60):
        world.now += 60
        world.cache.record(world.samples(age=age, M1=95))
        world.sample(M2=50)
    assert world.order(pod("100m"))[0] == "M1"
    assert world.metric("usage_coverage_ratio", kind="nodes") == 0.5

    world.now += 4 * 3600
    assert (world.percent("M1"), world.percent("M2")) == (20, 50)
    assert world.metric("usage_source", source="requests") == 1
    world.sample(M1=95, M2=50)
    assert world.order(pod("100m"))[0] == "M2"
    assert world.metric("usage_source", source="requests") == 0


def test_autoscaler_506_when_every_node_is_hot_the_least_bad_gets_the_pod():
    world = World(*map(sized, ["M1", "M2", "M3"]), *(filler(name, 30) for name in ["M1", "M2", "M3"]))
    world.sample(M1=96, M2=95, M3=97)
    assert world.ask("filter", pod(1))["NodeNames"] == ["M1", "M2", "M3"]
    assert world.select(pod(1)) == "M2"


def test_scheduler_plugins_350_services_that_are_hungry_to_start_do_not_pile_up():
    old = ["M1", "M2", "M3"]
    world = World(*map(sized, [*old, "M4"]), *(filler(name, 40) for name in old))
    services = [f"service{number}" for number in range(12)]
    earlier = [running(replica(name, "100m", "100Mi"), "M1", since=world.now) for name in services]
    world.add(*earlier)
    world.sample(*((replica, "2", "100Mi") for replica in earlier), seconds=270)
    world.sample(*((replica, "100m", "100Mi") for replica in earlier), seconds=600)
    world.delete(*earlier)
    assert max(world.place_all(replica(name, "100m", "100Mi") for name in services).values()) <= 4


def test_koordinator_2076_load_outside_pods_is_not_forgotten_when_metrics_stop():
    world = World(sized("M1"), sized("M2"), filler("M2", 50))
    world.sample(M1=95, M2=50)
    for _ in range(10):
        world.sample(seconds=60, M2=50)
        assert world.order(pod("100m", "400Mi"))[0] == "M2"


def test_koordinator_2307_a_jump_in_memory_counts_from_the_next_sample():
    first, second = filler("M1", 60), filler("M2", 70)
    world = World(sized("M1"), sized("M2"), first, second)

    def sample(percent, seconds):
        pods = [(first, *share_of("M1", (60, percent)).values()), (second, *share_of("M2", 70).values())]
        world.sample(*pods, seconds=seconds, M1=(60, percent), M2=70)

    sample(60, 3600)
    assert world.order(pod("100m", "400Mi"))[0] == "M1"
    sample(90, 30)
    assert world.order(pod("100m", "400Mi"))[0] == "M2"

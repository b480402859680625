"""What people hit with other schedulers. Each test names the public report that it restates."""

from collections import Counter

import pytest

from extender.placement.policy import Strategy
from extender.sandbox.objects import node
from tests.world import GPU, ROOT, World, bound, filler, pod, replica, sized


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


def test_the_readme_says_that_large_pods_and_gpus_need_pack():
    limits = (ROOT / "README.md").read_text().partition("## When it will not help")[2].partition("\n## ")[0]
    assert all(word in limits for word in ["large pod", "GPU", "`pack`"])

"""The gates and the terms of the score, but for those that spread replicas; and the strategies."""

import pytest

from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.demo.sandbox.objects import node
from extender.scheduler.strategy import Strategy
from tests.world import GPU, START, World, bound, filler, pod, prefers, replica, sized

SOFT = {"key": "leaving", "effect": "PreferNoSchedule"}


def rejected(node_name, reason="UnexpectedAdmissionError", **status):
    return bound(pod(1), node_name, phase="Failed", reason=reason, **status)


def test_a_pod_looks_for_what_it_needs_most():
    world = World(sized("M1"), sized("M2"), pod(5, "2Gi", on="M1"), pod(1, "20Gi", on="M2"))
    assert world.order(pod(1, "100Mi"))[0] == "M2"
    assert world.order(pod("50m", "4Gi"))[0] == "M1"


def test_a_pod_that_wants_nothing_weighs_resources_equally():
    world = World(sized("M1"), sized("M2"), pod(1, "24Gi", on="M1"), pod(2, "1Gi", on="M2"))
    assert world.select(pod(0, "0")) == "M2"


def test_equal_nodes_go_by_name_whatever_order_they_are_asked_in():
    assert World(sized("M2"), sized("M3"), sized("M1")).order(pod(1)) == ["M1", "M2", "M3"]


def test_with_one_resource_the_other_is_ignored():
    things = [sized("M1"), sized("M2"), pod(1, "26Gi", on="M1"), pod(2, "1Gi", on="M2")]
    assert World(*things).select(pod(1, "4Gi")) == "M2"
    assert World(*things, resources=("cpu",)).select(pod(1, "4Gi")) == "M1"


def test_a_named_resource_is_levelled_by_requests():
    things = [
        sized("L1", more={GPU: 8}),
        sized("L2", more={GPU: 8}),
        pod(1, on="L1", devices={GPU: 4}),
        pod(4, on="L2"),
    ]
    assert World(*things).select(pod(1, devices={GPU: 1})) == "L1"
    assert World(*things, resources=("cpu", "memory", GPU)).select(pod(1, devices={GPU: 1})) == "L2"


def test_a_resource_that_a_node_lacks_is_left_out_and_does_not_count_as_free():
    things = [sized("M1"), sized("M2", more={GPU: 4}), filler("M1", 50), filler("M2", 45)]
    world = World(*things, pod(0, "0", on="M2", devices={GPU: 2}), resources=("cpu", "memory", GPU))
    assert world.select(pod(0, "0")) == "M2"


def test_a_node_of_no_size_comes_last():
    assert World(node("A", 0, "0"), sized("M"), filler("M", 50)).order(pod(1)) == ["M", "A"]


def test_terminating_pods_count_and_finished_ones_do_not():
    leaving = filler("M1", 50)
    leaving["metadata"]["deletionTimestamp"] = stamp(START)
    world = World(sized("M1"), sized("M2"), leaving, bound(filler("M2", 70), "M2", phase="Succeeded"))
    assert world.select(pod(1)) == "M2"


def test_a_nominated_node_wins():
    world = World(sized("M1"), sized("M2", taints=[SOFT]), filler("M2", 95))
    assert world.select(pod(1, status={"nominatedNodeName": "M2"})) == "M2"
    assert world.select(pod(1, status={"nominatedNodeName": "M2"}), ["M1"]) == "M1"


class TestTrouble:
    @pytest.fixture
    def world(self):
        return World(sized("M1"), sized("M2"), filler("M2", 60))

    @pytest.mark.parametrize("reason", ["Evicted", "OutOfcpu", "UnexpectedAdmissionError"])
    def test_three_rejections_in_ten_minutes(self, world, reason):
        world.add(rejected("M1", reason), rejected("M1", reason))
        assert world.order(pod(1))[0] == "M1"
        world.add(rejected("M1", reason))
        assert world.order(pod(1))[0] == "M2"
        world.now += 601
        assert world.order(pod(1))[0] == "M1"

    def test_a_pod_that_becomes_ready_clears_it(self, world):
        starting = pod("10m", on="M1", status={"phase": "Pending"})
        world.add(starting, *(rejected("M1") for _ in range(3)))
        world.add(bound(starting, "M1", phase="Running", conditions=[{"type": "Ready", "status": "True"}]))
        assert world.order(pod(1))[0] == "M1"

    def test_a_pod_that_was_ready_long_before_does_not(self, world):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(START - 300)}
        world.add(*(rejected("M1") for _ in range(3)), pod("10m", on="M1", status={"conditions": [ready]}))
        assert world.order(pod(1))[0] == "M2"

    @pytest.mark.parametrize(
        "failures",
        [
            [rejected("M1", "DeadlineExceeded") for _ in range(3)],
            [rejected("M1", None) for _ in range(3)],
            [rejected("M1", startTime=stamp(START - 3600)) for _ in range(3)],
            [rejected("M1")] * 3,
        ],
        ids=["own deadline", "crashed", "old, found by a list", "one pod seen thrice"],
    )
    def test_what_is_not_trouble(self, world, failures):
        world.add(*failures)
        assert world.order(pod(1))[0] == "M1"

    def test_it_outranks_a_preference_and_still_only_orders(self):
        world = World(sized("M1", labels={"ssd": ""}), sized("M2"), *(rejected("M1") for _ in range(3)))
        assert world.select(pod(1, affinity=prefers(ssd=100))) == "M2"
        assert world.select(pod(1), ["M1"]) == "M1"


class TestNodePreferences:
    def test_fewest_untolerated_soft_taints(self):
        other = SOFT | {"key": "other"}
        world = World(
            sized("L1", taints=[SOFT, other]), sized("L2", taints=[SOFT]), sized("S"), filler("S", 90)
        )
        assert world.order(pod("100m")) == ["S", "L2", "L1"]
        assert world.order(pod("100m", tolerations=[{"key": "leaving", "operator": "Exists"}])) == [
            "L2",
            "S",
            "L1",
        ]

    def test_weights_add_up_and_taints_come_first(self):
        both = {"ssd": "", "fast": ""}
        world = World(
            sized("L1", labels=both, taints=[SOFT]),
            sized("L2"),
            sized("M", labels={"new": ""}),
            sized("S", labels=both),
        )
        assert world.order(pod(1, affinity=prefers(ssd=30, fast=30, new=50))) == ["S", "M", "L2", "L1"]


class TestHeadroom:
    def test_over_the_ceiling_on_any_resource_comes_last(self):
        things = [sized("M1"), sized("M2"), pod(1, "28Gi", on="M1"), pod(5, "1Gi", on="M2")]
        assert World(*things).select(pod(1, "100Mi")) == "M2"
        assert World(*things, ceiling=0.9).select(pod(1, "100Mi")) == "M1"

    def test_exactly_at_the_ceiling_is_under_it(self):
        world = World(sized("M1"), sized("M2"), pod("6700m", "1Gi", on="M1"), pod(1, "20Gi", on="M2"))
        assert world.select(pod("100m", "4Gi")) == "M1"

    def test_over_it_the_least_full_on_its_fullest_resource_wins(self):
        world = World(sized("M1"), sized("M2"), pod(1, "31Gi", on="M1"), filler("M2", 88))
        assert world.select(pod("100m", "10Mi")) == "M2"

    def test_the_last_pod_slots_are_kept_for_daemon_sets(self):
        crowded = [pod("1m", "1Mi", on="L") for _ in range(107)]
        world = World(sized("L"), sized("M1"), sized("M2"), filler("M1", 60), filler("M2", 90), *crowded)
        assert world.order(pod("100m")) == ["M1", "L", "M2"]

    def test_the_last_of_the_requests_is_kept_too(self):
        world = World(sized("M1"), sized("M2"), pod(1, "31Gi", on="M1"), filler("M2", 60), resources=("cpu",))
        assert world.select(pod(1, "512Mi")) == "M2"


class TestStrategies:
    def test_pack_fills_a_node_past_the_ceiling(self):
        world = World(sized("M1"), sized("M2"), filler("M2", 90), strategy=Strategy.PACK)
        assert world.select(pod("500m")) == "M2"

    def test_pack_keeps_preferences_and_the_first_two_replicas_apart(self):
        world = World(
            sized("M1"), sized("M2"), sized("M3", taints=[SOFT]), filler("M3", 50), strategy=Strategy.PACK
        )
        assert world.place_all(replica("web", 1) for _ in range(6)) == {"M1": 5, "M2": 1}

    def test_pack_follows_the_device_and_not_the_cpu(self):
        nodes = [sized("L1", more={GPU: 4}), sized("L2", more={GPU: 4})]
        world = World(*nodes, pod(6, on="L1"), pod(1, on="L2", devices={GPU: 2}), strategy=Strategy.PACK)
        assert world.select(pod(1, devices={GPU: 1})) == "L2"

    @pytest.mark.parametrize(
        ("default", "annotation", "passed"),
        [
            ("level", "pack", ["M2"]),
            ("pack", "level", ["M1"]),
            ("none", "level", ["M1"]),
            ("level", "none", ["M1", "M2"]),
            ("pack", "typo", ["M2"]),
        ],
    )
    def test_the_annotation_overrides_the_default(self, default, annotation, passed, caplog):
        world = World(sized("M1"), sized("M2"), filler("M2", 50), strategy=Strategy(default))
        assert world.passed(pod(1, annotations={"plimsoll/strategy": annotation})) == passed
        assert ("must be level, shrink, pack or none" in caplog.text) == (annotation == "typo")

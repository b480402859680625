import pytest

from tests.world import World, bound, filler, pod, sized


@pytest.fixture
def world():
    return World(sized("M1"), sized("M2"), sized("M3"), filler("M2", 5), filler("M3", 10))


def test_a_hold_counts_against_the_next_pod(world):
    assert [world.select(pod(2)) for _ in range(3)] == ["M1", "M2", "M3"]
    assert world.metric("holds") == 3


@pytest.mark.parametrize(("node", "outcome"), [("M1", "landed"), ("M3", "elsewhere")])
def test_binding_anywhere_ends_it_and_the_pod_counts_once(world, node, outcome):
    waiting = pod(2)
    world.select(waiting)
    world.add(bound(waiting, node))
    assert world.metric("holds") == 0
    assert world.metric("holds_ended_total") == world.metric("holds_ended_total", outcome=outcome) == 1
    assert world.metric("node_utilization_ratio", resource="cpu") == pytest.approx(0.25 + 0.15)


def test_deletion_ends_it(world):
    waiting = pod(2)
    world.select(waiting)
    world.add(waiting)
    assert world.metric("holds") == 1
    world.delete(waiting)
    assert world.metric("holds_ended_total", outcome="deleted") == 1
    assert world.select(pod(2)) == "M1"


def test_it_lasts_ten_minutes(world):
    world.select(pod(2))
    world.now += 599
    assert world.metric("holds") == 1
    world.now += 2
    assert world.select(pod(2)) == "M1"
    assert world.metric("holds_ended_total", outcome="expired") == 1


def test_a_pod_without_a_uid_is_answered_and_not_held(world):
    waiting = pod(2)
    del waiting["metadata"]["uid"]
    assert [world.select(waiting) for _ in range(2)] == ["M1", "M1"]
    assert world.metric("holds") == 0


def test_a_second_select_means_that_the_binding_failed(world):
    waiting = pod(2)
    assert [world.select(waiting) for _ in range(4)] == ["M1", "M2", "M3", "M1"]
    assert world.metric("holds") == 1


def test_a_binding_that_outlasts_the_hold_is_still_known_to_have_failed(world):
    waiting = pod(2)
    world.select(waiting)
    world.now += 610
    assert world.metric("holds") == 0
    assert world.select(waiting) == "M2"


def test_prioritize_after_a_timed_out_select_is_the_same_attempt(world):
    waiting = pod(2)
    world.select(waiting)
    assert [world.scores(waiting)["M1"] for _ in range(2)] == [10, 10]
    assert world.metric("holds") == 1
    assert world.select(waiting) == "M1"


def test_a_question_that_arrives_after_the_pod_is_bound_or_gone_holds_nothing(world):
    landed, deleted = pod(2), pod(2)
    world.add(bound(landed, "M3"))
    world.delete(deleted)
    world.select(landed)
    world.select(deleted)
    assert world.metric("holds") == 0
    assert world.metric("node_requested_ratio", node="M3", resource="cpu") == 0.35


def refused(waiting, reason="Unschedulable", message="0/3 nodes are available"):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return waiting | {"status": {"conditions": [condition]}}


@pytest.mark.parametrize("reason", ["Unschedulable", "SchedulerError"])
def test_a_failed_attempt_ends_it_and_that_node_then_comes_last_for_the_pod(world, reason):
    waiting = pod(2)
    world.select(waiting)
    world.add(refused(waiting, reason))
    assert (world.metric("holds"), world.metric("holds_ended_total", outcome="failed")) == (0, 1)
    assert world.select(waiting) == "M2"
    assert world.select(pod(2)) == "M1"


def test_the_failure_before_this_attempt_does_not_end_it_and_the_next_one_does(world):
    waiting = refused(pod(2))
    world.select(waiting)
    world.add(waiting, refused(waiting, "SchedulingGated"))
    assert world.metric("holds") == 1
    world.add(refused(waiting, message="rejected at Permit"))
    assert world.metric("holds") == 0


@pytest.mark.parametrize(
    "group", [{"schedulingGroup": {"podGroupName": "a"}}, {"workloadRef": {"name": "a"}}]
)
def test_a_pod_group_is_tried_without_binding_so_it_blames_no_node_and_is_held_briefly(world, group):
    first, second = pod(2, **group), pod(2, **group)
    assert [world.select(attempted) for attempted in (first, second, first, second)] == [
        "M1",
        "M2",
        "M1",
        "M2",
    ]
    world.now += 11
    assert world.metric("holds") == 0


@pytest.mark.parametrize(
    ("settings", "counted"),
    [({}, 1), ({"resourceClaims": [{"name": "gpu"}]}, 0), ({"schedulingGroup": {"podGroupName": "a"}}, 0)],
)
def test_a_pod_that_kube_scheduler_may_be_holding_back_is_not_unattempted(world, settings, counted):
    world.add(pod(1, **settings))
    assert world.metric("unattempted_pods") == counted

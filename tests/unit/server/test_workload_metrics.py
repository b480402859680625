"""`plimsoll_workload_usage_request_ratio`, as a scrape shows it."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from extender.scheduler.cache.queries.over_request import MeasuredPods
from tests.world import START, World, pod, replica, running, sized

WEB = "default/Deployment/web"


def ratios(world):
    families = text_string_to_metric_families(world.http.get("/metrics").text)
    (family,) = (family for family in families if family.name == "plimsoll_workload_usage_request_ratio")
    return {(sample.labels["workload"], sample.labels["resource"]): sample.value for sample in family.samples}


def measured(*samples):
    """Each sample is (pod, cpu, memory)."""
    world = World(sized("L"), *(sample[0] for sample in samples))
    world.sample(*samples)
    return world


def web(cpu="1", memory="1Gi", since=START - 3600, **settings):
    return running(replica("web", cpu, memory, **settings), "L", since)


def test_it_is_the_use_of_every_revision_over_their_requests():
    world = measured((web("1"), "3", "2Gi"), (web("3", revision="b2"), "3", "3Gi"))
    assert ratios(world) == {(WEB, "cpu"): 1.5, (WEB, "memory"): 2.5}


def test_the_label_is_the_same_after_a_rollout():
    old, new = web(), web(revision="b2", since=START)
    world = measured((old, "2", "1Gi"))
    assert ratios(world) == {(WEB, "cpu"): 2}
    world.delete(old)
    world.add(new)
    world.sample((new, "9", "1Gi"), seconds=270)
    assert ratios(world) == {}
    world.sample((new, "3", "1Gi"), seconds=60)
    assert ratios(world) == {(WEB, "cpu"): 3}


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_other_controllers_are_named_by_their_kind(kind):
    assert ratios(measured((web(kind=kind), "2", "1Gi"))) == {(f"default/{kind}/web", "cpu"): 2}


def terminating(built):
    built["metadata"]["deletionTimestamp"] = "2027-01-15T08:00:00Z"
    return built


@pytest.mark.parametrize(
    "left_out",
    [
        pytest.param(web(None, None), id="no request"),
        pytest.param(web(since=START - 60), id="warming up"),
        pytest.param(terminating(web()), id="terminating"),
        pytest.param(web(kind="Job"), id="a Job"),
        pytest.param(web(kind="Node"), id="a static pod"),
        pytest.param(running(pod("1", "1Gi"), "L"), id="no controller"),
    ],
)
def test_pods_that_are_left_out(left_out):
    assert ratios(measured((left_out, "8", "8Gi"))) == {}
    assert ratios(measured((left_out, "8", "8Gi"), (web(), "2", "1Gi"))) == {(WEB, "cpu"): 2}


def test_a_container_without_a_request_adds_no_default_to_the_requests():
    built = web("500m", None)
    built["spec"]["containers"].append({"name": "sidecar", "image": "sidecar"})
    assert ratios(measured((built, "1", "8Gi"))) == {(WEB, "cpu"): 2}


def test_a_resize_in_place_counts_at_once():
    built = web()
    world = measured((built, "3", "1Gi"))
    built["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2"
    world.add(built)
    assert ratios(world) == {(WEB, "cpu"): 1.5}


def test_an_estimate_never_stands_for_a_sample():
    world = measured((web(), "2", "1Gi"))
    world.add(web("4"))
    assert ratios(world) == {(WEB, "cpu"): 2}
    world.now += 181
    assert ratios(world) == {}


@pytest.mark.parametrize(
    ("cpu", "memory", "expected"),
    [("109m", "143Mi", {}), ("110m", "144Mi", {(WEB, "cpu"): 11, (WEB, "memory"): 9})],
)
def test_a_tiny_request_shows_only_once_each_pod_is_far_over_it(cpu, memory, expected):
    assert ratios(measured(*((web("10m", "16Mi"), cpu, memory) for _ in range(3)))) == expected


def test_only_the_fifty_that_are_furthest_over_on_either_resource_are_exported(monkeypatch):
    monkeypatch.setattr("extender.scheduler.cache.queries.over_request._PODS_PER_BATCH", 7)
    samples = [
        (running(replica(f"app{number}", "100m", "1Gi"), "L"), f"{200 + number}m", "1Gi")
        for number in range(60)
    ]
    world = measured(*samples, (web(), "1", "3Gi"))
    furthest = {(f"default/Deployment/app{number}", "cpu") for number in range(11, 60)}
    assert set(ratios(world)) == {(WEB, "memory"), *furthest}


def test_a_pod_that_is_replaced_during_a_scrape_does_not_lend_its_ratio_to_another_workload(monkeypatch):
    leaving = web()
    world = measured((leaving, "2", "1Gi"))
    rank = MeasuredPods.furthest_over_requests

    def rank_while_the_pod_is_replaced(pods, limit):
        world.delete(leaving)
        world.add(running(replica("other", "1", "1Gi"), "L"))
        return rank(pods, limit)

    monkeypatch.setattr(MeasuredPods, "furthest_over_requests", rank_while_the_pod_is_replaced)
    assert ratios(world) == {}

"""A node that stays Ready while its pods do not: when it is in trouble, and when it is not."""

from collections import Counter

import pytest

from extender.commands.demo.sandbox.kubelet import stamp
from extender.model.node import HOSTNAME
from extender.snapshot.from_files import load_snapshot
from tests.commands import measured, run
from tests.world import START, World, bound, filler, pod, replica, running, sized, stuck

APPS = ["auth", "docs", "pay"]


def small(app, **settings):
    return replica(app, "10m", "10Mi", **settings)


def things(stuck_pods, ready_pods=None):
    """M2 is half full, so a new pod goes to M1 unless that is in trouble."""
    ready_pods = [running(small(app), "M2") for app in APPS] if ready_pods is None else ready_pods
    return [sized("M1"), sized("M2"), filler("M2", 50), *ready_pods, *stuck_pods]


def in_trouble(world):
    return sorted(node["name"] for node in world.http.get("/top").json["nodes"] if node["trouble"])


def created(built, at):
    built["metadata"]["creationTimestamp"] = stamp(at)
    return built


def labelled(built, revision):
    built["metadata"]["labels"]["controller-revision-hash"] = revision
    return built


def terminating(built):
    built["metadata"]["deletionTimestamp"] = stamp(START)
    return built


@pytest.fixture
def stuck_pods():
    return [stuck(small(app), "M1") for app in APPS]


def test_it_begins_after_five_minutes_with_no_event_to_say_so():
    world = World(*things([stuck(small(app), "M1", since=START) for app in APPS]))
    world.now += 299
    assert (in_trouble(world), world.order(pod(1))[0]) == ([], "M1")
    world.now += 1
    assert (in_trouble(world), world.order(pod(1))[0]) == (["M1"], "M2")
    assert world.metric("node_in_trouble", node="M1", reason="pods_stuck") == 1
    assert world.select(pod(1), ["M1"]) == "M1"


def test_a_pod_that_its_kubelet_has_said_nothing_of_counts_from_its_creation():
    silent = [created(bound(small(app), "M1", phase="Pending"), START - 400) for app in APPS]
    assert in_trouble(World(*things(silent))) == ["M1"]


JUST_BOUND = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(START)}
NOT_THE_NODES_FAULT = {
    "two workloads": things([stuck(small(app), "M1") for app in [*APPS[:2], *APPS[:2]]]),
    "a bad release": things([stuck(small(app, revision="b2"), "M1") for app in APPS]),
    "a StatefulSet's bad release": things(
        [stuck(labelled(small(app, kind="StatefulSet"), "new"), "M1") for app in APPS],
        [running(labelled(small(app, kind="StatefulSet"), "old"), "M2") for app in APPS],
    ),
    "Ready only on that node": things(
        [stuck(small(app), "M1") for app in APPS], [running(small(app), "M1") for app in APPS]
    ),
    "DaemonSets": things(
        [stuck(small(app, kind="DaemonSet"), "M1") for app in APPS],
        [running(small(app, kind="DaemonSet"), "M2") for app in APPS],
    ),
    "pods that select the node": things(
        [stuck(small(app, nodeSelector={HOSTNAME: "M1"}), "M1") for app in APPS]
    ),
    "pods that are terminating": things([terminating(stuck(small(app), "M1")) for app in APPS]),
    "pods that waited long for a new node": things(
        [
            created(bound(small(app), "M1", phase="Pending", conditions=[JUST_BOUND]), START - 900)
            for app in APPS
        ]
    ),
    "a typed file with no status": things([created(small(app, on="M1"), START - 900) for app in APPS]),
}


@pytest.mark.parametrize("cluster", NOT_THE_NODES_FAULT.values(), ids=NOT_THE_NODES_FAULT)
def test_what_blames_no_node(cluster):
    world = World(*cluster)
    assert (in_trouble(world), world.order(pod(1))[0]) == ([], "M1")


@pytest.mark.parametrize(
    "mend",
    [
        lambda world, first: world.add(running(first, "M1", since=START)),
        lambda world, first: world.delete(first),
        lambda world, _: world.add(running(created(pod("10m"), START), "M1", since=START)),
    ],
    ids=["a pod recovers", "a pod goes", "a newer pod becomes Ready"],
)
def test_what_ends_it(stuck_pods, mend):
    world = World(*things(stuck_pods))
    assert in_trouble(world) == ["M1"]
    mend(world, stuck_pods[0])
    assert (in_trouble(world), world.order(pod(1))[0]) == ([], "M1")


def test_an_older_pod_or_a_daemon_sets_that_is_ready_does_not_end_it(stuck_pods):
    older, agent = created(pod("10m"), START - 7200), created(small("agent", kind="DaemonSet"), START)
    assert in_trouble(World(*things(stuck_pods), running(older, "M1"), running(agent, "M1", START))) == ["M1"]


def test_a_newer_pod_that_is_ready_only_for_a_while_does_not_end_it(stuck_pods):
    newer = created(pod("10m"), START)
    world = World(*things(stuck_pods), running(newer, "M1", since=START))
    world.add(stuck(newer, "M1", since=START, phase="Running"))
    assert in_trouble(world) == ["M1"]


def test_one_pod_may_try_after_each_ten_minutes(stuck_pods):
    world = World(*things(stuck_pods))
    for seconds, expected in [(0, 0), (599, 0), (1, 1), (599, 0), (1, 1)]:
        world.now += seconds
        assert Counter(world.select(pod("10m")) for _ in range(4))["M1"] == expected
        assert in_trouble(world) == ["M1"]


@pytest.mark.parametrize(("nodes", "blamed"), [(2, ["M1"]), (5, ["M1"]), (6, ["M0", "M1"])])
def test_at_most_a_third_of_a_pool_is_blamed_and_the_worst_come_first(nodes, blamed):
    names, apps = [f"M{number}" for number in range(nodes)], [*APPS, "shop"]
    elsewhere = [sized("L", labels={"plimsoll/pool": "other"}), *(running(small(app), "L") for app in apps)]
    everywhere = [stuck(small(app), name) for app in APPS for name in names]
    world = World(*map(sized, names), *elsewhere, *everywhere, stuck(small("shop"), "M1"))
    assert in_trouble(world) == blamed


def test_a_node_that_goes_is_no_longer_named(stuck_pods):
    world = World(*things(stuck_pods))
    assert in_trouble(world) == ["M1"]
    world.cache.remove_node("M1")
    assert world.metric("node_in_trouble") == 0


@pytest.mark.parametrize(("ready_revision", "expected"), [("new", ["M1"]), ("old", [])])
def test_a_snapshot_keeps_what_tells_it(tmp_path, ready_revision, expected):
    cluster = things(
        [stuck(labelled(small(app, kind="StatefulSet"), "new"), "M1") for app in APPS],
        [running(labelled(small(app, kind="StatefulSet"), ready_revision), "M2") for app in APPS],
    )
    (tmp_path / "saved").write_text(run(tmp_path, measured(cluster), "snapshot").stdout)
    assert in_trouble(World(cache=load_snapshot(tmp_path / "saved"))) == expected

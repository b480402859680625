"""Which nodes are chosen as spare when some cannot be emptied, and how those that stay are explained."""

from types import SimpleNamespace

import pytest

from extender.commands.demo.sandbox.kubelet import node_metrics, stamp
from extender.commands.demo.sandbox.objects import node
from extender.commands.rebalance.blocked_nodes import BlockedNodes
from extender.model.disruption.autoscalers import FLOOR_LABEL, AutoscalerFlags
from extender.model.disruption.eviction import DO_NOT_DISRUPT, EVICT, SAFE_TO_EVICT
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.node import REMOVAL_MARK
from extender.scheduler.cache.pods import SINGLE_REPLICA_AFTER_SECONDS
from extender.scheduler.strategy import Strategy
from tests.commands import answer, service
from tests.unit.scheduler.cache.test_scale_down_blockers import (
    CA,
    DISK,
    KARPENTER,
    cluster,
    on_m4,
    system_pod,
)
from tests.unit.scheduler.test_asking import run as ask
from tests.world import GPU, START, World, replica, running, sized

NO_LOCAL_STORAGE = AutoscalerFlags(skip_nodes_with_local_storage=False)


def pool(*on_m1, labels=CA, **policy):
    """Four nodes, of which one can go. M1 is 60% requested with `on_m1`, and the others are 62.5%."""
    nodes = [sized(f"M{number}", labels=labels) for number in range(1, 5)]
    web = [*service("web", *["M1"] * 8, *["M2", "M3", "M4"] * 10, memory="1Gi"), *on_m1]
    return World(*nodes, *web, **{"strategy": Strategy.SHRINK} | policy)


def app(*homes, name="app", cpu="800m", **settings):
    return service(name, *homes, cpu=cpu, memory="1Gi", **settings)


def with_singles_everywhere(**settings):
    others = [pod for home in ("M2", "M3", "M4") for pod in app(home, name=f"on-{home}", cpu="10m")]
    return pool(*app("M1", name="a", cpu="400m"), *app("M1", name="b", cpu="400m"), *others, **settings)


def top(world):
    return {entry["name"]: entry for entry in world.http.get("/top").json["nodes"]}


def spare(world):
    return {name for name, entry in top(world).items() if entry["spare"]}


def text_of(world):
    return " ".join(ask(world, "top").stdout.split())


def test_a_spare_node_that_single_replicas_keep_is_explained_by_top_and_the_metrics():
    world = with_singles_everywhere()
    kept_by = top(world)["M1"]["keptBy"]
    assert spare(world) == {"M1"}
    assert (kept_by["cause"], kept_by["pods"], kept_by["requested"]) == ("single_replica", 2, 60)
    text = text_of(world)
    for value in (kept_by["pod"], "2 pods", NotEvictable.LAST_REPLICA, "60%", "50%", f'{EVICT}: "always"'):
        assert value in text
    assert "downtime" in text
    assert world.metric("pool_blocked_nodes", pool="a", reason="single_replica") == 1
    assert world.metric("pool_blocking_pods", pool="a", reason="single_replica") == 2


HOST_PATH = {"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]}
# Each is of two replicas on M1, and has why `rebalance` would not move them.
PAIRS = {
    "plain replicas": ({}, None),
    "a StatefulSet": ({"kind": "StatefulSet"}, "stateful_set"),
    "one that accepts downtime": ({"kind": "StatefulSet", "annotations": {EVICT: "always"}}, None),
    "a Job": ({"kind": "Job"}, "no_replica_set"),
    "an annotation": ({"annotations": {EVICT: "false"}}, "eviction_annotation"),
    "an annotation that expires": ({"annotations": {DO_NOT_DISRUPT: "9h"}}, None),
    "a system priority": ({"priority": 2_000_000_000}, "system_priority"),
    "a hostPath": (HOST_PATH, "host_path"),
    "an emptyDir": (DISK, "empty_dir"),
    "an emptyDir that may be lost": (DISK | {"annotations": {SAFE_TO_EVICT: "true"}}, None),
    "a mesh's volume": ({"volumes": [{"name": "istio-data", "emptyDir": {}}]}, None),
}


@pytest.mark.parametrize(("settings", "cause"), PAIRS.values(), ids=PAIRS)
def test_a_node_that_rebalance_cannot_empty_is_spare_only_if_no_other_can_be(settings, cause):
    world = pool(*app("M1", "M1", cpu="400m", **settings), autoscaler_flags=NO_LOCAL_STORAGE)
    assert spare(world) == ({"M4"} if cause else {"M1"})
    world.add(*app("M2", "M3", "M4", name="db", cpu="10m", kind="StatefulSet"))
    assert spare(world) == {"M1"}
    assert (top(world)["M1"]["keptBy"] or {}).get("cause") == cause


def test_of_seven_nodes_the_two_emptiest_are_passed_over_for_their_single_replicas():
    nodes = [sized(f"M{number}", labels=CA) for number in range(1, 8)]
    web = service("web", *["M1", "M2"] * 7, *["M3", "M4", "M5", "M6", "M7"] * 10, memory="1Gi")
    world = World(
        *nodes, *web, *app("M1", name="a"), *app("M2", name="b"), strategy=Strategy.SHRINK, ceiling=0.95
    )
    assert spare(world) == {"M6", "M7"}
    assert not any(entry["keptBy"] for entry in top(world).values())


def test_a_single_replica_is_no_obstacle_where_the_autoscaler_would_evict_it():
    assert spare(pool(*app("M1"))) == {"M4"}
    marked, half_full = pool(*app("M1")), pool(*app("M1", cpu="0"))
    marked.add(sized("M1", labels=CA, taints=[{"key": REMOVAL_MARK, "effect": "PreferNoSchedule"}]))
    no_gpu_requested = pool(*app("M1"))
    no_gpu_requested.add(*(node(name, 8, "32Gi", labels=CA, more={GPU: 1}) for name in ("M1", "M2")))
    for world in (marked, half_full, no_gpu_requested, pool(*app("M1"), labels=KARPENTER)):
        assert (spare(world), top(world)["M1"]["keptBy"]) == ({"M1"}, None)


def test_a_replica_whose_sibling_has_just_gone_is_single_only_after_a_while():
    first, second = app("M1", "M1", cpu="400m")
    world = pool(first, second)
    world.delete(first)
    assert spare(world) == {"M1"}
    assert world.select(replica("app", "400m", "1Gi"), ["M1", "M4"]) == "M4"
    world.now += 60
    assert spare(world) == {"M1"}

    scaled_down = pool(first, second)
    scaled_down.delete(first)
    scaled_down.now += SINGLE_REPLICA_AFTER_SECONDS
    assert spare(scaled_down) == {"M4"}


@pytest.mark.parametrize(("replicas", "expected"), [(1, "M4"), (2, "M1"), (3, "M1")])
@pytest.mark.parametrize("surges", [True, False])
def test_the_choice_holds_while_a_workload_rolls(replicas, expected, surges):
    *going, last = app(*["M1"] * replicas, cpu="300m")
    world = pool(*going, last)

    def start():
        new = running(replica("app", "10m", revision="b2"), "M2", since=world.now)
        new["metadata"]["creationTimestamp"] = stamp(world.now)
        world.add(new)

    for old in going:
        steps = [start, lambda old=old: world.delete(old)]
        for step in steps if surges else reversed(steps):
            step()
            world.now += 30
            assert spare(world) == {expected}
    start()
    assert spare(world) == {expected}


def test_top_counts_every_pod_of_every_cause_and_warns_of_lost_data():
    world = World(*cluster(CA, *(on_m4(**DISK) for _ in range(5))))
    assert top(world)["M4"]["keptBy"]["pods"] == 5
    text = text_of(world)
    assert "M4 is kept by 5 pods such as default/" in text
    assert f'{SAFE_TO_EVICT}: "true" would let 5 pods be evicted, but emptyDir data may then be lost.' in text

    world.add(system_pod(60))
    kept_by = top(world)["M4"]["keptBy"]
    counts = {blocker["cause"]: blocker["pods"] for blocker in kept_by["byCause"]}
    assert (kept_by["pods"], counts) == (6, {"local_storage": 5, "system_pod": 1})
    assert (world.metric("pool_blocked_nodes"), world.metric("pool_blocking_pods")) == (1, 6)


@pytest.mark.parametrize(
    ("blocking", "local_storage", "system_pods", "cause"),
    [
        (on_m4(**DISK), False, True, None),
        (on_m4(**DISK), True, False, "local_storage"),
        (on_m4(annotations={SAFE_TO_EVICT: "false"}, **DISK), False, False, "not_safe_to_evict"),
        (system_pod(60), True, False, None),
        (system_pod(60, **DISK), False, True, "system_pod"),
        # Without the rule for system pods, their age no longer excuses their volumes.
        (system_pod(3700, **DISK), True, False, "local_storage"),
        (system_pod(60, **DISK), False, False, None),
    ],
)
def test_cluster_autoscalers_flags_lift_its_rules(tmp_path, blocking, local_storage, system_pods, cause):
    things, expected = cluster(CA, blocking), "M3" if cause else "M4"
    world = World(*things, autoscaler_flags=AutoscalerFlags(local_storage, system_pods))
    assert (spare(world), (top(world)["M4"]["keptBy"] or {}).get("cause")) == ({expected}, cause)
    samples = [node_metrics(f"M{number}", {"cpu": "0", "memory": "0"}, START) for number in range(1, 5)]
    flags = f"--skip-nodes-with-local-storage={local_storage}", f"--skip-nodes-with-system-pods={system_pods}"
    report = answer(tmp_path, [*things, *samples], "report", *map(str.lower, flags))
    assert report["byPool"][0]["spareNodeNames"] == [expected]


def events_of(world, minutes, **settings):
    """The Events of a step each minute, with the minute of each."""
    events = []

    def record(event):
        events.append(((world.now - START) / 60, event))

    blocked = BlockedNodes(
        world.cache, SimpleNamespace(now=lambda: world.now, record=record), 600, **settings
    )
    for _ in range(minutes):
        blocked.step(world.cache.pool_loads(world.scheduler.policy))
        world.now += 60
    return events


def test_a_node_that_stays_blocked_gets_a_warning_each_hour():
    (first_at, event), (second_at, _) = events_of(with_singles_everywhere(), 80)
    assert (first_at, second_at) == (10, 70)
    assert (event.about, event.reason, event.is_warning) == ("/Node/M1", "ScaleDownBlocked", True)
    assert "M1 is kept by 2 pods" in event.message
    assert NotEvictable.LAST_REPLICA in event.message


def test_there_is_no_event_where_nothing_needs_attention():
    floor = on_m4({"labels": {FLOOR_LABEL: "a"}})
    assert not events_of(World(*cluster(CA, floor)), 12)
    assert events_of(World(*cluster(CA, floor, on_m4(**DISK))), 12)
    assert not events_of(World(*cluster(CA, system_pod(3300))), 12)
    assert not events_of(with_singles_everywhere(strategy=Strategy.LEVEL), 12)
    assert not events_of(with_singles_everywhere(), 12, pool="another")
    assert not events_of(with_singles_everywhere(), 12, dry_run=True)


@pytest.mark.parametrize("delete_emptydir_data", [True, False])
def test_an_empty_dir_gets_no_event_if_rebalance_may_delete_it(delete_emptydir_data):
    world = pool(*app("M1", "M2", "M3", "M4", cpu="100m", **DISK), autoscaler_flags=NO_LOCAL_STORAGE)
    assert bool(events_of(world, 12, delete_emptydir_data=delete_emptydir_data)) != delete_emptydir_data

"""`rebalance --watch`, on a test's clock. Each node has 8 cores, so 800m is 10%."""

from collections import Counter

import pytest

from extender.clients.api_server.leases import NotHeldError
from extender.commands.rebalance.controller import PauseReason
from extender.commands.rebalance.methods.method import NoPlan
from extender.model.disruption.not_evictable import NotEvictable
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from tests.unit.commands.rebalance.simulated import Cluster


def with_a_hot_node(**settings):
    """M0 is at 100%. Either pod of `web` would be enough, and one of `api` would not."""
    cluster = Cluster(**settings)
    cluster.add("web", ["M0", "M0"], 3200)
    cluster.add("api", ["M0", "M0"], 800)
    return cluster


def moved(cluster):
    return [(app, node) for _, app, node, _ in cluster.evictions]


def test_after_ten_hot_minutes_the_fewest_pods_move_and_events_say_why():
    cluster = with_a_hot_node()
    cluster.run(minutes=10)
    assert moved(cluster) == []
    cluster.run(minutes=120)
    assert (moved(cluster), cluster.percent("M0")) == ([("web", "M0")], 60)
    assert [event.about.split("/")[1] for event in cluster.events] == ["Pod", "ReplicaSet"]
    assert "because M0, at 100%, has been over 85% for 10 minutes" in cluster.events[0].message


def test_it_never_only_levels_and_a_short_spike_moves_nothing():
    cluster = Cluster()
    cluster.add("web", ["M0"] * 4, 1400)
    cluster.run(minutes=60)
    for millicores in [2000, 1400] * 3:
        cluster.services["web"].millicores = millicores
        cluster.run(minutes=5 if millicores == 2000 else 30)
    assert moved(cluster) == []


def test_without_apply_it_only_logs(caplog):
    caplog.set_level("INFO", "plimsoll")
    cluster = with_a_hot_node(applies=False)
    cluster.run(minutes=15)
    assert (moved(cluster), cluster.events, caplog.messages.count("would evict")) == ([], [], 1)


@pytest.mark.parametrize(("others", "is_moved"), [(3200, True), (3300, False)])
def test_a_destination_must_stay_five_points_under_the_ceiling(others, is_moved):
    cluster = Cluster(nodes=2)
    cluster.add("web", ["M0"] * 3, 3200)
    cluster.add("db", ["M1"], others)
    cluster.run(minutes=50)
    assert bool(moved(cluster)) == is_moved
    if not is_moved:
        (event,) = cluster.events
        assert (event.about, event.is_warning, f"{NoPlan.NO_ROOM} (3 pods)" in event.message) == (
            "/Node/M0",
            True,
            True,
        )
        assert (cluster.controller.monitor.hot, cluster.controller.pods_left()) == (
            ["M0"],
            {NoPlan.NO_ROOM: 3},
        )


def test_pods_that_would_not_be_enough_are_not_evicted_in_vain():
    cluster = Cluster()
    cluster.add("lone", ["M0"], 7500)
    cluster.add("web", ["M0", "M0"], 200)
    cluster.run(minutes=30)
    assert (moved(cluster), cluster.controller.pods_left()[NotEvictable.LAST_REPLICA]) == ([], 1)


def test_a_workload_that_was_moved_rests_for_an_hour():
    cluster = Cluster(nodes=4)
    cluster.add("web", ["M0", "M0", "M1", "M1"], 3600)
    cluster.run(minutes=90)
    first, second = (at for at, *_ in cluster.evictions)
    assert 3600 <= second - first < 3900


def test_a_crash_loop_cannot_spend_the_allowance_twice():
    cluster = Cluster(nodes=8, max_moves=2)
    for number in range(4):
        cluster.add(f"app{number}", [f"M{number}"] * 2, 3600)
    for _ in range(5):
        cluster.run(minutes=12)
        cluster.restart()
    assert len(moved(cluster)) == 2
    assert "0 of 2 left" in cluster.events[-1].message


@pytest.mark.parametrize(
    ("fault", "pause"), [("is_measured", PauseReason.STALE_USAGE), ("is_watched", PauseReason.WATCH_BEHIND)]
)
def test_it_evicts_nothing_on_an_old_view(fault, pause):
    cluster = with_a_hot_node()
    cluster.run(minutes=7)
    setattr(cluster, fault, False)
    cluster.run(minutes=30)
    assert (moved(cluster), cluster.controller.pause) == ([], pause)
    setattr(cluster, fault, True)
    cluster.run(minutes=12)
    assert (len(moved(cluster)), cluster.controller.pause) == (1, None)


def test_it_evicts_nothing_once_it_has_lost_its_lease(monkeypatch):
    def lost(*_):
        raise NotHeldError("another run has it")

    cluster = with_a_hot_node()
    monkeypatch.setattr(cluster.store, "change", lost)
    cluster.run(minutes=30)
    assert (moved(cluster), cluster.controller.pause) == ([], PauseReason.NO_LEASE)


def test_after_each_replacement_that_comes_back_it_waits_twice_as_long():
    cluster = with_a_hot_node(tick=120)
    cluster.sends_to = "M0"
    cluster.run(minutes=8 * 60)
    assert [round((at - cluster.evictions[0][0]) / 3600) for at, *_ in cluster.evictions] == [0, 1, 3, 7]
    assert cluster.controller.results["relief", "came back"] == 4
    assert "and must wait" in cluster.events[-1].message


def test_a_replacement_counts_only_once_it_is_available():
    cluster = Cluster(nodes=4)
    cluster.add("web", ["M0"] * 6, 1800, min_ready_seconds=120, fails_after=60)
    cluster.run(minutes=60)
    assert (len(moved(cluster)), list(cluster.store.read().backoffs)) == (1, ["default/Deployment/web"])


def test_a_spare_node_is_emptied_whole_whatever_the_allowance_for_relief():
    cluster = Cluster(policy=Policy(Strategy.SHRINK), max_moves=1)
    for app in "abc":
        cluster.add(app, ["M0", "M1", "M2"], 1000)
    cluster.run(minutes=120)
    assert (Counter(node for _, node in moved(cluster)), cluster.store.read().emptying) == ({"M2": 3}, None)


def test_no_node_is_begun_unless_the_others_keep_five_points_to_spare():
    cluster = Cluster(nodes=2, policy=Policy(Strategy.SHRINK))
    cluster.add("web", ["M0", "M0", "M1", "M1"], 1650)
    cluster.run(minutes=30)
    assert (cluster.controller.monitor.spare, moved(cluster)) == (["M1"], [])


def with_two_spare_nodes():
    """No autoscaler removes them."""
    cluster = Cluster(nodes=4, policy=Policy(Strategy.SHRINK))
    cluster.add("web", ["M0", "M0", "M1", "M1", "M2", "M3"], 1600)
    return cluster


def test_an_emptied_node_that_does_not_go_is_named_and_not_emptied_again_even_after_a_restart():
    cluster = with_two_spare_nodes()
    cluster.run(minutes=50)
    assert moved(cluster) == [("web", "M3"), ("web", "M2")]
    assert [event.about for event in cluster.events if event.reason == "NotRemoved"] == [
        "/Node/M3",
        "/Node/M2",
    ]
    cluster.add("api", ["M2", "M3"], 100)
    cluster.restart()
    cluster.run(minutes=300)
    assert (len(cluster.evictions), cluster.controller.emptied.overdue) == (2, ["M3", "M2"])


def test_while_an_emptied_node_stays_no_other_of_its_pool_is_emptied_until_the_pool_changes_size():
    cluster = with_two_spare_nodes()
    cluster.run(minutes=50)
    cluster.services["web"].millicores = 100
    cluster.run(minutes=300)
    assert len(cluster.evictions) == 2
    cluster.names.remove("M3")
    for cache in (cluster.view.cache, cluster.scheduler.cache):
        cache.remove_node("M3")
    cluster.run(minutes=15)
    assert len(cluster.evictions) > 2

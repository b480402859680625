"""An eviction needs a measured cause, and its result is checked. Each node has 8 cores, so 800m is 10%."""

from math import inf

import msgspec
import pytest

from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.leases import NotHeldError
from extender.commands.rebalance.controller import PauseReason
from extender.commands.rebalance.evicting.journal_store import ANNOTATION, LeaseJournalStore
from extender.commands.rebalance.methods.method import NoPlan
from extender.model import api
from extender.model.admission.replacement import replacement_spec
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.requests import effective_requests
from extender.scheduler.eviction.journal import DAY, HOUR, WEEK, Journal
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from tests.unit.commands.rebalance.simulated import Cluster
from tests.unit.commands.rebalance.test_watching import moved, with_a_hot_node
from tests.world import ROOT

WEB = "default/Deployment/web"


def needing_two(max_moves=5, **settings):
    """M0 is at 100%, and two pods of `web` must go."""
    cluster = Cluster(max_moves=max_moves)
    cluster.add("web", ["M0"] * 10, 800, **settings)
    return cluster


def reasons(cluster):
    return [event.reason for event in cluster.events]


class TestSafety:
    def test_replicas_of_one_workload_go_a_warm_up_apart(self):
        cluster = needing_two()
        cluster.run(minutes=30)
        first, second = (at for at, *_ in cluster.evictions)
        assert 300 <= second - first <= 360

    def test_other_workloads_move_meanwhile(self):
        cluster = Cluster(policy=Policy(Strategy.SHRINK))
        for app in "ab":
            cluster.add(app, ["M0", "M0", "M0", "M1", "M1", "M1", "M2", "M2"], 500)
        cluster.run(minutes=30)
        start = cluster.evictions[0][0]
        assert [(app, at - start) for at, app, *_ in cluster.evictions] == [
            ("a", 0),
            ("b", 0),
            ("a", 300),
            ("b", 300),
        ]

    @pytest.mark.parametrize("restarts", [False, True])
    @pytest.mark.parametrize("loses_its_journal", [False, True])
    def test_a_replacement_that_crashes_soon_after_it_is_ready_is_the_last(self, restarts, loses_its_journal):
        cluster = needing_two(fails_after=15, restarts=restarts)
        cluster.run(minutes=11)
        if loses_its_journal:
            cluster.store = type(cluster.store)()
            cluster.restart()
        cluster.run(minutes=100)
        assert (len(moved(cluster)), cluster.lacking("web") <= 1) == (1, True)
        assert ("ReplacementFailed" in reasons(cluster)) != loses_its_journal

    @pytest.mark.parametrize(("journal_age", "is_moved"), [(0, False), (DAY, True)])
    def test_a_young_replica_stops_nothing_if_the_journal_shows_it_to_be_no_replacement(
        self, journal_age, is_moved
    ):
        cluster = Cluster(nodes=4)
        cluster.store.change(lambda journal: setattr(journal, "began_at", cluster.time - journal_age))
        cluster.add("web", ["M0", "M0", "M1"], 4000)
        cluster.run(minutes=9)
        cluster.replace(cluster.pods[-1])
        cluster.run(minutes=3)
        assert bool(moved(cluster)) == is_moved


class TestSending:
    def test_after_a_freeze_it_checks_again(self, monkeypatch):
        cluster = needing_two()
        change, frozen = cluster.store.change, []

        def freeze_once_the_eviction_is_noted(edit):
            change(edit)
            if cluster.store.read().evictions and not frozen:
                frozen.append(True)
                cluster.pods[-1].fails_at = cluster.time
                cluster.sleep(60)

        monkeypatch.setattr(cluster.store, "change", freeze_once_the_eviction_is_noted)
        cluster.run(minutes=30)
        assert (frozen, moved(cluster), cluster.store.read().evictions) == ([True], [], [])

    def test_without_the_lease_at_the_last_moment_nothing_is_sent(self, monkeypatch):
        cluster = with_a_hot_node()

        def require_held():
            if cluster.store.read().evictions:
                raise NotHeldError("another run has it")

        monkeypatch.setattr(cluster.store, "require_held", require_held)
        cluster.run(minutes=11)
        assert (moved(cluster), cluster.controller.pause) == ([], PauseReason.NO_LEASE)

    @pytest.mark.parametrize("status", [0, 500, 503])
    def test_an_eviction_whose_answer_fails_counts_as_made(self, status):
        def fail():
            raise ClusterError("lost", status)

        cluster = Cluster(nodes=6, max_moves=1)
        for number in range(3):
            cluster.add(f"app{number}", [f"M{number}"] * 2, 3600)
        cluster.after_evicting = fail
        cluster.run(minutes=50)
        assert (len(moved(cluster)), cluster.controller.results["relief", "moved"]) == (1, 1)


class TestResult:
    def test_a_scale_down_during_the_wait_is_no_failure(self):
        cluster = Cluster()
        cluster.add("web", ["M0"] * 3, 2600, starts_in=inf)

        def scale_down():
            cluster.services["web"].replicas = 2
            cluster.delete(cluster.pods[-1])

        cluster.after_evicting = scale_down
        cluster.run(minutes=20)
        journal = cluster.store.read()
        assert (len(moved(cluster)), journal.backoffs, journal.not_before) == (1, {}, 0)

    def two_hot_nodes(self, **settings):
        cluster = Cluster(nodes=5)
        cluster.add("web", ["M0"] * 3, 2600, starts_in=400)
        cluster.add("api", ["M1"] * 3, 2500, **settings)
        cluster.add("mail", ["M2"] * 3, 2400)
        cluster.run(minutes=40)
        return cluster

    def test_one_slow_service_holds_up_no_other(self):
        cluster = self.two_hot_nodes()
        assert [app for app, _ in moved(cluster)] == ["web", "api", "mail"]
        assert (list(cluster.store.read().backoffs), cluster.controller.pause) == ([WEB], None)

    def test_two_workloads_that_fail_in_a_row_stop_all(self):
        cluster = self.two_hot_nodes(starts_in=400)
        assert ([app for app, _ in moved(cluster)], cluster.controller.pause) == (
            ["web", "api"],
            PauseReason.BACKING_OFF,
        )

    def test_a_workloads_wait_doubles_from_a_day_to_a_week(self):
        journal, waits = Journal(), []
        for _ in range(5):
            journal.note_failure(WEB, "it failed", 0)
            waits.append(journal.backoffs[WEB].ends_at)
        assert (waits, journal.not_before) == ([DAY, 2 * DAY, 4 * DAY, WEEK, WEEK], 0)

    def test_a_wait_that_a_fast_clock_began_is_no_longer_than_was_meant(self):
        cluster = with_a_hot_node()
        cluster.store.change(lambda journal: journal.back_off_everywhere("it failed", cluster.time + DAY))
        start = cluster.time
        cluster.run(minutes=70)
        assert [HOUR <= at - start <= HOUR + 120 for at, *_ in cluster.evictions] == [True]


class TestCauseAndEffect:
    def test_services_that_take_turns_on_a_cool_node_are_left(self):
        cluster = Cluster()
        for app in "abcd":
            cluster.add(app, ["M0", "M1"], 200)
        for turn in range(24):
            for number, service in enumerate(cluster.services.values()):
                service.millicores = 4200 if number == turn % 4 else 200
            cluster.run(minutes=4)
        assert (cluster.percent("M0"), cluster.events) == (60, [])

    def test_one_eviction_is_enough_although_its_pod_takes_an_hour_to_stop(self):
        cluster = Cluster()
        for app in "abcde":
            cluster.add(app, ["M0", "M1" if app < "c" else "M2"], 1600, grace_seconds=HOUR)
        cluster.run(minutes=90)
        assert [node for _, node in moved(cluster)] == ["M0"]

    def test_a_busy_loop_is_named_after_one_round(self):
        cluster = Cluster(nodes=4)
        cluster.add("loop", ["M0"], 0, takes_any_cpu=True)
        for app in "abc":
            cluster.add(app, ["M0", "M1"], 1600)
        cluster.run(minutes=60)
        cluster.restart()
        cluster.run(minutes=100)
        assert len(moved(cluster)) == 1
        assert f"{cluster.pods[0].shown[1].key} used the CPU" in cluster.events[-1].message
        assert cluster.controller.pods_left() == {NoPlan.CPU_TAKEN_UP: 3}
        cluster.delete(cluster.pods[0])
        cluster.run(minutes=1)
        assert cluster.store.read().rounds == {}


class TestChoice:
    def test_of_pods_that_would_each_do_the_one_of_lower_priority_goes(self):
        cluster = Cluster(nodes=4)
        cluster.add("payments", ["M0", "M1"], 4000, priority=1_000_000)
        cluster.add("crawler", ["M0", "M2"], 3200)
        cluster.add("tiny", ["M0"] * 8, 100, priority=-5)
        cluster.run(minutes=15)
        assert moved(cluster) == [("crawler", "M0")]

    def test_a_plan_waits_until_the_allowance_covers_it(self):
        cluster = Cluster(nodes=5, max_moves=2)
        cluster.add("api", ["M0"] * 2, 4000)
        cluster.add("web", ["M1"] * 11, 720)
        cluster.run(minutes=60)
        assert moved(cluster) == [("api", "M0")]
        cluster.run(minutes=25)
        assert moved(cluster)[1:] == [("web", "M1")] * 2

    def test_a_plan_that_is_larger_than_the_whole_allowance_starts_when_that_is_unspent(self):
        cluster = needing_two(max_moves=1)
        cluster.run(minutes=40)
        assert len(moved(cluster)) == 1

    def test_a_replacement_is_planned_with_its_templates_requests_and_the_injected_sidecar(self):
        def spec(**cpu):
            return api.PodSpec(
                containers=[api.Container(n, resources=api.Resources({"cpu": c})) for n, c in cpu.items()]
            )

        replacement = replacement_spec(spec(app="200m", proxy="500m"), spec(app="1000m"))
        assert effective_requests(replacement, api.PodStatus())[0]["cpu"] == 1500


class TestEmptying:
    def shrinking(self, **settings):
        cluster = Cluster(policy=Policy(Strategy.SHRINK), **settings)
        cluster.add("web", ["M0", "M0", "M1", "M1", "M2"], 1600)
        return cluster

    def test_spare_for_sets_how_long_a_node_must_have_been_spare(self):
        cluster = self.shrinking(spare_for=HOUR)
        cluster.run(minutes=59)
        assert moved(cluster) == []
        cluster.run(minutes=3)
        assert moved(cluster) == [("web", "M2")]

    def test_a_node_of_a_level_pool_is_not_emptied_whatever_the_journal_says(self):
        cluster = Cluster()
        cluster.add("web", ["M0", "M1", "M2"], 800)
        cluster.store.change(lambda journal: setattr(journal, "emptying", "M2"))
        cluster.run(minutes=15)
        assert (moved(cluster), cluster.store.read().emptying) == ([], None)

    def test_an_event_says_why_a_spare_node_is_not_emptied(self):
        cluster = self.shrinking()
        cluster.services["web"].replicas = 6
        cluster.run(minutes=50)
        (event,) = (event for event in cluster.events if event.reason == "CannotEmpty")
        assert (event.about, f"{NotEvictable.REPLICA_UNAVAILABLE} (1 pod)" in event.message) == (
            "/Node/M2",
            True,
        )

    def test_an_event_says_why_a_node_with_an_empty_dir_stays(self):
        cluster = self.shrinking()
        for pod in cluster.pods:
            pod.body["spec"]["volumes"], pod.shown = [{"name": "scratch", "emptyDir": {}}], ()
        cluster.run(minutes=50)
        assert (moved(cluster), reasons(cluster)) == ([], ["ScaleDownBlocked"])


class HeldLease:
    key = "default/lease"

    def __init__(self, journal):
        self._annotations = {ANNOTATION: journal}

    def annotations(self):
        return self._annotations

    def renew(self, annotate):
        self._annotations = annotate(self._annotations)


def test_a_corrupt_journal_stops_evictions_and_not_floors(monkeypatch):
    cluster, steps = with_a_hot_node(), []
    cluster.store = LeaseJournalStore(HeldLease("{"))
    cluster.restart()
    monkeypatch.setattr(
        cluster.controller.floors, "step", lambda _pools, can_empty: steps.append(can_empty("M1"))
    )
    cluster.run(minutes=15)
    assert (moved(cluster), cluster.controller.pause, len(steps)) == ([], PauseReason.ERROR, 15)


def test_the_journal_of_the_last_release_opens_whole():
    stored = (ROOT / "tests/samples/journal-with-emptied-nodes.json").read_text()
    journal = LeaseJournalStore(HeldLease(stored)).read()
    assert msgspec.to_builtins(journal) == msgspec.json.decode(stored)

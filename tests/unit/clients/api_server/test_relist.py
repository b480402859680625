"""Decisions and holds during a long relist, against a scripted API server and a clock that the test moves."""

import pytest

from extender.commands.rebalance.node_monitor import NodeMonitor, WatchBehindError
from extender.scheduler.cache.holds import HOLD_SECONDS
from extender.scheduler.scoring.policy import Policy
from tests.unit.clients.api_server.test_watch import GONE, event, events, failure, page
from tests.unit.clients.api_server.test_watch import script as script
from tests.unit.scheduler.cache.test_holds import refused
from tests.world import bound, filler, pod, sized

IN_GROUP = {"schedulingGroup": {"podGroupName": "a"}}


class Relist:
    """A script whose watch of pods has just got a 410. Its watch of nodes stays well."""

    def __init__(self, script):
        self.script, self.world = script, script.world
        self.decided = []
        script.play(page(sized("M")), kind="nodes")
        script.play(page(), events(GONE))

    def wait(self, seconds):
        self.world.now += seconds
        self.world.cache.sync.mark_up_to_date("nodes")

    def decides(self, waiting=None):
        before = self.world.metric("decisions_total", outcome="decided")
        self.world.passed(waiting or pod("80m"))
        return self.world.metric("decisions_total", outcome="decided") > before

    def after(self, seconds, answer, waiting=None):
        """An answer that takes this long, at the end of which kube-scheduler asks about a pod."""

        def answer_late(call):
            self.wait(seconds)
            self.decided.append(self.decides(waiting))
            answer(call)

        return answer_late

    def slow_pages(self, count, seconds, version="10"):
        return [self.after(seconds, page(filler("M", 1), version=version, more="next")) for _ in range(count)]


@pytest.fixture
def relist(script):
    return Relist(script)


def test_it_decides_while_pages_arrive_and_keeps_the_pods_that_it_placed(relist):
    placed = pod("800m")
    relist.script.play(
        relist.after(40, page(filler("M", 1), more="next"), placed), *relist.slow_pages(4, 40), page()
    )
    assert relist.decided == [True] * 5
    assert relist.world.metric("holds") == 5
    relist.script.play(events(event("ADDED", placed), event("MODIFIED", bound(placed, "M"), "12")))
    assert relist.world.metric("holds_ended_total", outcome="landed") == 1
    assert relist.world.metric("holds") == 4


def test_it_decides_while_pages_of_nodes_arrive(relist):
    def slow_page(name, more):
        def answer(call):
            relist.world.now += 40
            relist.world.cache.sync.mark_up_to_date("pods")
            relist.decided.append(relist.decides())
            page(sized(name), more=more)(call)

        return answer

    relist.script.play(page())
    pages = [slow_page("S", "next"), slow_page("L", "next"), slow_page("M", "")]
    relist.script.play(events(GONE), *pages, kind="nodes")
    assert relist.decided == [True] * 3


def test_it_falls_back_a_minute_after_the_last_page_until_the_list_is_complete(relist):
    relist.script.play(*relist.slow_pages(2, 60), *relist.slow_pages(1, 61), *relist.slow_pages(1, 1), page())
    assert relist.decided == [True, True, False, False]
    assert relist.decides()


def test_it_falls_back_when_a_list_takes_over_five_minutes(relist):
    relist.script.play(*relist.slow_pages(7, 50), page())
    assert relist.decided == [True] * 6 + [False]
    assert relist.decides()


@pytest.mark.parametrize("status", [410, 500], ids=["an expired continue token", "a server error"])
def test_it_falls_back_when_a_list_fails_over_and_over(relist, status):
    for _ in range(5):
        relist.script.play(*relist.slow_pages(1, 25), failure(status))
    assert relist.decided == [True, True, True, False, False]


def test_a_list_whose_continue_token_expires_begins_again_and_loses_no_placed_pod(relist):
    placed, deleted = pod("800m"), pod("800m")
    relist.script.play(
        relist.after(20, page(filler("M", 1), more="next"), placed), relist.after(20, failure(410), deleted)
    )
    relist.script.play(page(bound(placed, "M"), more="next"), *relist.slow_pages(3, 30), page())
    assert relist.decided == [True] * 5
    assert [relist.world.metric("holds_ended_total", outcome=how) for how in ("landed", "deleted")] == [1, 1]
    assert relist.world.metric("holds") == 3


def test_after_a_long_outage_it_falls_back_until_the_list_is_complete(relist):
    relist.script.play(relist.after(61, failure(503)), *relist.slow_pages(2, 1), page())
    assert relist.decided == [False] * 3
    assert relist.decides()


def test_the_pages_of_a_first_list_start_no_decisions(script):
    script.play(page(sized("M")), kind="nodes")
    script.play(page(filler("M", 1), more="next"), failure(500))
    assert script.world.metric("stepping_aside") == 1


@pytest.mark.parametrize("sign", [[events(GONE)], [events(event("BOOKMARK", {}, "9"))]], ids=["410", "event"])
def test_after_a_restore_of_etcd_it_falls_back_until_the_list_is_complete(relist, sign):
    first = page(filler("M", 1), version="9", more="next")
    relist.script.play(page(), *sign, first, *relist.slow_pages(2, 1, version="9"), page(version="9"))
    assert relist.decided == [False] * 2
    assert relist.decides()


def test_no_pod_is_evicted_during_a_long_relist(relist):
    relist.script.play(*relist.slow_pages(2, 40), failure(500))
    assert relist.decides()
    with pytest.raises(WatchBehindError):
        NodeMonitor(relist.world.cache, Policy(), None, 0, 0).require_watch()


@pytest.mark.parametrize(("settings", "age"), [({}, HOLD_SECONDS - 5), (IN_GROUP, 5)], ids=["old", "group"])
def test_no_hold_expires_until_the_watch_has_had_time_to_show_the_binding(relist, settings, age):
    def expired():
        return relist.world.metric("holds_ended_total", outcome="expired")

    landing, never_bound = pod("80m", **settings), pod("80m", **settings)
    relist.script.play(page())
    assert relist.decides(landing)
    assert relist.decides(never_bound)
    relist.wait(age)
    relist.script.play(events(), events(GONE), *relist.slow_pages(3, 30), page(landing, never_bound))
    relist.wait(30)
    assert expired() == 0
    relist.script.play(events(event("MODIFIED", bound(landing, "M"))))
    relist.wait(30)
    assert (relist.world.metric("holds_ended_total", outcome="landed"), expired()) == (1, 1)


def test_no_hold_expires_while_the_watch_fails(relist):
    relist.script.play(page(), failure(503))
    assert relist.decides(pod(1, **IN_GROUP))
    relist.wait(30)
    assert relist.world.metric("holds") == 1


def test_a_failure_from_before_the_pod_was_placed_does_not_end_its_hold(relist):
    waiting = pod("800m")
    first, second, third = (refused(waiting, message=f"0/{n} nodes are available") for n in (1, 2, 3))
    relist.script.play(relist.after(30, page(first), third), events(event("MODIFIED", second)))
    assert relist.world.metric("holds") == 1


def test_a_first_failure_ends_a_hold_even_in_a_relist(relist):
    waiting = pod("800m")
    relist.script.play(relist.after(30, page(refused(waiting)), waiting))
    assert relist.world.metric("holds_ended_total", outcome="failed") == 1

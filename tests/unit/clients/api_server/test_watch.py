"""The watch against a scripted API server, one step at a time."""

import json

import pytest

from extender.clients.api_server import watch as watching
from extender.clients.api_server.client import Client
from tests.servers import server_tls, serving, write_kubeconfig
from tests.world import World, bound, filler, pod, sized


def page(*items, version="10", more=""):
    return lambda call: call.reply(
        {"metadata": {"resourceVersion": version, "continue": more}, "items": items}
    )


def event(kind, thing, version="11"):
    return {
        "type": kind,
        "object": thing | {"metadata": thing.get("metadata", {}) | {"resourceVersion": version}},
    }


def events(*lines, stall=False):
    return lambda call: call.stream(*lines, stall=stall)


def failure(status):
    return lambda call: call.reply({"kind": "Status", "code": status, "message": "not now"}, status)


GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}


class Script:
    def __init__(self):
        self.world = World(sized("M"), synced=False)
        self.answers, self.calls = [], []
        self.latest_version = "99"

    def answer(self, call):
        assert call.headers["Authorization"] == "Bearer open-sesame"
        if call.query == {"limit": "1"}:
            page(version=self.latest_version)(call)
            return
        self.calls.append(call.query)
        self.answers.pop(0)(call)

    def play(self, *answers, kind="pods"):
        self.answers = list(answers)
        while self.answers:
            self.watches[kind].step()

    def percent(self):
        return round(100 * self.world.metric("node_requested_ratio", resource="cpu"))


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0)
    monkeypatch.setattr(watching, "GRACE_SECONDS", 0.5)
    script = Script()
    with serving(script.answer, server_tls()) as url:
        client, cache, outage = (
            Client(write_kubeconfig(tmp_path, url)),
            script.world.cache,
            watching.OutageLog("back"),
        )
        script.watches = {k.plural: watching.Watch(client, cache, k, outage) for k in watching.kinds(cache)}
        script.world.feed.watches = list(script.watches.values())
        yield script


def test_it_pages_until_continue_is_empty_and_watches_from_the_latest_version(script):
    first = filler("M", 10)
    script.play(
        page(first, more="next"),
        page(more="last"),
        page(filler("M", 20)),
        events(event("ADDED", filler("M", 40)), event("DELETED", first, "12"), event("BOOKMARK", {}, "19")),
        events(),
    )
    assert [call.get("continue") or call.get("resourceVersion") for call in script.calls] == [
        None, "next", "last", "10", "19",
    ]  # fmt: skip
    assert script.percent() == 60


@pytest.mark.parametrize("gone", [events(GONE, stall=True), failure(410)], ids=["as an event", "as a status"])
def test_python_client_728_a_410_and_a_stall_leave_no_ghost_pods(script, gone):
    stays = filler("M", 10)
    script.play(page(stays, filler("M", 20)), events(stall=True), gone, page(stays, version="50"), events())
    assert script.percent() == 10
    assert script.calls[-1]["resourceVersion"] == "50"
    assert script.world.metric("watch_lists_total", kind="pods") == 2


@pytest.mark.parametrize(
    "sign",
    [events(), failure(503), events(event("BOOKMARK", {}, "9"))],
    ids=["a silent watch", "an outage", "an older version"],
)
def test_after_a_restore_of_etcd_it_lists_again(script, sign):
    rolled_back, undeleted = pod("800m"), pod("800m")
    script.play(page(filler("M", 20), bound(rolled_back, "M"), undeleted, version="100"))
    script.play(events(event("DELETED", undeleted, "101")))
    script.latest_version = "9"
    script.play(sign, page(filler("M", 40), rolled_back, undeleted, version="9"))
    assert script.percent() == 40
    assert script.world.metric("watch_lists_total", kind="pods") == 2
    script.world.cache.sync.freeze()
    for gone in (rolled_back, undeleted):
        script.world.select(gone)
    assert script.world.metric("holds") == 2


def test_a_new_list_ends_holds_that_it_should_have_shown_and_spares_younger_ones(script):
    def with_a_decision_meanwhile(call):
        script.world.select(pod(2))
        page()(call)

    script.world.cache.sync.freeze()
    script.world.add(pod(1))
    script.world.select(pod(2))
    script.play(with_a_decision_meanwhile)
    assert (script.world.metric("holds"), script.world.metric("unattempted_pods")) == (1, 0)


def test_a_stalled_watch_is_no_sign_of_life_and_one_that_ends_on_time_is(script):
    script.play(page())
    script.world.now += 70
    script.play(events(stall=True))
    assert script.world.metric("watch_age_seconds", kind="pods") == 70
    script.play(events())
    assert script.world.metric("watch_age_seconds", kind="pods") == 0


def test_an_event_may_come_in_pieces_and_one_cut_short_is_asked_for_again(script):
    whole = json.dumps(event("ADDED", filler("M", 30))).encode() + b"\n"
    script.play(page(), events(whole[:50], whole[50:], whole[:50]), events())
    assert script.percent() == 30
    assert script.calls[-1]["resourceVersion"] == "11"


@pytest.mark.parametrize(
    "odd", [pod("1K", on="M"), pod(on="M", containers="none"), {"metadata": {"uid": 7}}, {}]
)
def test_an_odd_object_is_logged_and_skipped(script, odd, caplog):
    script.play(page(odd, filler("M", 10)), events(event("ADDED", odd), event("ADDED", filler("M", 20))))
    assert script.percent() == 30
    assert script.world.metric("watch_skipped_objects_total") == 2
    assert caplog.messages.count("skipped an object") == 2
    assert script.world.metric("watch_errors_total") == 0


def test_a_pod_that_turned_odd_can_still_be_deleted(script):
    known = filler("M", 10)
    script.play(page(known), events(event("DELETED", known | {"spec": 7})))
    assert script.percent() == 0


def test_a_list_that_fails_half_way_removes_nothing_and_each_cause_is_logged_once(script, caplog):
    script.play(page(filler("M", 10)), events(GONE), page(more="next"), failure(429), failure(429))
    assert script.percent() == 10
    assert sum("answered 429: not now" in message for message in caplog.messages) == 1


def test_an_answer_that_is_not_json_leads_to_a_new_list(script):
    script.play(page(), events(b"<html>\n"), lambda call: call.reply(b"<html>"), page(filler("M", 10)))
    assert script.percent() == 10


def test_nodes_come_and_go(script):
    script.play(page(sized("S"), sized("L")), events(event("DELETED", sized("S"))), kind="nodes")
    assert script.world.cache.node_loads().names == ["L"]


@pytest.mark.parametrize("lines", [[], [event("BOOKMARK", {}, "10")]], ids=["empty", "an old bookmark"])
def test_a_watch_that_is_closed_at_once_with_no_news_is_no_sign_of_life(script, monkeypatch, lines):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 3600)
    script.play(page())
    script.play(page(sized("M")), kind="nodes")
    script.world.now += 70
    script.play(events(event("BOOKMARK", {}, "12")), kind="nodes")
    script.play(events(*lines), events(*lines))
    assert script.world.metric("watch_errors_total", kind="pods") == 2
    assert script.world.metric("stepping_aside") == 1
    script.play(events(event("ADDED", filler("M", 10))))
    assert script.world.metric("stepping_aside") == 0

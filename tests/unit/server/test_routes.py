"""The protocol, and what bad requests get."""

import io
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.commands.demo.sandbox.objects import node
from extender.commands.demo.sandbox.process import wait_until
from extender.scheduler.cache import wait_budget
from extender.server import app
from tests.world import GPU, World, filler, pod, replica, sized

VERBS = ["select", "filter", "prioritize"]


@pytest.fixture
def world():
    return World(sized("S"), sized("M"), sized("L"))


class TestRequestForms:
    @pytest.mark.parametrize("keys", [("Pod", "NodeNames"), ("pod", "nodenames"), ("POD", "nodeNames")])
    def test_names_are_answered_with_names(self, world, keys):
        reply = world.http.post("/select", json=dict(zip(keys, [pod(1), ["S", "L"]], strict=True))).json
        assert reply == {
            "Nodes": None,
            "NodeNames": ["L"],
            "FailedNodes": {},
            "FailedAndUnresolvableNodes": {},
            "Error": "",
        }

    @pytest.mark.parametrize("verb", ["select", "filter"])
    def test_nodes_are_answered_with_the_same_nodes_untouched(self, world, verb):
        large = sized("L") | {"fieldFromTheFuture": [1, {"é": None}]}
        reply = world.http.post(
            f"/{verb}", json={"Pod": pod(5), "Nodes": {"items": [sized("S"), large]}}
        ).json
        assert (reply["Nodes"], reply["NodeNames"]) == ({"items": [large]}, None)

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_a_request_saved_on_windows(self, world, encoding):
        body = json.dumps({"Pod": pod(1), "NodeNames": ["S", "L"]}).encode(encoding)
        assert world.http.post("/select", data=body).json["NodeNames"] == ["L"]

    def test_no_candidates(self, world):
        assert world.passed(pod(1), []) == []
        assert world.ask("prioritize", pod(1), []) == []
        assert world.http.post("/filter", json={"Pod": pod(1), "Nodes": {"items": None}}).json["Nodes"] == {
            "items": []
        }


class TestScores:
    def test_they_go_by_rank(self, world):
        assert world.scores(pod("1m")) == {"L": 10, "M": 5, "S": 0}

    def test_only_the_best_gets_ten_even_among_equals(self):
        scores = World(*(sized(f"M{n:02}") for n in range(40))).scores(pod(1))
        assert [name for name, score in scores.items() if score == 10] == ["M00"]
        assert set(scores.values()) == set(range(11))


class TestFilter:
    def test_it_gives_a_reason_without_figures_for_each_node_without_room(self, world):
        world.add(filler("M", 50))
        reply = world.ask("filter", pod(5, "20Gi"))
        assert reply["NodeNames"] == ["L"]
        assert reply["FailedAndUnresolvableNodes"] == {
            "S": "Plimsoll: insufficient cpu, memory",
            "M": "Plimsoll: insufficient cpu, memory",
        }

    def test_an_exact_fit_passes_and_holds_do_not_count(self, world):
        world.select(pod(4), ["S"])
        assert world.ask("filter", pod(4, "16Gi"))["NodeNames"] == ["S", "M", "L"]

    def test_the_pod_count_is_checked_and_what_is_not_requested_is_not(self):
        world = World(sized("M1", more={"pods": 1}), sized("M2"), pod(on="M1"), filler("M2", 120))
        assert world.ask("filter", pod())["FailedAndUnresolvableNodes"] == {
            "M1": "Plimsoll: insufficient pods"
        }

    def test_a_resource_is_skipped_only_while_no_node_advertises_it(self, world):
        assert world.ask("filter", pod(devices={GPU: 1}))["NodeNames"] == ["S", "M", "L"]
        world.add(sized("M", more={GPU: 1}))
        assert world.ask("filter", pod(devices={GPU: 1}))["NodeNames"] == ["M"]

    def test_with_no_room_it_waits_for_the_watch(self, world, monkeypatch):
        blocker = filler("S", 100)
        world.add(blocker)
        assert world.ask("filter", pod(1), ["S"])["NodeNames"] == []
        world.now += 60
        monkeypatch.setattr(wait_budget, "BUDGET_SECONDS", 30)
        threading.Timer(0.1, world.delete, [blocker]).start()
        assert world.ask("filter", pod(1), ["S"])["NodeNames"] == ["S"]


class TestUnknownNodes:
    def test_by_name_it_passes_the_filter_and_ranks_last(self, world):
        world.add(filler("S", 99))
        assert world.ask("filter", pod(1), ["A", "S"])["NodeNames"] == ["A"]
        assert world.scores(replica("web", 1), ["A", "S"]) == {"A": 0, "S": 10}

    def test_with_no_known_candidate_the_default_scheduler_chooses(self, world):
        assert world.passed(pod(1), ["A", "B"]) == ["A", "B"]
        assert world.scores(pod(1), ["A", "B"]) == {"A": 0, "B": 0}
        assert world.metric("holds") == 0

    def test_a_size_from_the_request_is_used_and_holds_there_count(self, world):
        body = {"Nodes": {"items": [sized("L"), node("new", 24, "96Gi")]}}
        winners = [
            world.http.post("/select", json=body | {"Pod": pod(4)}).json["Nodes"]["items"] for _ in range(2)
        ]
        assert [winner["metadata"]["name"] for (winner,) in winners] == ["new", "L"]
        assert world.metric("nodes") == 3


class TestFallingBack:
    def assert_falls_back(self, world):
        assert world.passed(pod(1)) == ["S", "L"]
        assert world.ask("filter", pod(100))["NodeNames"] == ["S", "L"]
        assert world.ask("prioritize", pod(1)) == []
        assert (world.metric("stepping_aside"), world.metric("holds")) == (1, 0)
        assert world.metric("decisions_total", outcome="stepped_aside") == 2
        assert world.http.get("/healthz").status_code == 200

    def test_until_both_nodes_and_pods_are_listed(self):
        world = World(sized("S"), sized("L"), synced=False)
        world.cache.sync.mark_up_to_date("nodes")
        self.assert_falls_back(world)
        assert world.http.get("/readyz").status_code == 503
        world.cache.sync.mark_up_to_date("pods")
        assert world.http.get("/readyz").status_code == 200
        assert world.passed(pod(1)) == ["L"]

    def test_while_either_watch_is_cut_off_for_a_minute(self):
        world = World(sized("S"), sized("L"), synced=False)
        world.cache.sync.mark_up_to_date("pods")
        world.now += 61
        world.cache.sync.mark_up_to_date("nodes")
        self.assert_falls_back(world)
        assert world.metric("watch_age_seconds", kind="pods") == 61
        world.cache.sync.mark_up_to_date("pods")
        assert world.passed(pod(1)) == ["L"]


class TestHealth:
    def test_it_fails_while_decisions_are_stuck(self, world, monkeypatch):
        monkeypatch.setattr(app, "HUNG_SECONDS", 0.05)
        statuses = []
        with world.cache.deciding():
            probe = threading.Thread(target=lambda: statuses.append(world.http.get("/healthz").status_code))
            probe.start()
            probe.join()
        assert [*statuses, world.http.get("/healthz").status_code] == [503, 200]

    def test_it_fails_when_a_background_thread_has_died(self, world):
        world.feed.spawn("watch-pods", lambda: 1 / 0)
        wait_until("the thread to die", world.feed.dead_threads)
        response = world.http.get("/healthz")
        assert (response.status_code, response.json["Error"]) == (503, "a background thread died: watch-pods")


def body_with(**fields):
    return json.dumps({"Pod": pod(1), "NodeNames": ["S"]} | fields).encode()


BAD_BODIES = {
    "empty": (b"", "truncated"),
    "not JSON": (b"<html>", "malformed"),
    "not text": (b'{"Pod": "\xff\xfe"}', "can't decode"),
    "an array": (b"[]", "Expected `object`"),
    "no pod": (body_with(Pod=None), "Pod is missing"),
    "no candidates": (body_with(NodeNames=None), "neither Nodes nor NodeNames"),
    "names of a wrong type": (body_with(NodeNames=[1]), "NodeNames: Expected `str`"),
    "an empty name": (body_with(NodeNames=[""]), "empty name"),
    "a wrong field": (body_with(Pod={"spec": {"containers": {}}}), "$.spec.containers"),
    "an invalid quantity": (body_with(Pod=pod(1, "1K")), "memory: '1K' is not a quantity"),
    "a negative quantity": (body_with(Pod=pod(-1)), "cpu: quantity '-1' is negative"),
    "a bad node": (body_with(NodeNames=None, Nodes={"items": [node("A", "x", "1")]}), "Nodes.items[0]: cpu"),
    "a nameless node": (body_with(NodeNames=None, Nodes={"items": [{}]}), "metadata.name is missing"),
    "deep nesting": (b'{"x":' + b"[" * 200_000, "nested too deeply"),
}


class TestBadRequests:
    @pytest.mark.parametrize("verb", VERBS)
    @pytest.mark.parametrize(("body", "reason"), BAD_BODIES.values(), ids=BAD_BODIES)
    def test_they_get_400_and_a_reason(self, world, verb, body, reason):
        response = world.http.post(f"/{verb}", data=body)
        assert response.status_code == 400
        assert reason in response.json["Error"]
        assert world.metric("requests_total", route=f"/{verb}", outcome="bad_request") == 1
        assert world.metric("holds") == world.metric("decisions_total") == 0

    def test_one_about_a_held_pod_leaves_its_hold(self, world):
        waiting = pod(1)
        world.select(waiting)
        waiting["spec"]["overhead"] = {"cpu": "-1"}
        assert world.http.post("/select", data=body_with(Pod=waiting)).status_code == 400
        assert (world.metric("holds"), world.metric("holds_ended_total")) == (1, 0)

    @pytest.mark.parametrize("chunked", [False, True])
    def test_a_body_past_the_limit(self, monkeypatch, chunked):
        monkeypatch.setattr(app, "MAX_BODY_MIB", 1)
        streaming = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True} if chunked else {}
        body = io.BytesIO(body_with() + b" " * 2**20)
        response = World().http.post("/select", input_stream=body, environ_overrides=streaming)
        assert (response.status_code, response.json) == (413, {"Error": "the body is larger than 1 MiB"})

    def test_a_wrong_route_or_method_is_json_too(self, world):
        assert world.http.get("/select").json == {"Error": "GET /select: Method Not Allowed"}
        assert world.http.post("/bind").status_code == 404

    @given(st.data())
    def test_no_damage_to_a_request_makes_a_server_error(self, data):
        body = {
            "Pod": replica("web", 1, "1Gi", tolerations=[{}]),
            "Nodes": {"items": [sized("S"), sized("M")]},
        }
        parent, key = body, data.draw(st.sampled_from(list(body)))
        while isinstance(child := parent[key], dict | list) and child and data.draw(st.integers(0, 5)):
            keys = list(child) if isinstance(child, dict) else range(len(child))
            parent = child
            key = data.draw(st.sampled_from(keys))
        parent[key] = data.draw(
            st.sampled_from([None, "", "0", "\ud800", -1, 1e308, 10**30, True, [], {}, [None]])
        )
        response = World(sized("S")).http.post(f"/{data.draw(st.sampled_from(VERBS))}", json=body)
        assert response.status_code in (200, 400)


def test_metrics_describe_requests_load_and_build(world):
    world.add(filler("S", 60), filler("M", 30))
    world.select(pod(1))
    assert world.metric("requests_total", route="/select", outcome="decided") == 1
    assert world.metric("request_duration_seconds_count", route="/select", outcome="decided") == 1
    assert world.metric("node_utilization_ratio", node="S", resource="memory") == pytest.approx(0.6)
    assert world.metric("cluster_spread_ratio", resource="cpu") == pytest.approx(0.06**0.5)
    assert world.metric("build_info") == 1


def test_a_name_stays_text_in_a_metric_label():
    name = 'a"} 1\nplimsoll_holds 7\\'
    world = World(node(name, 1, "1Gi"), pod("500m", on=name))
    assert world.metric("node_utilization_ratio", node=name, resource="cpu") == 0.5
    assert world.metric("holds") == 0


def test_a_body_with_too_many_values_is_refused_before_it_is_read():
    body = b'{"Pod": {"spec": {"containers": [' + b"{}," * 500_000 + b'{}]}}, "NodeNames": ["S"]}'
    response = World(sized("S")).http.post("/select", data=body)
    assert (response.status_code, "more than 1,000,000 values" in response.json["Error"]) == (400, True)

"""Pinned cores: the rules, and the two routes against a scripted API server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.clients.api_server.client import Client
from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.plan.plan import plan
from extender.model.admission.manifest import Manifest, read_workload
from extender.model.pinned_cores import CPUSET, OWN_CPUS, PIN_CPU, SHARED_CPU, Cores, cpu_list
from extender.scheduler.pinning import pinner
from extender.scheduler.pinning.allocation import PinningRefusal, allocate, capacity, take
from extender.scheduler.scoring.policy import Policy
from tests.servers import serving, write_kubeconfig
from tests.world import World, bound, parse_cpu_list, pod, sized, snapshot_of


def in_turn(free, millicores, cap):
    free, given_out = list(free), []
    while isinstance(cores := allocate(free, millicores, cap), Cores):
        take(free, cores)
        given_out.append((cores.own, cores.shared))
    return given_out


# Figures from the tests of projecteru2/core's cpumem scheduler.
COUNTS = {
    19: ([700, 500, 1000, 1000, 1000], 1700, None, 2),
    20: ([700, 500, 900], 500, None, 3),
    24: ([1000] * 6, 1700, 2, 2),
    25: ([0, 0, 1000, 1000], 1200, 2, 1),
    **{
        case: ([1000] * cores, 1700, None, cores // 2)
        for case, cores in {26: 4, 27: 14, 28: 12, 29: 18, 30: 8}.items()
    },
    "a hundredth is not lost": ([1000, 1000, 150], 1150, 1, 1),
    "a tiny request": ([1000], 1, 1, 1000),
    "more shared cores than the cap": ([500, 500, 1000], 400, 1, 2),
    "a spent core frees the cap": ([1000] * 3, 500, 1, 6),
    "a cap of zero": ([1000] * 3, 1500, 0, 0),
}


@pytest.mark.parametrize(("free", "millicores", "cap", "count"), COUNTS.values(), ids=map(str, COUNTS))
def test_how_many_fit(free, millicores, cap, count):
    assert capacity(free, millicores, cap, enough=2000) == count


@pytest.mark.parametrize(
    ("free", "millicores", "cap", "expected"),
    [
        pytest.param([700, 500, 900], 500, None, [((), 1), ((), 0), ((), 2)], id="20"),
        pytest.param([1000] * 4, 1300, None, [((1,), 0), ((2,), 0), ((3,), 0)], id="23"),
        pytest.param([1000] * 4, 1100, 1, [((1,), 0), ((2,), 0), ((3,), 0)], id="33"),
        pytest.param([900, 0, 1000, 1000], 1100, 1, [((2,), 0), ((3,), 0)], id="34"),
        pytest.param([1000, 999, 1000, 1000], 2000, 0, [((0, 2), None)], id="whole cores"),
    ],
)
def test_which_cores(free, millicores, cap, expected):
    assert in_turn(free, millicores, cap) == expected


@pytest.mark.parametrize(
    ("size", "requests", "fit"),
    [
        ((4, "4Gi"), ("1300m", "3Gi"), 1),
        ((2, "1024"), ("100m", "1024"), 1),
        ((2, "1024"), ("100m", "1025"), 0),
    ],
    ids=["23", "31", "32"],
)
def test_memory_limits_them_too(size, requests, fit):
    workload = read_workload(deployment("redis", 5, *requests, devices={PIN_CPU: 1}), "default")
    shortfall = plan(snapshot_of([node("a", *size)]), Manifest([workload]), Policy()).shortfall
    assert (shortfall.fit, list(shortfall.ran_out)) == (fit, ["memory"])


@given(st.integers(1, 12), st.none() | st.integers(0, 3), st.lists(st.integers(1, 3000), max_size=20))
def test_no_core_is_oversold_and_the_cap_holds(count, cap, requests):
    free, taken = [1000] * count, [0] * count
    for millicores in requests:
        if isinstance(cores := allocate(free, millicores, cap), Cores):
            assert 1000 * len(cores.own) + cores.fraction == millicores
            take(free, cores)
            for core in cores.own:
                taken[core] += 1000
            taken[cores.shared or 0] += cores.fraction
        assert max(taken) <= 1000
        assert cap is None or sum(0 < amount < 1000 for amount in taken) <= cap


@given(st.sets(st.integers(0, 40)))
def test_a_cpu_list_round_trips(cores):
    assert parse_cpu_list(cpu_list(cores)) == tuple(sorted(cores))


def test_a_cpu_list_is_written_as_linux_writes_it_and_junk_in_one_is_passed_over():
    assert cpu_list([5, 0, 1, 2, 7, 8]) == "0-2,5,7-8"
    assert parse_cpu_list("1, x,3-2,0-99999999,٣,4") == (1, 4)


def pinned(cpu, **settings):
    return pod(cpu, devices={PIN_CPU: 1}, **settings)


class Cluster(World):
    """One S node, and an API server that answers bindings with `status`."""

    def answer(self, call):
        if call.command == "GET":
            items = {"spec.nodeName=S": self.unseen, "spec.nodeName=": []}[call.query["fieldSelector"]]
            call.reply({"items": items}, self.list_status)
            return
        if call.command == "PATCH":
            call.reply({"metadata": {"resourceVersion": "7"}})
            return
        self.may_answer.wait()
        self.bindings.append(json.loads(call.body))
        call.reply({"message": "as you like"}, self.status)

    def refusals(self, waiting, names=None):
        return self.ask("cores/filter", waiting, names)["FailedAndUnresolvableNodes"]

    def bind(self, waiting, status=201):
        """The cpuset that was written, or the error."""
        self.status = status
        reply = self.http.post("/cores/bind", json={"podUID": waiting["metadata"]["uid"], "node": "S"}).json
        return reply["Error"] or self.bindings[-1]["metadata"]["annotations"][CPUSET]

    def pin(self, waiting, status=201):
        assert self.refusals(waiting) == {}
        return self.bind(waiting, status)

    def show_bound(self, waiting):
        shown = bound(waiting, "S")
        mine = [b for b in self.bindings if b["metadata"]["uid"] == waiting["metadata"]["uid"]]
        shown["metadata"]["annotations"] = mine[0]["metadata"]["annotations"]
        self.add(shown)
        return shown


@pytest.fixture
def cluster(tmp_path):
    with serving(lambda call: made.answer(call)) as url:
        made = Cluster(
            node("S", "4900m", "16Gi"), client=Client(write_kubeconfig(tmp_path, url)), max_shared_cores=1
        )
        made.bindings, made.unseen, made.list_status, made.may_answer = [], [], 200, threading.Event()
        made.may_answer.set()
        yield made
        made.may_answer.set()


def test_the_binding_carries_the_uid_and_all_three_annotations(cluster):
    waiting = pinned("2200m")
    cluster.pin(waiting)
    assert cluster.pin(pinned(1)) == "3"
    first, second = (binding["metadata"] for binding in cluster.bindings)
    assert (first["uid"], first["resourceVersion"]) == (waiting["metadata"]["uid"], "7")
    assert first["annotations"] == {CPUSET: "0-2", OWN_CPUS: "1-2", SHARED_CPU: "0"}
    assert second["annotations"] == {CPUSET: "3", OWN_CPUS: "3", SHARED_CPU: ""}


def test_a_bind_fails_if_the_cores_have_gone_since_the_filter(cluster):
    first, second = pinned(3), pinned(3)
    assert cluster.refusals(first) == cluster.refusals(second) == {}
    assert cluster.bind(first) == "0-2"
    assert "the cores have gone meanwhile" in cluster.bind(second)
    assert len(cluster.bindings) == 1


def test_the_filter_leaves_room_for_held_pods_until_they_are_asked_about_again(cluster):
    first, second = pinned(3), pinned(3)
    cluster.select(first)
    assert cluster.refusals(second) == {"S": f"Plimsoll: {PinningRefusal.TOO_FEW_FREE}"}
    assert cluster.refusals(first) == cluster.refusals(second) == {}


def test_cores_count_once_when_the_watch_shows_them_and_come_back_when_the_pod_ends(cluster):
    first = pinned("1500m")
    cluster.pin(first)
    shown = cluster.show_bound(first)
    assert cluster.free_cores("S") == [500, 0, 1000, 1000]
    cluster.add(bound(shown, "S", phase="Succeeded"))
    assert cluster.free_cores("S") == [1000] * 4


def test_a_refused_binding_gives_its_cores_back(cluster):
    assert "answered 403" in cluster.pin(pinned(2), status=403)
    assert cluster.pin(pinned(2)) == "0-1"


def test_a_binding_that_may_have_been_written_keeps_them_even_if_its_retry_is_refused(cluster):
    unsure = pinned(2)
    assert "answered 504" in cluster.pin(unsure, status=504)
    assert "answered 409" in cluster.pin(unsure, status=409)
    assert cluster.pin(pinned(2)) == "2-3"
    cluster.show_bound(unsure)
    cluster.now += 601
    assert cluster.free_cores("S") == [0, 0, 1000, 1000]


def test_each_refusal_has_its_reason(cluster):
    cluster.pin(pinned("700m"))
    for cpu, name, reason in [
        ("700m", "S", PinningRefusal.CAP_REACHED),
        (4, "S", PinningRefusal.TOO_FEW_FREE),
        (None, "S", PinningRefusal.NO_REQUEST),
        (1, "new", PinningRefusal.UNKNOWN_NODE),
    ]:
        assert cluster.refusals(pinned(cpu), [name]) == {name: f"Plimsoll: {reason}"}


def test_annotations_count_only_on_a_pod_that_asked_for_pinning(cluster):
    cluster.add(
        pod(1, on="S", annotations={OWN_CPUS: "0-3"}), pinned(2, on="S", annotations={OWN_CPUS: "1,64"})
    )
    assert cluster.free_cores("S") == [1000, 0, 1000, 1000]


def test_cores_that_the_watch_has_not_shown_yet_are_not_given_again(cluster):
    cluster.unseen = [
        pinned("1500m", on="S", annotations={OWN_CPUS: "1", SHARED_CPU: "0"}),
        bound(pinned(1, annotations={OWN_CPUS: "2"}), "S", phase="Succeeded"),
        {"spec": "unreadable"},
    ]
    assert cluster.pin(pinned("1500m")) == "0,2"


def test_a_share_counts_once_however_many_of_the_watch_the_list_and_the_reservation_show_it(cluster):
    first = pinned("500m")
    cluster.pin(first)
    cluster.unseen = [bound(first, "S")]
    cluster.unseen[0]["metadata"]["annotations"] = cluster.bindings[0]["metadata"]["annotations"]
    assert cluster.pin(pinned("250m")) == "0"
    cluster.show_bound(first)
    assert cluster.pin(pinned("250m")) == "0"


def test_nothing_is_bound_if_the_nodes_pods_cannot_be_listed(cluster):
    cluster.list_status = 500
    assert "answered 500" in cluster.pin(pinned(1))
    assert (cluster.bindings, cluster.free_cores("S")) == ([], [1000] * 4)


@pytest.mark.parametrize("edited", [{}, {OWN_CPUS: "3"}, {OWN_CPUS: "0-999"}, {SHARED_CPU: "2"}], ids=str)
def test_a_pod_keeps_its_cores_whatever_is_done_to_its_annotations(cluster, edited):
    first = pinned("1500m")
    cluster.pin(first)
    shown = cluster.show_bound(first)
    shown["metadata"]["annotations"] = edited
    cluster.add(shown)
    assert cluster.free_cores("S") == [500, 0, 1000, 1000]


def test_after_a_restart_the_cpuset_stands_in_for_a_removed_list_of_own_cores(cluster):
    cluster.add(pinned("2500m", on="S", annotations={CPUSET: "0,2-3", SHARED_CPU: "0"}))
    assert cluster.free_cores("S") == [500, 1000, 0, 0]


@pytest.mark.parametrize(("cpu", "claim"), [("10m", "0-999"), ("999m", "0"), (2, "0-2")])
def test_a_claim_to_more_cores_than_the_request_is_logged_once_and_ignored(cluster, caplog, cpu, claim):
    greedy = pinned(cpu, on="S", annotations={OWN_CPUS: claim})
    cluster.add(greedy, bound(greedy, "S", phase="Pending"))
    assert cluster.free_cores("S") == [1000] * 4
    assert caplog.messages == ["ignoring a claim to more cores than the pod requests"]


@pytest.mark.parametrize(
    ("cpu", "given", "free"),
    [
        (2, {OWN_CPUS: "0-3"}, [0, 0, 0, 0]),
        ("1100m", {OWN_CPUS: "1-2", SHARED_CPU: "0"}, [0, 0, 0, 1000]),
        ("1100m", {OWN_CPUS: "1", SHARED_CPU: "0"}, [900, 0, 1000, 1000]),
    ],
)
def test_after_a_restart_a_pod_that_was_resized_keeps_its_cores(cluster, cpu, given, free):
    resized = pinned(cpu, on="S", annotations=given)
    resized["metadata"]["generation"] = 2
    cluster.add(resized)
    assert cluster.free_cores("S") == free


def test_annotations_of_the_first_format_open_whole():
    stored = {"plimsoll/cpuset": "0,2-3", "plimsoll/own-cpus": "2-3", "plimsoll/shared-cpu": "0"}
    whole = {"plimsoll/cpuset": "1", "plimsoll/own-cpus": "1", "plimsoll/shared-cpu": ""}
    share = {"plimsoll/cpuset": "0", "plimsoll/own-cpus": "", "plimsoll/shared-cpu": "0"}
    world = World(sized("M"))
    for cpu, annotations in [("2200m", stored), (1, whole), ("300m", share)]:
        world.add(pinned(cpu, on="M", annotations=annotations))
    assert world.free_cores("M") == [500, 0, 0, 0, 1000, 1000, 1000, 1000]


def test_bindings_beyond_the_limit_are_refused_at_once_and_may_be_tried_again(cluster):
    cluster.status, pods = 201, [pinned("10m") for _ in range(pinner.MAX_BINDINGS_AT_ONCE + 1)]
    for pinned_pod in pods:
        assert cluster.refusals(pinned_pod) == {}
    cluster.may_answer.clear()
    with ThreadPoolExecutor(len(pods)) as pool:
        slow = [pool.submit(cluster.bind, pinned_pod) for pinned_pod in pods[1:]]
        wait_until("the bindings", lambda: cluster.free_cores("S")[0] == 1000 - 10 * len(slow))
        assert "bindings are waiting for the API server already" in cluster.bind(pods[0])
        assert cluster.select(pod(1)) == "S"
        cluster.may_answer.set()
    assert {future.result() for future in slow} == {cluster.bind(pods[0])} == {"0"}


def test_without_a_current_cache_they_refuse_and_never_step_aside():
    world, waiting = World(sized("S"), synced=False), pinned(1, annotations={"plimsoll/strategy": "none"})
    assert "not listed yet" in world.ask("cores/filter", waiting)["Error"]
    assert "not listed yet" in world.http.post("/cores/bind", json={"PodUID": "a", "Node": "S"}).json["Error"]


def test_a_bind_that_cannot_be_done(cluster):
    assert "has not been through /cores/filter" in cluster.bind(pinned(1))
    response = cluster.http.post("/cores/bind", json={"PodName": "a", "Node": "S"})
    assert (response.status_code, response.json["Error"]) == (400, "the request: PodUID is missing")

"""Faults of the API server and surprises in the cluster. One Plimsoll lives through them all."""

from dataclasses import dataclass

import pytest

from extender.commands.demo.sandbox.cluster import NODES, PODS
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.objects import node, pod
from extender.commands.demo.sandbox.process import wait_until
from extender.server.scheduler_config import extender_entry
from tests.e2e.checks import assert_in_charge, burst, wait_until_in_step
from tests.e2e.proxy import proxy_to
from tests.e2e.scheduler.test_levelling import BIG_AND_SMALL
from tests.servers import write_kubeconfig
from tools.testbed import create_in_any_order

ALL_PODS = "/api/v1/pods"
ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"


@pytest.fixture(scope="module")
def plane(programs):
    with control_plane(programs) as running:
        # An API server keeps events from its own start, so only after a restart is version 1 too old.
        running.api_server.kill()
        running.api_server = running.start_api_server()
        yield running


def issue_token(plane):
    """For an account made anew, which revokes every earlier token."""
    cluster = plane.cluster
    cluster.delete(ACCOUNTS)
    cluster.post(ACCOUNTS, {"metadata": {"name": "plimsoll"}})
    (plane.folder / "token").write_text(cluster.post(f"{ACCOUNTS}/plimsoll/token", {})["status"]["token"])


@dataclass
class Rig:
    proxy: object
    plimsoll: object

    def count(self, name, kind="pods"):
        return self.plimsoll.metric(f"plimsoll_watch_{name}_total", kind=kind)

    def lose_events(self, path, change):
        """Plimsoll hears nothing of the change, and cannot go on from where it was."""
        wait_until("a watch", lambda: self.proxy.is_watching(path))
        self.proxy.refusing = True
        self.proxy.break_watch(path, "close")
        wait_until("the watch to end", lambda: not self.proxy.is_watching(path))
        change()
        self.proxy.compacted.add(path)
        self.proxy.refusing = False


@pytest.fixture(scope="module")
def running(plane):
    issue_token(plane)
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:kube-scheduler"}
    account = {"kind": "ServiceAccount", "namespace": "default", "name": "plimsoll"}
    binding = {"metadata": {"name": "plimsoll"}, "roleRef": role, "subjects": [account]}
    plane.cluster.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    with proxy_to(plane) as proxy:
        kubeconfig = write_kubeconfig(
            plane.folder, proxy.url, user={"tokenFile": str(plane.folder / "token")}
        )
        with (
            plane.start_plimsoll(["--usage=requests"], kubeconfig) as plimsoll,
            plane.start_scheduler(extender_entry(plimsoll.url)),
        ):
            yield Rig(proxy, plimsoll)


@pytest.fixture
def rig(running, cluster):
    cluster.create(*BIG_AND_SMALL, pod("ballast", 8, nodeName="big"))
    wait_until_in_step(running.plimsoll, cluster)
    return running


def replace_ballast(cluster):
    cluster.delete(f"{PODS}/ballast")
    cluster.create(pod("ballast", 2, nodeName="small"))


def place_a_burst(cluster):
    cluster.create(*burst(20))
    cluster.wait_for_placement(20, "burst")


@pytest.mark.parametrize(("how", "cause"), [("cut", "lost the connection"), ("stall", "timed out")])
def test_a_broken_watch_goes_on_from_where_it_was(rig, cluster, how, cause):
    lists, errors = rig.count("lists"), rig.count("errors")
    rig.proxy.break_watch(ALL_PODS, how)
    replace_ballast(cluster)
    place_a_burst(cluster)
    assert_in_charge(rig.plimsoll, cluster)
    assert (rig.count("lists"), rig.count("errors")) == (lists, errors + 1)
    assert cause in rig.plimsoll.log()


@pytest.mark.parametrize("list_failures", [[], [429, 500]], ids=["at once", "after a 429 and a 500"])
def test_a_410_leads_to_a_new_list_which_shows_a_pod_replaced_meanwhile(rig, cluster, list_failures):
    lists = rig.count("lists")
    rig.proxy.list_failures = list(list_failures)
    rig.lose_events(ALL_PODS, lambda: replace_ballast(cluster))
    place_a_burst(cluster)
    assert_in_charge(rig.plimsoll, cluster)
    assert rig.count("lists") == lists + 1
    for cause in ["ended with 410", *(f"answered {status}" for status in list_failures)]:
        assert cause in rig.plimsoll.log()


def test_a_pod_is_replaced_under_the_same_name(rig, cluster):
    cluster.create(pod("db-0", 30))
    assert cluster.wait_for_placement(2) == {"big": 2}
    cluster.delete(f"{PODS}/db-0")
    cluster.create(pod("db-0", 1))
    assert cluster.wait_for_placement(2) == {"big": 1, "small": 1}
    assert_in_charge(rig.plimsoll, cluster)


def test_a_pod_is_resized_in_place(rig, cluster, needs_kubernetes):
    needs_kubernetes(33, "the resize subresource")
    larger = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "36"}}}]}}
    patch = "application/strategic-merge-patch+json"
    cluster.client.request("PATCH", f"{PODS}/ballast/resize", body=larger, content_type=patch)
    wait_until_in_step(rig.plimsoll, cluster)
    cluster.create(*(pod(f"after-{n}", 1, labels={"app": "after"}) for n in range(6)))
    assert cluster.wait_for_placement(6, "after") == {"small": 6}
    assert_in_charge(rig.plimsoll, cluster)


@pytest.mark.parametrize("unseen", [False, True], ids=["seen", "while the watch is away"])
def test_a_node_comes_back_under_its_name_at_another_size(rig, cluster, unseen):
    def grow():
        cluster.delete(f"{NODES}/small")
        cluster.create(node("small", 192, "2Ti"))

    cluster.create(pod("stays", 4, nodeName="small"))
    lists = rig.count("lists", "nodes")
    if unseen:
        rig.lose_events(NODES, grow)
    else:
        grow()
    wait_until_in_step(rig.plimsoll, cluster)
    wait_until("the list to end", lambda: rig.count("lists", "nodes") == lists + unseen)
    cluster.create(*(pod(f"after-{n}", 2, labels={"app": "after"}) for n in range(6)))
    assert cluster.wait_for_placement(6, "after") == {"small": 6}
    assert_in_charge(rig.plimsoll, cluster)


def test_the_token_rotates(rig, plane, cluster):
    def was_refused():
        if "answered 401" in rig.plimsoll.log():
            return True
        # The API server remembers a good token for 10 s, and Plimsoll may read the file again meanwhile.
        issue_token(plane)
        rig.proxy.break_watch(ALL_PODS, "end")
        return False

    wait_until("the old token to be refused", was_refused, every=1)
    replace_ballast(cluster)
    place_a_burst(cluster)
    assert_in_charge(rig.plimsoll, cluster)


def test_the_api_server_restarts_in_mid_burst(rig, plane, cluster):
    errors = rig.count("errors")
    create_in_any_order(cluster, burst(60))
    plane.api_server.kill()
    wait_until("Plimsoll to miss it", lambda: rig.count("errors") > errors)
    assert rig.plimsoll.status("/healthz") == 200
    plane.api_server = plane.start_api_server()
    # Under a new name: kube-scheduler exits if a relist shows a pod's namesake on another node.
    cluster.delete(f"{PODS}/ballast")
    cluster.create(pod("new-ballast", 2, nodeName="small"))
    cluster.wait_for_placement(60, "burst")
    assert_in_charge(rig.plimsoll, cluster)

import pytest

from extender.commands.demo.sandbox.cluster import NODES, PODS
from extender.commands.demo.sandbox.kubelet import publish_usage, starting_pods
from extender.commands.demo.sandbox.objects import node, pod
from extender.commands.demo.sandbox.process import wait_until
from extender.model.quantity import nano_units
from tests.world import GPU


def assert_answered(plimsoll, count, outcome="decided"):
    """kube-scheduler ignores a broken extender in silence, so every test shows that Plimsoll had its say."""
    assert plimsoll.metric("plimsoll_decisions_total", outcome=outcome) == count
    assert plimsoll.metric("plimsoll_decisions_total", outcome="stepped_aside") == 0
    wait_until("every hold to end", lambda: plimsoll.metric("plimsoll_holds") == 0)


def burst(count):
    return [pod(f"burst-{number}", "100m", labels={"app": "burst"}) for number in range(count)]


def wait_until_in_step(plimsoll, cluster):
    """Until it has no hold, and its figure for each node's requested CPU is the API server's."""

    def share_of(each):
        name = each["metadata"]["name"]
        pods = cluster.items(PODS, {"fieldSelector": f"spec.nodeName={name}"})
        requested = sum(nano_units(p["spec"]["containers"][0]["resources"]["requests"]["cpu"]) for p in pods)
        return pytest.approx(requested / nano_units(each["status"]["allocatable"]["cpu"]))

    def in_step():
        nodes = cluster.items(NODES)
        ours = [
            plimsoll.metric("plimsoll_node_requested_ratio", node=each["metadata"]["name"], resource="cpu")
            for each in nodes
        ]
        counts = plimsoll.metric("plimsoll_nodes"), plimsoll.metric("plimsoll_holds")
        return counts == (len(nodes), 0) and ours == [share_of(each) for each in nodes]

    wait_until("Plimsoll to agree with the cluster", in_step)


def assert_in_charge(plimsoll, cluster):
    """After a fault: it is in step, healthy, and places the next pod where it chose to."""
    wait_until_in_step(plimsoll, cluster)
    landed = plimsoll.metric("plimsoll_holds_ended_total", outcome="landed")
    cluster.create(pod("next", "100m", labels={"app": "next"}))
    (node_name,) = cluster.wait_for_placement(1, "next")
    assert f" decided pod=default/next node={node_name}" in plimsoll.log()
    wait_until_in_step(plimsoll, cluster)
    assert plimsoll.metric("plimsoll_holds_ended_total", outcome="landed") == landed + 1
    assert plimsoll.status("/healthz") == plimsoll.status("/readyz") == 200


def deploy(cluster, deployment):
    cluster.create(deployment)
    return cluster.wait_for_placement(deployment["spec"]["replicas"], deployment["metadata"]["name"])


def two_cores(_pod):
    return {"cpu": 2000, "memory": 8 * 2**30}


def make_lopsided(cluster, *deployments, is_measured=True):
    """Every pod is warm and Ready on `hot`, and then `cool` joins. A scheduler must be running."""
    hot, cool = node("hot", 16, "64Gi", more={GPU: 8}), node("cool", 16, "64Gi", more={GPU: 8})
    cluster.create(hot)
    with starting_pods(cluster, seconds_ago=3600):
        cluster.create(*deployments)
        count = sum(each["spec"]["replicas"] for each in deployments)
        wait_until(
            "Ready pods", lambda: len(cluster.items(PODS, {"fieldSelector": "status.phase=Running"})) == count
        )
    cluster.create(cool)
    if is_measured:
        publish_usage(cluster, [hot, cool], two_cores)

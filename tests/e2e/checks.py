from extender.sandbox.cluster import PODS
from extender.sandbox.kubelet import publish_usage, starting_pods
from extender.sandbox.objects import node
from extender.sandbox.process import wait_until
from tests.world import GPU


def assert_answered(plimsoll, count, outcome="decided"):
    """kube-scheduler ignores a broken extender in silence, so every test shows that Plimsoll had its say."""
    assert plimsoll.metric("plimsoll_decisions_total", outcome=outcome) == count
    assert plimsoll.metric("plimsoll_decisions_total", outcome="stepped_aside") == 0
    wait_until("every hold to end", lambda: plimsoll.metric("plimsoll_holds") == 0)


def deploy(cluster, deployment):
    cluster.create(deployment)
    return cluster.wait_for_placement(deployment["spec"]["replicas"], deployment["metadata"]["name"])


def two_cores(_pod):
    return {"cpu": 2000, "memory": 8 * 2**30}


def make_lopsided(cluster, *deployments):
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
    publish_usage(cluster, [hot, cool], two_cores)

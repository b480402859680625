"""One pool shrinks while another is levelled, under the real kube-scheduler and controllers."""

from collections import Counter

import pytest
import urllib3

from extender.commands.demo.rollouts import restart_deployments
from extender.commands.demo.sandbox.kubelet import starting_pods
from extender.commands.demo.sandbox.objects import deployment, node
from tests.e2e.checks import assert_answered
from tools.testbed import create_in_any_order

FIXED = [
    node(name, cores, f"{4 * cores}Gi", labels={"plimsoll/pool": "fixed"})
    for name, cores in [("small", 4), ("large", 16)]
]


# Of 240 nodes that suit a pod, kube-scheduler offers a sample of 120, and another for the next pod.
@pytest.mark.parametrize("size", [6, 240])
def test_a_roll_leaves_spare_nodes_empty_in_one_pool_and_levels_the_other(plane, cluster, start, size):
    labels = {"plimsoll/pool": "spot", "plimsoll/strategy": "shrink"}
    create_in_any_order(
        cluster,
        [*FIXED, *(node(f"spot-{n:03}", 8, "32Gi", zone="abc"[n % 3], labels=labels) for n in range(size))],
    )
    services = [
        deployment(f"app{n}", size // 3, 2, "4Gi", nodeSelector={"plimsoll/pool": "spot"}) for n in range(3)
    ]
    services.append(deployment("web", 10, "500m", "2Gi", nodeSelector={"plimsoll/pool": "fixed"}))
    names, pods = [each["metadata"]["name"] for each in services], size + 10

    def placed():
        nodes = Counter(each["spec"]["nodeName"] for each in cluster.bound_pods())
        return nodes.pop("small"), nodes.pop("large"), len(nodes)

    with starting_pods(cluster, seconds_ago=3600), plane.start_scheduler():
        cluster.create(*services)
        cluster.wait_for_placement(pods)
    on_small, _, in_use_under_stock = placed()
    plimsoll = start()
    # If the new pods seemed an hour old too, the rollout would seem stalled, and its old pods would count.
    with starting_pods(cluster):
        restart_deployments(cluster, [[name] for name in names], pods)
    assert_answered(plimsoll, pods)
    assert on_small > 2
    assert in_use_under_stock > 0.8 * size
    *on_fixed, in_use = placed()
    assert on_fixed == [2, 8]
    # The pods would fill a quarter of the nodes. Three of them take a node to 75%, and four over the ceiling.
    assert in_use <= size / 2
    assert plimsoll.metric("plimsoll_pool_spare_nodes", pool="spot") >= size / 2


def test_a_strict_budget_keeps_a_node_from_being_spare_for_as_long_as_it_is_there(plane, cluster):
    budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    cluster.create(node("a", 8, "32Gi"), node("b", 8, "32Gi"))
    cluster.create(deployment("web", 4, 1, nodeName="a"), deployment("db", 1, 1, nodeName="b"))
    with plane.start_plimsoll(["--strategy=shrink"]) as plimsoll:

        def wait_for_spare(name):
            def spare():
                return [
                    n["name"]
                    for n in urllib3.request("GET", f"{plimsoll.url}/top").json()["nodes"]
                    if n["spare"]
                ]

            plimsoll.wait_for(lambda: spare() == [name])

        wait_for_spare("b")
        cluster.post(
            budgets,
            {
                "metadata": {"name": "db"},
                "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
            },
        )
        wait_for_spare("a")
        cluster.delete(budgets)
        wait_for_spare("b")

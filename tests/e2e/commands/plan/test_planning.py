"""`plan` and `split` on a live cluster."""

import json

import yaml
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, NODES, PODS
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.model.node import ZONE
from tests.e2e.checks import assert_answered, deploy
from tools.testbed import preferring

TAINTED = {"taints": [{"key": "batch", "effect": "NoSchedule"}], "labels": {"pool": "batch"}}
CLUSTER = [
    node("a1", 8, "32Gi", zone="a"),
    node("a2", 32, "64Gi", zone="a"),
    node("b1", 16, "128Gi", zone="b"),
    node("b2", 64, "256Gi", zone="b", unschedulable=True),
    node("c1", 4, "16Gi", zone="c"),
    node("c2", 16, "64Gi", zone="c", **TAINTED),
    pod("busy", 9, "8Gi", nodeName="a2"),
]


def run(cluster, command, document):
    arguments = [command, "-", f"--kubeconfig={cluster.kubeconfig}", "-o", "json"]
    return json.loads(CliRunner().invoke(main, arguments, input=document, catch_exceptions=False).stdout)


def test_kubernetes_58242_the_real_scheduler_puts_pods_where_the_plan_said_and_plan_changes_nothing(
    cluster, start
):
    workloads = [
        deployment("web", 17, "750m", "1Gi"),
        deployment("cache", 5, "250m", "6Gi", affinity=preferring("podAntiAffinity", "cache", ZONE)),
        deployment(
            "batch", 4, 2, "2Gi", nodeSelector={"pool": "batch"}, tolerations=[{"operator": "Exists"}]
        ),
        deployment("packed", 6, 1, "1Gi", annotations={"plimsoll/strategy": "pack"}),
    ]
    cluster.create(*CLUSTER)
    plimsoll = start()
    before = cluster.items(NODES), cluster.items(PODS)
    planned = run(cluster, "plan", yaml.safe_dump_all(workloads))
    assert (cluster.items(NODES), cluster.items(PODS)) == before
    landed = [deploy(cluster, workload) for workload in workloads]
    assert landed == [workload["placements"] for workload in planned["workloads"]]

    more = run(cluster, "plan", yaml.safe_dump(deployment("web", 7, "750m", "1Gi")))["placements"]
    cluster.patch(f"{DEPLOYMENTS}/web", {"spec": {"replicas": 24}})
    assert cluster.wait_for_placement(24, "web") - landed[0] == more
    assert_answered(plimsoll, 39)


def test_split_reads_a_pool_from_the_cluster(cluster):
    cluster.create(*CLUSTER)
    pools = [{"name": zone, "nodeSelector": {ZONE: zone}, "price": {"cpu": 1}} for zone in "ab"]
    asked = {"job": {"replicas": 4, "cpu": 5, "hours": 1}, "deadlineHours": 1, "pools": pools}
    assert [pool["fits"] for pool in run(cluster, "split", json.dumps(asked))["pools"]] == [1 + 4, 3]

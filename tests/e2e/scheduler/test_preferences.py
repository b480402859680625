"""What a pod asks for is still honoured. By load alone, each of these pods would go to `big`."""

import pytest

from extender.commands.demo.sandbox.cluster import PODS
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.model.node import HOSTNAME
from tests.e2e.checks import assert_answered, deploy
from tools.testbed import preferring

BIG, SMALL = node("big", 64, "256Gi"), node("small", 8, "32Gi", labels={"disk": "ssd"})


def schedule_anyway(app):
    selector = {"matchLabels": {"app": app}}
    return [
        {
            "topologyKey": HOSTNAME,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector,
        }
    ]


def test_a_soft_taint(cluster, start):
    cluster.create(node("big", 64, "256Gi", taints=[{"key": "leaving", "effect": "PreferNoSchedule"}]), SMALL)
    plimsoll = start()
    assert deploy(cluster, deployment("web", 4, "500m")) == {"small": 4}
    assert deploy(cluster, deployment("tolerant", 1, "500m", tolerations=[{"operator": "Exists"}])) == {
        "big": 1
    }
    assert_answered(plimsoll, 5)


def test_preferred_node_affinity(cluster, start):
    term = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]},
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create(BIG, SMALL)
    plimsoll = start()
    assert deploy(cluster, deployment("web", 4, "500m", affinity=affinity)) == {"small": 4}
    assert_answered(plimsoll, 4)


@pytest.mark.parametrize(
    "wish",
    [
        {"affinity": preferring("podAntiAffinity", "web")},
        {"topologySpreadConstraints": schedule_anyway("web")},
    ],
    ids=["anti-affinity", "ScheduleAnyway"],
)
def test_a_wish_to_be_apart_from_its_own_kind(cluster, start, wish):
    cluster.create(BIG, SMALL)
    plimsoll = start()
    assert deploy(cluster, deployment("web", 8, "500m", **wish)) == {"big": 4, "small": 4}
    assert_answered(plimsoll, 8)


@pytest.mark.parametrize(
    "wish",
    [
        {"affinity": preferring("podAntiAffinity", "other")},
        {"topologySpreadConstraints": schedule_anyway("other")},
    ],
    ids=["anti-affinity", "ScheduleAnyway"],
)
def test_a_wish_to_be_apart_from_other_pods(cluster, start, wish):
    cluster.create(BIG, SMALL, pod("other", "10m", labels={"app": "other"}, nodeName="big"))
    plimsoll = start()
    assert deploy(cluster, deployment("web", 1, "500m", **wish)) == {"small": 1}
    assert_answered(plimsoll, 1)


def test_a_wish_to_be_near_other_pods_is_advised_on(cluster, start):
    wish, others_on = {"affinity": preferring("podAffinity", "other")}, "small"
    cluster.create(
        BIG, SMALL, *(pod(f"other-{n}", "10m", labels={"app": "other"}, nodeName=others_on) for n in range(2))
    )
    plimsoll = start()
    assert deploy(cluster, deployment("web", 1, "500m", **wish)) == {"small": 1}
    assert_answered(plimsoll, 1, "advised")
    assert plimsoll.metric("plimsoll_requests_total", route="/prioritize", outcome="advised") == 1
    assert plimsoll.metric("plimsoll_holds_ended_total", outcome="elsewhere") == 1


def test_preemption(cluster, start):
    urgent = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "urgent"},
        "value": 9,
    }
    cluster.create(urgent, BIG, SMALL, pod("peer", 64, nodeName="big", priorityClassName="urgent"))
    cluster.create(pod("victim", 8, nodeName="small"))
    plimsoll = start()
    assert deploy(cluster, deployment("web", 1, 4, priorityClassName="urgent")) == {"small": 1}
    assert "victim" not in [placed["metadata"]["name"] for placed in cluster.items(PODS)]
    assert_answered(plimsoll, 1)

"""A node is spare only if its own autoscaler would remove it. M4 is the emptiest, and one node can go."""

import json
import re

import pytest

from extender.commands.demo.sandbox.kubelet import node_metrics, stamp
from extender.model.disruption.autoscalers import FLOOR_LABEL, NODE_POOL_LABEL
from extender.model.disruption.eviction import DO_NOT_DISRUPT, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT
from extender.model.node import REMOVAL_MARK
from extender.scheduler.strategy import Strategy
from tests.commands import answer, run, service
from tests.world import EXAMPLES, START, World, pod, replica, running, sized

CA, KARPENTER = {"plimsoll/pool": "a"}, {NODE_POOL_LABEL: "a"}
DISK = {"volumes": [{"name": "tmp", "emptyDir": {}}]}


def cluster(labels, *more):
    nodes = [sized(f"M{number}", labels=labels | {"plimsoll/strategy": "shrink"}) for number in range(1, 5)]
    return [*nodes, *service("web", *["M1", "M2"] * 14, *["M3"] * 3, memory="1Gi"), *more]


def on_m4(metadata=None, started=3600, **settings):
    built = running(replica("it", "100m", **settings), "M4")
    built["metadata"] |= metadata or {}
    built["status"]["startTime"] = stamp(START - started)
    return built


def system_pod(age, **settings):
    return on_m4({"namespace": "kube-system", "creationTimestamp": stamp(START - age)}, **settings)


def budget(name="pdb", namespace="default", allowed=0, spent_for=None):
    status = {"disruptionsAllowed": allowed, "expectedPods": 2, "desiredHealthy": 1 if spent_for else 2}
    if spent_for:
        status["conditions"] = [{"type": "DisruptionAllowed", "lastTransitionTime": stamp(START - spent_for)}]
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": "it"}}},
        "status": status,
    }


def said(key, value, **settings):
    return on_m4(annotations={key: value}, **settings)


# Each has the cause under Cluster Autoscaler, and then under Karpenter.
CASES = {
    "a plain replica": ([on_m4()], None, None),
    "an emptyDir on disk": ([on_m4(**DISK)], "local_storage", None),
    "an emptyDir in memory": ([on_m4(volumes=[{"name": "a", "emptyDir": {"medium": "Memory"}}])], None, None),
    "a hostPath": ([on_m4(volumes=[{"name": "a", "hostPath": {"path": "/a"}}])], "local_storage", None),
    "a mesh's volume": ([on_m4(volumes=[{"name": "istio-data", "emptyDir": {}}])], "local_storage", None),
    "an excused volume": ([said(SAFE_LOCAL_VOLUMES, "a,tmp", **DISK)], None, None),
    "safe to evict": ([said(SAFE_TO_EVICT, "true", **DISK)], None, None),
    "not safe to evict": ([said(SAFE_TO_EVICT, "false")], "not_safe_to_evict", None),
    "a DaemonSet that is not safe to evict": ([said(SAFE_TO_EVICT, "false", kind="DaemonSet")], None, None),
    "a bare pod": ([running(pod("100m"), "M4")], "no_controller", None),
    "an operator's pod": ([on_m4(kind="StrimziPodSet")], "custom_controller", None),
    "a Job": ([on_m4(kind="Job")], None, None),
    "priority -10": ([on_m4(priority=-10, **DISK)], "local_storage", None),
    "priority -11": ([on_m4(priority=-11, **DISK)], None, None),
    "long terminating": ([on_m4({"deletionTimestamp": stamp(START - 61)}, **DISK)], None, None),
    "AKS#706: a young system pod": ([system_pod(3000)], "system_pod", None),
    "an old system pod": ([system_pod(3700, **DISK)], None, None),
    "a young system pod with a budget": ([system_pod(60), budget("a", "kube-system", allowed=1)], None, None),
    "an old one with a budget and a disk": (
        [system_pod(3700, **DISK), budget("a", "kube-system", allowed=1)],
        "local_storage",
        None,
    ),
    "not to be disrupted": ([said(DO_NOT_DISRUPT, "true")], None, "do_not_disrupt"),
    "a DaemonSet not to be disrupted": (
        [said(DO_NOT_DISRUPT, "true", kind="DaemonSet")],
        None,
        "do_not_disrupt",
    ),
    "not to be disrupted yet": ([said(DO_NOT_DISRUPT, "10m", started=500)], None, "do_not_disrupt"),
    "a time that has passed": ([said(DO_NOT_DISRUPT, "10m", started=700)], None, None),
    "a value that Karpenter ignores": ([said(DO_NOT_DISRUPT, "yes")], None, None),
    "a strict budget": ([on_m4(), budget()], "spent_budget", "spent_budget"),
    "a budget that came first": ([budget(), said(SAFE_TO_EVICT, "true")], "spent_budget", "spent_budget"),
    "a budget that a rollout has spent": ([on_m4(), budget(spent_for=60)], None, None),
    "a budget that stays spent": ([on_m4(), budget(spent_for=700)], "spent_budget", "spent_budget"),
    "another namespace's budget": ([on_m4(), budget(namespace="other")], None, None),
    "two budgets": (
        [on_m4(), budget("a", allowed=1), budget("b", allowed=1)],
        "several_budgets",
        "several_budgets",
    ),
    "a floor pod": ([on_m4({"labels": {FLOOR_LABEL: "a"}})], "floor", "floor"),
}


def spare_and_kept(world):
    nodes = world.http.get("/top").json["nodes"]
    return {n["name"] for n in nodes if n["spare"]}, {
        n["name"]: n["keptBy"]["cause"] for n in nodes if n["keptBy"]
    }


@pytest.mark.parametrize("labels", [CA, KARPENTER], ids=["Cluster Autoscaler", "Karpenter"])
@pytest.mark.parametrize("case", CASES)
def test_top_the_scheduler_and_report_agree(tmp_path, case, labels):
    more, cause = CASES[case][0], CASES[case][1 + (labels is KARPENTER)]
    things, spare, kept = cluster(labels, *more), "M3" if cause else "M4", {"M4": cause} if cause else {}
    world = World(*things)
    assert spare_and_kept(world) == ({spare}, kept)
    assert world.select(pod("100m"), ["M3", "M4"]) != spare
    # Samples give the file its moment, and `snapshot` must keep all that the answer rests on.
    samples = [node_metrics(f"M{n}", {"cpu": "0", "memory": "0"}, START) for n in range(1, 5)]
    (pool,) = answer(tmp_path, run(tmp_path, [*things, *samples], "snapshot").stdout, "report")["byPool"]
    assert (pool["spareNodeNames"], {n: blocker["cause"] for n, blocker in pool["keptBy"].items()}) == (
        [spare],
        kept,
    )


def test_a_node_is_freed_when_its_keeper_or_its_budget_goes_or_its_time_passes():
    blocking_pod = on_m4(**DISK)
    world = World(*cluster(CA, blocking_pod, on_m4(), system_pod(3000), budget()))
    for change in (lambda: world.delete(blocking_pod), lambda: world.cache.remove_budget("default/pdb")):
        change()
        assert spare_and_kept(world)[0] == {"M3"}
    world.now += 601
    assert spare_and_kept(world) == ({"M4"}, {})


def test_the_text_and_the_page_name_the_spare_node_the_pod_and_the_annotation(tmp_path):
    blocking_pod = on_m4(**DISK)
    for flags in (["--verbose"], ["-o", "html"]):
        text = " ".join(run(tmp_path, cluster(CA, blocking_pod), "report", *flags).stdout.split())
        assert re.search(r"can be removed( |</td><td[^>]*>)M3\b", text)
        assert f"M4 is kept by default/{blocking_pod['metadata']['name']} (hostPath or emptyDir" in text
        assert f"The annotation {SAFE_TO_EVICT}" in text


def test_a_marked_node_is_spare_first_and_under_any_strategy():
    marked = sized("M3", labels=CA, taints=[{"key": REMOVAL_MARK, "effect": "PreferNoSchedule"}])
    assert spare_and_kept(World(*cluster(CA), marked))[0] == {"M3"}
    assert spare_and_kept(World(sized("M1", labels=CA), sized("M2", labels=CA), marked))[0] == {"M3"}


def test_a_small_node_is_spare_where_an_emptier_large_one_is_not():
    things = [
        sized("L1"),
        sized("M2"),
        sized("S3"),
        *service("web", *["M2"] * 7, "S3", "S3", "L1", "L1", cpu=1),
    ]
    assert spare_and_kept(World(*things, strategy=Strategy.SHRINK))[0] == {"S3"}


def test_the_example_has_one_answer_and_rebalance_makes_it_true(tmp_path):
    items = json.loads((EXAMPLES / "lopsided.json").read_text())["items"]
    promised = answer(tmp_path, items, "report")["byPool"][0]["spareNodeNames"]
    assert spare_and_kept(World.of_snapshot(EXAMPLES / "lopsided.json", strategy=Strategy.SHRINK))[0] == {
        *promised
    }
    pods = {item["metadata"]["name"]: item for item in items if item["kind"] == "Pod"}
    for sample in (item for item in items if item["kind"] == "NodeMetrics"):
        sample["usage"] = {"cpu": "0", "memory": "0"}
    while moves := answer(tmp_path, items, "rebalance", "--strategy=shrink", "--max-moves=50")["moves"]:
        for move in moves:
            pods[move["pod"]]["spec"]["nodeName"] = move["to"]
    in_use = {
        p["spec"]["nodeName"]
        for p in pods.values()
        if p["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
    }
    assert len(promised) == 6 - len(in_use) == 2

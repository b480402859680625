"""Choosing moves. tests/e2e applies them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.model.cores import PIN_CPU
from extender.sandbox.objects import node, preferring
from tests.commands import answer, measured, run, service
from tests.world import GPU, START, bound, replica, running, share_of, sized

NODES = [sized("M1", more={GPU: 8}), sized("M2", more={GPU: 8})]
FOUR = ["M1"] * 4
SCRATCH = {"volumes": [{"emptyDir": {}}]}


def moves(folder, things, *flags):
    return [(move["from"], move["to"]) for move in answer(folder, things, "rebalance", *flags)["moves"]]


def test_it_stops_when_the_cluster_is_level_or_at_the_limit(tmp_path):
    cluster = measured([*NODES, *service("web", *FOUR)])
    result = answer(tmp_path, cluster, "rebalance")
    assert [(m["namespace"], m["from"], m["to"]) for m in result["moves"]] == [("default", "M1", "M2")] * 2
    assert (result["before"]["cpu"]["sd"], result["after"]["cpu"]["sd"]) == (25, 0)
    assert len(moves(tmp_path, cluster, "--max-moves=1")) == 1
    assert "Nothing was changed" in run(tmp_path, cluster, "rebalance").stdout


def test_descheduler_225_it_moves_load_to_the_cool_node_though_requests_are_equal(tmp_path):
    pods = service("hot", *FOUR, cpu=1, memory="4Gi") + service("cool", *["M2"] * 4, cpu=1, memory="4Gi")
    cluster = measured(
        [*NODES, *pods], lambda p: share_of("M", 20 if p["spec"]["nodeName"] == "M1" else 4).values()
    )
    assert moves(tmp_path, cluster)[0] == ("M1", "M2")
    assert moves(tmp_path, cluster, "--usage=requests") == []


def test_a_level_cluster_of_mixed_sizes_and_a_small_gain_get_no_moves(tmp_path):
    mixed = [sized("S"), sized("L"), *service("web", "S", "S", *["L"] * 8)]
    assert moves(tmp_path, measured(mixed)) == []
    assert moves(tmp_path, measured([*NODES, *service("web", *FOUR)], lambda _: ("200m", "800Mi"))) == []


def test_an_idle_pool_that_the_pods_cannot_use_gets_nothing(tmp_path):
    tainted = sized("L", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert moves(tmp_path, measured([*NODES, tainted, *service("web", "M1", "M1", "M2", "M2")])) == []


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(1, 20)), max_size=12))
def test_a_second_run_undoes_nothing(tmp_path_factory, replicas):
    folder, names = tmp_path_factory.mktemp("cluster"), ["S", "M", "L"]
    pods = [service(f"app{app}", names[home], cpu="100m", memory="100Mi")[0] for app, home, _ in replicas]
    use = {
        p["metadata"]["name"]: (f"{100 * size}m", "1Gi") for p, (*_, size) in zip(pods, replicas, strict=True)
    }

    def rebalanced():
        cluster = measured([*map(sized, names), *pods], lambda p: use[p["metadata"]["name"]])
        return answer(folder, cluster, "rebalance", "--max-moves=99")["moves"]

    first = {move["pod"]: move for move in rebalanced()}
    for each in pods:
        each["spec"]["nodeName"] = first.get(each["metadata"]["name"], {"to": each["spec"]["nodeName"]})["to"]
    assert all(move["gain"] >= 100 for move in first.values())
    assert not [move for move in rebalanced() if move["to"] == first.get(move["pod"], {}).get("from")]


PROTECTED = [
    ({"kind": "StatefulSet"}, "not of a ReplicaSet"),
    ({"schedulerName": "default-scheduler"}, "not scheduled by plimsoll"),
    ({"annotations": {"plimsoll/strategy": "pack"}}, "its strategy is not level"),
    ({"affinity": preferring("podAffinity", "db")}, "kube-scheduler would choose"),
    ({"volumes": [{"persistentVolumeClaim": {"claimName": "a"}}]}, "a hard constraint that is not checked"),
    ({"devices": {GPU: 1}}, "devices or pinned cores"),
    ({"devices": {PIN_CPU: 1}}, "devices or pinned cores"),
    ({"priority": 2_000_000_000}, "system priority"),
    ({"volumes": [{"hostPath": {"path": "/data"}}]}, "a host path"),
    ({"annotations": {"plimsoll/evict": "false"}}, "annotated not to be evicted"),
    (
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "False"}},
        "annotated not to be evicted",
    ),
    (
        {"annotations": {"karpenter.sh/do-not-disrupt": "true", "plimsoll/evict": "true"}},
        "annotated not to be evicted",
    ),
    (SCRATCH, "an emptyDir on disk"),
]


@pytest.mark.parametrize(("settings", "reason"), PROTECTED)
def test_a_protected_pod_stays_and_it_says_why(tmp_path, settings, reason):
    result = answer(tmp_path, measured([*NODES, *service("web", *FOUR, **settings)]), "rebalance")
    assert (result["moves"], result["left"]) == ([], {reason: 4})


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        (SCRATCH, ["--delete-emptydir-data"]),
        (SCRATCH | {"annotations": {"plimsoll/evict": "true"}}, []),
        (SCRATCH | {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, []),
        ({"volumes": [{"emptyDir": {"medium": "Memory"}}]}, []),
        ({"schedulerName": "default-scheduler"}, ["--scheduler-name=default-scheduler"]),
    ],
)
def test_what_lifts_a_protection(tmp_path, settings, flags):
    assert moves(tmp_path, measured([*NODES, *service("web", *FOUR, **settings)]), *flags)


def test_it_leaves_pods_whose_service_could_suffer(tmp_path):
    unready = bound(service("half", "M1")[0], "M1", conditions=[{"type": "Ready", "status": "False"}])
    pods = [
        *service("half", "M1"),
        unready,
        *(running(each, "M1", since=START - 60) for each in service("young", "M1", "M1")),
        *service("rolling", "M1", "M1"),
        replica("rolling", revision="b2"),
    ]
    result = answer(tmp_path, measured([*NODES, *pods]), "rebalance")
    assert result["moves"] == []
    assert result["left"] == {"not warm and Ready": 3, "no other Ready replica": 1, "in a rollout": 2}


def test_a_node_without_a_sample_is_not_taken_for_an_empty_one(tmp_path):
    assert (
        moves(tmp_path, [*measured([sized("M1"), *service("web", *FOUR)]), node("unmeasured", 8, "32Gi")])
        == []
    )


def test_a_snapshot_cannot_be_applied(tmp_path):
    assert "--apply needs a cluster" in run(tmp_path, NODES, "rebalance", "--apply").stderr

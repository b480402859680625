"""Choosing moves. tests/e2e applies them."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.clients.api_server.client import Client
from extender.clients.api_server.evicting import evict
from extender.commands.demo.sandbox.kubelet import stamp
from extender.commands.demo.sandbox.objects import node
from extender.model.disruption.eviction import EVICT_ALWAYS
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.pinned_cores import PIN_CPU
from tests.commands import answer, measured, run, service
from tests.servers import serving, write_kubeconfig
from tests.world import GPU, SIZES, START, bound, replica, running, share_of, sized, snapshot_of, stuck
from tools.testbed import preferring

NODES = [sized("M1", more={GPU: 8}), sized("M2", more={GPU: 8})]
FOUR = ["M1"] * 4
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
ALWAYS = {"plimsoll/evict": "always"}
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
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(1, 20)), max_size=12),
    st.sampled_from([30, 85]),
)
def test_a_second_run_undoes_nothing(tmp_path_factory, replicas, ceiling):
    folder, names = tmp_path_factory.mktemp("cluster"), ["S", "M", "L"]
    pods = [service(f"app{app}", names[home], cpu="100m", memory="100Mi")[0] for app, home, _ in replicas]
    use = {
        p["metadata"]["name"]: (f"{100 * size}m", "1Gi") for p, (*_, size) in zip(pods, replicas, strict=True)
    }

    def rebalanced():
        cluster = measured([*map(sized, names), *pods], lambda p: use[p["metadata"]["name"]])
        return answer(folder, cluster, "rebalance", "--max-moves=99", f"--ceiling={ceiling}")

    def is_over(name):
        here = [use[p["metadata"]["name"]] for p in pods if p["spec"]["nodeName"] == name]
        cores = SIZES[name][0]
        cpu, gibibytes = sum(int(cpu[:-1]) for cpu, _ in here), len(here)
        return cpu > 10 * cores * ceiling or 100 * gibibytes > 4 * cores * ceiling

    first = {move["pod"]: move for move in rebalanced()["moves"]}
    by_name = {pod["metadata"]["name"]: pod for pod in pods}
    for name, move in first.items():
        was_over = is_over(move["from"])
        by_name[name]["spec"]["nodeName"] = move["to"]
        assert move["gain"] >= 100 or (was_over and not is_over(move["to"]))
    assert not [
        move for move in rebalanced()["moves"] if move["to"] == first.get(move["pod"], {}).get("from")
    ]


PROTECTED = [
    ({"kind": "StatefulSet"}, NotEvictable.STATEFUL_SET),
    ({"kind": "PodSet", "annotations": ALWAYS}, NotEvictable.NO_REPLICA_SET),
    (
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}},
        NotEvictable.ANNOTATED,
    ),
    ({"annotations": ALWAYS | {DO_NOT_DISRUPT: "true"}}, NotEvictable.ANNOTATED),
    ({"schedulerName": "default-scheduler"}, NotEvictable.OTHER_SCHEDULER),
    ({"annotations": {"plimsoll/strategy": "pack"}}, NotEvictable.OTHER_STRATEGY),
    ({"affinity": preferring("podAffinity", "db")}, NotEvictable.DEFAULT_SCHEDULER_DECIDES),
    ({"volumes": [{"persistentVolumeClaim": {"claimName": "a"}}]}, NotEvictable.UNCHECKED_CONSTRAINT),
    ({"devices": {GPU: 1}}, NotEvictable.EXTENDED_RESOURCES),
    ({"devices": {PIN_CPU: 1}}, NotEvictable.EXTENDED_RESOURCES),
    ({"priority": 2_000_000_000}, NotEvictable.SYSTEM_PRIORITY),
    ({"volumes": [{"hostPath": {"path": "/data"}}]}, NotEvictable.HOST_PATH),
    ({"annotations": {"plimsoll/evict": "false"}}, NotEvictable.ANNOTATED),
    (
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "False"}},
        NotEvictable.ANNOTATED,
    ),
    (
        {"annotations": {"karpenter.sh/do-not-disrupt": "true", "plimsoll/evict": "true"}},
        NotEvictable.ANNOTATED,
    ),
    (
        {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}},
        NotEvictable.ANNOTATED,
    ),
    (SCRATCH, NotEvictable.EMPTY_DIR),
]


@pytest.mark.parametrize(("settings", "reason"), PROTECTED)
def test_a_protected_pod_stays_and_it_says_why(tmp_path, settings, reason):
    result = answer(tmp_path, measured([*NODES, *service("web", *FOUR, **settings)]), "rebalance")
    assert (result["moves"], result["left"]) == ([], {reason: 4})


@pytest.mark.parametrize(("settings", "reason"), [case for case in PROTECTED if "annotations" in case[0]])
def test_a_snapshot_keeps_the_annotations_that_protect(tmp_path, settings, reason):
    snapshot = run(tmp_path, measured([*NODES, *service("web", *FOUR, **settings)]), "snapshot").stdout
    assert answer(tmp_path, snapshot, "rebalance")["left"] == {reason: 4}


@pytest.mark.parametrize(
    ("value", "age", "stays"),
    [
        ("1h30m", 5399, True),
        ("1h30m", 5400, False),
        ("1s", None, True),
        ("2 days", 9**9, True),
        ("false", 0, False),
    ],
)
def test_karpenters_duration_counts_from_the_pods_start(tmp_path, value, age, stays):
    pods = service("web", *FOUR, annotations={DO_NOT_DISRUPT: value})
    for pod in pods:
        pod["status"]["startTime"] = None if age is None else stamp(START - age)
    snapshot = run(tmp_path, measured([*NODES, *pods]), "snapshot").stdout
    assert len(moves(tmp_path, snapshot)) == (0 if stays else 2)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        (SCRATCH, ["--delete-emptydir-data"]),
        (SCRATCH | {"annotations": {"plimsoll/evict": "true"}}, []),
        (SCRATCH | {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, []),
        ({"kind": "StatefulSet", "annotations": ALWAYS, "volumes": [{"hostPath": {}}, {"emptyDir": {}}]}, []),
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
        *(running(pod, "M1", since=START - 60) for pod in service("young", "M1", "M1")),
        *service("rolling", "M1", "M1"),
        replica("rolling", revision="b2"),
    ]
    result = answer(tmp_path, measured([*NODES, *pods]), "rebalance")
    assert result["moves"] == []
    assert result["left"] == {
        NotEvictable.NOT_READY: 3,
        NotEvictable.LAST_REPLICA: 1,
        NotEvictable.ROLLOUT: 2,
    }


def test_a_node_without_a_sample_is_not_taken_for_an_empty_one(tmp_path):
    assert (
        moves(tmp_path, [*measured([sized("M1"), *service("web", *FOUR)]), node("unmeasured", 8, "32Gi")])
        == []
    )


def said(folder, things, *flags):
    return " ".join(run(folder, things, "rebalance", *flags).stdout.split())


def test_descheduler_102_single_replicas_move_only_if_annotated_and_it_says_so(tmp_path):
    def singles(**settings):
        return measured([*NODES, *(service(f"app{n}", "M1", **settings)[0] for n in range(4))])

    text = said(tmp_path, singles())
    assert (f"4 {NotEvictable.LAST_REPLICA}" in text, EVICT_ALWAYS in text) == (True, True)
    text = said(tmp_path, singles(annotations=ALWAYS))
    assert (text.count("M1 M2 levelling"), EVICT_ALWAYS in text) == (2, True)


def test_long_names_stay_whole_within_80_columns(tmp_path):
    nodes = [f"ip-10-120-130-14{number}.eu-central-1.compute.internal" for number in range(2)]
    pods = service("a-long-release-name-with-a-long-component-name", *[nodes[0]] * 4, cpu=1, memory="4Gi")
    cluster = measured([*(node(name, 8, "32Gi") for name in nodes), *pods])
    text = run(tmp_path, cluster, "rebalance").stdout
    moved = {f"default/{move['pod']}" for move in answer(tmp_path, cluster, "rebalance")["moves"]}
    assert len(moved) == 2
    assert {*moved, "ip-10-120-130-140", "ip-10-120-130-141"} <= set(text.split())
    assert max(map(len, text.splitlines())) <= 80


def test_members_of_two_revisions_stay_even_if_annotated(tmp_path):
    members = service("db", *FOUR, kind="StatefulSet", annotations=ALWAYS)
    for number, pod in enumerate(members):
        pod["metadata"]["labels"]["controller-revision-hash"] = f"db-{number // 3}"
    assert answer(tmp_path, measured([*NODES, *members]), "rebalance")["left"] == {NotEvictable.ROLLOUT: 4}


def test_where_no_pod_has_opted_in_it_says_what_to_do(tmp_path):
    cluster = measured([*NODES, *service("web", *FOUR, schedulerName="default-scheduler")])
    text = said(tmp_path, cluster)
    assert (f"4 {NotEvictable.OTHER_SCHEDULER}" in text, "schedulerName: plimsoll" in text) == (True, True)


def test_no_pod_is_moved_to_a_node_where_even_one_is_stuck_and_the_node_is_named(tmp_path):
    cluster = measured([*NODES, *service("web", *FOUR), *service("api", "M1")])
    cluster.append(stuck(replica("api", "1m"), "M2"))
    result = answer(tmp_path, cluster, "rebalance")
    assert (result["moves"], result["brokenNodes"]) == ([], ["M2"])
    assert "M2" in said(tmp_path, cluster)


def test_a_pool_whose_use_hovers_where_a_node_becomes_spare_settles(tmp_path):
    nodes = [sized(f"M{n}", labels={"plimsoll/strategy": "shrink"}) for n in range(4)]
    pods = [pod for app in "abc" for pod in service(app, "M0", "M1", "M2", "M3", cpu="100m", memory="100Mi")]
    made = []
    for millicores in [1650, 1750] * 4:
        cluster = measured([*nodes, *pods], lambda _, millicores=millicores: (f"{millicores}m", "1Gi"))
        to = {move["pod"]: move["to"] for move in answer(tmp_path, cluster, "rebalance")["moves"]}
        for pod in pods:
            pod["spec"]["nodeName"] = to.get(pod["metadata"]["name"], pod["spec"]["nodeName"])
        made.append(len(to))
    assert made == [0] * 8


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--watch"], "needs a cluster"),
        (["--hot-for=1m"], "needs --watch"),
        (["--watch", "--window=1m"], "no --window"),
    ],
)
def test_flags_that_do_not_go_together(tmp_path, flags, error):
    result = run(tmp_path, NODES, "rebalance", *flags)
    assert (result.exit_code, error in result.stderr) == (1, True)


def test_a_snapshot_cannot_be_applied(tmp_path):
    assert "--apply needs a cluster" in run(tmp_path, NODES, "rebalance", "--apply").stderr


TERMINATING = service("web", "M1")[0]
TERMINATING["metadata"]["deletionTimestamp"] = stamp(START)
MISSING = {
    "Pending": replica("web", schedulerName="plimsoll"),
    "not Ready": bound(service("web", "M1")[0], "M1", conditions=[{"type": "Ready", "status": "False"}]),
    "terminating": TERMINATING,
}


@pytest.mark.parametrize("missing", MISSING.values(), ids=MISSING)
def test_a_workload_that_is_short_of_a_replica_gives_no_other(tmp_path, missing):
    cluster = measured([*NODES, *service("web", *FOUR), missing, *service("whole", "M1", "M1")])
    result = answer(tmp_path, cluster, "rebalance")
    assert result["left"][NotEvictable.REPLICA_UNAVAILABLE] == 4
    assert len(result["moves"]) == 1


def test_a_pod_that_has_failed_and_been_replaced_is_not_missed(tmp_path):
    assert moves(
        tmp_path, measured([*NODES, *service("web", *FOUR), bound(replica("web"), "M1", phase="Failed")])
    )


class TestOverTheCeiling:
    """descheduler#184: 32-core nodes, with pods of 290m, each too small to gain 100."""

    def cluster(self, **count_by_node):
        pods = [
            pod
            for name, count in count_by_node.items()
            for app in range(0, count, 5)
            for pod in service(f"{name}{app}", *[name] * min(5, count - app), cpu="10m", memory="10Mi")
        ]
        return [*(node(name, 32, "128Gi") for name in count_by_node), *pods]

    def rebalanced(self, folder, things, *flags):
        """Makes the moves, and gives how many pods each node then has."""
        result = answer(folder, measured(things, lambda _: ("290m", "100Mi")), "rebalance", *flags)
        to = {move["pod"]: move["to"] for move in result["moves"]}
        specs = {pod["metadata"]["name"]: pod["spec"] for pod in things if pod["kind"] == "Pod"}
        for name, destination in to.items():
            specs[name]["nodeName"] = destination
        return Counter(spec["nodeName"] for spec in specs.values())

    def test_a_node_is_brought_just_under_and_then_left(self, tmp_path):
        things = self.cluster(a=100, b=45, c=45)
        assert [self.rebalanced(tmp_path, things)["a"] for _ in range(3)] == [95, 93, 93]

    def test_nothing_moves_if_the_others_have_room_for_only_a_part(self, tmp_path):
        things = self.cluster(a=100, b=85, c=86)
        assert self.rebalanced(tmp_path, things) == {"a": 100, "b": 85, "c": 86}

    @pytest.mark.parametrize("flag", ["--ceiling=95%", "--resources=memory"])
    def test_the_ceiling_is_the_schedulers(self, tmp_path, flag):
        assert self.rebalanced(tmp_path, self.cluster(a=100, b=45), flag)["a"] == 100

    def test_pods_too_few_to_bring_it_under_are_not_evicted_in_vain(self, tmp_path):
        things = self.cluster(a=100, b=45)
        for pod in things[7:]:
            pod["metadata"]["annotations"] = {"plimsoll/evict": "false"}
        assert self.rebalanced(tmp_path, things)["a"] == 100


class TestStartingSmall:
    PODS = (*service("web", *FOUR), *service("api", "M1", "M1"))

    @pytest.mark.parametrize(
        ("flags", "left"),
        [
            (["--namespace=shop"], {NotEvictable.OUTSIDE_NAMESPACE: 6}),
            (["-n", "shop, default"], {}),
            (["--selector=app=web"], {NotEvictable.OUTSIDE_SELECTOR: 2}),
            (["-n", "default", "-l", "app notin (web, db),!tier"], {NotEvictable.OUTSIDE_SELECTOR: 4}),
        ],
    )
    def test_other_pods_stay_and_still_count_as_load(self, tmp_path, flags, left):
        result = answer(tmp_path, measured([*NODES, *self.PODS]), "rebalance", *flags)
        assert (result["left"], result["before"]["cpu"]["max"]) == (left, 75)
        assert bool(result["moves"]) == (sum(left.values()) < 6)

    @pytest.mark.parametrize("flag", ["--namespace=", "--namespace=A/b", "--selector=", "--selector=a in b"])
    def test_a_value_that_is_empty_or_bad_is_refused(self, tmp_path, flag):
        result = run(tmp_path, NODES, "rebalance", flag)
        assert (result.exit_code, "is not a" in result.stderr) == (2, True)

    def test_a_label_that_a_snapshot_dropped_is_not_taken_for_absent(self, tmp_path):
        named_by_label = service("etl", "M1", kind="Job")
        snapshot = run(tmp_path, measured([*NODES, *self.PODS, *named_by_label]), "snapshot").stdout
        result = run(tmp_path, snapshot, "rebalance", "--selector=app!=web")
        assert (result.exit_code, "needs the label app" in result.stderr) == (1, True)
        assert moves(tmp_path, snapshot, "--selector=pod-template-hash=a1")


@pytest.mark.parametrize(
    ("causes", "reason"),
    [([{"reason": "DisruptionBudget"}], "its disruption budget refuses"), ([], "the API server refuses")],
)
def test_a_429_is_a_budgets_only_by_its_cause(tmp_path, causes, reason):
    with serving(lambda exchange: exchange.reply({"details": {"causes": causes}}, 429)) as url:
        client = Client(write_kubeconfig(tmp_path, url))
        assert evict(client, snapshot_of(service("web", "M1")).pods[0], dry_run=True) == reason

"""Pools: their names, their strategies, their spare nodes, and which of them are levelled as one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.commands.demo.sandbox.objects import node
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.pools import POOL_LABELS
from extender.scheduler.strategy import Strategy
from tests.commands import answer, measured, run, service
from tests.world import EXAMPLES, GPU, World, pod, replica, running, share_of, sized

SHRINK = {"strategy": Strategy.SHRINK}
CORDONED = {"unschedulable": True}


def in_pool(pool, *names, strategy=None, **settings):
    labels = {"plimsoll/pool": pool} | ({"plimsoll/strategy": strategy} if strategy else {})
    return [sized(name, labels=labels, **settings) for name in names]


def load(node_name, percent, **settings):
    """A pod that an autoscaler may move, and that requests this much of the node."""
    return running(replica(f"load-{node_name}", **share_of(node_name, percent), **settings), node_name)


def pools_of(world):
    return {row["name"]: row["pool"] for row in world.http.get("/top").json["nodes"]}


def spare(world):
    return sorted(row["name"] for row in world.http.get("/top").json["nodes"] if row["spare"])


class TestNames:
    @pytest.mark.parametrize("label", POOL_LABELS)
    def test_by_a_providers_label(self, label):
        assert pools_of(World(sized("M1", labels={label: "a"}), sized("M2"))) == {
            "M1": "a",
            "M2": "unlabelled",
        }

    def test_by_a_label_with_no_value(self):
        label = "node-role.kubernetes.io/infra"
        world = World(sized("M1", labels={label: ""}), sized("M2"), pool_label=label)
        assert pools_of(world) == {"M1": "infra", "M2": "unlabelled"}

    def test_a_node_group_and_a_node_pool_of_one_name_are_two(self, tmp_path):
        things = [
            sized("M1", labels={"karpenter.sh/nodepool": "main"}),
            sized("M2", labels={"eks.amazonaws.com/nodegroup": "main"}),
        ]
        assert pools_of(World(*things)) == {"M1": "nodepool/main", "M2": "nodegroup/main"}
        by_pool = answer(tmp_path, things, "report", "--pool=main", "--price=main=1")["byPool"]
        assert [result["monthlySaving"] for result in by_pool] == [0, 0]
        assert World(things[0]).http.get("/top?pool=nodepool/main").json["pools"][0]["name"] == "main"

    def test_our_own_label_comes_first_and_the_flag_replaces_them_all(self):
        labelled = sized("M", labels={"karpenter.sh/nodepool": "a", "plimsoll/pool": "b", "team": "c"})
        assert pools_of(World(labelled)) == {"M": "b"}
        assert pools_of(World(labelled, pool_label="team")) == {"M": "c"}

    def test_by_the_label_that_most_replicas_select_by_at_the_start(self):
        labels = {"tier": "web", "disk": "ssd", "kubernetes.io/os": "linux"}
        world = World(
            sized("M", labels=labels),
            *service("web", "M", "M", nodeSelector={"tier": "web"}),
            *service("db", "M", nodeSelector={"disk": "ssd"}),
            *service("any", "M", "M", "M", nodeSelector={"kubernetes.io/os": "linux"}),
        )
        assert pools_of(world) == {"M": "web"}
        world.add(*service("db", *["M"] * 5, nodeSelector={"disk": "ssd"}))
        assert pools_of(world) == {"M": "web"}

    def test_by_lasting_taints_and_never_by_a_cordon(self):
        leaving = [{"key": "ToBeDeletedByClusterAutoscaler", "value": "17", "effect": "NoSchedule"}]
        world = World(
            sized("M1", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
            sized("M2", **CORDONED),
            sized("M3", taints=leaving),
        )
        assert pools_of(world) == {"M1": "tainted/gpu=yes", "M2": "unlabelled", "M3": "unlabelled"}

    @pytest.mark.parametrize("command", ["report", "rebalance"])
    def test_a_pool_that_is_not_there_is_refused_with_those_that_are(self, tmp_path, command):
        result = run(tmp_path, in_pool("web", "M"), command, "--pool=wbe")
        assert (result.exit_code, "no pool 'wbe'; the pools are web" in result.stderr) == (1, True)

    def test_top_shows_one_pool(self):
        world = World(*in_pool("a", "M1"), *in_pool("b", "M2", "M3"))
        answer = world.http.get("/top?pool=b").json
        assert [row["name"] for row in answer["nodes"] + answer["pools"]] == ["M2", "M3", "b"]
        assert world.http.get("/top?pool=c").status_code == 400


class TestStrategies:
    def cluster(self, label, **policy):
        return World(*in_pool("a", "M1", "M2", strategy=label), load("M1", 30), load("M2", 20), **policy)

    def test_a_pods_annotation_wins_over_its_pools_label_and_that_over_the_flag(self):
        assert self.cluster("pack").select(pod(1)) == "M1"
        assert self.cluster("level", strategy=Strategy.PACK).select(pod(1)) == "M2"
        assert self.cluster("level", strategy=Strategy.NONE).select(pod(1)) == "M2"
        assert self.cluster("pack").select(pod(1, annotations={"plimsoll/strategy": "level"})) == "M2"

    def test_a_label_that_names_no_strategy_is_ignored(self):
        assert self.cluster("tight").select(pod(1)) == "M2"

    def test_a_pool_can_be_left_to_stock(self):
        world = self.cluster("none")
        assert world.passed(pod(1)) == ["M1", "M2"]
        assert (world.metric("decisions_total", outcome="stepped_aside"), world.metric("holds")) == (1, 0)

    def test_a_new_node_without_the_label_has_its_pools_strategy(self):
        world = self.cluster("pack")
        world.add(*in_pool("a", "M3"))
        assert world.select(pod(1)) == "M1"

    def test_across_pools_all_are_levelled_and_a_pool_that_packs_then_chooses_for_itself(self):
        packed = [*in_pool("packed", "M1", "M2", strategy="pack"), load("M1", 60), load("M2", 50)]
        assert World(*packed, *in_pool("fixed", "M3"), load("M3", 10)).select(pod("100m")) == "M3"
        world = World(*packed, *in_pool("fixed", "M3"), load("M3", 70))
        assert world.select(pod("100m")) == "M1"
        assert world.scores(pod("100m")) == {"M1": 10, "M2": 0, "M3": 0}

    @pytest.mark.parametrize("strategy", ["shrink", "pack"])
    def test_an_empty_spare_node_does_not_draw_pods_from_a_fixed_pool(self, strategy):
        spot = [*in_pool("spot", "M1", "M2", strategy=strategy), load("M1", 60)]
        assert World(*spot, *in_pool("fixed", "M3"), load("M3", 40)).select(pod("100m")) == "M3"


class TestPack:
    def test_the_ceiling_counts_learned_demand_and_held_pods(self):
        nodes, first = [sized(f"L{n}") for n in range(6)], running(replica("build", 1, "2Gi"), "L0")
        world = World(*nodes, first, strategy=Strategy.PACK)
        world.sample((first, "3", "6Gi"))
        winners = [world.select(replica("build", 1, "2Gi")) for _ in range(15)]
        assert sorted(map([*winners, "L0"].count, {*winners})) == [4, 4, 4, 4]

    def test_the_ceiling_never_counts_bare_requests_or_devices(self):
        world = World(sized("M1", more={GPU: 8}), sized("M2", more={GPU: 8}), strategy=Strategy.PACK)
        world.sample(M1=0, M2=0)
        assert world.place_all(pod(1, "2Gi", devices={GPU: 1}) for _ in range(8)) == {"M1": 8}

    def test_daemon_sets_do_not_make_a_node_look_full(self):
        agent = running(replica("agent", 2, "8Gi", kind="DaemonSet"), "S")
        assert (
            World(sized("S"), sized("L"), agent, load("L", 40), strategy=Strategy.PACK).select(pod(1)) == "L"
        )


class TestSpareNodes:
    NODES = tuple(sized(f"M{n}") for n in range(1, 5))
    LOADS = (load("M1", 50), load("M2", 40), load("M3", 20), load("M4", 10))

    def test_the_emptiest_are_spare_while_the_rest_would_hold_everything(self):
        world = World(*self.NODES, *self.LOADS, **SHRINK)
        assert spare(world) == ["M3", "M4"]
        assert world.order(pod("100m")) == ["M2", "M1", "M3", "M4"]

    def test_use_can_need_more_nodes_than_requests(self):
        world = World(*self.NODES, *self.LOADS, **SHRINK)
        world.sample(*((loaded_pod, "4", "1Gi") for loaded_pod in self.LOADS))
        assert spare(world) == ["M4"]

    def test_requests_can_need_more_nodes_than_use(self):
        loads = [load("M1", 90), load("M2", 60), load("M3", 35), load("M4", 10)]
        world = World(*self.NODES, *loads, **SHRINK)
        world.sample(*((loaded_pod, "100m", "1Gi") for loaded_pod in loads))
        assert spare(world) == ["M4"]

    def test_a_spare_node_comes_before_one_that_would_be_over_the_ceiling(self):
        world = World(*self.NODES[:2], load("M1", 75), **SHRINK)
        assert [world.order(pod(cpu))[0] for cpu in ("100m", 2)] == ["M1", "M2"]

    def test_a_node_that_stays_is_not_tight_for_its_requests(self):
        loads = [load("M1", 97), load("M2", 60)]
        world = World(*self.NODES[:2], *loads, **SHRINK)
        world.sample((loads[0], "100m", "1Gi"), (loads[1], "5", "20Gi"))
        assert world.select(pod("200m")) == "M1"

    def test_daemon_sets_go_with_their_node(self):
        agents = [running(replica("agent", 3, "1Gi", kind="DaemonSet"), f"M{n}") for n in range(1, 5)]
        assert spare(World(*self.NODES, *agents, load("M2", 20), **SHRINK)) == ["M1", "M3", "M4"]

    def test_each_zone_keeps_a_node(self):
        nodes = [sized(f"M{n}", zone=zone) for n, zone in enumerate("aabb", start=1)]
        assert spare(World(*nodes, load("M2", 10), **SHRINK)) == ["M1", "M4"]

    @pytest.mark.parametrize("is_karpenters", [False, True])
    @pytest.mark.parametrize(
        "annotation", ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"]
    )
    def test_a_node_that_its_autoscaler_may_not_remove_is_never_spare(
        self, tmp_path, annotation, is_karpenters
    ):
        nodes = [
            sized(f"M{n}", labels={"karpenter.sh/nodepool": "a"} if is_karpenters else {})
            for n in range(1, 5)
        ]
        nodes[3]["metadata"]["annotations"] = {annotation: "true"}
        is_kept = annotation.startswith("karpenter") == is_karpenters
        assert spare(World(*nodes, *self.LOADS, **SHRINK)) == (["M2", "M3"] if is_kept else ["M3", "M4"])
        assert annotation in run(tmp_path, nodes, "snapshot").stdout

    @pytest.mark.parametrize(
        "key", ["readiness.k8s.io/cni", "aws-node-termination-handler/spot-itn", "repair"]
    )
    def test_a_node_with_a_taint_that_its_pool_lacks_is_no_room(self, key):
        closed = in_pool("a", "M4", taints=[{"key": key, "effect": "NoSchedule"}])
        world = World(*in_pool("a", "M1", "M2", "M3"), *closed, *(load(f"M{n}", 60) for n in (1, 2, 3)))
        (pool,) = world.http.get("/top").json["pools"]
        assert (pool["spareNodes"], pool["headroom"]) == (0, 25)

    def test_a_pool_whose_nodes_all_have_a_taint_has_room(self):
        assert spare(
            World(*in_pool("a", "M1", "M2", taints=[{"key": "a", "effect": "NoSchedule"}]), **SHRINK)
        ) == ["M2"]

    def test_a_cordoned_nodes_pods_need_room_and_it_provides_none(self):
        assert spare(World(sized("M1", **CORDONED), *self.NODES[1:], *self.LOADS, **SHRINK)) == ["M4"]

    def test_it_is_a_fact_about_the_whole_pool_whatever_the_sample_of_candidates(self):
        assert World(*self.NODES, *self.LOADS, **SHRINK).select(pod("100m"), ["M1", "M4"]) == "M1"

    def test_a_replica_still_gets_a_node_of_its_own_and_explain_says_why_a_spare_node_lost(self):
        world, first = World(*self.NODES[:2], load("M1", 10), **SHRINK), replica("web", "100m")
        assert [world.place(first), world.place(replica("web", "100m"))] == ["M1", "M2"]
        answer = world.http.get(f"/explain?pod={first['metadata']['name']}").json
        assert (answer["strategy"], answer["candidates"][1]["lostOn"]) == ("shrink", "spare node")

    @given(st.lists(st.tuples(st.sampled_from("SML"), st.sampled_from("ab"), st.integers(0, 90)), max_size=8))
    def test_the_rest_of_each_pool_always_hold_its_requests(self, drawn):
        names = {f"{size}{number}": (pool, percent) for number, (size, pool, percent) in enumerate(drawn)}
        things = [item for name, (pool, p) in names.items() for item in (*in_pool(pool, name), load(name, p))]
        gone = spare(World(*things, **SHRINK))
        for pool in {names[name][0] for name in gone}:
            cores = {name: {"S": 4, "M": 8, "L": 16}[name[0]] for name in names if names[name][0] == pool}
            requested = sum(cores[name] * names[name][1] for name in cores)
            assert requested <= 85 * sum(cores[name] for name in cores if name not in gone) + 1e-6


def two_pools(first, second, **settings):
    """Each of `first` and `second` has the pods on two nodes, where one measured pod is 12.5%."""
    things = []
    for pool, counts in {"a": first, "b": second}.items():
        names = [f"M{pool}{n}" for n in range(len(counts))]
        homes = [name for name, count in zip(names, counts, strict=True) for _ in range(count)]
        selector = {"nodeSelector": {"plimsoll/pool": pool}} if settings.get("selected") else {}
        things += [*in_pool(pool, *names), *service(pool, *homes, **selector)]
    return things


class TestLevelness:
    def sampled(self, things):
        world = World(*things)
        world.sample(*((item, "1", "4Gi") for item in things if item["kind"] == "Pod"))
        return world

    def test_pools_that_pods_select_are_each_level_on_their_own(self, tmp_path):
        things = json.loads(
            json.dumps(two_pools([6, 6], [1, 1], selected=True)).replace("plimsoll/pool", "tier")
        )
        assert self.sampled(things).http.get("/top").json["sd"]["cpu"] == 0
        assert answer(tmp_path, measured(things), "report")["before"]["cpu"]["sd"] == 0

    def test_pools_that_pods_may_move_between_are_one(self):
        assert self.sampled(two_pools([6, 6], [2, 2])).http.get("/top").json["sd"]["cpu"] == 25

    def test_a_pool_whose_pods_need_its_devices_stands_alone(self):
        tainted = {"taints": [{"key": GPU, "effect": "NoSchedule"}], "more": {GPU: 8}}
        trainers = service(
            "train", *["M2"] * 4, devices={GPU: 1}, tolerations=[{"key": GPU, "operator": "Exists"}]
        )
        things = [sized("M1"), sized("M2", **tainted), *service("web", "M1"), *trainers]
        assert self.sampled(things).http.get("/top").json["sd"]["cpu"] == 0

    def test_the_example_with_a_pool_for_each_size_is_still_worthwhile_and_rebalanced(self, tmp_path):
        plain = json.loads((EXAMPLES / "lopsided.json").read_text())["items"]
        pooled = json.loads(json.dumps(plain))
        for item in pooled:
            if item["kind"] == "Node":
                metadata = item["metadata"]
                metadata["labels"]["eks.amazonaws.com/nodegroup"] = metadata["name"].partition("-")[0]
        assert answer(tmp_path, pooled, "report")["worthwhile"]
        assert answer(tmp_path, pooled, "rebalance") == answer(tmp_path, plain, "rebalance")

    def test_the_metrics_by_pool(self):
        world = self.sampled(two_pools([8, 7], [7, 1, 0], selected=True))
        figures = {
            name: [world.metric(f"pool_{name}", pool=pool) for pool in "ab"]
            for name in ("nodes", "nodes_over_ceiling", "nodes_needed", "spare_nodes", "headroom_ratio")
        }
        assert figures == {
            "nodes": [2, 3],
            "nodes_over_ceiling": [2, 1],
            "nodes_needed": [3, 2],
            "spare_nodes": [0, 1],
            "headroom_ratio": pytest.approx([-0.0875, 0.5167]),
        }
        assert world.metric("pool_utilization_ratio", pool="a", resource="cpu") == 0.9375
        assert world.metric("pool_spread_ratio", pool="a", resource="cpu") == 0.0625

    def test_a_pool_needs_the_nodes_that_hold_its_gpus(self):
        names = ["M1", "M2", "M3", "M4"]
        world = World(
            *in_pool("a", *names, more={GPU: 8}), *service("train", *names, cpu="100m", devices={GPU: 5})
        )
        assert world.metric("pool_nodes_needed", pool="a") == 3

    def test_a_hot_pool_needs_no_more_nodes_if_its_pods_may_move_to_a_cool_one(self):
        assert self.sampled(two_pools([8, 7], [1, 1])).metric("pool_nodes_needed", pool="a") == 2


class TestRebalance:
    """descheduler#725: four nodes at 15%. Each has three pods, of three services."""

    def cluster(self, **settings):
        names = ["M1", "M2", "M3", "M4"]
        pods = [
            replica for app in "abc" for replica in service(app, *names, cpu="400m", memory="1Gi", **settings)
        ]
        return [*in_pool("spot", *names, strategy="shrink"), *pods]

    def rebalanced(self, folder, things, *flags, use=lambda _: ("400m", "1Gi")):
        result = answer(folder, measured(things, use), "rebalance", *flags)
        to = {move["pod"]: move["to"] for move in result["moves"]}
        for item in things:
            if item["metadata"]["name"] in to:
                item["spec"]["nodeName"] = to[item["metadata"]["name"]]
        return result

    def test_one_node_is_emptied(self, tmp_path):
        result = self.rebalanced(tmp_path, self.cluster(), "--max-moves=3")
        assert [(m["from"], m["to"], m["empties"]) for m in result["moves"]] == [("M4", "M1", True)] * 3
        assert result["emptying"] == {"node": "M4", "pods": 3}

    def test_the_next_run_goes_on_with_the_same_node(self, tmp_path):
        things = self.cluster()
        assert "1 pod on M4" in " ".join(
            run(
                tmp_path, measured(things, lambda _: ("400m", "1Gi")), "rebalance", "--max-moves=2"
            ).stdout.split()
        )
        runs = [self.rebalanced(tmp_path, things, "--max-moves=2")["moves"] for _ in range(3)]
        assert [[move["from"] for move in moves] for moves in runs] == [
            ["M4", "M4"],
            ["M4", "M3"],
            ["M3", "M3"],
        ]

    def test_a_node_is_left_whole_unless_all_its_pods_can_go(self, tmp_path):
        loners = [
            replica
            for n in range(1, 5)
            for replica in service(f"loner{n}", f"M{n}", cpu="10m", memory="10Mi")
        ]
        result = self.rebalanced(tmp_path, [*self.cluster(), *loners])
        assert (result["moves"], result["notEmptied"]) == ([], {NotEvictable.LAST_REPLICA: 3})

    def test_no_node_is_pushed_over_the_ceiling_to_empty_another(self, tmp_path):
        things = [*in_pool("spot", "M1", "M2", "M3", strategy="shrink"), *service("web", "M1", "M2", "M3")]
        assert self.rebalanced(tmp_path, things, use=lambda _: ("4", "1Gi"))["moves"] == []

    @pytest.mark.parametrize("strategy", ["shrink", "pack"])
    def test_it_wakes_no_empty_node_of_a_pool_that_should_shrink(self, tmp_path, strategy):
        fixed = [*in_pool("fixed", "M1", "M2"), *service("web", *["M1", "M2"] * 5)]
        assert answer(tmp_path, measured([*fixed, *in_pool("spot", "M3", "M4")]), "rebalance")["moves"]
        spot = in_pool("spot", "M3", "M4", strategy=strategy)
        assert answer(tmp_path, measured([*fixed, *spot]), "rebalance")["moves"] == []

    def test_the_pool_flag_leaves_the_others_alone(self, tmp_path):
        result = answer(tmp_path, measured(two_pools([6, 0], [4, 0], selected=True)), "rebalance", "--pool=b")
        assert ({move["from"] for move in result["moves"]}, result["left"]) == (
            {"Mb0"},
            {NotEvictable.OUTSIDE_POOL: 6},
        )
        assert result["before"]["cpu"] == {"sd": 25, "max": 50}

    @pytest.mark.parametrize(
        ("volumes", "listed", "moves"),
        [
            (["istio-data", "workload-socket", "credential-socket", "workload-certs"], None, True),
            (["linkerd-proxy-init-xtables-lock"], None, True),
            (["tmp", "cache"], "tmp,cache", True),
            (["istio-data", "cache"], "tmp", False),
        ],
    )
    def test_volumes_that_hold_nothing_worth_keeping(self, tmp_path, volumes, listed, moves):
        annotations = (
            {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": listed} if listed else {}
        )
        settings = {
            "volumes": [{"name": name, "emptyDir": {}} for name in volumes],
            "annotations": annotations,
        }
        things = measured([node("M1", 8, "32Gi"), sized("M2"), *service("web", *["M1"] * 4, **settings)])
        snapshot = run(tmp_path, things, "snapshot").stdout
        assert bool(answer(tmp_path, snapshot, "rebalance")["moves"]) == moves

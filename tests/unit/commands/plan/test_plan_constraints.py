"""Hard constraints, kinds of workload, upgrades and lost nodes. tests/e2e checks the filters themselves."""

import json

import pytest
import yaml

from extender.commands.demo.sandbox.objects import deployment, node
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.node import HOSTNAME, ZONE
from tests.commands import answer, measured, run, service
from tests.unit.commands.plan.kinds import of_kind
from tests.world import GPU, pod, replica, running, sized
from tools.testbed import bound_claim, requiring, spreading

THREE_ZONES = [sized(f"M{zone}", zone=zone) for zone in "abc"]
ONE_A_NODE = {"affinity": requiring("podAntiAffinity", "web")}


def autoscaler(name, least, most=100):
    spec = {"minReplicas": least, "maxReplicas": most, "scaleTargetRef": {"kind": "Deployment", "name": name}}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name},
        "spec": spec,
    }


class TestConstraints:
    def test_fifty_replicas_that_must_each_have_a_node_do_not_fit_on_eighteen(self, plan):
        result = plan([sized(f"M{n}") for n in range(18)], [deployment("web", 50, "10m", **ONE_A_NODE)])
        assert (result.exit_code, result.stderr) == (
            1,
            "Does not fit: Deployment/web needs 50 replicas and 18 fit: 32 short; "
            "pod anti-affinity rules out 18 nodes.\n",
        )

    def test_a_shortfall_names_the_constraint_for_each_group_of_nodes(self, planned):
        cluster = [
            *THREE_ZONES[:2],
            node("tiny", 1, "1Gi", zone="c"),
            sized("L"),
            sized("Moff", unschedulable=True),
        ]
        shortfall = planned(cluster, [deployment("web", 6, 1, topologySpreadConstraints=spreading("web"))])[
            "shortfall"
        ]
        assert (shortfall["fit"], shortfall["ranOut"]) == (5, {"cpu": 1})
        assert shortfall["ruledOut"] == {f"spreading by {ZONE}": 3, "a cordon": 1}

    def test_a_residents_anti_affinity_and_host_port_count(self, planned):
        ports = [{"name": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]
        cluster = [*THREE_ZONES[:2], pod(on="Ma", **ONE_A_NODE), pod(on="Mb", containers=ports)]
        assert planned(cluster, [deployment("web", 1, containers=ports)])["shortfall"]["ruledOut"] == {
            "another pod's anti-affinity": 1,
            "the host port 80": 1,
        }

    def test_a_workload_may_need_to_be_near_one_that_comes_later_in_the_file(self, planned):
        web = deployment("web", 2, affinity=requiring("podAffinity", "cache"))
        assert planned(THREE_ZONES, [web, deployment("cache", 1, nodeSelector={ZONE: "b"})])[
            "placements"
        ] == {"Mb": 3}
        assert planned(THREE_ZONES, [web])["shortfall"]["ruledOut"] == {"pod affinity": 3}

    def test_a_bound_volume_keeps_its_pod_in_its_zone_and_an_unbound_one_is_named(self, planned):
        claiming = pod(1, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
        bound = planned([*THREE_ZONES, *bound_claim("data", "c")], [claiming])
        assert (bound["placements"], bound["workloads"][0]["unchecked"]) == ({"Mc": 1}, [])
        assert planned(THREE_ZONES, [claiming])["workloads"][0]["unchecked"] == ["volume claims"]

    @pytest.mark.parametrize("in_the_cluster", [True, False])
    def test_a_runtime_class_adds_its_overhead_and_its_selector(self, planned, in_the_cluster):
        kata = {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "kata"},
            "overhead": {"podFixed": {"cpu": "1"}},
            "scheduling": {"nodeSelector": {ZONE: "b"}},
        }
        web = deployment("web", 5, 1, runtimeClassName="kata")
        cluster, manifest = ([*THREE_ZONES, kata], [web]) if in_the_cluster else (THREE_ZONES, [web, kata])
        assert planned(cluster, manifest)["shortfall"]["fit"] == 4
        assert planned(THREE_ZONES, [web])["workloads"][0]["unchecked"] == ["the RuntimeClass kata"]

    def test_a_gpu_pod_tolerates_its_devices_taint_and_it_says_so(self, plan):
        cluster = [
            sized("M", more={GPU: 1}, taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])
        ]
        assert f"The taint {GPU} is taken as tolerated" in plan(cluster, [pod(devices={GPU: 1})]).stdout
        assert plan(cluster, [pod(1)]).exit_code == 1

    @pytest.mark.parametrize(
        ("extra", "named"),
        [
            (pod(resourceClaims=[{"name": "gpu"}]), "resource claims"),
            (pod(schedulingGates=[{"name": "later"}]), "scheduling gates"),
            (
                pod(
                    affinity=requiring("podAntiAffinity", "db", namespaceSelector={"matchLabels": {"a": "b"}})
                ),
                "by the labels of namespaces",
            ),
            (
                {
                    "apiVersion": "monitoring.coreos.com/v1",
                    "kind": "Prometheus",
                    "metadata": {"name": "k8s"},
                    "spec": {"replicas": 2},
                },
                "Prometheus.monitoring.coreos.com k8s",
            ),
            (autoscaler("elsewhere", 3), "the HorizontalPodAutoscaler of Deployment/elsewhere"),
        ],
    )
    def test_what_is_unchecked_or_unplanned_is_named_and_fails_unless_lenient(self, plan, extra, named):
        lenient, strict = (plan(THREE_ZONES, [pod(1), extra], *flags) for flags in (["--no-strict"], []))
        assert (lenient.exit_code, named in " ".join(lenient.stdout.split())) == (0, True)
        assert (strict.exit_code, named in strict.stderr) == (1, True)
        assert plan(THREE_ZONES, [pod(1)], "--strict").exit_code == 0


class TestKinds:
    def test_an_argo_rollout_an_autoscalers_minimum_and_a_cron_jobs_one_run(self, planned):
        job = of_kind("Job", "nightly", None, spec={"parallelism": 4})
        manifest = [
            of_kind("Rollout", "canary", 5, api_version="argoproj.io/v1alpha1"),
            of_kind("Deployment", "web", None),
            autoscaler("web", 20),
            job
            | {"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": job["spec"]}}},
        ]
        replicas = {entry["name"]: entry["replicas"] for entry in planned(THREE_ZONES, manifest)["workloads"]}
        assert replicas == {"Rollout/canary": 5, "Deployment/web": 20, "CronJob/nightly": 4}

    def test_a_daemon_set_names_the_nodes_without_room(self, plan, planned):
        agent = of_kind("DaemonSet", "agent", None, "300m")
        cluster = [
            *THREE_ZONES,
            sized("Moff", unschedulable=True),
            sized("Mgpu", taints=[{"key": "a", "effect": "NoSchedule"}]),
        ]
        assert planned(cluster, [agent])["placements"] == {"Ma": 1, "Mb": 1, "Mc": 1, "Moff": 1}
        result = plan([*cluster, pod("7900m", on="Mb")], [agent])
        assert (result.exit_code, "3 fit: 1 short, on Mb; cpu ran out on 1 node" in result.stderr) == (
            1,
            True,
        )

    def test_a_daemon_set_that_runs_makes_room_for_itself(self, planned):
        old = running(replica("agent", 8, kind="DaemonSet"), "Ma")
        assert planned([THREE_ZONES[0], old], [of_kind("DaemonSet", "agent", None, 8)])["placements"] == {
            "Ma": 1
        }

    def test_replicas_means_the_deployment_beside_a_daemon_set(self, planned):
        manifest = [of_kind("DaemonSet", "agent", None), deployment("web", 1)]
        assert [
            entry["replicas"] for entry in planned(THREE_ZONES, manifest, "--replicas=7")["workloads"]
        ] == [
            3,
            7,
        ]


WEB = yaml.safe_dump(deployment("web", 2, 1))
AS_KUBECTL_READS = {
    "a bare equals sign": WEB + "---\nkind: CustomResourceDefinition\nspec: {enum: ['!=', =]}",
    "an annotation with no value": WEB.replace("annotations: {}", "annotations: {checksum/config: }"),
    "a date as an annotation": WEB.replace("annotations: {}", "annotations: {released: 2026-01-01}"),
    "a number as a key": WEB.replace("annotations: {}", "annotations: {80: http}"),
    "an anchor that is used twice": WEB + "---\nkind: ConfigMap\ndata: {a: &x b, c: &x d, e: *x}",
    "a Job of another API group": WEB
    + "---\napiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {tasks: []}",
    "a custom List": WEB + "---\napiVersion: x.io/v1\nkind: IPAllowList\nitems: [10.0.0.0/8]",
}


@pytest.mark.parametrize("text", AS_KUBECTL_READS.values(), ids=AS_KUBECTL_READS)
def test_a_file_is_read_as_kubectl_reads_it(planned, text):
    assert text != WEB
    assert planned([sized("M")], text)["placements"] == {"M": 2}


def test_a_folder_is_read_as_kubectl_reads_it(tmp_path):
    (folder := tmp_path / "manifests").mkdir()
    for name, text in {
        "a.yaml": WEB,
        "b.json": json.dumps(pod(1)),
        "empty.yml": "",
        "README.md": "# [",
    }.items():
        (folder / name).write_text(text)
    assert answer(tmp_path, [sized("M")], "plan", str(folder))["placements"] == {"M": 3}


def test_names_that_differ_before_their_domain_stay_distinct(plan):
    names = [f"ip-10-0-1{n}-7.eu-west-1.compute.internal" for n in range(3)]
    text = plan([node(name, 8, "32Gi") for name in names], [pod(1)]).stdout
    assert all(name.partition(".")[0] in text for name in names)


class TestUpgrade:
    def full(self, **settings):
        return [sized("M"), *service("web", *["M"] * 4, cpu=2, memory="1Gi", **settings)]

    def test_an_unchanged_deployment_replaces_what_runs(self, plan):
        manifest = [deployment("web", 4, 2, "1Gi")]
        assert "4 short" in plan(self.full(), manifest).stderr
        assert "4 replicas on 1 node, in place of 4" in plan(self.full(), manifest, "--upgrade").stdout

    @pytest.mark.parametrize(
        ("strategy", "fits"),
        [
            ({"rollingUpdate": {"maxUnavailable": 0}}, False),
            ({"rollingUpdate": {"maxSurge": "0%"}}, True),
            ({"type": "Recreate"}, True),
        ],
    )
    def test_the_surge_needs_room(self, plan, strategy, fits):
        result = plan(
            self.full(), [of_kind("Deployment", "web", 4, 2, spec={"strategy": strategy})], "--upgrade"
        )
        assert (result.exit_code == 0, "rollout would stall" in result.stderr) == (fits, not fits)

    def test_larger_requests_must_fit_in_the_end(self, planned):
        assert planned(self.full(), [deployment("web", 4, 3)], "--upgrade")["shortfall"]

    def test_one_replica_on_each_node_cannot_surge_unless_revisions_are_told_apart(self, plan):
        def upgraded(**term):
            affinity = requiring("podAntiAffinity", "web", HOSTNAME, **term)
            cluster = [*THREE_ZONES, *service("web", "Ma", "Mb", "Mc", affinity=affinity)]
            return plan(cluster, [deployment("web", 3, affinity=affinity)], "--upgrade").exit_code

        assert (upgraded(), upgraded(matchLabelKeys=["pod-template-hash"])) == (1, 0)

    def test_an_autoscaled_deployment_keeps_the_replicas_that_it_has(self, planned):
        manifest = [of_kind("Deployment", "web", None, 2), autoscaler("web", 2)]
        assert planned(self.full(), manifest, "--upgrade")["workloads"][0]["replicas"] == 4

    def test_a_stateful_sets_pods_go_back_to_their_volumes(self, planned):
        claims = [*bound_claim("data-db-0", "c"), *bound_claim("data-db-1", "c")]
        cluster = [*THREE_ZONES, *claims, *service("db", "Mc", "Mc", cpu=4, kind="StatefulSet")]
        db = of_kind(
            "StatefulSet", "db", 2, 4, spec={"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
        )
        result = planned(cluster, [db], "--upgrade")
        assert (result["placements"], result["workloads"][0]["unchecked"]) == ({"Mc": 2}, [])


class TestWithout:
    def cluster(self, cpu=3, **settings):
        agents = service("agent", "Ma", "Mb", "Mc", cpu=1, kind="DaemonSet")
        return [*THREE_ZONES, *agents, *service("web", "Ma", "Mb", "Mc", cpu=cpu, **settings)]

    @pytest.mark.parametrize("gone", ["Ma", f"{ZONE}=a"])
    def test_it_needs_no_manifest(self, planned, gone):
        result = planned(measured(self.cluster()), None, f"--without={gone}")
        assert (result["without"], result["placements"], result["sampledNodes"]) == (["Ma"], {"Mb": 1}, 2)
        assert [entry["name"] for entry in result["nodes"]] == ["Mb", "Mc"]

    @pytest.mark.parametrize(
        ("settings", "cause"), [({"cpu": 4}, "cpu ran out"), (ONE_A_NODE, "anti-affinity")]
    )
    def test_a_pod_that_would_stay_pending_is_a_failure(self, plan, settings, cause):
        result = plan(self.cluster(**settings), None, "--without=Ma")
        assert (result.exit_code, cause in result.stderr) == (1, True)

    def test_a_zone_that_has_gone_no_longer_counts_for_spreading(self, plan):
        assert (
            plan(self.cluster(topologySpreadConstraints=spreading("web")), None, "--without=Ma").exit_code
            == 0
        )

    def test_a_manifest_is_planned_on_what_is_left(self, planned):
        assert planned(self.cluster(), [deployment("api", 3, 2)], "--without=Ma")["shortfall"]["fit"] == 2

    def test_a_pod_with_no_controller_is_named_as_lost(self, plan):
        result = plan([*THREE_ZONES, pod(1, on="Ma")], None, "--without=Ma", "--strict")
        assert (result.exit_code, "nothing would recreate" in result.stderr) == (1, True)

    @pytest.mark.parametrize(
        ("flags", "cause"),
        [
            (["--without=Mx"], "no node has that name"),
            (["--without=a=b"], "that label"),
            ([], "give a MANIFEST"),
        ],
    )
    def test_a_mistake_is_not_taken_for_no_node(self, plan, flags, cause):
        assert cause in plan(THREE_ZONES, None, *flags).stderr


class TestMoving:
    def moves(self, folder, things):
        return [(move["from"], move["to"]) for move in answer(folder, measured(things), "rebalance")["moves"]]

    def test_kubernetes_98215_pods_that_must_spread_over_zones_move_within_them(self, tmp_path):
        nodes = [sized(f"M{zone}{n}", zone=zone) for zone in "ab" for n in (1, 2)]
        homes = ["Ma1", "Mb1"] * 6 + ["Ma2", "Mb2"]
        cluster = [*nodes, *service("web", *homes, topologySpreadConstraints=spreading("web"))]
        assert set(self.moves(tmp_path, cluster)) == {("Ma1", "Ma2"), ("Mb1", "Mb2")}
        report = answer(tmp_path, measured(cluster), "report")
        assert (report["worthwhile"], report["staying"]) == (True, {})

    def test_a_residents_anti_affinity_keeps_a_pod_from_moving_there(self, tmp_path):
        cluster = [*THREE_ZONES[:2], *service("web", *["Ma"] * 6)]
        assert self.moves(tmp_path, [*cluster, pod(on="Mb")])
        assert not self.moves(tmp_path, [*cluster, pod(on="Mb", **ONE_A_NODE)])

    def test_a_pod_that_another_must_be_near_stays(self, tmp_path):
        dependent = service(
            "web", *["Ma"] * 5, affinity=requiring("podAffinity", "cache"), kind="StatefulSet"
        )
        cluster = [*THREE_ZONES, *service("cache", "Ma", "Mb")]
        assert self.moves(tmp_path, [*cluster, *service("web", *["Ma"] * 5, kind="StatefulSet")])
        assert not self.moves(tmp_path, [*cluster, *dependent])

    def test_no_move_leaves_a_zone_further_behind_than_its_skew_allows(self, tmp_path):
        nodes = [node("big", 64, "256Gi", zone="a"), sized("Mb", zone="b"), sized("Lc", zone="c")]
        heat = service("db", *["Mb"] * 6, kind="StatefulSet")
        web = service(
            "web", "big", "big", "big", "Mb", "Lc", topologySpreadConstraints=spreading("web", maxSkew=2)
        )
        assert not self.moves(tmp_path, [*nodes, *heat, *web])

    def test_a_volume_that_only_one_node_can_mount_keeps_its_pods_and_an_unknown_one_names_them(
        self, tmp_path
    ):
        pods = service("web", *["Ma"] * 4, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
        known = answer(tmp_path, measured([*THREE_ZONES, *pods, *bound_claim("data", "a")]), "rebalance")
        assert known["left"] == {NotEvictable.READ_WRITE_ONCE: 4}
        assert len(answer(tmp_path, measured([*THREE_ZONES, *pods]), "rebalance")["unchecked"]) == 4


class TestSnapshots:
    def test_it_carries_what_the_constraints_need_and_no_secret(self, tmp_path, planned):
        claim, volume = bound_claim("data", "c")
        volume["spec"]["csi"]["volumeHandle"] = "hunter2"
        claim["metadata"]["annotations"] = {"owner": "hunter2"}
        resident = pod(on="Ma", labels={"app": "db", "owner": "hunter2"}, **ONE_A_NODE)
        cluster = [*THREE_ZONES, claim, volume, resident]
        snapshot = run(tmp_path, cluster, "snapshot").stdout
        manifest = [
            deployment("web", 2, **ONE_A_NODE),
            pod(volumes=[{"persistentVolumeClaim": {"claimName": "data"}}]),
        ]
        assert "hunter2" not in snapshot
        assert planned(snapshot, manifest) == planned(cluster, manifest)
        assert planned(snapshot, manifest)["placements"] == {"Mb": 1, "Mc": 2}

    def test_a_selector_on_a_label_that_it_dropped_is_unchecked(self, tmp_path, planned):
        snapshot = run(tmp_path, [*THREE_ZONES, *service("db", "Ma")], "snapshot").stdout
        (web,) = planned(snapshot, [deployment("web", 1, affinity=requiring("podAffinity", "db"))])[
            "workloads"
        ]
        assert web["unchecked"] == ["pod affinity by the label app, which the snapshot lacks"]

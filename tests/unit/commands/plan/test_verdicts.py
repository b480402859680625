"""`plan` exits 0 only for what would run. These have no dry run, so admission is modelled."""

import json

import pytest
import yaml
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.objects import deployment
from extender.model.node import HOSTNAME, ZONE
from tests.commands import measured, run, service
from tests.unit.commands.plan.kinds import (
    DRIVER,
    csi_node,
    job,
    limit_range,
    of_kind,
    quota,
    storage_class,
    thing,
    with_claims,
)
from tests.world import GPU, pod, sized
from tools.testbed import bound_claim, requiring

ONE, ZONES = [sized("M")], [sized(f"M{zone}", zone=zone) for zone in "ab"]
FITS, FAILS, UNSURE = "fits", "does not fit", "could not be checked"


def outcome(said):
    return said.partition(":")[0]


def with_sidecar(pods, name="istio-proxy"):
    for member in pods:
        member["spec"]["containers"].append({"name": name, "resources": {"requests": {"cpu": "500m"}}})
    return pods


def namespace(**labels):
    return thing("v1", "Namespace", "default", labels)


class TestSidecars:
    MESH = namespace(**{"istio-injection": "enabled"})

    @pytest.mark.parametrize("name", ["istio-proxy", "some-proxy"])
    def test_one_that_the_running_pods_have_is_counted(self, verdict, name):
        cluster = [*ONE, self.MESH, *with_sidecar(service("api", "M"), name)]
        assert "needs 8 replicas and 7 fit" in verdict(cluster, [deployment("web", 8, "500m")])

    def test_a_template_shows_which_containers_were_injected(self, verdict):
        pods, owner = with_sidecar(service("api", "M"), "helper"), of_kind("ReplicaSet", "api-a1", 1)
        assert outcome(verdict([*ONE, *pods, owner], [deployment("web", 8, "500m")])) == FAILS
        with_sidecar([owner["spec"]["template"]], "helper")
        assert outcome(verdict([*ONE, *pods, owner], [deployment("web", 8, "500m")])) == FITS

    def test_a_helper_of_one_workload_is_not_given_to_another(self, verdict):
        cluster = [*ONE, *with_sidecar(service("api", "M"), "helper")]
        assert outcome(verdict(cluster, [deployment("web", 8, "500m")])) == FITS

    @pytest.mark.parametrize("where", ["cluster", "manifest", "template"])
    def test_signs_of_one_with_no_example_leave_it_unchecked(self, verdict, where):
        web = deployment(
            "web", 1, annotations={"linkerd.io/inject": "enabled"} if where == "template" else {}
        )
        said = verdict(
            [*ONE, *[self.MESH] * (where == "cluster")], [web, *[self.MESH] * (where == "manifest")]
        )
        assert (outcome(said), "the sidecar that" in said) == (UNSURE, True)

    def test_a_pod_may_opt_out(self, verdict):
        web = deployment("web", 1, annotations={"sidecar.istio.io/inject": "false"})
        assert outcome(verdict([*ONE, self.MESH], [web])) == FITS


@pytest.mark.parametrize("in_manifest", [False, True], ids=["in the cluster", "in the manifest"])
@pytest.mark.parametrize(
    ("rule", "workload", "cause"),
    [
        (limit_range(defaultRequest={"cpu": 3}), deployment("web", 3), "3 replicas and 2 fit"),
        (limit_range(max={"cpu": 3}), deployment("web", 3), "3 replicas and 2 fit"),
        (limit_range(default={"cpu": 1}), deployment("web", 1, 2), "requests more cpu than its limit"),
        (limit_range(min={"cpu": 1}), deployment("web", 1, "100m"), "less cpu than the LimitRange limits"),
        (limit_range(type="Pod", max={"cpu": 1}), deployment("web", 1, "100m"), "may use more cpu"),
        (
            limit_range(default={"cpu": 4}, maxLimitRequestRatio={"cpu": 2}),
            deployment("web", 1, 1),
            "further from",
        ),
        (
            limit_range(type="PersistentVolumeClaim", min={"storage": "2Gi"}),
            with_claims("db", 1),
            "less storage",
        ),
        (
            quota({"pods": 3}),
            deployment("web", 3),
            "3 replicas and 2 fit: 1 short; the quota quota has no more pods",
        ),
        (quota({"requests.cpu": 2}), deployment("web", 2, 1), "no more requests.cpu"),
        (
            quota({"limits.memory": "9Gi"}),
            deployment("web", 1, 1),
            "needs limits.memory on the container app",
        ),
        (quota({"requests.storage": "2Gi"}), with_claims("db", 3), "no more requests.storage"),
        (quota({"count/deployments.apps": 0}), deployment("web", 1), "no more count/deployments.apps"),
        (quota({"pods": 0}, scopes=["BestEffort"]), deployment("web", 1), "no more pods"),
        (quota({"pods": 0}, scopes=["BestEffort"]), deployment("web", 1, 1), "1 pod would be placed"),
        (quota({"pods": 0}, scopes=["Terminating"]), deployment("web", 1), "1 pod would be placed"),
    ],
)
def test_limit_ranges_and_quotas_count(verdict, in_manifest, rule, workload, cause):
    cluster = [*ONE, storage_class(), *service("api", "M")]
    assert cause in verdict([*cluster, *[rule] * (not in_manifest)], [workload, *[rule] * in_manifest])


def test_an_upgrade_that_adds_replicas_first_adds_pods_of_the_old_size(verdict):
    cluster = [*ONE, *service("web", "M", cpu=4)]
    assert outcome(verdict(cluster, [deployment("web", 1, 1)], "--upgrade")) == FITS
    assert "rollout would stall" in verdict(cluster, [deployment("web", 2, 1)], "--upgrade")


class TestQuotas:
    FULL = (*ONE, *service("web", "M", "M"), quota({"pods": 2}, {"pods": 2}))

    def test_a_rollout_needs_quota_for_its_surge(self, verdict):
        assert "rollout would stall" in verdict(self.FULL, [deployment("web", 2)], "--upgrade")
        recreated = of_kind("Deployment", "web", 2, spec={"strategy": {"type": "Recreate"}})
        assert outcome(verdict(self.FULL, [recreated], "--upgrade")) == FITS

    def test_a_manifest_may_raise_it(self, verdict):
        assert outcome(verdict(self.FULL, [quota({"pods": 3}), deployment("web", 2)], "--upgrade")) == FITS

    def test_a_pod_waits_for_what_a_later_upgrade_frees(self, verdict):
        assert outcome(verdict(self.FULL, [deployment("api", 2), deployment("web", 0)], "--upgrade")) == FITS


class TestUse:
    def cluster(self, cpu="500m", memory="1Gi"):
        names = ["M1", "M2", "M3"]
        pods = [member for app in "abcd" for member in service(app, *names, memory="1Gi")]
        return measured([*map(sized, names), *pods], lambda _: (cpu, memory))

    def test_kubernetes_3312_memory_may_not_pass_what_a_node_has(self, verdict, planned):
        cluster = self.cluster(memory="7.5Gi")
        assert "would use 141% of its memory, and the limit is 100%" in verdict(cluster, None, "--without=M1")
        assert len(planned(cluster, None, "--without=M1", "--no-strict")["overLimit"]) == 2

    def test_cpu_has_a_limit_only_if_one_is_given(self, verdict):
        cluster = self.cluster(cpu="1500m")
        assert outcome(verdict(cluster, None, "--without=M1")) == FITS
        assert "112% of its cpu, and the limit is 85%" in verdict(
            cluster, None, "--without=M1", "--max-use=85"
        )

    def test_a_node_that_was_over_and_gets_nothing_fails_no_plan(self, verdict):
        assert outcome(verdict([*self.cluster(memory="9Gi"), sized("M4")], [pod(1, "1Gi")])) == FITS

    def test_a_limit_without_metrics_cannot_be_checked(self, verdict):
        assert (
            verdict(ONE, [pod(1)], "--max-use=85%")
            == f"{UNSURE}: --max-use needs metrics, and there are none"
        )


class TestResized:
    def cluster(self, cpu, template_cpu, generation=2):
        pods = with_sidecar(service("web", "Ma", "Ma", cpu=cpu))
        for member in pods:
            member["metadata"]["generation"] = generation
        return [
            *ZONES,
            *pods,
            pod(1, on="Mb"),
            *([of_kind("ReplicaSet", "web-a1", 2, template_cpu)] if template_cpu else []),
        ]

    @pytest.mark.parametrize(
        ("cpu", "template_cpu", "generation", "expected"),
        [
            ("100m", "3200m", 2, FAILS),
            ("3200m", "100m", 2, FITS),
            ("3200m", "100m", 1, FAILS),
            ("100m", None, 2, UNSURE),
        ],
        ids=["down", "up", "changed by admission", "with no template to go by"],
    )
    def test_a_replacement_has_its_templates_requests_and_its_sidecar(
        self, verdict, cpu, template_cpu, generation, expected
    ):
        assert outcome(verdict(self.cluster(cpu, template_cpu, generation), None, "--without=Ma")) == expected


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({"blueGreen": {"activeService": "web"}}, FAILS),
        ({"canary": {"trafficRouting": {"nginx": {}}}}, FAILS),
        ({"canary": {"trafficRouting": {"nginx": {}}, "dynamicStableScale": True}}, FITS),
        ({"canary": {}}, FITS),
    ],
)
def test_a_rollout_that_keeps_both_sets_needs_room_for_both(verdict, strategy, expected):
    pods = service("web", *["M"] * 5, cpu=1)
    for member in pods:
        member["metadata"]["labels"] = {"rollouts-pod-template-hash": "a1"}
    rollout = of_kind("Rollout", "web", 5, 1, api_version="argoproj.io/v1alpha1", spec={"strategy": strategy})
    assert outcome(verdict([*ONE, *pods], [rollout], "--upgrade")) == expected


@pytest.mark.parametrize(
    ("build", "selector"),
    [
        (job, {"matchLabels": {"job-name": "it"}}),
        (job, {"matchLabels": {"batch.kubernetes.io/job-name": "it"}}),
        (job, {"matchExpressions": [{"key": "batch.kubernetes.io/controller-uid", "operator": "Exists"}]}),
        (
            with_claims,
            {"matchExpressions": [{"key": "statefulset.kubernetes.io/pod-name", "operator": "Exists"}]},
        ),
    ],
)
def test_pods_have_the_labels_that_their_controller_adds(planned, build, selector):
    apart = requiring("podAntiAffinity", "", HOSTNAME, labelSelector=selector)
    assert planned([*ZONES, storage_class()], [build("it", 3, affinity=apart)])["shortfall"]["fit"] == 2


class TestVolumes:
    @pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
    @pytest.mark.parametrize("access", ["ReadWriteOnce", "ReadWriteOncePod"])
    def test_an_ordinary_stateful_set_is_checked_and_passes(self, verdict, mode, access):
        db = with_claims("db", 3, 1, claim={"accessModes": [access]})
        assert verdict([*ZONES, storage_class(mode)], [db]) == "fits: 3 pods would be placed"

    @pytest.mark.parametrize(
        ("more", "claim"),
        [
            ([], {}),
            ([storage_class()], {"storageClassName": "other"}),
            ([storage_class(provisioner="kubernetes.io/no-provisioner")], {}),
            (
                [
                    storage_class(),
                    thing("storage.k8s.io/v1", "CSIDriver", DRIVER, spec={"storageCapacity": True}),
                ],
                {},
            ),
            ([storage_class()], {"dataSource": {"kind": "VolumeSnapshot", "name": "a"}}),
        ],
    )
    def test_a_claim_that_may_get_no_volume_is_unchecked(self, verdict, more, claim):
        assert verdict([*ONE, *more], [with_claims("db", 1, claim=claim)]).startswith(
            f"{UNSURE}: volume claims"
        )

    def test_a_class_that_binds_at_once_needs_room_in_every_zone(self, verdict):
        assert "binds at once" in verdict([*ZONES, storage_class("Immediate")], [with_claims("db", 2, 5)])
        assert outcome(verdict([*ZONES, storage_class()], [with_claims("db", 2, 5)])) == FITS

    def test_a_class_may_allow_only_some_zones(self, planned):
        only_b = storage_class(
            allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
        )
        assert planned([*ZONES, only_b], [with_claims("db", 2)])["placements"] == {"Mb": 2}

    def test_karpenter_provider_aws_3647_a_node_attaches_only_so_many(self, verdict):
        using = [pod(on="Ma", volumes=[{"persistentVolumeClaim": {"claimName": "shared"}}]) for _ in range(2)]
        cluster = [*ZONES[:1], storage_class(), *bound_claim("shared", "a"), *using]
        assert "3 replicas and 2 fit: 1 short; the limit on volumes" in verdict(
            [*cluster, csi_node("Ma", 3)], [with_claims("db", 3)]
        )
        assert "each node's limit on volumes" in verdict(cluster, [with_claims("db", 30)])

    def test_aks_engine_3388_an_older_volume_has_its_zone_in_a_label(self, verdict):
        claim, volume = bound_claim("data", "b")
        del volume["spec"]["nodeAffinity"]
        volume["metadata"]["labels"] = {"failure-domain.beta.kubernetes.io/zone": "b__c"}
        claiming = pod(1, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
        assert outcome(verdict([*ZONES, claim, volume], [claiming])) == FITS
        assert "a volume's node affinity" in verdict([*ZONES, claim, volume, pod(8, on="Mb")], [claiming])

    def test_replicas_on_two_nodes_cannot_share_a_claim_that_one_can_mount(self, verdict):
        claim = thing("v1", "PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteOnce"]})
        volumes = [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]
        said = [
            verdict([*ZONES, storage_class()], [claim, deployment("web", n, volumes=volumes)]) for n in (1, 2)
        ]
        assert list(map(outcome, said)) == [FITS, UNSURE]


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("template.openshift.io/v1", "Template"),
        ("argoproj.io/v1alpha1", "Application"),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ],
)
def test_what_stands_for_other_manifests_is_not_planned(verdict, plan, api_version, kind):
    other = thing(api_version, kind, "store")
    for manifest in ([other], [other, pod(1)]):
        assert verdict(ONE, manifest).startswith(f"{UNSURE}: not planned: {kind}")
    assert [plan(ONE, given, "--no-strict").exit_code for given in ([other], [other, pod(1)])] == [1, 0]


def test_kedas_minimum_counts(verdict):
    scaled = thing(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "a",
        spec={"scaleTargetRef": {"name": "web"}, "minReplicaCount": 9},
    )
    assert "needs 9 replicas" in verdict(ONE, [of_kind("Deployment", "web", None, 1), scaled])


class TestNeverTogether:
    BEFORE = (("helm.sh/hook", "pre-install, pre-upgrade"), ("argocd.argoproj.io/hook", "PreSync"))
    AFTER = (
        ("helm.sh/hook", "post-upgrade"),
        ("helm.sh/hook", "test"),
        ("argocd.argoproj.io/hook", "PostSync"),
    )

    def test_a_suspended_job_is_left_out_and_named(self, verdict, plan):
        restore = job("restore", 1, 30)
        cron_job = restore | {
            "kind": "CronJob",
            "spec": {"suspend": True, "jobTemplate": {"spec": restore["spec"]}},
        }
        manifest = [cron_job, job("later", 1, 30, spec={"suspend": True})]
        assert outcome(verdict(ONE, manifest)) == FITS
        assert "Left out: CronJob/restore, which is suspended; Job/later" in plan(ONE, manifest).stdout

    @pytest.mark.parametrize("hook", BEFORE)
    def test_a_hook_is_planned_on_its_own(self, verdict, hook):
        assert (
            outcome(
                verdict(ONE, [deployment("web", 7, 1), job("a", 1, 8, hook=hook), job("b", 1, 8, hook=hook)])
            )
            == FITS
        )
        assert "Job/a needs 1 replica and 0 fit" in verdict(
            ONE, [deployment("web", 1), job("a", 1, 9, hook=hook)]
        )

    @pytest.mark.parametrize("hook", AFTER)
    def test_one_that_runs_afterwards_meets_the_release(self, verdict, hook):
        said = [
            verdict(ONE, [job("a", 1, 3, hook=hook), job("b", 1, 3, hook=hook), deployment("web", n, 1)])
            for n in (5, 6)
        ]
        assert list(map(outcome, said)) == [FITS, FAILS]


class TestPlaceholders:
    def cluster(self, priority=-1):
        return [
            *ZONES,
            *service("room", "Ma", "Ma", "Mb", "Mb", cpu=3, priority=priority),
            *service("web", "Ma", "Mb", cpu=2),
        ]

    def test_karpenter_provider_aws_3240_the_fewest_give_way_and_are_named(self, verdict, planned, plan):
        cluster, manifest = self.cluster(), [deployment("api", 3, 1)]
        assert outcome(verdict(cluster, manifest)) == FITS
        (name,) = planned(cluster, manifest)["gaveWay"]
        assert name in plan(cluster, manifest).stdout

    def test_they_need_not_fit_again_when_their_node_is_lost(self, verdict, planned):
        assert outcome(verdict(self.cluster(), None, "--without=Ma")) == FITS
        assert len(planned(self.cluster(), None, "--without=Ma")["gaveWay"]) == 3

    def test_no_other_pod_gives_way(self, verdict):
        assert outcome(verdict(self.cluster(priority=0), [deployment("api", 1, 1, priority=1000)])) == FAILS

    @pytest.mark.parametrize("fields", [{"value": -5}, {"value": 5, "preemptionPolicy": "Never"}])
    def test_nor_do_they_to_a_pod_that_may_not_preempt_them(self, verdict, fields):
        cluster = [*self.cluster(), thing("scheduling.k8s.io/v1", "PriorityClass", "own", **fields)]
        assert outcome(verdict(cluster, [deployment("api", 1, 1, priorityClassName="own")])) == FAILS
        assert "there is no PriorityClass other" in verdict(
            cluster, [deployment("api", 1, priorityClassName="other")]
        )


def test_a_device_that_only_a_class_offers_is_unchecked(verdict):
    offered = thing("resource.k8s.io/v1", "DeviceClass", "gpu", spec={"extendedResourceName": GPU})
    assert [outcome(verdict([*ONE, *more], [pod(devices={GPU: 1})])) for more in ([], [offered])] == [
        FAILS,
        UNSURE,
    ]


def test_a_plan_that_fits_only_in_one_order_is_not_passed(verdict):
    said = verdict(ZONES, [deployment("large", 1, 8), deployment("small", 2, 1)])
    assert said == f"{UNSURE}: Deployment/large fits only if its pods come before the smaller ones"


class TestFiles:
    def invoke(self, *arguments):
        return CliRunner().invoke(main, ["plan", *map(str, arguments)], catch_exceptions=False)

    def test_folders_within_a_folder_are_read_if_asked(self, tmp_path):
        (tmp_path / "tree/a/b").mkdir(parents=True)
        for path in ("tree/one.yaml", "tree/a/b/two.yaml"):
            (tmp_path / path).write_text(yaml.safe_dump(pod(1)))
        said = [run(tmp_path, ONE, "plan", str(tmp_path / "tree"), *flags).stdout for flags in ([], ["-R"])]
        assert [text.splitlines()[-1][:7] for text in said] == ["Fits: 1", "Fits: 2"]

    def test_several_snapshots_or_a_folder_of_them_are_read_together(self, tmp_path):
        (folder := tmp_path / "dump").mkdir()
        (tmp_path / "web.json").write_text(json.dumps(pod(2)))
        for name, items in {"nodes": ONE, "pods": [pod(7, on="M")], "quotas": []}.items():
            (folder / f"{name}.json").write_text(json.dumps({"kind": "List", "items": items}))
        for flags in (
            [f"--snapshot={folder}"],
            [f"--snapshot={folder}/{name}.json" for name in ("pods", "nodes")],
        ):
            assert "cpu ran out" in self.invoke(tmp_path / "web.json", *flags).stdout

    def test_snapshots_of_two_clusters_are_refused(self, tmp_path):
        for name in "ab":
            (tmp_path / f"{name}.json").write_text(
                json.dumps({"kind": "List", "items": ONE, "plimsoll": {"cluster": name}})
            )
        assert "different clusters, a and b" in self.invoke("--without=M", f"--snapshot={tmp_path}").stderr

    @pytest.mark.parametrize(
        ("broken", "cause"),
        [
            (quota({"pods": "many"}), "ResourceQuota quota"),
            (limit_range(max={"cpu": "2x"}), "LimitRange limits"),
        ],
    )
    def test_a_bad_quantity_in_a_rule_names_it(self, plan, broken, cause):
        assert cause in plan(ONE, [broken, pod(1)]).stderr

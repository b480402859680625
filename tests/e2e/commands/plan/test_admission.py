"""`plan` with a server-side dry run, under real admission and a real webhook."""

import json
from contextlib import ExitStack

import pytest
import yaml
from click.testing import CliRunner

from benchmarks.oracle.verdicts import judge
from extender.commands import main
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.plan.plan import PlanOutcome
from tests.unit.commands.plan.kinds import job, of_kind, quota, storage_class, thing, with_claims
from tools.testbed import kubeconfig_of
from tools.webhook import DENY_LABEL, INJECT_LABEL, injecting

RBAC = "rbac.authorization.k8s.io/v1"


def within(namespace, *things):
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in things]


@pytest.fixture(scope="module")
def plane(programs):
    with (
        control_plane(programs, ["--enable-admission-plugins=ServiceAccount"]) as running,
        ExitStack() as stack,
    ):
        cluster = running.cluster
        running.start_controllers("serviceaccount", "resourcequota")
        stack.enter_context(injecting(cluster))
        labels = {
            "mesh": {INJECT_LABEL: "on"},
            "strict": {"pod-security.kubernetes.io/enforce": "restricted"},
            "full": {},
        }
        cluster.create(
            node("a", 8, "32Gi"),
            storage_class(),
            *(thing("v1", "Namespace", *each) for each in labels.items()),
        )
        cluster.create(
            *within("mesh", deployment("api", 1, "750m", nodeName="a")),
            *within("full", deployment("web", 2, nodeName="a")),
        )
        wait_until("the pods", lambda: len(cluster.items("/api/v1/pods")) == 3)
        cluster.create(*within("full", quota({"pods": 2})))
        wait_until("the quota", lambda: cluster.items("/api/v1/resourcequotas")[0]["status"].get("used"))
        yield running


def plan(kubeconfig, namespace, *manifest, flags=()):
    arguments = ["plan", "-", "-o", "json", f"--kubeconfig={kubeconfig}", *flags]
    result = CliRunner().invoke(
        main, arguments, input=yaml.safe_dump_all(within(namespace, *manifest)), catch_exceptions=False
    )
    answer = json.loads(result.stdout)
    assert result.exit_code == (not answer["verdict"].startswith("fits"))
    return answer


def test_a_sidecar_is_counted_and_nothing_is_stored(plane):
    def stored():
        return [
            plane.cluster.items(f"/api/v1/{plural}")
            for plural in ("pods", "resourcequotas", "persistentvolumeclaims")
        ]

    before = stored()
    assert (
        "needs 9 replicas and 7 fit"
        in plan(plane.kubeconfig, "mesh", deployment("web", 9, "750m"))["verdict"]
    )
    kinds = (
        deployment("web", 1),
        with_claims("db", 2),
        job("once", 1),
        of_kind("DaemonSet", "agent", None),
        pod("bare"),
    )
    answer = plan(plane.kubeconfig, "mesh", *kinds)
    assert answer["verdict"] == "fits: 6 pods would be placed"
    assert {(w["admission"], *w["notes"]) for w in answer["workloads"]} == {
        ("dry run", "A dry run shows that admission adds mesh-proxy.")
    }
    assert stored() == before


@pytest.mark.parametrize(
    ("namespace", "workload", "cause"),
    [
        ("default", pod("a", labels={DENY_LABEL: "yes"}), "this team may not run pods"),
        ("strict", deployment("web", 1), "violates PodSecurity"),
        ("absent", deployment("web", 1), 'namespaces "absent" not found'),
        ("default", deployment("web", 1, serviceAccountName="absent"), 'serviceaccount "absent" not found'),
        ("default", deployment("web", 1, priorityClassName="absent"), "no PriorityClass"),
        ("default", deployment("web", 1, containers=[{"name": "a"}]), "image: Required value"),
        ("full", deployment("other", 1), "exceeded quota"),
    ],
)
def test_a_pod_that_admission_denies_fails_the_plan_however_lenient(plane, namespace, workload, cause):
    verdict = plan(plane.kubeconfig, namespace, workload, flags=["--no-strict"])["verdict"]
    assert (verdict.startswith("does not fit: the API server would refuse"), cause in verdict) == (
        True,
        True,
    ), verdict


@pytest.mark.parametrize(
    ("namespace", "needed", "settings"),
    [
        ("new", thing("v1", "Namespace", "new"), {}),
        (
            "default",
            thing("scheduling.k8s.io/v1", "PriorityClass", "own", value=5),
            {"priorityClassName": "own"},
        ),
        ("default", thing("node.k8s.io/v1", "RuntimeClass", "own", handler="a"), {"runtimeClassName": "own"}),
        ("full", quota({"pods": 3}), {}),
    ],
)
def test_it_goes_on_where_the_manifest_makes_what_the_pod_needs(plane, namespace, needed, settings):
    answer = plan(plane.kubeconfig, namespace, needed, deployment("other", 1, **settings))
    ((basis, note),) = ((each["admission"], each["notes"][0]) for each in answer["workloads"])
    assert (answer["verdict"][:4], basis, "since the manifest itself" in note) == ("fits", "model", True)


def test_a_chart_with_its_own_account_still_gets_a_dry_run(plane):
    chart = thing("v1", "ServiceAccount", "own"), deployment("web", 1, serviceAccountName="own")
    assert plan(plane.kubeconfig, "mesh", *chart)["workloads"][0]["admission"] == "dry run"
    assert "violates PodSecurity" in plan(plane.kubeconfig, "strict", *chart)["verdict"]


def test_a_quota_that_still_counts_the_old_pods_is_worked_out(plane):
    recreated = of_kind("Deployment", "web", 2, spec={"strategy": {"type": "Recreate"}})
    answer = plan(plane.kubeconfig, "full", recreated, flags=["--upgrade"])
    assert (answer["verdict"][:4], "still counts the pods" in answer["workloads"][0]["notes"][0]) == (
        "fits",
        True,
    )
    assert (
        "has no more pods"
        in plan(plane.kubeconfig, "full", deployment("web", 2), flags=["--upgrade"])["verdict"]
    )


def test_an_account_that_may_only_read_goes_by_the_running_pods(plane):
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods", "namespaces"], "verbs": ["list"]}]
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "mesh"}]
    plane.cluster.create(
        thing(RBAC, "ClusterRole", "reader", rules=rules),
        thing(
            RBAC,
            "ClusterRoleBinding",
            "reader",
            roleRef={"kind": "ClusterRole", "name": "reader"},
            subjects=subjects,
        ),
    )
    kubeconfig = kubeconfig_of(plane, "mesh", "default")
    wait_until(
        "the role",
        lambda: CliRunner().invoke(main, ["snapshot", f"--kubeconfig={kubeconfig}"]).exit_code == 0,
    )
    assert "needs 9 replicas and 7 fit" in plan(kubeconfig, "mesh", deployment("web", 9, "750m"))["verdict"]
    answer = plan(kubeconfig, "default", deployment("web", 1))
    assert (answer["verdict"][:4], "may not create pods" in answer["workloads"][0]["notes"][0]) == (
        "fits",
        True,
    )


def test_a_sample_of_the_oracle_has_no_plan_that_passes_and_leaves_a_pod_unplaced(programs):
    judged = list(judge(programs, range(20_000, 20_020), with_plimsoll=True))
    passed = [each for each in judged if each.live.outcome is PlanOutcome.FITS]
    assert [each.case.name for each in passed if each.unplaced] == []
    assert min(len(passed), sum(bool(each.unplaced) for each in judged)) >= 3

"""`rebalance`, `report` and `snapshot` with the real controllers, kube-scheduler and Eviction API."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from extender.cli import main
from extender.cluster import evicting
from extender.sandbox.cluster import DEFINITIONS, DEPLOYMENTS, NODES, PODS
from extender.sandbox.kubelet import (
    NODE_METRICS,
    POD_METRICS,
    serve_metrics_api,
    starting_pods,
)
from extender.sandbox.objects import deployment
from extender.sandbox.process import wait_until
from extender.web.scheduler_config import extender_entry
from tests.e2e.checks import make_lopsided
from tests.world import GPU

BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
APPLY = ["rebalance", "--apply", "--scheduler-name=default-scheduler"]


@pytest.fixture(scope="module")
def _running(plane):
    serve_metrics_api(plane.cluster)
    with (
        plane.start_plimsoll(["--poll-interval=200ms"]) as plimsoll,
        plane.start_scheduler(extender_entry(plimsoll.url)),
    ):
        yield
    plane.cluster.delete(DEFINITIONS)
    wait_until("the API to go", lambda: not plane.cluster.exists(NODE_METRICS))


@pytest.fixture(autouse=True)
def _clean(_running, cluster, monkeypatch):
    monkeypatch.setattr(evicting, "POLL_SECONDS", 0.1)
    yield
    for path in (BUDGETS, NODE_METRICS, POD_METRICS):
        cluster.delete(path)


def run(cluster, *arguments):
    return CliRunner().invoke(
        main, [*arguments, f"--kubeconfig={cluster.kubeconfig}"], catch_exceptions=False
    )


def uids(cluster, app=None):
    return {each["metadata"]["uid"] for each in cluster.bound_pods(app)}


def small(name, replicas, **settings):
    return deployment(name, replicas, "100m", "100Mi", **settings)


def test_a_lopsided_cluster_gets_level_and_a_dry_run_changes_nothing(cluster):
    make_lopsided(cluster, small("web", 6))
    before = cluster.items(PODS)
    assert "3 moves would help" in run(cluster, "rebalance", "--scheduler-name=default-scheduler").stdout
    assert cluster.items(PODS) == before
    with starting_pods(cluster):
        result = run(cluster, *APPLY, "-o", "json")
    assert [(m["to"], m["landedOn"], m["result"]) for m in json.loads(result.stdout)["moves"]] == [
        ("cool", "cool", "moved")
    ] * 3
    assert cluster.wait_for_placement(6) == {"hot": 3, "cool": 3}


def guard(cluster, app, replicas):
    spec = {"minAvailable": replicas, "selector": {"matchLabels": {"app": app}}}
    cluster.post(BUDGETS, {"metadata": {"name": app}, "spec": spec})
    wait_until(
        "the budget's status", lambda: cluster.get(f"{BUDGETS}/{app}")["status"]["currentHealthy"] == replicas
    )


def test_a_disruption_budget_is_never_broken_and_does_not_use_up_the_moves(cluster):
    make_lopsided(cluster, small("guarded", 4), small("open", 2))
    guard(cluster, "guarded", 4)
    guarded, others = uids(cluster, "guarded"), uids(cluster, "open")
    with starting_pods(cluster):
        result = json.loads(run(cluster, *APPLY, "--max-moves=1", "-o", "json").stdout)
    assert result["left"] == {"its disruption budget refuses": 4}
    assert uids(cluster, "guarded") == guarded
    assert len(others - uids(cluster, "open")) == 1


def test_a_budget_that_appears_after_the_plan_is_kept_too(cluster, monkeypatch):
    make_lopsided(cluster, small("web", 4))
    before = uids(cluster)
    monkeypatch.setattr(evicting, "require_fresh_usage", lambda _: guard(cluster, "web", 4))
    result = run(cluster, *APPLY)
    assert (result.exit_code, uids(cluster)) == (0, before)
    assert "skipped: its disruption budget refuses" in result.stderr


def test_each_protected_kind_of_pod_and_a_lone_replica_stay(cluster):
    kinds = {
        "annotated": {"annotations": {"plimsoll/evict": "false"}},
        "autoscaler": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        "karpenter": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "scratch": {"volumes": [{"name": "a", "emptyDir": {}}]},
        "host": {"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]},
        "system": {"priorityClassName": "system-cluster-critical"},
        "device": {"devices": {GPU: 1}},
        "packed": {"annotations": {"plimsoll/strategy": "pack"}},
        "constrained": {
            "topologySpreadConstraints": [
                {"topologyKey": "kubernetes.io/hostname", "maxSkew": 9, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
    }
    make_lopsided(
        cluster, small("lone", 1), *(small(name, 2, **settings) for name, settings in kinds.items())
    )
    before = uids(cluster)
    result = json.loads(run(cluster, *APPLY, "-o", "json").stdout)
    assert (result["moves"], sum(result["left"].values()), uids(cluster)) == ([], 19, before)


def test_it_stops_when_a_replacement_does_not_come_so_no_service_loses_its_last_ready_replica(cluster):
    make_lopsided(cluster, small("web", 2), small("api", 2), small("mail", 2))
    before = uids(cluster)
    result = run(cluster, *APPLY, "--wait=1s")
    assert result.exit_code == 1
    assert "has no Ready replacement after 1 s" in result.stderr
    assert len(before - uids(cluster)) == 1


def test_a_replica_that_has_become_the_last_ready_one_since_the_plan_is_not_evicted(cluster, monkeypatch):
    make_lopsided(cluster, small("web", 2))
    before, require_fresh_usage = uids(cluster), evicting.require_fresh_usage

    def meanwhile(rebalancing):
        require_fresh_usage(rebalancing)
        (other,) = (
            p["metadata"]["name"]
            for p in cluster.items(PODS)
            if p["metadata"]["name"] != rebalancing.moves[0].pod
        )
        cluster.patch(
            f"{PODS}/{other}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        )

    monkeypatch.setattr(evicting, "require_fresh_usage", meanwhile)
    assert "it is now the last Ready replica" in run(cluster, *APPLY).stderr
    assert uids(cluster) == before


def test_it_refuses_to_act_without_fresh_usage(cluster):
    make_lopsided(cluster, small("web", 6))
    before = uids(cluster)
    cluster.patch(f"{NODE_METRICS}/hot", {"timestamp": "2020-01-01T00:00:00Z"})
    for flags in ([], ["--usage=requests"]):
        result = run(cluster, *APPLY, *flags)
        assert (result.exit_code, "missing or stale usage" in result.stderr) == (1, True)
    assert uids(cluster) == before


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_interrupted_it_leaves_nothing_to_clean_up(cluster, interruption):
    def everything_else():
        return cluster.items(NODES), [
            (each["metadata"]["generation"], each["spec"]) for each in cluster.items(DEPLOYMENTS)
        ]

    make_lopsided(cluster, small("web", 6))
    before, pods = everything_else(), {each["metadata"]["uid"]: each for each in cluster.items(PODS)}
    command = [sys.executable, "-m", "extender", *APPLY, f"--kubeconfig={cluster.kubeconfig}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until("the first replacement", lambda: uids(cluster) - set(pods))
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert everything_else() == before
    assert Counter(each == pods.get(each["metadata"]["uid"]) for each in cluster.items(PODS)) == {
        True: 5,
        False: 1,
    }


def test_report_gives_the_same_answer_on_the_snapshot_as_on_the_cluster_with_read_access_alone(
    plane, cluster, tmp_path
):
    leaky = small("web", 6, annotations={"note": "hunter2"})
    leaky["spec"]["template"]["spec"]["containers"][0] |= {
        "args": ["hunter2"],
        "env": [{"name": "A", "value": "hunter2"}],
    }
    make_lopsided(cluster, leaky)
    rbac = "/apis/rbac.authorization.k8s.io/v1/clusterrole"
    rule = {"apiGroups": ["", "metrics.k8s.io"], "resources": ["nodes", "pods"], "verbs": ["list"]}
    subject = {"kind": "ServiceAccount", "name": "reader", "namespace": "default"}
    named = {"metadata": {"name": "reader"}}
    cluster.post("/api/v1/namespaces/default/serviceaccounts", named)
    cluster.post(f"{rbac}s", named | {"rules": [rule]})
    cluster.post(
        f"{rbac}bindings",
        named | {"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [subject]},
    )
    reader = [
        f"--kubeconfig={plane.kubeconfig_of('default', 'reader')}",
        "--window=1s",
        "--poll-interval=300ms",
    ]

    def report(*flags):
        return CliRunner().invoke(main, ["report", "-o", "json", *flags]).stdout

    live = json.loads(wait_until("the role to count", lambda: report(*reader)))
    (tmp_path / "snapshot.json").write_text(CliRunner().invoke(main, ["snapshot", *reader]).stdout)
    assert "hunter2" not in (tmp_path / "snapshot.json").read_text()
    assert json.loads(report(f"--snapshot={tmp_path / 'snapshot.json'}")) == live
    assert (live["before"]["cpu"], live["after"]["cpu"]) == ({"sd": 37.5, "max": 75}, {"sd": 0, "max": 37.5})

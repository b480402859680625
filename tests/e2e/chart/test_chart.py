"""The chart on the real API server."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import yaml
from click.testing import CliRunner

from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.scheduler_monitor import minor_version
from extender.commands import main
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.cluster import NODES, SandboxCluster, collection_of
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import (
    node_metrics,
    publish,
    publish_usage,
    serve_metrics_api,
    starting_pods,
)
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port, wait_until
from extender.model.pinned_cores import CPUSET, PIN_CPU
from tests.e2e.checks import assert_answered, deploy, make_lopsided
from tests.e2e.helm import EVERYTHING, Helm
from tests.e2e.opt_in_cases import CASES, NAMESPACES
from tests.e2e.release import DEPLOYMENT, OURS, WITH_POLICIES, Shell, documented_commands, start_replica
from tests.world import ROOT
from tools.manifests import HELM_VERSIONS, helm_program
from tools.testbed import kubeconfig_of

LEASE = f"/apis/coordination.k8s.io/v1/{OURS}/leases/plimsoll"
FLOORS = f"/apis/apps/v1/{OURS}/deployments"
WITH_A_FLOOR = {
    "enabled": True,
    "floors": [{"pool": "web", "selector": {"plimsoll/pool": "web"}, "maximum": 5}],
}


def namespace(name, labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


@pytest.fixture(scope="module")
def has_policies(kubernetes_version):
    return minor_version(kubernetes_version) >= 34


@pytest.fixture(scope="module")
def plane(programs, has_policies):
    with control_plane(programs, WITH_POLICIES if has_policies else []) as running:
        running.start_controllers()
        running.cluster.create(namespace("plimsoll", {"pod-security.kubernetes.io/enforce": "restricted"}))
        serve_metrics_api(running.cluster)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            running.cluster.define("monitoring.coreos.com/v1", kind, f"{kind.lower()}s", "Namespaced")
        yield running


@pytest.fixture
def kubectl(require, plane):
    return require(lambda: Shell(plane)).run


@pytest.fixture
def helm(request, require, plane, tmp_path):
    version = getattr(request, "param", HELM_VERSIONS[0])
    helm = Helm(require(lambda: helm_program(version)), tmp_path, plane.kubeconfig)
    yield helm
    helm.run("uninstall", "plimsoll", "--ignore-not-found")
    # There is no garbage collector here.
    plane.cluster.delete(f"/apis/apps/v1/{OURS}/replicasets")
    plane.cluster.delete(f"/api/v1/{OURS}/pods")


@pytest.mark.parametrize("helm", HELM_VERSIONS, indirect=True)
def test_install_upgrade_and_uninstall(helm, cluster, kubectl, kubernetes_version, has_policies):
    def checksum():
        return cluster.get(DEPLOYMENT)["spec"]["template"]["metadata"]["annotations"]["checksum/config"]

    everything = EVERYTHING | {"namespaceOptIn": {"enabled": has_policies}}
    notes = helm.with_values("install", mode="observe", **everything)
    assert f"in mode observe, beside kube-scheduler v{kubernetes_version}" in notes
    # The namespace enforces the restricted level, so these are only made if they pass it.
    wait_until("two pods", lambda: len(cluster.items(f"/api/v1/{OURS}/pods")) == 2)
    before = checksum()
    cluster.patch(LEASE, {"spec": {"holderIdentity": "the-leader"}})
    helm.with_values("upgrade", schedulerName="other", rebalance={"enabled": True}, **everything)
    assert checksum() != before
    assert cluster.get(LEASE)["spec"]["holderIdentity"] == "the-leader"

    kinds = {found["kind"] for found in yaml.safe_load_all(helm.run("get", "manifest", "plimsoll")) if found}
    remaining = f"kubectl get {','.join(kinds)} -A -l app.kubernetes.io/instance=plimsoll -o name"
    assert len(kubectl(remaining).split()) >= len(kinds) == (16 if has_policies else 14)
    helm.run("uninstall", "plimsoll")
    assert kubectl(remaining) == ""


@pytest.mark.parametrize(
    ("strategy", "rebalances", "warns"),
    [("shrink", False, True), ("shrink", True, False), ("level", False, False)],
)
def test_the_notes_say_when_shrink_lacks_rebalance(helm, strategy, rebalances, warns):
    printed = helm.with_values(
        "install", "--dry-run=client", strategy=strategy, rebalance={"enabled": rebalances}
    )
    assert ("rebalance.enabled=true" in printed.partition("NOTES:")[2]) == warns


def run_helm_test(helm, cluster, metrics_url):
    testing = helm.start("test", "plimsoll")
    path = f"/api/v1/{OURS}/pods/plimsoll-test"
    wait_until(
        "the test pod to be placed", lambda: cluster.exists(path) and "nodeName" in cluster.get(path)["spec"]
    )
    (container,) = cluster.get(path)["spec"]["containers"]
    assert container["args"] == ["http://plimsoll.plimsoll.svc:8889"]
    failed = subprocess.call([sys.executable, *container["command"][1:], metrics_url])
    cluster.patch(f"{path}/status", {"status": {"phase": "Failed" if failed else "Succeeded"}})
    return testing.communicate(timeout=60)[0]


def test_scheduler_plugins_801_it_runs_under_its_own_account_and_the_standby_takes_over(
    plane, helm, cluster, kubectl
):
    linux = {"kubernetes.io/os": "linux"}
    cluster.create(objects.node("a", 16, "64Gi", labels=linux), objects.node("b", 16, "64Gi", labels=linux))
    publish(cluster, *(node_metrics(name, {"cpu": "0", "memory": "0"}, time.time()) for name in "ab"))
    helm.with_values("install", pinCpu={"enabled": True})
    # Argo CD would not have made it.
    cluster.delete(LEASE)
    with ExitStack() as stack:
        first, leader, metrics_url, leader_is_ready = start_replica(plane, stack)
        wait_until("a leader", lambda: first.metric("plimsoll_active") == 1)
        second, standby, _, standby_is_ready = start_replica(plane, stack)
        assert leader_is_ready()
        assert standby_is_ready()
        assert second.metric("plimsoll_usage_source", source="metrics-server") == 1
        assert not cluster.exists("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler")

        assert deploy(cluster, objects.deployment("large", 1, 8, "32Gi", schedulerName="plimsoll")) == {
            "a": 1
        }
        assert "Phase:          Succeeded" in run_helm_test(helm, cluster, metrics_url)
        assert_answered(first, 2)
        assert second.metric("plimsoll_decisions_total") == 0

        finding = re.search(r"^active=.*", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)[0]
        assert kubectl(f"{finding}; echo $active").strip() == os.uname().nodename

        leader.terminate()
        first.terminate()
        # Stock would spread these evenly. Plimsoll sends them to b only if it counts the large pod.
        assert deploy(cluster, objects.deployment("small", 6, 1, "4Gi", schedulerName="plimsoll")) == {
            "a": 1,
            "b": 5,
        }
        deploy(cluster, objects.deployment("pinned", 1, 2, devices={PIN_CPU: 1}, schedulerName="plimsoll"))
        assert cluster.bound_pods("pinned")[0]["metadata"]["annotations"][CPUSET] == "0-1"
        assert_answered(second, 7)
        for process in (first, leader, second, standby):
            assert "forbidden" not in process.log().lower()


def test_the_cron_job_rebalances_under_its_own_account(plane, helm, cluster):
    helm.with_values("install", rebalance={"enabled": True, "maxMoves": 1, "schedule": "17 * * * *"})
    template = cluster.get(f"/apis/batch/v1/{OURS}/cronjobs/plimsoll-rebalance")["spec"]["jobTemplate"][
        "spec"
    ]["template"]
    # The namespace enforces the restricted level.
    cluster.post(
        f"/api/v1/{OURS}/pods", {"metadata": {"name": "job"}, "spec": template["spec"]}, {"dryRun": "All"}
    )
    kubeconfig = kubeconfig_of(plane, "plimsoll", template["spec"]["serviceAccountName"])
    arguments = template["spec"]["containers"][0]["args"]
    assert "--window=5m" in arguments
    with ExitStack() as stack:
        start_replica(plane, stack)
        make_lopsided(cluster, objects.deployment("web", 4, "100m", schedulerName="plimsoll"))
        with starting_pods(cluster):
            result = CliRunner().invoke(main, [*arguments, "--window=1s", f"--kubeconfig={kubeconfig}"])
    assert result.exit_code == 0, result.output
    assert "may not list" not in result.output
    assert cluster.wait_for_placement(4) == {"hot": 3, "cool": 1}


def test_a_service_triples_its_use_and_its_node_cools_with_nobody_watching(plane, helm, cluster):
    helm.with_values("install", rebalance={"enabled": True})
    template = cluster.get(f"/apis/apps/v1/{OURS}/deployments/plimsoll-rebalance")["spec"]["template"]
    cluster.post(
        f"/api/v1/{OURS}/pods", {"metadata": {"name": "a"}, "spec": template["spec"]}, {"dryRun": "All"}
    )
    kubeconfig, address = kubeconfig_of(plane, "plimsoll", "plimsoll-rebalance"), f"127.0.0.1:{free_port()}"
    (container,) = template["spec"]["containers"]
    # Only the times and the address differ from the chart's.
    quickly = [
        "--hot-for=2s",
        "--poll-interval=300ms",
        f"--metrics-listen={address}",
        f"--kubeconfig={kubeconfig}",
    ]
    command = [sys.executable, "-m", "extender", *container["args"], *quickly]

    def publish_with(web_cores):
        def use(pod):
            return {
                "cpu": 1000 * (web_cores if pod["metadata"]["labels"]["app"] == "web" else 1),
                "memory": 2**30,
            }

        publish_usage(cluster, cluster.items(NODES), use)

    with ExitStack() as stack:
        start_replica(plane, stack)
        services = (
            objects.deployment(name, 2, "100m", schedulerName="plimsoll") for name in ("web", "api", "mail")
        )
        make_lopsided(cluster, *services)
        publish_with(web_cores=2)
        before = {pod["metadata"]["name"] for pod in cluster.bound_pods()}
        stack.enter_context(starting_pods(cluster))
        watcher = stack.enter_context(PlimsollProcess(command, plane.folder, address))
        watcher.wait_until_ready()
        time.sleep(3)
        assert (watcher.metric("plimsoll_rebalance_evictions_total"), watcher.status("/healthz")) == (0, 200)
        second = CliRunner().invoke(
            main,
            ["rebalance", "--apply", "--scheduler-lease=plimsoll/plimsoll", f"--kubeconfig={kubeconfig}"],
        )
        assert (second.exit_code, f"another run has it, {socket.gethostname()}_" in second.stderr) == (
            1,
            True,
        )

        publish_with(web_cores=6)
        watcher.wait_for(lambda: watcher.metric("plimsoll_rebalance_evictions_total", result="moved"), 60)
        publish_with(web_cores=6)
        time.sleep(3)
        assert watcher.metric("plimsoll_rebalance_evictions_total") == 1
        assert (
            watcher.metric("plimsoll_rebalance_nodes_waiting")
            == watcher.metric("plimsoll_rebalance_paused")
            == 0
        )
        assert (watcher.terminate(), "warning" in watcher.log()) == (0, False), watcher.log()
    (evicted,) = before - {pod["metadata"]["name"] for pod in cluster.bound_pods()}
    assert cluster.wait_for_placement(2, "web") == {"hot": 1, "cool": 1}
    events = cluster.items("/api/v1/namespaces/default/events", {"fieldSelector": "reason=EvictedForRelief"})
    assert {(each["involvedObject"]["kind"], each["involvedObject"]["name"]) for each in events} == {
        ("Pod", evicted),
        ("Deployment", "web"),
    }
    lease = cluster.get(f"/apis/coordination.k8s.io/v1/{OURS}/leases/plimsoll-rebalance")
    assert "holderIdentity" not in lease["spec"]
    assert len(json.loads(lease["metadata"]["annotations"]["plimsoll/journal"])["evictions"]) == 1


@pytest.mark.parametrize("helm", HELM_VERSIONS, indirect=True)
def test_an_upgrade_keeps_a_floors_count_and_turning_it_off_deletes_it(helm, cluster):
    helm.with_values("install", rebalance=WITH_A_FLOOR)
    (floor,) = cluster.items(FLOORS, {"labelSelector": "plimsoll/floor"})
    path = f"{FLOORS}/{floor['metadata']['name']}"
    cluster.patch(f"{path}/scale", {"spec": {"replicas": 3}})
    # The namespace enforces the restricted level.
    wait_until(
        "its pods",
        lambda: len(cluster.items(f"/api/v1/{OURS}/pods", {"labelSelector": "plimsoll/floor"})) == 3,
    )
    helm.with_values("upgrade", rebalance=WITH_A_FLOOR | {"floorImage": "example.com/pause"})
    assert cluster.get(path)["spec"]["replicas"] == 3
    helm.with_values("upgrade", rebalance={"enabled": True})
    assert not cluster.exists(path)


def test_a_floor_rises_under_the_charts_account_and_its_pending_pods_stop_no_relief(plane, helm, cluster):
    helm.with_values("install", rebalance=WITH_A_FLOOR)
    template = cluster.get(f"{FLOORS}/plimsoll-rebalance")["spec"]["template"]
    kubeconfig, address = kubeconfig_of(plane, "plimsoll", "plimsoll-rebalance"), f"127.0.0.1:{free_port()}"
    quickly = [
        "--hot-for=1s",
        "--floor-target=40%",
        "--poll-interval=300ms",
        f"--metrics-listen={address}",
        f"--kubeconfig={kubeconfig}",
    ]
    command = [sys.executable, "-m", "extender", *template["spec"]["containers"][0]["args"], *quickly]
    with ExitStack() as stack:
        start_replica(plane, stack)
        make_lopsided(cluster, objects.deployment("web", 6, "100m", schedulerName="plimsoll"))
        for name in ("hot", "cool"):
            cluster.patch(f"{NODES}/{name}", {"metadata": {"labels": {"plimsoll/pool": "web"}}})
        publish_usage(cluster, cluster.items(NODES), lambda _: {"cpu": 2600, "memory": 2**30})
        stack.enter_context(starting_pods(cluster))
        watcher = stack.enter_context(PlimsollProcess(command, plane.folder, address))
        watcher.wait_until_ready()
        watcher.wait_for(lambda: watcher.metric("plimsoll_floor_nodes", pool="web") == 3)
        watcher.wait_for(lambda: watcher.metric("plimsoll_floor_pods_pending") == 1)
        watcher.wait_for(lambda: watcher.metric("plimsoll_rebalance_evictions_total", result="moved") == 1)
        assert (
            watcher.metric("plimsoll_floor_changes_total"),
            watcher.metric("plimsoll_rebalance_paused"),
        ) == (1, 0)
    (event,) = cluster.items(f"/api/v1/{OURS}/events", {"fieldSelector": "reason=FloorRaised"})
    assert "from 1 to 3 nodes" in event["message"]
    with pytest.raises(ClusterError, match="forbidden"):
        SandboxCluster(kubeconfig).patch(f"{DEPLOYMENT}/scale", {"spec": {"replicas": 0}})


class TestNamespaceOptIn:
    @pytest.fixture
    def admit(self, helm, cluster, needs_kubernetes):
        needs_kubernetes(34, "MutatingAdmissionPolicy's beta")

        def admit(pod):
            created = cluster.post(collection_of(pod), pod, {"dryRun": "All"})
            return created["spec"]["schedulerName"]

        for name, labels in NAMESPACES.items():
            cluster.apply(f"/api/v1/namespaces/{name}", namespace(name, labels))
        helm.with_values("install", namespaceOptIn={"enabled": True})
        wait_until("the policy", lambda: admit(CASES["an ordinary pod"][0]) == "plimsoll")
        return admit

    def test_each_guard(self, admit):
        assert {name: admit(pod) for name, (pod, _) in CASES.items()} == {
            n: want for n, (_, want) in CASES.items()
        }

    def test_a_pod_from_before_can_still_be_updated(self, admit, cluster):
        cluster.create(objects.pod("older"))
        cluster.patch("/api/v1/namespaces/default", {"metadata": {"labels": NAMESPACES["shop"]}})
        try:
            wait_until("the label to count", lambda: admit(objects.pod("newer")) == "plimsoll")
            cluster.patch("/api/v1/namespaces/default/pods/older", {"metadata": {"labels": {"a": "b"}}})
            assert (
                cluster.get("/api/v1/namespaces/default/pods/older")["spec"]["schedulerName"]
                == "default-scheduler"
            )
        finally:
            cluster.patch(
                "/api/v1/namespaces/default", {"metadata": {"labels": {"plimsoll/scheduler": None}}}
            )

    def test_it_fails_open(self, admit, cluster):
        broken = (
            "[JSONPatch{op: 'add', path: '/spec/schedulerName', value: object.metadata.labels['absent']}]"
        )
        mutations = [{"patchType": "JSONPatch", "jsonPatch": {"expression": broken}}]
        policy = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies/plimsoll"
        cluster.patch(policy, {"spec": {"mutations": mutations}})
        assert wait_until("it to break", lambda: admit(CASES["an ordinary pod"][0]) == "default-scheduler")


def test_the_removal_steps_find_what_would_be_stranded(cluster, kubectl):
    templates, waiting = documented_commands("Removal")
    cluster.create(objects.deployment("ours", 1, schedulerName="plimsoll"), objects.deployment("theirs", 1))
    assert kubectl(templates).split() == ["Deployment", "default", "ours", "plimsoll"]
    assert "theirs" not in wait_until("the pod", lambda: "ours-" in (found := kubectl(waiting)) and found)


def test_the_api_server_takes_the_plain_manifests(kubectl):
    files = ["plimsoll.yaml", "own-control-plane/static-pod.yaml", "own-control-plane/rbac.yaml"]
    accepted = kubectl(
        f"kubectl apply --dry-run=server --validate=strict {' '.join(f'-f deploy/{f}' for f in files)}"
    )
    assert "deployment.apps/plimsoll created" in accepted
    assert "pod/plimsoll created" in accepted

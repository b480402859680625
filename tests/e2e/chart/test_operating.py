"""The commands of docs/install.md, each on the kind of API server that it is written for."""

import json
from contextlib import ExitStack

from extender.clients.api_server.scheduler_monitor import minor_version
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import starting_pods
from extender.commands.demo.sandbox.process import wait_until
from tests.e2e.checks import assert_answered
from tests.e2e.helm import containers
from tests.e2e.release import (
    DEPLOYMENT,
    Shell,
    documented_commands,
    run_while_replicas_start,
    start_replica,
)

INSTALL = "helm install plimsoll charts/plimsoll -n plimsoll --create-namespace --set image.repository=a/b"


def test_the_safe_rollout_needs_no_admission_policy(require, programs):
    install, _, by_workload, decide = (
        script.replace("-n shop", "-n default") for script in documented_commands("A safe rollout")
    )
    observe = install + by_workload
    with control_plane(programs) as plane, ExitStack() as stack:
        cluster, shell = plane.cluster, require(lambda: Shell(plane))
        plane.start_controllers()
        assert "mutatingadmissionpolicies" not in shell.run("kubectl api-resources -o name")
        cluster.create(objects.node("a", 4, "8Gi"), objects.node("b", 4, "8Gi"))
        cluster.create(objects.deployment("web", 1, "100m"), objects.deployment("api", 1, "100m"))
        stack.enter_context(starting_pods(cluster))

        run_while_replicas_start(shell, cluster, observe)
        # No default scheduler runs, so only a pod that has opted in can be placed.
        replica = start_replica(plane, stack)
        cluster.wait_for_placement(2)
        assert_answered(replica.plimsoll, 2, "observed")
        before = {pod["metadata"]["uid"] for pod in cluster.bound_pods()}

        run_while_replicas_start(shell, cluster, decide)
        assert "--mode=decide" in containers(cluster.get(DEPLOYMENT))["plimsoll"]["args"]
        assert len({pod["metadata"]["uid"] for pod in cluster.bound_pods()} - before) == 2


def test_a_scheduler_that_cannot_read_an_emulating_api_server_is_not_ready(
    require, programs, needs_kubernetes, kubernetes_version
):
    needs_kubernetes(34, "An API that the scheduler needs and the version before lacks")
    emulated = minor_version(kubernetes_version) - 1
    check, hold_back, follow = documented_commands("While the API server emulates an older version")
    with control_plane(programs, [f"--emulated-version=1.{emulated}"]) as plane, ExitStack() as stack:
        cluster, shell = plane.cluster, require(lambda: Shell(plane))
        plane.start_controllers()
        assert json.loads(shell.run(check))["emulationMinor"] == str(emulated)

        shell.run(INSTALL)
        replica = start_replica(plane, stack, until_logged="Failed to watch")
        assert not replica.scheduler_is_ready()
        wait_until("the skew", lambda: replica.plimsoll.metric("plimsoll_scheduler_version_skew") == -1)
        assert cluster.get(DEPLOYMENT)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0

        for script, tag in [(hold_back, "v1.33.4"), (follow, f"v{kubernetes_version}")]:
            run_while_replicas_start(shell, cluster, script)
            assert containers(cluster.get(DEPLOYMENT))["kube-scheduler"]["image"].endswith(f":{tag}")

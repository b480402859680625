"""Restarting every Deployment under the default scheduler, and then under Plimsoll with usage metrics."""

import time
from collections.abc import Callable

from extender.clients.api_server.paths import object_path
from extender.commands.demo.outcome import levels
from extender.commands.demo.output import ClusterLoad
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, SandboxCluster
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.kubelet import publish_usage, serve_metrics_api, starting_pods
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import SandboxError, wait_until
from extender.model.quantity import Amounts
from extender.server.scheduler_config import extender_entry


def compare_rollouts(
    plane: ControlPlane,
    nodes: list[Json],
    deployments: list[Json],
    use_of: Callable[[Json], Amounts],
    *,
    at_once: bool = False,
) -> tuple[ClusterLoad, ClusterLoad]:
    """The nodes' load by `use_of` after a rollout under the default scheduler, and after one under Plimsoll.

    The nodes must exist, and the controllers must be running. With `at_once`, all Deployments restart
    together.
    """
    cluster = plane.cluster
    pods = sum(deployment["spec"]["replicas"] for deployment in deployments)
    names = [deployment["metadata"]["name"] for deployment in deployments]
    batches = [names] if at_once else [[name] for name in names]

    with plane.start_scheduler(), starting_pods(cluster, seconds_ago=3600):
        cluster.create(*deployments)
        cluster.wait_for_placement(pods, seconds=300)
        restart_deployments(cluster, batches, pods)
    with_default = levels(nodes, cluster.bound_pods(), use_of)

    serve_metrics_api(cluster)
    publish_usage(cluster, nodes, use_of)
    with plane.start_plimsoll() as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        all_pods_measured = plimsoll.metric("plimsoll_usage_coverage_ratio", kind="pods") == 1
        with starting_pods(cluster):
            restart_deployments(cluster, batches, pods)
        if not all_pods_measured or plimsoll.metric("plimsoll_decisions_total", outcome="decided") < pods:
            raise SandboxError("Plimsoll did not place every pod by usage, so there is nothing to compare")
    return with_default, levels(nodes, cluster.bound_pods(), use_of)


def restart_deployments(cluster: SandboxCluster, batches: list[list[str]], pods: int) -> None:
    """Restart each batch of Deployments in turn, and wait until only `pods` pods remain bound."""
    restart = {"spec": {"template": {"metadata": {"annotations": {"restartedAt": str(time.time())}}}}}
    for names in batches:
        for name in names:
            cluster.patch(object_path(DEPLOYMENTS, name), restart)
        for name in names:
            _wait_for_rollout(cluster, name)
    wait_until("the old pods to be deleted", lambda: len(cluster.bound_pods()) == pods)


def _wait_for_rollout(cluster: SandboxCluster, name: str) -> None:
    def rolled_out() -> bool:
        deployment = cluster.get(object_path(DEPLOYMENTS, name))
        status = deployment["status"]
        counts = {status.get(field) for field in ("replicas", "updatedReplicas", "availableReplicas")}
        is_current: bool = status.get("observedGeneration") == deployment["metadata"]["generation"]
        return is_current and counts == {deployment["spec"]["replicas"]}

    wait_until(f"the rollout of {name}", rolled_out, seconds=300, every=0.03)

"""The demo's last step: make a node's pods unready, and count the new pods that the node still gets."""

import time

from extender.clients.api_server.paths import object_path
from extender.commands.demo.output import BrokenNode
from extender.commands.demo.sandbox.cluster import PODS, SandboxCluster
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.kubelet import unready_since
from extender.commands.demo.sandbox.objects import deployment
from extender.commands.demo.sandbox.process import SandboxError, wait_until
from extender.scheduler.cache.stuck import STUCK_SECONDS
from extender.server.scheduler_config import extender_entry

NEW_PODS = 12


def break_a_node(plane: ControlPlane, name: str) -> BrokenNode:
    """Count the new pods that the node gets before it breaks, and afterwards under each scheduler.

    The controllers must be running, and several services must have pods both on this node and on others.
    """
    cluster = plane.cluster

    def deploy_and_count_on_node(app: str) -> int:
        cluster.create(deployment(app, NEW_PODS, "100m", "256Mi"))
        return cluster.wait_for_placement(NEW_PODS, app)[name]

    with plane.start_plimsoll() as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        before = deploy_and_count_on_node("before")
        _make_pods_unready(cluster, name)
        wait_until("Plimsoll to notice", lambda: plimsoll.metric("plimsoll_node_in_trouble", node=name))
        with_plimsoll = deploy_and_count_on_node("after")
        if plimsoll.metric("plimsoll_decisions_total", outcome="decided") < 2 * NEW_PODS:
            raise SandboxError("Plimsoll did not place every pod, so there is nothing to compare")
    with plane.start_scheduler():
        with_default = deploy_and_count_on_node("after-default")
    return BrokenNode(name, NEW_PODS, before, with_default, with_plimsoll)


def _make_pods_unready(cluster: SandboxCluster, node: str) -> None:
    """Mark the node's pods unready, backdated so that Plimsoll counts them as stuck at once."""
    status = unready_since(time.time() - STUCK_SECONDS) | {"phase": "Running"}
    for pod in cluster.items(PODS, {"fieldSelector": f"spec.nodeName={node}"}):
        cluster.patch(object_path(PODS, pod["metadata"]["name"], "status"), {"status": status})

"""Breaking a node in mid-run, and counting the new pods that it still gets."""

import time

from extender.clients.api_server.paths import object_path
from extender.commands.demo.output import BrokenNode
from extender.commands.demo.sandbox.cluster import PODS, Cluster
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.kubelet import unready_since
from extender.commands.demo.sandbox.objects import deployment
from extender.commands.demo.sandbox.process import SandboxError, wait_until
from extender.scheduler.cache.stuck import STUCK_SECONDS
from extender.server.scheduler_config import extender_entry

NEW_PODS = 12


def break_a_node(plane: ControlPlane, name: str) -> BrokenNode:
    """Several services must be running on that node and on others, and the controllers too."""
    cluster = plane.cluster

    def pods_that_it_gets(app: str) -> int:
        cluster.create(deployment(app, NEW_PODS, "100m", "256Mi"))
        return cluster.wait_for_placement(NEW_PODS, app)[name]

    with plane.start_plimsoll() as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        before = pods_that_it_gets("before")
        _make_pods_unready(cluster, name)
        wait_until("Plimsoll to notice", lambda: plimsoll.metric("plimsoll_node_in_trouble", node=name))
        with_plimsoll = pods_that_it_gets("after")
        if plimsoll.metric("plimsoll_decisions_total", outcome="decided") < 2 * NEW_PODS:
            raise SandboxError("Plimsoll did not place every pod, so there is nothing to compare")
    with plane.start_scheduler():
        return BrokenNode(name, NEW_PODS, before, pods_that_it_gets("after-under-stock"), with_plimsoll)


def _make_pods_unready(cluster: Cluster, node: str) -> None:
    """The change is dated back, so that nobody has to wait for Plimsoll to take it seriously."""
    status = unready_since(time.time() - STUCK_SECONDS) | {"phase": "Running"}
    for pod in cluster.items(PODS, {"fieldSelector": f"spec.nodeName={node}"}):
        cluster.patch(object_path(PODS, pod["metadata"]["name"], "status"), {"status": status})

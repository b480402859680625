"""The demo: the same Deployments under stock kube-scheduler, and under the same with Plimsoll."""

from collections.abc import Callable

from extender.sandbox import objects
from extender.sandbox.control_plane import ControlPlane
from extender.sandbox.outcome import levels
from extender.sandbox.process import SandboxError
from extender.views.comparison import Comparison, Levels
from extender.web.scheduler_config import extender_entry

NODES = [
    objects.node(f"{size}-{number}", cores, f"{4 * cores}Gi")
    for size, cores in [("small", 8), ("medium", 16), ("large", 48)]
    for number in (1, 2)
]
DEPLOYMENTS = [
    objects.deployment("web", 18, "1", "2Gi"),
    objects.deployment("api", 12, "1", "4Gi"),
    objects.deployment("worker", 12, "1500m", "4Gi"),
    objects.deployment("search", 6, "1", "8Gi"),
    objects.deployment("cache", 6, "500m", "6Gi"),
    objects.deployment("mail", 6, "500m", "1Gi"),
]


def run(plane: ControlPlane, say: Callable[[str], None]) -> list[Comparison]:
    plane.start_controllers()
    plane.cluster.create(*NODES)
    say("Scheduling with stock kube-scheduler")
    with plane.start_scheduler():
        stock = _deploy(plane)
    plane.cluster.remove_workloads()
    say("Scheduling the same with Plimsoll")
    with plane.start_plimsoll() as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        levelled = _deploy(plane)
        decided = int(plimsoll.metric("plimsoll_decisions_total", outcome="decided"))
    pods = sum(node.pods for node in levelled.nodes)
    if not decided:
        raise SandboxError(
            "kube-scheduler did not get an answer from Plimsoll, so there is nothing to compare"
        )
    about = (
        f"{len(DEPLOYMENTS)} Deployments, {pods} pods, by their requests. Plimsoll decided {decided} of them."
    )
    return [Comparison("requests", about, stock, levelled)]


def _deploy(plane: ControlPlane) -> Levels:
    for deployment in DEPLOYMENTS:
        plane.cluster.create(deployment)
        plane.cluster.wait_for_placement(deployment["spec"]["replicas"], deployment["metadata"]["name"])
    return levels(NODES, plane.cluster.bound_pods())

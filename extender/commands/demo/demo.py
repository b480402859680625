"""The demo: the same Deployments under kube-scheduler alone, and then with Plimsoll as its extender."""

from collections.abc import Callable

from extender.commands.demo.broken_node import break_a_node
from extender.commands.demo.outcome import levels
from extender.commands.demo.output import ClusterLoad, Demo, SchedulerComparison
from extender.commands.demo.rollouts import compare_rollouts
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.process import SandboxError
from extender.model.quantity import CPU, MEMORY, Amounts
from extender.server.scheduler_config import extender_entry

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

# Every service requests the same.
SERVICE_CORES, SERVICE_GIB = 1, 4
# Each service's usage of (CPU, memory), in tenths of its request.
TENTHS_USED = {
    f"service-{number}": tenths
    for number, tenths in enumerate([(18, 3), (2, 9), (1, 2), (9, 8), (2, 7), (16, 9), (3, 4), (12, 2)])
}
SERVICES = [objects.deployment(name, 6, SERVICE_CORES, f"{SERVICE_GIB}Gi") for name in TENTHS_USED]


def run(plane: ControlPlane, say: Callable[[str], None]) -> Demo:
    """Run the three steps on an empty control plane. `say` prints progress."""
    plane.start_controllers()
    plane.cluster.create(*NODES)
    say("1 of 3: scheduling Deployments with the default scheduler, and then with Plimsoll")
    by_requests = _compare_by_requests(plane)
    plane.cluster.remove_workloads()
    say("2 of 3: restarting services whose usage is far from their requests, with both schedulers")
    about = (
        f"{len(SERVICES)} services that all request the same and use very different amounts, after one "
        "rollout of each. The bars show usage, which the demo simulates."
    )
    by_usage = SchedulerComparison(
        "usage", about, *compare_rollouts(plane, NODES, SERVICES, _simulated_usage)
    )
    say("3 of 3: breaking a node, and scheduling new pods with both schedulers")
    return Demo([by_requests, by_usage], break_a_node(plane, "large-1"))


def _simulated_usage(pod: objects.Json) -> Amounts:
    """The pod's usage, in millicores and bytes."""
    cpu, memory = TENTHS_USED[pod["metadata"]["labels"]["app"]]
    return {CPU: SERVICE_CORES * 100 * cpu, MEMORY: SERVICE_GIB * 2**30 * memory // 10}


def _compare_by_requests(plane: ControlPlane) -> SchedulerComparison:
    with plane.start_scheduler():
        with_default = _deploy(plane)
    plane.cluster.remove_workloads()
    with plane.start_plimsoll() as plimsoll, plane.start_scheduler(extender_entry(plimsoll.url)):
        with_plimsoll = _deploy(plane)
        decided = int(plimsoll.metric("plimsoll_decisions_total", outcome="decided"))
    pods = sum(node.pods for node in with_plimsoll.nodes)
    if not decided:
        raise SandboxError(
            "kube-scheduler did not get an answer from Plimsoll, so there is nothing to compare"
        )
    about = (
        f"{len(DEPLOYMENTS)} Deployments, {pods} pods, by their requests. Plimsoll decided {decided} of them."
    )
    return SchedulerComparison("requests", about, with_default, with_plimsoll)


def _deploy(plane: ControlPlane) -> ClusterLoad:
    """Create the Deployments one at a time, and measure the nodes by requests."""
    for deployment in DEPLOYMENTS:
        plane.cluster.create(deployment)
        plane.cluster.wait_for_placement(deployment["spec"]["replicas"], deployment["metadata"]["name"])
    return levels(NODES, plane.cluster.bound_pods())

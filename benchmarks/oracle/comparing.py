"""Asking the simulation and kube-scheduler which nodes a pod may go to.

In a cluster of under 100 nodes, kube-scheduler sends every feasible node to an extender.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.oracle.random_objects import SHARED_OBJECTS, RandomObjects
from extender.commands.demo.sandbox.cluster import NODES, SandboxCluster, collection_of
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.plan.admission import PodAdmission
from extender.commands.plan.workloads import as_created
from extender.model.admission.manifest import Manifest, read_workload
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.server.scheduler_config import extender_entry
from extender.simulation.placing import feasible
from extender.simulation.simulation import Simulation
from extender.snapshot.from_cluster import list_cluster


@dataclass(frozen=True)
class FilterCase:
    """One pod, and the nodes that kube-scheduler and the simulation each find feasible for it."""

    seed: int
    pod: Json
    nodes: int
    offered: list[str]
    """The nodes that kube-scheduler sent to the extender."""
    allowed: list[str]
    """The nodes that the simulation allows."""
    refusals: frozenset[str]
    """The names of the constraints that ruled out at least one node."""


def compare(plane: ControlPlane, seeds: range, pods_a_seed: int) -> Iterator[FilterCase]:
    """Each seed has a cluster, and a fresh kube-scheduler, so that it cannot be behind on any change."""
    cluster = plane.cluster
    cluster.create(*SHARED_OBJECTS)
    with _recording_extender() as (url, feasible_by_pod):
        for seed in seeds:
            draw = RandomObjects(seed)
            _populate(cluster, draw)
            snapshot = list_cluster(cluster.client)
            simulation = Simulation(snapshot, Policy(), UsageSettings())
            with plane.start_scheduler(extender_entry(url) | {"ignorable": False}):
                pods = [draw.pending_pod(f"new-{seed}-{number}") for number in range(pods_a_seed)]
                cluster.create(*pods)
                wait_until("every pod to be tried", lambda: not _untried(cluster))
            admission = PodAdmission(snapshot, snapshot.objects, Manifest(), None, upgrade=False)
            for pod in pods:
                admitted = admission.admit(read_workload(pod, "default"))
                created = as_created(admitted.workload.pod, snapshot.objects)
                allowed = simulation.filters.all_nodes.where(feasible(simulation, created)).names()
                refusals = {
                    name
                    for name, nodes in simulation.filters.refusals(created.pod, created.constraints)
                    if nodes.any()
                }
                offered = sorted(feasible_by_pod.get(pod["metadata"]["name"], ()))
                yield FilterCase(seed, pod, len(snapshot.nodes), offered, allowed, frozenset(refusals))
            cluster.delete(NODES)
            for namespace in ("default", "other"):
                cluster.delete(f"/api/v1/namespaces/{namespace}/pods")


def _populate(cluster: SandboxCluster, draw: RandomObjects) -> None:
    names = [f"node-{number:02}" for number in range(draw.randint(3, 14))]
    bound_pods = [
        draw.bound_pod(f"old-{n}", draw.choice(names)) for n in range(draw.randint(0, 3 * len(names)))
    ]
    cluster.create(*map(draw.node, names), *bound_pods)
    for pod in bound_pods:
        if pod["spec"]["terminationGracePeriodSeconds"]:
            cluster.client.request("DELETE", f"{collection_of(pod)}/{pod['metadata']['name']}")


def _untried(cluster: SandboxCluster) -> list[Json]:
    waiting = cluster.items("/api/v1/pods", {"fieldSelector": "spec.nodeName="})
    return [pod for pod in waiting if not pod["status"].get("conditions")]


@contextmanager
def _recording_extender() -> Iterator[tuple[str, dict[str, list[str]]]]:
    """An extender that records each pod's feasible nodes, and rejects them all so that nothing binds."""
    feasible_by_pod: dict[str, list[str]] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            feasible_by_pod.setdefault(call["Pod"]["metadata"]["name"], call["NodeNames"])
            reply = json.dumps(
                {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(call["NodeNames"], "noted")}
            )
            # kube-scheduler is stopped while it tries the pods again.
            with suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(reply.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", feasible_by_pod
        finally:
            server.shutdown()

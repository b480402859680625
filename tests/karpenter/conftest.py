"""The real Karpenter on a real control plane, with a stand-in for kubelets and metrics-server."""

import socket
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress

import pytest
import yaml

from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.cluster import DEFINITIONS, NODES
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import (
    capped_node_metrics,
    pod_metrics,
    publish,
    running_since,
    serve_metrics_api,
)
from extender.commands.demo.sandbox.process import Process, wait_until
from extender.commands.demo.sandbox.programs import control_plane_programs
from tools import karpenter


class Kubelets(threading.Thread):
    """Nodes and pods become Ready at once, and each pod of `default` uses `millicores`, if its node can."""

    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.cluster, self.millicores, self.done = cluster, 0, threading.Event()

    def run(self):
        while not self.done.wait(1):
            with suppress(ClusterError):
                self.start_nodes()
                self.run_pods()

    def start_nodes(self):
        for node in self.cluster.items(NODES):
            if not node["status"].get("conditions"):
                status = {
                    "conditions": [{"type": "Ready", "status": "True"}],
                    "capacity": node["status"]["allocatable"],
                }
                self.cluster.patch(f"{NODES}/{node['metadata']['name']}/status", {"status": status})

    def run_pods(self):
        used, now = defaultdict(Counter), time.time()
        for pod in self.cluster.items("/api/v1/pods", {"fieldSelector": "spec.nodeName!="}):
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            if pod["status"]["phase"] == "Pending":
                self.cluster.patch(
                    f"/api/v1/namespaces/{namespace}/pods/{name}/status",
                    {"status": running_since(now - 3600)},
                )
            if namespace == "default":
                used[pod["spec"]["nodeName"]].update(cpu=self.millicores, memory=2**20)
                publish(self.cluster, pod_metrics(name, {"cpu": f"{self.millicores}m", "memory": "1Mi"}, now))
        for node in self.cluster.items(NODES):
            if node["status"].get("conditions"):
                publish(self.cluster, capped_node_metrics(node, used[node["metadata"]["name"]], now))


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def plane(stack):
    if [
        name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))
    ] or not karpenter.PROGRAM.exists():
        pytest.fail("Karpenter listens on every interface, so run this with `make test-karpenter`.")
    running = stack.enter_context(control_plane(control_plane_programs()))
    cluster = running.cluster
    serve_metrics_api(cluster)
    for path in karpenter.DEFINITIONS.iterdir():
        cluster.post(DEFINITIONS, yaml.safe_load(path.read_text()))
    wait_until("the definitions", lambda: cluster.exists("/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"))
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "plimsoll"}})
    cluster.create(
        {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}
    )
    running.start_controllers("garbagecollector")
    command, settings = (
        [karpenter.PROGRAM, "--disable-leader-election"],
        {"KUBECONFIG": str(running.kubeconfig)},
    )
    process = stack.enter_context(Process("karpenter", command, running.folder, settings))
    stack.callback(lambda: print(*(line[:300] for line in process.log().splitlines()[-15:]), sep="\n"))
    return running


@pytest.fixture
def kubelets(plane, stack):
    thread = Kubelets(plane.cluster)
    thread.start()
    stack.callback(thread.join)
    stack.callback(thread.done.set)
    return thread

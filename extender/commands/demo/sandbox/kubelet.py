"""What a kubelet and metrics-server would report, for pods that never run."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.paths import object_path
from extender.clients.metrics.metrics_server import ROOT
from extender.commands.demo.sandbox.cluster import PODS, SandboxCluster
from extender.commands.demo.sandbox.objects import Json
from extender.model import api
from extender.model.node import read_node
from extender.model.quantity import CPU, MEMORY, Amounts

NODE_METRICS, POD_METRICS = f"{ROOT}/nodes", f"{ROOT}/namespaces/default/pods"


def stamp(seconds: float) -> str:
    """Unix time as a Kubernetes timestamp."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def running_since(seconds: float) -> Json:
    """The status of a pod that has been Ready since this Unix time."""
    since = stamp(seconds)
    state = {"running": {"startedAt": since}}
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}],
        "containerStatuses": [{"name": "app", "ready": True, "state": state}],
    }


def unready_since(seconds: float) -> Json:
    """The status of a pod that has been Pending and unready since this Unix time."""
    return {
        "phase": "Pending",
        "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": stamp(seconds)}],
    }


@contextmanager
def starting_pods(cluster: SandboxCluster, seconds_ago: float = 0) -> Iterator[None]:
    """Within the block, mark every bound pod Ready, with a start time `seconds_ago` in the past."""
    done = threading.Event()
    query = {"watch": "true", "fieldSelector": "spec.nodeName!=,status.phase=Pending", "timeoutSeconds": "1"}

    def start_pods() -> None:
        while not done.is_set():
            with suppress(ClusterError):
                # A watch from resourceVersion 0 begins with the pods that already match.
                for line in cluster.client.lines(PODS, query | {"resourceVersion": "0"}, read_seconds=10):
                    event = msgspec.json.decode(line)
                    if event["type"] == "ADDED":
                        status = {"status": running_since(time.time() - seconds_ago)}
                        cluster.patch(
                            object_path(PODS, event["object"]["metadata"]["name"], "status"), status
                        )

    thread = threading.Thread(target=start_pods, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
    thread.join()


def serve_metrics_api(cluster: SandboxCluster) -> None:
    """Stand in for metrics-server with two custom resources at its paths, so that RBAC applies as usual."""
    cluster.define("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes", "Cluster")
    cluster.define("metrics.k8s.io/v1beta1", "PodMetrics", "pods", "Namespaced")


def node_metrics(name: str, usage: Mapping[str, str], at: float) -> Json:
    return _metrics("NodeMetrics", {"name": name}, at) | {"usage": usage}


def pod_metrics(name: str, usage: Mapping[str, str], at: float) -> Json:
    containers = [{"name": "app", "usage": usage}]
    return _metrics("PodMetrics", {"name": name, "namespace": "default"}, at) | {"containers": containers}


def publish(cluster: SandboxCluster, *samples: Json) -> None:
    """Write NodeMetrics and PodMetrics objects, replacing any earlier ones with the same names."""
    for sample in samples:
        collection = NODE_METRICS if sample["kind"] == "NodeMetrics" else POD_METRICS
        cluster.apply(object_path(collection, sample["metadata"]["name"]), sample)


def publish_usage(cluster: SandboxCluster, nodes: list[Json], use_of: Callable[[Json], Amounts]) -> None:
    """Publish a sample for each bound pod, and for each node the sum over its pods."""
    pods = {pod["metadata"]["name"]: (pod["spec"]["nodeName"], use_of(pod)) for pod in cluster.bound_pods()}
    totals = {node["metadata"]["name"]: Counter[str]() for node in nodes}
    for node_name, use in pods.values():
        totals[node_name].update(use)
    now = time.time()
    publish(cluster, *(pod_metrics(name, quantities(use), now) for name, (_, use) in pods.items()))
    publish(cluster, *(capped_node_metrics(node, totals[node["metadata"]["name"]], now) for node in nodes))


def capped_node_metrics(node: Json, wanted: Amounts, at: float) -> Json:
    """The NodeMetrics of a node whose pods would use `wanted`, capped at the node's capacity."""
    record = read_node(msgspec.convert(node, api.Node))
    use = {resource: min(wanted.get(resource, 0), record.capacity[resource]) for resource in (CPU, MEMORY)}
    return node_metrics(record.name, quantities(use), at)


def quantities(use: Amounts) -> dict[str, str]:
    """Millicores and bytes, in the units that metrics-server reports."""
    return {CPU: f"{use[CPU] * 10**6}n", MEMORY: f"{use[MEMORY] // 1024}Ki"}


def _metrics(kind: str, metadata: Json, at: float) -> Json:
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": kind,
        "metadata": metadata,
        "timestamp": stamp(at),
        "window": "15s",
    }

"""A made-up cluster with a week of samples, as kube-prometheus-stack would have scraped them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.history.remote_write import TimeSeries, remote_write
from benchmarks.traces.data import STEP_SECONDS, read_traces
from extender.arrays import Floats, Ints
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json

WEEK_SECONDS = 7 * 24 * 3600
PODS_A_NODE, REPLICAS, CORES, MEMORY_BYTES = 30, 5, 16, 64 * 2**30
_SCRAPE_SECONDS, _SECONDS_A_WRITE = 30, 3000
_BUSY_MODES = {"user": 0.7, "system": 0.25, "softirq": 0.04, "nice": 0.005, "irq": 0.005}
_NAME_CHARACTERS = list("bcdfghjklmnpqrstvwxz2456789")


@dataclass
class _Container:
    labels: dict[str, str]
    node: int
    lifetime: tuple[float, float]
    """In seconds since the week began."""
    use: Floats
    """Cores and bytes, with shape (2, steps of the trace)."""


@dataclass
class ScrapedCluster:
    """Deployments that follow the Google trace and roll once or twice. One in three has a sidecar."""

    data: Path
    nodes: int
    now: float
    seconds_ahead: int
    """Samples go on for this long after `now`, so that a command finds current ones."""
    items: list[Json] = field(default_factory=list)
    """The nodes, pods and Deployments that there are at `now`."""

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._start = int(self.now) - WEEK_SECONDS
        self._containers: list[_Container] = []
        self._counters: dict[object, float] = {}
        for node in range(self.nodes):
            item = objects.node(f"node-{node}", CORES, str(MEMORY_BYTES), zone="abc"[node % 3])
            item["status"]["addresses"] = [{"type": "InternalIP", "address": _address(node)}]
            self.items.append(item)
        traces = read_traces(self.data / "google")
        for workload in range(PODS_A_NODE * self.nodes // REPLICAS):
            trace = traces[workload % len(traces)].use
            size = [[self._random.uniform(0.05, 0.5)], [self._random.uniform(0.3, 1.5) * 2**30]]
            self._add_deployment(workload, trace / np.percentile(trace, 95, axis=1, keepdims=True) * size)

    def write_to(self, url: str) -> None:
        """Send every sample to a Prometheus that accepts remote writes."""
        for first in range(0, WEEK_SECONDS + self.seconds_ahead, _SECONDS_A_WRITE):
            remote_write(url, self._series(np.arange(first, first + _SECONDS_A_WRITE, _SCRAPE_SECONDS)))

    def _add_deployment(self, workload: int, use: Floats) -> None:
        name, namespace = f"app{workload}", f"team{workload % 12}"
        uses = {"app": use, "proxy": use * 0.1} if workload % 3 == 0 else {"app": use}
        deployment = objects.deployment(name, REPLICAS, "500m", "2Gi")
        deployment["metadata"]["namespace"] = namespace
        spec = deployment["spec"]["template"]["spec"]
        if "proxy" in uses:
            requests = {"cpu": "100m", "memory": "256Mi"}
            spec["containers"].append(
                {"name": "proxy", "image": "proxy", "resources": {"requests": requests}}
            )
        self.items.append(deployment)
        rollouts = sorted(self._random.uniform(0, WEEK_SECONDS - 3600, 1 + workload % 2))
        for lifetime in zip([-np.inf, *rollouts], [*rollouts, np.inf], strict=True):
            revision = self._random_name(10)
            for replica in range(REPLICAS):
                pod, node = f"{name}-{revision}-{self._random_name(5)}", workload * REPLICAS + replica
                node %= self.nodes
                for container, its_use in uses.items():
                    labels = {"namespace": namespace, "pod": pod, "container": container}
                    self._containers.append(_Container(labels, node, lifetime, its_use))
                if lifetime[1] == np.inf:
                    self.items.append(_running_pod(pod, deployment, revision, node))

    def _random_name(self, length: int) -> str:
        return "".join(self._random.choice(_NAME_CHARACTERS, length))

    def _series(self, seconds: Ints) -> Iterator[TimeSeries]:
        """Every series' samples at these times, which count from the start of the week."""
        steps = seconds // STEP_SECONDS
        # Each node is scraped at its own offset.
        times = [1000 * (self._start + seconds + node % _SCRAPE_SECONDS) for node in range(self.nodes)]
        on_nodes = np.zeros((self.nodes, 2, len(seconds))) + np.array([[0.2], [2**30]])
        for container in self._containers:
            began, ended = container.lifetime
            if began > seconds[-1] or ended <= seconds[0]:
                continue
            runs = (seconds >= began) & (seconds < ended)
            use = container.use[:, steps % container.use.shape[1]]
            use = use * self._random.lognormal(0, [[0.08], [0.01]], use.shape)
            use[0] *= np.where(seconds - began < 90, 3, 1)
            on_nodes[container.node] += use * runs
            if runs.any():
                yield from self._of_container(container, times[container.node][runs], use[:, runs])
        for node, use in enumerate(np.minimum(on_nodes, [[CORES], [MEMORY_BYTES]])):
            yield from self._of_node(node, times[node], use)

    def _of_container(self, container: _Container, times: Ints, use: Floats) -> Iterator[TimeSeries]:
        pod, name = container.labels["pod"], container.labels["container"]
        labels = (
            container.labels | _kubelet(container.node) | {"id": f"/kubepods/{pod}/{name}", "image": name}
        )
        memory = use[1] // 4096 * 4096
        yield self._counter("container_cpu_usage_seconds_total", labels, times, use[0])
        yield _gauge("container_memory_working_set_bytes", labels, times, memory)
        yield _gauge("container_memory_rss", labels, times, memory * 7 // 8)
        # Only a container with a CPU limit has these.
        if name == "proxy":
            yield self._counter("container_cpu_cfs_periods_total", labels, times, 10)
            yield self._counter("container_cpu_cfs_throttled_periods_total", labels, times, 0.1)
        labels = container.labels | {"job": "kube-state-metrics"}
        yield _gauge("kube_pod_container_status_restarts_total", labels, times, 0)
        yield _gauge("kube_pod_container_status_ready", labels, times, 1)

    def _of_node(self, node: int, times: Ints, use: Floats) -> Iterator[TimeSeries]:
        yield _gauge("machine_cpu_cores", _kubelet(node), times, CORES)
        yield _gauge("machine_memory_bytes", _kubelet(node), times, MEMORY_BYTES)
        instance = {"instance": f"{_address(node)}:9100"}
        labels, busy = instance | {"job": "node-exporter"}, use[0] / CORES
        shares = {mode: busy * share for mode, share in _BUSY_MODES.items()}
        for mode, share in (shares | {"idle": 1 - busy, "iowait": 0 * busy, "steal": 0 * busy}).items():
            for cpu in range(CORES):
                of_cpu = labels | {"cpu": str(cpu), "mode": mode}
                yield self._counter("node_cpu_seconds_total", of_cpu, times, share, digits=2)
        yield _gauge("instance:node_cpu:rate:sum", instance, times, use[0])
        yield _gauge("node_memory_MemTotal_bytes", labels, times, MEMORY_BYTES)
        yield _gauge("node_memory_MemAvailable_bytes", labels, times, MEMORY_BYTES - use[1].round())
        labels = {"job": "kube-state-metrics", "node": f"node-{node}"}
        yield _gauge("kube_node_info", labels | {"internal_ip": _address(node)}, times, 1)
        for metric in ("kube_node_status_capacity", "kube_node_status_allocatable"):
            yield _gauge(metric, labels | {"resource": "cpu"}, times, CORES)
            yield _gauge(metric, labels | {"resource": "memory"}, times, MEMORY_BYTES)

    def _counter(
        self, metric: str, labels: dict[str, str], times: Ints, rate: Floats | float, digits: int = 6
    ) -> TimeSeries:
        """The counter goes on from where its last samples ended. `rate` is its rise in a second."""
        key = metric, *labels.values()
        totals = self._counters.get(key, 0) + np.broadcast_to(rate, len(times)).cumsum() * _SCRAPE_SECONDS
        self._counters[key] = totals[-1]
        return _gauge(metric, labels, times, totals.round(digits))


def _gauge(metric: str, labels: dict[str, str], times: Ints, values: Floats | float) -> TimeSeries:
    return TimeSeries(labels | {"__name__": metric}, times, np.broadcast_to(values, len(times)))


def _address(node: int) -> str:
    """A loopback address. Nothing connects to it."""
    return f"127.1.{node // 250}.{node % 250 + 1}"


def _kubelet(node: int) -> dict[str, str]:
    target = {"job": "kubelet", "metrics_path": "/metrics/cadvisor"}
    return target | {"node": f"node-{node}", "instance": f"{_address(node)}:10250"}


def _running_pod(name: str, deployment: Json, revision: str, node: int) -> Json:
    app, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"app": app, "pod-template-hash": revision},
            "ownerReferences": [{"kind": "ReplicaSet", "name": f"{app}-{revision}", "controller": True}],
        },
        "spec": deployment["spec"]["template"]["spec"] | {"nodeName": f"node-{node}"},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }

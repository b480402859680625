"""One pool of 8-core nodes on a test's clock, with its controllers, kubelets and metrics-server.

Plimsoll's real scheduler places the pods. `process.py` has `rebalance --watch`; `simulation.py` runs both.
"""

import itertools
from dataclasses import dataclass
from math import inf

import msgspec

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import stamp
from extender.model import api
from extender.model.node import read_node
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.extender_args import ExtenderArgs
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.usage.samples import Readings, Samples
from tests.faults.workloads import Pod, Workload
from tests.world import START

POOL = "general"
NODE_MILLICORES = 8000
SYSTEM_MILLICORES = 100
"""What each node uses outside its pods."""
_POD_BYTES, _SYSTEM_BYTES = 2**26, 2**28


@dataclass(frozen=True)
class Scrape:
    """What really ran on one node when it was sampled."""

    at: float
    use: dict[Pod, float]
    """The millicores of each running pod."""


class Watch:
    """Brings one of Plimsoll's caches up to date with the cluster."""

    def __init__(self, cluster, cache, pods=None):
        """`pods` takes the pods in the cache's place, with their objects."""
        self._cluster, self._cache = cluster, cache
        self._put_pod = pods.put_pod if pods else lambda _, pod: cache.put_pod(pod)
        self._remove_pod = (pods or cache).remove_pod
        self._version, self._nodes, self._pods = None, {}, {}

    def catch_up(self):
        if self._version != self._cluster.version:
            nodes, pods = dict(self._cluster.nodes), {pod.name: pod.shown for pod in self._cluster.pods}
            for name in (name for name in nodes if name not in self._nodes):
                self._cache.put_node(nodes[name])
            for name in (name for name in pods if pods[name] is not self._pods.get(name)):
                self._put_pod(*pods[name])
            for name in (name for name in self._pods if name not in pods):
                self._remove_pod(name)
            for name in (name for name in self._nodes if name not in nodes):
                self._cache.remove_node(name)
            self._version, self._nodes, self._pods = self._cluster.version, nodes, pods
        for kind in ("nodes", "pods"):
            self._cache.sync.mark_up_to_date(kind)


class Cluster:
    """The truth. Whoever changes `time` or a workload calls `reconcile` afterwards."""

    def __init__(self, nodes, policy):
        self.time, self.policy = START, policy
        self.nodes, self.workloads, self.pods = {}, {}, []
        self.version = 0
        """It rises with every change to a node's or a pod's object."""
        self.is_scheduling = True
        self.scrapes, self.samples = {}, Samples()
        """The latest scrape of each node, and what metrics-server serves, which a fault may have changed."""
        self._node_numbers, self._pod_numbers = itertools.count(), itertools.count()
        self._scheduler = Scheduler(ClusterCache(lambda: self.time), policy)
        self._watch = Watch(self, self._scheduler.cache)
        for _ in range(nodes):
            self.add_node()

    def add_node(self):
        name = f"node-{next(self._node_numbers):02}"
        body = objects.node(name, f"{NODE_MILLICORES}m", "32Gi", labels={"plimsoll/pool": POOL})
        body["metadata"]["creationTimestamp"] = stamp(self.time)
        self.nodes[name] = read_node(msgspec.convert(body, api.Node))
        self.version += 1
        return name

    def remove_node(self, name):
        del self.nodes[name]
        self.scrapes.pop(name, None)
        self.version += 1

    def add(self, name, homes, millicores, **settings):
        """Add a workload whose pods have run on these nodes for an hour. `settings` are for its new pods."""
        workload = self.workloads[name] = Workload(name, len(homes), millicores, **settings)
        for home in homes:
            pod = self._create(workload)
            pod.node = home
            pod.created_at = pod.bound_at = pod.started_at = pod.ready_at = self.time - 3600
        self.reconcile()
        return workload

    def delete(self, pod, is_evicted=False):
        """Begin the pod's grace period. Its controller replaces it at once."""
        self._terminate(pod, is_evicted)
        self._create(pod.workload).replaces = pod
        self.reconcile()

    def reconcile(self):
        for workload in self.workloads.values():
            while len(workload.pods) < workload.replicas:
                self._create(workload)
            while len(workload.pods) > workload.replicas:
                # A ReplicaSet deletes the pod that has been Ready for the shortest time, if at all.
                self._terminate(max(reversed(workload.pods), key=lambda pod: (not pod.node, pod.ready_at)))
        staying = [pod for pod in self.pods if pod.gone_at > self.time]
        self.version += len(self.pods) - len(staying) + sum(pod.update(self.time) for pod in staying)
        self.pods = staying
        self._watch.catch_up()
        if self.is_scheduling:
            for pod in self.pending():
                self._schedule(pod)

    def pending(self):
        return [pod for pod in self.pods if not pod.node]

    def pods_on(self, node):
        return [pod for pod in self.pods if pod.node == node]

    def use_on(self, node):
        """The millicores that each of the node's running pods gets. Together they never exceed the node."""
        running = [pod for pod in self.pods_on(node) if pod.started_at <= self.time]
        use, left = {}, NODE_MILLICORES - SYSTEM_MILLICORES
        for are_busy_loops in (False, True):
            pods = [pod for pod in running if pod.workload.is_busy_loop == are_busy_loops]
            wanted = sum(pod.workload.millicores for pod in pods)
            share = min(1, left / wanted) if wanted else 0
            use |= {pod: share * pod.workload.millicores for pod in pods}
            left = max(0, left - wanted)
        return use

    def utilization(self, node):
        return utilization_of(self.use_on(node).values())

    def lasting_utilization(self, node):
        """The same without its terminating pods."""
        return utilization_of(cpu for pod, cpu in self.use_on(node).items() if pod.gone_at == inf)

    def scrape(self, nodes, distort=lambda nodes, pods: None):
        """Sample these nodes anew. `distort` may change the millicores that are served, by name."""
        self.scrapes |= {node: Scrape(self.time, self.use_on(node)) for node in nodes}
        of_nodes = {node: SYSTEM_MILLICORES + sum(self.scrapes[node].use.values()) for node in nodes}
        of_pods = {pod.name: cpu for node in nodes for pod, cpu in self.scrapes[node].use.items()}
        distort(of_nodes, of_pods)
        node_readings, pod_readings = [], []
        for node, scrape in self.scrapes.items():
            cpu = of_nodes.get(node, SYSTEM_MILLICORES + sum(scrape.use.values()))
            node_readings.append((node, (cpu, _SYSTEM_BYTES + _POD_BYTES * len(scrape.use)), scrape.at))
            for pod, cpu in scrape.use.items():
                reading = of_pods.get(pod.name, cpu), _POD_BYTES
                pod_readings.append((f"default/{pod.name}", reading, scrape.at))
        self.samples = Samples(Readings.of(node_readings), Readings.of(pod_readings))
        self._scheduler.cache.record(self.samples)

    def _create(self, workload):
        pod = Pod(f"{workload.name}-{next(self._pod_numbers)}", workload, self.time)
        workload.pods.append(pod)
        self.pods.append(pod)
        return pod

    def _terminate(self, pod, is_evicted=False):
        pod.workload.pods.remove(pod)
        is_running = pod.started_at <= self.time
        pod.gone_at, pod.is_evicted = (
            self.time + (pod.workload.grace_seconds if is_running else 0),
            is_evicted,
        )

    def _schedule(self, pod):
        """Filter as kube-scheduler does, and if Plimsoll does not decide, take the least requested node."""
        requested = {node: sum(other.workload.request for other in self.pods_on(node)) for node in self.nodes}
        taken = {other.node for other in pod.workload.pods} if pod.workload.is_floor else ()
        feasible = [
            node
            for node in self.nodes
            if node not in taken and requested[node] + pod.workload.request <= NODE_MILLICORES
        ]
        if feasible:
            _, passed = self._scheduler.select(ExtenderArgs.about(pod.shown[0], feasible))
            pod.bind(min(passed, key=requested.get), self.time)
            self.version += pod.update(self.time)
            self._watch.catch_up()


class Autoscaler:
    """Adds a node for each pod that has been Pending for a while, and removes nodes that stay empty."""

    ADDS_AFTER, REMOVES_AFTER, MOST_NODES = 90, 600, 16

    def __init__(self, cluster):
        self._cluster, self._empty_since = cluster, {}

    def step(self):
        cluster, now = self._cluster, self._cluster.time
        is_waited_for = any(now - pod.created_at >= self.ADDS_AFTER for pod in cluster.pending())
        if is_waited_for and cluster.is_scheduling and len(cluster.nodes) < self.MOST_NODES:
            cluster.add_node()
        in_use = {pod.node for pod in cluster.pods}
        self._empty_since = {n: self._empty_since.get(n, now) for n in cluster.nodes if n not in in_use}
        for node, since in self._empty_since.items():
            if now - since >= self.REMOVES_AFTER:
                cluster.remove_node(node)


def utilization_of(pods_millicores):
    """The share of a node that is in use when its pods use this much."""
    return (SYSTEM_MILLICORES + sum(pods_millicores)) / NODE_MILLICORES

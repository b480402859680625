"""Replaying a script: controllers create and delete pods, a scheduler places them, and traces load them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from math import ceil

import numpy as np

from benchmarks.traces.data import STEPS_A_DAY
from benchmarks.traces.scenario import Fleet, Script, TracedWorkload, WorkloadEvent, replica_factor
from extender.arrays import Flags, Floats, Ints, sum_by

MAX_PODS = 110
SURGE = 0.25
# Percent of a node's allocatable: used, for the first two, and requested, for the last.
CEILING = 85
VERY_HOT = 90
NEARLY_FULL = 95
# CPU moves from one scrape to the next more than the traces' 5-minute means show, and memory hardly at all.
SCRAPE_NOISE = np.array([[0.08], [0.01]])


@dataclass(eq=False)
class Replica:
    """One pod of a traced workload."""

    workload: TracedWorkload
    revision: int
    serial: int
    """Counts the pods that its Deployment has created."""
    factor: list[float]
    """The ratio of its CPU and memory use to the typical replica's."""
    node: int = -1
    """An index into the fleet, or -1 while the pod is Pending."""

    @cached_property
    def name(self) -> str:
        return f"app{self.workload.number}-r{self.revision}-{self.serial}"


@dataclass
class SimulatedDeployment:
    """A workload's current revision and pods."""

    workload: TracedWorkload
    revision: int = 0
    pods_created: int = 0
    pods: list[Replica] = field(default_factory=list)


class SchedulerModel:
    """A scheduler in the replay, which calls these methods to tell it what a real one could see.

    A node is an index into the fleet. Amounts are millicores and bytes, with one row for each resource.
    """

    floor = 0
    """The number of floor pods that it wants."""
    newest_floor_pod: int | None = None
    """The node whose floor pod it has just evicted, and which therefore has the newest one."""

    def take_over(self, fleet: Fleet, nodes: Ints) -> None:
        """Start scheduling. Called first, with the nodes of the fleet that exist so far."""
        self.fleet = fleet

    def node_added(self, node: int) -> None:
        """Note that the autoscaler added a node."""

    def node_removed(self, node: int) -> None:
        """Note that the autoscaler removed a node."""

    def marked(self, nodes: set[int]) -> None:
        """Note the full set of nodes that now have Cluster Autoscaler's PreferNoSchedule taint."""

    def place_floor_pod(self, feasible: list[int]) -> int:
        raise NotImplementedError

    def floor_pod_deleted(self, node: int) -> None:
        raise NotImplementedError

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        """Choose one of the feasible nodes, or None to leave the pod Pending.

        `requested` has shape (resources, nodes). `siblings` counts each node's pods of the same ReplicaSet.
        """
        raise NotImplementedError

    def tick(self, step: int) -> None:
        """Move the clock to this step."""

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        """Note a sample of usage, with shapes (resources, pods) and (resources, nodes)."""

    def act(self, step: int, evict: Callable[[Replica], None]) -> None:
        """Evict pods, if it wants to, after each sample. `evict` returns once the pod has been replaced."""

    def terminating(self, pod: Replica) -> None:
        """Note that a pod was evicted and has not stopped yet."""

    def bound(self, pod: Replica) -> None:
        """Note that a pod was bound to its node."""

    def deleted(self, pod: Replica) -> None:
        """Note that a bound pod is gone."""


@dataclass(frozen=True)
class Figures:
    """The results of one replay, as means over its measured steps."""

    hot_node_time: float
    """Percent of nodes whose use of CPU or of memory is over the ceiling."""
    cpu_sd: float
    """The standard deviation of CPU use between nodes, in percentage points."""
    memory_sd: float
    """The standard deviation of memory use between nodes, in percentage points."""
    hottest_cpu: float
    """The busiest node's CPU use, in percent."""
    missing_a_zone: float
    """Percent of replicated workloads that are in fewer zones than they could be."""
    pending: float
    """Pending pods, as a percentage of bound pods."""
    nearly_full_node_time: float
    """Percent of nodes with more than `NEARLY_FULL` percent of a resource requested."""
    nodes: float
    very_hot_pod_time: float
    """Percent of pods on nodes whose CPU use is over `VERY_HOT` percent."""
    out_of_memory_node_time: float
    """Percent of nodes whose pods and host want more memory than the node has."""
    evictions_a_day: float


class TraceReplay:
    """Runs a script step by step on a cluster of fixed size, and measures it."""

    def __init__(self, script: Script, model: SchedulerModel) -> None:
        self._script = script
        self._fleet, self._model = script.fleet, model
        self._exists = self._first_nodes()
        self._evictions = 0
        model.take_over(self._fleet, np.flatnonzero(self._exists))
        self._random = np.random.default_rng(script.seed)
        self._use = np.array([workload.use for workload in script.workloads]).transpose(2, 1, 0)
        self._requested = np.zeros_like(self._fleet.allocatable)
        self._pod_count = np.zeros(len(self._exists))
        self._new_requests: Mapping[int, Floats] = {}
        self._pending: dict[Replica, SimulatedDeployment] = {}
        self._deployments = [SimulatedDeployment(workload) for workload in script.workloads[: script.running]]
        for deployment in self._deployments:
            self._scale(deployment, deployment.workload.replicas)
        self._index_bound_pods()

    def run(self, successor: SchedulerModel) -> Figures:
        """Play a day under the first scheduler, then measure `successor`, which has not seen that day."""
        self.play(range(STEPS_A_DAY))
        self.hand_over(successor)
        return self.play(range(STEPS_A_DAY, len(self._script.events)))

    def hand_over(self, successor: SchedulerModel) -> None:
        """Change schedulers. The new one is told of the nodes and bound pods."""
        self._model = successor
        successor.take_over(self._fleet, np.flatnonzero(self._exists))
        for pod in self._bound:
            successor.bound(pod)

    def resize(self, requests: Mapping[int, Floats]) -> None:
        """At the next step, roll out new requests, which are keyed by workload number."""
        self._new_requests = requests

    def play(self, steps: range) -> Figures:
        measured, self._evictions = [], 0
        for step in steps:
            events = self._script.events[step]
            pod_use = self._use[step].take(self._workload_of_pod, 1) * self._factors
            node_use = sum_by(self._node_of_pod, pod_use, len(self._exists)) + self._script.outside_pods[step]
            self._record(pod_use, node_use)
            measured.append(self._measure(node_use))
            self._model.tick(step)
            self._model.sampled(self._bound, pod_use, self._sample_of_nodes(step, node_use))
            evictions = self._evictions
            self._model.act(step, self._evict)
            if self._evictions > evictions:
                self._index_bound_pods()
            if events or self._pending or self._new_requests:
                self._apply_events(events)
            self._autoscale(step)
        evictions_a_day = self._evictions * STEPS_A_DAY / len(measured)
        values = [*np.mean(measured, axis=0).tolist(), evictions_a_day]
        return Figures(*values)

    def _first_nodes(self) -> Flags:
        return np.ones(len(self._fleet.names), bool)

    def _record(self, pod_use: Floats, node_use: Floats) -> None:
        """A hook that is given the true use at each step."""

    def _autoscale(self, step: int) -> None:
        """A hook that may add or remove nodes at the end of each step."""

    def _count_nodes(self) -> float:
        return float(self._exists.sum())

    def _measure(self, node_use: Floats) -> tuple[float, ...]:
        """One step's values for the fields of `Figures`, in order, without the evictions."""
        allocatable = self._fleet.allocatable[:, self._exists]
        cpu, memory = 100 * node_use[:, self._exists] / allocatable
        is_hot = np.maximum(cpu, memory) > CEILING
        is_nearly_full = (100 * self._requested[:, self._exists] / allocatable > NEARLY_FULL).any(axis=0)
        pods_on_very_hot_nodes = self._pod_count[self._exists][cpu > VERY_HOT].sum()
        return (
            100 * is_hot.mean(),
            cpu.std(),
            memory.std(),
            cpu.max(),
            self._missing_a_zone,
            100 * len(self._pending) / len(self._bound),
            100 * is_nearly_full.mean(),
            self._count_nodes(),
            100 * pods_on_very_hot_nodes / len(self._bound),
            100 * (memory > 100).mean(),
        )

    def _sample_of_nodes(self, step: int, node_use: Floats) -> Floats:
        """A node is scraped at another moment than its pods, so its sample is not quite the sum of theirs."""
        earlier_pods = self._use[max(step - 1, 0)].take(self._workload_of_pod, 1) * self._factors
        earlier = sum_by(self._node_of_pod, earlier_pods, len(self._exists)) + self._script.outside_pods[step]
        lagged = node_use + self._random.random(len(self._exists)) * (earlier - node_use)
        sample: Floats = lagged * self._random.normal(1, SCRAPE_NOISE, node_use.shape)
        return sample

    def _apply_events(self, events: list[WorkloadEvent]) -> None:
        for pod, deployment in list(self._pending.items()):
            self._schedule(pod, deployment)
        for deployment in self._deployments:
            requests = self._new_requests.get(deployment.workload.number)
            if requests is not None:
                deployment.workload = replace(deployment.workload, requests=requests)
                self._roll(deployment)
        self._new_requests = {}
        for event in events:
            deployment = self._deployments[event.position]
            if event.change == "replace":
                self._scale(deployment, 0)
                deployment = self._deployments[event.position] = SimulatedDeployment(event.workload)
            if event.change == "rollout":
                self._roll(deployment)
            else:
                self._scale(deployment, event.replicas)
        self._index_bound_pods()

    def _evict(self, pod: Replica) -> None:
        """The replacement is a new replica, and is placed while the old one is still terminating."""
        deployment = next(
            owner for owner in self._deployments if owner.workload.number == pod.workload.number
        )
        self._evictions += 1
        self._model.terminating(pod)
        self._create(deployment)
        self._delete(deployment, [pod], 1)

    def _scale(self, deployment: SimulatedDeployment, replicas: int) -> None:
        for _ in range(replicas - len(deployment.pods)):
            self._create(deployment)
        self._delete(deployment, deployment.pods, len(deployment.pods) - replicas)

    def _roll(self, deployment: SimulatedDeployment) -> None:
        deployment.revision += 1
        surge = ceil(SURGE * len(deployment.pods))
        while old := [pod for pod in deployment.pods if pod.revision < deployment.revision]:
            for _ in old[:surge]:
                self._create(deployment)
            self._delete(deployment, old, surge)

    def _create(self, deployment: SimulatedDeployment) -> None:
        deployment.pods_created += 1
        factor = replica_factor(self._script.seed, deployment.workload.number, deployment.pods_created)
        pod = Replica(deployment.workload, deployment.revision, deployment.pods_created, factor)
        deployment.pods.append(pod)
        self._pending[pod] = deployment
        self._schedule(pod, deployment)

    def _schedule(self, pod: Replica, deployment: SimulatedDeployment) -> None:
        feasible = self._feasible(pod)
        sibling_nodes = [
            other.node for other in deployment.pods if other.revision == pod.revision and other.node >= 0
        ]
        siblings = np.bincount(np.array(sibling_nodes, int), minlength=len(self._exists))
        node = self._model.choose(pod, feasible, self._requested, siblings) if len(feasible) else None
        if node is not None:
            del self._pending[pod]
            pod.node = node
            self._count(pod, +1)
            self._model.bound(pod)

    def _feasible(self, pod: Replica) -> Ints:
        fits = (self._requested + pod.workload.requests[:, None] <= self._fleet.allocatable).all(axis=0)
        return np.flatnonzero(fits & self._exists & (self._pod_count < MAX_PODS))

    def _delete(self, deployment: SimulatedDeployment, among: list[Replica], count: int) -> None:
        """As the ReplicaSet controller does: pending pods first, then the most crowded, then the youngest."""
        if count <= 0:
            return
        pods_by_node = Counter([pod.node for pod in deployment.pods])
        for pod in sorted(among, key=lambda p: (p.node >= 0, -pods_by_node[p.node], -p.serial))[:count]:
            deployment.pods.remove(pod)
            if self._pending.pop(pod, None) is None:
                self._count(pod, -1)
                self._model.deleted(pod)

    def _count(self, pod: Replica, sign: int) -> None:
        self._requested[:, pod.node] += sign * pod.workload.requests
        self._pod_count[pod.node] += sign

    def _index_bound_pods(self) -> None:
        """Rebuild the list of bound pods, and the arrays that are indexed like it."""
        self._bound = [pod for deployment in self._deployments for pod in deployment.pods if pod.node >= 0]
        self._node_of_pod = np.array([pod.node for pod in self._bound])
        self._workload_of_pod = np.array([pod.workload.number for pod in self._bound])
        factors = np.fromiter(chain.from_iterable([pod.factor for pod in self._bound]), float)
        self._factors = factors.reshape(len(self._bound), -1).T
        cells = 3 * self._workload_of_pod + self._fleet.zones[self._node_of_pod]
        in_zone = np.bincount(cells, minlength=3 * len(self._script.workloads)).reshape(-1, 3)
        replicated = in_zone[in_zone.sum(axis=1) > 1]
        missing = (replicated > 0).sum(axis=1) < np.minimum(3, replicated.sum(axis=1))
        self._missing_a_zone = 100 * missing.mean()

"""Playing a script: controllers make and delete pods, a scheduler places them, and the traces load them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from benchmarks.traces.data import STEPS_A_DAY
from benchmarks.traces.scenario import Event, Fleet, Script, TracedWorkload, replica_factor
from extender.arrays import Flags, Floats, Ints, sum_by

MAX_PODS = 110
SURGE = 0.25
CEILING, VERY_HOT = 85, 90
BRIMFUL = 95
# CPU moves from one scrape to the next more than the traces' 5-minute means show, and memory hardly at all.
SCRAPE_NOISE = np.array([[0.08], [0.01]])


@dataclass(eq=False)
class Replica:
    workload: TracedWorkload
    revision: int
    serial: int
    factor: Floats
    node: int = -1

    @property
    def name(self) -> str:
        return f"app{self.workload.number}-r{self.revision}-{self.serial}"


@dataclass
class Deployment:
    workload: TracedWorkload
    revision: int = 0
    made: int = 0
    pods: list[Replica] = field(default_factory=list)


class Model:
    """A scheduler. It is told what a real one could see."""

    floor = 0
    """It wants this many floor pods."""
    newest_floor_pod: int | None = None
    """It has just evicted this node's."""

    def take_over(self, fleet: Fleet, nodes: Ints) -> None:
        """This comes before anything else. Of the fleet, only these nodes exist so far."""
        self.fleet = fleet

    def node_added(self, node: int) -> None:
        pass

    def node_removed(self, node: int) -> None:
        pass

    def marked(self, nodes: set[int]) -> None:
        """These are all the nodes that now have Cluster Autoscaler's soft taint."""

    def place_floor_pod(self, feasible: list[int]) -> int:
        raise NotImplementedError

    def floor_pod_deleted(self, node: int) -> None:
        raise NotImplementedError

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        """`requested` has each node's requests, and `siblings` its pods of the same ReplicaSet."""
        raise NotImplementedError

    def tick(self, step: int) -> None:
        pass

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        pass

    def act(self, step: int, evict: Callable[[Replica], None]) -> None:
        """This is called after each sample. `evict` returns once the pod has been replaced."""

    def terminating(self, pod: Replica) -> None:
        pass

    def bound(self, pod: Replica) -> None:
        pass

    def deleted(self, pod: Replica) -> None:
        pass


@dataclass(frozen=True)
class Figures:
    """Means over the measured steps, in points or percent."""

    hot_node_time: float
    """A node is hot while its use of CPU or of memory is over the ceiling."""
    cpu_sd: float
    memory_sd: float
    hottest_cpu: float
    missing_a_zone: float
    pending: float
    brimful_node_time: float
    nodes: float
    very_hot_pod_time: float
    evictions_a_day: float


class TraceReplay:
    def __init__(self, script: Script, model: Model) -> None:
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
        self._pending: dict[Replica, Deployment] = {}
        self._deployments = [Deployment(workload) for workload in script.workloads[: script.running]]
        for deployment in self._deployments:
            self._scale(deployment, deployment.workload.replicas)
        self._take_stock()

    def run(self, successor: Model) -> Figures:
        """A day under the first model. Then `successor`, knowing nothing of that day, is measured."""
        self.play(range(STEPS_A_DAY))
        self.hand_over(successor)
        return self.play(range(STEPS_A_DAY, len(self._script.events)))

    def hand_over(self, successor: Model) -> None:
        self._model, self._evictions = successor, 0
        successor.take_over(self._fleet, np.flatnonzero(self._exists))
        for pod in self._bound:
            successor.bound(pod)

    def resize(self, requests: Mapping[int, Floats]) -> None:
        """At the next step, give the workloads of these numbers new requests, and roll them."""
        self._new_requests = requests

    def play(self, steps: range) -> Figures:
        measured = []
        for step in steps:
            events = self._script.events[step]
            pod_use = self._use[step][:, self._workloads] * self._factors
            node_use = sum_by(self._homes, pod_use, len(self._exists)) + self._script.outside_pods[step]
            self._watch(pod_use, node_use)
            measured.append(self._measure(node_use))
            self._model.tick(step)
            self._model.sampled(self._bound, pod_use, self._sample_of_nodes(step, node_use))
            evictions = self._evictions
            self._model.act(step, self._evict)
            if self._evictions > evictions:
                self._take_stock()
            if events or self._pending or self._new_requests:
                self._change(events)
            self._autoscale(step)
        a_day = self._evictions * STEPS_A_DAY / len(measured)
        return Figures(*[*np.mean(measured, axis=0).tolist(), a_day])

    def _first_nodes(self) -> Flags:
        return np.ones(len(self._fleet.names), bool)

    def _watch(self, pod_use: Floats, node_use: Floats) -> None:
        """This is called with the true use at each step."""

    def _autoscale(self, step: int) -> None:
        """Nothing scales a cluster of fixed size."""

    def _count_nodes(self) -> float:
        return float(self._exists.sum())

    def _measure(self, node_use: Floats) -> tuple[float, ...]:
        """Give the figures of this step, in their order."""
        allocatable = self._fleet.allocatable[:, self._exists]
        cpu, memory = 100 * node_use[:, self._exists] / allocatable
        is_brimful = (100 * self._requested[:, self._exists] / allocatable > BRIMFUL).any(axis=0)
        on_very_hot = self._pod_count[self._exists][cpu > VERY_HOT].sum()
        return (
            100 * (np.maximum(cpu, memory) > CEILING).mean(),
            *(cpu.std(), memory.std(), cpu.max(), self._missing_a_zone),
            *(100 * len(self._pending) / len(self._bound), 100 * is_brimful.mean(), self._count_nodes()),
            100 * on_very_hot / len(self._bound),
        )

    def _sample_of_nodes(self, step: int, node_use: Floats) -> Floats:
        """A node is scraped at another moment than its pods, so its sample is not quite the sum of theirs."""
        earlier_pods = self._use[max(step - 1, 0)][:, self._workloads] * self._factors
        earlier = sum_by(self._homes, earlier_pods, len(self._exists)) + self._script.outside_pods[step]
        lagged = node_use + self._random.random(len(self._exists)) * (earlier - node_use)
        sample: Floats = lagged * self._random.normal(1, SCRAPE_NOISE, node_use.shape)
        return sample

    def _change(self, events: list[Event]) -> None:
        for pod, deployment in list(self._pending.items()):
            self._schedule(pod, deployment)
        for deployment in self._deployments if self._new_requests else ():
            if (requests := self._new_requests.get(deployment.workload.number)) is not None:
                deployment.workload = replace(deployment.workload, requests=requests)
                self._roll(deployment)
        self._new_requests = {}
        for event in events:
            deployment = self._deployments[event.position]
            if event.change == "replace":
                self._scale(deployment, 0)
                deployment = self._deployments[event.position] = Deployment(event.workload)
            if event.change == "rollout":
                self._roll(deployment)
            else:
                self._scale(deployment, event.replicas)
        self._take_stock()

    def _evict(self, pod: Replica) -> None:
        """The replacement is a new replica, and is placed while the old one is still terminating."""
        deployment = next(each for each in self._deployments if pod in each.pods)
        self._evictions += 1
        self._model.terminating(pod)
        self._create(deployment)
        self._delete(deployment, [pod], 1)

    def _scale(self, deployment: Deployment, replicas: int) -> None:
        for _ in range(replicas - len(deployment.pods)):
            self._create(deployment)
        self._delete(deployment, deployment.pods, len(deployment.pods) - replicas)

    def _roll(self, deployment: Deployment) -> None:
        deployment.revision += 1
        surge = ceil(SURGE * len(deployment.pods))
        while old := [pod for pod in deployment.pods if pod.revision < deployment.revision]:
            for _ in old[:surge]:
                self._create(deployment)
            self._delete(deployment, old, surge)

    def _create(self, deployment: Deployment) -> None:
        deployment.made += 1
        factor = replica_factor(self._script.seed, deployment.workload.number, deployment.made)
        pod = Replica(deployment.workload, deployment.revision, deployment.made, factor)
        deployment.pods.append(pod)
        self._pending[pod] = deployment
        self._schedule(pod, deployment)

    def _schedule(self, pod: Replica, deployment: Deployment) -> None:
        feasible = self._feasible(pod)
        homes = [
            other.node for other in deployment.pods if other.revision == pod.revision and other.node >= 0
        ]
        siblings = np.bincount(np.array(homes, int), minlength=len(self._exists))
        node = self._model.choose(pod, feasible, self._requested, siblings) if len(feasible) else None
        if node is not None:
            del self._pending[pod]
            pod.node = node
            self._count(pod, +1)
            self._model.bound(pod)

    def _feasible(self, pod: Replica) -> Ints:
        fits = (self._requested + pod.workload.requests[:, None] <= self._fleet.allocatable).all(axis=0)
        return np.flatnonzero(fits & self._exists & (self._pod_count < MAX_PODS))

    def _delete(self, deployment: Deployment, among: list[Replica], count: int) -> None:
        """As the ReplicaSet controller does: pending pods first, then the most crowded, then the youngest."""
        crowd = Counter(pod.node for pod in deployment.pods)
        for pod in sorted(among, key=lambda p: (p.node >= 0, -crowd[p.node], -p.serial))[: max(0, count)]:
            deployment.pods.remove(pod)
            if self._pending.pop(pod, None) is None:
                self._count(pod, -1)
                self._model.deleted(pod)

    def _count(self, pod: Replica, sign: int) -> None:
        self._requested[:, pod.node] += sign * pod.workload.requests
        self._pod_count[pod.node] += sign

    def _take_stock(self) -> None:
        self._bound = [pod for deployment in self._deployments for pod in deployment.pods if pod.node >= 0]
        self._homes = np.array([pod.node for pod in self._bound])
        self._workloads = np.array([pod.workload.number for pod in self._bound])
        self._factors = np.array([pod.factor for pod in self._bound]).T
        in_zone = np.zeros((len(self._script.workloads), 3), int)
        np.add.at(in_zone, (self._workloads, self._fleet.zones[self._homes]), 1)
        replicated = in_zone[in_zone.sum(axis=1) > 1]
        missing = (replicated > 0).sum(axis=1) < np.minimum(3, replicated.sum(axis=1))
        self._missing_a_zone = 100 * missing.mean()

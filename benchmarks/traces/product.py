"""Plimsoll's own cache and decision code, on the simulation's clock."""

import dataclasses

import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.scenario import BlockerKind, Fleet
from benchmarks.traces.simulation import Replica, SchedulerModel
from extender.arrays import Floats, Ints
from extender.model import api
from extender.model.constraints.selectors import Match
from extender.model.disruption.budgets import Budget
from extender.model.disruption.eviction import DO_NOT_DISRUPT, SAFE_TO_EVICT
from extender.model.node import Node, read_node
from extender.model.pod import Pod, read_pod
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.extender_args import ExtenderArgs
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from extender.snapshot.snapshot import Snapshot

_ANNOTATIONS: dict[BlockerKind | None, dict[str, str]] = {
    BlockerKind.NOT_SAFE_TO_EVICT: {SAFE_TO_EVICT: "false"},
    BlockerKind.DO_NOT_DISRUPT: {DO_NOT_DISRUPT: "true"},
}


class PlimsollScheduler(SchedulerModel):
    """Places the replay's pods with the same `Scheduler` and `ClusterCache` that the server uses."""

    def __init__(
        self, sees_usage: bool = True, policy: Policy | None = None, settings: UsageSettings | None = None
    ) -> None:
        self._sees_usage = sees_usage
        self._now = 0.0
        self._cache = ClusterCache(lambda: self._now, settings)
        self._scheduler = Scheduler(self._cache, policy or Policy())
        self._pods: dict[Replica, tuple[api.Pod, Pod]] = {}
        self._samples = Samples()
        self._nodes: dict[int, tuple[api.Node, Node]] = {}
        self._caches = [self._cache]
        """Every cache that must be told of nodes and disruption budgets."""
        self._cache.sync.freeze()

    def take_over(self, fleet: Fleet, nodes: Ints) -> None:
        super().take_over(fleet, nodes)
        for node in nodes.tolist():
            self.node_added(node)

    def node_added(self, node: int) -> None:
        source = msgspec.convert(self.fleet.nodes[node], api.Node)
        self._put_node(node, source, read_node(source))

    def marked(self, nodes: set[int]) -> None:
        for node, (source, record) in self._nodes.items():
            if record.is_marked != (node in nodes):
                self._put_node(node, source, replace(record, is_marked=node in nodes))

    def _put_node(self, node: int, source: api.Node, record: Node) -> None:
        self._nodes[node] = source, record
        for cache in self._caches:
            cache.put_node(record)

    def node_removed(self, node: int) -> None:
        name = self._nodes.pop(node)[1].name
        for cache in self._caches:
            cache.remove_node(name)

    def tick(self, step: int) -> None:
        self._now = float(step * STEP_SECONDS)

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        if self._sees_usage:
            # Pods may want more than their node has, but no real sample shows more.
            node_use = np.minimum(node_use, self.fleet.allocatable)
            nodes = Readings(self.fleet.names, node_use, np.full(len(self.fleet.names), self._now))
            keys = [self._pods[pod][1].key for pod in pods]
            self._samples = Samples(nodes, Readings(keys, pod_use, np.full(len(pods), self._now)))
            self._cache.record(self._samples)

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        _, (winner,) = self._scheduler.select(
            ExtenderArgs.about(_api_pod(pod), [self.fleet.names[node] for node in feasible.tolist()])
        )
        return self.fleet.names.index(winner)

    def bound(self, pod: Replica) -> None:
        source = _api_pod(pod)
        record = replace(
            read_pod(source),
            node=self.fleet.names[pod.node],
            created_at=self._now,
            started_at=self._now,
            ready=True,
        )
        self._pods[pod] = source, record
        self._cache.put_pod(record)
        if pod.workload.blocker is BlockerKind.STRICT_BUDGET:
            app = f"app{pod.workload.number}"
            for cache in self._caches:
                cache.put_budget(Budget("default", app, (Match("app", frozenset([app])),), blocks_from=0))

    def terminating(self, pod: Replica) -> None:
        self._cache.put_pod(replace(self._pods[pod][1], terminating=True, is_evicted=True))

    def deleted(self, pod: Replica) -> None:
        del self._pods[pod]
        self._cache.remove_pod(pod.name)

    def snapshot(self) -> Snapshot:
        """What a command would find now, with metrics-server and a window of one step."""
        return dataclasses.replace(
            Snapshot.of(self._nodes.values(), self._pods.values(), self._now), samples=self._samples
        )


def _api_pod(pod: Replica) -> api.Pod:
    cpu, memory = pod.workload.requests
    owner = api.OwnerReference("ReplicaSet", f"app{pod.workload.number}-r{pod.revision}", controller=True)
    labels, blocker = {"pod-template-hash": f"r{pod.revision}"}, pod.workload.blocker
    if blocker is BlockerKind.STRICT_BUDGET:
        labels["app"] = f"app{pod.workload.number}"
    volumes = [api.Volume("tmp", api.EmptyDir())] if blocker is BlockerKind.EMPTY_DIR else None
    resources = api.Resources({CPU: f"{cpu:.0f}m", MEMORY: f"{memory:.0f}"})
    return api.Pod(
        api.Metadata(
            name=pod.name,
            uid=pod.name,
            labels=labels,
            annotations=_ANNOTATIONS.get(blocker),
            owner_references=[owner],
        ),
        api.PodSpec(containers=[api.Container(resources=resources)], volumes=volumes),
    )

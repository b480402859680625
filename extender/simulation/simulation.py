"""A cluster cache to try changes on, with a stand-in for kube-scheduler's filters."""

import dataclasses
from collections.abc import Iterable
from operator import gt

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats
from extender.model.pod import Pod
from extender.model.quantity import CPU, MEMORY
from extender.results import Result
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.pinning.core_allocator import CoreAllocator
from extender.scheduler.pod_info import ParsedPod, PodInfo
from extender.scheduler.scoring.policy import Policy, own_strategy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.scheduler.usage.spread import Spread
from extender.simulation.filters import Filters
from extender.snapshot.snapshot import Snapshot

_NO_NODE = "(nowhere)"


class Level(Result):
    """How evenly CPU and memory are spread over some nodes."""

    cpu: Spread
    memory: Spread


class Simulation:
    """A cluster whose pods can be placed, moved and removed.

    Arrays have a row for each measured resource, and a column for each node in order of name.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        basis: UsageSettings | ClusterCache,
        samples_nodes: bool = False,
        parsed: Iterable[ParsedPod] = (),
    ) -> None:
        """`basis` is the settings for a new cache, or a cache that already holds the snapshot.

        With `samples_nodes`, only some nodes of a large cluster are scored for a pod, as in kube-scheduler.
        `parsed` has the pod objects that another simulation of this cluster has parsed already.
        """
        self.policy = policy
        self._samples_nodes, self._next_start = samples_nodes, 0
        self.cache = basis if isinstance(basis, ClusterCache) else snapshot.to_cache(basis)
        self.cores = CoreAllocator(self.cache, policy.max_shared_cores)
        self.start = self.cache.node_loads()
        """The nodes' loads before any simulated change."""
        self.pools = self.cache.pool_loads(policy)
        """The pools before any simulated change."""
        self.column_of = {name: column for column, name in enumerate(self.start.names)}
        templates = {id(template.source): template for template in parsed}
        for source in snapshot.pod_objects:
            if id(source) not in templates:
                templates[id(source)] = ParsedPod(source, snapshot.objects, True)
        self.running = [
            PodInfo(pod, templates[id(source)])
            for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=True)
            if pod.node in self.column_of and not pod.finished
        ]
        """The snapshot's bound, unfinished pods. Simulated changes do not update the list."""
        self._node_order = np.random.default_rng(0).permutation(len(self.start.names))
        self.filters = Filters(self.cache, snapshot.nodes, snapshot.objects.storage)
        for info in self.running:
            self.filters.placed_constraints.put(info.pod.uid, self.column_of[info.pod.node], info.constraints)

    def put(self, pod: Pod, like: PodInfo) -> None:
        """Put the pod on the node that it names, with the constraints of `like`.

        If there is no such node, the pod is kept only for its samples.
        """
        self.cache.put_pod(pod)
        if pod.node in self.column_of:
            self.filters.placed_constraints.put(pod.uid, self.column_of[pod.node], like.constraints)
        else:
            self.filters.placed_constraints.remove(pod.uid)

    def remove(self, uid: str) -> None:
        self.cache.remove_pod(uid)
        self.filters.placed_constraints.remove(uid)

    def move(self, info: PodInfo, node: str) -> None:
        """Move the pod, and clear its creation time so that it is no evidence of a new pod becoming Ready."""
        self.put(replace(info.pod, node=node, created_at=0), info)

    def stop(self, info: PodInfo) -> None:
        """Take the pod off its node. It keeps its samples, in case it is put back."""
        self.put(replace(info.pod, node=_NO_NODE, terminating=True), info)

    def would_break_a_constraint(self, info: PodInfo, destination: str) -> bool:
        """Whether moving the pod would break other pods' affinity or topology spread.

        kube-scheduler does not check that: it looks only at the node where a pod arrives.
        """
        before = self.filters.breaches(info.pod.labels)
        if not before:
            return False
        self.move(info, destination)
        after = self.filters.breaches(info.pod.labels)
        self.put(info.pod, info)
        return any(map(gt, after, before))

    def sample_nodes(self, feasible: Flags) -> Flags:
        """The feasible nodes that kube-scheduler would score.

        It goes round the nodes until it has found enough, and starts there for the next pod.
        """
        count = len(feasible)
        # kube-scheduler's default percentageOfNodesToScore.
        enough = max(100, count * max(5, 50 - count // 125) // 100)
        if count <= enough or not self._samples_nodes:
            return feasible
        (positions,) = feasible[self._node_order].nonzero()
        if len(positions) <= enough:
            return feasible
        first = positions.searchsorted(self._next_start)
        taken = positions.take(np.arange(first, first + enough), mode="wrap")
        self._next_start = taken[-1] + 1
        sample = np.zeros(count, bool)
        sample[self._node_order[taken]] = True
        return sample

    def typical_use(self) -> Floats:
        return self.cache.node_loads().typical_use

    def in_points(self, amounts: Floats) -> Floats:
        """Convert amounts with shape (resources, nodes) to percent of each node's allocatable."""
        return 100 * amounts / np.where(self.start.usable > 0, self.start.usable, np.inf)

    def strategy_of(self, info: PodInfo) -> Strategy:
        """The strategy of a running pod: its own, or that of its node's pool."""
        return own_strategy(info.preferences) or self.pools.strategy_of(self.column_of[info.pod.node])

    def spare_nodes(self, more_ceiling: float = 0) -> Flags:
        """The nodes that are spare now, in pools that shrink or pack.

        `more_ceiling` is added to the ceiling.
        """
        frees_nodes = self.pools.pools.frees_nodes[self.pools.pool]
        if not frees_nodes.any():
            return frees_nodes
        policy = dataclasses.replace(self.policy, ceiling=self.policy.ceiling + more_ceiling)
        spare: Flags = frees_nodes & self.cache.spare_nodes(policy).flags[self.filters.all_nodes.columns]
        return spare

    def hot_nodes(self) -> Flags:
        return self.start.is_over_ceiling(self.policy, self.cache.confirmed_use())

    def level(self, among: Flags | slice = slice(None)) -> Level:
        return level_of(self.pools, self.cache.node_loads(self.policy.resources).typical_use, among)


def level_of(pools: PoolLoads, use: Floats, among: Flags | slice) -> Level:
    spread = pools.spread(among, use)
    return Level(*(spread.get(resource, Spread(0, 0)).rounded() for resource in (CPU, MEMORY)))

"""A cache to try things on, with a stand-in for kube-scheduler's filters."""

import dataclasses
from operator import gt

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats
from extender.model.pod import Pod
from extender.model.quantity import CPU, MEMORY
from extender.results import Result
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.pinning.core_book import CoreBook
from extender.scheduler.pod_info import PodInfo, Template
from extender.scheduler.scoring.policy import Policy, Strategy, own_strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.scheduler.usage.spread import Spread
from extender.simulation.filters import Filters
from extender.snapshot.snapshot import Snapshot

_NOWHERE = "(nowhere)"


class Level(Result):
    cpu: Spread
    memory: Spread


class Simulation:
    """Its tables have a row for each measured resource, and a column for each node in order of name."""

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        basis: UsageSettings | ClusterCache,
        samples_nodes: bool = False,
    ) -> None:
        """`basis` is the settings for a new cache, or a cache that has the snapshot in it already.

        With `samples_nodes`, a pod in a large cluster is offered only some nodes, as by kube-scheduler.
        """
        self.policy = policy
        self._samples_nodes, self._next_to_try = samples_nodes, 0
        self.cache = basis if isinstance(basis, ClusterCache) else snapshot.to_cache(basis)
        self.cores = CoreBook(self.cache, policy.max_shared_cores)
        self.start = self.cache.node_loads()
        self.pools = self.cache.pool_loads(policy)
        """These are as they were at the start."""
        self.column_of = {name: column for column, name in enumerate(self.start.names)}
        sources = {id(source): source for source in snapshot.pod_objects}
        templates = {key: Template(source, snapshot.catalog, True) for key, source in sources.items()}
        self.running = [
            PodInfo(pod, templates[id(source)])
            for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=True)
            if pod.node in self.column_of and not pod.finished
        ]
        self._order_tried = np.random.default_rng(0).permutation(len(self.start.names))
        self.filters = Filters(self.cache, snapshot.nodes, snapshot.catalog.storage)
        for each in self.running:
            self.filters.residents.put(each.pod.uid, self.column_of[each.pod.node], each.constraints)

    def put(self, pod: Pod, like: PodInfo) -> None:
        """Book the pod on the node that it names. If that is no node, it is kept only for its samples."""
        self.cache.put_pod(pod)
        if pod.node in self.column_of:
            self.filters.residents.put(pod.uid, self.column_of[pod.node], like.constraints)
        else:
            self.filters.residents.remove(pod.uid)

    def remove(self, uid: str) -> None:
        self.cache.remove_pod(uid)
        self.filters.residents.remove(uid)

    def move(self, each: PodInfo, node: str) -> None:
        """With no date of its own, the pod cannot pass for proof that new pods become Ready there."""
        self.put(replace(each.pod, node=node, created_at=0), each)

    def stop(self, each: PodInfo) -> None:
        """Take the pod off its node. It keeps its samples, in case it is put back."""
        self.put(replace(each.pod, node=_NOWHERE, terminating=True), each)

    def would_break_a_constraint(self, each: PodInfo, destination: str) -> bool:
        """kube-scheduler checks only where a pod arrives. Its leaving can break affinity or spreading too."""
        before = self.filters.breaches(each.pod.labels)
        if not before:
            return False
        self.move(each, destination)
        after = self.filters.breaches(each.pod.labels)
        self.put(each.pod, each)
        return any(map(gt, after, before))

    def offered(self, feasible: Flags) -> Flags:
        """kube-scheduler goes round the nodes until it has enough. The next pod goes on from there."""
        count = len(feasible)
        enough = max(100, count * max(5, 50 - count // 125) // 100)
        if count <= enough or not self._samples_nodes:
            return feasible
        (places,) = feasible[self._order_tried].nonzero()
        if len(places) <= enough:
            return feasible
        first = places.searchsorted(self._next_to_try)
        taken = places.take(np.arange(first, first + enough), mode="wrap")
        self._next_to_try = taken[-1] + 1
        sample = np.zeros(count, bool)
        sample[self._order_tried[taken]] = True
        return sample

    def typical_use(self) -> Floats:
        return self.cache.node_loads().typical_use

    def in_points(self, amounts: Floats) -> Floats:
        return 100 * amounts / np.where(self.start.usable > 0, self.start.usable, np.inf)

    def strategy_of(self, each: PodInfo) -> Strategy:
        """Give the strategy of a running pod, in the pool where it is."""
        return own_strategy(each.preferences) or self.pools.strategy_of(self.column_of[each.pod.node])

    def spare_nodes(self, more_ceiling: float = 0) -> Flags:
        """Pick out the nodes that are spare now, in the pools that are meant to shrink or to pack."""
        frees_nodes = self.pools.pools.frees_nodes[self.pools.pool]
        if not frees_nodes.any():
            return frees_nodes
        policy = dataclasses.replace(self.policy, ceiling=self.policy.ceiling + more_ceiling)
        spare: Flags = frees_nodes & self.cache.spare_nodes(policy).flags[self.filters.everywhere.columns]
        return spare

    def hot_nodes(self) -> Flags:
        return self.start.is_over_ceiling(self.policy, self.cache.confirmed_use())

    def level(self, among: Flags | slice = slice(None)) -> Level:
        return level_of(self.pools, self.cache.node_loads(self.policy.resources).typical_use, among)


def level_of(pools: PoolLoads, use: Floats, among: Flags | slice) -> Level:
    spread = pools.spread(among, use)
    return Level(*(spread.get(resource, Spread(0, 0)).rounded() for resource in (CPU, MEMORY)))

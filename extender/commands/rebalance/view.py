"""A cache that follows the cluster, with as much of each pod as a simulation needs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.hard_constraints import read_hard_constraints
from extender.model.disruption.budgets import read_budget
from extender.model.pod import Pod
from extender.model.templates import Templates
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot


class LiveView:
    """The cluster cache and each bound pod's template. Watches call `put_pod` and `remove_pod`."""

    def __init__(self, cache: ClusterCache) -> None:
        self.cache = cache
        self.references = ObjectStore()
        """The store to use for pods that have no claims. A snapshot's also says which labels it dropped."""
        self.unbound_pods: Sequence[Pod] = ()
        """Pods that wait for a node, where there may be no controllers to say that a replica is missing."""
        self._templates = Templates()
        self._template_of: dict[str, api.Pod] = {}
        """By UID. Replicas share one object."""
        self._constrain_others: set[str] = set()
        """The UIDs of the pods whose hard constraints bear on where other pods may go."""

    def put_pod(self, source: api.Pod, pod: Pod) -> None:
        template = self._templates.of(source)
        with self.cache.deciding():
            self.cache.put_pod(pod)
            if not pod.node or pod.finished:
                self._forget(pod.uid)
            elif self._template_of.get(pod.uid) is not template:
                self._template_of[pod.uid] = template
                if read_hard_constraints(template, ObjectStore()).is_about_other_pods:
                    self._constrain_others.add(pod.uid)

    def remove_pod(self, uid: str) -> None:
        with self.cache.deciding():
            self.cache.remove_pod(uid)
            self._forget(uid)

    def refresh(self) -> None:
        """Catch up with the cluster. There is nothing to do where watches keep the view current."""

    def pods_on(self, nodes: Collection[str]) -> list[tuple[api.Pod, Pod]]:
        with self.cache.deciding():
            return [(self._template_of[pod.uid], pod) for node in nodes for pod in self.cache.pods_on(node)]

    def pods(self) -> list[tuple[api.Pod, Pod]]:
        with self.cache.deciding():
            return [(template, self.cache.pod(uid)) for uid, template in self._template_of.items()]

    @contextmanager
    def simulation(
        self, nodes: Collection[str] | None, policy: Policy, references: ObjectStore
    ) -> Iterator[Simulation]:
        """A simulation of the pods of `nodes`, or of every node.

        It works on the cache itself and holds its lock. Moved pods are put back on exit.
        """
        with self.cache.deciding():
            here = self.pods() if nodes is None else self.pods_on(nodes)
            snapshot = Snapshot(
                self.cache.nodes(),
                [pod for _, pod in here],
                self.cache.clock(),
                pod_objects=[template for template, _ in here],
                objects=references,
            )
            simulation = Simulation(snapshot, policy, self.cache)
            if nodes is not None:
                self._add_constraints_of_other_pods(simulation, references)
            try:
                yield simulation
            finally:
                for _, pod in here:
                    if self.cache.pod(pod.uid) is not pod:
                        self.cache.put_pod(pod)

    def _add_constraints_of_other_pods(self, simulation: Simulation, references: ObjectStore) -> None:
        """A simulation of only some nodes' pods must still respect the anti-affinity of pods elsewhere."""
        by_template = {}
        for uid in self._constrain_others:
            template = self._template_of[uid]
            if id(template) not in by_template:
                by_template[id(template)] = read_hard_constraints(template, references)
            column = simulation.column_of.get(self.cache.pod(uid).node)
            if column is not None:
                simulation.filters.placed_constraints.put(uid, column, by_template[id(template)])

    def _forget(self, uid: str) -> None:
        self._template_of.pop(uid, None)
        self._constrain_others.discard(uid)


class ListedView(LiveView):
    """A single run's view, which lists and so needs no permission to watch. Only `relist` refreshes it."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: UsageSettings,
        relist: Callable[[], Snapshot] | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        super().__init__(snapshot.to_cache(settings, clock))
        self._relist = relist
        self._put_pods(snapshot)

    def refresh(self) -> None:
        if self._relist is None:
            return
        snapshot, cache = self._relist(), self.cache
        for name in cache.node_names() - {node.name for node in snapshot.nodes}:
            cache.remove_node(name)
        for uid in cache.pod_uids() - {pod.uid for pod in snapshot.pods}:
            self.remove_pod(uid)
        for key in cache.budget_keys():
            cache.remove_budget(key)
        for node in snapshot.nodes:
            cache.put_node(node)
        for budget in snapshot.budgets:
            cache.put_budget(read_budget(budget))
        self._put_pods(snapshot)
        cache.record(snapshot.samples)

    def _put_pods(self, snapshot: Snapshot) -> None:
        for source, pod in zip(snapshot.pod_objects, snapshot.pods, strict=True):
            self.put_pod(source, pod)
        self.references = snapshot.objects
        self.unbound_pods = [pod for pod in snapshot.pods if not pod.node]

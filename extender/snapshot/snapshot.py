"""A cluster at one moment. It never changes, and any number of caches can be built from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_low

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.disruption.budgets import PodDisruptionBudget, read_budget
from extender.model.node import Node
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from extender.snapshot.history.usage_history import UsageHistory

# Sources sample at least once a minute, so a node with a good clock is no further ahead of the median.
_AHEAD_SECONDS = 60


@dataclass(frozen=True)
class Snapshot:
    """A cluster's nodes, pods and other objects, with their usage."""

    nodes: Sequence[Node]
    pods: Sequence[Pod]
    at: float
    """The moment that it shows, in seconds since the epoch."""
    samples: Samples = field(default_factory=Samples)
    history: tuple[Readings, Readings] | None = None
    """Each pod's mean use over the shorter and the longer smoothing window."""
    node_objects: Sequence[api.Node] = ()
    """The API objects that `nodes` were read from, in the same order."""
    pod_objects: Sequence[api.Pod] = ()
    """The API objects that `pods` were read from, in the same order."""
    budgets: Sequence[PodDisruptionBudget] = ()
    objects: ObjectStore = field(default_factory=ObjectStore)
    usage_history: UsageHistory | None = None
    """Usage over hours or days, from Prometheus."""
    cluster: str | None = None
    """The name of the kubeconfig context that it was read with."""

    @classmethod
    def of(
        cls, nodes: Iterable[tuple[api.Node, Node]], pods: Iterable[tuple[api.Pod, Pod]], at: float
    ) -> "Snapshot":
        """A snapshot from pairs of an API object and its record. The last of two duplicates is kept."""
        nodes = {node.name: (source, node) for source, node in nodes}.values()
        pods = {pod.uid: (source, pod) for source, pod in pods}.values()
        return cls(
            nodes=[node for _, node in nodes],
            pods=[pod for _, pod in pods],
            at=at,
            node_objects=[source for source, _ in nodes],
            pod_objects=[source for source, _ in pods],
        )

    def to_cache(
        self, settings: UsageSettings | None = None, clock: Callable[[], float] | None = None
    ) -> ClusterCache:
        """A cache with this cluster in it. Without a `clock`, its time is fixed at `at`."""
        cache = ClusterCache(clock or (lambda: self.at), settings)
        for node in self.nodes:
            cache.put_node(node)
        for pod in self.pods:
            cache.put_pod(pod)
        for budget in self.budgets:
            cache.put_budget(read_budget(budget))
        if self.history:
            cache.start_from_history(*self.history)
        cache.record(self.samples)
        cache.sync.freeze()
        return cache


def at_newest_sample(snapshot: Snapshot) -> Snapshot:
    """Set `at` to the time of the newest sample, ignoring nodes whose clocks are well ahead of the rest."""
    nodes, pods = snapshot.samples.nodes, snapshot.samples.pods
    node_of_pod = {pod.key: pod.node for pod in snapshot.pods}
    # A node's own sample has one vote, and its pods have one between them, however many they are.
    voters = [*nodes.keys, *(f"pods on {node_of_pod.get(key)}" for key in pods.keys)]
    times: list[float] = [*nodes.at.tolist(), *pods.at.tolist()]
    newest: dict[str, float] = {}
    for voter, at in zip(voters, times, strict=True):
        newest[voter] = max(at, newest.get(voter, at))
    if not newest:
        return snapshot
    limit = median_low(newest.values()) + _AHEAD_SECONDS
    return replace(snapshot, at=max(at for at in times if at <= limit))

"""What every method plans with: the cluster's state, the settings, and a simulation of moves."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf

from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.movable import MovablePods
from extender.commands.rebalance.node_monitor import NodeMonitor
from extender.commands.rebalance.view import LiveView
from extender.model.admission.object_store import ObjectStore
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import Eligibility, EvictionLimits
from extender.scheduler.eviction.journal import HOUR
from extender.scheduler.scoring.policy import Policy

# Planning blocks the watch, so a node that could not be helped waits a little before it is tried again.
RETRY_SECONDS = 120


@dataclass
class PlanningContext:
    """The state that the loop and its methods share."""

    view: LiveView
    cluster: ClusterReader
    store: JournalStore
    monitor: NodeMonitor
    policy: Policy
    limits: EvictionLimits
    why_refused: Callable[[Pod], str | None]
    """The API server's answer to a dry run of the pod's eviction."""
    record: Callable[[Event], None]
    """Reports a warning Event. A preview or a dry run does not send it to the API server."""
    nodes_at_a_time: int | None = None
    """The most nodes that one simulation plans for. None for all."""

    @contextmanager
    def simulate(
        self, nodes: Collection[str] | None, limits: EvictionLimits | None = None
    ) -> Iterator[MovablePods]:
        """A simulation in which to move the pods of `nodes`, or of every node. Moves are undone on exit."""
        limits = limits or self.limits
        # The API server is read first, since the simulation holds the cache's lock and blocks the watch.
        controllers, references = self._owners_and_claims(nodes, limits)
        journal = self.store.read()
        with self.view.simulation(nodes, self.policy, references) as simulation:
            workloads = {info.pod.owner.parent for info in simulation.running if info.pod.owner}
            siblings = [*simulation.cache.pods_of(workloads), *self.view.unbound_pods]
            eligibility = Eligibility(siblings, controllers, limits, self.cluster.now(), journal)
            is_selected = self.monitor.is_selected(simulation.pools)
            yield MovablePods(simulation, eligibility, is_selected, self.why_refused)

    def _owners_and_claims(
        self, nodes: Collection[str] | None, limits: EvictionLimits
    ) -> tuple[ObjectStore, ObjectStore]:
        if nodes is None:
            return self.cluster.controllers(limits.namespaces), self.cluster.references()
        here = self.view.pods_on(nodes)
        namespaces = {pod.key.partition("/")[0] for _, pod in here if not pod.is_per_node}
        if limits.namespaces:
            namespaces.intersection_update(limits.namespaces)
        controllers = self.cluster.controllers(sorted(namespaces)) if namespaces else ObjectStore()
        has_claims = any(ObjectStore().claims_of(template) for template, _ in here)
        return controllers, self.cluster.references() if has_claims else self.view.references


@dataclass
class NodeAttempts:
    """When one method last planned for each node, and last said why it could not help."""

    context: PlanningContext
    event_reason: str
    _tried_at: dict[str, float] = field(default_factory=dict)
    _reported_at: dict[str, float] = field(default_factory=dict)

    def due(self, nodes: Iterable[str]) -> list[str]:
        """The nodes to plan for now. Those that were never tried come first, in the order given."""
        now = self.context.cluster.now()
        self._tried_at = {node: at for node, at in self._tried_at.items() if abs(now - at) < HOUR}
        tried_at = {node: self._tried_at.get(node, -inf) for node in nodes}
        due = (node for node, at in tried_at.items() if abs(now - at) >= RETRY_SECONDS)
        return sorted(due, key=lambda node: tried_at[node])[: self.context.nodes_at_a_time]

    def note_attempt(self, node: str) -> None:
        self._tried_at[node] = self.context.cluster.now()

    def report(self, node: str, message: str) -> None:
        """Record a warning Event on the node, at most once an hour."""
        now = self.context.cluster.now()
        self._reported_at = {name: at for name, at in self._reported_at.items() if abs(now - at) < HOUR}
        if node not in self._reported_at:
            self._reported_at[node] = now
            # The kubelet too gives a node's name for its UID, and `kubectl describe` looks there.
            self.context.record(Event(f"/Node/{node}", node, self.event_reason, message, is_warning=True))

"""Everything that the gates and the score may know about one pod and its candidate nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.constraints.preferences import Preferences
from extender.model.node import Node
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.results.explanation import Basis
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.usage.resources import ROW

# While several Deployments roll at once, their old and new pods together may fill this share of a node.
CEILING_DURING_ROLLOUTS = 0.95

Key = Floats | Ints | Flags
"""A sort key: one number for each candidate. Lower is better."""


@dataclass(slots=True)
class NodeClasses:
    """The nodes, grouped so that a preference is evaluated once for each group.

    Nodes of one class have the same PreferNoSchedule taints, and the pod's preferred node affinity cannot
    tell them apart.
    """

    examples: Sequence[Node | None]
    """One node of each class. Class 0 is for nodes that the cache does not know."""
    of_candidates: Ints
    """Each candidate's class, as an index into `examples`."""

    def per_candidate(self, measure: Callable[[Node], float]) -> Floats:
        """Return `measure` of every candidate, calling it only once for each class."""
        measures = np.zeros(len(self.examples))
        for number in np.bincount(self.of_candidates).nonzero()[0].tolist():
            if example := self.examples[number]:
                measures[number] = measure(example)
        return measures[self.of_candidates]


@dataclass(slots=True)
class Replicas:
    """Where the pod's other replicas are, whether bound or held. Every array is indexed by candidate."""

    total: int
    """The number of replicas on any node, candidate or not, including the pod itself."""
    on_node: Ints
    """The number of replicas on the candidate."""
    zone: Ints
    """A number for the candidate's zone."""
    in_zone: Ints
    """The number of replicas in the candidate's zone."""
    zone_has_one: Flags


@dataclass(slots=True)
class Neighbours:
    """Where the pods are that one soft anti-affinity selects. Both arrays are indexed by candidate."""

    domain: Ints
    """A number for the candidate's topology domain, or 0 if it lacks the topology label."""
    count: Ints
    """The number of selected pods in that domain."""


@dataclass(slots=True)
class MemoryLimits:
    """Memory limits as shares of each candidate's allocatable. Every array is indexed by candidate."""

    own: Floats
    """The pod's own limit."""
    unused: Floats
    """The memory that is left after the high estimate of the bound and held pods."""
    summed: Floats
    """The sum of the limits of the bound pods, the held pods and the pod itself."""


@dataclass(slots=True)
class Shares:
    """How full each candidate is. Every array has shape (resources, candidates).

    The rows follow `Candidates.resources`. Requests are shares of the node's allocatable, and the rest are
    shares of `Node.usable`. A resource that the node lacks has 0.
    """

    load: Floats
    """The load of the bound pods, and of whatever runs outside pods."""
    held_load: Floats
    """The load of the held pods, which have been given the node but are not yet seen bound."""
    rate: Floats
    """The pod's own load."""
    high_estimate: Floats
    """The high estimate of the bound pods, the held pods and the pod itself."""
    requested: Floats
    """The requests of the bound pods, the held pods and the pod itself."""

    def projected(self) -> Floats:
        return self.load + self.held_load + self.rate


@dataclass(slots=True)
class Packing:
    """The extra shares that `pack` and spare nodes need. Both arrays have shape (resources, candidates).

    They include the held pods and the pod itself.
    """

    known_use: Floats
    """The use that was measured or learned. Requests alone count for nothing."""
    requested: Floats
    """Requests without those of DaemonSets and static pods, which do not keep a node in use."""


@dataclass(slots=True)
class Candidates:
    """One pod and its feasible nodes, copied out of the cluster cache for one decision.

    An array is indexed by candidate unless it says otherwise. Amounts are in millicores for CPU, and bytes or
    whole units for the rest. Shares are from 0 to 1.
    """

    feasible: FeasibleNodes
    preferences: Preferences
    ceiling: float
    """The share of a node that its use should stay under."""
    resources: tuple[str, ...]
    """The rows of every array that is indexed by resource: CPU, memory, then any other levelled one."""
    levelled_resources: tuple[str, ...]
    levelled: slice | Ints
    """The rows of `levelled_resources`. The projection and the ceiling look only at those."""
    basis: Basis
    leaving_pods: int
    """How many pods are left out of the nodes' load, because a rollout is about to delete them."""
    pod_load: Floats
    """Indexed by resource."""
    pod_requests: Floats
    """Indexed by resource."""
    cluster_allocatable: Floats
    """The total of all nodes. Indexed by resource."""

    is_known: Flags
    """Whether the cache has the Node object."""
    is_failing: Flags | None
    """Whether the pod's binding failed there, or pods are stuck or rejected. None if no node fails."""
    evicted_from: str | None
    """The node from which a pod of the same controller has just been evicted, if any."""
    is_sampled: Flags
    """Whether the node has a fresh usage sample."""
    sample_age: Floats
    """Seconds since the node's latest sample."""
    allocatable: Floats
    """Shape (resources, candidates)."""
    shares: Shares
    leaving_high_estimate: Floats | None
    """The old pods' part of the high estimate in `shares`. None unless several Deployments roll at once."""
    pod_slots_share: Floats
    """The share of the node's allocatable `pods` that would be taken."""
    memory_limits: MemoryLimits | None
    """None unless the pod's memory limit is above its request."""
    pressure: Floats | None
    """The share of time that tasks wait for disk or memory. None if no node has any pressure."""
    idle_accelerators: Floats | None
    """The share of its accelerators that nobody requests. None if the pod asks for one, or none exist."""
    classes: NodeClasses | None
    """None if all nodes are of one class."""
    replicas: Replicas | None
    """None unless the pod has other replicas."""
    neighbours: Sequence[Neighbours]
    """One for each soft anti-affinity in `preferences`, in the same order."""
    bytes_to_pull: Floats | None
    """The size of the pod's large images that the node lacks. None unless some node has one of them."""
    shrinks: Flags | None = None
    """Whether the candidate's pool is meant to shrink, or the pod asks for that."""
    is_spare: Flags | None = None
    """Whether a shrinking pool could do without it, or an autoscaler has marked it. None if no node is."""
    packing: Packing | None = None
    """None unless the strategy is `pack` or there are spare nodes, since it takes time to compute."""
    fullest_share: Floats = field(init=False)
    """The high estimate of the candidate's fullest levelled resource."""
    is_over_ceiling: Flags = field(init=False)

    def __post_init__(self) -> None:
        self.fullest_share = np.maximum.reduce(self.shares.high_estimate[self.levelled])
        self.is_over_ceiling = self.fullest_share > self.ceiling
        if self.leaving_high_estimate is not None:
            # While several Deployments roll, many nodes pass the ceiling until their old pods are deleted.
            # If new pods avoided those nodes, they would be left idle afterwards.
            afterwards = np.maximum.reduce(
                (self.shares.high_estimate - self.leaving_high_estimate)[self.levelled]
            )
            is_far_over = self.fullest_share > CEILING_DURING_ROLLOUTS
            self.is_over_ceiling &= (afterwards > self.ceiling) | is_far_over


def fuller_of_cpu_and_memory(shares: Floats) -> Floats:
    """Reduce shares of shape (resources, candidates) to one for each candidate."""
    fuller: Floats = np.maximum(shares[ROW[CPU]], shares[ROW[MEMORY]])
    return fuller

"""Everything that the gates and the score may know about one pod and its candidate nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.constraints.preferences import Preferences
from extender.model.node import Node
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.usage.model import Basis
from extender.scheduler.usage.resources import ROW

# While many Deployments roll at once, the old and new pods together may take a node this far.
SYNC_CEILING = 0.95

Key = Floats | Ints | Flags
"""A number for each candidate. Lower is better."""


@dataclass(slots=True)
class NodeClasses:
    """Nodes of one class have the same soft taints, and the pod's preferences cannot tell them apart."""

    examples: Sequence[Node | None]
    """There is one node of each class. Class 0 is for nodes that are not known."""
    of_candidates: Ints

    def each(self, measure: Callable[[Node], float]) -> Floats:
        """Give every candidate's measure, taking it only once for each class."""
        measures = np.zeros(len(self.examples))
        for number in np.bincount(self.of_candidates).nonzero()[0].tolist():
            if example := self.examples[number]:
                measures[number] = measure(example)
        return measures[self.of_candidates]


@dataclass(slots=True)
class Replicas:
    """Where the pod's siblings are, bound or held, seen from each candidate."""

    total: int
    """This counts the siblings on any node, candidate or not, and the pod itself."""
    on_node: Ints
    zone: Ints
    """Candidates in the same zone have the same number."""
    in_zone: Ints
    zone_has_one: Flags


@dataclass(slots=True)
class Neighbours:
    """Where the pods are that one of the pod's preferences is to be apart from."""

    domain: Ints
    """This is the number of the candidate's topology domain, which is 0 if it lacks the label."""
    count: Ints


@dataclass(slots=True)
class MemoryLimits:
    """All are shares of each candidate's allocatable."""

    own: Floats
    unused: Floats
    """This is what the peak use of the bound and held pods leaves."""
    summed: Floats
    """This takes in the held pods and the pod itself."""


@dataclass(slots=True)
class Shares:
    """Each table has a row for each of `Candidates.resources`, and a column for each candidate.

    Requests are shares of the node's allocatable, and the rest are shares of `Node.usable`. A resource that
    the node lacks has 0.
    """

    load: Floats
    held_load: Floats
    rate: Floats
    """This is the pod's own load."""
    peak: Floats
    """This is the peak use of the bound pods, the held pods and the pod itself."""
    requested: Floats
    """This too takes in the held pods and the pod itself."""

    def projected(self) -> Floats:
        return self.load + self.held_load + self.rate


@dataclass(slots=True)
class Packing:
    """These tables are like those of `Shares`, and take in the held pods and the pod itself."""

    known_use: Floats
    """This is what was measured or learned, and never a bare request."""
    requested: Floats
    """This leaves out DaemonSets and static pods, which do not keep a node in use."""


@dataclass(slots=True)
class Candidates:
    offer: FeasibleNodes
    preferences: Preferences
    ceiling: float
    resources: tuple[str, ...]
    """The measured resources come first, and then any other that is levelled."""
    levelled_resources: tuple[str, ...]
    levelled: slice | Ints
    """These are their rows, which the projection and the ceiling look at."""
    basis: Basis
    leaving_pods: int
    """This many pods of rollouts are left out of the nodes' load."""
    pod_load: Floats
    pod_requests: Floats
    cluster_allocatable: Floats
    """This and the two before it have one figure for each resource."""

    is_known: Flags
    is_failing: Flags | None
    """The pod's binding failed there, or other pods are stuck or rejected. This is None if no node fails."""
    evicted_from: str | None
    """A pod of the same controller has just been evicted from this node."""
    is_sampled: Flags
    sample_age: Floats
    allocatable: Floats
    shares: Shares
    leaving_peak: Floats | None
    """While several Deployments roll at once, this is the part of the peak that is their old pods'."""
    pod_slots_share: Floats
    memory_limits: MemoryLimits | None
    """This is None unless the pod's memory limit is above its request."""
    pressure: Floats | None
    """From 0 to 1 for each candidate. None if no node has any."""
    idle_accelerators: Floats | None
    """This is the share of each candidate's accelerators that is idle, unless the pod asks for one."""
    classes: NodeClasses | None
    """This is None where all nodes are of one class."""
    replicas: Replicas | None
    """This is None unless the pod has siblings."""
    neighbours: Sequence[Neighbours]
    """There is one for each of `preferences.apart`."""
    bytes_to_pull: Floats | None
    """This is None unless some node has a large image of the pod's."""
    shrinks: Flags | None = None
    """The candidate's pool is meant to shrink, or the pod asks for that."""
    is_spare: Flags | None = None
    """Its pool shrinks and could do without it, or an autoscaler has marked it. This is None if none is."""
    packing: Packing | None = None
    """Only packing and spare nodes need this, and other decisions are spared its cost."""
    peak: Floats = field(init=False)
    """This is the peak use of each candidate's fullest levelled resource."""
    is_over_ceiling: Flags = field(init=False)

    def __post_init__(self) -> None:
        self.peak = np.maximum.reduce(self.shares.peak[self.levelled])
        self.is_over_ceiling = self.peak > self.ceiling
        if self.leaving_peak is not None:
            # In a sync, many nodes pass the ceiling for a moment. Shunned, they would be idle afterwards.
            afterwards = np.maximum.reduce((self.shares.peak - self.leaving_peak)[self.levelled])
            self.is_over_ceiling &= (afterwards > self.ceiling) | (self.peak > SYNC_CEILING)


def fuller_of_cpu_and_memory(shares: Floats) -> Floats:
    fuller: Floats = np.maximum(shares[ROW[CPU]], shares[ROW[MEMORY]])
    return fuller

"""Everything that the ordering may know about one pod and its candidate nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from extender.model.node import Node
from extender.model.quantity import CPU, MEMORY, PODS

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Key = Floats | Ints | Flags
"""One number a candidate. Lower is better."""

# Every table starts with these rows, whichever resources are weighed.
BASE_RESOURCES = (CPU, MEMORY, PODS)
CPU_ROW, MEMORY_ROW = 0, 1

_BY_CANDIDATE = (
    *("known", "failing", "sampled", "sample_age"),
    *("allocatable", "requested", "usage", "held", "peak", "measured"),
)


@dataclass(frozen=True)
class Kinds:
    """Nodes of one kind have the same soft taints, and the pod's preferences cannot tell them apart."""

    examples: Sequence[Node | None]
    """A node of each kind. Kind 0 is for nodes that are not known."""
    of_candidates: Ints

    def each(self, measure: Callable[[Node], float]) -> Floats:
        """Every candidate's measure, taken once a kind."""
        measures = np.zeros(len(self.examples))
        for kind in np.bincount(self.of_candidates).nonzero()[0].tolist():
            if example := self.examples[kind]:
                measures[kind] = measure(example)
        return measures[self.of_candidates]


@dataclass(frozen=True)
class Replicas:
    """Where the pod's siblings are, bound or held, seen from each candidate."""

    total: int
    """On any node, candidate or not, and with this pod."""
    on_node: Ints
    zone: Ints
    """A number for the candidate's zone."""
    in_zone: Ints
    in_domain: Mapping[str, tuple[Ints, Ints]]
    """By topology key: a number for the candidate's domain, 0 if it lacks the label, and the count there."""


@dataclass(frozen=True)
class Candidates:
    """Tables have a row for each resource and a column for each candidate. The pod's have one column."""

    names: list[str]
    """Sorted."""
    known: Flags
    kinds: Kinds
    failing: Flags
    """The pod's binding failed there, or the kubelet keeps rejecting pods."""
    sampled: Flags
    """It has a fresh sample of its usage."""
    sample_age: Floats
    replicas: Replicas | None

    resources: tuple[str, ...]
    weighed: Ints
    """The rows that the projection and the ceiling look at."""
    cluster_total: Floats
    allocatable: Floats
    requested: Floats
    """By bound and held pods."""
    usage: Floats
    held: Floats
    peak: Floats
    """Plain use at its highest, of bound and held pods."""
    measured: Floats
    """What fresh samples show, with no estimates."""

    requests: Floats
    demand: Floats
    peak_demand: Floats

    def only(self, positions: Ints) -> "Candidates":
        """A copy small enough to keep: these candidates, in this order, without their kinds and replicas."""
        columns = {name: getattr(self, name).take(positions, axis=-1) for name in _BY_CANDIDATE}
        names, unknown = [self.names[p] for p in positions.tolist()], np.zeros(len(positions), np.intp)
        return replace(self, names=names, kinds=Kinds([None], unknown), replicas=None, **columns)

    @cached_property
    def _divisor(self) -> Floats:
        return np.where(self.allocatable > 0, self.allocatable, np.inf)

    @cached_property
    def peak_share(self) -> Floats:
        """With the pod."""
        return self.share(self.peak + self.peak_demand)

    def share(self, amounts: Floats) -> Floats:
        """`amounts` as a share of each node: 0 for a resource that the node lacks."""
        return amounts / self._divisor

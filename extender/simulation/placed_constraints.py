"""The constraints that pods already on nodes put on other pods: affinity, spread, host ports and volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Generic, TypeVar

from extender.model.constraints.hard_constraints import (
    ANY_ADDRESS,
    HardConstraints,
    HostPort,
    SpreadLimit,
    TopologyTerm,
)
from extender.model.constraints.selectors import selects_pod
from extender.model.constraints.storage import Attachment
from extender.model.pod_labels import NAMESPACE, pairs_in

_Key = TypeVar("_Key")


class _ByLabel(Generic[_Key]):
    """Constraints, indexed by a label that their selector requires, so that few are tried against a pod."""

    def __init__(self) -> None:
        self._by_label: defaultdict[tuple[str, str] | None, dict[_Key, TopologyTerm]] = defaultdict(dict)
        self.nodes: dict[_Key, Counter[int]] = {}
        """For each constraint, the number of pods on each node that have it."""

    def count(self, key: _Key, term: TopologyTerm, node: int, sign: int) -> None:
        if key not in self.nodes:
            self.nodes[key] = Counter()
            required = [match for match in term.selector if match.values is not None and not match.negated]
            best = min(required, key=lambda match: match.key == NAMESPACE, default=None)
            if best:
                for value in best.values or ():
                    self._by_label[best.key, value][key] = term
            else:
                self._by_label[None][key] = term
        _count(self.nodes[key], node, sign)

    def about(self, labels: str) -> Iterator[tuple[_Key, Counter[int]]]:
        """The constraints that select a pod with these labels, each with its pod counts by node."""
        if not self.nodes:
            return
        for label in [None, *pairs_in(labels)]:
            for key, term in self._by_label.get(label, {}).items():
                if self.nodes[key] and selects_pod(term.selector, labels):
                    yield key, self.nodes[key]


class PlacedConstraints:
    """The hard constraints of the placed pods, counted by node column. Pods that have none are not stored."""

    def __init__(self) -> None:
        self.affinity, self.anti_affinity = _ByLabel[TopologyTerm](), _ByLabel[TopologyTerm]()
        self.spreading = _ByLabel[SpreadLimit]()
        self.example_of: dict[SpreadLimit, HardConstraints] = {}
        """One pod's constraints for each spread limit, since they decide which nodes the limit counts."""
        self._ports: defaultdict[tuple[str, int], defaultdict[str, Counter[int]]] = defaultdict(
            lambda: defaultdict(Counter)
        )
        self._attached: defaultdict[str, Counter[int]] = defaultdict(Counter)
        """For each CSI driver, the number of its volumes on each node."""
        self._mounts: defaultdict[Attachment, Counter[int]] = defaultdict(Counter)
        self._placed: dict[str, tuple[int, HardConstraints]] = {}

    def put(self, uid: str, node: int, constraints: HardConstraints) -> None:
        self.remove(uid)
        if constraints.is_about_other_pods:
            self._placed[uid] = node, constraints
            self._count(node, constraints, +1)

    def remove(self, uid: str) -> None:
        if placed := self._placed.pop(uid, None):
            self._count(*placed, -1)

    def nodes_using(self, wanted: HostPort) -> Iterator[Counter[int]]:
        for address, nodes in self._ports[wanted.protocol, wanted.port].items():
            if ANY_ADDRESS in (address, wanted.address) or address == wanted.address:
                yield nodes

    def attached(self, driver: str) -> Counter[int]:
        return self._attached[driver]

    def nodes_with(self, attachment: Attachment) -> Counter[int]:
        return self._mounts.get(attachment, Counter())

    def _count(self, node: int, constraints: HardConstraints, sign: int) -> None:
        for term in constraints.affinity:
            self.affinity.count(term, term, node, sign)
        for term in constraints.anti_affinity:
            self.anti_affinity.count(term, term, node, sign)
        for limit in constraints.spreading:
            self.spreading.count(limit, limit.term, node, sign)
            self.example_of[limit] = constraints
        for attachment in constraints.volumes.attachments:
            # A volume that several pods of a node share is attached once.
            was_there = node in self.nodes_with(attachment)
            if attachment.claim:
                _count(self._mounts[attachment], node, sign)
            if not attachment.claim or was_there != (node in self.nodes_with(attachment)):
                _count(self._attached[attachment.driver], node, sign)
        for port in constraints.ports:
            _count(self._ports[port.protocol, port.port][port.address], node, sign)


def _count(nodes: Counter[int], node: int, sign: int) -> None:
    nodes[node] += sign
    if not nodes[node]:
        del nodes[node]

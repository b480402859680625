"""What the pods that are placed already demand of the pods around them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Generic, TypeVar

from extender.model.constraints.hard_constraints import (
    ANY_ADDRESS,
    HardConstraints,
    HostPort,
    SpreadLimit,
    Term,
)
from extender.model.constraints.selectors import selects_pod
from extender.model.constraints.storage import Attachment
from extender.model.pod_labels import NAMESPACE, pairs_in

_Key = TypeVar("_Key")


class _ByLabel(Generic[_Key]):
    """It files each thing under a label that its term requires, so that few are tried against any one pod."""

    def __init__(self) -> None:
        self._filed: defaultdict[tuple[str, str] | None, dict[_Key, Term]] = defaultdict(dict)
        self.nodes: dict[_Key, Counter[int]] = {}
        """This counts the pods that have each thing, by their node."""

    def count(self, key: _Key, term: Term, node: int, sign: int) -> None:
        if key not in self.nodes:
            self.nodes[key] = Counter()
            required = [match for match in term.selector if match.values is not None and not match.negated]
            best = min(required, key=lambda match: match.key == NAMESPACE, default=None)
            for label in [(best.key, value) for value in best.values or ()] if best else [None]:
                self._filed[label][key] = term
        _count(self.nodes[key], node, sign)

    def about(self, labels: str) -> Iterator[tuple[_Key, Counter[int]]]:
        for label in [None, *pairs_in(labels)] if self.nodes else ():
            for key, term in self._filed.get(label, {}).items():
                if self.nodes[key] and selects_pod(term.selector, labels):
                    yield key, self.nodes[key]


class Residents:
    """Nodes go by their place in order of name. Most pods demand nothing, and are not kept here."""

    def __init__(self) -> None:
        self.affinity, self.anti_affinity = _ByLabel[Term](), _ByLabel[Term]()
        self.spreading = _ByLabel[SpreadLimit]()
        self.example_of: dict[SpreadLimit, HardConstraints] = {}
        """The nodes that a limit counts depend on the other constraints of a pod that has it."""
        self._ports: defaultdict[tuple[str, int], defaultdict[str, Counter[int]]] = defaultdict(
            lambda: defaultdict(Counter)
        )
        self._attached: defaultdict[str, Counter[int]] = defaultdict(Counter)
        """For each driver, this counts its volumes on each node."""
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
        for each in constraints.volumes.attachments:
            # A volume that several pods of a node share is attached once.
            was_there = node in self.nodes_with(each)
            if each.claim:
                _count(self._mounts[each], node, sign)
            if not each.claim or was_there != (node in self.nodes_with(each)):
                _count(self._attached[each.driver], node, sign)
        for port in constraints.ports:
            _count(self._ports[port.protocol, port.port][port.address], node, sign)


def _count(nodes: Counter[int], node: int, sign: int) -> None:
    nodes[node] += sign
    if not nodes[node]:
        del nodes[node]

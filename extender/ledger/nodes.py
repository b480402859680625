"""The ledger's table of nodes."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np

from extender.ledger.columns import Columns
from extender.ledger.names import NameIndex
from extender.ledger.tally import Tally
from extender.model.node import Node
from extender.placement.candidates import Floats, Ints

_GROUPINGS_KEPT = 32


class NodeTable(Columns):
    """A name keeps its column while the node exists or a pod is on it: the two watches are not in step."""

    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        self.records = self._array("records", object, None)
        self.known = self._array("known", bool)
        self.allocatable = Tally()
        self.requested = Tally()
        self.held_requests = Tally()
        self.reserved = self._array("reserved", float, rows=2)
        # From the latest sample: all of it beyond the reservation, and the part that no pod explains.
        self.sampled_at = self._array("sampled_at", float, -np.inf)
        self.measured = self._array("measured", float, rows=2)
        self.remainder = self._array("remainder", float, rows=2)
        # Summed over the node's pods by `Load.recount`. `usage` is `used` blended with requests.
        self.used = self._array("used", float, rows=2)
        self.usage = self._array("usage", float, rows=2)
        self.held = self._array("held", float, rows=2)
        self.peak = self._array("peak", float, rows=2)
        self.recount_due = self._array("recount_due", bool)
        # Worked out when first needed, and again after nodes have changed.
        self.by_name = lru_cache(1)(lambda: NameIndex(self.column_of))
        self.domains = lru_cache(_GROUPINGS_KEPT)(self._domains)
        self.kinds = lru_cache(_GROUPINGS_KEPT)(self._kinds)

    def claim(self, name: str) -> int:
        if name not in self.column_of:
            self.column_of[name] = self._take_column()
            self.by_name.cache_clear()
            self._regroup()
        return self.column_of[name]

    def release(self, name: str) -> None:
        self._free_column(self.column_of.pop(name))
        self.by_name.cache_clear()

    def get(self, name: str) -> Node | None:
        node: Node | None = self.records[self.column_of.get(name, 0)]
        return node

    def names(self) -> list[str]:
        return [node.name for node in self.records[self.known]]

    def describe(self, column: int, node: Node | None) -> None:
        old = self.records[column]
        if old:
            self.allocatable.add(column, old.allocatable, -1)
        if node:
            self.allocatable.add(column, node.allocatable)
            self.reserved[:, column] = node.reserved
        else:
            # A node that comes back under this name is another machine.
            self.sampled_at[column], self.remainder[:, column] = -np.inf, 0
        self.records[column] = node
        self.known[column] = node is not None
        if not (old and node and (old.labels, old.soft_taints) == (node.labels, node.soft_taints)):
            self._regroup()

    def columns(self, names: Sequence[str]) -> Ints:
        return np.fromiter(map(self.column_of.get, names, repeat(0)), np.intp, len(names))

    def table(self, tally: Tally, resources: Iterable[str], columns: Ints) -> Floats:
        return np.array([tally.array(resource, self.capacity)[columns] for resource in resources])

    def _domains(self, topology_key: str) -> Ints:
        """For each node, a number for its value of this label: 0 where it has none."""
        return _numbered(node and node.labels.get(topology_key) for node in self.records)

    def _kinds(self, labels: frozenset[str], by_name: bool) -> tuple[list[Node | None], Ints]:
        """A node of each kind, and each node's kind. See `Kinds`."""

        def traits(node: Node) -> Hashable:
            taints = ((taint.key, taint.value) for taint in node.soft_taints)
            return by_name and node.name, *map(node.labels.get, labels), *taints

        kinds = _numbered(node and traits(node) for node in self.records)
        return self.records[np.unique(kinds, return_index=True)[1]].tolist(), kinds

    def _regroup(self) -> None:
        self.domains.cache_clear()
        self.kinds.cache_clear()


def _numbered(values: Iterable[Hashable]) -> Ints:
    """Equal values get one number, and None gets 0."""
    numbers: dict[Hashable, int] = {None: 0}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])

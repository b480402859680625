"""The ledger's table of nodes."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from extender.ledger.columns import Columns
from extender.ledger.tally import Tally
from extender.model.node import Node
from extender.placement.candidates import Floats, Ints

_MAX_TOPOLOGY_KEYS = 32


class NodeTable(Columns):
    """A name keeps its column while the node exists or a pod is on it: the two watches are not in step."""

    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        self.records = self._array("records", object, None)
        self.known = self._array("known", bool)
        self.soft_tainted = self._array("soft_tainted", bool)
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
        self._domains: dict[str, Ints] = {}

    def claim(self, name: str) -> int:
        if name not in self.column_of:
            self.column_of[name] = self._take_column()
        return self.column_of[name]

    def release(self, name: str) -> None:
        self._free_column(self.column_of.pop(name))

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
        self.soft_tainted[column] = bool(node and node.soft_taints)
        if not (old and node and old.labels == node.labels):
            self._domains.clear()

    def columns(self, names: Sequence[str]) -> Ints:
        return np.fromiter(map(self.column_of.get, names, repeat(0)), np.intp, len(names))

    def table(self, tally: Tally, resources: Iterable[str], columns: Ints) -> Floats:
        return np.array([tally.array(resource, self.capacity)[columns] for resource in resources])

    def domains(self, topology_key: str) -> Ints:
        """For each node, a number for its value of this label: 0 where it has none."""
        domains = self._domains.get(topology_key)
        if domains is None or len(domains) != self.capacity:
            if len(self._domains) >= _MAX_TOPOLOGY_KEYS:
                self._domains.clear()
            numbers: dict[str | None, int] = {None: 0}
            values = (node.labels.get(topology_key) if node else None for node in self.records)
            domains = np.array([numbers.setdefault(value, len(numbers)) for value in values])
            self._domains[topology_key] = domains
        return domains

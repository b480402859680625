"""The cache's table of nodes."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from extender.arrays import Floats, Ints, NumberedTable
from extender.model.node import Node
from extender.model.pools import STRATEGY_LABEL
from extender.scheduler.cache.indexes.images import ImageIndex
from extender.scheduler.cache.indexes.names import NameIndex
from extender.scheduler.cache.indexes.tally import Tally
from extender.scheduler.cache.pools import Pools
from extender.scheduler.scoring.policy import Strategy
from extender.scheduler.usage.resources import MEASURED

_GROUPINGS_KEPT = 32


class NodeTable(NumberedTable):
    """A name keeps its column while the node exists or a pod is on it: the two watches are not in step."""

    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        self.records = self._array("records", object, None)
        self.is_known = self._array("is_known", bool)
        self.is_marked = self._array("is_marked", bool)
        self.is_kept = self._array("is_kept", bool)
        self.autoscaler = self._array("autoscaler", np.intp)
        self.images = ImageIndex()
        self.pod_count = self._array("pod_count", np.intp)
        self.memory_limits = self._array("memory_limits", np.intp)
        self.with_a_strategy = 0
        """This many nodes have the label that names one."""
        self.allocatable = Tally()
        self.usable = Tally()
        """The smaller of allocatable and capacity."""
        self.bound_requests = Tally()
        self.held_requests = Tally()
        self.per_node_requests = Tally()
        """This is the part of those two that is for DaemonSets, static pods and floor pods."""
        # Each of these is worked out when it is first needed, and again after nodes have changed.
        self.by_name = lru_cache(1)(lambda: NameIndex(self.column_of))
        self.pools = lru_cache(1)(self._pools)
        self.domains = lru_cache(_GROUPINGS_KEPT)(self._domains)
        self.classes = lru_cache(_GROUPINGS_KEPT)(self._classes)

    def claim(self, name: str) -> int:
        if name not in self.column_of:
            capacity, self.column_of[name] = self.capacity, self._take_column()
            self.by_name.cache_clear()
            # Until its node is known, a column is in the same groups as a blank one.
            if self.capacity != capacity:
                self._regroup()
        return self.column_of[name]

    def release(self, name: str) -> None:
        self._free_column(self.column_of.pop(name))
        self.by_name.cache_clear()

    def get(self, name: str) -> Node | None:
        node: Node | None = self.records[self.column_of.get(name, 0)]
        return node

    def names(self) -> list[str]:
        return [node.name for node in self.records[self.is_known]]

    def describe(self, column: int, node: Node | None) -> None:
        old = self.records[column]
        if old:
            self.allocatable.add(column, old.allocatable, -1)
            self.usable.add(column, old.usable, -1)
            self.with_a_strategy -= STRATEGY_LABEL in old.labels
        if node:
            self.allocatable.add(column, node.allocatable)
            self.usable.add(column, node.usable)
            self.with_a_strategy += STRATEGY_LABEL in node.labels
        images = self.images.put(column, node.large_images if node else (), old.large_images if old else ())
        self.records[column] = node and replace(node, large_images=images)
        self.is_known[column], self.is_marked[column] = node is not None, bool(node and node.is_marked)
        self.is_kept[column], self.autoscaler[column] = (
            (node.is_kept, node.autoscaler) if node else (False, 0)
        )
        if not (old and node and _grouped_by(old) == _grouped_by(node)):
            self._regroup()

    def known_columns(self, names: Sequence[str]) -> Ints:
        """Give each node's column, or 0 if the node is not known."""
        columns = np.fromiter(map(self.column_of.get, names, repeat(0)), np.intp, len(names))
        return np.where(self.is_known[columns], columns, 0)

    def table(self, tally: Tally, resources: tuple[str, ...], columns: Ints) -> Floats:
        return tally.table(resources, columns, self.capacity)

    def has_less_than_allocatable(self) -> bool:
        """Whether any node advertises more CPU or memory than it has."""
        return any(self.usable.total[resource] < self.allocatable.total[resource] for resource in MEASURED)

    def _pools(self, labels: tuple[str, ...], default: Strategy) -> Pools:
        return Pools.of(self.records.tolist(), labels, default)

    def _domains(self, topology_key: str) -> Ints:
        """Give each node a number for its value of this label, and 0 where it has none."""
        return _numbered(node and node.labels.get(topology_key) for node in self.records)

    def _classes(self, labels: frozenset[str], by_name: bool) -> tuple[list[Node | None], Ints]:
        """Give a node of each class, and each node's class. `NodeClasses` says what they are for."""

        def traits(node: Node) -> Hashable:
            taints = ((taint.key, taint.value) for taint in node.soft_taints)
            return by_name and node.name, *map(node.labels.get, labels), *taints

        classes = _numbered(node and traits(node) for node in self.records)
        return self.records[np.unique(classes, return_index=True)[1]].tolist(), classes

    def _regroup(self) -> None:
        for grouping in (self.pools, self.domains, self.classes):
            grouping.cache_clear()


def _grouped_by(node: Node) -> object:
    return node.labels, node.soft_taints, node.hard_taints


def _numbered(values: Iterable[Hashable]) -> Ints:
    """Equal values get one number, and None gets 0."""
    numbers: dict[Hashable, int] = {None: 0}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])

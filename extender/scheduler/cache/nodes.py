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
from extender.scheduler.cache.indexes.resource_sums import ResourceSums
from extender.scheduler.cache.pools import Pools
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.resources import MEASURED

_MAX_CACHED_GROUPINGS = 32


class NodeTable(NumberedTable):
    """The nodes, with a column for each. Every array is indexed by column.

    A name keeps its column while the node exists or a pod is on it, because the node and pod watches are not
    in step.
    """

    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        """By node name."""
        self.records = self._array("records", object, None)
        """The `Node`, or None if it is not known."""
        self.is_known = self._array("is_known", bool)
        """The watch has shown the node. Otherwise the column is unused, or only pods refer to it."""
        self.is_marked = self._array("is_marked", bool)
        """Cluster Autoscaler has marked the node for removal."""
        self.is_kept = self._array("is_kept", bool)
        """An annotation forbids the autoscaler to remove the node."""
        self.autoscaler = self._array("autoscaler", np.intp)
        """A value of `Autoscaler`."""
        self.images = ImageIndex()
        self.pod_count = self._array("pod_count", np.intp)
        """The number of bound and held pods."""
        self.memory_limits = self._array("memory_limits", np.intp)
        """The sum of the bound and held pods' memory limits, in bytes."""
        self.strategy_label_count = 0
        """The number of nodes that have the strategy label."""
        self.allocatable = ResourceSums()
        self.usable = ResourceSums()
        """The smaller of allocatable and capacity."""
        self.bound_requests = ResourceSums()
        self.held_requests = ResourceSums()
        self.per_node_requests = ResourceSums()
        """The part of the bound and held requests that is for DaemonSet, static and floor pods."""
        # Computed when first needed, and again after nodes have changed.
        self.by_name = lru_cache(1)(lambda: NameIndex(self.column_of))
        self.pools = lru_cache(1)(self._pools)
        self.domains = lru_cache(_MAX_CACHED_GROUPINGS)(self._domains)
        self.classes = lru_cache(_MAX_CACHED_GROUPINGS)(self._classes)

    def ensure_column(self, name: str) -> int:
        """The name's column, which is added if it has none."""
        if name not in self.column_of:
            old_capacity = self.capacity
            self.column_of[name] = self._take_column()
            self.by_name.cache_clear()
            # A column without a known node is grouped like an unused one, so only growth matters.
            if self.capacity != old_capacity:
                self._clear_groupings()
        return self.column_of[name]

    def release_column(self, name: str) -> None:
        self._free_column(self.column_of.pop(name))
        self.by_name.cache_clear()

    def get(self, name: str) -> Node | None:
        node: Node | None = self.records[self.column_of.get(name, 0)]
        return node

    def names(self) -> list[str]:
        return [node.name for node in self.records[self.is_known]]

    def set_node(self, column: int, node: Node | None) -> None:
        """Store the node in its column. None means that the node no longer exists."""
        old = self.records[column]
        if old:
            self.allocatable.add(column, old.allocatable, -1)
            self.usable.add(column, old.usable, -1)
            if STRATEGY_LABEL in old.labels:
                self.strategy_label_count -= 1
        if node:
            self.allocatable.add(column, node.allocatable)
            self.usable.add(column, node.usable)
            if STRATEGY_LABEL in node.labels:
                self.strategy_label_count += 1
        images = self.images.put(column, node.large_images if node else (), old.large_images if old else ())
        self.records[column] = replace(node, large_images=images) if node else None
        self.is_known[column] = node is not None
        self.is_marked[column] = node.is_marked if node else False
        self.is_kept[column] = node.is_kept if node else False
        self.autoscaler[column] = node.autoscaler if node else 0
        if not (old and node and _grouping_inputs(old) == _grouping_inputs(node)):
            self._clear_groupings()

    def known_columns(self, names: Sequence[str]) -> Ints:
        """Each node's column, or 0 if the node is not known."""
        columns = np.fromiter(map(self.column_of.get, names, repeat(0)), np.intp, len(names))
        return np.where(self.is_known[columns], columns, 0)

    def table(self, sums: ResourceSums, resources: tuple[str, ...], columns: Ints) -> Floats:
        """The amounts in one of the table's `ResourceSums`. Shape (resources, columns)."""
        return sums.table(resources, columns, self.capacity)

    def has_less_than_allocatable(self) -> bool:
        """Whether any node advertises more CPU or memory than it has."""
        return any(self.usable.total[resource] < self.allocatable.total[resource] for resource in MEASURED)

    def _pools(self, labels: tuple[str, ...], default: Strategy) -> Pools:
        return Pools.of(self.records.tolist(), labels, default)

    def _domains(self, topology_key: str) -> Ints:
        """By column: a number for the node's value of the topology key, or 0 if it lacks the label."""
        return _numbered(node.labels.get(topology_key) if node else None for node in self.records)

    def _classes(self, labels: frozenset[str], by_name: bool) -> tuple[list[Node | None], Ints]:
        """One example node of each class, and each column's class. See `NodeClasses`."""

        def traits(node: Node) -> Hashable:
            taints = ((taint.key, taint.value) for taint in node.soft_taints)
            name = node.name if by_name else None
            return name, *map(node.labels.get, labels), *taints

        classes = _numbered(traits(node) if node else None for node in self.records)
        _, first_columns = np.unique(classes, return_index=True)
        return self.records[first_columns].tolist(), classes

    def _clear_groupings(self) -> None:
        for grouping in (self.pools, self.domains, self.classes):
            grouping.cache_clear()


def _grouping_inputs(node: Node) -> object:
    """The parts of a node that its pool, its topology domains and its class depend on."""
    return node.labels, node.soft_taints, node.hard_taints


def _numbered(values: Iterable[Hashable]) -> Ints:
    """A number for each value. Equal values get the same one, and None gets 0."""
    numbers: dict[Hashable, int] = {None: 0}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])

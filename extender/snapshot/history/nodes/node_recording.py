"""Reconstructing from metrics which nodes existed, when, how large they were, and what they used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE, Node, aliases_of
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.history.nodes.node_history import UNITS, FormerNode, NodeHistory, as_series

# Machines of one instance type differ slightly in memory, so sizes within this fraction are the same.
_SIZE_TOLERANCE = 0.02


class NodeMetadataSample(NamedTuple):
    """What one series says about a node other than its usage: address, labels or size."""

    node: str
    steps: Ints
    """The step numbers at which the series has a sample."""
    address: str = ""
    labels: Mapping[str, str] = {}
    allocatable: Mapping[str, float] = {}
    """By resource name, in millicores and bytes."""
    capacity: Mapping[str, float] = {}
    """By resource name, in millicores and bytes."""
    is_listed: bool = False
    """Whether the series is from kube-state-metrics, which reports every node that exists."""


@dataclass
class _NodeMetadata:
    labels: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, float] = field(default_factory=dict)
    capacity: dict[str, float] = field(default_factory=dict)


class NodeRecorder:
    """Builds a `NodeHistory` of `steps` steps. `nodes` are the current nodes."""

    def __init__(self, nodes: Sequence[Node], steps: int) -> None:
        self._current, self._aliases = {node.name: node for node in nodes}, aliases_of(nodes)
        # Usage, with shape (resources, steps) and NaN for no sample.
        self._by_name = defaultdict[str, Floats](lambda: np.full((len(MEASURED), steps), np.nan))
        self._by_address = defaultdict[str, Floats](lambda: np.full((len(MEASURED), steps), np.nan))
        self._seen = defaultdict[str, Flags](lambda: np.zeros(steps, bool))
        self._has_node_list = np.zeros(steps, bool)
        self._metadata = defaultdict[str, _NodeMetadata](_NodeMetadata)
        self._nodes_by_address = defaultdict[str, set[str]](set)
        self._nodes_by_size: dict[tuple[int, ...], list[Node]] = {}
        for node in nodes:
            self._nodes_by_size.setdefault(in_rows(node.capacity), []).append(node)

    def add(self, resource: int, series: Iterable[tuple[str | None, str, Ints, Floats]]) -> None:
        """Add series of (node, address, steps, amounts). A node-exporter series may have no node."""
        for node, address, steps, amounts in series:
            use = self._by_name[node] if node else self._by_address[address]
            use[resource, steps] = np.fmax(use[resource, steps], amounts)
            self.mark_seen(node, steps)

    def mark_seen(self, node: str | None, steps: Ints) -> None:
        if node:
            self._seen[node][steps] = True

    def add_metadata(self, sample: NodeMetadataSample) -> None:
        self.mark_seen(sample.node, sample.steps)
        self._has_node_list[sample.steps] |= sample.is_listed
        if sample.address:
            self._nodes_by_address[sample.address].add(sample.node)
        metadata = self._metadata[sample.node]
        metadata.labels.update(sample.labels)
        metadata.allocatable.update(sample.allocatable)
        metadata.capacity.update(sample.capacity)

    def sample_limits(self) -> SampleLimits:
        """The highest possible samples, from the sizes of current nodes and known former nodes."""
        sizes = {name: metadata.allocatable | metadata.capacity for name, metadata in self._metadata.items()}
        sizes |= {name: dict(node.capacity) for name, node in self._current.items()}
        return SampleLimits.of_sizes(sizes)

    def finish(self, times: Floats) -> tuple[NodeHistory | None, Floats]:
        """Return the history, or None without samples, and the total use of the current nodes.

        `times` has the end of each step. The total use has shape (resources, nodes, steps), in millicores and
        bytes, with NaN for no sample.
        """
        self._assign_addresses()
        gone = {
            name: self._former_node(self._metadata[name])
            for name in sorted(self._seen.keys() - self._current)
        }
        names = [*self._current, *gone]
        shape = len(names), len(MEASURED), len(times)
        use = np.array([self._by_name[name] for name in names]).reshape(shape).transpose(1, 0, 2)
        limits = self.sample_limits()
        highest = np.array([limits.of_key(name) for name in names]).reshape(shape[:2]).T
        use[use > highest[..., None]] = np.nan
        is_sampled = np.isfinite(use).all(axis=0)
        if not is_sampled.any():
            return None, use[:, : len(self._current)]
        existed = np.array(
            [self._existed(name, sampled, times) for name, sampled in zip(names, is_sampled, strict=True)]
        )
        reserved = [
            *(in_rows(node.reserved) for node in self._current.values()),
            *(reservation for _, reservation in gone.values()),
        ]
        is_known = is_sampled & existed
        own_use = np.where(is_known, use - np.array(reserved).T[..., None], 0).clip(0) / UNITS[:, None, None]
        former = {name: node for name, (node, _) in gone.items()}
        return NodeHistory(names, as_series(own_use), existed, is_known, former), use[:, : len(self._current)]

    def _assign_addresses(self) -> None:
        """Assign usage known only by address to the node that had the address at each step."""
        for address, use in self._by_address.items():
            current = self._aliases.get(address) or (address if address in self._seen else None)
            unassigned = np.isfinite(use).any(axis=0)
            holders = sorted(self._nodes_by_address[address] - {current})
            if current:
                holders.append(current)
            for name in holders:
                assigned = unassigned if name == current else unassigned & _with_next_step(self._seen[name])
                self._by_name[name] = np.fmax(self._by_name[name], np.where(assigned, use, np.nan))
                self._seen[name] |= assigned
                unassigned = unassigned & ~assigned

    def _existed(self, name: str, is_sampled: Flags, times: Floats) -> Flags:
        """Whether the node existed at the end of each step. Its first step counts only with a sample."""
        seen, node = self._seen[name], self._current.get(name)
        seen_before = np.concatenate([[seen[0]], np.logical_or.accumulate(seen)[:-1]])
        seen_after = np.concatenate([np.logical_or.accumulate(seen[::-1])[::-1][1:], [seen[-1]]])
        seen_next = np.append(seen[1:], True)
        if node is None:
            # Where kube-state-metrics has data, an unseen node did not exist. Elsewhere it is a gap.
            had_started = is_sampled | (seen_before & (seen | ~self._has_node_list))
            continues = seen_after & (seen_next | ~np.append(self._has_node_list[1:], False))
            return np.asarray(had_started & continues)
        # A name may have been another machine's before this one was created.
        is_created = times - (times[1] - times[0] if len(times) > 1 else 0) >= node.created_at
        is_ours = is_created if node.created_at or not seen.any() else seen_before
        return np.asarray(is_sampled | is_ours | (seen_before & seen & seen_next))

    def _former_node(self, metadata: _NodeMetadata) -> tuple[FormerNode, Floats]:
        """A former node and its reservation. Missing values come from current nodes of the same size."""
        capacity, allocatable = (
            np.array([amounts.get(resource, 0) for resource in MEASURED], float)
            for amounts in (metadata.allocatable | metadata.capacity, metadata.allocatable)
        )
        sizes = (
            size for size in self._nodes_by_size if (abs(capacity - size) <= _SIZE_TOLERANCE * capacity).all()
        )
        same_size = [node for size in sizes for node in self._nodes_by_size[size]]
        if not allocatable.all():
            allocatable = capacity - (in_rows(same_size[0].reserved) if same_size else 0)
        types = {node.labels.get(INSTANCE_TYPE, "") for node in same_size}
        type_label = {INSTANCE_TYPE: min(types)} if len(types) == 1 and min(types) else {}
        usable = np.minimum(allocatable, capacity)
        node = FormerNode((usable * (usable > 0).all()).tolist(), type_label | metadata.labels)
        return node, (capacity - allocatable).clip(0)


def _with_next_step(seen: Flags) -> Flags:
    """Also mark the step after each marked one, since a node seen at a step's end runs into the next."""
    return np.asarray(seen | np.concatenate([[False], seen[:-1]]))

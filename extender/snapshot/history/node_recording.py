"""Piecing together which nodes there were, when, how large, and what they used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.node import INSTANCE_TYPE, Node, aliases_of
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.validation import SampleLimits
from extender.snapshot.history.node_history import UNITS, FormerNode, NodeHistory, as_series

# Machines of one type differ by a little memory.
_SAME_SIZE = 0.02


class NodeMetadataSample(NamedTuple):
    """This is what one series tells of a node, beside its use."""

    node: str
    steps: Ints
    address: str = ""
    labels: Mapping[str, str] = {}
    allocatable: Mapping[str, float] = {}
    capacity: Mapping[str, float] = {}
    is_listed: bool = False
    """The series comes from the API server's list of nodes, so a node that lacks it was not there."""


@dataclass
class _Facts:
    labels: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, float] = field(default_factory=dict)
    capacity: dict[str, float] = field(default_factory=dict)


class NodeRecorder:
    def __init__(self, nodes: Sequence[Node], steps: int) -> None:
        self._today, self._aliases = {node.name: node for node in nodes}, aliases_of(nodes)
        self._by_name, self._by_address = (
            defaultdict[str, Floats](lambda: np.full((len(MEASURED), steps), np.nan)) for _ in range(2)
        )
        self._seen = defaultdict[str, Flags](lambda: np.zeros(steps, bool))
        self._has_a_list = np.zeros(steps, bool)
        self._facts = defaultdict[str, _Facts](_Facts)
        self._holders = defaultdict[str, set[str]](set)
        self._sizes: dict[tuple[int, ...], list[Node]] = {}
        for node in nodes:
            self._sizes.setdefault(in_rows(node.capacity), []).append(node)

    def add(self, resource: int, lines: Iterable[tuple[str | None, str, Ints, Floats]]) -> None:
        """Each has a node, an address, steps and amounts. An exporter's may have only the address."""
        for node, address, steps, amounts in lines:
            use = self._by_name[node] if node else self._by_address[address]
            use[resource, steps] = np.fmax(use[resource, steps], amounts)
            self.saw(node, steps)

    def saw(self, node: str | None, steps: Ints) -> None:
        if node:
            self._seen[node][steps] = True

    def note(self, sighting: NodeMetadataSample) -> None:
        self.saw(sighting.node, sighting.steps)
        self._has_a_list[sighting.steps] |= sighting.is_listed
        if sighting.address:
            self._holders[sighting.address].add(sighting.node)
        facts = self._facts[sighting.node]
        facts.labels.update(sighting.labels)
        facts.allocatable.update(sighting.allocatable)
        facts.capacity.update(sighting.capacity)

    def sample_limits(self) -> SampleLimits:
        """By the sizes of today's nodes, and of those that have gone as far as their series have told."""
        sizes = {name: facts.allocatable | facts.capacity for name, facts in self._facts.items()}
        sizes |= {name: dict(node.capacity) for name, node in self._today.items()}
        return SampleLimits.of_sizes(sizes)

    def finish(self, times: Floats) -> tuple[NodeHistory | None, Floats]:
        """Also give the whole use of today's nodes, by resource, node and step, with NaN for no sample."""
        self._settle_addresses()
        gone = {name: self._described(self._facts[name]) for name in sorted(self._seen.keys() - self._today)}
        names = [*self._today, *gone]
        shape = len(names), len(MEASURED), len(times)
        use = np.array([self._by_name[name] for name in names]).reshape(shape).transpose(1, 0, 2)
        limits = self.sample_limits()
        highest = np.array([limits.of_key(name) for name in names]).reshape(shape[:2]).T
        use[use > highest[..., None]] = np.nan
        is_sampled = np.isfinite(use).all(axis=0)
        if not is_sampled.any():
            return None, use[:, : len(self._today)]
        existed = np.array([self._life(*pair, times) for pair in zip(names, is_sampled, strict=True)])
        reserved = [
            *(in_rows(node.reserved) for node in self._today.values()),
            *(r for _, r in gone.values()),
        ]
        is_known = is_sampled & existed
        own_use = np.where(is_known, use - np.array(reserved).T[..., None], 0).clip(0) / UNITS[:, None, None]
        former = {name: node for name, (node, _) in gone.items()}
        return NodeHistory(names, as_series(own_use), existed, is_known, former), use[:, : len(self._today)]

    def _settle_addresses(self) -> None:
        """An address passes from node to node, so each step goes to the one that was seen then."""
        for address, use in self._by_address.items():
            now = self._aliases.get(address) or (address if address in self._seen else None)
            left = np.isfinite(use).any(axis=0)
            for name in [*sorted(self._holders[address] - {now}), *filter(None, [now])]:
                own = left if name == now else left & _around(self._seen[name])
                self._by_name[name] = np.fmax(self._by_name[name], np.where(own, use, np.nan))
                self._seen[name] |= own
                left = left & ~own

    def _life(self, name: str, is_sampled: Flags, times: Floats) -> Flags:
        """Pick out the steps at whose end the node was there. Its first counts only if it has a sample."""
        seen, node = self._seen[name], self._today.get(name)
        since = np.concatenate([[seen[0]], np.logical_or.accumulate(seen)[:-1]])
        until = np.concatenate([np.logical_or.accumulate(seen[::-1])[::-1][1:], [seen[-1]]])
        if node is None:
            goes_on = until & (np.append(seen[1:], True) | ~np.append(self._has_a_list[1:], False))
            return np.asarray((is_sampled | since & (seen | ~self._has_a_list)) & goes_on)
        # A name may have been another machine's before this one was created.
        is_created = times - (times[1] - times[0] if len(times) > 1 else 0) >= node.created_at
        is_ours = is_created if node.created_at or not seen.any() else since
        return np.asarray(is_sampled | is_ours | since & seen & np.append(seen[1:], True))

    def _described(self, facts: _Facts) -> tuple[FormerNode, Floats]:
        """Also give its reservation. What no series tells is taken from today's nodes of the same size."""
        capacity, allocatable = (
            np.array([amounts.get(resource, 0) for resource in MEASURED], float)
            for amounts in (facts.allocatable | facts.capacity, facts.allocatable)
        )
        sizes = (size for size in self._sizes if (abs(capacity - size) <= _SAME_SIZE * capacity).all())
        twins = [node for size in sizes for node in self._sizes[size]]
        if not allocatable.all():
            allocatable = capacity - (in_rows(twins[0].reserved) if twins else 0)
        types = {node.labels.get(INSTANCE_TYPE, "") for node in twins}
        typed = {INSTANCE_TYPE: min(types)} if len(types) == 1 and min(types) else {}
        usable = np.minimum(allocatable, capacity)
        node = FormerNode((usable * (usable > 0).all()).tolist(), typed | facts.labels)
        return node, (capacity - allocatable).clip(0)


def _around(seen: Flags) -> Flags:
    """A node is sighted at the end of a step, and goes on into the next."""
    return np.asarray(seen | np.concatenate([[False], seen[:-1]]))

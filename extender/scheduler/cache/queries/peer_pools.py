"""Peer pools: pools whose nodes are levelled against each other, because pods can move between them.

A node group usually has one machine size, so most of the imbalance in a cluster lies between its groups.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from extender.arrays import Floats, Ints
from extender.model.constraints.node_needs import NodeNeeds
from extender.model.node import INSTANCE_TYPE, ZONE, Node
from extender.model.pools import is_lasting

# Limits that keep the work small in any cluster. With more than `MAX_POOLS`, no pool has a peer.
MAX_POOLS = 200
_MAX_NEEDS_PER_POOL = 16
_MAX_EXAMPLES_PER_POOL = 8


@dataclass(frozen=True)
class MovableLoad:
    """A copy of part of the pod table, to be read without the lock. Each array is indexed by pod column."""

    records: NDArray[np.object_]
    """The `Pod`, or None for an unused column."""
    pools: Ints
    """The number of the pool that the pod runs in."""
    needs_digest: Ints
    """As in `PodTable`."""
    weights: Floats
    """The pod's share of the cluster's CPU plus its share of the memory, by use. 0 for a per-node pod."""


def peer_groups(nodes: Sequence[Node], pools: Ints, load: MovableLoad) -> Ints:
    """A group number for each node. `pools` has each node's pool number.

    Two pools are in one group if most of the movable load of one may run on the other.
    """
    group_of_pool = np.arange(pools.max(initial=0) + 1)
    examples = _example_nodes(nodes, pools)
    if not 1 < len(examples) <= MAX_POOLS:
        return pools
    suitable_pools: dict[int, Ints] = {}
    for pool in examples:
        # Indexed by pool: how much of this pool's load may run there.
        weight_that_may_run = np.zeros(len(group_of_pool))
        total_weight = 0.0
        for needs, weight in _heaviest_needs(load, pool):
            total_weight += weight
            if needs:
                if needs.digest not in suitable_pools:
                    suitable_pools[needs.digest] = _pools_that_meet(needs, examples)
                weight_that_may_run[suitable_pools[needs.digest]] += weight
        groups_to_merge = group_of_pool[weight_that_may_run > total_weight / 2]
        group_of_pool[np.isin(group_of_pool, groups_to_merge)] = group_of_pool[pool]
    return group_of_pool[pools]


def _pools_that_meet(needs: NodeNeeds, examples: dict[int, list[Node]]) -> Ints:
    pools = [pool for pool, nodes in examples.items() if any(map(needs.are_met_by, nodes))]
    return np.array(pools, np.intp)


def _heaviest_needs(load: MovableLoad, pool: int) -> list[tuple[NodeNeeds | None, float]]:
    """The distinct needs of a pool's pods, each with its pods' total weight. The heaviest comes first."""
    pods = np.flatnonzero((load.pools == pool) & (load.weights > 0))
    _, first_of_kind, kind_of_pod = np.unique(load.needs_digest[pods], return_index=True, return_inverse=True)
    weights = np.bincount(kind_of_pod, load.weights[pods])
    heaviest_kinds = np.argsort(-weights)[:_MAX_NEEDS_PER_POOL]
    return [(load.records[pods[first_of_kind[kind]]].needs, weights[kind]) for kind in heaviest_kinds]


def _example_nodes(nodes: Sequence[Node], pools: Ints) -> dict[int, list[Node]]:
    """By pool: a few nodes that differ from each other, without temporary taints such as a cordon."""
    examples: defaultdict[int, dict[Hashable, Node]] = defaultdict(dict)
    for node, pool in zip(nodes, pools.tolist(), strict=True):
        traits = node.labels.get(ZONE), node.labels.get(INSTANCE_TYPE), len(node.labels)
        if len(examples[pool]) < _MAX_EXAMPLES_PER_POOL and traits not in examples[pool]:
            examples[pool][traits] = replace(node, hard_taints=tuple(filter(is_lasting, node.hard_taints)))
    return {pool: list(by_traits.values()) for pool, by_traits in examples.items()}

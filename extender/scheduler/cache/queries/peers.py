"""Which pools are levelled as one. A node group has one size of machine, and the gain lies between groups."""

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

# These keep the work small whatever the cluster is like. Past the first, each pool stands alone.
MAX_POOLS = 200
_NEEDS_TRIED, _NODES_TRIED = 16, 8


@dataclass(frozen=True)
class MovableLoad:
    """This is a copy from the table of pods, with an entry for each column, to be read without the lock."""

    records: NDArray[np.object_]
    pools: Ints
    needs: Ints
    """This is the digest of the pod's needs."""
    weights: Floats
    """This is its use as a share of the cluster, or 0 if it belongs to its node."""


def peer_groups(nodes: Sequence[Node], pools: Ints, load: MovableLoad) -> Ints:
    """Number the nodes. Two pools share a number if most of the movable load of one may run on the other."""
    groups = np.arange(pools.max(initial=0) + 1)
    examples = _examples(nodes, pools)
    if not 1 < len(examples) <= MAX_POOLS:
        return pools
    suits: dict[int, Ints] = {}
    for pool in examples:
        may_run, tried = np.zeros(len(groups)), 0.0
        for needs, weight in _heaviest_needs(load, pool):
            tried += weight
            if needs:
                if needs.digest not in suits:
                    met = [each for each, some in examples.items() if any(map(needs.are_met_by, some))]
                    suits[needs.digest] = np.array(met, np.intp)
                may_run[suits[needs.digest]] += weight
        groups[np.isin(groups, groups[may_run > tried / 2])] = groups[pool]
    return groups[pools]


def _heaviest_needs(load: MovableLoad, pool: int) -> list[tuple[NodeNeeds | None, float]]:
    pods = np.flatnonzero((load.pools == pool) & (load.weights > 0))
    _, firsts, kinds = np.unique(load.needs[pods], return_index=True, return_inverse=True)
    weights = np.bincount(kinds, load.weights[pods])
    return [
        (load.records[pods[firsts[kind]]].needs, weights[kind])
        for kind in np.argsort(-weights)[:_NEEDS_TRIED]
    ]


def _examples(nodes: Sequence[Node], pools: Ints) -> dict[int, list[Node]]:
    """Give a few unlike nodes of each pool, as they would be without a cordon or the like."""
    unlike: defaultdict[int, dict[Hashable, Node]] = defaultdict(dict)
    for node, pool in zip(nodes, pools.tolist(), strict=True):
        traits = node.labels.get(ZONE), node.labels.get(INSTANCE_TYPE), len(node.labels)
        if len(unlike[pool]) < _NODES_TRIED and traits not in unlike[pool]:
            unlike[pool][traits] = replace(node, hard_taints=tuple(filter(is_lasting, node.hard_taints)))
    return {pool: list(examples.values()) for pool, examples in unlike.items()}

"""Gathering what `spare_nodes` needs from the tables, and keeping its answer for a moment."""

import numpy as np

from extender.arrays import Flags, sum_by
from extender.ledger.indexes.tally import USUAL
from extender.ledger.pools import Pools
from extender.ledger.shelf_life import ShelfLife
from extender.ledger.state import Books
from extender.model.node import ZONE
from extender.model.quantity import is_accelerator
from extender.placement.spare import MOST_REQUESTED, spare_nodes
from extender.usage.estimate import TYPICAL_USE
from extender.usage.resources import MEASURED


class SpareNodes:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._asked: tuple[Pools, float] | None = None
        self._flags: Flags = np.zeros(0, bool)
        self._shelf_life = ShelfLife(books)

    def flags(self, pools: Pools, ceiling: float, now: float) -> Flags:
        """Say of each column of the table of nodes whether its pool could do without it."""
        books, asked = self._books, self._asked
        is_same = asked and asked[0] is pools and asked[1] == ceiling
        if not is_same or self._shelf_life.is_over(now):
            books.usage.bring_up_to_date(now)
            self._asked, self._flags = (pools, ceiling), _work_out(books, pools, ceiling)
            self._shelf_life.renew(now)
        return self._flags


def _work_out(books: Books, pools: Pools, ceiling: float) -> Flags:
    nodes, usage = books.nodes, books.usage
    # Of equal nodes the last by name is spare first, since the first by name is the first to get a pod.
    columns = nodes.by_name().columns[::-1]
    resources = (*USUAL, *filter(is_accelerator, nodes.allocatable.total))
    allocatable, bound, held, per_node = (
        nodes.table(tally, resources, columns)
        for tally in (nodes.allocatable, nodes.bound_requests, nodes.held_requests, nodes.per_node_requests)
    )
    staying = np.flatnonzero(books.pods.is_per_node)
    staying_use = sum_by(
        books.pods.node[staying], usage.pods.estimate[TYPICAL_USE][:, staying], nodes.capacity
    )
    staying_use = staying_use[:, columns] + usage.nodes.counted_outside_pods[TYPICAL_USE][:, columns]
    use = usage.nodes.bound[TYPICAL_USE][:, columns] + usage.nodes.held[TYPICAL_USE][:, columns]

    # The rows are those of the requests, and then those of use. What belongs to a node goes away with it.
    measured, usual = slice(len(MEASURED)), slice(len(USUAL))
    limits = np.concatenate([allocatable, ceiling * allocatable[measured]])
    limits[usual] *= MOST_REQUESTED
    is_open = pools.is_open[columns]
    offers = (limits - np.concatenate([per_node, staying_use])) * is_open
    movable = np.concatenate([bound + held - per_node, use - staying_use])
    slack = sum_by(pools.of_node[columns], offers - movable, len(pools.names))

    fullness = (movable[measured] / np.maximum(allocatable[measured], 1)).max(axis=0)
    order = np.flatnonzero(is_open)[fullness[is_open].argsort(kind="stable")]
    ordered = columns[order]
    is_removable = ~pools.is_kept[ordered] & (nodes.keeping_pods[ordered] == 0)
    flags = np.zeros(nodes.capacity, bool)
    zones = nodes.domains(ZONE)[ordered]
    flags[ordered] = spare_nodes(pools.of_node[ordered], zones, is_removable, offers[:, order], slack)
    return flags

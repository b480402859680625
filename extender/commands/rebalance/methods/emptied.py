"""Nodes that were emptied and have not been removed, as when their node group is at its minimum size."""

from collections import Counter

import numpy as np

from extender import logs
from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.methods.method import NoPlan
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.eviction.journal import EmptiedNode, Journal

# Cluster Autoscaler waits 10 minutes, and 10 more after it has added a node anywhere.
REMOVED_WITHIN_SECONDS = 1800


class EmptiedNodes:
    """Tracks emptied nodes in the journal, so that no pod is evicted for a scale-down that will not come."""

    def __init__(self, cluster: ClusterReader, store: JournalStore) -> None:
        self._cluster = cluster
        self._store = store
        self.overdue: list[str] = []
        """The emptied nodes that should have been removed by now."""

    def add(self, node: str) -> None:
        record = EmptiedNode(self._cluster.now())
        self._store.change(lambda journal: journal.emptied.update({node: record}))

    def excluded_nodes(self, pools: PoolLoads) -> dict[str, str]:
        """The nodes that must not be emptied, with the reason for each.

        They are the nodes that were emptied before, and every node in the pool of one that is overdue and
        still empty.
        """
        emptied = self._review(pools)
        names = pools.nodes.names
        excluded: dict[str, str] = {}
        for node in self.overdue:
            column = names.index(node)
            if pools.is_spare[column] and not pools.nodes.is_in_use[column]:
                reason = f"{node} is already empty, but the autoscaler has not removed it"
                for other in np.flatnonzero(pools.pool == pools.pool[column]):
                    excluded[names[other]] = reason
        return excluded | dict.fromkeys(emptied, NoPlan.EMPTIED_BEFORE)

    def _review(self, pools: PoolLoads) -> dict[str, EmptiedNode]:
        """Update the journal's emptied nodes, and report those that have just become overdue."""
        before = self._store.read().emptied
        now = self._cluster.now()
        sizes = Counter(pools.pool.tolist())
        pool_size_of = {
            node: sizes[pool] for node, pool in zip(pools.nodes.names, pools.pool.tolist(), strict=True)
        }
        emptied: dict[str, EmptiedNode] = {}
        newly_overdue = []
        for node, record in before.items():
            # A pool whose size has changed is not stuck at its minimum, so its nodes are forgotten.
            if node not in pool_size_of or record.pool_size not in (None, pool_size_of[node]):
                continue
            if not record.pool_size and now - record.at >= REMOVED_WITHIN_SECONDS:
                emptied[node] = EmptiedNode(record.at, pool_size_of[node])
                newly_overdue.append(node)
            else:
                emptied[node] = record

        def edit(journal: Journal) -> None:
            journal.emptied = emptied

        if emptied != before:
            self._store.change(edit)
        for node in newly_overdue:
            self._report(node)
        self.overdue = [node for node, record in emptied.items() if record.pool_size]
        return emptied

    def _report(self, node: str) -> None:
        message = (
            f"{node} was emptied, and has not been removed in {REMOVED_WITHIN_SECONDS // 60} minutes. "
            "Its node group may be at its minimum size. "
            "It is not emptied again until its pool's size changes."
        )
        logs.warning("an emptied node has not been removed", node=node, reason=message)
        self._cluster.record(Event(f"/Node/{node}", node, "NotRemoved", message, is_warning=True))

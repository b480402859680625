"""Nodes that were emptied and did not go, as when their group is at its minimum size."""

from collections import Counter

import numpy as np

from extender import logs
from extender.clients.api_server.events import Event
from extender.commands.rebalance.evicting.cluster import ClusterReader
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.eviction.journal import Emptied

# Cluster Autoscaler waits 10 minutes, and 10 more after it has added a node anywhere.
REMOVED_WITHIN_SECONDS = 1800
EMPTIED_BEFORE = "it was emptied before, and its autoscaler has not removed it"


class EmptiedNodes:
    def __init__(self, cluster: ClusterReader, store: JournalStore) -> None:
        self._cluster, self._store = cluster, store
        self.staying: list[str] = []
        """These should have gone by now."""

    def note(self, node: str) -> None:
        entry = Emptied(self._cluster.now())
        self._store.change(lambda journal: journal.emptied.update({node: entry}))

    def barred(self, pools: PoolLoads) -> dict[str, str]:
        """Say why each node that must not be emptied may not be."""
        emptied, names = self._review(pools), pools.nodes.names
        barred: dict[str, str] = {}
        for node in (names.index(name) for name in self.staying):
            if pools.is_spare[node] and not pools.nodes.is_in_use[node]:
                reason = f"{names[node]} is empty already, and its autoscaler has not removed it"
                barred |= {names[other]: reason for other in np.flatnonzero(pools.pool == pools.pool[node])}
        return barred | dict.fromkeys(emptied, EMPTIED_BEFORE)

    def _review(self, pools: PoolLoads) -> dict[str, Emptied]:
        """A pool whose size has changed was not stuck at its minimum, or is not now, so it starts afresh."""
        before, now = self._store.read().emptied, self._cluster.now()
        sizes = Counter(pools.pool.tolist())
        size_of = {
            name: sizes[pool] for name, pool in zip(pools.nodes.names, pools.pool.tolist(), strict=True)
        }
        emptied = {
            node: each
            for node, each in before.items()
            if node in size_of and each.pool_size in (None, size_of[node])
        }
        overdue = [n for n, e in emptied.items() if not e.pool_size and now - e.at >= REMOVED_WITHIN_SECONDS]
        emptied |= {node: Emptied(emptied[node].at, size_of[node]) for node in overdue}
        if emptied != before:
            self._store.change(lambda journal: setattr(journal, "emptied", emptied))
        for node in overdue:
            message = (
                f"{node} was emptied, and has not been removed in {REMOVED_WITHIN_SECONDS // 60} minutes. "
                "Its group may be at its minimum size. "
                "It is not emptied again until its pool's size changes."
            )
            logs.warning("an emptied node stays", node=node, reason=message)
            self._cluster.record(Event(f"/Node/{node}", node, "NotRemoved", message, is_warning=True))
        self.staying = [node for node, each in emptied.items() if each.pool_size]
        return emptied

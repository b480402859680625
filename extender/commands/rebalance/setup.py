"""What both forms of `rebalance` need before they may evict."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from extender.clients.api_server.client import Client
from extender.clients.api_server.leases import LeaseLock, NotHeldError
from extender.clients.api_server.scheduler_check import SchedulerCheck
from extender.commands.rebalance.evicting.cluster import ApiServerCluster
from extender.commands.rebalance.evicting.evictor import Evictor
from extender.commands.rebalance.evicting.journal_store import (
    InMemoryJournalStore,
    JournalStore,
    LeaseJournalStore,
    lease_name,
)
from extender.model import api
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import EvictionLimits


def connect(
    client: Client,
    limits: EvictionLimits,
    flags: dict[str, Any],
    pods: Callable[[], Iterable[tuple[api.Pod, Pod]]],
    stack: ExitStack,
) -> tuple[ApiServerCluster, JournalStore, Evictor | None]:
    """The cluster, the journal's store and, with --apply, the evictor.

    With --apply, it holds the Lease until `stack` closes. Only --watch waits for another holder.
    """
    if not flags["apply"]:
        return ApiServerCluster(client, None), InMemoryJournalStore(), None
    scheduler = SchedulerCheck(client, limits.scheduler_name, flags["scheduler_lease"], pods, flags["wait"])
    cluster = ApiServerCluster(client, scheduler.why_not_working)
    # A permission that is missing should stop us now, and not when a node is hot.
    cluster.controllers(limits.namespaces or ["default"])
    lease = LeaseLock(client, scheduler.namespace_of_lease(), lease_name(limits.scheduler_name))
    try:
        lease.renew()
    except NotHeldError:
        if not flags["watch"]:
            raise
    stack.enter_context(lease.keep_renewed())
    store = LeaseJournalStore(lease)
    return cluster, store, Evictor(cluster, store, limits, flags["wait"])

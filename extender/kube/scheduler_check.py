"""Whether the scheduler that must place a replacement is at work."""

import time
from collections.abc import Iterator
from datetime import datetime

from extender import logs
from extender.kube.client import Client
from extender.kube.leases import LeaseSpec, leases_named
from extender.kube.listing import list_pods
from extender.ledger.inventory import Inventory
from extender.model import api
from extender.model.errors import PlimsollError
from extender.model.eviction import was_created_on_node
from extender.model.pod import DEFAULT_SCHEDULER

PATIENCE_SECONDS = 10
"""A working scheduler attempts a new pod, and renews its lease, well within this."""
_POLL_SECONDS = 0.5


class SchedulerCheck:
    """`lease` is a namespace and a name. Without one, we look where such a scheduler usually has it."""

    def __init__(
        self, client: Client, name: str, lease: tuple[str, str] | None, inventory: Inventory, wait: float
    ) -> None:
        self._client = client
        self._name = name
        self._lease_is_named = lease is not None
        self._lease = lease or (
            ("kube-system", "kube-scheduler") if name == DEFAULT_SCHEDULER else ("", name)
        )
        self._last_placed_at = _last_placed_at(inventory, name)
        self._patience = min(wait, PATIENCE_SECONDS)

    def require_placing(self) -> None:
        if sign := self._lapsed_lease() or self._ignored_pod():
            raise PlimsollError(
                f"refusing to evict while the scheduler {self._name} is not placing pods: {sign}"
            )

    def _ignored_pod(self) -> str | None:
        """A busy cluster always has a new pod waiting, so only those that go on waiting count."""
        waiting = self._unattempted()
        if not waiting:
            return None
        for _ in self._polls():
            waiting = {uid: key for uid, key in self._unattempted().items() if uid in waiting}
            if not waiting:
                return None
        return f"it has not attempted {min(waiting.values())}"

    def _unattempted(self) -> dict[str, str]:
        return {
            pod.uid: pod.key
            for _, pod in list_pods(self._client, fields="spec.nodeName=")
            if pod.awaits == self._name and not (pod.terminating or pod.finished)
        }

    def _lapsed_lease(self) -> str | None:
        leases = self._leases()
        if leases is None:
            if self._lease_is_named:
                logs.warning("may not list the scheduler's lease, so going by pods alone")
            return None
        # A scheduler may run without leader election. A lease that ended before its last pod is a leftover.
        if not self._lease_is_named and all(lease.ends_at < self._last_placed_at for lease in leases):
            return None
        if any(lease.holder_identity and lease.ends_at > time.time() for lease in leases):
            return None
        # Our clock may be ahead of the scheduler's, or a standby may be taking over.
        if any(_renewals(self._leases() or []) - _renewals(leases) for _ in self._polls()):
            return None
        lease = "/".join(filter(None, self._lease))
        return f"nobody holds its lease {lease}" if leases else f"there is no lease {lease}"

    def _leases(self) -> list[LeaseSpec] | None:
        leases = leases_named(self._client, *self._lease)
        return None if leases is None else [lease.spec for lease in leases]

    def _polls(self) -> Iterator[None]:
        deadline = time.monotonic() + self._patience
        while (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL_SECONDS, remaining))
            yield


def _renewals(leases: list[LeaseSpec]) -> set[datetime | None]:
    return {lease.renew_time for lease in leases if lease.holder_identity}


def _last_placed_at(inventory: Inventory, scheduler_name: str) -> float:
    placed = (
        pod.created_at
        for pod, source in zip(inventory.pods, inventory.pod_objects, strict=True)
        if pod.node and not was_created_on_node(source)
        if (api.parts(source)[1].scheduler_name or DEFAULT_SCHEDULER) == scheduler_name
    )
    return max(placed, default=0)

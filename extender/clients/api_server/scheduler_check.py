"""Checking, before an eviction, that the scheduler that must place the replacement is working."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from extender.clients.api_server.client import Client
from extender.clients.api_server.extender_check import why_not_deciding
from extender.clients.api_server.leases import Lease, leases_named
from extender.clients.api_server.listing import list_pods
from extender.model import api
from extender.model.disruption.eviction import was_created_on_node
from extender.model.errors import PlimsollError
from extender.model.pod import DEFAULT_SCHEDULER, Pod

MAX_WAIT_SECONDS = 10
"""A working scheduler attempts a new pod, and renews its lease, well within this time."""
_POLL_SECONDS = 0.5


class SchedulerCheck:
    """Checks the scheduler called `name`, by its lease, its pending pods and its Plimsoll.

    `lease` is a namespace and a name, or None to look in the usual place. `wait` is the most seconds to watch
    for progress before reporting a problem.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        lease: tuple[str, str] | None,
        pods: Callable[[], Iterable[tuple[api.Pod, Pod]]],
        wait: float,
    ) -> None:
        self._client, self._name, self._pods = client, name, pods
        self._lease_is_named = lease is not None
        self._lease = lease or (
            ("kube-system", "kube-scheduler") if name == DEFAULT_SCHEDULER else ("", name)
        )
        self._wait_seconds = min(wait, MAX_WAIT_SECONDS)

    def namespace_of_lease(self) -> str:
        """The namespace of the scheduler's lease, or `default` if it has none."""
        found = sorted(lease.metadata.namespace for lease in self._leases())
        return self._lease[0] if self._lease_is_named else next(iter(found), "default")

    def why_not_working(self) -> str | None:
        """What is wrong with the scheduler, as the rest of a sentence about it, or None if it works."""
        leases = self._leases()
        if problem := self._lease_problem(leases) or self._pending_pod_problem():
            return f"is not placing pods: {problem}"
        for lease in leases:
            holder = lease.spec.holder_identity
            if holder and (problem := why_not_deciding(self._client, lease.metadata.namespace, holder)):
                return f"places pods as the default scheduler does: {problem}"
        return None

    def _pending_pod_problem(self) -> str | None:
        """Name a pod that stays unattempted throughout the wait. A busy cluster always has a new one."""
        waiting = self._unattempted_pods()
        if not waiting:
            return None
        for _ in self._polls():
            waiting = {uid: key for uid, key in self._unattempted_pods().items() if uid in waiting}
            if not waiting:
                return None
        return f"it has not attempted {min(waiting.values())}"

    def _unattempted_pods(self) -> dict[str, str]:
        """The namespace/name of each pod that the scheduler has not yet attempted, by UID."""
        return {
            pod.uid: pod.key
            for _, pod in list_pods(self._client, fields="spec.nodeName=", as_templates=True)
            if pod.awaited_scheduler == self._name and not (pod.terminating or pod.finished)
        }

    def _lease_problem(self, leases: list[Lease]) -> str | None:
        if any(lease.spec.holder_identity and lease.spec.ends_at > time.time() for lease in leases):
            return None
        # A scheduler may run without leader election. A lease that ended before its last pod is a leftover.
        if not self._lease_is_named and all(lease.spec.ends_at < self._last_placed_at() for lease in leases):
            return None
        # Our clock may be ahead of the scheduler's, or a standby may be taking over.
        if any(_renewals(self._leases()) - _renewals(leases) for _ in self._polls()):
            return None
        lease = "/".join(filter(None, self._lease))
        return f"nobody holds its lease {lease}" if leases else f"there is no lease {lease}"

    def _leases(self) -> list[Lease]:
        if (leases := leases_named(self._client, *self._lease)) is None:
            lease = "/".join(filter(None, self._lease))
            raise PlimsollError(
                f"--apply needs the permission to list leases, to see the scheduler's, {lease}"
            )
        return leases

    def _last_placed_at(self) -> float:
        placed = (
            pod.created_at
            for source, pod in self._pods()
            if pod.node and not was_created_on_node(source)
            if (api.parts(source)[1].scheduler_name or DEFAULT_SCHEDULER) == self._name
        )
        return max(placed, default=0)

    def _polls(self) -> Iterator[None]:
        deadline = time.monotonic() + self._wait_seconds
        while (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL_SECONDS, remaining))
            yield


def _renewals(leases: list[Lease]) -> set[datetime | None]:
    return {lease.spec.renew_time for lease in leases if lease.spec.holder_identity}

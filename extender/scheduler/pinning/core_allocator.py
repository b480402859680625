"""Which cores of a node are taken: by bound pods, by bindings in progress, and by pods that are only held."""

from collections.abc import Iterable
from dataclasses import dataclass

from extender.model.pinned_cores import CORE, MAX_CORES, Cores
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.pinning.allocation import PinningRefusal, allocate, take

# A binding whose response was lost may still have been written. After this long, the watch has shown it.
RESERVATION_SECONDS = 600


@dataclass(frozen=True, eq=False)
class CoreReservation:
    """The cores set aside for one binding, until the watch shows how it ended."""

    uid: str
    node: str
    cores: Cores
    reserved_at: float


class CoreAllocator:
    """Finds cores for pods, from the cache's pinned pods and the reservations of bindings in progress.

    It has no lock of its own. On a live cache, call it inside `cache.deciding()`.
    """

    def __init__(self, cache: ClusterCache, max_shared: int | None) -> None:
        self._cache = cache
        self._max_shared = max_shared
        self._reservations: dict[str, list[CoreReservation]] = {}

    def free(self, name: str, for_uid: str = "", listed: Iterable[Pod] = ()) -> list[int] | None:
        """Each core's free millicores, or None for a node that has not been seen.

        The reservations of the pod `for_uid` do not count, since a pod is bound only once. `listed` are the
        node's pods from a list call that was just made, which may be ahead of the watch.
        """
        node = self._cache.node(name)
        if node is None:
            return None
        free = [CORE] * min(node.allocatable.get(CPU, 0) // CORE, MAX_CORES)
        # Where the list and the cache both have a pod's cores, the cache has the original assignment.
        shown = [*listed, *self._cache.pinned_pods(name)]
        assigned = {pod.uid: pod.cores for pod in shown if pod.cores and not pod.finished}
        reserved = {
            (reservation.uid, reservation.cores)
            for reservation in self._active_reservations(name)
            if reservation.uid != for_uid
        }
        for _, cores in {*assigned.items(), *reserved}:
            take(free, cores)
        return free

    def cores_for(self, pod: Pod, node: str, listed: Iterable[Pod] = ()) -> Cores | PinningRefusal:
        """The cores that the pod would get on the node now. `listed` is as in `free`."""
        return self._allocate(pod, self.free(node, pod.uid, listed))

    def cores_after_held_pods(self, pod: Pod, node: str) -> Cores | PinningRefusal:
        """Like `cores_for`, but leaves room for the node's held pods, which are about to be bound."""
        free = self.free(node, pod.uid)
        reserved = {reservation.uid for reservation in self._reservations.get(node, ())}
        for other in self._cache.pinned_pods(node):
            if free and other.cores is None and other.uid not in reserved:
                cores = self._allocate(other, free)
                if not isinstance(cores, PinningRefusal):
                    take(free, cores)
        return self._allocate(pod, free)

    def reserve(self, uid: str, node: str, cores: Cores) -> CoreReservation:
        # A node that nobody asks about again would otherwise keep its old reservations for ever.
        for name in list(self._reservations):
            self._active_reservations(name)
        reservation = CoreReservation(uid, node, cores, self._cache.clock())
        self._reservations.setdefault(node, []).append(reservation)
        return reservation

    def release(self, reservation: CoreReservation) -> None:
        if reservation in self._reservations.get(reservation.node, ()):
            self._reservations[reservation.node].remove(reservation)

    def _active_reservations(self, node: str) -> list[CoreReservation]:
        """The node's reservations, after dropping those that expired or whose pod is bound or gone."""
        oldest = self._cache.clock() - RESERVATION_SECONDS
        kept = [
            reservation
            for reservation in self._reservations.pop(node, ())
            if reservation.reserved_at > oldest and not self._cache.is_bound_or_gone(reservation.uid)
        ]
        if kept:
            self._reservations[node] = kept
        return kept

    def _allocate(self, pod: Pod, free: list[int] | None) -> Cores | PinningRefusal:
        if free is None:
            return PinningRefusal.UNKNOWN_NODE
        return allocate(free, pod.requests.get(CPU, 0), self._max_shared)

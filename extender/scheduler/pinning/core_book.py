"""Who has which core: bound pods, bindings under way, and pods that are only held."""

from collections.abc import Iterable
from dataclasses import dataclass

from extender.model.pinned_cores import CORE, MAX_CORES, Cores
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.pinning.allocation import Refusal, allocate, take

# A binding whose answer was lost may still have been written. By now the watch would have shown it.
RESERVATION_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Reservation:
    uid: str
    node: str
    cores: Cores
    at: float


class CoreBook:
    """The cache's pinned pods, and reservations for bindings under way. It uses the cache's lock."""

    def __init__(self, cache: ClusterCache, max_shared: int | None) -> None:
        self._cache = cache
        self._max_shared = max_shared
        self._reservations: dict[str, list[Reservation]] = {}

    def free(self, name: str, for_uid: str = "", listed: Iterable[Pod] = ()) -> list[int] | None:
        """Give each core's free millicores, or None for a node that has not been seen.

        A pod binds only once, so its own earlier attempts do not count against it. `listed` are the node's
        pods as the API server has just given them, which may be ahead of the watch.
        """
        node = self._cache.node(name)
        if node is None:
            return None
        free = [CORE] * min(node.allocatable.get(CPU, 0) // CORE, MAX_CORES)
        # Where the list and the cache both have a pod's cores, the cache's are those that it was given.
        shown = [*listed, *self._cache.pinned_pods(name)]
        given = {pod.uid: pod.cores for pod in shown if pod.cores and not pod.finished}
        reserved = {(each.uid, each.cores) for each in self._in_force(name) if each.uid != for_uid}
        for _, cores in {*given.items(), *reserved}:
            take(free, cores)
        return free

    def cores_for(self, pod: Pod, node: str, listed: Iterable[Pod] = ()) -> Cores | Refusal:
        return self._allocate(pod, self.free(node, pod.uid, listed))

    def cores_after_held_pods(self, pod: Pod, node: str) -> Cores | Refusal:
        """Leave room for the pods that are held on the node, since they will ask for cores in a moment."""
        free = self.free(node, pod.uid)
        reserved = {each.uid for each in self._reservations.get(node, ())}
        for other in self._cache.pinned_pods(node):
            if free and other.cores is None and other.uid not in reserved:
                cores = self._allocate(other, free)
                if not isinstance(cores, Refusal):
                    take(free, cores)
        return self._allocate(pod, free)

    def reserve(self, uid: str, node: str, cores: Cores) -> Reservation:
        # A node that nobody asks about again would otherwise keep its old reservations for ever.
        for name in list(self._reservations):
            self._in_force(name)
        reservation = Reservation(uid, node, cores, self._cache.clock())
        self._reservations.setdefault(node, []).append(reservation)
        return reservation

    def release(self, reservation: Reservation) -> None:
        if reservation in self._reservations.get(reservation.node, ()):
            self._reservations[reservation.node].remove(reservation)

    def _in_force(self, node: str) -> list[Reservation]:
        """Once the watch has shown a pod bound or gone, that says how all its bindings ended."""
        oldest = self._cache.clock() - RESERVATION_SECONDS
        kept = [
            r for r in self._reservations.pop(node, ()) if r.at > oldest and not self._cache.is_settled(r.uid)
        ]
        if kept:
            self._reservations[node] = kept
        return kept

    def _allocate(self, pod: Pod, free: list[int] | None) -> Cores | Refusal:
        if free is None:
            return Refusal.UNKNOWN_NODE
        return allocate(free, pod.requests.get(CPU, 0), self._max_shared)

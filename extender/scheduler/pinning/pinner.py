"""The filter and bind verbs for pods that ask for pinned cores.

They never fall back to the default scheduler, since the pod would then run unpinned.
"""

import threading
from collections.abc import Sequence
from typing import Protocol

from extender import logs
from extender.bounded_dict import BoundedDict
from extender.model.errors import PlimsollError
from extender.model.pinned_cores import CPUSET, PIN_CPU
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.pinning.allocation import PinningRefusal
from extender.scheduler.pinning.core_allocator import CoreAllocator, CoreReservation

MAX_REMEMBERED = 10_000
# Each binding occupies one of the server's connections while it waits for the API server.
MAX_BINDINGS_AT_ONCE = 32


class Binder(Protocol):
    """The calls to the API server that binding a pinned pod needs."""

    def claim(self, pod: Pod, node: str) -> str:
        """Make any Binding to the node that another replica has in flight fail.

        Returns the pod's resourceVersion.
        """

    def pods_on(self, node: str) -> Sequence[Pod]:
        """List the node's pods from the API server, which may be ahead of the watch."""

    def bind(self, pod: Pod, node: str, annotations: dict[str, str], version: str = "") -> None:
        """Write the pod's Binding, unless the pod has changed since the resourceVersion `version`."""


class NotBoundError(PlimsollError):
    """The Binding was certainly not written. After any other error, it may have been."""


class Pinner:
    """Filters nodes by their free cores, and binds each pod with annotations that name its cores."""

    def __init__(self, cache: ClusterCache, max_shared: int | None, binder: Binder) -> None:
        self._cache = cache
        self.allocator = CoreAllocator(cache, max_shared)
        self._binder = binder
        self._binding_slots = threading.Semaphore(MAX_BINDINGS_AT_ONCE)
        # A bind call has only the pod's name and UID, so the pod is remembered from the filter call.
        self._filtered_pods = BoundedDict[str, Pod](MAX_REMEMBERED)

    def filter(self, pod: Pod, names: Sequence[str]) -> dict[str, PinningRefusal]:
        """The nodes on which the pod cannot be pinned, each with the reason."""
        refusals: dict[str, PinningRefusal] = {}

        def some_have_cores() -> bool:
            refusals.clear()
            for name in names:
                cores = self.allocator.cores_after_held_pods(pod, name)
                if isinstance(cores, PinningRefusal):
                    refusals[name] = cores
            return len(refusals) < len(set(names))

        with self._cache.deciding():
            self._require_a_current_cache()
            # A new attempt begins with this filter. A hold from the last one would keep cores from others.
            self._cache.release_hold(pod.uid, binding_failed=True)
            self._filtered_pods.put(pod.uid, pod)
            # A pod that ends makes kube-scheduler try again at once, perhaps before our watch has shown it.
            if PIN_CPU in pod.requests:
                self._cache.wait_for_watch(some_have_cores)
        return refusals

    def bind(self, uid: str, node: str) -> None:
        """Assign cores to a pod that has passed `filter`, and bind it to the node."""
        if not self._binding_slots.acquire(blocking=False):
            self._cache.release_hold(uid, binding_failed=False)
            raise NotBoundError(f"{MAX_BINDINGS_AT_ONCE} bindings are waiting for the API server already")
        try:
            self._bind(uid, node)
        except PlimsollError:
            self._cache.release_hold(uid, binding_failed=True)
            raise
        finally:
            self._binding_slots.release()

    def _bind(self, uid: str, node: str) -> None:
        """Reserve the cores under the cache's lock, and call the API server outside it."""
        self._require_a_current_cache()
        pod = self._filtered_pods.get(uid)
        if pod is None:
            raise NotBoundError("the pod has not been through /cores/filter since Plimsoll started")
        if PIN_CPU not in pod.requests:
            self._binder.bind(pod, node, {})
            return
        version = self._binder.claim(pod, node)
        # The replica that led before us may have given cores away that our watch has not shown yet.
        reservation = self._reserve(pod, node, self._binder.pods_on(node))
        annotations = reservation.cores.annotations()
        try:
            self._binder.bind(pod, node, annotations, version)
        except NotBoundError:
            with self._cache.deciding():
                self.allocator.release(reservation)
            raise
        logs.info("pinned", pod=pod.key, node=node, cpuset=annotations[CPUSET])

    def _reserve(self, pod: Pod, node: str, listed: Sequence[Pod]) -> CoreReservation:
        with self._cache.deciding():
            cores = self.allocator.cores_for(pod, node, listed)
            if isinstance(cores, PinningRefusal):
                raise NotBoundError(f"the cores have gone meanwhile: {cores}")
            return self.allocator.reserve(pod.uid, node, cores)

    def _require_a_current_cache(self) -> None:
        if problem := self._cache.sync.problem():
            raise NotBoundError(f"cannot tell which cores are free: {problem}")

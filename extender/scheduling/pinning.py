"""The two verbs for pinned pods. They never step aside, since the pod would then run unpinned."""

from collections import OrderedDict
from collections.abc import Callable

from extender import logs
from extender.ledger import Ledger
from extender.ledger.cores import Reservation
from extender.model.cores import CPUSET, PIN_CPU, Cores
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.placement.cores import Refusal, allocate
from extender.scheduling import scheduler
from extender.scheduling.question import Question

MAX_REMEMBERED = 10_000

Bind = Callable[[Pod, str, dict[str, str]], None]
"""Writes a pod's Binding to a node, with annotations."""


class NotBoundError(PlimsollError):
    """The binding surely was not written. After any other error it may have been."""


class Pinner:
    def __init__(self, ledger: Ledger, max_shared: int | None, bind: Bind) -> None:
        self._ledger = ledger
        self._max_shared = max_shared
        self._bind = bind
        # A call to bind carries no pod.
        self._filtered: OrderedDict[str, Pod] = OrderedDict()

    def filter(self, question: Question) -> dict[str, Refusal]:
        """The candidates where the pod cannot be pinned, each with the reason."""
        pod, refusals = question.pod, dict[str, Refusal]()

        def some_have_cores() -> bool:
            refusals.clear()
            for name in question.names:
                if isinstance(cores := self._allocate(pod, name, after_holds=True), Refusal):
                    refusals[name] = cores
            return len(refusals) < len(question.names)

        with self._ledger.lock:
            self._require_a_current_ledger()
            # This filter comes first in a new attempt. A hold from the last one would keep cores from others.
            self._ledger.reconsider(pod.uid, binding_failed=True)
            self._filtered[pod.uid] = pod
            self._filtered.move_to_end(pod.uid)
            if len(self._filtered) > MAX_REMEMBERED:
                self._filtered.popitem(last=False)
            # A pod that ends makes kube-scheduler try again at once, perhaps before our watch has shown it.
            if PIN_CPU in pod.requests:
                self._ledger.lock.wait_for(some_have_cores, scheduler.WATCH_LAG_SECONDS)
        return refusals

    def bind(self, uid: str, node: str) -> None:
        """Take the cores under the lock, and write the Binding outside it."""
        reservation = None
        try:
            with self._ledger.lock:
                pod, reservation = self._reserve(uid, node)
            annotations = reservation.cores.annotations() if PIN_CPU in pod.requests else {}
            self._bind(pod, node, annotations)
        except PlimsollError as error:
            with self._ledger.lock:
                self._ledger.reconsider(uid, binding_failed=True)
                if reservation and isinstance(error, NotBoundError):
                    self._ledger.cores.release(reservation)
            raise
        logs.info("pinned", pod=pod.key, node=node, cpuset=annotations.get(CPUSET))

    def _reserve(self, uid: str, node: str) -> tuple[Pod, Reservation]:
        self._require_a_current_ledger()
        pod = self._filtered.get(uid)
        if pod is None:
            raise NotBoundError("the pod has not been through /cores/filter since Plimsoll started")
        cores = (
            self._allocate(pod, node, after_holds=False) if PIN_CPU in pod.requests else Cores((), None, 0)
        )
        if isinstance(cores, Refusal):
            raise NotBoundError(f"the cores have gone meanwhile: {cores}")
        reservation = Reservation(uid, node, cores, self._ledger.clock())
        self._ledger.cores.reserve(reservation)
        return pod, reservation

    def _allocate(self, pod: Pod, node: str, after_holds: bool) -> Cores | Refusal:
        free = self._ledger.free_cores(node, pod.uid)
        if free is None:
            return Refusal.UNKNOWN_NODE
        if after_holds:
            self._ledger.cores.take_for_held_pods(free, node, self._max_shared)
        return allocate(free, pod.requests.get(CPU, 0), self._max_shared)

    def _require_a_current_ledger(self) -> None:
        if problem := self._ledger.sync.problem():
            raise NotBoundError(f"cannot tell which cores are free: {problem}")

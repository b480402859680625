"""Carrying out one move: the check just before, the eviction, and the wait for its replacement."""

from collections.abc import Callable
from datetime import UTC, datetime

from extender.kube.events import Event
from extender.kube.evicting import FORBIDDEN, GONE, NOT_AUTHORIZED
from extender.model.controllers import Controller
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.placement.policy import Strategy, own_strategy
from extender.rebalance.cluster import Cluster
from extender.rebalance.eligibility import LAST_REPLICA, Eligibility, Limits, is_available
from extender.rebalance.journal import Entry, Journal, Keeper
from extender.rebalance.movable import Eviction
from extender.recent import Recent
from extender.whatif.pod_info import PodInfo

POLL_SECONDS = 1
MOVED, FAILED, CAME_BACK, MISPLACED = "moved", "failed", "came back", "misplaced"


class SchedulerError(PlimsollError):
    pass


class BackingOffError(PlimsollError):
    pass


class SetbackError(PlimsollError):
    """A pod was evicted, and its replacement went wrong."""

    def __init__(self, result: str, message: str) -> None:
        super().__init__(f"stopping: {message}")
        self.result, self.cause = result, message


class Evictor:
    def __init__(self, cluster: Cluster, keeper: Keeper, limits: Limits, wait_seconds: float) -> None:
        self._cluster, self._keeper, self._limits = cluster, keeper, limits
        self._wait_seconds = wait_seconds
        self._refusals: set[str] = set()
        self._replaced = Recent[str, None](1000)

    def why_refused(self, pod: Pod) -> str | None:
        """A pod that has gone says nothing of its workload."""
        if (refusal := self._cluster.evict(pod, dry_run=True)) in (None, GONE):
            return None
        self._refusals.add(str(refusal))
        return refusal

    def require_permission(self) -> None:
        """Call this if no move was found. An account may be allowed to evict in some namespaces only."""
        if self._refusals == {FORBIDDEN}:
            raise PlimsollError(f"this account is forbidden to evict: it {NOT_AUTHORIZED}")

    def carry_out(
        self,
        eviction: Eviction,
        why_not_there: Callable[[Eviction], str | None],
        meanwhile: Callable[[], object] = lambda: None,
    ) -> str | None:
        """Say why the move was skipped, if it was. Its plan may be minutes old, so all is read anew."""
        cluster, planned = self._cluster, eviction.pod
        if sign := cluster.why_scheduler_is_unfit():
            raise SchedulerError(
                f"refusing to evict while the scheduler {self._limits.scheduler_name} {sign}"
            )
        require_no_backoff(self._keeper.read(), cluster.now())
        if reason := why_not_there(eviction):
            return reason
        # The siblings matter most, so they are read last.
        controllers, listed = cluster.controllers([planned.namespace]), cluster.pods_in(planned.namespace)
        found = (
            PodInfo.of(pod, source, planned.references)
            for source, pod in listed
            if pod.uid == planned.pod.uid
        )
        each = next((each for each in found if not each.pod.terminating), None)
        # A pod that we saw replaced may still be terminating, but its workload is whole again.
        siblings = [pod for _, pod in listed if pod.uid not in self._replaced]
        eligibility = Eligibility(siblings, controllers, self._limits, cluster.now())
        if each is None or each.pod.owner is None:
            return GONE
        if reason := eligibility.why_not(each, own_strategy(each.preferences) or Strategy.LEVEL):
            return "it is now the last Ready replica" if reason == LAST_REPLICA else reason
        controller = controllers.by_key[each.pod.owner.controller]
        if refusal := self._evict(eviction, controller):
            return refusal
        self._explain(eviction, controllers.by_key.get(each.pod.owner.parent, controller))
        try:
            self._see_replaced(eviction, controller, {pod.uid for _, pod in listed}, meanwhile)
        except SetbackError as setback:
            cause = setback.cause
            self._keeper.change(lambda journal: journal.back_off(cause, cluster.now()))
            raise
        self._replaced.put(each.pod.uid, None)
        self._keeper.change(_note_success)
        return None

    def _evict(self, eviction: Eviction, controller: Controller) -> str | None:
        """The journal is written first, so that a run which dies here has still spent its eviction."""
        pod, now = eviction.pod.pod, self._cluster.now()
        entry = Entry(now, eviction.purpose, controller.parent or controller.key)

        def begin(journal: Journal) -> None:
            require_no_backoff(journal, now)
            journal.add(entry)
            journal.not_before = now + self._wait_seconds + controller.min_ready_seconds
            journal.waits_because = f"a run ended before it saw {pod.key} replaced"

        def take_back(journal: Journal) -> None:
            journal.evictions, journal.not_before = journal.evictions[:-1], 0

        self._keeper.change(begin)
        if refusal := self._cluster.evict(pod, dry_run=False):
            self._keeper.change(take_back)
        return refusal

    def _explain(self, eviction: Eviction, owner: Controller) -> None:
        pod = eviction.pod.pod
        namespace, _, name = pod.key.partition("/")
        message = f"Evicted {name} from {pod.node}, because {eviction.because}."
        message += f" Its replacement should go to {eviction.to}."
        for about, uid in [(f"{namespace}/Pod/{name}", pod.uid), (owner.key, owner.uid)]:
            self._cluster.record(Event(about, uid, f"EvictedFor{eviction.purpose.title()}", message))

    def _see_replaced(
        self, eviction: Eviction, controller: Controller, earlier: set[str], meanwhile: Callable[[], object]
    ) -> None:
        cluster, old = self._cluster, eviction.pod.pod
        seconds = self._wait_seconds + controller.min_ready_seconds
        began = cluster.now()
        while not eviction.landed_on:
            for _, pod in cluster.pods_in(eviction.pod.namespace):
                is_new = pod.owner == old.owner and pod.uid not in earlier
                if is_new and is_available(pod, controller, cluster.now()):
                    eviction.landed_on = pod.node
            if not eviction.landed_on:
                if (waited := cluster.now() - began) > seconds:
                    raise SetbackError(FAILED, f"{old.key} has no available replacement after {seconds:g} s")
                # A slow replacement is asked after less and less often.
                cluster.sleep(min(max(POLL_SECONDS, waited / 10), 15))
                meanwhile()
        if eviction.landed_on == old.node:
            raise SetbackError(CAME_BACK, f"the replacement of {old.key} came back to {old.node}")
        if eviction.landed_on in eviction.worse_nodes:
            raise SetbackError(
                MISPLACED, f"the replacement of {old.key} went to {eviction.landed_on}, which is no cooler"
            )


def require_no_backoff(journal: Journal, now: float) -> None:
    if now < journal.not_before:
        until = datetime.fromtimestamp(min(journal.not_before, 2**32), UTC).isoformat(timespec="seconds")
        raise BackingOffError(f"refusing to evict until {until}, since {journal.waits_because}")


def _note_success(journal: Journal) -> None:
    journal.not_before, journal.waits_because, journal.setbacks = 0, "", 0

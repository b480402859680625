"""Carrying out one move: the checks just before, the eviction, and the wait for its replacement."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from extender import logs
from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.events import Event
from extender.clients.api_server.evicting import FORBIDDEN, GONE, NOT_AUTHORIZED
from extender.commands.rebalance.evicting.cluster import Cluster
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.movable import Eviction
from extender.model.admission.controllers import Controller
from extender.model.admission.object_store import ObjectStore
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import (
    LAST_REPLICA,
    Eligibility,
    EvictionLimits,
    is_available,
    ready_since,
)
from extender.scheduler.eviction.journal import Entry, Journal, Replacement
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.scoring.policy import Strategy, own_strategy

POLL_SECONDS, _LONGEST_POLL_SECONDS = 1, 15
# An eviction is sent within this long of the start of its checks, or they are made again.
CHECKS_LAST_SECONDS, _TRIES = 10, 3


class Result(StrEnum):
    """What came of a move."""

    MOVED = "moved"
    FAILED = "failed"
    CAME_BACK = "came back"
    MISPLACED = "misplaced"
    SKIPPED = "skipped"
    DRY_RUN = "dry run"

    @property
    def is_setback(self) -> bool:
        """The pod was evicted, and its replacement went wrong."""
        return self in (Result.FAILED, Result.CAME_BACK, Result.MISPLACED)


class Outcome(NamedTuple):
    """A move's result, and why."""

    result: Result
    reason: str | None = None
    was_sent: bool = True
    """The eviction counts against the allowance."""


class Mover(Protocol):
    """Whatever carries out a move: the evictor, a dry run, or a simulation."""

    def why_refused(self, pod: Pod) -> str | None:
        """Why the API server would refuse to evict the pod, if it would."""

    def carry_out(
        self, eviction: Eviction, why_not_now: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> Outcome: ...


class SchedulerError(PlimsollError):
    """The scheduler would not place a replacement as planned."""


class BackingOffError(PlimsollError):
    """The journal forbids every eviction for now."""


@dataclass(frozen=True)
class _Checked:
    """What was read for an eviction that may go ahead."""

    controller: Controller
    """The pod's ReplicaSet or StatefulSet."""
    top_owner: Controller
    earlier_pods: frozenset[str]
    """The UIDs of the pods in its namespace."""


class Evictor:
    """Evicts through the API server."""

    def __init__(
        self, cluster: Cluster, store: JournalStore, limits: EvictionLimits, wait_seconds: float
    ) -> None:
        self._cluster, self._store, self._limits = cluster, store, limits
        self._wait_seconds = wait_seconds
        self._refusals: set[str] = set()
        self.while_waiting: Callable[[], object] = lambda: None
        """Called between the polls for a replacement."""

    def why_refused(self, pod: Pod) -> str | None:
        # A pod that has gone says nothing of its workload.
        if (refusal := self._cluster.evict(pod, dry_run=True)) in (None, GONE):
            return None
        self._refusals.add(str(refusal))
        return refusal

    def require_permission(self) -> None:
        """Call this if no move was found. An account may be allowed to evict in some namespaces only."""
        if self._refusals == {FORBIDDEN}:
            raise PlimsollError(f"this account is forbidden to evict: it {NOT_AUTHORIZED}")

    def require_scheduler(self) -> None:
        if sign := self._cluster.why_scheduler_is_unfit():
            raise SchedulerError(
                f"refusing to evict while the scheduler {self._limits.scheduler_name} {sign}"
            )

    def carry_out(
        self, eviction: Eviction, why_not_now: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> Outcome:
        """The plan may be minutes old, so everything is read anew."""
        for attempt in range(_TRIES):
            self.require_scheduler()
            checked_at = self._cluster.now()
            checked = why_not_now() or self._check(eviction)
            if isinstance(checked, str):
                return Outcome(Result.SKIPPED, checked, was_sent=False)
            if not attempt:
                before_evicting()
            take_back = self._note_eviction(eviction, checked)
            # The process may have been frozen since the checks, and a sibling may have gone down meanwhile.
            self._store.require_held()
            if abs(self._cluster.now() - checked_at) <= CHECKS_LAST_SECONDS:
                return self._evict(eviction, checked, take_back)
            self._store.change(take_back)
        reason = f"its checks keep taking over {CHECKS_LAST_SECONDS} s"
        return Outcome(Result.SKIPPED, reason, was_sent=False)

    def _check(self, eviction: Eviction) -> _Checked | str:
        """Returns the reason if the pod must now be left alone."""
        cluster, planned = self._cluster, eviction.pod
        # The siblings matter most, so they are read last.
        objects, listed = cluster.controllers([planned.namespace]), cluster.pods_in(planned.namespace)
        source, pod = next((pair for pair in listed if pair[1].uid == planned.pod.uid), (None, None))
        if source is None or pod is None or pod.terminating or pod.owner is None:
            return GONE
        info, pods = PodInfo.of(pod, source, planned.objects), [pod for _, pod in listed]
        eligibility = Eligibility(pods, objects, self._limits, cluster.now(), self._store.read())
        if reason := eligibility.why_not_now(info, own_strategy(info.preferences) or Strategy.LEVEL):
            return "it is now the last Ready replica" if reason == LAST_REPLICA else reason
        controller = objects.controllers[pod.owner.controller]
        top_owner = objects.controllers.get(pod.owner.parent, controller)
        return _Checked(controller, top_owner, frozenset(pod.uid for pod in pods))

    def _note_eviction(self, eviction: Eviction, checked: _Checked) -> Callable[[Journal], None]:
        """Write the journal first, so that a run that dies has spent its eviction. Returns the undo."""
        workload, now = eviction.workload, self._cluster.now()
        entry, replacement = Entry(now, eviction.purpose, workload), Replacement(now, eviction.pod.pod.uid)
        earlier = self._store.read().replacements.get(workload)

        def note(journal: Journal) -> None:
            require_no_backoff(journal, now)
            journal.add(entry)
            journal.replacements[workload] = replacement
            journal.wait(
                self._wait_seconds + checked.controller.min_ready_seconds, _unfinished(eviction), now
            )

        def take_back(journal: Journal) -> None:
            journal.evictions = [other for other in journal.evictions if other != entry]
            journal.end_wait(_unfinished(eviction))
            if journal.replacements.get(workload) == replacement:
                del journal.replacements[workload]
                if earlier:
                    journal.replacements[workload] = earlier

        self._store.change(note)
        return take_back

    def _evict(self, eviction: Eviction, checked: _Checked, take_back: Callable[[Journal], None]) -> Outcome:
        pod = eviction.pod.pod
        try:
            if refusal := self._cluster.evict(pod, dry_run=False):
                self._store.change(take_back)
                return Outcome(Result.SKIPPED, refusal, was_sent=False)
        except ClusterError as error:
            logs.warning("taking an eviction to have been made", pod=pod.key, reason=str(error))
        namespace, _, name = pod.key.partition("/")
        message = f"Evicted {name} from {pod.node}, because {eviction.because}."
        message += f" Its replacement should go to {eviction.to}."
        for about, uid in [
            (f"{namespace}/Pod/{name}", pod.uid),
            (checked.top_owner.key, checked.top_owner.uid),
        ]:
            self._cluster.record(Event(about, uid, f"EvictedFor{eviction.purpose.title()}", message))
        outcome, replacement = self._wait_for_replacement(eviction, checked)
        self._store.change(
            lambda journal: self._note_outcome(journal, eviction, checked, outcome, replacement)
        )
        if outcome.result is Result.FAILED:
            owner, message = checked.top_owner, f"{outcome.reason}. This workload is left alone for now."
            self._cluster.record(Event(owner.key, owner.uid, "ReplacementFailed", message, is_warning=True))
        return outcome

    def _wait_for_replacement(self, eviction: Eviction, checked: _Checked) -> tuple[Outcome, Pod | None]:
        """Also returns the replacement, if it is available and no other new pod could be taken for it."""
        cluster, old, controller = self._cluster, eviction.pod.pod, checked.controller
        seconds = self._wait_seconds + controller.min_ready_seconds
        # Sleeps are added up, so that neither a freeze nor a jump of the clock can end the wait early.
        waited = 0.0
        while True:
            siblings = [pod for _, pod in cluster.pods_in(eviction.pod.namespace) if pod.owner == old.owner]
            is_still_there = any(pod.uid == old.uid and not pod.terminating for pod in siblings)
            new = [pod for pod in siblings if pod.uid not in checked.earlier_pods]
            available = [pod for pod in new if is_available(pod, controller, cluster.now())]
            if available and not is_still_there:
                return _judge_placement(eviction, available), available[0] if len(new) == 1 else None
            if (
                waited
                and not is_still_there
                and _has_changed(controller, cluster.controllers([eviction.pod.namespace]))
            ):
                return Outcome(Result.MOVED, "its workload was scaled down or rolled out meanwhile"), None
            if waited >= seconds and is_still_there:
                return Outcome(Result.SKIPPED, "the API server failed to evict it"), None
            if waited >= seconds:
                return Outcome(
                    Result.FAILED, f"{old.key} has no available replacement after {seconds:g} s"
                ), None
            # A slow replacement is asked after less and less often.
            pause = min(max(POLL_SECONDS, waited / 10), _LONGEST_POLL_SECONDS)
            began = cluster.now()
            cluster.sleep(pause)
            waited += min(max(pause, cluster.now() - began), 4 * _LONGEST_POLL_SECONDS)
            self.while_waiting()

    def _note_outcome(
        self, journal: Journal, eviction: Eviction, checked: _Checked, outcome: Outcome, pod: Pod | None
    ) -> None:
        now, noted = self._cluster.now(), journal.replacements.get(eviction.workload)
        journal.end_wait(_unfinished(eviction))
        if pod and noted and noted.evicted == eviction.pod.pod.uid:
            seconds = max(self._limits.warm_up, checked.controller.min_ready_seconds)
            noted.at, noted.uid, noted.ready_since = now, pod.uid, ready_since(pod)
            noted.warm_at = min(ready_since(pod), now) + seconds
        if outcome.result is Result.FAILED:
            journal.note_failure(eviction.workload, outcome.reason or "", now)
        elif outcome.result in (Result.CAME_BACK, Result.MISPLACED):
            journal.back_off_everywhere(outcome.reason or "", now)


def _unfinished(eviction: Eviction) -> str:
    return f"a run ended before it saw {eviction.pod.pod.key} replaced"


def _judge_placement(eviction: Eviction, available: list[Pod]) -> Outcome:
    """If a scale-up has added pods too, the best placed is taken for the replacement."""
    old = eviction.pod.pod
    node = min(
        (pod.node for pod in available), key=lambda node: (node == old.node, node in eviction.worse_nodes)
    )
    eviction.landed_on = node
    if node == old.node:
        return Outcome(Result.CAME_BACK, f"the replacement of {old.key} came back to {node}")
    if node in eviction.worse_nodes:
        return Outcome(Result.MISPLACED, f"the replacement of {old.key} went to {node}, which is no cooler")
    return Outcome(Result.MOVED)


def _has_changed(before: Controller, objects: ObjectStore) -> bool:
    """Whether the workload has been scaled down, deleted or rolled out, so that no replacement need come."""
    now = objects.controllers.get(before.key)
    if (
        now is None
        or now.is_being_deleted
        or now.replicas < before.replicas
        or now.revision != before.revision
    ):
        return True
    others = (other for other in objects.controllers.values() if other.key != before.key)
    return any(other.replicas and before.parent and other.parent == before.parent for other in others)


def require_no_backoff(journal: Journal, now: float) -> None:
    if now < journal.not_before:
        until = datetime.fromtimestamp(min(journal.not_before, 2**32), UTC).isoformat(timespec="seconds")
        raise BackingOffError(f"refusing to evict until {until}, since {journal.waits_because}")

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
from extender.commands.rebalance.evicting.cluster import ClusterClient
from extender.commands.rebalance.evicting.journal_store import JournalStore
from extender.commands.rebalance.movable import Eviction
from extender.model.admission.controllers import ControllerSummary
from extender.model.admission.object_store import ObjectStore
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.scheduler.eviction.eligibility import (
    Eligibility,
    EvictionLimits,
    is_available,
    ready_since,
)
from extender.scheduler.eviction.journal import EvictionRecord, Journal, Replacement
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.scoring.policy import own_strategy
from extender.scheduler.strategy import Strategy

POLL_SECONDS = 1
_MAX_POLL_SECONDS = 15
# An eviction is sent within this long of the start of its checks, or they are made again.
CHECKS_VALID_SECONDS = 10
_TRIES = 3


class MoveResult(StrEnum):
    """What came of a move."""

    MOVED = "moved"
    FAILED = "failed"
    CAME_BACK = "came back"
    MISPLACED = "misplaced"
    SKIPPED = "skipped"
    DRY_RUN = "dry run"

    @property
    def went_wrong(self) -> bool:
        """Whether the pod was evicted, and its replacement went wrong."""
        return self in (MoveResult.FAILED, MoveResult.CAME_BACK, MoveResult.MISPLACED)


class MoveOutcome(NamedTuple):
    """A move's result, and why."""

    result: MoveResult
    reason: str | None = None
    was_sent: bool = True
    """Whether the eviction was sent to the API server, and so counts against the allowance."""


class Mover(Protocol):
    """Whatever carries out a move: the evictor, a dry run, or a simulation."""

    def why_refused(self, pod: Pod) -> str | None:
        """Why the API server would refuse to evict the pod, if it would."""

    def carry_out(
        self, eviction: Eviction, recheck: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> MoveOutcome:
        """Make the move, unless `recheck` gives a reason not to. `before_evicting` is called just before."""


class SchedulerError(PlimsollError):
    """The scheduler would not place a replacement as planned."""


class BackingOffError(PlimsollError):
    """The journal forbids every eviction for now."""


@dataclass(frozen=True)
class _Checked:
    """What was read for an eviction that may go ahead."""

    controller: ControllerSummary
    """The pod's ReplicaSet or StatefulSet."""
    top_owner: ControllerSummary
    earlier_pods: frozenset[str]
    """The UIDs of the pods in its namespace."""


class Evictor:
    """The `Mover` that evicts through the API server, and waits for each replacement."""

    def __init__(
        self, cluster: ClusterClient, store: JournalStore, limits: EvictionLimits, wait_seconds: float
    ) -> None:
        """A replacement has failed if it is not Ready within `wait_seconds`."""
        self._cluster = cluster
        self._store = store
        self._limits = limits
        self._wait_seconds = wait_seconds
        self._refusals: set[str] = set()
        self.while_waiting: Callable[[], object] = lambda: None
        """Called between the polls for a replacement."""

    def why_refused(self, pod: Pod) -> str | None:
        refusal = self._cluster.evict(pod, dry_run=True)
        # A pod that has gone says nothing of its workload.
        if refusal is None or refusal == GONE:
            return None
        self._refusals.add(refusal)
        return refusal

    def require_permission(self) -> None:
        """Raise if RBAC forbade every refused eviction. It is for a run that found no move.

        It cannot be checked sooner, since an account may be allowed to evict in some namespaces only.
        """
        if self._refusals == {FORBIDDEN}:
            raise PlimsollError(f"this account is forbidden to evict: it {NOT_AUTHORIZED}")

    def require_scheduler(self) -> None:
        if sign := self._cluster.why_scheduler_is_unfit():
            raise SchedulerError(
                f"refusing to evict while the scheduler {self._limits.scheduler_name} {sign}"
            )

    def carry_out(
        self, eviction: Eviction, recheck: Callable[[], str | None], before_evicting: Callable[[], None]
    ) -> MoveOutcome:
        """Check, evict and wait for the replacement. The plan may be minutes old, so all is read anew."""
        for attempt in range(_TRIES):
            self.require_scheduler()
            checked_at = self._cluster.now()
            checked = recheck() or self._check(eviction)
            if isinstance(checked, str):
                return MoveOutcome(MoveResult.SKIPPED, checked, was_sent=False)
            if attempt == 0:
                before_evicting()
            undo = self._record_eviction(eviction, checked)
            # The process may have been frozen since the checks, and a sibling may have gone down meanwhile.
            self._store.require_held()
            if abs(self._cluster.now() - checked_at) <= CHECKS_VALID_SECONDS:
                return self._evict(eviction, checked, undo)
            self._store.change(undo)
        reason = f"its checks keep taking over {CHECKS_VALID_SECONDS} s"
        return MoveOutcome(MoveResult.SKIPPED, reason, was_sent=False)

    def _check(self, eviction: Eviction) -> _Checked | str:
        """Check the pod on freshly listed objects. Returns the reason if it must now be left alone."""
        cluster, planned = self._cluster, eviction.pod
        # The siblings matter most, so they are read last.
        objects = cluster.controllers([planned.namespace])
        listed = cluster.pods_in(planned.namespace)
        source, pod = next((pair for pair in listed if pair[1].uid == planned.pod.uid), (None, None))
        if source is None or pod is None or pod.terminating or pod.owner is None:
            return GONE
        info = PodInfo.of(pod, source, planned.objects)
        parent = pod.owner.parent
        siblings = [other for _, other in listed if other.owner and other.owner.parent == parent]
        eligibility = Eligibility(siblings, objects, self._limits, cluster.now(), self._store.read())
        if reason := eligibility.why_not_now(info, own_strategy(info.preferences) or Strategy.LEVEL):
            return "it is now the last Ready replica" if reason is NotEvictable.LAST_REPLICA else reason
        controller = objects.controllers[pod.owner.controller]
        top_owner = objects.controllers.get(pod.owner.parent, controller)
        return _Checked(controller, top_owner, frozenset([other.uid for _, other in listed]))

    def _record_eviction(self, eviction: Eviction, checked: _Checked) -> Callable[[Journal], None]:
        """Write the journal first, so that a run that dies has spent its eviction. Returns the undo."""
        workload, now = eviction.workload, self._cluster.now()
        record = EvictionRecord(now, eviction.purpose, workload)
        replacement = Replacement(now, eviction.pod.pod.uid)
        earlier = self._store.read().replacements.get(workload)

        def edit(journal: Journal) -> None:
            require_no_backoff(journal, now)
            journal.add(record)
            journal.replacements[workload] = replacement
            # If this run dies, the next must still wait for the replacement.
            journal.pause(
                self._wait_seconds + checked.controller.min_ready_seconds, _pause_reason(eviction), now
            )

        def undo(journal: Journal) -> None:
            journal.evictions = [other for other in journal.evictions if other != record]
            journal.end_pause(_pause_reason(eviction))
            if journal.replacements.get(workload) == replacement:
                del journal.replacements[workload]
                if earlier:
                    journal.replacements[workload] = earlier

        self._store.change(edit)
        return undo

    def _evict(self, eviction: Eviction, checked: _Checked, undo: Callable[[Journal], None]) -> MoveOutcome:
        pod = eviction.pod.pod
        try:
            if refusal := self._cluster.evict(pod, dry_run=False):
                self._store.change(undo)
                return MoveOutcome(MoveResult.SKIPPED, refusal, was_sent=False)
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
            lambda journal: self._record_outcome(journal, eviction, checked, outcome, replacement)
        )
        if outcome.result is MoveResult.FAILED:
            owner, message = checked.top_owner, f"{outcome.reason}. This workload is left alone for now."
            self._cluster.record(Event(owner.key, owner.uid, "ReplacementFailed", message, is_warning=True))
        return outcome

    def _wait_for_replacement(self, eviction: Eviction, checked: _Checked) -> tuple[MoveOutcome, Pod | None]:
        """The outcome, and the replacement if it is available and no other new pod could be taken for it."""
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
                replacement = available[0] if len(new) == 1 else None
                return _check_placement(eviction, available), replacement
            if (
                waited
                and not is_still_there
                and _has_changed(controller, cluster.controllers([eviction.pod.namespace]))
            ):
                return MoveOutcome(
                    MoveResult.MOVED, "its workload was scaled down or rolled out meanwhile"
                ), None
            if waited >= seconds and is_still_there:
                return MoveOutcome(MoveResult.SKIPPED, "the API server failed to evict it"), None
            if waited >= seconds:
                reason = f"{old.key} has no available replacement after {seconds:g} s"
                return MoveOutcome(MoveResult.FAILED, reason), None
            # A slow replacement is polled less and less often.
            pause = min(max(POLL_SECONDS, waited / 10), _MAX_POLL_SECONDS)
            began = cluster.now()
            cluster.sleep(pause)
            waited += min(max(pause, cluster.now() - began), 4 * _MAX_POLL_SECONDS)
            self.while_waiting()

    def _record_outcome(
        self, journal: Journal, eviction: Eviction, checked: _Checked, outcome: MoveOutcome, pod: Pod | None
    ) -> None:
        now = self._cluster.now()
        recorded = journal.replacements.get(eviction.workload)
        journal.end_pause(_pause_reason(eviction))
        if pod and recorded and recorded.evicted == eviction.pod.pod.uid:
            seconds = max(self._limits.warm_up, checked.controller.min_ready_seconds)
            recorded.at = now
            recorded.uid = pod.uid
            recorded.ready_since = ready_since(pod)
            recorded.warm_at = min(ready_since(pod), now) + seconds
        if outcome.result is MoveResult.FAILED:
            journal.note_failure(eviction.workload, outcome.reason or "", now)
        elif outcome.result in (MoveResult.CAME_BACK, MoveResult.MISPLACED):
            journal.back_off_everywhere(outcome.reason or "", now)


def _pause_reason(eviction: Eviction) -> str:
    return f"a run ended before it saw {eviction.pod.pod.key} replaced"


def _check_placement(eviction: Eviction, available: list[Pod]) -> MoveOutcome:
    """Check where the replacement landed. If a scale-up has added pods too, the best placed counts."""
    old = eviction.pod.pod
    node = min(
        (pod.node for pod in available), key=lambda node: (node == old.node, node in eviction.worse_nodes)
    )
    eviction.landed_on = node
    if node == old.node:
        return MoveOutcome(MoveResult.CAME_BACK, f"the replacement of {old.key} came back to {node}")
    if node in eviction.worse_nodes:
        return MoveOutcome(
            MoveResult.MISPLACED, f"the replacement of {old.key} went to {node}, which is no cooler"
        )
    return MoveOutcome(MoveResult.MOVED)


def _has_changed(before: ControllerSummary, objects: ObjectStore) -> bool:
    """Whether the workload has been scaled down, deleted or rolled out, so that no replacement need come."""
    latest = objects.controllers.get(before.key)
    if (
        latest is None
        or latest.is_being_deleted
        or latest.replicas < before.replicas
        or latest.revision != before.revision
    ):
        return True
    others = (other for other in objects.controllers.values() if other.key != before.key)
    return any(other.replicas and before.parent and other.parent == before.parent for other in others)


def require_no_backoff(journal: Journal, now: float) -> None:
    """Raise if the journal pauses every eviction."""
    if now < journal.not_before:
        until = datetime.fromtimestamp(min(journal.not_before, 2**32), UTC).isoformat(timespec="seconds")
        raise BackingOffError(f"refusing to evict until {until}, since {journal.waits_because}")

"""The state that `rebalance` keeps between runs, so that a restart cannot make evictions come faster.

It is stored as JSON on a Lease, so a field must keep its name.
Times are in seconds since the epoch, and a workload is written as namespace/Kind/name.
"""

from enum import StrEnum

import msgspec

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
# Two runs' clocks may differ by this much before a time counts as being in the future.
_CLOCK_SKEW_SECONDS = 60


class Purpose(StrEnum):
    """Why a pod is evicted."""

    LEVELLING = "levelling"
    RELIEF = "relief"
    EMPTYING = "emptying"


class EvictionRecord(msgspec.Struct):
    """One eviction, as counted against the hour's allowance."""

    at: float
    purpose: Purpose
    workload: str


class EmptiedNode(msgspec.Struct, rename="camel", omit_defaults=True):
    """A node that was emptied, and is still there."""

    at: float
    pool_size: int | None = None
    """How many nodes its pool had when the node became overdue for removal. None until then."""


class Replacement(msgspec.Struct, rename="camel", omit_defaults=True):
    """What came of a workload's last eviction."""

    at: float
    """When the pod was evicted, or once its replacement is known, when that was seen available."""
    evicted: str
    """The UID of the evicted pod."""
    uid: str | None = None
    """The replacement's UID. None if we cannot tell which pod that is."""
    ready_since: float = 0
    """When it became Ready, by its kubelet's clock. A later time on the pod shows a restart or a failure."""
    warm_at: float | None = None
    """When it will have been Ready for long enough. None once it has."""


class Backoff(msgspec.Struct, rename="camel"):
    """The wait of one workload whose replacements have failed."""

    at: float
    failures: int
    """How many in a row."""

    @property
    def ends_at(self) -> float:
        """A day after the first failure, and twice as long after each further one, up to a week."""
        return self.at + min(DAY << min(self.failures - 1, 3), WEEK)


class ReliefRound(msgspec.Struct, rename="camel", omit_defaults=True):
    """The evictions that were last made to cool one node, kept until their effect is known."""

    at: float
    cpu_before: dict[str, int]
    """By UID, the millicores that the busiest of the pods that stayed were using."""
    freed_cpu: int = 0
    """The millicores that the evicted pods were using."""
    taken_by: str | None = None
    """The UID of the pod that took up most of the freed CPU."""


class Journal(msgspec.Struct, rename="camel", omit_defaults=True):
    """The state of `rebalance` that outlives its process."""

    began_at: float | None = None
    """When the journal was started. It may lack earlier evictions."""
    evictions: list[EvictionRecord] = []
    """The evictions of the last hour."""
    replacements: dict[str, Replacement] = {}
    """By workload."""
    backoffs: dict[str, Backoff] = {}
    """By workload."""
    last_failed: str | None = None
    """The workload whose replacement failed, if none has succeeded since."""
    rounds: dict[str, ReliefRound] = {}
    """By node."""
    emptying: str | None = None
    """The node that is being emptied, which is finished before any other."""
    emptied: dict[str, EmptiedNode] = {}
    """By node."""
    not_before: float = 0
    """No pod at all is evicted until this time."""
    waits_seconds: float = DAY
    """The whole length of the pause that ends at `not_before`."""
    waits_because: str = ""
    """The reason for that pause."""
    setbacks: int = 0
    """How many times in a row all evictions have backed off."""

    def of_last_hour(self, purpose: Purpose, now: float) -> list[EvictionRecord]:
        return [record for record in self.evictions if record.purpose is purpose and record.at > now - HOUR]

    def add(self, record: EvictionRecord) -> None:
        """Record an eviction, and forget those that are over an hour older."""
        self.evictions = [earlier for earlier in self.evictions if earlier.at > record.at - HOUR]
        self.evictions.append(record)

    def knows_recent_evictions(self, now: float) -> bool:
        """False while the journal is so new that a replacement from before it may still be failing."""
        return self.began_at is not None and now - self.began_at >= DAY

    def is_backing_off(self, workload: str, now: float) -> bool:
        return workload in self.backoffs and now < self.backoffs[workload].ends_at

    def warm_at(self, workload: str) -> float | None:
        """When the workload's last replacement will be warm, if it is not yet."""
        return self.replacements[workload].warm_at if workload in self.replacements else None

    def pause(self, seconds: float, because: str, now: float) -> None:
        """Forbid every eviction for `seconds`."""
        self.not_before = now + seconds
        self.waits_seconds = seconds
        self.waits_because = because

    def end_pause(self, because: str) -> None:
        """End the pause that has this reason, unless another has taken its place."""
        if self.waits_because == because:
            self.not_before = 0
            self.waits_seconds = DAY
            self.waits_because = ""

    def back_off_everywhere(self, because: str, now: float) -> None:
        """Pause for an hour, and for twice as long each further time in a row, up to a day."""
        self.pause(min(HOUR << min(self.setbacks, 5), DAY), because, now)
        self.setbacks += 1

    def note_failure(self, workload: str, because: str, now: float) -> None:
        """Back a workload off. If two fail in a row the cluster is the likely cause, so all back off."""
        failures = self.backoffs[workload].failures if workload in self.backoffs else 0
        self.backoffs[workload] = Backoff(now, failures + 1)
        if self.last_failed not in (None, workload):
            self.back_off_everywhere(
                f"{because}, and before that a replacement of {self.last_failed} failed", now
            )
        self.last_failed = workload

    def note_success(self, workload: str) -> None:
        self.backoffs.pop(workload, None)
        self.last_failed = None
        if not self.waits_because:
            self.setbacks = 0

    def correct_times(self, now: float) -> None:
        """Move back what a fast clock has dated in the future, so that no wait is longer than was meant."""
        latest = now + _CLOCK_SKEW_SECONDS
        if self.began_at is None or self.began_at > latest:
            self.began_at = now
        if self.not_before > latest + self.waits_seconds:
            self.not_before = now + self.waits_seconds
        for replacement in self.replacements.values():
            if replacement.at > latest and replacement.warm_at:
                replacement.warm_at = min(replacement.warm_at, now + HOUR)
        dated: list[EvictionRecord | Replacement | Backoff | ReliefRound | EmptiedNode] = [
            *self.evictions,
            *self.replacements.values(),
            *self.backoffs.values(),
            *self.rounds.values(),
            *self.emptied.values(),
        ]
        for record in dated:
            if record.at > latest:
                record.at = now

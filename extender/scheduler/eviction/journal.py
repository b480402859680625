"""What one run must tell the next, so that a restart cannot make evictions come faster.

Times are in seconds since the epoch, and workloads go by namespace/Kind/name.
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


class Entry(msgspec.Struct):
    """One eviction, as counted against the hour's allowance."""

    at: float
    purpose: Purpose
    workload: str


class Emptied(msgspec.Struct, rename="camel", omit_defaults=True):
    """A node that was emptied, and is still there."""

    at: float
    pool_size: int | None = None
    """The size of its pool, once the node is overdue for removal."""


class Replacement(msgspec.Struct, rename="camel", omit_defaults=True):
    """What came of a workload's last eviction."""

    at: float
    """When the pod was evicted, or once its replacement is known, when that was seen available."""
    evicted: str
    """The UID of the evicted pod."""
    uid: str | None = None
    """The replacement's UID. None if we cannot tell which pod that is."""
    ready_since: float = 0
    """By its kubelet's clock. A later time on the pod shows that it has restarted, or been unready."""
    warm_at: float | None = None
    """When it will have been Ready for long enough. None once it has."""


class Backoff(msgspec.Struct, rename="camel"):
    """The wait of one workload whose replacements have failed."""

    at: float
    failures: int
    """In a row."""

    @property
    def ends_at(self) -> float:
        return self.at + min(DAY << min(self.failures - 1, 3), WEEK)


class ReliefRound(msgspec.Struct, rename="camel", omit_defaults=True):
    """The evictions that were last made to cool one node, kept until their effect is known."""

    at: float
    cpu_before: dict[str, int]
    """By UID, the millicores that the busiest of the pods that stayed were using."""
    freed_cpu: int = 0
    """The millicores that the evicted pods were using."""
    taken_by: str | None = None
    """The UID of the pod that took up most of that."""


class Journal(msgspec.Struct, rename="camel", omit_defaults=True):
    """The state of `rebalance` that outlives its process."""

    began_at: float | None = None
    """Evictions before this time may be missing from it."""
    evictions: list[Entry] = []
    """Those of the last hour."""
    replacements: dict[str, Replacement] = {}
    """By workload."""
    backoffs: dict[str, Backoff] = {}
    """By workload."""
    last_failed: str | None = None
    """The workload whose replacement failed, if none has succeeded since."""
    rounds: dict[str, ReliefRound] = {}
    """By node."""
    emptying: str | None = None
    """The node that has been begun, and is finished before any other."""
    emptied: dict[str, Emptied] = {}
    """By node."""
    not_before: float = 0
    """No pod at all is evicted until this time."""
    waits_seconds: float = DAY
    """The whole length of that wait."""
    waits_because: str = ""
    setbacks: int = 0
    """How many times in a row every eviction has had to wait."""

    def of_last_hour(self, purpose: Purpose, now: float) -> list[Entry]:
        return [entry for entry in self.evictions if entry.purpose is purpose and entry.at > now - HOUR]

    def add(self, entry: Entry) -> None:
        self.evictions = [*(earlier for earlier in self.evictions if earlier.at > entry.at - HOUR), entry]

    def knows_recent_evictions(self, now: float) -> bool:
        """False while it is so new that a replacement from before it may still be failing."""
        return self.began_at is not None and now - self.began_at >= DAY

    def is_backing_off(self, workload: str, now: float) -> bool:
        return workload in self.backoffs and now < self.backoffs[workload].ends_at

    def warm_at(self, workload: str) -> float | None:
        """When the workload's last replacement will be warm, if it is not yet."""
        return self.replacements[workload].warm_at if workload in self.replacements else None

    def wait(self, seconds: float, because: str, now: float) -> None:
        self.not_before, self.waits_seconds, self.waits_because = now + seconds, seconds, because

    def end_wait(self, because: str) -> None:
        """End the wait, unless another has taken its place."""
        if self.waits_because == because:
            self.not_before, self.waits_seconds, self.waits_because = 0, DAY, ""

    def back_off_everywhere(self, because: str, now: float) -> None:
        self.wait(min(HOUR << min(self.setbacks, 5), DAY), because, now)
        self.setbacks += 1

    def note_failure(self, workload: str, because: str, now: float) -> None:
        """One workload that fails is at fault itself. Two in a row point to the cluster."""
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
        dated: list[Entry | Replacement | Backoff | ReliefRound | Emptied] = [
            *self.evictions,
            *self.replacements.values(),
            *self.backoffs.values(),
            *self.rounds.values(),
            *self.emptied.values(),
        ]
        for record in dated:
            if record.at > latest:
                record.at = now

"""What one run must tell the next, so that a restart cannot make evictions come faster."""

from collections.abc import Callable
from copy import deepcopy
from typing import Protocol

import msgspec

from extender.kube.leases import Annotations, OwnLease
from extender.model.errors import reading
from extender.rebalance.movable import Purpose

ANNOTATION = "plimsoll/journal"
HOUR = 3600
_LONGEST_BACKOFF = 24 * HOUR


def lease_name(scheduler_name: str) -> str:
    return f"{scheduler_name}-rebalance"


class Entry(msgspec.Struct):
    at: float
    purpose: Purpose
    workload: str


class Emptied(msgspec.Struct, rename="camel", omit_defaults=True):
    at: float
    pool_size: int | None = None
    """This is set once the node is overdue for removal."""


class Journal(msgspec.Struct, rename="camel"):
    evictions: list[Entry] = []
    """These are of the last hour."""
    emptying: str | None = None
    """This node has been begun, and is finished before any other."""
    emptied: dict[str, Emptied] = {}
    """These nodes have been emptied, and are still there."""
    not_before: float = 0
    waits_because: str = ""
    setbacks: int = 0
    """This many replacements in a row have gone wrong."""

    def of_last_hour(self, purpose: Purpose, now: float) -> list[Entry]:
        return [each for each in self.evictions if each.purpose is purpose and each.at > now - HOUR]

    def add(self, entry: Entry) -> None:
        self.evictions = [*(each for each in self.evictions if each.at > entry.at - HOUR), entry]

    def back_off(self, cause: str, now: float) -> None:
        self.not_before = now + min(HOUR * 2 ** min(self.setbacks, 5), _LONGEST_BACKOFF)
        self.waits_because, self.setbacks = cause, self.setbacks + 1


class Keeper(Protocol):
    """Both methods raise NotHeldError unless this process is the one that may evict."""

    def read(self) -> Journal: ...

    def change(self, edit: Callable[[Journal], object]) -> None:
        """Edit the latest journal and store it. If `edit` raises, nothing is stored."""


class InMemory:
    """This is for a run that evicts nothing."""

    def __init__(self) -> None:
        self._journal = Journal()

    def read(self) -> Journal:
        return self._journal

    def change(self, edit: Callable[[Journal], object]) -> None:
        edit(journal := deepcopy(self._journal))
        self._journal = journal


class OnLease:
    def __init__(self, lease: OwnLease) -> None:
        self._lease = lease

    def read(self) -> Journal:
        return self._in(self._lease.annotations())

    def change(self, edit: Callable[[Journal], object]) -> None:
        def annotate(annotations: Annotations) -> Annotations:
            edit(journal := self._in(annotations))
            return annotations | {ANNOTATION: msgspec.json.encode(journal).decode()}

        self._lease.renew(annotate)

    def _in(self, annotations: Annotations) -> Journal:
        with reading(
            f"remove the annotation {ANNOTATION} from the lease {self._lease.key}; it cannot be read"
        ):
            return msgspec.json.decode(annotations.get(ANNOTATION, "{}"), type=Journal)

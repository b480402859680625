"""Where the journal is kept: on the Lease, or in memory for a run that evicts nothing."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from extender.clients.api_server.leases import Annotations, LeaseLock
from extender.model.errors import reading
from extender.scheduler.eviction.journal import Journal

ANNOTATION = "plimsoll/journal"


def lease_name(scheduler_name: str) -> str:
    return f"{scheduler_name}-rebalance"


class JournalStore(Protocol):
    """A place for the journal. Every method raises NotHeldError unless this process may evict."""

    def require_held(self) -> None:
        """Check only that this process may evict. A journal that cannot be read is no error here."""

    def read(self) -> Journal:
        """A copy of the journal, whose changes are not stored."""

    def change(self, edit: Callable[[Journal], object]) -> None:
        """Edit the latest journal and store it. If `edit` raises, nothing is stored."""


class InMemoryJournalStore:
    """A journal that ends with the process."""

    def __init__(self) -> None:
        self._encoded = b"{}"

    def require_held(self) -> None:
        pass

    def read(self) -> Journal:
        return msgspec.json.decode(self._encoded, type=Journal)

    def change(self, edit: Callable[[Journal], object]) -> None:
        journal = self.read()
        edit(journal)
        self._encoded = msgspec.json.encode(journal)


class LeaseJournalStore:
    """A journal in an annotation of the Lease."""

    def __init__(self, lease: LeaseLock) -> None:
        self._lease = lease

    def require_held(self) -> None:
        self._lease.annotations()

    def read(self) -> Journal:
        return self._decode(self._lease.annotations())

    def change(self, edit: Callable[[Journal], object]) -> None:
        def annotate(annotations: Annotations) -> Annotations:
            journal = self._decode(annotations)
            edit(journal)
            return annotations | {ANNOTATION: msgspec.json.encode(journal).decode()}

        self._lease.renew(annotate)

    def _decode(self, annotations: Annotations) -> Journal:
        advice = f"remove the annotation {ANNOTATION} from the lease {self._lease.key}; it cannot be read"
        with reading(advice):
            return msgspec.json.decode(annotations.get(ANNOTATION, "{}"), type=Journal)


def change_if_needed(store: JournalStore, edit: Callable[[Journal], object]) -> None:
    """Like `store.change`, with no write if the edit makes no difference. `edit` may be called twice."""
    edited = store.read()
    edit(edited)
    if edited != store.read():
        store.change(edit)

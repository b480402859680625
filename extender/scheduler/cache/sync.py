"""Whether the cache is current enough to decide on."""

from collections.abc import Callable
from math import inf

import msgspec
from msgspec.structs import replace

WATCHED_KINDS = ("nodes", "pods")
# Plimsoll falls back to the default scheduler once a watch has not been up to date for this long.
CUT_OFF_SECONDS = 60
# A list hides every change made since it began, and its continue token is only sure to last this long.
MAX_RELIST_SECONDS = 300


class _WatchProgress(msgspec.Struct, frozen=True):
    """The progress of the watch of one kind. Times are in seconds, by the cache's clock."""

    up_to_date_at: float | None = None
    """When it last showed that it is up to date. None before the first list is complete."""
    cut_off_at: float = inf
    """When Plimsoll stops deciding, unless the watch or a list makes progress."""
    interrupted_at: float | None = None
    """When it failed or began a list, if it has not been up to date since."""
    most_listed: int = 0
    """The most objects that any one list has returned since it was last up to date."""
    caught_up_at: float = -inf
    """When it can be taken to have replayed the events of its last interruption."""
    etcd_restored: bool = False


class WatchSync:
    """The progress of the node watch and the pod watch.

    Readers need no lock, because only a kind's own watch writes its record, and replaces the whole of it.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._progress = dict.fromkeys(WATCHED_KINDS, _WatchProgress())
        self._frozen = False

    def mark_up_to_date(self, kind: str) -> None:
        """Note that the watch of this kind has just shown that it is up to date."""
        before, now = self._progress[kind], self._clock()
        caught_up_at = before.caught_up_at
        if before.interrupted_at is not None:
            # Nothing marks the end of the missed events, but they replay faster than they happened.
            caught_up_at = max(caught_up_at, now + min(now - before.interrupted_at, CUT_OFF_SECONDS))
        self._progress[kind] = _WatchProgress(now, now + CUT_OFF_SECONDS, caught_up_at=caught_up_at)

    def mark_interrupted(self, kind: str) -> None:
        """Note that no events of this kind arrive for now, because its watch failed or a list began."""
        if self._progress[kind].interrupted_at is None:
            self._progress[kind] = replace(self._progress[kind], interrupted_at=self._clock())

    def page_arrived(self, kind: str, listed: int) -> None:
        """Postpone the cut-off during a relist. `listed` is the number of objects listed so far.

        A list that fails and begins again counts only once it gets further than before. After the cut-off no
        page counts, since the default scheduler has been placing pods that the cache has no holds for.
        """
        before, now = self._progress[kind], self._clock()
        if before.up_to_date_at is not None and now <= before.cut_off_at and listed > before.most_listed:
            cut_off_at = min(now + CUT_OFF_SECONDS, before.up_to_date_at + MAX_RELIST_SECONDS)
            self._progress[kind] = replace(before, cut_off_at=cut_off_at, most_listed=listed)

    def mark_etcd_restored(self, kind: str) -> None:
        """Note that etcd was restored, so the cached objects of this kind are wrong until a new list ends."""
        self._progress[kind] = replace(self._progress[kind], etcd_restored=True)

    def freeze(self) -> None:
        """Treat the cache as listed for good. For a cache that holds a snapshot, and has no watches."""
        self._frozen = True

    @property
    def listed(self) -> bool:
        """Whether the first lists of nodes and pods are complete."""
        return self._frozen or all(progress.up_to_date_at is not None for progress in self._progress.values())

    def ages(self) -> dict[str, float]:
        """Seconds since each kind was up to date. Pages do not lower them, so evictions wait for a relist."""
        now = self._clock()
        return {
            kind: now - progress.up_to_date_at
            for kind, progress in self._progress.items()
            if progress.up_to_date_at is not None
        }

    def is_behind(self, kind: str) -> bool:
        """Whether the watch is interrupted, or may still be replaying what it missed."""
        progress = self._progress[kind]
        return progress.interrupted_at is not None or self._clock() < progress.caught_up_at

    def problem(self) -> str | None:
        """Why the cache is too stale to decide on, or None if it is current."""
        if not self.listed:
            return "nodes and pods are not listed yet"
        now = self._clock()
        for kind, progress in self._progress.items():
            if progress.etcd_restored:
                return f"{kind} are not listed yet after a restore of etcd"
            if now > progress.cut_off_at:
                return "the watch is cut off"
        return None

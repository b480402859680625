"""Whether the cache is current enough to decide on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

KINDS = ("nodes", "pods")
CUT_OFF_SECONDS = 60
# A list hides every change made since it began, and its continue token is only sure to last this long.
LONGEST_RELIST_SECONDS = 300


@dataclass(frozen=True)
class _Progress:
    """How far the watch of one kind has come. Times are in seconds, by the cache's clock."""

    heard_at: float | None = None
    """When it last showed that it is up to date. None before the first list is complete."""
    cut_off_at: float = inf
    """When decisions stop, unless more arrives."""
    interrupted_at: float | None = None
    """When it failed or began a list, if it has not been heard since."""
    most_listed: int = 0
    """The most objects that any one list has brought since it was heard."""
    caught_up_at: float = -inf
    """When it can be taken to have replayed the events of its last interruption."""
    went_back: bool = False


class Sync:
    """The progress of each kind. Only that kind's watch writes it, and whole, so readers need no lock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._progress = dict.fromkeys(KINDS, _Progress())
        self._frozen = False

    def heard(self, kind: str) -> None:
        """The watch of this kind has just shown that it is up to date."""
        before, now = self._progress[kind], self._clock()
        caught_up_at = before.caught_up_at
        if before.interrupted_at is not None:
            # Nothing marks the end of the missed events, but they replay faster than they happened.
            caught_up_at = max(caught_up_at, now + min(now - before.interrupted_at, CUT_OFF_SECONDS))
        self._progress[kind] = _Progress(now, now + CUT_OFF_SECONDS, caught_up_at=caught_up_at)

    def interrupted(self, kind: str) -> None:
        """No events of this kind arrive for now, because its watch has failed or a list has begun."""
        if self._progress[kind].interrupted_at is None:
            self._progress[kind] = replace(self._progress[kind], interrupted_at=self._clock())

    def page_arrived(self, kind: str, listed: int) -> None:
        """Put off the cut-off. `listed` counts the objects that this list has brought so far.

        A list that fails and begins again counts only once it gets further than before. After the cut-off no
        page counts, since the default scheduler has been placing pods that the cache has no holds for.
        """
        before, now = self._progress[kind], self._clock()
        if before.heard_at is not None and now <= before.cut_off_at and listed > before.most_listed:
            cut_off_at = min(now + CUT_OFF_SECONDS, before.heard_at + LONGEST_RELIST_SECONDS)
            self._progress[kind] = replace(before, cut_off_at=cut_off_at, most_listed=listed)

    def went_back(self, kind: str) -> None:
        """etcd was restored, so what the cache has of this kind is wrong until a list is complete."""
        self._progress[kind] = replace(self._progress[kind], went_back=True)

    def freeze(self) -> None:
        """The cache holds a snapshot, which never goes stale."""
        self._frozen = True

    @property
    def listed(self) -> bool:
        return self._frozen or all(progress.heard_at is not None for progress in self._progress.values())

    def ages(self) -> dict[str, float]:
        """Seconds since each kind was up to date. Pages do not lower them, so evictions wait for a relist."""
        now = self._clock()
        return {
            kind: now - progress.heard_at
            for kind, progress in self._progress.items()
            if progress.heard_at is not None
        }

    def is_behind(self, kind: str) -> bool:
        """Say whether the watch is interrupted, or may still be replaying what it missed."""
        progress = self._progress[kind]
        return progress.interrupted_at is not None or self._clock() < progress.caught_up_at

    def problem(self) -> str | None:
        if not self.listed:
            return "nodes and pods are not listed yet"
        now = self._clock()
        for kind, progress in self._progress.items():
            if progress.went_back:
                return f"{kind} are not listed yet after a restore of etcd"
            if now > progress.cut_off_at:
                return "the watch is cut off"
        return None

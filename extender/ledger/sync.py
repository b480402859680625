"""Whether the ledger is current enough to decide on."""

from collections.abc import Callable

KINDS = ("nodes", "pods")
CUT_OFF_SECONDS = 60


class Sync:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._heard_at: dict[str, float] = {}
        self._frozen = False

    def heard(self, kind: str) -> None:
        """The watch of this kind has just shown that it is up to date."""
        self._heard_at = self._heard_at | {kind: self._clock()}

    def freeze(self) -> None:
        """The ledger holds a snapshot, which never goes stale."""
        self._frozen = True

    @property
    def listed(self) -> bool:
        return self._frozen or len(self._heard_at) == len(KINDS)

    def ages(self) -> dict[str, float]:
        now = self._clock()
        return {kind: now - heard_at for kind, heard_at in self._heard_at.items()}

    def problem(self) -> str | None:
        if not self.listed:
            return "nodes and pods are not listed yet"
        if any(age > CUT_OFF_SECONDS for age in self.ages().values()):
            return "the watch is cut off"
        return None

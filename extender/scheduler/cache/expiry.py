"""How long an answer about the whole cluster may be kept, so that its cost for each pod stays flat."""

from math import inf

from extender.scheduler.cache.state import ClusterState

_SECONDS = 1
_NODES_FOR_A_CHANGE = 50


class CacheExpiry:
    """It ends after a second, or after one change for each 50 nodes."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._renewed_at, self._last_change = -inf, 0

    def is_over(self, now: float) -> bool:
        return abs(now - self._renewed_at) >= _SECONDS or self._state.changes > self._last_change

    def renew(self, now: float) -> None:
        self._renewed_at = now
        self._last_change = self._state.changes + len(self._state.nodes.column_of) // _NODES_FOR_A_CHANGE

"""When a cached result about the whole cluster must be computed again."""

from math import inf

from extender.scheduler.cache.state import ClusterState

_MAX_AGE_SECONDS = 1
_NODES_PER_TOLERATED_CHANGE = 50


class CacheExpiry:
    """Expires a result after a second, or after more than one change for each 50 nodes.

    A larger cluster takes longer to compute, so it tolerates more changes. The cost for each pod stays flat.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._renewed_at = -inf
        self._max_change_count = 0

    def has_expired(self, now: float) -> bool:
        is_too_old = abs(now - self._renewed_at) >= _MAX_AGE_SECONDS
        return is_too_old or self._state.change_count > self._max_change_count

    def renew(self, now: float) -> None:
        """Note that the result has just been computed."""
        self._renewed_at = now
        tolerated_changes = len(self._state.nodes.column_of) // _NODES_PER_TOLERATED_CHANGE
        self._max_change_count = self._state.change_count + tolerated_changes

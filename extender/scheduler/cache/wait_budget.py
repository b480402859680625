"""A limit on the time that filters spend waiting for the watch to catch up.

kube-scheduler places one pod at a time, so a wait delays every pod in its queue.
"""

from collections import deque
from dataclasses import dataclass
from math import inf

BUDGET_SECONDS = 0.2
PERIOD_SECONDS = 5
_MIN_WAIT_SECONDS = 0.001
# kube-scheduler tries a refused pod again at least this often.
_RETRY_SECONDS = 330


@dataclass
class WatchWait:
    """One wait for the watch, and the seconds that it takes from the budget."""

    began_at: float
    seconds: float

    def end_early(self, now: float) -> None:
        """Return the unused time to the budget."""
        self.seconds = min(self.seconds, abs(now - self.began_at))


class WaitBudget:
    """Allows `BUDGET_SECONDS` of waiting in any `PERIOD_SECONDS`, for all pods together."""

    def __init__(self) -> None:
        self._waits: deque[WatchWait] = deque()
        self._last_wait_requested_at = -inf

    def may_have_refused_pods(self, now: float) -> bool:
        """Whether a filter found no node so recently that kube-scheduler may still retry its pod."""
        return now - self._last_wait_requested_at < _RETRY_SECONDS

    def begin_wait(self, now: float) -> WatchWait | None:
        """Take half of the remaining budget, which leaves some for the next pod. None if it is spent."""
        self._last_wait_requested_at = now
        while self._waits and abs(now - self._waits[0].began_at) >= PERIOD_SECONDS + BUDGET_SECONDS:
            self._waits.popleft()
        seconds = (BUDGET_SECONDS - sum(wait.seconds for wait in self._waits)) / 2
        if seconds < _MIN_WAIT_SECONDS:
            return None
        self._waits.append(WatchWait(now, seconds))
        return self._waits[-1]

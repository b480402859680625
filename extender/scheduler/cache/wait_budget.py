"""One small budget for all waiting. kube-scheduler places one pod at a time, so every pod pays for a wait."""

from collections import deque
from dataclasses import dataclass
from math import inf

BUDGET_SECONDS = 0.2
PERIOD_SECONDS = 5
_SHORTEST_WAIT_SECONDS = 0.001
# kube-scheduler tries a refused pod again at least this often.
_RETRY_SECONDS = 330


@dataclass
class Wait:
    began: float
    seconds: float

    def end_early(self, now: float) -> None:
        """Give back what was not used."""
        self.seconds = min(self.seconds, abs(now - self.began))


class WaitBudget:
    def __init__(self) -> None:
        self._waits: deque[Wait] = deque()
        self._last_asked_at = -inf

    def is_any_pod_refused(self, now: float) -> bool:
        return now - self._last_asked_at < _RETRY_SECONDS

    def begin_wait(self, now: float) -> Wait | None:
        """Take half of what is left of the budget, so that one wait in vain does not rob the next pod."""
        self._last_asked_at = now
        while self._waits and abs(now - self._waits[0].began) >= PERIOD_SECONDS + BUDGET_SECONDS:
            self._waits.popleft()
        left = (BUDGET_SECONDS - sum(wait.seconds for wait in self._waits)) / 2
        if left < _SHORTEST_WAIT_SECONDS:
            return None
        self._waits.append(Wait(now, left))
        return self._waits[-1]

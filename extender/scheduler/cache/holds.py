"""When each hold began, how holds ended, and where a pod's binding has failed."""

from collections import OrderedDict
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile

# Volume binding may take this long.
HOLD_SECONDS = 600
# A PodGroup that does not fit is tried again and again, and nothing tells us that a try came to nothing.
GROUP_HOLD_SECONDS = 10
# Longer than a hold, so that a binding that times out is still seen to have failed.
ATTEMPT_SECONDS = 3 * HOLD_SECONDS


class Ending(StrEnum):
    LANDED = "landed"
    ELSEWHERE = "elsewhere"
    DELETED = "deleted"
    EXPIRED = "expired"
    REPLACED = "replaced"
    FAILED = "failed"


@dataclass
class _Attempts:
    latest: float
    decided_node: str | None = None
    failed_nodes: set[str] = field(default_factory=set)


class Holds:
    """Keyed by pod UID, oldest first. The held pod itself is in the pod table."""

    def __init__(self) -> None:
        self.began: OrderedDict[str, float] = OrderedDict()
        self._began_in_group: OrderedDict[str, float] = OrderedDict()
        self.endings = dict.fromkeys(Ending, 0)
        self._attempts: OrderedDict[str, _Attempts] = OrderedDict()

    def begin(self, uid: str, decided_node: str | None, now: float, in_group: bool) -> None:
        self.began[uid] = now
        if in_group:
            # Being asked about such a pod again does not mean that a binding failed.
            self._began_in_group[uid], decided_node = now, None
        self._attempts[uid] = _Attempts(now, decided_node, self.failed_nodes(uid))
        self._attempts.move_to_end(uid)

    def end(self, uid: str, ending: Ending) -> None:
        del self.began[uid]
        self._began_in_group.pop(uid, None)
        self.endings[ending] += 1

    def supersede(self, uid: str, binding_failed: bool) -> None:
        """The pod's last decision no longer stands."""
        attempts = self._attempts.get(uid)
        if attempts and attempts.decided_node:
            if binding_failed:
                attempts.failed_nodes.add(attempts.decided_node)
            attempts.decided_node = None

    def failed_nodes(self, uid: str) -> set[str]:
        return self._attempts[uid].failed_nodes if uid in self._attempts else set()

    def forget(self, uid: str) -> None:
        self._attempts.pop(uid, None)

    def expire(self, now: float) -> list[str]:
        """Drop stale attempts, and name the holds that are due to end."""
        if not self._attempts and not self.began:
            return []
        for uid in list(
            takewhile(lambda u: self._attempts[u].latest < now - ATTEMPT_SECONDS, self._attempts)
        ):
            del self._attempts[uid]
        return [
            *_before(self.began, now - HOLD_SECONDS),
            *_before(self._began_in_group, now - GROUP_HOLD_SECONDS),
        ]


def _before(began: OrderedDict[str, float], moment: float) -> list[str]:
    return list(takewhile(lambda uid: began[uid] < moment, began))

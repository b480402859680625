"""When each hold began, how holds ended, and where a pod's binding has failed.

A hold counts a pod on its chosen node until the watch shows it bound, like an assumed pod in kube-scheduler.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from enum import StrEnum

# Volume binding may take this long.
HOLD_SECONDS = 600
# A PodGroup that does not fit is retried often, and no event shows that an attempt failed.
GROUP_HOLD_SECONDS = 10
# Longer than a hold, so that a binding that times out is still seen to have failed.
_REMEMBER_ATTEMPTS_SECONDS = 3 * HOLD_SECONDS


class HoldOutcome(StrEnum):
    """How a hold ended. The values are metric labels."""

    LANDED = "landed"
    """The pod was bound to the node that it was held on."""
    ELSEWHERE = "elsewhere"
    """The pod was bound to another node."""
    DELETED = "deleted"
    EXPIRED = "expired"
    REPLACED = "replaced"
    """A new attempt to schedule the pod began."""
    FAILED = "failed"
    """The pod's status showed that the attempt failed."""


@dataclass
class _PodAttempts:
    """What is remembered of one pod's scheduling attempts."""

    latest_at: float
    decided_node: str | None = None
    failed_nodes: set[str] = field(default_factory=set)


class Holds:
    """The times and outcomes of holds, by pod UID. The held pod itself is in `PodTable`."""

    def __init__(self) -> None:
        self.began_at: OrderedDict[str, float] = OrderedDict()
        """The start of each current hold, oldest first."""
        self._group_began_at: OrderedDict[str, float] = OrderedDict()
        """The part of `began_at` that is for members of a PodGroup."""
        self.outcome_counts = dict.fromkeys(HoldOutcome, 0)
        self._attempts: OrderedDict[str, _PodAttempts] = OrderedDict()

    def begin(self, uid: str, decided_node: str | None, now: float, in_group: bool) -> None:
        """Start a hold. `decided_node` is None if Plimsoll only gave scores. `in_group` is for a PodGroup."""
        self.began_at[uid] = now
        if in_group:
            self._group_began_at[uid] = now
            # Another attempt for a member of a PodGroup does not mean that a binding failed.
            decided_node = None
        self._attempts[uid] = _PodAttempts(now, decided_node, self.failed_nodes(uid))
        self._attempts.move_to_end(uid)

    def end(self, uid: str, outcome: HoldOutcome) -> None:
        del self.began_at[uid]
        self._group_began_at.pop(uid, None)
        self.outcome_counts[outcome] += 1

    def supersede(self, uid: str, binding_failed: bool) -> None:
        """Drop the pod's last decision. With `binding_failed`, remember its node as failed."""
        attempts = self._attempts.get(uid)
        if attempts and attempts.decided_node:
            if binding_failed:
                attempts.failed_nodes.add(attempts.decided_node)
            attempts.decided_node = None

    def failed_nodes(self, uid: str) -> set[str]:
        """The nodes to which the pod could not be bound."""
        return self._attempts[uid].failed_nodes if uid in self._attempts else set()

    def forget(self, uid: str) -> None:
        """Drop the record of the pod's attempts."""
        self._attempts.pop(uid, None)

    def expire(self, now: float) -> list[str]:
        """Drop old attempts, and return the UIDs of the expired holds, which the caller must end."""
        attempts, cutoff = self._attempts, now - _REMEMBER_ATTEMPTS_SECONDS
        while attempts and next(iter(attempts.values())).latest_at < cutoff:
            attempts.popitem(last=False)
        expired = []
        for began_at, seconds in (self.began_at, HOLD_SECONDS), (self._group_began_at, GROUP_HOLD_SECONDS):
            for uid, time in began_at.items():
                if time >= now - seconds:
                    break
                expired.append(uid)
        return expired

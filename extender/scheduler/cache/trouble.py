"""The nodes on which pods do not run, whichever pod asks."""

from collections.abc import Callable
from enum import StrEnum

from extender.scheduler.cache.expiry import CacheExpiry
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.cache.stuck import TRY_EVERY_SECONDS
from extender.scheduler.scoring.policy import Policy


class Trouble(StrEnum):
    STUCK = "pods_stuck"
    REJECTED = "pods_rejected"


class TroubledNodes:
    def __init__(self, state: ClusterState, pools: Callable[[Policy], Pools]) -> None:
        self._state, self._pools = state, pools
        self._expiry = CacheExpiry(state)

    def by_name(self, policy: Policy, now: float) -> dict[str, Trouble]:
        rejecting = filter(self._state.nodes.get, self._state.rejections.failing_nodes(now))
        stuck = self._stuck(policy, now)
        return dict.fromkeys(rejecting, Trouble.REJECTED) | dict.fromkeys(stuck, Trouble.STUCK)

    def to_avoid(self, policy: Policy, now: float) -> list[str]:
        """Now and then one pod may try a stuck node, or nothing would show that it has been mended."""
        stuck = self._stuck(policy, now)
        resting = [node for node, tried_at in stuck.items() if now - tried_at < TRY_EVERY_SECONDS]
        return resting + self._state.rejections.failing_nodes(now)

    def _stuck(self, policy: Policy, now: float) -> dict[str, float]:
        stuck = self._state.stuck
        if self._expiry.is_over(now):
            self._expiry.renew(now)
            if (suspects := stuck.suspects(now)) or stuck.tried_at:
                stuck.blame(suspects, self._pools(policy), now)
        return stuck.tried_at

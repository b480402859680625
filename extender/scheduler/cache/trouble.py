"""Nodes in trouble: they are Ready, but pods do not run on them."""

from collections.abc import Callable

from extender.scheduler.cache.expiry import CacheExpiry
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.cache.stuck import RETRY_SECONDS
from extender.scheduler.results.overview import Trouble
from extender.scheduler.scoring.policy import Policy


class TroubledNodes:
    """The nodes that `StuckNodes` or `KubeletRejections` finds at fault."""

    def __init__(self, state: ClusterState, pools: Callable[[Policy], Pools]) -> None:
        self._state = state
        self._pools = pools
        self._expiry = CacheExpiry(state)

    def by_name(self, policy: Policy, now: float) -> dict[str, Trouble]:
        """The trouble of each known node that has any. A node with both kinds is reported as stuck."""
        rejecting = [
            name for name in self._state.rejections.failing_nodes(now) if self._state.nodes.get(name)
        ]
        stuck = self._stuck_nodes(policy, now)
        return dict.fromkeys(rejecting, Trouble.REJECTED) | dict.fromkeys(stuck, Trouble.STUCK)

    def to_avoid(self, policy: Policy, now: float) -> list[str]:
        """The nodes that a new pod should avoid.

        A stuck node may get one pod every `RETRY_SECONDS`, or nothing would show that it has recovered.
        """
        stuck = self._stuck_nodes(policy, now)
        recently_tried = [node for node, tried_at in stuck.items() if now - tried_at < RETRY_SECONDS]
        return recently_tried + self._state.rejections.failing_nodes(now)

    def _stuck_nodes(self, policy: Policy, now: float) -> dict[str, float]:
        """`StuckNodes.tried_at`, brought up to date."""
        stuck = self._state.stuck
        if self._expiry.has_expired(now):
            self._expiry.renew(now)
            suspects = stuck.suspects(now)
            if suspects or stuck.tried_at:
                stuck.choose_among(suspects, self._pools(policy), now)
        return stuck.tried_at

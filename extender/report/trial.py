"""Plimsoll on paper: it learns, rolls every workload once, and then gives up what nodes it can."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.ledger.inventory import Inventory
from extender.ledger.queries.spare import Limit
from extender.placement.policy import Policy
from extender.report.removal import Removal
from extender.report.replay import Replay, fullest, homes_of, requests_of
from extender.report.rollouts import roll_everything, why_it_stays
from extender.usage.resources import MEASURED
from extender.usage.settings import UsageSettings
from extender.usage.spread import Spread, spread_over_time
from extender.whatif.whatif import Level, WhatIf

# A request that is near use is this many times the pod's 95th percentile.
NEAR_USE = 1.15
Progress = Callable[[str, Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Placement:
    homes: Ints
    use: Floats
    """This is by resource, node and judged step."""
    points: Floats
    """This is the utilization of each node's fuller resource, by node and judged step."""


class Trial:
    """Pods go by their place in `today.running`, and nodes by theirs in order of name."""

    def __init__(
        self,
        inventory: Inventory,
        policy: Policy,
        settings: UsageSettings,
        scheduler_name: str = "plimsoll",
        progress: Progress = lambda _doing, items: items,
    ) -> None:
        self._inventory, self._policy, self._settings = inventory, policy, settings
        today = self.today = WhatIf(inventory, policy, settings, samples_nodes=True)
        moment, history = Replay.of_one_moment(today, inventory), inventory.usage_history
        self.replay = (history and Replay.of_history(today, history, moment)) or moment
        self.is_sampled = today.ledger.use_of([each.pod.uid for each in today.running])[1]
        self.is_measured = today.start.measuring or self.replay is not moment
        self.before = self._placement(homes_of(today))

        rolling = today if self.replay is moment else self._with_pods_at(self.before.homes)
        # Without a sample of this moment, the history says more of use than requests do.
        judge = today if today.start.measuring else rolling
        self.spare, self.keepers = judge.ledger.pool_loads(policy), judge.ledger.keepers(policy)
        """These have the nodes that `top` would call spare now, and those that something keeps."""
        rolled = roll_everything(
            rolling, lambda batches: progress("Rolling each workload, on paper", batches), scheduler_name
        )
        self.stays_for = [rolled.stayed_for.get(each.pod.uid) for each in today.running]
        homes = [today.column_of[rolled.went_to.get(each.pod.uid, each.pod.node)] for each in today.running]
        self.after = self._placement(np.array(homes, np.intp))

        reasons = (why_it_stays(today, each, scheduler_name) for each in today.running)
        self._must_stay = np.array(list(map(bool, reasons)), bool)
        nowhere = np.zeros(len(today.start.names), bool)
        self.removal = self._remove(self.after.homes, nowhere, self.spare.spare_in_order, progress)
        self.is_spare: Flags = ~self.removal.is_present

        requests = requests_of(today)
        is_known = np.isfinite(self.replay.learned)
        self.requests_near_use = np.where(
            is_known, np.minimum(requests, NEAR_USE * self.replay.busy()), requests
        )
        by_requests = [
            pool for pool in np.unique(today.pools.pool).tolist() if self.limit(pool) is Limit.REQUESTS
        ]
        self.is_spare_if_resized = self.is_spare
        if by_requests and (self.requests_near_use < requests).any():
            pools = self._with_pods_at(self.before.homes, self.requests_near_use).ledger.pool_loads(policy)
            among = [node for node in pools.spare_in_order if pools.pool[node] in by_requests]
            resized = self._remove(self.removal.homes, self.is_spare, among, progress, self.requests_near_use)
            self.is_spare_if_resized = ~resized.is_present

    def limit(self, pool: int) -> Limit:
        return self.removal.limits.get(pool) or self.spare.spare.limit(pool)

    def level(self, placement: Placement, among: Flags) -> Level:
        allocatable = self.today.start.allocatable[..., None]
        shares = dict(
            zip(MEASURED, placement.use / np.where(allocatable > 0, allocatable, np.nan), strict=True)
        )
        spreads = {r: spread_over_time(each, self.today.pools.groups, among) for r, each in shares.items()}
        return Level(**{resource: (spread or Spread(0, 0)).rounded() for resource, spread in spreads.items()})

    def _placement(self, homes: Ints) -> Placement:
        use = self.replay.of_nodes(homes)
        return Placement(homes, use, fullest(self.today, use))

    def _with_pods_at(self, homes: Ints, requests: Floats | None = None) -> WhatIf:
        inventory = self.replay.as_inventory(self.today, self._inventory, homes, requests)
        what_if = WhatIf(inventory, self._policy, self._settings, samples_nodes=True)
        # Which pools are peers must not change with the placement that is being judged.
        what_if.pools = self.today.pools
        return what_if

    def _remove(
        self, homes: Ints, gone: Flags, among: list[int], progress: Progress, requests: Floats | None = None
    ) -> Removal:
        removal = Removal(
            self._with_pods_at(homes, requests), self.replay, self.before.points, self._must_stay, gone
        )
        removal.run(among, lambda nodes: progress("Taking nodes away, on paper", nodes))
        return removal

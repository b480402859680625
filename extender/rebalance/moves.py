"""The few evictions that would level a cluster most, or that would empty a spare node."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

from extender.arrays import Flags
from extender.ledger.inventory import Inventory
from extender.ledger.queries.pool_loads import PoolLoads
from extender.model.controllers import Controllers
from extender.model.errors import BadInputError
from extender.model.eviction import accepts_a_gap
from extender.model.pod import Pod
from extender.placement.policy import Policy, Strategy
from extender.rebalance.eligibility import Eligibility, Limits
from extender.rebalance.emptying import plan_emptying
from extender.rebalance.movable import MARGIN_POINTS, Eviction, Movable, Purpose
from extender.rebalance.next_move import next_move
from extender.results import Result
from extender.usage.settings import UsageSettings
from extender.whatif.pod_info import UNCHECKED
from extender.whatif.whatif import Level, WhatIf


class Move(Result):
    namespace: str
    pod: str
    source: str = msgspec.field(name="from")
    to: str
    gain: float
    uid: str
    result: str | None = None
    """What came of it, with --apply."""
    landed_on: str | None = None
    empties: bool = False
    """It is one of those that empty a spare node. Its gain is then 0."""
    accepts_a_gap: bool = False
    """The pod has the annotation plimsoll/evict: always."""


class Emptying(Result):
    node: str
    pods: int
    """This many must move. Those past --max-moves are left for the next run."""


class Rebalancing(Result):
    """This is the JSON of `plimsoll rebalance`."""

    moves: list[Move]
    before: Level
    after: Level
    left: dict[str, int]
    """How many pods may not be moved, by reason."""
    measured: bool
    unsampled_nodes: int
    nodes: int
    emptying: Emptying | None = None
    not_emptied: dict[str, int] = msgspec.field(default_factory=dict)
    """How many spare nodes were found that cannot be emptied, by the first reason."""
    unchecked: tuple[str, ...] = ()
    """These pods must stay only because a hard constraint of theirs could not be checked."""
    movable: int = 0
    """This many pods may be moved, whether or not that would help."""
    broken_nodes: tuple[str, ...] = ()
    """Pods do not run on these, so none is moved there."""

    def emptied_node(self) -> str | None:
        """Name the node whose last pod these moves have taken away, if they have."""
        done = sum(move.empties and move.landed_on is not None for move in self.moves)
        return self.emptying.node if self.emptying and done == self.emptying.pods else None


def rebalance(
    inventory: Inventory,
    policy: Policy,
    settings: UsageSettings,
    limits: Limits,
    *,
    controllers: Controllers | None = None,
    why_refused: Callable[[Pod], str | None] = lambda _pod: None,
    barred: Callable[[PoolLoads], dict[str, str]] = lambda _pools: {},
) -> tuple[Rebalancing, list[Eviction]]:
    """Greedily, by the fall in the summed squared distance of nodes from their pool's line.

    Without `why_refused`, pods that a budget or a policy always protects would use up every run's moves.
    """
    if not inventory.nodes:
        raise BadInputError("the cluster has no nodes")
    what_if = WhatIf(inventory, policy, settings)
    start, chosen = what_if.start, what_if.pools.members(limits.pool)
    before = what_if.level(chosen)
    eligibility = Eligibility(inventory.pods, controllers or Controllers(), limits, inventory.at)
    movable = Movable(what_if, eligibility, chosen, why_refused)
    run = _Run(movable, limits.max_moves)
    if Strategy.SHRINK in what_if.pools.pools.strategies[1:]:
        # A node that runs hot matters more than the bill, and the bill more than the last points of spread.
        run.level(only_from=what_if.hot_nodes())
        run.empty_a_node(chosen, barred(what_if.pools))
    run.level(only_from=chosen)
    reasons = movable.reasons
    result = Rebalancing(
        moves=list(map(_as_move, run.evictions)),
        before=before,
        after=what_if.level(chosen),
        left=dict(Counter(reasons.values()).most_common()),
        measured=start.measuring,
        unsampled_nodes=int((~start.is_sampled).sum()),
        nodes=len(start.names),
        emptying=run.emptying,
        not_emptied=dict(run.not_emptied.most_common()),
        unchecked=tuple(sorted(movable.pods[n].pod.key for n, why in reasons.items() if why == UNCHECKED)),
        movable=len(movable.pods) - len(reasons),
        broken_nodes=tuple(sorted(movable.broken_nodes)),
    )
    return result, run.evictions


def _as_move(eviction: Eviction) -> Move:
    pod = eviction.pod.pod
    namespace, _, name = pod.key.partition("/")
    move = Move(namespace, name, pod.node, eviction.to, round(eviction.gain, 1), pod.uid)
    move.empties, move.accepts_a_gap = (
        eviction.purpose is Purpose.EMPTYING,
        accepts_a_gap(eviction.pod.source),
    )
    return move


class _Run:
    def __init__(self, movable: Movable, max_moves: int) -> None:
        self._movable, self._what_if, self._max_moves = movable, movable.what_if, max_moves
        self._moved: set[str] = set()
        self.evictions: list[Eviction] = []
        self.emptying: Emptying | None = None
        self.not_emptied: Counter[str] = Counter()

    def level(self, only_from: Flags) -> None:
        movable, what_if = self._movable, self._what_if
        # Use hovers, so a node that is nearly spare must not be filled, only to be emptied by the next run.
        is_nearly_spare = what_if.spare_nodes(more_ceiling=MARGIN_POINTS / 100)

        def destination(number: int) -> str | None:
            node = movable.destination(number)
            if not node or movable.wakes(number, node):
                return None
            is_needed = (
                what_if.hot_nodes()[movable.homes[number]]
                if is_nearly_spare[what_if.column_of[node]]
                else True
            )
            return node if is_needed else None

        while len(self.evictions) < self._max_moves:
            # Taking some pods off a spare node would be in vain, unless all go.
            sources = only_from & (~what_if.spare_nodes() | what_if.hot_nodes())
            numbers = [n for n in movable.numbers if sources[movable.homes[n]] and self._is_unmoved(n)]
            best = next_move(movable, numbers, destination) if numbers else None
            if best is None:
                return
            if not movable.is_refused(number := numbers[best.position]):
                eviction = movable.move(number, best.destination, Purpose.LEVELLING, "that levels the nodes")
                eviction.gain = best.gain
                self._add(eviction)

    def empty_a_node(self, among: Flags, barred: dict[str, str]) -> None:
        """The emptiest is tried first, so a run goes on with the node that the last one began."""
        movable, what_if, pods_on = self._movable, self._what_if, defaultdict(list)
        is_wanted = what_if.spare_nodes() & among
        for number, (each, home) in enumerate(zip(movable.pods, movable.homes, strict=True)):
            if is_wanted[home] and each.pod.is_evictable and self._is_unmoved(number):
                pods_on[home].append(number)
        for home in filter(pods_on.__contains__, what_if.pools.spare_in_order):
            if (
                what_if.pools.strategy_of(home) is not Strategy.SHRINK
                or len(self.evictions) >= self._max_moves
            ):
                continue
            plan = barred.get(what_if.start.names[home]) or plan_emptying(movable, pods_on[home])
            if isinstance(plan, str):
                self.not_emptied[plan] += 1
                continue
            for eviction in plan[: self._max_moves - len(self.evictions)]:
                what_if.move(eviction.replacement, eviction.to)
                self._add(eviction)
            self.emptying = Emptying(what_if.start.names[home], len(plan))
            return

    def _is_unmoved(self, number: int) -> bool:
        return self._movable.pods[number].pod.uid not in self._moved

    def _add(self, eviction: Eviction) -> None:
        self._moved.add(eviction.pod.pod.uid)
        self.evictions.append(eviction)

"""The few evictions that would level a cluster most, or that would empty a spare node."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from extender.arrays import Flags
from extender.ledger.inventory import Inventory
from extender.model.controllers import Controllers
from extender.model.errors import BadInputError
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.placement.policy import Policy, Strategy
from extender.rebalance.eligibility import Eligibility, Limits
from extender.rebalance.next_move import destination_of, next_move
from extender.results import Result
from extender.usage.settings import UsageSettings
from extender.whatif.draining import drain
from extender.whatif.pod_info import UNCHECKED, PodInfo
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


def rebalance(
    inventory: Inventory,
    policy: Policy,
    settings: UsageSettings,
    limits: Limits,
    *,
    controllers: Controllers | None = None,
    why_refused: Callable[[Pod], str | None] = lambda _pod: None,
) -> Rebalancing:
    """Greedily, by the fall in the summed squared distance of nodes from their pool's line.

    Without `why_refused`, pods that a budget or a policy always protects would use up every run's moves.
    """
    if not inventory.nodes:
        raise BadInputError("the cluster has no nodes")
    what_if = WhatIf(inventory, policy, settings)
    start, chosen = what_if.start, what_if.pools.members(limits.pool)
    before = what_if.level(chosen)
    eligibility = Eligibility(inventory, controllers or Controllers(), policy, settings, limits)
    run = _Run(what_if, eligibility, chosen, limits.max_moves, why_refused)
    if Strategy.SHRINK in what_if.pools.pools.strategies[1:]:
        # A node that runs hot matters more than the bill, and the bill more than the last points of spread.
        run.level(only_from=what_if.hot_nodes())
        run.empty_a_node()
    run.level(only_from=chosen)
    return Rebalancing(
        moves=run.moves,
        before=before,
        after=what_if.level(chosen),
        left=dict(Counter(run.reasons.values()).most_common()),
        measured=start.measuring,
        unsampled_nodes=int((~start.is_sampled).sum()),
        nodes=len(start.names),
        emptying=run.emptying,
        not_emptied=dict(run.not_emptied.most_common()),
        unchecked=tuple(
            sorted(what_if.running[n].pod.key for n, why in run.reasons.items() if why == UNCHECKED)
        ),
    )


class _Run:
    """Pods go by their place in `what_if.running`."""

    def __init__(
        self,
        what_if: WhatIf,
        eligibility: Eligibility,
        chosen: Flags,
        max_moves: int,
        why_refused: Callable[[Pod], str | None],
    ) -> None:
        self._what_if, self._pods, self._chosen = what_if, what_if.running, chosen
        self._max_moves, self._why_refused = max_moves, why_refused
        self._use, is_sampled = what_if.ledger.typical_use([each.pod.uid for each in self._pods])
        self._homes = [what_if.column_of[each.pod.node] for each in self._pods]
        self.moves: list[Move] = []
        self.emptying: Emptying | None = None
        self.not_emptied: Counter[str] = Counter()
        self.reasons: dict[int, str] = {}
        """This says why each pod that may not be moved must stay."""
        for number, (each, home) in enumerate(zip(self._pods, self._homes, strict=True)):
            reason = (
                eligibility.why_not(each, what_if.strategy_of(each)) if chosen[home] else "outside --pool"
            )
            if what_if.start.measuring and not (is_sampled[number] and what_if.start.is_sampled[home]):
                reason = reason or "no fresh sample"
            if reason:
                self.reasons[number] = reason
        movable = (number for number in range(len(self._pods)) if number not in self.reasons)
        self._movable = sorted(movable, key=lambda number: self._pods[number].pod.key)

    def level(self, only_from: Flags) -> None:
        while len(self.moves) < self._max_moves:
            # Taking some pods off a spare node would be in vain, unless all go.
            sources = only_from & (~self._what_if.spare_nodes() | self._what_if.hot_nodes())
            numbers = [number for number in self._movable if sources[self._homes[number]]]
            pods = [self._pods[number] for number in numbers]
            best = next_move(self._what_if, pods, self._use[:, numbers]) if pods else None
            if best is None:
                return
            if not self._is_refused(numbers[best.position]):
                self._move(numbers[best.position], best.destination, best.gain)

    def empty_a_node(self) -> None:
        """The emptiest is tried first, so a run goes on with the node that the last one began."""
        what_if, pods_on = self._what_if, defaultdict(list)
        is_wanted = what_if.spare_nodes() & self._chosen
        for number, (each, home) in enumerate(zip(self._pods, self._homes, strict=True)):
            if is_wanted[home] and not (each.pod.is_per_node or each.pod.terminating):
                pods_on[home].append(number)
        fullness = what_if.in_points(what_if.start.requested).max(axis=0)
        for home in sorted(pods_on, key=lambda home: (fullness[home], -home)):
            if what_if.pools.strategy_of(home) is not Strategy.SHRINK or len(self.moves) >= self._max_moves:
                continue
            numbers = [
                number for number in pods_on[home] if number in self.reasons or number in self._movable
            ]
            destinations = self._destinations_of_all(numbers)
            if isinstance(destinations, str):
                self.not_emptied[destinations] += 1
                continue
            for number, destination in list(destinations.items())[: self._max_moves - len(self.moves)]:
                self._move(number, destination, gain=0, empties=True)
            self.emptying = Emptying(what_if.start.names[home], len(numbers))
            return

    def _destinations_of_all(self, numbers: list[int]) -> dict[int, str] | str:
        """Give where each of these pods would go, the largest first, or else why they cannot all go."""
        if reason := next(filter(None, map(self.reasons.get, numbers)), None):
            return reason
        what_if = self._what_if

        def evict(each: PodInfo) -> str | None:
            if node := destination_of(what_if, each):
                what_if.put(replace(each.pod, node=node), each)
            return node

        order = sorted(
            numbers, key=lambda n: (-self._pods[n].pod.requests.get(CPU, 0), self._pods[n].pod.key)
        )
        drained = drain(what_if, [self._pods[number] for number in order], evict)
        is_hot = what_if.hot_nodes()[[what_if.column_of[node] for node in drained.went_to]]
        drained.undo()
        if drained.stuck:
            return "a pod would go to no node that stays"
        destinations = dict(zip(order, drained.went_to, strict=True))
        if is_hot.any():
            return "another node would pass the ceiling"
        return next((self.reasons[number] for number in numbers if self._is_refused(number)), destinations)

    def _is_refused(self, number: int) -> bool:
        """A refusal is taken to hold for all of the pod's siblings."""
        pod = self._pods[number].pod
        if refusal := self._why_refused(pod):
            self.reasons |= {n: refusal for n in self._movable if self._pods[n].pod.owner == pod.owner}
            self._movable = [n for n in self._movable if n not in self.reasons]
        return bool(refusal)

    def _move(self, number: int, destination: str, gain: float, empties: bool = False) -> None:
        pod = self._pods[number].pod
        self._movable.remove(number)
        # Under the same UID, the replacement carries the same use.
        self._what_if.put(replace(pod, node=destination), self._pods[number])
        namespace, _, name = pod.key.partition("/")
        self.moves.append(
            Move(namespace, name, pod.node, destination, round(gain, 1), pod.uid, empties=empties)
        )

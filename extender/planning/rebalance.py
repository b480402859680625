"""The few evictions that would level a cluster most."""

from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np
from msgspec.structs import replace

from extender.ledger.load import UsageRules
from extender.model.errors import BadInputError
from extender.model.inventory import Inventory
from extender.model.pod import Pod
from extender.placement.candidates import Floats
from extender.placement.policy import Policy
from extender.planning.movable import Eligibility, Limits
from extender.planning.whatif import Level, Running, WhatIf
from extender.scheduling.explanation import Result

# In squared points. Below this a move is noise, and a second run would undo it.
LEAST_GAIN = 100
_PODS_AT_A_TIME = 1000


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


def rebalance(
    inventory: Inventory,
    policy: Policy,
    rules: UsageRules,
    limits: Limits,
    is_refused: Callable[[Pod], bool] = lambda _pod: False,
) -> Rebalancing:
    """Greedily, by the fall in the summed squared distance of nodes from their pool's line.

    Without `is_refused`, pods that a budget always protects would use up every run's moves.
    """
    if not inventory.nodes:
        raise BadInputError("the cluster has no nodes")
    what_if = WhatIf(inventory, policy, rules)
    start, before = what_if.start, what_if.level()
    eligibility = Eligibility(inventory.pods, policy, limits, inventory.at - rules.warm_up)
    use, sampled = what_if.ledger.pod_use([each.pod.uid for each in what_if.running])
    left, movable = Counter[str](), []
    for number, each in enumerate(what_if.running):
        unmeasured = start.measuring and not (
            sampled[number] and start.sampled[what_if.column_of[each.pod.node]]
        )
        if reason := eligibility.why_not(each) or ("no fresh sample" if unmeasured else None):
            left[reason] += 1
        else:
            movable.append(number)

    moves: list[Move] = []
    movable.sort(key=lambda number: what_if.running[number].pod.key)
    while len(moves) < limits.max_moves and movable:
        best = _best_move(what_if, [what_if.running[number] for number in movable], use[:, movable])
        if best is None:
            break
        gain, position, destination = best
        pod = what_if.running[movable[position]].pod
        if is_refused(pod):
            others = [number for number in movable if what_if.running[number].pod.owner != pod.owner]
            left["its disruption budget refuses"] += len(movable) - len(others)
            movable = others
            continue
        del movable[position]
        # Under the same UID, the replacement carries the same use.
        what_if.ledger.put_pod(replace(pod, node=destination))
        namespace, _, name = pod.key.partition("/")
        moves.append(Move(namespace, name, pod.node, destination, round(gain, 1), pod.uid))
    unsampled = int((~start.sampled).sum())
    return Rebalancing(
        moves, before, what_if.level(), dict(left.most_common()), start.measuring, unsampled, len(start.names)
    )


def _best_move(what_if: WhatIf, pods: list[Running], use: Floats) -> tuple[float, int, str] | None:
    """Its gain, its pod's position, and its destination.

    Asking the scheduler is the costly part, so pods are tried in order of the most that they could gain
    anywhere, until none that is left could win.
    """
    used, allocatable = what_if.used(), what_if.start.allocatable
    # The line, and not zero: plain squares would be least with small nodes drained.
    line = 100 * what_if.pool_totals(used) / np.maximum(what_if.pool_totals(allocatable), 1)
    distance, per_unit = what_if.in_points(used) - line, what_if.in_points(np.ones_like(used))
    # Adding u to a node costs (d + u·k)² − d², summed over resources, which is [u, u²] · [2·d·k, k²].
    by_node, by_pod = np.concatenate([2 * distance * per_unit, per_unit**2]), np.concatenate([use, use**2]).T
    homes = [what_if.column_of[each.pod.node] for each in pods]
    leaving = (by_pod * by_node[:, homes].T * [1, 1, -1, -1]).sum(axis=1)
    chunks = np.array_split(by_pod, 1 + len(pods) // _PODS_AT_A_TIME)
    at_most = leaving - np.concatenate([(chunk @ by_node).min(axis=1) for chunk in chunks])

    best: tuple[float, int, str] | None = None
    for position in np.argsort(-at_most, kind="stable").tolist():
        if at_most[position] < (best[0] if best else LEAST_GAIN):
            break
        destination = _destination(what_if, pods[position])
        if destination:
            gain = float(leaving[position] - by_pod[position] @ by_node[:, what_if.column_of[destination]])
            if gain > best[0] if best else gain >= LEAST_GAIN:
                best = gain, position, destination
    return best


def _destination(what_if: WhatIf, each: Running) -> str | None:
    """Its replacement is placed while it is terminating: still a load on its node, but not a replica."""
    what_if.ledger.put_pod(replace(each.pod, terminating=True))
    (node,) = what_if.destinations(each, 1) or [each.pod.node]
    what_if.ledger.put_pod(each.pod)
    is_estimated = what_if.start.measuring and not what_if.start.sampled[what_if.column_of[node]]
    return None if node == each.pod.node or is_estimated else node

"""What would stop a node autoscaler from removing the nodes that the pools can do without."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from extender.commands.rightsize.bill.pool_bill import PoolBill, PoolEstimate
from extender.commands.rightsize.results import Blocker
from extender.commands.shared.blocker_messages import FLAG_THAT_LIFTS, how_to_lift
from extender.model.disruption.autoscalers import Cause
from extender.simulation.backtest.prices import total_or_none
from extender.simulation.simulation import Simulation

# A floor keeps nodes on purpose, and a system pod blocks only for its first hour.
_NOT_COUNTED = (Cause.FLOOR, Cause.SYSTEM_POD)


def find_blockers(
    today: Simulation, pools: Sequence[tuple[PoolBill, PoolEstimate]]
) -> tuple[list[Blocker], list[float]]:
    """The causes, the most costly first, and how many nodes beyond its new size each pool would keep.

    A node that has a blocking pod today is taken to keep one, since schedulers spread replicas.
    """
    nodes_of: defaultdict[Cause, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    blocking = today.cache.pods_blocking_autoscaler(today.policy)
    for pod, cause in zip(blocking.pods, blocking.causes, strict=True):
        if cause and cause not in _NOT_COUNTED:
            nodes_of[cause][pod.top_owner].add(today.column_of[pod.node])
    if kept := {column for column, node in enumerate(today.filters.nodes) if node.is_kept}:
        nodes_of[Cause.NODE_ANNOTATION][""] = kept

    members = [set(np.flatnonzero(bill.totals.members).tolist()) for bill, _ in pools]
    by_cause = {cause: set[int]().union(*nodes.values()) for cause, nodes in nodes_of.items()}
    blocked = set[int]().union(*by_cause.values())
    excess = [
        round(max(min(len(blocked & nodes), estimate.now.nodes) - estimate.after.nodes, 0.0), 2)
        for nodes, (_, estimate) in zip(members, pools, strict=True)
    ]
    where_it_costs = set[int]().union(*(nodes for nodes, more in zip(members, excess, strict=True) if more))
    blockers = []
    for cause, its_nodes in by_cause.items():
        by_pool = [min(len(its_nodes & nodes), more) for nodes, more in zip(members, excess, strict=True)]
        if not any(by_pool):
            continue
        counts = {workload: len(nodes & where_it_costs) for workload, nodes in nodes_of[cause].items()}
        costs = (bill.cost(nodes) for (bill, _), nodes in zip(pools, by_pool, strict=True) if nodes)
        blockers.append(
            Blocker(
                cause=cause.value,
                workloads=sorted((w for w in counts if w and counts[w]), key=lambda w: (-counts[w], w)),
                nodes=len(its_nodes & where_it_costs),
                blocked_nodes=round(float(sum(by_pool)), 2),
                monthly_cost=total_or_none(costs),
                annotation=cause.lifted_by,
                flag=FLAG_THAT_LIFTS.get(cause),
                fix=how_to_lift(cause),
            )
        )
    return sorted(
        blockers, key=lambda blocker: (-blocker.blocked_nodes, -blocker.nodes, blocker.cause)
    ), excess

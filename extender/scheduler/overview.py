"""Builds the answer of `/top` from the cache."""

from math import isnan

from extender.arrays import Flags
from extender.results import points, seconds_or_none
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.decisions import Observations
from extender.scheduler.results.overview import (
    ChoiceComparison,
    Fill,
    NodeFill,
    ObservedPods,
    Overview,
)
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.usage.resources import MEASURED


def overview(scheduler: Scheduler, pool: str | None = None) -> Overview:
    """The current utilization of every node, or of the nodes in `pool`."""
    pools = scheduler.cache.pool_loads(scheduler.policy)
    is_shown = pools.members(pool)
    nodes = _nodes(scheduler, pools, is_shown)
    return Overview(
        mode=scheduler.mode,
        stepping_aside=scheduler.cache.sync.problem(),
        ceiling=points(scheduler.policy.ceiling),
        sampled_nodes=int(pools.nodes.is_sampled[is_shown].sum()),
        sd={resource: spread.rounded().sd for resource, spread in pools.spread(is_shown).items()},
        observed=_observed(scheduler.observations),
        nodes=sorted(nodes, key=lambda node: node.highest_utilization, reverse=True),
        pod_coverage=points(pools.nodes.pod_coverage),
        pools=tuple(pools.summary(name) for name in pools.named(pool)),
    )


def _nodes(scheduler: Scheduler, pools: PoolLoads, is_shown: Flags) -> list[NodeFill]:
    loads = pools.nodes
    trouble = scheduler.cache.nodes_in_trouble(scheduler.policy)
    blocker_by_node = scheduler.cache.scale_down_blockers(scheduler.policy)
    is_over_ceiling = loads.is_over_ceiling(scheduler.policy)
    requested = loads.requested_shares()
    used = loads.utilization(loads.typical_use)
    held = loads.utilization(loads.held_load)
    latest = loads.utilization(loads.current_use)

    def utilization_of(resource: str, column: int) -> Fill:
        has_sample = loads.is_sampled[column] and resource in MEASURED
        return Fill(
            requested=points(requested[resource][column]),
            used=points(used[resource][column]),
            held=points(held[resource][column]),
            latest=points(latest[resource][column]) if has_sample else None,
        )

    def shows_as_spare(column: int) -> bool:
        if not pools.is_spare[column]:
            return False
        return pools.strategy_of(column).frees_nodes or pools.records[column].is_marked

    return [
        NodeFill(
            name=name,
            sample_age_seconds=seconds_or_none(loads.sample_age[column]),
            resources={
                resource: utilization_of(resource, column)
                for row, resource in enumerate(loads.resources)
                if loads.allocatable[row, column]
            },
            pool=pools.name_of(column),
            spare=shows_as_spare(column),
            trouble=trouble.get(name),
            kept_by=blocker_by_node.get(name),
            over_ceiling=bool(is_over_ceiling[column]),
            pressure=None if isnan(loads.pressure[column]) else points(loads.pressure[column]),
        )
        for column, name in enumerate(loads.names)
        if is_shown[column]
    ]


def _observed(observations: Observations) -> dict[str, ObservedPods]:
    observed = {}
    for comparison in ChoiceComparison:
        pods = observations.pods[comparison]
        mean_points = observations.points[comparison] / max(1, pods)
        observed[comparison.value] = ObservedPods(pods=pods, mean_points=round(mean_points, 2))
    return observed

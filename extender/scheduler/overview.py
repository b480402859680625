"""How full each node is. This is the JSON of `/top` and of `plimsoll top -o json`."""

from math import isnan

from extender.results import Result, points, seconds_or_none
from extender.scheduler.cache.queries.pool_loads import PoolSummary
from extender.scheduler.cache.queries.scale_down_blockers import ScaleDownBlocker
from extender.scheduler.decisions import Verdict
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.usage.resources import MEASURED


class Fill(Result):
    requested: float
    used: float
    held: float
    latest: float | None = None
    """This is the node's own latest sample, if that is fresh. `used` is smoothed."""

    @property
    def highest(self) -> float:
        return max(self.used + self.held, self.latest or 0)


class NodeFill(Result):
    name: str
    sample_age_seconds: float | None
    resources: dict[str, Fill]
    pool: str | None = None
    spare: bool = False
    """Its pool is meant to shrink and could do without it, or its autoscaler has marked it."""
    trouble: str | None = None
    """This says why pods do not run there, if they do not."""
    kept_by: ScaleDownBlocker | None = None
    """Its pool could do without it, and this blocks its removal."""
    over_ceiling: bool = False
    """By its latest sample, or without a fresh one, by its running pods."""
    pressure: float | None = None
    """The percentage of time for which its tasks waited for disk or memory, if that is measured."""

    @property
    def fullest(self) -> float:
        return max((fill.highest for fill in self.resources.values()), default=0)


class Observed(Result):
    pods: int
    mean_points: float


class Overview(Result):
    mode: str
    stepping_aside: str | None
    ceiling: float
    sampled_nodes: int
    sd: dict[str, float]
    observed: dict[str, Observed]
    nodes: list[NodeFill]
    """The fullest first."""
    pod_coverage: float | None = None
    """The share of running pods with a fresh sample, in points. An older server does not say."""
    pools: tuple[PoolSummary, ...] = ()


def overview(scheduler: Scheduler, pool: str | None = None) -> Overview:
    pools = scheduler.cache.pool_loads(scheduler.policy)
    loads, shown = pools.nodes, pools.members(pool)
    trouble = scheduler.cache.nodes_in_trouble(scheduler.policy)
    keepers = scheduler.cache.keepers(scheduler.policy)
    requested, is_over = loads.requested_shares(), loads.is_over_ceiling(scheduler.policy)
    used, held, current = map(loads.utilization, (loads.typical_use, loads.held_load, loads.current_use))
    nodes = [
        NodeFill(
            name,
            seconds_or_none(loads.sample_age[column]),
            {
                resource: Fill(
                    points(requested[resource][column]),
                    points(used[resource][column]),
                    points(held[resource][column]),
                    points(current[resource][column])
                    if loads.is_sampled[column] and resource in MEASURED
                    else None,
                )
                for row, resource in enumerate(loads.resources)
                if loads.allocatable[row, column]
            },
            pools.name_of(column),
            bool(pools.is_spare[column])
            and (pools.strategy_of(column).frees_nodes or pools.records[column].is_marked),
            trouble.get(name),
            keepers.get(name),
            bool(is_over[column]),
            None if isnan(loads.pressure[column]) else points(loads.pressure[column]),
        )
        for column, name in enumerate(loads.names)
        if shown[column]
    ]
    pods, total_points = scheduler.observations.pods, scheduler.observations.points
    return Overview(
        mode=scheduler.mode,
        stepping_aside=scheduler.cache.sync.problem(),
        ceiling=points(scheduler.policy.ceiling),
        sampled_nodes=int(loads.is_sampled[shown].sum()),
        sd={resource: spread.rounded().sd for resource, spread in pools.spread(shown).items()},
        observed={v.value: Observed(pods[v], round(total_points[v] / max(1, pods[v]), 2)) for v in Verdict},
        nodes=sorted(nodes, key=lambda node: -node.fullest),
        pod_coverage=points(loads.pod_coverage),
        pools=tuple(map(pools.summary, pools.named(pool))),
    )

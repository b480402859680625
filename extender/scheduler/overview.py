"""The utilization of each node: the JSON of `/top` and of `plimsoll top -o json`."""

from math import isnan

from extender.arrays import Flags
from extender.results import Result, points, seconds_or_none
from extender.scheduler.cache.queries.pool_loads import PoolLoads, PoolSummary
from extender.scheduler.cache.queries.scale_down_blockers import ScaleDownBlocker
from extender.scheduler.decisions import ChoiceComparison, Observations
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.usage.resources import MEASURED


class Fill(Result):
    """The utilization of one resource of one node. Every field is in percent of the node."""

    requested: float
    """The requests of its bound pods."""
    used: float
    """Its smoothed use, which is estimated where there are no samples."""
    held: float
    """The expected use of the pods that are held there and not yet bound."""
    latest: float | None
    """Its own latest sample, if that is fresh."""

    @property
    def highest(self) -> float:
        """The higher of the smoothed use with the holds, and the latest sample."""
        return max(self.used + self.held, self.latest or 0)


class NodeFill(Result):
    """The utilization and state of one node."""

    name: str
    sample_age_seconds: float | None
    """The age of its latest usage sample, if it has one."""
    resources: dict[str, Fill]
    pool: str
    spare: bool
    """Whether its pool is meant to shrink and could do without it, or its autoscaler has marked it."""
    trouble: str | None
    """If pods fail to run there, why: a value of `Trouble`."""
    kept_by: ScaleDownBlocker | None
    """What blocks its removal, if its pool could otherwise do without it."""
    over_ceiling: bool
    """Judged by its latest sample or, without a fresh one, by its running pods."""
    pressure: float | None
    """The percentage of time for which its tasks waited for disk or memory, if that is measured."""

    @property
    def highest_utilization(self) -> float:
        """The utilization of its most utilized resource, in percent."""
        return max((resource.highest for resource in self.resources.values()), default=0)


class ObservedPods(Result):
    """The observed pods for which Plimsoll's choice compared in one way with the node that they got."""

    pods: int
    mean_points: float
    """The mean absolute difference in projected utilization, in percentage points."""


class Overview(Result):
    """The utilization of the cluster, or of one pool."""

    mode: str
    stepping_aside: str | None
    """If every pod currently falls back to the default scheduler, why."""
    ceiling: float
    """In percent."""
    sampled_nodes: int
    """How many of `nodes` have a fresh sample."""
    sd: dict[str, float]
    """The standard deviation of the nodes' utilization, by resource, in percentage points."""
    observed: dict[str, ObservedPods]
    """By the values of `ChoiceComparison`."""
    nodes: list[NodeFill]
    """The most utilized first."""
    pod_coverage: float
    """The percentage of running pods that have a fresh sample."""
    pools: tuple[PoolSummary, ...]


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

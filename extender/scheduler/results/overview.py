"""The utilization of each node: the JSON of `/top` and of `plimsoll top -o json`."""

from enum import StrEnum

from extender.results import Result
from extender.scheduler.results.scale_down import ScaleDownBlocker


class Trouble(StrEnum):
    """Why a node is in trouble: its pods do not become Ready, or its kubelet rejects them."""

    STUCK = "pods_stuck"
    REJECTED = "pods_rejected"


class ChoiceComparison(StrEnum):
    """Whether Plimsoll's choice was less (cooler) or more utilized than the node that a pod got."""

    COOLER = "cooler"
    SAME = "same"
    WARMER = "warmer"


class PoolSummary(Result):
    """One pool's figures, as `top` and the metrics show them. Points are percentage points."""

    name: str
    strategy: str
    nodes: int
    spare_nodes: int
    nodes_over_ceiling: int
    used: dict[str, float]
    """By resource: the pool's utilization, in points."""
    sd: dict[str, float]
    """By resource: the standard deviation of node utilization in the pool and its peers, in points."""
    headroom: float
    """How many points under the ceiling the nodes of the pool and its peers would be if they were level."""
    nodes_needed: int
    """The fewest nodes like its own that would keep it under the ceiling, with enough accelerators."""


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

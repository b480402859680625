"""One node and its pods: the JSON of `/top?node=NODE` and of `plimsoll top NODE -o json`."""

from extender.results import Result
from extender.scheduler.results.overview import Overview


class PodUse(Result):
    """One pod of the node. Amounts are by resource, in millicores and bytes."""

    name: str
    workload: str
    used: dict[str, int]
    """Smoothed, or estimated where there is no sample."""
    latest: dict[str, int] | None
    """The latest sample, if there is one."""
    requested: dict[str, int]
    movable: bool | None
    """None if the pod could not be read in full."""
    stays_because: str | None
    """A `NotEvictable`, or why the pod could not be read."""


class NodePods(Overview, kw_only=True):
    """The JSON of `plimsoll top NODE`: the overview of one node, and its pods."""

    pods: list[PodUse]
    """The pod that uses most of the node's fuller resource comes first."""
    outside_pods: dict[str, int]
    """By resource, what the node uses outside its pods, in millicores and bytes."""

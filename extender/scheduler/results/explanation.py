"""Why a pod went where it did: the JSON of `/explain` and of `plimsoll explain -o json`."""

from enum import StrEnum

from extender.results import Result


class Basis(StrEnum):
    """Where a new pod's load comes from."""

    LEARNED = "learned"
    GUESSED = "guessed"
    REQUESTS = "requests"


class ResourceDemand(Result):
    """How much of one resource the pod is expected to use."""

    amount: float
    """In millicores for CPU, bytes for memory, and otherwise whole units."""
    weight: float
    """The resource's weight in a node's projection, in percent."""


class ResourceLoad(Result):
    """One resource of one candidate node. Every field is in percent of the node."""

    usage: float
    """The load of what already runs there."""
    held: float
    """The load of the pods that are held there and not yet bound."""
    rate: float
    """The load of the pod itself."""
    projected: float
    """The sum of `usage`, `held` and `rate`."""
    peak: float
    """The figure that is compared with the ceiling, including the pod."""
    requested: float
    """The requests of the bound pods, the held pods and the pod itself."""


class Candidate(Result):
    """One of the best nodes for the pod, and how it was scored."""

    node: str
    lost_on: str | None
    """The name of the gate or score term that put it behind the winner. None for the winner."""
    projection: float | None
    """The weighted mean of its resources' projected utilization, in percent. None for an unknown node."""
    sample_age_seconds: float | None
    """The age of its latest usage sample, if it has one."""
    resources: dict[str, ResourceLoad]
    lost_because: str | None
    """A sentence that explains `lost_on`. None for the winner."""
    score: float | None
    """Lower is better. None for an unknown node, and under `pack`, which has no score."""
    terms: dict[str, float]
    """The points of each score term, which add up to `score`. Terms with no points are left out."""
    pressure: float
    """The percentage of time for which its tasks waited for disk or memory. 0 if that is not measured."""


class RecentPod(Result):
    """A summary of the decision for one pod of a workload."""

    pod: str
    outcome: str
    age_seconds: float
    choice: str | None
    """The node that Plimsoll ranked best."""
    landed_on: str | None
    """The node that the pod was bound to."""


class Explanation(Result):
    """The latest decision for one pod."""

    pod: str
    """NAMESPACE/NAME."""
    outcome: str
    """A value of `CallOutcome`."""
    reason: str | None
    """Why Plimsoll only advised, or fell back to the default scheduler."""
    strategy: str
    age_seconds: float
    candidate_count: int
    """How many feasible nodes there were. `candidates` has only the best few."""
    demand: dict[str, ResourceDemand]
    """By resource."""
    candidates: list[Candidate]
    """The winner, and then the runners-up."""
    landed_on: str | None
    """The node that the pod was bound to, once the watch has shown it."""
    points_cooler: float | None
    """For an observed pod: the projection of `landed_on` minus that of the winner, in points."""
    workload: str | None
    """NAMESPACE/KIND/NAME, if the pod belongs to a workload."""
    workload_from: str | None
    """What identified the workload, such as the pod's owner."""
    demand_from: str | None
    """How `demand` was estimated: a value of `Basis`. None if nothing was ranked."""
    leaving_pods: int
    """How many old pods of rollouts were left out of the nodes' usage."""
    recent_pods: tuple[RecentPod, ...]
    """If a workload was asked about: its pods, the latest first. The other fields describe the latest."""

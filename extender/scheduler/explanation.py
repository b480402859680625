"""Why a pod went where it did: the JSON of `/explain` and of `plimsoll explain -o json`."""

import math
from collections.abc import Iterator, Sequence

from extender.results import Result, points, seconds_or_none
from extender.scheduler.decisions import Decision
from extender.scheduler.scoring.projection import mean_in_points
from extender.scheduler.shortlist import Shortlist

_TIE_RULE = "name"
_TIE_SENTENCE = "the gates and the score tied, so the first name won"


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


def explain(decision: Decision, now: float, workload_decisions: Sequence[Decision] = ()) -> Explanation:
    """The explanation of one decision, with a summary of `workload_decisions`."""
    workload = decision.pod.workload
    shortlist = decision.shortlist
    return Explanation(
        pod=decision.pod.key,
        outcome=decision.outcome,
        reason=decision.reason,
        strategy=decision.strategy,
        age_seconds=round(now - decision.at, 1),
        candidate_count=decision.candidate_count,
        demand=_demand(shortlist) if shortlist else {},
        candidates=list(_candidates(shortlist)) if shortlist else [],
        landed_on=decision.landed_on,
        points_cooler=None if decision.points_cooler is None else round(decision.points_cooler, 2),
        workload=workload.key if workload else None,
        workload_from=workload.source if workload else None,
        demand_from=shortlist.basis if shortlist else None,
        leaving_pods=shortlist.leaving_pods if shortlist else 0,
        recent_pods=tuple(_recent_pod(recent, now) for recent in workload_decisions),
    )


def _recent_pod(decision: Decision, now: float) -> RecentPod:
    return RecentPod(
        pod=decision.pod.key,
        outcome=decision.outcome,
        age_seconds=round(now - decision.at, 1),
        choice=decision.choice,
        landed_on=decision.landed_on,
    )


def _demand(shortlist: Shortlist) -> dict[str, ResourceDemand]:
    total_weight = sum(shortlist.weights)
    rows = zip(shortlist.resources, shortlist.pod_load.tolist(), shortlist.weights, strict=True)
    return {
        resource: ResourceDemand(amount=round(load), weight=points(weight / total_weight))
        for resource, load, weight in rows
    }


def _candidates(shortlist: Shortlist) -> Iterator[Candidate]:
    projections = mean_in_points(shortlist.shares.projected(), shortlist.weights, shortlist.allocatable)
    for place, (name, projection) in enumerate(zip(shortlist.names, projections, strict=True)):
        lost_on, lost_because = _why_it_lost(shortlist, place)
        terms = {
            term.name: round(float(points_by_node[place]), 2)
            for term, points_by_node in shortlist.points
            if points_by_node[place]
        }
        is_scored = bool(shortlist.points) and not math.isnan(projection)
        yield Candidate(
            node=name,
            lost_on=lost_on,
            lost_because=lost_because,
            projection=None if math.isnan(projection) else round(float(projection), 2),
            score=round(sum(terms.values(), 0.0), 2) if is_scored else None,
            terms=terms if is_scored else {},
            sample_age_seconds=seconds_or_none(shortlist.sample_age[place]),
            pressure=0 if shortlist.pressure is None else points(shortlist.pressure[place]),
            resources=_resource_loads(shortlist, place),
        )


def _why_it_lost(shortlist: Shortlist, place: int) -> tuple[str | None, str | None]:
    """The name and the sentence of the rule that put a node behind the winner, which is at place 0."""
    if place == 0:
        return None, None
    if rule := shortlist.lost_on(place):
        return rule.lost_on, rule.sentence
    return _TIE_RULE, _TIE_SENTENCE


def _resource_loads(shortlist: Shortlist, place: int) -> dict[str, ResourceLoad]:
    shares = shortlist.shares
    projected = shares.projected()
    return {
        resource: ResourceLoad(
            usage=points(shares.load[row, place]),
            held=points(shares.held_load[row, place]),
            rate=points(shares.rate[row, place]),
            projected=points(projected[row, place]),
            peak=points(shares.high_estimate[row, place]),
            requested=points(shares.requested[row, place]),
        )
        for row, resource in enumerate(shortlist.resources)
        if shortlist.allocatable[row, place]
    }

"""Why a pod went where it did. This is the JSON of `/explain` and of `plimsoll explain -o json`."""

import math
from collections.abc import Iterator, Sequence

from extender.results import Result, points, seconds_or_none
from extender.scheduler.decisions import Record
from extender.scheduler.scoring.projection import mean_in_points
from extender.scheduler.shortlist import Shortlist

_TIE = "name", "the gates and the score tied, so the first name won"


class Demand(Result):
    amount: float
    """This is the pod's load, in millicores or whole units."""
    weight: float


class ResourceLoad(Result):
    usage: float
    held: float
    rate: float
    projected: float
    peak: float
    """This is what the ceiling sees, with the pod."""
    requested: float
    """This takes in the pod and the holds."""


class Candidate(Result):
    node: str
    lost_on: str | None
    """This names the gate or the term that put it behind the winner."""
    projection: float | None
    sample_age_seconds: float | None
    resources: dict[str, ResourceLoad]
    lost_because: str | None = None
    """This is that rule's sentence. An older server gives neither it nor the next two."""
    score: float | None = None
    """Packing has no score."""
    terms: dict[str, float] = {}  # noqa: RUF012
    """These add up to the score. A term of no points is left out."""
    pressure: float = 0
    """The percentage of time for which its tasks waited for disk or memory. 0 if that is not measured."""


class RecentPod(Result):
    pod: str
    outcome: str
    age_seconds: float
    choice: str | None
    landed_on: str | None


class Explanation(Result):
    pod: str
    outcome: str
    reason: str | None
    strategy: str
    age_seconds: float
    candidate_count: int
    demand: dict[str, Demand]
    candidates: list[Candidate]
    """The winner comes first, and then the runners-up."""
    landed_on: str | None
    points_cooler: float | None
    # An older server gives none of these.
    workload: str | None = None
    workload_from: str | None = None
    demand_from: str | None = None
    leaving_pods: int = 0
    """This many old pods of rollouts were left out of the nodes' usage."""
    recent_pods: tuple[RecentPod, ...] = ()
    """If a workload was asked about, these are its pods, the latest first. The rest is about that one."""


def explain(record: Record, now: float, of_workload: Sequence[Record] = ()) -> Explanation:
    workload = record.pod.workload
    shortlist = record.shortlist
    return Explanation(
        pod=record.pod.key,
        outcome=record.outcome,
        reason=record.reason,
        strategy=record.strategy,
        age_seconds=round(now - record.at, 1),
        candidate_count=record.candidate_count,
        demand=_demand(shortlist) if shortlist else {},
        candidates=list(_candidates(shortlist)) if shortlist else [],
        landed_on=record.landed_on,
        points_cooler=None if record.points_cooler is None else round(record.points_cooler, 2),
        workload=workload.key if workload else None,
        workload_from=workload.source if workload else None,
        demand_from=shortlist.basis if shortlist else None,
        leaving_pods=shortlist.leaving_pods if shortlist else 0,
        recent_pods=tuple(
            RecentPod(each.pod.key, each.outcome, round(now - each.at, 1), each.choice, each.landed_on)
            for each in of_workload
        ),
    )


def _demand(shortlist: Shortlist) -> dict[str, Demand]:
    rows = zip(shortlist.resources, shortlist.pod_load.tolist(), shortlist.weights, strict=True)
    return {r: Demand(round(load), points(weight / sum(shortlist.weights))) for r, load, weight in rows}


def _candidates(shortlist: Shortlist) -> Iterator[Candidate]:
    shares = shortlist.shares
    tables = [shares.load, shares.held_load, shares.rate, shares.projected(), shares.peak, shares.requested]
    projections = mean_in_points(shares.projected(), shortlist.weights, shortlist.allocatable)
    for place, (name, projection) in enumerate(zip(shortlist.names, projections, strict=True)):
        rule = shortlist.lost_on(place)
        lost_on, lost_because = (rule.lost_on, rule.sentence) if rule else _TIE
        terms = {term.name: round(float(each[place]), 2) for term, each in shortlist.points if each[place]}
        is_scored = bool(shortlist.points) and not math.isnan(projection)
        yield Candidate(
            node=name,
            lost_on=lost_on if place else None,
            lost_because=lost_because if place else None,
            projection=None if math.isnan(projection) else round(float(projection), 2),
            score=round(sum(terms.values(), 0.0), 2) if is_scored else None,
            terms=terms if is_scored else {},
            sample_age_seconds=seconds_or_none(shortlist.sample_age[place]),
            pressure=0 if shortlist.pressure is None else points(shortlist.pressure[place]),
            resources={
                resource: ResourceLoad(*(points(table[row, place]) for table in tables))
                for row, resource in enumerate(shortlist.resources)
                if shortlist.allocatable[row, place]
            },
        )

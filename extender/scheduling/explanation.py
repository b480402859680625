"""Why a pod went where it did. This is the JSON of `/explain` and of `plimsoll explain -o json`."""

import math
from collections.abc import Iterator

import msgspec

from extender.placement.candidates import Candidates
from extender.placement.ordering import Ranking
from extender.placement.projection import projection, weights
from extender.scheduling.history import Record


class Result(msgspec.Struct, rename="camel"):
    """Shares are in points: percent of the node's allocatable."""


class Demand(Result):
    amount: float
    """Millicores, or whole units."""
    weight: float


class ResourceLoad(Result):
    usage: float
    held: float
    rate: float
    projected: float
    peak: float
    """With the pod, as the ceiling sees it."""
    requested: float
    """With the pod and the holds."""


class Candidate(Result):
    node: str
    lost_on: str | None
    """The rule that put it behind the winner."""
    projection: float | None
    sample_age_seconds: float | None
    resources: dict[str, ResourceLoad]


class Explanation(Result):
    pod: str
    outcome: str
    reason: str | None
    strategy: str
    age_seconds: float
    candidate_count: int
    demand: dict[str, Demand]
    candidates: list[Candidate]
    """The winner, then the runners-up."""
    landed_on: str | None
    points_cooler: float | None


def points(share: float) -> float:
    return round(100 * float(share), 2)


def seconds_or_none(seconds: float) -> float | None:
    return round(float(seconds), 1) if math.isfinite(seconds) else None


def explain(record: Record, now: float) -> Explanation:
    shortlist, ranking = record.shortlist, record.ranking
    return Explanation(
        pod=record.pod.key,
        outcome=record.outcome,
        reason=record.reason,
        strategy=record.strategy,
        age_seconds=round(now - record.at, 1),
        candidate_count=record.candidate_count,
        demand=_demand(shortlist) if shortlist else {},
        candidates=list(_candidates(shortlist, ranking)) if shortlist and ranking else [],
        landed_on=record.landed_on,
        points_cooler=None if record.points_cooler is None else round(record.points_cooler, 2),
    )


def _demand(shortlist: Candidates) -> dict[str, Demand]:
    weight = weights(shortlist, shortlist.demand)
    return {
        shortlist.resources[row]: Demand(round(float(shortlist.demand[row, 0])), points(share))
        for row, share in zip(shortlist.weighed.tolist(), weight / weight.sum(), strict=True)
    }


def _candidates(shortlist: Candidates, ranking: Ranking) -> Iterator[Candidate]:
    usage, held, demand = shortlist.usage, shortlist.held, shortlist.demand
    peak, requested = shortlist.peak + shortlist.peak_demand, shortlist.requested + shortlist.requests
    tables = [
        shortlist.share(amounts) for amounts in (usage, held, demand, usage + held + demand, peak, requested)
    ]
    for place, (name, projected) in enumerate(zip(shortlist.names, projection(shortlist), strict=True)):
        yield Candidate(
            node=name,
            lost_on=ranking.separating_rule(0, place) if place else None,
            projection=None if math.isnan(projected) else points(projected),
            sample_age_seconds=seconds_or_none(shortlist.sample_age[place]),
            resources={
                shortlist.resources[row]: ResourceLoad(*(points(table[row, place]) for table in tables))
                for row in shortlist.weighed.tolist()
                if shortlist.allocatable[row, place]
            },
        )

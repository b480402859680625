"""Builds the answer of `/explain` from a recorded decision."""

import math
from collections.abc import Iterator, Sequence

from extender.results import points, seconds_or_none
from extender.scheduler.decisions import Decision
from extender.scheduler.results.explanation import (
    Candidate,
    Explanation,
    RecentPod,
    ResourceDemand,
    ResourceLoad,
)
from extender.scheduler.scoring.projection import mean_in_points
from extender.scheduler.shortlist import Shortlist

_TIE_RULE = "name"
_TIE_SENTENCE = "the gates and the score tied, so the first name won"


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

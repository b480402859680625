"""What is kept of a ranking, for `explain`: the winner and the runners-up."""

from dataclasses import dataclass, fields

import numpy as np

from extender.arrays import Floats
from extender.scheduler.scoring.candidates import Key, Shares
from extender.scheduler.scoring.projection import resource_weights
from extender.scheduler.scoring.ranking import Gate, Ranking, Rule, Term
from extender.scheduler.scoring.score import projected
from extender.scheduler.usage.model import Basis

LENGTH = 5
_SHARES = [field.name for field in fields(Shares)]


@dataclass(slots=True)
class Shortlist:
    """Every decision makes one and few are ever read, so it only copies. Its tables are in order of rank."""

    names: list[str]
    resources: list[str]
    """These are the levelled resources, and the tables have a row for each."""
    pod_load: Floats
    basis: Basis
    leaving_pods: int
    weights: list[float]
    allocatable: Floats
    sample_age: Floats
    pressure: Floats | None
    shares: Shares
    keys: list[tuple[Gate, Key]]
    points: list[tuple[Term, Floats]]
    is_winner_over_ceiling: bool

    @classmethod
    def of(cls, ranking: Ranking) -> "Shortlist":
        candidates, best = ranking.candidates, ranking.order()[:LENGTH]
        rows = candidates.levelled
        return cls(
            names=candidates.offer.names(best),
            resources=list(candidates.levelled_resources),
            pod_load=candidates.pod_load[rows],
            basis=candidates.basis,
            leaving_pods=candidates.leaving_pods,
            weights=resource_weights(candidates, candidates.pod_load),
            allocatable=candidates.allocatable.take(best, axis=1)[rows],
            sample_age=candidates.sample_age[best],
            pressure=None if candidates.pressure is None else candidates.pressure[best],
            shares=Shares(*[getattr(candidates.shares, name).take(best, axis=1)[rows] for name in _SHARES]),
            keys=[(gate, key[best]) for gate, key in ranking.keys],
            points=[(term, points[best]) for term, points in ranking.points],
            is_winner_over_ceiling=candidates.is_over_ceiling[ranking.winner],
        )

    def lost_on(self, place: int) -> Rule | None:
        """Give the first gate that tells it from the winner, or else the term with the largest difference."""
        for gate, key in self.keys:
            if not np.array_equal(key[0], key[place], equal_nan=True):
                return gate
        # A winner that is over the ceiling has no points for its projection, and is not the cooler for that.
        behind = {
            term: np.nan_to_num(points[place], nan=np.inf) - points[0]
            for term, points in self.points
            if not (term is projected and self.is_winner_over_ceiling)
        }
        return max((term for term in behind if behind[term] > 0), key=behind.__getitem__, default=None)

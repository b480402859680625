"""What is kept of a ranking, for `explain`: the winner and the runners-up."""

from dataclasses import dataclass, fields

import numpy as np

from extender.arrays import Floats
from extender.scheduler.results.explanation import Basis
from extender.scheduler.scoring.candidates import Key, Shares
from extender.scheduler.scoring.projection import resource_weights
from extender.scheduler.scoring.ranking import Gate, Ranking, Rule, ScoreTerm
from extender.scheduler.scoring.score import projected

_LENGTH = 5
_SHARE_FIELDS = [field.name for field in fields(Shares)]


@dataclass(slots=True)
class Shortlist:
    """A copy of the figures of a ranking's best few nodes. Everything "by node" is in order of rank.

    Every decision makes one and few are ever read, so the arithmetic is left to `explanation.py`.
    """

    names: list[str]
    """The nodes' names, the winner first."""
    resources: list[str]
    """The levelled resources. Everything "by resource" is in this order."""
    pod_load: Floats
    """The pod's expected use, by resource, in millicores, bytes or whole units."""
    basis: Basis
    """How `pod_load` was estimated."""
    leaving_pods: int
    """How many old pods of rollouts were left out of the nodes' usage."""
    weights: list[float]
    """By resource: its weight in the projection."""
    allocatable: Floats
    """By resource and node, in millicores, bytes or whole units."""
    sample_age: Floats
    """By node, in seconds."""
    pressure: Floats | None
    """By node, as a share of time. None if it is not measured."""
    shares: Shares
    """By resource and node."""
    keys: list[tuple[Gate, Key]]
    """Each gate, in the order in which they apply, with its sort key by node."""
    points: list[tuple[ScoreTerm, Floats]]
    """Each score term, with its points by node."""
    is_winner_over_ceiling: bool

    @classmethod
    def of(cls, ranking: Ranking) -> "Shortlist":
        candidates = ranking.candidates
        best = ranking.order()[:_LENGTH]
        rows = candidates.levelled
        tables = [getattr(candidates.shares, name).take(best, axis=1)[rows] for name in _SHARE_FIELDS]
        return cls(
            names=candidates.feasible.names(best),
            resources=list(candidates.levelled_resources),
            pod_load=candidates.pod_load[rows],
            basis=candidates.basis,
            leaving_pods=candidates.leaving_pods,
            weights=resource_weights(candidates, candidates.pod_load),
            allocatable=candidates.allocatable.take(best, axis=1)[rows],
            sample_age=candidates.sample_age[best],
            pressure=None if candidates.pressure is None else candidates.pressure[best],
            shares=Shares(*tables),
            keys=[(gate, key[best]) for gate, key in ranking.keys],
            points=[(term, points[best]) for term, points in ranking.points],
            is_winner_over_ceiling=candidates.is_over_ceiling[ranking.winner],
        )

    def lost_on(self, place: int) -> Rule | None:
        """The rule that put the node at `place` behind the winner, or None if they tied.

        It is the first gate on which they differ, or else the score term with the largest difference.
        """
        for gate, key in self.keys:
            if not np.array_equal(key[0], key[place], equal_nan=True):
                return gate
        # A winner over the ceiling gets no points for its projection, which does not make it less utilized.
        points_behind = {
            term: np.nan_to_num(points[place], nan=np.inf) - points[0]
            for term, points in self.points
            if not (term is projected and self.is_winner_over_ceiling)
        }
        losing_terms = [term for term, difference in points_behind.items() if difference > 0]
        return max(losing_terms, key=lambda term: points_behind[term], default=None)

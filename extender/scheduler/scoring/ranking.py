"""Ordering nodes: gates first, each breaking the ties of those before it, and then the lowest score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.scheduler.scoring.candidates import Candidates, Key

GateKeys = Callable[[Candidates], Sequence[Key]]
TermPoints = Callable[[Candidates, Flags], Floats | None]
"""Takes the candidates and a mask of those that lead after the gates. Returns None if all have 0 points."""


@dataclass(frozen=True)
class Rule:
    """A gate or a score term, with the words that `explain` uses for it."""

    name: str
    lost_on: str
    """The short reason given for a node that loses on this rule. Several rules may share one."""
    sentence: str
    """The full reason given for such a node."""


@dataclass(frozen=True)
class Gate(Rule):
    """A rule that sorts nodes before the score does, and so overrules it."""

    keys: GateKeys


@dataclass(frozen=True)
class ScoreTerm(Rule):
    """A rule that adds points to a node's score. The lowest score wins."""

    points: TermPoints


def gate(name: str, lost_on: str, sentence: str) -> Callable[[GateKeys], Gate]:
    """Decorate a function to make it a gate."""
    return lambda keys: Gate(name, lost_on, sentence, keys)


def term(name: str, lost_on: str, sentence: str) -> Callable[[TermPoints], ScoreTerm]:
    """Decorate a function to make it a score term."""
    return lambda points: ScoreTerm(name, lost_on, sentence, points)


@dataclass(frozen=True)
class Order:
    """The rules by which one strategy orders nodes."""

    gates: Sequence[Gate]
    terms: Sequence[ScoreTerm] = ()


@dataclass(slots=True)
class Ranking:
    """The result of ranking the candidates, with what each rule contributed."""

    candidates: Candidates
    keys: list[tuple[Gate, Key]]
    """The gates' sort keys, most important first. Those that are 0 for every candidate are left out."""
    points: list[tuple[ScoreTerm, Floats]]
    """The points of each term that applies, indexed by candidate."""
    score: Floats
    """The sum of `points`, indexed by candidate."""
    winner: int
    """The best candidate's position. Candidates are in order of name, which breaks a tie."""

    def order(self) -> Ints:
        """Return every candidate's position, best first."""
        # lexsort takes its last key first.
        return np.lexsort([self.score, *(key for _, key in reversed(self.keys))])


def rank(candidates: Candidates, order: Order) -> Ranking:
    # The leaders are the candidates that are tied for first place so far.
    leaders = np.ones(len(candidates.feasible), bool)
    keys = []
    for gate in order.gates:
        for key in gate.keys(candidates):
            if np.count_nonzero(key):
                keys.append((gate, key))
                leaders = _lowest(key, leaders)
    score = np.zeros(len(leaders))
    points = []
    for term in order.terms:
        term_points = term.points(candidates, leaders)
        if term_points is not None:
            points.append((term, term_points))
            score += term_points
    return Ranking(candidates, keys, points, score, int(_lowest(score, leaders).argmax()))


def _lowest(key: Key, among: Flags) -> Flags:
    """Narrow `among` to the candidates with the lowest key. NaN loses, unless every one of them has it."""
    if key.dtype == bool:
        best: Flags = among & np.logical_not(key)
    else:
        best = among & (key == np.fmin.reduce(key[among]))
    return best if np.count_nonzero(best) else among


def scores_by_rank(count: int) -> list[int]:
    """Return the extender's score for each rank: 10 for the best alone, and down to 0.

    The protocol has only these eleven scores, so scaling a percentage to them would make most nodes tie.
    """
    last = count - 1
    return [10 * (last - place) // last if place else 10 for place in range(count)]

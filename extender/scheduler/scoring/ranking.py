"""Ordering nodes: gates first, each breaking the ties of those before it, and then the lowest score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.scheduler.scoring.candidates import Candidates, Key

GateKeys = Callable[[Candidates], Sequence[Key]]
TermPoints = Callable[[Candidates, Flags], Floats | None]
"""A term is also given the candidates that lead after the gates. None is no points for any."""


@dataclass(frozen=True)
class Rule:
    name: str
    lost_on: str
    sentence: str
    """`explain` says these two of a node that loses on this rule. Several rules share a `lost_on`."""


@dataclass(frozen=True)
class Gate(Rule):
    keys: GateKeys


@dataclass(frozen=True)
class Term(Rule):
    points: TermPoints


def gate(name: str, lost_on: str, sentence: str) -> Callable[[GateKeys], Gate]:
    return lambda keys: Gate(name, lost_on, sentence, keys)


def term(name: str, lost_on: str, sentence: str) -> Callable[[TermPoints], Term]:
    return lambda points: Term(name, lost_on, sentence, points)


@dataclass(frozen=True)
class Order:
    gates: Sequence[Gate]
    terms: Sequence[Term] = ()


@dataclass(slots=True)
class Ranking:
    """Most gates and terms are 0 for every candidate, and those are left out."""

    candidates: Candidates
    keys: list[tuple[Gate, Key]]
    points: list[tuple[Term, Floats]]
    score: Floats
    winner: int
    """This is a position among the candidates. They are in order of name, which breaks a tie."""

    def order(self) -> Ints:
        """Give every candidate's position, best first."""
        # lexsort takes its last key first.
        return np.lexsort([self.score, *(key for _, key in reversed(self.keys))])


def rank(candidates: Candidates, order: Order) -> Ranking:
    leaders, keys, points = np.ones(len(candidates.offer), bool), [], []
    for gate in order.gates:
        for key in gate.keys(candidates):
            if np.count_nonzero(key):
                keys.append((gate, key))
                leaders = _lowest(key, leaders)
    score = np.zeros(len(leaders))
    for term in order.terms:
        if (of_term := term.points(candidates, leaders)) is not None:
            points.append((term, of_term))
            score += of_term
    return Ranking(candidates, keys, points, score, int(_lowest(score, leaders).argmax()))


def _lowest(key: Key, among: Flags) -> Flags:
    """fmin passes over NaN, which comes last. If there is nothing else, the tie stays as it was."""
    best: Flags = among > key if key.dtype == bool else among & (key == np.fmin.reduce(key[among]))
    return best if np.count_nonzero(best) else among


def scores_by_rank(count: int) -> list[int]:
    """Go from 10, for the best alone, down to 0. A scaled percentage would mostly tie."""
    last = count - 1
    return [10 * (last - place) // last if place else 10 for place in range(count)]

"""The rules that order a pod's candidates. Each only breaks the ties of those before, and none rejects."""

from dataclasses import dataclass

import numpy as np

from extender.model.node import Node
from extender.model.selectors import term_matches, tolerated
from extender.model.wishes import Wishes
from extender.placement import spreading
from extender.placement.candidates import (
    BASE_RESOURCES,
    CPU_ROW,
    MEMORY_ROW,
    Candidates,
    Flags,
    Floats,
    Ints,
    Key,
)
from extender.placement.policy import Strategy
from extender.placement.projection import projection, requested_share

MEMORY_DANGER = 0.95
# DaemonSets arrive after the other pods, and cannot go elsewhere.
REQUESTS_BRIM = 0.98

Keys = dict[str, list[Key]]
"""By rule, in order."""


@dataclass(frozen=True)
class Ranking:
    order: Ints
    """Candidates' positions, best first."""
    keys: Keys
    """What each rule said."""

    def only(self, positions: Ints) -> "Ranking":
        """To go with `Candidates.only`."""
        keys: Keys = {rule: [key[positions] for key in keys] for rule, keys in self.keys.items()}
        return Ranking(np.arange(len(positions)), keys)

    def separating_rule(self, first: int, second: int) -> str:
        """The first rule on which the candidates at these positions differ."""
        differing = (rule for rule, keys in self.keys.items() if any(k[first] != k[second] for k in keys))
        return next(differing, "name")


def rank(candidates: Candidates, wishes: Wishes, strategy: Strategy, ceiling: float) -> Ranking:
    first = first_rules(candidates, wishes)
    spread = spreading_rule(candidates, wishes, strategy, finalists=tied_for_first(in_order(first)))
    keys = first | {"spreading": spread} | load_rules(candidates, strategy, ceiling)
    # Most keys are all 0, and order nothing.
    telling = [key for key in in_order(keys) if np.count_nonzero(key)] or [candidates.known]
    # lexsort takes its last key first. It is stable and the names are sorted, so they break the last ties.
    return Ranking(np.lexsort(telling[::-1]), keys)


def first_rules(candidates: Candidates, wishes: Wishes) -> Keys:
    return {
        "nomination": nominated(candidates, wishes),
        "unknown node": [~candidates.known],
        "trouble": not_in_trouble(candidates),
        "node preferences": node_preferences(candidates, wishes),
    }


def spreading_rule(candidates: Candidates, wishes: Wishes, strategy: Strategy, finalists: Flags) -> list[Key]:
    """The only rule in which one node's key depends on the other nodes."""
    if strategy is Strategy.PACK:
        return spread_for_safety(candidates, wishes)
    return spread_by_size(candidates, wishes, finalists)


def load_rules(candidates: Candidates, strategy: Strategy, ceiling: float) -> Keys:
    if strategy is Strategy.PACK:
        return {
            "headroom": measured_headroom(candidates, ceiling),
            "requested share": [-requested_share(candidates)],
        }
    return {"headroom": headroom(candidates, ceiling), "projection": [projection(candidates)]}


def nominated(candidates: Candidates, wishes: Wishes) -> list[Key]:
    """Preemption has made room for the pod on its nominated node."""
    if not wishes.nominated_node:
        return []
    return [np.array([name != wishes.nominated_node for name in candidates.names])]


def not_in_trouble(candidates: Candidates) -> list[Key]:
    """Rule 1."""
    memory = candidates.peak_share[MEMORY_ROW]
    return [candidates.failing | (candidates.sampled & (memory > MEMORY_DANGER))]


def node_preferences(candidates: Candidates, wishes: Wishes) -> list[Key]:
    """Rule 2: the fewest untolerated soft taints, then the most weight of preferred node affinity."""

    def untolerated(node: Node) -> int:
        return sum(not tolerated(taint, wishes.tolerations) for taint in node.soft_taints)

    def weight(node: Node) -> int:
        return sum(term.weight for term in wishes.node_preferences if term_matches(term.preference, node))

    preferred = [-candidates.kinds.each(weight)] if wishes.node_preferences else []
    return [candidates.kinds.each(untolerated), *preferred]


def spread_for_safety(candidates: Candidates, wishes: Wishes) -> list[Key]:
    """The part of rule 3 that packing keeps."""
    replicas = candidates.replicas
    if replicas is None:
        return []
    return spreading.kept_apart(replicas, wishes.apart) + spreading.survives_a_failure(replicas)


def spread_by_size(candidates: Candidates, wishes: Wishes, finalists: Flags) -> list[Key]:
    """Rule 3."""
    if candidates.replicas is None:
        return []
    in_proportion = spreading.in_proportion(candidates.replicas, candidates.allocatable[CPU_ROW], finalists)
    return spread_for_safety(candidates, wishes) + in_proportion


def headroom(candidates: Candidates, ceiling: float) -> list[Key]:
    """Rule 4: under the ceiling; then under it but brimful of requests; then over it, least full first."""
    excess = _over_ceiling(candidates, candidates.peak_share, ceiling)
    requested = candidates.share(candidates.requested + candidates.requests)[: len(BASE_RESOURCES)]
    return [excess, (excess == 0) & (requested.max(axis=0) > REQUESTS_BRIM)]


def measured_headroom(candidates: Candidates, ceiling: float) -> list[Key]:
    """Rule 4 for packing, which fills a node with requests unless it is seen to run hot."""
    return [_over_ceiling(candidates, candidates.share(candidates.measured), ceiling)]


def _over_ceiling(candidates: Candidates, shares: Floats, ceiling: float) -> Floats:
    """The share of each node's fullest resource if that is over the ceiling, else 0."""
    fullest = shares.take(candidates.weighed, axis=0).max(axis=0)
    return np.where(fullest > ceiling, fullest, 0.0)


def in_order(keys: Keys) -> list[Key]:
    return [key for of_rule in keys.values() for key in of_rule]


def tied_for_first(keys: list[Key]) -> Flags:
    tied = np.ones(len(keys[0]), bool)
    for key in filter(np.count_nonzero, keys):
        # fmin passes over NaN, which is last, and leaves the tie as it was if there is nothing else.
        best = tied & (np.logical_not(key) if key.dtype == bool else key == np.fmin.reduce(key[tied]))
        if np.count_nonzero(best):
            tied = best
    return tied


def scores_by_rank(count: int) -> list[int]:
    """From 10, for the best alone, down to 0. A scaled percentage would mostly tie."""
    last = count - 1
    return [10 * (last - place) // last if place else 10 for place in range(count)]

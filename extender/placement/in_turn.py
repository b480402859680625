"""Placing many replicas of one pod, one after another, by the same rules as a live decision."""

from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np

from extender.model.wishes import Wishes
from extender.placement.candidates import Candidates, Ints, Key, Replicas
from extender.placement.ordering import first_rules, in_order, load_rules, spreading_rule, tied_for_first
from extender.placement.policy import Strategy


def place_in_turn(
    candidates: Candidates, wishes: Wishes, strategy: Strategy, ceiling: float, capacity: Ints, count: int
) -> Ints:
    """How many each candidate gets. `capacity` must add up to `count` or more.

    Spreading aside, a node's keys depend only on how many replicas it has been given. So they are worked out
    for all nodes with one more, two more and so on, and each winner looks its next ones up.
    """

    @lru_cache(maxsize=256)
    def keys_with(more: int) -> tuple[list[Key], list[Key]]:
        fuller = replace(
            candidates,
            held=candidates.held + more * candidates.demand,
            peak=candidates.peak + more * candidates.peak_demand,
            requested=candidates.requested + more * candidates.requests,
        )
        return [more >= capacity, *in_order(first_rules(fuller, wishes))], in_order(
            load_rules(fuller, strategy, ceiling)
        )

    placed = np.zeros_like(capacity)
    first, last = ([key.copy() for key in keys] for keys in keys_with(0))
    for _ in range(count):
        finalists = tied_for_first(first)
        spread = spreading_rule(candidates, wishes, strategy, finalists)
        winner = int(tied_for_first([~finalists, *spread, *last]).argmax())
        placed[winner] += 1
        for key, following in zip([*first, *last], chain(*keys_with(int(placed[winner]))), strict=True):
            key[winner] = following[winner]
        if candidates.replicas:
            candidates = replace(candidates, replicas=_with_one_more(candidates.replicas, winner))
    return placed


def _with_one_more(replicas: Replicas, winner: int) -> Replicas:
    on_node = replicas.on_node.copy()
    on_node[winner] += 1
    in_domain = {}
    for key, (domain, counts) in replicas.in_domain.items():
        in_domain[key] = domain, counts + (domain == domain[winner])
    in_zone = replicas.in_zone + (replicas.zone == replicas.zone[winner])
    return replace(replicas, total=replicas.total + 1, on_node=on_node, in_zone=in_zone, in_domain=in_domain)

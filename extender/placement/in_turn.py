"""Placing many replicas of one pod, one after another, by the same rules as a live decision."""

from dataclasses import replace

import numpy as np

from extender.model.wishes import Wishes
from extender.placement.candidates import Candidates, Ints, Replicas
from extender.placement.ordering import node_preferences, rule_keys, tied_for_first
from extender.placement.policy import Strategy


def place_in_turn(
    candidates: Candidates, wishes: Wishes, strategy: Strategy, ceiling: float, capacity: Ints, count: int
) -> Ints:
    """How many each candidate gets. `capacity` must add up to `count` or more. It uses `candidates` up."""
    placed = np.zeros_like(capacity)
    preferences = node_preferences(candidates, wishes)
    for _ in range(count):
        keys = rule_keys(candidates, wishes, strategy, ceiling, preferences, full=placed >= capacity)
        winner = int(tied_for_first(keys).argmax())
        placed[winner] += 1
        candidates.held[:, winner] += candidates.demand[:, 0]
        candidates.peak[:, winner] += candidates.peak_demand[:, 0]
        candidates.requested[:, winner] += candidates.requests[:, 0]
        if candidates.replicas:
            candidates.replicas = _with_one_more(candidates.replicas, winner)
    return placed


def _with_one_more(replicas: Replicas, winner: int) -> Replicas:
    replicas.on_node[winner] += 1
    in_domain = {}
    for key, (domain, counts) in replicas.in_domain.items():
        in_domain[key] = domain, counts + (domain == domain[winner])
    in_zone = replicas.in_zone + (replicas.zone == replicas.zone[winner])
    return replace(replicas, total=replicas.total + 1, in_zone=in_zone, in_domain=in_domain)

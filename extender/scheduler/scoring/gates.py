"""The gates: rules that order nodes before the score does.

A gate rejects no node. It returns sort keys, in which lower is better, or no keys if it does not apply to the
pod. Each gate only breaks the ties of those before it. The lists at the end give the order.
"""

from functools import cache

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.api import Taint
from extender.model.constraints.selectors import term_matches
from extender.model.constraints.tolerations import tolerated
from extender.model.node import Node
from extender.model.quantity import MEMORY
from extender.scheduler.scoring.candidates import Candidates, Key, fuller_of_cpu_and_memory
from extender.scheduler.scoring.projection import weighted_mean
from extender.scheduler.scoring.ranking import gate
from extender.scheduler.usage.resources import ROW

MEMORY_TROUBLE_SHARE = 0.95


@gate("nominated node", "nomination", "preemption has made room for the pod on another node")
def nominated(candidates: Candidates) -> list[Key]:
    name = candidates.preferences.nominated_node
    return [~candidates.feasible.is_named(name)] if name else []


@gate("known node", "unknown node", "Plimsoll had not seen this node")
def known_node(candidates: Candidates) -> list[Key]:
    return [~candidates.is_known]


@gate("trouble", "trouble", "pods are stuck or rejected there, a binding failed, or memory would pass 95%")
def not_in_trouble(candidates: Candidates) -> list[Key]:
    is_short_of_memory = candidates.is_sampled & (
        candidates.shares.high_estimate[ROW[MEMORY]] > MEMORY_TROUBLE_SHARE
    )
    if candidates.is_failing is None:
        return [is_short_of_memory]
    return [is_short_of_memory | candidates.is_failing]


@gate("soft taints", "node preferences", "it has more PreferNoSchedule taints that the pod does not tolerate")
def few_soft_taints(candidates: Candidates) -> list[Key]:
    if not candidates.classes:
        return []

    # Many classes of node may have the same few taints.
    @cache
    def is_untolerated(key: str, value: str, effect: str) -> bool:
        return not tolerated(Taint(key, value, effect), candidates.preferences.tolerations)

    def untolerated(node: Node) -> int:
        return sum(is_untolerated(taint.key, taint.value, taint.effect) for taint in node.soft_taints)

    return [candidates.classes.per_candidate(untolerated)]


@gate("preferences to be apart", "spreading", "it is nearer the pods that this one asks to be apart from")
def soft_anti_affinity(candidates: Candidates) -> list[Key]:
    return [
        np.where(near.domain == 0, np.inf if term.needs_label else 0, near.count)
        for term, near in zip(candidates.preferences.soft_anti_affinities, candidates.neighbours, strict=True)
    ]


@gate(
    "node affinity", "node preferences", "it matches less of the preferred node affinity, or would pass 100%"
)
def preferred_node_affinity(candidates: Candidates) -> list[Key]:
    terms = candidates.preferences.node_affinity
    if not (terms and candidates.classes):
        return []

    def matched_weight(node: Node) -> int:
        return sum(term.weight for term in terms if term_matches(term.preference, node))

    weights = candidates.classes.per_candidate(matched_weight)
    # A node that would be more than full earns nothing for matching.
    return [-weights * (candidates.fullest_share <= 1)]


@gate("a new zone or node", "spreading", "its zone has a replica already, or it has the only other replica")
def new_zone_or_node(candidates: Candidates) -> list[Key]:
    """Spread replicas so that the workload survives the loss of one zone or node."""
    replicas = candidates.replicas
    if not replicas:
        return []
    if replicas.total == 2:
        return [replicas.zone_has_one, replicas.on_node > 0]
    return [replicas.zone_has_one]


_LOST_ON_SPARE = "its pool could do without it, or it would be over the ceiling and a spare one would not"


@gate("spare nodes", "spare node", _LOST_ON_SPARE)
def spare_last(candidates: Candidates) -> list[Key]:
    return _spare_keys(candidates, candidates.is_over_ceiling)


@gate("spare nodes", "spare node", _LOST_ON_SPARE)
def spare_last_in_packing(candidates: Candidates) -> list[Key]:
    return _spare_keys(candidates, _known_use_if_over_ceiling(candidates) > 0)


def _spare_keys(candidates: Candidates, is_over: Flags) -> list[Key]:
    """Sort into tiers: 0 is under the ceiling, 1 is spare, and 2 is over the ceiling.

    Among spare nodes the most requested comes first, so that the others can still be removed.
    """
    if candidates.is_spare is None or not candidates.packing:
        return []
    is_spare_with_room = candidates.is_spare & ~is_over
    tier = 2 * is_over + is_spare_with_room
    requested = fuller_of_cpu_and_memory(candidates.packing.requested)
    return [tier, -requested * is_spare_with_room]


@gate("known use", "headroom", "what its pods are known to use would be over the ceiling, or further over")
def known_use_under_ceiling(candidates: Candidates) -> list[Key]:
    """Packing fills a node with requests, unless its use is known to pass the ceiling."""
    return [_known_use_if_over_ceiling(candidates)]


def _known_use_if_over_ceiling(candidates: Candidates) -> Floats:
    if not candidates.packing:
        return np.zeros(len(candidates.feasible))
    fullest: Floats = np.maximum.reduce(candidates.packing.known_use[candidates.levelled])
    return fullest * (fullest > candidates.ceiling)


@gate(
    "most requested", "requested share", "less of it is requested, and packing fills the fullest node first"
)
def most_requested(candidates: Candidates) -> list[Key]:
    packing = candidates.packing
    return [-weighted_mean(candidates, packing.requested, candidates.pod_requests)] if packing else []


_COMMON_GATES = (
    nominated,
    known_node,
    not_in_trouble,
    few_soft_taints,
    soft_anti_affinity,
    preferred_node_affinity,
    new_zone_or_node,
)
LEVELLING_GATES = (*_COMMON_GATES, spare_last)
PACKING_GATES = (*_COMMON_GATES, spare_last_in_packing, known_use_under_ceiling, most_requested)

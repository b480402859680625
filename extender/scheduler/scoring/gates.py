"""The gates: what a node must be before its score counts. None rejects a node, and a lower key is better."""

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

MEMORY_DANGER = 0.95


@gate("nominated node", "nomination", "preemption has made room for the pod on another node")
def nominated(candidates: Candidates) -> list[Key]:
    name = candidates.preferences.nominated_node
    return [~candidates.offer.is_named(name)] if name else []


@gate("known node", "unknown node", "Plimsoll had not seen this node")
def known(candidates: Candidates) -> list[Key]:
    return [~candidates.is_known]


@gate("trouble", "trouble", "pods are stuck or rejected there, a binding failed, or memory would pass 95%")
def not_in_trouble(candidates: Candidates) -> list[Key]:
    is_short = candidates.is_sampled & (candidates.shares.peak[ROW[MEMORY]] > MEMORY_DANGER)
    return [is_short if candidates.is_failing is None else is_short | candidates.is_failing]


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

    return [candidates.classes.each(untolerated)]


@gate("preferences to be apart", "spreading", "it is nearer the pods that this one asks to be apart from")
def kept_apart(candidates: Candidates) -> list[Key]:
    return [
        np.where(near.domain == 0, np.inf if term.needs_label else 0, near.count)
        for term, near in zip(candidates.preferences.apart, candidates.neighbours, strict=True)
    ]


@gate(
    "node affinity", "node preferences", "it matches less of the preferred node affinity, or would pass 100%"
)
def preferred(candidates: Candidates) -> list[Key]:
    terms = candidates.preferences.node_affinity
    if not (terms and candidates.classes):
        return []
    weights = candidates.classes.each(lambda n: sum(t.weight for t in terms if term_matches(t.preference, n)))
    return [-weights * (candidates.peak <= 1)]


@gate("a new zone or node", "spreading", "its zone has a replica already, or it has the only other replica")
def survives_a_failure(candidates: Candidates) -> list[Key]:
    replicas = candidates.replicas
    if not replicas:
        return []
    return [replicas.zone_has_one, replicas.on_node > 0] if replicas.total == 2 else [replicas.zone_has_one]


_SPARE = "its pool could do without it, or it would be over the ceiling and a spare one would not"


@gate("spare nodes", "spare node", _SPARE)
def spare_last(candidates: Candidates) -> list[Key]:
    return _spare_between(candidates, candidates.is_over_ceiling)


@gate("spare nodes", "spare node", _SPARE)
def spare_last_in_packing(candidates: Candidates) -> list[Key]:
    return _spare_between(candidates, _known_use_if_over_ceiling(candidates) > 0)


def _spare_between(candidates: Candidates, is_over: Flags) -> list[Key]:
    """Spare nodes come between those under the ceiling and those over it, and the fullest comes first."""
    if candidates.is_spare is None or not candidates.packing:
        return []
    is_waking = candidates.is_spare & ~is_over
    return [2 * is_over + is_waking, -fuller_of_cpu_and_memory(candidates.packing.requested) * is_waking]


@gate("known use", "headroom", "what its pods are known to use would be over the ceiling, or further over")
def known_use_under_ceiling(candidates: Candidates) -> list[Key]:
    """Packing fills a node with requests, unless it is known that the node would run hot."""
    return [_known_use_if_over_ceiling(candidates)]


def _known_use_if_over_ceiling(candidates: Candidates) -> Floats:
    if not candidates.packing:
        return np.zeros(len(candidates.offer))
    fullest: Floats = np.maximum.reduce(candidates.packing.known_use[candidates.levelled])
    return fullest * (fullest > candidates.ceiling)


@gate(
    "most requested", "requested share", "less of it is requested, and packing fills the fullest node first"
)
def most_requested(candidates: Candidates) -> list[Key]:
    packing = candidates.packing
    return [-weighted_mean(candidates, packing.requested, candidates.pod_requests)] if packing else []


_FIRST = (nominated, known, not_in_trouble, few_soft_taints, kept_apart, preferred, survives_a_failure)
OF_LEVELLING = (*_FIRST, spare_last)
OF_PACKING = (*_FIRST, spare_last_in_packing, known_use_under_ceiling, most_requested)

"""The terms of a node's score. The lowest score wins, and one point equals one percent of a node's load.

To add a term, write it here and put it in the list at the end.
"""

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.quantity import CPU
from extender.scheduler.scoring.candidates import Candidates, fuller_of_cpu_and_memory
from extender.scheduler.scoring.projection import projection
from extender.scheduler.scoring.ranking import term
from extender.scheduler.thresholds import PRESSURE_IGNORED_PERCENT
from extender.scheduler.usage.resources import ROW

OVER_CEILING_POINTS = 60.0
CROWDED_POINTS = 40.0
UNEVEN_ZONE_POINTS = 10.0
NEARLY_FULL_POINTS = 60.0
STRANDED_ACCELERATOR_POINTS = 80.0
SHORT_OF_LIMIT_POINTS = 20.0
OVERCOMMITTED_POINTS = 10.0
MAX_IMAGE_POINTS = 10.0
RECENT_EVICTION_POINTS = 60.0
MAX_PRESSURE_POINTS = 40.0


@term("projection", "projection", "it would be fuller with the pod on it")
def projected(candidates: Candidates, _: Flags) -> Floats:
    return projection(candidates) * ~candidates.is_over_ceiling


@term("over the ceiling", "headroom", "it would be over the ceiling, or further over")
def over_ceiling(candidates: Candidates, _: Flags) -> Floats | None:
    """Over the ceiling, a node is scored by its fullest resource, in place of the projection."""
    is_over = candidates.is_over_ceiling
    if not np.count_nonzero(is_over):
        return None
    return (OVER_CEILING_POINTS + (100 * candidates.fullest_share).round(9)) * is_over


@term("replicas on the node", "spreading", "it has its share of the replicas already")
def crowded_node(candidates: Candidates, leaders: Flags) -> Floats | None:
    """A node's fair share of the replicas is in proportion to its CPU.

    Only the leaders' CPU is counted, so that no replica is set aside for a node that lost at a gate.
    """
    replicas, cpu = candidates.replicas, candidates.allocatable[ROW[CPU]]
    if not replicas:
        return None
    replicas_per_millicore = replicas.total / max(cpu @ leaders, 1)
    return _crowding(replicas.on_node, cpu * replicas_per_millicore)


@term("replicas in the zone", "spreading", "its zone has its share of the replicas already")
def crowded_zone(candidates: Candidates, leaders: Flags) -> Floats | None:
    replicas, cpu = candidates.replicas, candidates.allocatable[ROW[CPU]]
    if not replicas:
        return None
    # How many more replicas the zone has than the emptiest zone among the leaders.
    surplus: Floats = np.maximum(replicas.in_zone - replicas.in_zone[leaders].min(), 0.0)
    if candidates.preferences.soft_anti_affinities:
        # The pod asks to be spread, so its zones get equal numbers of replicas, whatever their sizes.
        return CROWDED_POINTS * surplus * surplus
    # A zone whose nodes have all lost at a gate still needs a size, to rank them among themselves.
    zone_cpu = np.maximum(np.bincount(replicas.zone, cpu * leaders)[replicas.zone], cpu)
    share = zone_cpu * replicas.total / max(cpu @ leaders, 1)
    is_uneven = (surplus > 0) & (replicas.in_zone + 1 > share)
    return _crowding(replicas.in_zone, share) + np.where(is_uneven, UNEVEN_ZONE_POINTS, 0.0)


def _crowding(count: Ints, share: Floats) -> Floats:
    """Charge by the square of how many whole times `count` holds the fair `share`."""
    shares_filled: Floats = np.floor(count / np.maximum(share, 1e-9) + 1e-9)
    return CROWDED_POINTS * shares_filled * shares_filled


@term("requests", "headroom", "over 98% of its CPU or memory would be requested, leaving DaemonSets no room")
def full_of_requests(candidates: Candidates, _: Flags) -> Floats | None:
    """A pool that shrinks is exempt, since it is meant to be full of requests."""
    is_full = fuller_of_cpu_and_memory(candidates.shares.requested) > 0.98
    if candidates.shrinks is not None:
        is_full &= ~candidates.shrinks
    return _points_where(is_full, NEARLY_FULL_POINTS)


@term("pod slots", "headroom", "over 95% of its pod slots would be taken")
def full_of_pods(candidates: Candidates, _: Flags) -> Floats | None:
    """The usual alert, KubeletTooManyPods, fires at the same share."""
    return _points_where(candidates.pod_slots_share > 0.95, NEARLY_FULL_POINTS)


@term("accelerators", "headroom", "its idle accelerators, such as GPUs, would be left short of CPU or memory")
def strands_accelerators(candidates: Candidates, _: Flags) -> Floats | None:
    idle = candidates.idle_accelerators
    if idle is None:
        return None
    unrequested = 1 - fuller_of_cpu_and_memory(candidates.shares.requested)
    return _points_where((idle > 0) & (unrequested < 0.75 * idle - 1e-9), STRANDED_ACCELERATOR_POINTS)


@term("memory limit", "headroom", "it has less memory unused than the pod's limit")
def short_of_the_pods_limit(candidates: Candidates, _: Flags) -> Floats | None:
    """The points double if the limit is the node's whole memory, and triple if it is twice that."""
    limits = candidates.memory_limits
    if not limits:
        return None
    multiple: Floats = np.minimum(1 + limits.own // 1, 3)
    return SHORT_OF_LIMIT_POINTS * (limits.own > limits.unused) * multiple


@term("summed limits", "headroom", "its pods' memory limits would add up to over twice its memory")
def overcommitted(candidates: Candidates, _: Flags) -> Floats | None:
    if not candidates.memory_limits:
        return None
    return _points_where(candidates.memory_limits.summed > 2, OVERCOMMITTED_POINTS)


@term("pressure", "pressure", "its tasks spend more of their time waiting for disk or memory")
def under_pressure(candidates: Candidates, _: Flags) -> Floats | None:
    """Tasks can stall on a node with low utilization, so pressure is scored separately."""
    if candidates.pressure is None:
        return None
    return np.clip(100 * candidates.pressure - PRESSURE_IGNORED_PERCENT, 0, MAX_PRESSURE_POINTS).round(9)


@term("images", "images", "it would have to pull more of the pod's large images")
def images_to_pull(candidates: Candidates, _: Flags) -> Floats | None:
    """One point for each gigabyte."""
    to_pull = candidates.bytes_to_pull
    return None if to_pull is None else np.minimum(to_pull / 1e9, MAX_IMAGE_POINTS)


@term("eviction", "eviction", "the pod that this one replaces has just been evicted from it")
def recent_eviction(candidates: Candidates, _: Flags) -> Floats | None:
    """Whoever evicted it may have seen a rise in load that our averages do not show yet."""
    if not candidates.evicted_from:
        return None
    return _points_where(candidates.feasible.is_named(candidates.evicted_from), RECENT_EVICTION_POINTS)


def _points_where(flags: Flags, points: float) -> Floats | None:
    return np.where(flags, points, 0.0) if np.count_nonzero(flags) else None


TERMS = (
    projected,
    over_ceiling,
    crowded_node,
    crowded_zone,
    full_of_requests,
    full_of_pods,
    strands_accelerators,
    short_of_the_pods_limit,
    overcommitted,
    under_pressure,
    images_to_pull,
    recent_eviction,
)

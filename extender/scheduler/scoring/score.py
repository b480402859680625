"""The terms of a node's score, in points. To add one, write it here and put it in the list at the end."""

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.quantity import CPU
from extender.scheduler.scoring.candidates import Candidates, fuller_of_cpu_and_memory
from extender.scheduler.scoring.projection import projection
from extender.scheduler.scoring.ranking import term
from extender.scheduler.usage.resources import ROW

OVER_CEILING = 60.0
CROWDED = 40.0
UNEVEN = 10.0
TIGHT = 60.0
STRANDING = 80.0
SHORT_OF_LIMIT = 20.0
OVERCOMMITTED = 10.0
MOST_FOR_IMAGES = 10.0
JUST_LEFT = 60.0
# A healthy node that reads from its disk waits a little too.
PRESSURE_IGNORED_PERCENT = 10.0
MOST_FOR_PRESSURE = 40.0


@term("projection", "projection", "it would be fuller with the pod on it")
def projected(candidates: Candidates, _: Flags) -> Floats:
    return projection(candidates) * ~candidates.is_over_ceiling


@term("over the ceiling", "headroom", "it would be over the ceiling, or further over")
def over_ceiling(candidates: Candidates, _: Flags) -> Floats | None:
    """This takes the place of the projection, since such a node is as bad as its fullest resource."""
    is_over = candidates.is_over_ceiling
    return (OVER_CEILING + (100 * candidates.peak).round(9)) * is_over if np.count_nonzero(is_over) else None


@term("replicas on the node", "spreading", "it has its share of the replicas already")
def crowded_node(candidates: Candidates, leaders: Flags) -> Floats | None:
    """Shares are of the leaders' CPU, so that a node which the pod should avoid is not owed any replica."""
    replicas, cpu = candidates.replicas, candidates.allocatable[ROW[CPU]]
    return _crowding(replicas.on_node, cpu * (replicas.total / max(cpu @ leaders, 1))) if replicas else None


@term("replicas in the zone", "spreading", "its zone has its share of the replicas already")
def crowded_zone(candidates: Candidates, leaders: Flags) -> Floats | None:
    replicas, cpu = candidates.replicas, candidates.allocatable[ROW[CPU]]
    if not replicas:
        return None
    lead: Floats = np.maximum(replicas.in_zone - replicas.in_zone[leaders].min(), 0.0)
    if candidates.preferences.apart:
        # Such a pod cares more for being apart than for sizes, so its zones are kept even.
        return CROWDED * lead * lead
    # A zone whose nodes have all lost at a gate still needs a size, to rank them among themselves.
    zone_cpu = np.maximum(np.bincount(replicas.zone, cpu * leaders)[replicas.zone], cpu)
    share = zone_cpu * replicas.total / max(cpu @ leaders, 1)
    is_uneven = (lead > 0) & (replicas.in_zone + 1 > share)
    return _crowding(replicas.in_zone, share) + np.where(is_uneven, UNEVEN, 0.0)


def _crowding(count: Ints, share: Floats) -> Floats:
    times_its_share: Floats = np.floor(count / np.maximum(share, 1e-9) + 1e-9)
    return CROWDED * times_its_share * times_its_share


@term("requests", "headroom", "over 98% of its CPU or memory would be requested, leaving DaemonSets no room")
def full_of_requests(candidates: Candidates, _: Flags) -> Floats | None:
    """A pool that shrinks is meant to be full of requests."""
    is_full = fuller_of_cpu_and_memory(candidates.shares.requested) > 0.98
    return _where(is_full if candidates.shrinks is None else is_full & ~candidates.shrinks, TIGHT)


@term("pod slots", "headroom", "over 95% of its pod slots would be taken")
def full_of_pods(candidates: Candidates, _: Flags) -> Floats | None:
    """This is where the usual alert, KubeletTooManyPods, fires."""
    return _where(candidates.pod_slots_share > 0.95, TIGHT)


@term("accelerators", "headroom", "its idle accelerators, such as GPUs, would be left short of CPU or memory")
def strands_accelerators(candidates: Candidates, _: Flags) -> Floats | None:
    if (idle := candidates.idle_accelerators) is None:
        return None
    unrequested = 1 - fuller_of_cpu_and_memory(candidates.shares.requested)
    return _where((idle > 0) & (unrequested < 0.75 * idle - 1e-9), STRANDING)


@term("memory limit", "headroom", "it has less memory unused than the pod's limit")
def short_of_the_pods_limit(candidates: Candidates, _: Flags) -> Floats | None:
    """It counts twice where the limit is the whole node, and three times where it is two such nodes."""
    limits = candidates.memory_limits
    return (
        SHORT_OF_LIMIT * (limits.own > limits.unused) * np.minimum(1 + limits.own // 1, 3) if limits else None
    )


@term("summed limits", "headroom", "its pods' memory limits would add up to over twice its memory")
def overcommitted(candidates: Candidates, _: Flags) -> Floats | None:
    return _where(candidates.memory_limits.summed > 2, OVERCOMMITTED) if candidates.memory_limits else None


@term("pressure", "pressure", "its tasks spend more of their time waiting for disk or memory")
def under_pressure(candidates: Candidates, _: Flags) -> Floats | None:
    """A node can be cool and still stall, which utilization does not show."""
    if candidates.pressure is None:
        return None
    return np.clip(100 * candidates.pressure - PRESSURE_IGNORED_PERCENT, 0, MOST_FOR_PRESSURE).round(9)


@term("images", "images", "it would have to pull more of the pod's large images")
def images_to_pull(candidates: Candidates, _: Flags) -> Floats | None:
    to_pull = candidates.bytes_to_pull
    return None if to_pull is None else np.minimum(to_pull / 1e9, MOST_FOR_IMAGES)


@term("eviction", "eviction", "the pod that this one replaces has just been evicted from it")
def just_left(candidates: Candidates, _: Flags) -> Floats | None:
    """Whoever evicted it may have seen a rise in load that our averages do not show yet."""
    return (
        _where(candidates.offer.is_named(candidates.evicted_from), JUST_LEFT)
        if candidates.evicted_from
        else None
    )


def _where(flags: Flags, points: float) -> Floats | None:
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
    just_left,
)

"""Copying what a decision needs to know of its candidates out of the tables."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from extender.arrays import Floats, Ints, sum_by
from extender.model.constraints.preferences import Preferences
from extender.model.pod import Pod
from extender.model.quantity import MEMORY, PODS, is_accelerator
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.cache.queries.neighbours import neighbours, replicas
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.scoring.candidates import Candidates, MemoryLimits, NodeClasses, Packing, Shares
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.usage.estimate import KNOWN_USE, LOAD, PEAK_USE
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.scheduler.usage.settings import is_fresh


def read_candidates(
    state: ClusterState,
    pod: Pod,
    preferences: Preferences,
    offer: FeasibleNodes,
    levelled: tuple[str, ...],
    ceiling: float,
    failing: Collection[str],
    now: float,
) -> Candidates:
    nodes, usage, columns = state.nodes, state.usage, offer.columns
    usage.bring_up_to_date(now)
    resources, levelled_rows = _rows(levelled)
    # The last row of each of these tables is for the count of pods.
    counted = (*resources, PODS)
    allocatable = nodes.table(nodes.allocatable, counted, columns)
    divisor = np.where(allocatable > 0, allocatable, np.inf)
    bound_requests = nodes.table(nodes.bound_requests, counted, columns)
    held_requests = nodes.table(nodes.held_requests, counted, columns)
    pod_requests = np.array([[pod.requests.get(resource, 0)] for resource in counted], float)
    requested = bound_requests + held_requests + pod_requests
    requested_share = requested / divisor
    usable = _usable(nodes, counted, columns, divisor)

    bound, held = usage.nodes.bound.take(columns, axis=2), usage.nodes.held.take(columns, axis=2)
    of_pod, basis = usage.of_new_pod(pod)
    leaving, replaced, is_sync = state.rollouts.leaving_before(
        pod.owner if usage.settings.leaves_out_rollouts else None, now
    )

    def of_leaving_pods(figure: int) -> Floats:
        amounts = usage.pods.estimate[figure].take(leaving, axis=1)
        return sum_by(state.pods.node[leaving], amounts, nodes.capacity).take(columns, axis=1)

    if len(leaving):
        bound[LOAD] -= of_leaving_pods(LOAD)
    peak = bound[PEAK_USE] + held[PEAK_USE]
    sampled_at = usage.nodes.sampled_at[columns]
    is_sampled = is_fresh(sampled_at, now)
    pod_load = by_requests_where_unmeasured(of_pod[LOAD], pod_requests[:-1])

    def share(measured: Floats, requests: Floats) -> Floats:
        return by_requests_where_unmeasured(measured, requests[:-1]) / usable[:-1]

    return Candidates(
        offer=offer,
        preferences=preferences,
        ceiling=ceiling,
        resources=resources,
        levelled_resources=levelled,
        levelled=levelled_rows,
        pod_load=pod_load[:, 0],
        basis=basis,
        leaving_pods=len(leaving),
        pod_requests=pod_requests[:-1, 0],
        cluster_allocatable=np.array([nodes.allocatable.total[resource] for resource in resources], float),
        is_known=nodes.is_known[columns],
        is_failing=np.isin(columns, nodes.known_columns(list(failing))) if failing else None,
        evicted_from=state.just_evicted_from(pod.owner, now),
        is_sampled=is_sampled,
        sample_age=now - sampled_at,
        allocatable=allocatable[:-1],
        shares=Shares(
            load=share(bound[LOAD], bound_requests),
            held_load=share(held[LOAD], held_requests),
            rate=pod_load / usable[:-1],
            peak=share(peak + of_pod[PEAK_USE], requested),
            requested=requested_share[:-1],
        ),
        leaving_peak=share(of_leaving_pods(PEAK_USE), np.zeros(requested.shape)) if is_sync else None,
        pod_slots_share=requested_share[-1],
        memory_limits=_memory_limits(nodes, pod, columns, peak[ROW[MEMORY]], usable[ROW[MEMORY]]),
        pressure=usage.nodes.pressure[columns] if usage.has_pressure else None,
        idle_accelerators=_idle_accelerators(nodes, pod, columns),
        classes=_classes(nodes, preferences, columns),
        replicas=replicas(state, pod, preferences.apart, replaced, columns),
        neighbours=[neighbours(state, pod.owner, term, columns) for term in preferences.apart],
        bytes_to_pull=nodes.images.bytes_to_pull(preferences.images, columns, nodes.capacity),
    )


def read_packing(state: ClusterState, pod: Pod, candidates: Candidates) -> Packing:
    nodes, usage, columns = state.nodes, state.usage.nodes, candidates.offer.columns
    divisor = np.where(candidates.allocatable > 0, candidates.allocatable, np.inf)
    # A node's own sample shows the use of pods that have none, and that nothing has been learned of.
    latest = usage.latest_use.take(columns, axis=1) * candidates.is_sampled
    known = np.maximum(usage.bound[KNOWN_USE].take(columns, axis=1), latest)
    known += usage.held[KNOWN_USE].take(columns, axis=1) + state.usage.of_new_pod(pod)[0][KNOWN_USE]
    # A floor pod adds no heat, and a hot node is the last that its pool could do without.
    known *= not pod.is_floor
    per_node = nodes.table(nodes.per_node_requests, (*candidates.resources, PODS), columns)[:-1]
    usable = _usable(nodes, candidates.resources, columns, divisor)
    return Packing(
        known_use=by_requests_where_unmeasured(known, np.zeros(divisor.shape)) / usable,
        requested=candidates.shares.requested - per_node / divisor,
    )


def by_requests_where_unmeasured(measured: Floats, requests: Floats) -> Floats:
    """Fill out a table of the measured resources with the further rows of a table of requests."""
    return (
        measured if len(requests) == len(measured) else np.concatenate([measured, requests[len(measured) :]])
    )


def _usable(nodes: NodeTable, resources: tuple[str, ...], columns: Ints, allocatable: Floats) -> Floats:
    """What use is a share of, by resource and candidate. Like `allocatable`, it is infinite in place of 0."""
    if not nodes.has_less_than_allocatable():
        return allocatable
    usable = nodes.table(nodes.usable, resources, columns)
    return np.where(usable > 0, usable, np.inf)


@lru_cache(maxsize=64)
def _rows(levelled: tuple[str, ...]) -> tuple[tuple[str, ...], slice | Ints]:
    """Give the resources that a decision's tables have, and the rows of those that are levelled."""
    resources = tuple(dict.fromkeys([*MEASURED, *levelled]))
    return resources, slice(None) if resources == levelled else np.array(list(map(resources.index, levelled)))


def _classes(nodes: NodeTable, preferences: Preferences, columns: Ints) -> NodeClasses | None:
    examples, classes = nodes.classes(preferences.labels_preferred_by(), preferences.prefers_by_name())
    return NodeClasses(examples, classes[columns]) if len(examples) > 2 else None


def _memory_limits(
    nodes: NodeTable, pod: Pod, columns: Ints, in_use: Floats, allocatable: Floats
) -> MemoryLimits | None:
    if pod.limits.memory <= pod.requests.get(MEMORY, 0):
        return None
    own = float(pod.limits.memory)
    return MemoryLimits(
        own / allocatable, 1 - in_use / allocatable, (nodes.memory_limits[columns] + own) / allocatable
    )


def _idle_accelerators(nodes: NodeTable, pod: Pod, columns: Ints) -> Floats | None:
    """A node may advertise one device under several names, so the name that is least idle speaks for it."""
    accelerators = tuple(filter(is_accelerator, nodes.allocatable.total))
    if not accelerators or any(map(is_accelerator, pod.requests)):
        return None
    allocatable, bound, held = (
        nodes.table(tally, accelerators, columns)
        for tally in (nodes.allocatable, nodes.bound_requests, nodes.held_requests)
    )
    taken: Floats = ((bound + held) / np.maximum(allocatable, 1)).max(axis=0)
    return np.where(allocatable.any(axis=0), 1 - taken, 0)

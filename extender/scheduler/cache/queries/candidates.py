"""Gathers the input of one scheduling decision from the cache's tables."""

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
from extender.scheduler.usage.estimate import HIGH_ESTIMATE, KNOWN_USE, LOAD
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.scheduler.usage.settings import is_fresh


def read_candidates(
    state: ClusterState,
    pod: Pod,
    preferences: Preferences,
    feasible: FeasibleNodes,
    levelled: tuple[str, ...],
    ceiling: float,
    failing: Collection[str],
    now: float,
) -> Candidates:
    """All that scoring needs to know about the pod and its feasible nodes.

    `levelled` are the resources that the strategy levels, `ceiling` is a share from 0 to 1, and `failing` are
    the names of the nodes to avoid.
    """
    nodes, usage, columns = state.nodes, state.usage, feasible.columns
    usage.bring_up_to_date(now)
    resources, levelled_rows = _resources_and_levelled_rows(levelled)
    # The tables below have shape (resources, candidates), with an extra last row for the number of pods.
    resources_and_pods = (*resources, PODS)
    allocatable = nodes.table(nodes.allocatable, resources_and_pods, columns)
    # Dividing by infinity gives a share of 0 for a resource that the node lacks.
    divisor = np.where(allocatable > 0, allocatable, np.inf)
    bound_requests = nodes.table(nodes.bound_requests, resources_and_pods, columns)
    held_requests = nodes.table(nodes.held_requests, resources_and_pods, columns)
    pod_requests = np.array([[pod.requests.get(resource, 0)] for resource in resources_and_pods], float)
    requested = bound_requests + held_requests + pod_requests
    requested_share = requested / divisor
    usable = _usable(nodes, resources, columns, divisor[:-1])

    # Shape (measured resources, candidates).
    bound, held = usage.nodes.bound, usage.nodes.held
    bound_load, held_load = bound[LOAD].take(columns, axis=1), held[LOAD].take(columns, axis=1)
    high_estimate = bound[HIGH_ESTIMATE].take(columns, axis=1) + held[HIGH_ESTIMATE].take(columns, axis=1)
    pod_estimate, basis = usage.of_new_pod(pod)
    rollout_owner = pod.owner if usage.settings.leaves_out_rollouts else None
    outgoing, replaced, is_of_several_rollouts = state.rollouts.outgoing_pods(rollout_owner, now)

    def outgoing_use(figure: int) -> Floats:
        amounts = usage.pods.estimate[figure].take(outgoing, axis=1)
        return sum_by(state.pods.node[outgoing], amounts, nodes.capacity).take(columns, axis=1)

    if len(outgoing):
        bound_load -= outgoing_use(LOAD)
    sampled_at = usage.nodes.sampled_at[columns]
    is_sampled = is_fresh(sampled_at, now)
    pod_load = fill_unmeasured_rows(pod_estimate[LOAD], pod_requests[:-1])

    def share(measured: Floats, requests: Floats) -> Floats:
        return fill_unmeasured_rows(measured, requests[:-1]) / usable

    outgoing_high_estimate = None
    if is_of_several_rollouts:
        outgoing_high_estimate = share(outgoing_use(HIGH_ESTIMATE), np.zeros(requested.shape))

    return Candidates(
        feasible=feasible,
        preferences=preferences,
        ceiling=ceiling,
        resources=resources,
        levelled_resources=levelled,
        levelled=levelled_rows,
        pod_load=pod_load[:, 0],
        basis=basis,
        leaving_pods=len(outgoing),
        pod_requests=pod_requests[:-1, 0],
        cluster_allocatable=np.array([nodes.allocatable.total[resource] for resource in resources], float),
        is_known=nodes.is_known[columns],
        is_failing=np.isin(columns, nodes.known_columns(list(failing))) if failing else None,
        evicted_from=state.just_evicted_from(pod.owner, now),
        is_sampled=is_sampled,
        sample_age=now - sampled_at,
        allocatable=allocatable[:-1],
        shares=Shares(
            load=share(bound_load, bound_requests),
            held_load=share(held_load, held_requests),
            rate=pod_load / usable,
            high_estimate=share(high_estimate + pod_estimate[HIGH_ESTIMATE], requested),
            requested=requested_share[:-1],
        ),
        leaving_high_estimate=outgoing_high_estimate,
        pod_slots_share=requested_share[-1],
        memory_limits=_memory_limits(nodes, pod, columns, high_estimate[ROW[MEMORY]], usable[ROW[MEMORY]]),
        pressure=usage.nodes.pressure[columns] if usage.has_pressure else None,
        idle_accelerators=_idle_accelerators(nodes, pod, columns),
        classes=_classes(nodes, preferences, columns),
        replicas=replicas(state, pod, preferences.soft_anti_affinities, replaced, columns),
        neighbours=[neighbours(state, pod.owner, term, columns) for term in preferences.soft_anti_affinities],
        bytes_to_pull=nodes.images.bytes_to_pull(preferences.images, columns, nodes.capacity),
    )


def read_packing(state: ClusterState, pod: Pod, candidates: Candidates) -> Packing:
    """The further figures that the `pack` strategy and the ranking of spare nodes need."""
    nodes, usage, columns = state.nodes, state.usage.nodes, candidates.feasible.columns
    divisor = np.where(candidates.allocatable > 0, candidates.allocatable, np.inf)
    # A node's own sample includes pods that have no sample and no learned demand.
    latest = usage.latest_use.take(columns, axis=1) * candidates.is_sampled
    known = np.maximum(usage.bound[KNOWN_USE].take(columns, axis=1), latest)
    known += usage.held[KNOWN_USE].take(columns, axis=1) + state.usage.of_new_pod(pod)[0][KNOWN_USE]
    if pod.is_floor:
        # A floor pod uses nothing, so it need not avoid a hot node, which its pool is least able to lose.
        known[:] = 0
    per_node = nodes.table(nodes.per_node_requests, (*candidates.resources, PODS), columns)[:-1]
    usable = _usable(nodes, candidates.resources, columns, divisor)
    return Packing(
        known_use=fill_unmeasured_rows(known, np.zeros(divisor.shape)) / usable,
        requested=candidates.shares.requested - per_node / divisor,
    )


def fill_unmeasured_rows(measured: Floats, requests: Floats) -> Floats:
    """Extend a table of the measured resources with the rows of `requests` for the other resources."""
    if len(requests) == len(measured):
        return measured
    return np.concatenate([measured, requests[len(measured) :]])


def _usable(nodes: NodeTable, resources: tuple[str, ...], columns: Ints, allocatable: Floats) -> Floats:
    """The divisor of utilization. Shape (resources, candidates). Like `allocatable`, it has inf for 0."""
    if not nodes.has_less_than_allocatable():
        return allocatable
    usable = nodes.table(nodes.usable, resources, columns)
    return np.where(usable > 0, usable, np.inf)


@lru_cache(maxsize=64)
def _resources_and_levelled_rows(levelled: tuple[str, ...]) -> tuple[tuple[str, ...], slice | Ints]:
    """The resources that a decision's tables have, and the rows of those that are levelled."""
    resources = tuple(dict.fromkeys([*MEASURED, *levelled]))
    if resources == levelled:
        return resources, slice(None)
    return resources, np.array([resources.index(resource) for resource in levelled])


def _classes(nodes: NodeTable, preferences: Preferences, columns: Ints) -> NodeClasses | None:
    """The candidates' classes, or None if all known nodes are in one."""
    if preferences.node_affinity:
        examples, classes = nodes.classes(preferences.labels_preferred_by(), preferences.prefers_by_name())
    else:
        examples, classes = nodes.classes(frozenset(), False)
    # The first example is for the columns without a known node.
    return NodeClasses(examples, classes[columns]) if len(examples) > 2 else None


def _memory_limits(
    nodes: NodeTable, pod: Pod, columns: Ints, in_use: Floats, allocatable: Floats
) -> MemoryLimits | None:
    """None unless the pod's memory limit is above its request. `in_use` and `allocatable` are in bytes."""
    if pod.limits.memory <= pod.requests.get(MEMORY, 0):
        return None
    limit = float(pod.limits.memory)
    return MemoryLimits(
        limit / allocatable, 1 - in_use / allocatable, (nodes.memory_limits[columns] + limit) / allocatable
    )


def _idle_accelerators(nodes: NodeTable, pod: Pod, columns: Ints) -> Floats | None:
    """The unrequested share of each node's accelerators. None if the pod requests one, or no node has any.

    A node may advertise one device under several resource names, so the most requested name counts.
    """
    accelerators = tuple(filter(is_accelerator, nodes.allocatable.total))
    if not accelerators or any(map(is_accelerator, pod.requests)):
        return None
    allocatable = nodes.table(nodes.allocatable, accelerators, columns)
    bound = nodes.table(nodes.bound_requests, accelerators, columns)
    held = nodes.table(nodes.held_requests, accelerators, columns)
    requested_share: Floats = ((bound + held) / np.maximum(allocatable, 1)).max(axis=0)
    return np.where(allocatable.any(axis=0), 1 - requested_share, 0)

"""The use that a floor may add nodes for."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Floats, Ints, sum_by
from extender.model.quantity import CPU
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.settings import is_fresh

# A node's CPU moves by about a tenth from one sample to the next. A ratio near that would cap the ordinary
# high samples and leave the low ones, so the floor would count too little.
SUSPECT_SAMPLE_RATIO = 1.25


@dataclass(frozen=True)
class FloorUse:
    """The use that counts towards a floor, in millicores and bytes. Shape (measured resources, nodes).

    The CPU of BestEffort pods and of pods with negative priority is left out, since it grows to fill any
    node that is added.
    """

    total: Floats
    """Never more than the node's own latest sample."""
    per_node: Floats
    """The part of `total` that every node has: its DaemonSets and its host."""


def floor_use(state: ClusterState, columns: Ints, by_pods: Floats, per_node: Floats, now: float) -> FloorUse:
    """The `FloorUse` of the nodes in `columns`.

    `by_pods` is the use of their running pods, and `per_node` is the use of their per-node pods and hosts.
    """
    usage, cpu = state.usage, ROW[CPU]
    nodes, pods = usage.nodes, usage.pods
    total = nodes.latest_use[:, columns]
    # A sample far above both the previous one and the sum of the node's pods may be wrong, so it is capped.
    expected = np.maximum(nodes.previous_use[:, columns], by_pods)
    total = np.where(total > SUSPECT_SAMPLE_RATIO * expected, expected, total)
    total = np.where(is_fresh(nodes.sampled_at[columns], now), total, np.minimum(total, by_pods))

    (excluded,) = pods.is_lowest_priority.nonzero()
    if not len(excluded):
        total[cpu] = total[cpu].clip(0)
        return FloorUse(total, per_node.clip(0, total))
    is_unmeasured = np.isfinite(pods.started_at[excluded]) & np.isinf(pods.unused_from[excluded])
    is_unmeasured &= ~is_fresh(pods.sampled_at[excluded], now)
    by_pod = [
        usage.current_use_of(excluded, now)[cpu],
        pods.estimate[TYPICAL_USE][cpu, excluded] * pods.is_per_node[excluded],
        is_unmeasured & ~pods.is_per_node[excluded],
    ]
    sums_by_node = sum_by(pods.node[excluded], np.array(by_pod), state.nodes.capacity)
    excluded_cpu, excluded_per_node_cpu, unmeasured_pods = sums_by_node[:, columns]
    # If an excluded pod has no sample yet, any use that the other pods do not explain may be its use.
    explained_cpu = np.minimum(total[cpu], by_pods[cpu] - excluded_cpu)
    total[cpu] = np.where(unmeasured_pods > 0, explained_cpu, total[cpu] - excluded_cpu).clip(0)
    per_node = per_node.copy()
    per_node[cpu] -= excluded_per_node_cpu
    return FloorUse(total, per_node.clip(0, total))

"""The use that a floor may add nodes for."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Floats, Ints, sum_by
from extender.model.quantity import CPU
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.settings import is_fresh
from extender.scheduler.usage.validation import SLACK


@dataclass(frozen=True)
class FloorUse:
    """By measured resource and node.

    The CPU of BestEffort pods and of pods with negative priority is left out, since it grows to fill any
    node that is added.
    """

    total: Floats
    """Never more than the node's own latest sample."""
    staying: Floats
    """The part of `total` that every node has: its DaemonSets and its host."""


def floor_use(state: ClusterState, columns: Ints, by_pods: Floats, staying: Floats, now: float) -> FloorUse:
    """`by_pods` is the use of the running pods of the nodes in `columns`, and `staying` their staying use."""
    usage, cpu = state.usage, ROW[CPU]
    nodes, pods = usage.nodes, usage.pods
    total = nodes.latest_use[:, columns]
    # A sample that neither the one before it nor the node's pods bear out may be wrong. The next will tell.
    expected = np.maximum(nodes.previous_use[:, columns], by_pods)
    total = np.where(total > SLACK * expected, expected, total)
    total = np.where(is_fresh(nodes.sampled_at[columns], now), total, np.minimum(total, by_pods))

    (lowest,) = pods.is_lowest_priority.nonzero()
    is_unmeasured = np.isfinite(pods.started_at[lowest]) & np.isinf(pods.unused_from[lowest])
    is_unmeasured &= ~is_fresh(pods.sampled_at[lowest], now)
    by_pod = [
        usage.current_use_of(lowest, now)[cpu],
        pods.estimate[TYPICAL_USE][cpu, lowest] * pods.is_per_node[lowest],
        is_unmeasured & ~pods.is_per_node[lowest],
    ]
    left_out, left_out_of_staying, unmeasured = sum_by(
        pods.node[lowest], np.array(by_pod), state.nodes.capacity
    )[:, columns]
    # Whatever a node's other pods do not explain may be the use of such a pod that has no sample yet.
    total[cpu] = np.where(
        unmeasured > 0, np.minimum(total[cpu], by_pods[cpu] - left_out), total[cpu] - left_out
    ).clip(0)
    staying = staying.copy()
    staying[cpu] -= left_out_of_staying
    return FloorUse(total, staying.clip(0, total))

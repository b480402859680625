"""Which one move would level the nodes most.

A move's gain is the fall in the summed squared distance of nodes from their pool's mean utilization.
Utilization is in percentage points, so a gain is in squared points.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extender.arrays import sum_by
from extender.commands.rebalance.movable import MovablePods
from extender.scheduler.usage.resources import MEASURED

# In squared points. Below this a move is noise, and a second run would undo it.
MIN_GAIN = 100
# Bounds the size of the pods-by-nodes matrix.
_PODS_PER_CHUNK = 1000
_ROUNDING = 1e-9


class LevellingMove(NamedTuple):
    """A pod, the node that its replacement would get, and the gain."""

    gain: float
    pod_index: int
    """In `MovablePods.pods`."""
    destination: str


def next_move(
    movable: MovablePods, indexes: list[int], destination_of: Callable[[int], str | None]
) -> LevellingMove | None:
    """The move that gains most, if it gains at least `MIN_GAIN`.

    It adds nothing to the total load over the ceiling, so it never undoes relief. Asking the scheduler for a
    destination is the costly part, so pods are tried in order of the most that they could gain anywhere,
    until none that is left could win.
    """
    gains = _Gains(movable, indexes)
    best: LevellingMove | None = None
    for position in np.argsort(-gains.upper_bound, kind="stable").tolist():
        if gains.upper_bound[position] < (best.gain if best else MIN_GAIN):
            break
        node = destination_of(indexes[position])
        if not node or gains.adds_load_over_ceiling(position, node):
            continue
        gain = gains.gain(position, node)
        if gain >= MIN_GAIN and (best is None or gain > best.gain):
            best = LevellingMove(gain, indexes[position], node)
    return best


def levelling_gain(movable: MovablePods, index: int, node: str) -> float:
    """The gain of moving one pod to `node`."""
    return _Gains(movable, [index]).gain(0, node)


class _Gains:
    """The gain of moving any of some pods to any node. A pod is identified by its position in `indexes`."""

    def __init__(self, movable: MovablePods, indexes: list[int]) -> None:
        simulation = movable.simulation
        self._column_of = simulation.column_of
        self._pod_use = movable.typical_use[:, indexes]
        """Shape (resources, pods)."""
        sources = np.array(movable.node_columns)[indexes]

        # All of these have the shape (resources, nodes).
        node_use = simulation.typical_use()
        points = simulation.in_points(node_use)
        self._points_per_unit = simulation.in_points(np.ones_like(node_use))
        has_ceiling = np.array([[resource in simulation.policy.resources] for resource in MEASURED])
        self._over_ceiling = np.where(has_ceiling, points - 100 * simulation.policy.ceiling, -np.inf)

        # Distance is from the mean and not from zero, since plain squares are least with small nodes drained.
        # Spare nodes will be removed, so the mean is over the others, which will carry their load.
        groups = simulation.pools.groups
        group_use = sum_by(groups, node_use, 0)[:, groups]
        group_size = sum_by(groups, simulation.start.usable * ~simulation.spare_nodes(), 0)[:, groups]
        mean_points = 100 * group_use / np.maximum(group_size, 1)

        # Take a node at distance d, with k points per unit. Adding a pod that uses u costs
        # (d + u·k)² − d², summed over resources, which is the dot product [u, u²] · [2·d·k, k²].
        # Removing the pod gains the same product with its second half negated.
        self._node_terms = np.concatenate(
            [2 * (points - mean_points) * self._points_per_unit, self._points_per_unit**2]
        )
        self._pod_terms = np.concatenate([self._pod_use, self._pod_use**2]).T
        signs = np.repeat([1, -1], len(self._pod_use))
        self._gain_of_leaving = (self._pod_terms * self._node_terms[:, sources].T * signs).sum(axis=1)

        chunks = np.array_split(self._pod_terms, 1 + len(indexes) // _PODS_PER_CHUNK)
        least_cost = np.concatenate([(chunk @ self._node_terms).min(axis=1) for chunk in chunks])
        self.upper_bound = self._gain_of_leaving - least_cost
        """By pod, its gain on the best node, whether or not it could go there."""

        excess = np.maximum(self._over_ceiling[:, sources], 0)
        pod_points = self._pod_use * self._points_per_unit[:, sources]
        self._excess_removed = np.minimum(pod_points, excess).sum(axis=0)
        """By pod, the points over the ceiling that its node would lose with it."""

    def gain(self, position: int, node: str) -> float:
        cost_of_arriving = self._pod_terms[position] @ self._node_terms[:, self._column_of[node]]
        return float(self._gain_of_leaving[position] - cost_of_arriving)

    def adds_load_over_ceiling(self, position: int, node: str) -> bool:
        """Whether the destination would gain more points over the ceiling than the source would lose."""
        column = self._column_of[node]
        added = self._pod_use[:, position] * self._points_per_unit[:, column]
        excess_added = np.clip(self._over_ceiling[:, column] + added, 0, added).sum()
        return bool(excess_added > self._excess_removed[position] + _ROUNDING)

"""Which one move would level the nodes most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extender.arrays import sum_by
from extender.commands.rebalance.movable import Movable
from extender.scheduler.usage.resources import MEASURED

# In squared points. Below this a move is noise, and a second run would undo it.
LEAST_GAIN = 100
_PODS_AT_A_TIME = 1000
_ROUNDING = 1e-9


class Choice(NamedTuple):
    gain: float
    position: int
    """Of the pod, among those that were offered."""
    destination: str


def next_move(
    movable: Movable, numbers: list[int], destination: Callable[[int], str | None]
) -> Choice | None:
    """The move that gains most. It adds nothing to the load over the ceiling, so it never undoes relief."""
    return _Options(movable, numbers, destination).most_levelling()


def levelling_gain(movable: Movable, number: int, node: str) -> float:
    """How much this one move lowers the summed squared distance of nodes from their pool's mean."""
    return _Options(movable, [number], lambda _: node).gain(0, node)


class _Options:
    """These are the moves that are open now. Pods go by their position in `numbers`."""

    def __init__(
        self, movable: Movable, numbers: list[int], destination: Callable[[int], str | None]
    ) -> None:
        simulation = self._simulation = movable.simulation
        use = self._use = movable.typical_use[:, numbers]
        self._homes = np.array(movable.homes)[numbers]
        self._destination: Callable[[int], str | None] = lambda position: destination(numbers[position])
        used, allocatable = simulation.typical_use(), simulation.start.usable
        points, self._per_unit = simulation.in_points(used), simulation.in_points(np.ones_like(used))
        has_ceiling = np.array([[resource in simulation.policy.resources] for resource in MEASURED])
        self._over_ceiling = np.where(has_ceiling, points - 100 * simulation.policy.ceiling, -np.inf)

        # The line, and not zero: plain squares would be least with small nodes drained.
        # Spare nodes are on their way out, so the others will carry their load.
        groups, staying = simulation.pools.groups, allocatable * ~simulation.spare_nodes()
        line = 100 * sum_by(groups, used, 0)[:, groups] / np.maximum(sum_by(groups, staying, 0)[:, groups], 1)
        # Adding u to a node costs (d + u·k)² − d², summed over resources, which is [u, u²] · [2·d·k, k²].
        self._by_node = np.concatenate([2 * (points - line) * self._per_unit, self._per_unit**2])
        self._by_pod = np.concatenate([use, use**2]).T
        self._leaving = (self._by_pod * self._by_node[:, self._homes].T * np.repeat([1, -1], len(use))).sum(
            axis=1
        )
        chunks = np.array_split(self._by_pod, 1 + len(numbers) // _PODS_AT_A_TIME)
        self._at_most = self._leaving - np.concatenate([(c @ self._by_node).min(axis=1) for c in chunks])

        # By pod: how many points over the ceiling its node would shed with it.
        excess = np.maximum(self._over_ceiling[:, self._homes], 0)
        self._relief = np.minimum(use * self._per_unit[:, self._homes], excess).sum(axis=0)

    def most_levelling(self) -> Choice | None:
        """The move that gains most, if that is enough.

        Asking the scheduler is the costly part, so pods are tried in order of the most that they could gain
        anywhere, until none that is left could win.
        """
        best: Choice | None = None
        for position in np.argsort(-self._at_most, kind="stable").tolist():
            if self._at_most[position] < (best.gain if best else LEAST_GAIN):
                break
            node = self._destination(position)
            if node and self._excess_added(position, node) <= self._relief[position] + _ROUNDING:
                gain = self.gain(position, node)
                if gain > best.gain if best else gain >= LEAST_GAIN:
                    best = Choice(gain, position, node)
        return best

    def gain(self, position: int, node: str) -> float:
        arriving = self._by_pod[position] @ self._by_node[:, self._simulation.column_of[node]]
        return float(self._leaving[position] - arriving)

    def _excess_added(self, position: int, node: str) -> float:
        column = self._simulation.column_of[node]
        added = self._use[:, position] * self._per_unit[:, column]
        return float(np.clip(self._over_ceiling[:, column] + added, 0, added).sum())

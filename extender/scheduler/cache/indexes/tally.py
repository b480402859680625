"""Exact sums of any resources on each node, readable as arrays."""

from collections import Counter, defaultdict

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.quantity import PODS, Amounts
from extender.scheduler.usage.resources import MEASURED

USUAL = (*MEASURED, PODS)
"""Nearly every decision reads just these, so they are kept as one table."""


class Tally:
    """It sums in integers, so that nothing drifts, and mirrors a resource in an array once that is read."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self.total: Counter[str] = Counter()
        self._usual = np.zeros((len(USUAL), 0))
        self._arrays: dict[str, Floats] = {}

    def add(self, column: int, amounts: Amounts, sign: int = 1) -> None:
        for resource, amount in amounts.items():
            sums = self._sums[resource]
            value = sums.pop(column, 0) + sign * amount
            if value:
                sums[column] = value
            self.total[resource] += sign * amount
            array = self._arrays.get(resource)
            if array is not None and column < len(array):
                array[column] = value
            if not sums:
                del self._sums[resource], self.total[resource]
                if resource not in USUAL:
                    self._arrays.pop(resource, None)

    def table(self, resources: tuple[str, ...], columns: Ints, capacity: int) -> Floats:
        """Give a row for each resource. `capacity` is that of the table of nodes."""
        if self._usual.shape[1] != capacity:
            self._usual = np.array([self._mirror(resource, capacity) for resource in USUAL])
            self._arrays = dict(zip(USUAL, self._usual, strict=True))
        if resources == USUAL:
            return self._usual.take(columns, axis=1)
        return np.array([self._array(resource, capacity)[columns] for resource in resources])

    def _array(self, resource: str, capacity: int) -> Floats:
        if resource not in self._arrays and resource in self._sums:
            self._arrays[resource] = self._mirror(resource, capacity)
        return self._arrays[resource] if resource in self._arrays else np.zeros(capacity)

    def _mirror(self, resource: str, capacity: int) -> Floats:
        array, sums = np.zeros(capacity), self._sums.get(resource, {})
        array[list(sums)] = [float(value) for value in sums.values()]
        return array

"""Exact sums of any resources on each node, readable as arrays."""

from collections import Counter, defaultdict

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.quantity import PODS, Amounts
from extender.scheduler.usage.resources import MEASURED

COMMON_RESOURCES = (*MEASURED, PODS)
"""The resources that nearly every decision reads, which are stored as one table."""


class ResourceSums:
    """An amount of each resource for each node column, such as the sum of its pods' requests.

    The sums are integers, so that adding and subtracting leaves no rounding error. Once a resource has been
    read, a float array of its sums is kept up to date too.
    """

    def __init__(self) -> None:
        self._sums: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By resource and then by column. Zeros are left out."""
        self.total: Counter[str] = Counter()
        """By resource: the sum over all nodes."""
        self._common_table = np.zeros((len(COMMON_RESOURCES), 0))
        self._arrays: dict[str, Floats] = {}
        """By resource: the sums, indexed by column. Common resources are views of `_common_table`."""

    def add(self, column: int, amounts: Amounts, sign: int = 1) -> None:
        """Add the amounts to a node's sums, or subtract them with `sign` -1."""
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
                if resource not in COMMON_RESOURCES:
                    self._arrays.pop(resource, None)

    def table(self, resources: tuple[str, ...], columns: Ints, capacity: int) -> Floats:
        """The sums, with shape (resources, columns). `capacity` is that of the node table."""
        if self._common_table.shape[1] != capacity:
            self._common_table = np.array(
                [self._build_array(resource, capacity) for resource in COMMON_RESOURCES]
            )
            self._arrays = dict(zip(COMMON_RESOURCES, self._common_table, strict=True))
        if resources == COMMON_RESOURCES:
            return self._common_table.take(columns, axis=1)
        return np.array([self._array(resource, capacity)[columns] for resource in resources])

    def _array(self, resource: str, capacity: int) -> Floats:
        if resource not in self._arrays and resource in self._sums:
            self._arrays[resource] = self._build_array(resource, capacity)
        return self._arrays[resource] if resource in self._arrays else np.zeros(capacity)

    def _build_array(self, resource: str, capacity: int) -> Floats:
        array, sums = np.zeros(capacity), self._sums.get(resource, {})
        array[list(sums)] = [float(value) for value in sums.values()]
        return array

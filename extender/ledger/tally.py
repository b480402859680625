"""Exact sums of any resources on each node, readable as arrays."""

from collections import Counter, defaultdict

import numpy as np

from extender.model.quantity import Amounts
from extender.placement.candidates import Floats


class Tally:
    """Sums in integers, so that nothing drifts, and mirrors them into an array once one is asked for."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._arrays: dict[str, Floats] = {}
        self.total: Counter[str] = Counter()

    def add(self, column: int, amounts: Amounts, sign: int = 1) -> None:
        for resource, amount in amounts.items():
            sums = self._sums[resource]
            value = sums.pop(column, 0) + sign * amount
            if value:
                sums[column] = value
            self.total[resource] += sign * amount
            array = self._arrays.get(resource)
            if not sums:
                del self._sums[resource], self.total[resource]
                self._arrays.pop(resource, None)
            elif array is not None and column < len(array):
                array[column] = value

    def array(self, resource: str, capacity: int) -> Floats:
        if resource not in self._sums:
            return np.zeros(capacity)
        array = self._arrays.get(resource)
        if array is None or len(array) != capacity:
            array = self._arrays[resource] = np.zeros(capacity)
            sums = self._sums[resource]
            array[list(sums)] = [float(value) for value in sums.values()]
        return array

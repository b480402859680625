"""Growable tables of numpy arrays. The last axis has a column for each pod, node or other object."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]


class Table:
    """A base class for a set of arrays that share their columns. Subclasses declare them with `_array`.

    Column 0 is never assigned. It keeps its blank values, and stands for any object that is not in the table.
    """

    def __init__(self) -> None:
        self.capacity = 64
        self._blanks: dict[str, object] = {}

    def _array(
        self, name: str, dtype: DTypeLike, blank: object = 0, rows: tuple[int, ...] = ()
    ) -> NDArray[Any]:
        """Make an array that grows with the table. `name` is the attribute that it is stored in."""
        self._blanks[name] = blank
        return np.full((*rows, self.capacity), blank, dtype)

    def make_room_for(self, column: int) -> None:
        while column >= self.capacity:
            # Blank columns take memory too, so a large table grows by little.
            added = max(64, self.capacity // 8)
            for name, blank in self._blanks.items():
                array = getattr(self, name)
                blanks = np.full((*array.shape[:-1], added), blank, array.dtype)
                setattr(self, name, np.concatenate([array, blanks], axis=-1))
            self.capacity += added

    def clear(self, column: int) -> None:
        for name, blank in self._blanks.items():
            array = getattr(self, name)
            array[column if array.ndim == 1 else (..., column)] = blank


class NumberedTable(Table):
    """A table that allocates its own column numbers, and reuses those that are freed."""

    def __init__(self) -> None:
        super().__init__()
        self._highest = 0
        self._free: list[int] = []

    def _take_column(self) -> int:
        if self._free:
            return self._free.pop()
        self._highest += 1
        self.make_room_for(self._highest)
        return self._highest

    def _free_column(self, column: int) -> None:
        self.clear(column)
        self._free.append(column)


def sum_by(groups: Ints, amounts: Floats, length: int) -> Floats:
    """Sum the columns of `amounts` by group number. The result has shape (rows of `amounts`, `length`)."""
    return np.array([np.bincount(groups, row, length) for row in amounts], dtype=float)

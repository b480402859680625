"""Growable arrays with one column for each thing that comes and goes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Columns:
    """A base for tables. Declare arrays with `_array`, and take and give back column numbers.

    Column 0 is never given out. It stays blank, and stands for whatever the table does not have.
    """

    def __init__(self) -> None:
        self.capacity = 64
        self._blanks: dict[str, object] = {}
        self._free = list(range(self.capacity - 1, 0, -1))

    def _array(self, name: str, dtype: DTypeLike, blank: object = 0, rows: int | None = None) -> NDArray[Any]:
        """`name` is the attribute that the array is stored in."""
        self._blanks[name] = blank
        return np.full((self.capacity,) if rows is None else (rows, self.capacity), blank, dtype)

    def _take_column(self) -> int:
        if not self._free:
            self._grow()
        return self._free.pop()

    def _free_column(self, column: int) -> None:
        for name, blank in self._blanks.items():
            getattr(self, name)[..., column] = blank
        self._free.append(column)

    def _grow(self) -> None:
        added = self.capacity // 2
        for name, blank in self._blanks.items():
            array = getattr(self, name)
            blanks = np.full((*array.shape[:-1], added), blank, array.dtype)
            setattr(self, name, np.concatenate([array, blanks], axis=-1))
        self._free = list(range(self.capacity + added - 1, self.capacity - 1, -1))
        self.capacity += added


def sum_by(groups: NDArray[np.intp], amounts: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    """Add up the columns of `amounts` that are in the same group."""
    return np.array([np.bincount(groups, row, length) for row in amounts], dtype=float)

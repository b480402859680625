"""Groups of pod columns that are cheap to read as numpy arrays."""

from array import array
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from extender.arrays import Ints

_Key = TypeVar("_Key", bound=Hashable)


class ColumnGroups(Generic[_Key]):
    """Columns grouped by key. A column is in at most one group, and a group has no particular order.

    Each group is a packed array, because a set would take ten times the memory and be slow to read.
    """

    def __init__(self) -> None:
        self._members: dict[_Key, array[int]] = {}
        self._position_of = array("i")
        """Indexed by column: its position in its group."""

    def __contains__(self, key: _Key) -> bool:
        return key in self._members

    def __len__(self) -> int:
        return len(self._members)

    def size(self, key: _Key) -> int:
        return len(self._members[key])

    def columns(self, key: _Key) -> Ints:
        return np.array(self._members.get(key, ()), np.intp)

    def add(self, key: _Key, column: int) -> None:
        members = self._members.get(key)
        if members is None:
            members = self._members[key] = array("q")
        if column >= len(self._position_of):
            self._position_of.extend([0] * (column + 1024 - len(self._position_of)))
        self._position_of[column] = len(members)
        members.append(column)

    def remove(self, key: _Key, column: int) -> None:
        members = self._members[key]
        last = members.pop()
        if last != column:
            # The last member fills the gap.
            position = self._position_of[column]
            self._position_of[last] = position
            members[position] = last
        if not members:
            del self._members[key]

"""Pods' column numbers, in groups that can be read as arrays at little cost."""

from array import array
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from extender.arrays import Ints

_Key = TypeVar("_Key", bound=Hashable)


class Groups(Generic[_Key]):
    """A column is in at most one group. A set would take ten times the memory, and be slow to read."""

    def __init__(self) -> None:
        self._members: dict[_Key, array[int]] = {}
        self._place_of = array("i")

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
        if column >= len(self._place_of):
            self._place_of.extend([0] * (column + 1024 - len(self._place_of)))
        self._place_of[column] = len(members)
        members.append(column)

    def remove(self, key: _Key, column: int) -> None:
        members = self._members[key]
        last = members.pop()
        if last != column:
            place = self._place_of[last] = self._place_of[column]
            members[place] = last
        if not members:
            del self._members[key]

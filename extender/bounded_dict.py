"""A bounded cache that its user fills. To cache a pure function, use `functools.lru_cache` instead."""

from collections import OrderedDict
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class BoundedDict(OrderedDict[_Key, _Value]):
    """A dict of the `size` entries that were most recently `put`, oldest first. Reading changes no order."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: _Key, value: _Value) -> _Key | None:
        """Store the value, and return the key that was dropped to make room, if any."""
        self.pop(key, None)
        self[key] = value
        return self.popitem(last=False)[0] if len(self) > self._size else None

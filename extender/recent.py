"""The one kind of cache that is filled by hand. A pure function uses `functools` instead."""

from collections import OrderedDict
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(OrderedDict[_Key, _Value]):
    """It keeps what was last put in, oldest first."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: _Key, value: _Value) -> _Key | None:
        """Give the key that was forgotten to make room, if any was."""
        self.pop(key, None)
        self[key] = value
        return self.popitem(last=False)[0] if len(self) > self._size else None

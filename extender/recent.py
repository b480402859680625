"""A set that forgets its oldest members."""

from collections import OrderedDict


class RecentSet:
    def __init__(self, size: int) -> None:
        self._size = size
        self._members: OrderedDict[str, None] = OrderedDict()

    def add(self, member: str) -> None:
        self._members[member] = None
        if len(self._members) > self._size:
            self._members.popitem(last=False)

    def discard(self, member: str) -> None:
        self._members.pop(member, None)

    def __contains__(self, member: str) -> bool:
        return member in self._members

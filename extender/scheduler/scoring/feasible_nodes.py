"""The nodes that a pod may go to, as the cache knows them."""

from bisect import bisect_left
from dataclasses import dataclass

from extender.arrays import Flags, Ints


@dataclass(slots=True)
class FeasibleNodes:
    """The nodes are in the order of their names. A decision needs few of those, so they are not copied."""

    columns: Ints
    """Each node's column in the cache's tables, which is 0 if it has none."""
    places: Ints
    """Each node's place in `sorted_names`, which may have other names too."""
    sorted_names: list[str]

    def __len__(self) -> int:
        return len(self.columns)

    def name(self, position: int) -> str:
        name: str = self.sorted_names[self.places[position]]
        return name

    def names(self, positions: Ints | slice = slice(None)) -> list[str]:
        return [self.sorted_names[place] for place in self.places[positions].tolist()]

    def is_named(self, name: str) -> Flags:
        place = bisect_left(self.sorted_names, name)
        flags: Flags = self.places == (place if self.sorted_names[place : place + 1] == [name] else -1)
        return flags

    def where(self, kept: Flags) -> "FeasibleNodes":
        return FeasibleNodes(self.columns[kept], self.places[kept], self.sorted_names)

"""The nodes that a pod may go to, as the cache knows them."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Ints


@dataclass(slots=True)
class FeasibleNodes:
    """The nodes that passed the filters for one pod, in order of name.

    A decision reads only a few of the names, so they are kept as indexes into a shared list.
    """

    columns: Ints
    """Each node's column in the cache's tables, which is 0 if it has none."""
    places: Ints
    """Each node's index in `sorted_names`, which may have other names too."""
    sorted_names: list[str]

    def __len__(self) -> int:
        return len(self.columns)

    def name(self, position: int) -> str:
        name: str = self.sorted_names[self.places[position]]
        return name

    def names(self, positions: Ints | slice = slice(None)) -> list[str]:
        return [self.sorted_names[place] for place in self.places[positions].tolist()]

    def is_named(self, name: str) -> Flags:
        """Return a mask that is true only for the node of this name, and all false if it is not here."""
        place = bisect_left(self.sorted_names, name)
        if place == len(self.sorted_names) or self.sorted_names[place] != name:
            return np.zeros(len(self.places), bool)
        flags: Flags = self.places == place
        return flags

    def where(self, kept: Flags) -> "FeasibleNodes":
        return FeasibleNodes(self.columns[kept], self.places[kept], self.sorted_names)

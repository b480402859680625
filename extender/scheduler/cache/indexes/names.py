"""Finding hundreds of nodes by name at once, and putting them in the order of their names."""

from collections.abc import Mapping, Sequence
from struct import pack

import numpy as np

from extender.arrays import Ints
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes


class NameIndex:
    """It goes by the names' 64-bit hashes. A dict would miss the CPU's cache several times for each name."""

    def __init__(self, column_of: Mapping[str, int]) -> None:
        self._column_of = column_of
        self._names = sorted(column_of)
        self.columns = np.array([column_of[name] for name in self._names], np.intp)
        hashes = _hashes(self._names)
        self._places = hashes.argsort()
        self._hashes = hashes[self._places]

    def offer(self, names: Sequence[str]) -> FeasibleNodes:
        """Find these nodes. A name that is given twice counts once."""
        # The search is quicker for hashes that ascend.
        hashes = np.sort(_hashes(names))
        found = self._hashes.searchsorted(hashes)
        if not self._names or np.count_nonzero(self._hashes.take(found, mode="clip") != hashes):
            names = sorted(set(names))
            columns = np.array([self._column_of.get(name, 0) for name in names], np.intp)
            return FeasibleNodes(columns, np.arange(len(names)), names)
        is_offered = np.zeros(len(self._names), bool)
        is_offered[self._places[found]] = True
        (places,) = is_offered.nonzero()
        return FeasibleNodes(self.columns[places], places, self._names)


def _hashes(names: Sequence[str]) -> Ints:
    return np.frombuffer(pack(f"{len(names)}n", *map(hash, names)), np.intp)

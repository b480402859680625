"""Finding hundreds of nodes by name at once, and putting them in the order of their names."""

from collections.abc import Mapping, Sequence
from struct import pack

import numpy as np

from extender.arrays import Ints
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes


class NameIndex:
    """Finds the columns of many nodes at once, by a binary search of their names' 64-bit hashes.

    A dict would miss the CPU's cache several times for each name.
    """

    def __init__(self, column_of: Mapping[str, int]) -> None:
        self._column_of = column_of
        self._names = sorted(column_of)
        self.columns = np.array([column_of[name] for name in self._names], np.intp)
        """The columns of all nodes, in order of name."""
        hashes = _hashes(self._names)
        self._positions = hashes.argsort()
        """For each of the sorted hashes, the position of its name in `_names`."""
        self._hashes = hashes[self._positions]

    def feasible_nodes(self, names: Sequence[str]) -> FeasibleNodes:
        """Look up the nodes. A name that is given twice counts once, and an unknown one gets column 0."""
        # The search is quicker for hashes that ascend.
        hashes = np.sort(_hashes(names))
        found = self._hashes.searchsorted(hashes)
        if not self._names or np.count_nonzero(self._hashes.take(found, mode="clip") != hashes):
            # Some name is not in the index, which is rare, so the slower dict will do.
            names = sorted(set(names))
            columns = np.array([self._column_of.get(name, 0) for name in names], np.intp)
            return FeasibleNodes(columns, np.arange(len(names)), names)
        is_feasible = np.zeros(len(self._names), bool)
        is_feasible[self._positions[found]] = True
        (positions,) = is_feasible.nonzero()
        return FeasibleNodes(self.columns[positions], positions, self._names)


def _hashes(names: Sequence[str]) -> Ints:
    return np.frombuffer(pack(f"{len(names)}n", *map(hash, names)), np.intp)

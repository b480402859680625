"""Finding hundreds of nodes by name at once, and putting them in the order of their names."""

from collections.abc import Mapping, Sequence

import numpy as np

from extender.placement.candidates import Ints


class NameIndex:
    """Goes by the names' 64-bit hashes. A dict and a sort would miss the CPU's cache several times a name."""

    def __init__(self, column_of: Mapping[str, int]) -> None:
        self._column_of = column_of
        names = sorted(column_of)
        hashes = _hashes(names)
        self._columns = np.array([column_of[name] for name in names], np.intp)
        self._places = hashes.argsort()
        self._hashes = hashes[self._places]

    def in_order(self, names: Sequence[str]) -> tuple[list[str], Ints]:
        """The names, sorted, and the column of each: 0 for a name that has none."""
        hashes = _hashes(names)
        # The search is quicker for hashes that ascend.
        by_hash = hashes.argsort()
        found = self._hashes.searchsorted(hashes[by_hash])
        if not self._hashes.size or (self._hashes.take(found, mode="clip") != hashes[by_hash]).any():
            names = sorted(names)
            return names, np.array([self._column_of.get(name, 0) for name in names], np.intp)
        places = self._places[found]
        order = places.argsort()
        return [names[position] for position in by_hash[order].tolist()], self._columns[places[order]]


def _hashes(names: Sequence[str]) -> Ints:
    return np.fromiter(map(hash, names), np.intp, len(names))

"""The distinct sets of labels that pods have. Replicas share one, so there are far fewer sets than pods."""

import numpy as np

from extender.arrays import Flags, Ints, NumberedTable
from extender.bounded_dict import BoundedDict
from extender.model.constraints.selectors import Selector
from extender.model.pod_labels import value_in

_MAX_INDEXED_KEYS = 64


class LabelSets(NumberedTable):
    """The pods' distinct sets of labels, with a column for each.

    Only the label keys that selectors have recently used are indexed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.texts = self._array("texts", object, "")
        """The labels, in the text form of `extender.model.pod_labels`."""
        self.pod_count = self._array("pod_count", np.intp)
        self._column_of: dict[str, int] = {}
        self._values_by_key = BoundedDict[str, Ints](_MAX_INDEXED_KEYS)
        """By label key: the hash of its value in each column."""

    def __len__(self) -> int:
        return len(self._column_of)

    def join(self, text: str) -> int:
        """Count one more pod with these labels, and return their column."""
        column = self._column_of.get(text)
        if column is None:
            capacity = self.capacity
            column = self._column_of[text] = self._take_column()
            self.texts[column] = text
            if self.capacity != capacity:
                self._values_by_key.clear()
            for key, values in self._values_by_key.items():
                values[column] = _hashed(value_in(text, key))
        self.pod_count[column] += 1
        return column

    def leave(self, column: int) -> None:
        """Count one pod fewer. The column is freed with its last pod."""
        self.pod_count[column] -= 1
        if not self.pod_count[column]:
            del self._column_of[self.texts[column]]
            self._free_column(column)

    def selected_by(self, selector: Selector) -> Flags:
        """By column: whether the selector matches the labels."""
        selected: Flags = self.pod_count > 0
        for match in selector:
            values = self._value_hashes(match.key)
            if match.values is None:
                matches = values != 0
            elif len(match.values) == 1:
                matches = values == _hashed(next(iter(match.values)))
            else:
                matches = np.isin(values, np.array([_hashed(value) for value in match.values], np.intp))
            selected &= matches != match.negated
        return selected

    def _value_hashes(self, key: str) -> Ints:
        values = self._values_by_key.get(key)
        if values is None:
            values = np.array([_hashed(value_in(text, key)) for text in self.texts.tolist()], np.intp)
        self._values_by_key.put(key, values)
        return values


def _hashed(value: str | None) -> int:
    """A hash of a label's value. It is 0 only for a label that is absent."""
    return 0 if value is None else hash(value) | 1

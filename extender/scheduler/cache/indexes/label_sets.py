"""The distinct sets of labels that pods have. Replicas share one, so there are far fewer sets than pods."""

import numpy as np

from extender.arrays import Flags, Ints, NumberedTable
from extender.model.constraints.selectors import Selector
from extender.model.pod_labels import value_in
from extender.recent import Recent

_KEYS_INDEXED = 64


class LabelSets(NumberedTable):
    """Only the keys that selectors have lately named are indexed, each as an array of its values' hashes."""

    def __init__(self) -> None:
        super().__init__()
        self.texts = self._array("texts", object, "")
        self.pod_count = self._array("pod_count", np.intp)
        self._column_of: dict[str, int] = {}
        self._values_by_key = Recent[str, Ints](_KEYS_INDEXED)

    def __len__(self) -> int:
        return len(self._column_of)

    def join(self, text: str) -> int:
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
        self.pod_count[column] -= 1
        if not self.pod_count[column]:
            del self._column_of[self.texts[column]]
            self._free_column(column)

    def selected_by(self, selector: Selector) -> Flags:
        selected: Flags = self.pod_count > 0
        for match in selector:
            values = self._values(match.key)
            if match.values is None:
                holds = values != 0
            else:
                holds = np.isin(values, np.array([_hashed(value) for value in match.values], np.intp))
            selected &= holds != match.negated
        return selected

    def _values(self, key: str) -> Ints:
        values = self._values_by_key.get(key)
        if values is None:
            values = np.array([_hashed(value_in(text, key)) for text in self.texts.tolist()], np.intp)
        self._values_by_key.put(key, values)
        return values


def _hashed(value: str | None) -> int:
    """0 is kept for a label that is absent."""
    return 0 if value is None else hash(value) | 1

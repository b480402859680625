"""The distinct sets of labels that pods have. Replicas share one, so there are far fewer sets than pods."""

from collections import OrderedDict

import numpy as np

from extender.arrays import Flags, Ints, NumberedTable
from extender.model.pod_labels import PodSelector, value_in

_KEYS_INDEXED = 64


class LabelSets(NumberedTable):
    """Only the keys that selectors have lately named are indexed, each as an array of its values' hashes."""

    def __init__(self) -> None:
        super().__init__()
        self.texts = self._array("texts", object, "")
        self._pod_count = self._array("_pod_count", np.intp)
        self._column_of: dict[str, int] = {}
        self._values_by_key: OrderedDict[str, Ints] = OrderedDict()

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
        self._pod_count[column] += 1
        return column

    def leave(self, column: int) -> None:
        self._pod_count[column] -= 1
        if not self._pod_count[column]:
            del self._column_of[self.texts[column]]
            self._free_column(column)

    def selected_by(self, selector: PodSelector) -> Flags:
        selected: Flags = self._pod_count > 0
        for match in selector:
            values = self._values(match.key)
            if match.values is None:
                holds = values != 0
            else:
                holds = np.isin(values, np.array([_hashed(value) for value in match.values], np.intp))
            selected &= holds != match.negated
        return selected

    def _values(self, key: str) -> Ints:
        if key not in self._values_by_key:
            hashes = [_hashed(value_in(text, key)) for text in self.texts.tolist()]
            self._values_by_key[key] = np.array(hashes, np.intp)
            if len(self._values_by_key) > _KEYS_INDEXED:
                self._values_by_key.popitem(last=False)
        self._values_by_key.move_to_end(key)
        return self._values_by_key[key]


def _hashed(value: str | None) -> int:
    """0 is kept for a label that is absent."""
    return 0 if value is None else hash(value) | 1

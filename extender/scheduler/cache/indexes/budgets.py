"""Which disruption budgets select each set of labels."""

import numpy as np

from extender.arrays import Ints, Table
from extender.model.constraints.selectors import selects_pod
from extender.model.disruption.budgets import Budget
from extender.model.pod_labels import NAMESPACE, value_in
from extender.scheduler.cache.indexes.label_sets import LabelSets


class Budgets(Table):
    """Its columns are those of the sets of labels."""

    def __init__(self, label_sets: LabelSets) -> None:
        super().__init__()
        self._label_sets = label_sets
        self._by_namespace: dict[str, dict[str, Budget]] = {}
        self.count = self._array("count", np.int16)
        self._blocks_from = self._array("_blocks_from", np.int64)
        """This is a sum over the budgets, which matters only where there is exactly one."""

    def all_keys(self) -> set[str]:
        return {each.key for budgets in self._by_namespace.values() for each in budgets.values()}

    def put(self, budget: Budget) -> None:
        if self._by_namespace.get(budget.namespace, {}).get(budget.name) != budget:
            self.remove(budget.key)
            self._by_namespace.setdefault(budget.namespace, {})[budget.name] = budget
            self._add(budget, +1)

    def remove(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        if budget := self._by_namespace.get(namespace, {}).pop(name, None):
            self._add(budget, -1)
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]

    def cover(self, column: int) -> None:
        """Call this for each new set of labels."""
        self.make_room_for(column)
        budgets = self.selecting(self._label_sets.texts[column])
        self.count[column], self._blocks_from[column] = (
            len(budgets),
            sum(each.blocks_from for each in budgets),
        )

    def selecting(self, labels: str) -> list[Budget]:
        budgets = self._by_namespace.get(value_in(labels, NAMESPACE) or "", {})
        return [each for each in budgets.values() if selects_pod(each.selector, labels)]

    def refused(self, label_sets: Ints, now: float) -> Ints:
        """The places in `label_sets` of the pods that may not be evicted. Two budgets forbid that too."""
        refusing = (self.count > 1) | ((self.count == 1) & (self._blocks_from <= now))
        return np.flatnonzero(refusing.take(label_sets))

    def _add(self, budget: Budget, sign: int) -> None:
        columns = np.flatnonzero(self._label_sets.selected_by(budget.selector))
        self.count[columns] += sign
        self._blocks_from[columns] += sign * budget.blocks_from

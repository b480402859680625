"""Which disruption budgets select each set of labels."""

import numpy as np

from extender.arrays import Ints, Table
from extender.model.constraints.selectors import selects_pod
from extender.model.disruption.budgets import Budget
from extender.model.pod_labels import NAMESPACE, value_in
from extender.scheduler.cache.indexes.label_sets import LabelSets


class BudgetIndex(Table):
    """The PodDisruptionBudgets. Its arrays are indexed by the columns of `LabelSets`."""

    def __init__(self, label_sets: LabelSets) -> None:
        super().__init__()
        self._label_sets = label_sets
        self._by_namespace: dict[str, dict[str, Budget]] = {}
        self.count = self._array("count", np.int16)
        """The number of budgets that select the label set."""
        self._blocks_from = self._array("_blocks_from", np.int64)
        """The sum of `Budget.blocks_from` over those budgets. It is read only where there is exactly one."""

    def all_keys(self) -> set[str]:
        """The namespace/name of each budget."""
        return {budget.key for budgets in self._by_namespace.values() for budget in budgets.values()}

    def put(self, budget: Budget) -> None:
        if self._by_namespace.get(budget.namespace, {}).get(budget.name) != budget:
            self.remove(budget.key)
            self._by_namespace.setdefault(budget.namespace, {})[budget.name] = budget
            self._update_counts(budget, +1)

    def remove(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        if budget := self._by_namespace.get(namespace, {}).pop(name, None):
            self._update_counts(budget, -1)
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]

    def add_label_set(self, column: int) -> None:
        """Find the budgets of a set of labels that has just been added to `LabelSets`."""
        self.make_room_for(column)
        budgets = self.selecting(self._label_sets.texts[column])
        self.count[column] = len(budgets)
        self._blocks_from[column] = sum(budget.blocks_from for budget in budgets)

    def selecting(self, labels: str) -> list[Budget]:
        """The budgets that select a pod with these labels."""
        budgets = self._by_namespace.get(value_in(labels, NAMESPACE) or "", {})
        return [budget for budget in budgets.values() if selects_pod(budget.selector, labels)]

    def unevictable(self, label_sets: Ints, now: float) -> Ints:
        """The positions in `label_sets` of the pods whose budgets forbid eviction.

        The Eviction API also refuses a pod that has more than one budget.
        """
        forbids_eviction = (self.count > 1) | ((self.count == 1) & (self._blocks_from <= now))
        return np.flatnonzero(forbids_eviction.take(label_sets))

    def _update_counts(self, budget: Budget, sign: int) -> None:
        columns = np.flatnonzero(self._label_sets.selected_by(budget.selector))
        self.count[columns] += sign
        self._blocks_from[columns] += sign * budget.blocks_from

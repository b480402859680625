"""The ledger's table of pods that are bound to a node or held on one."""

from collections.abc import Collection
from itertools import chain
from typing import TypeVar

import numpy as np

from extender.ledger.columns import Columns
from extender.model.pod import Pod
from extender.placement.candidates import Ints

_Key = TypeVar("_Key")


class PodTable(Columns):
    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        self.records = self._array("records", object, None)
        self.node = self._array("node", np.intp)
        self.held = self._array("held", bool)
        self.terminating = self._array("terminating", bool)
        # A hash of the controller's name. It is only compared among one workload's pods.
        self.controller = self._array("controller", np.int64)
        self.assumed = self._array("assumed", float, rows=2)
        self.by_node: dict[int, set[int]] = {}
        self._by_workload: dict[str, set[int]] = {}

    def get(self, uid: str) -> Pod | None:
        pod: Pod | None = self.records[self.column_of.get(uid, 0)]
        return pod

    def put(self, pod: Pod, node: int, held: bool) -> None:
        column = self.column_of.get(pod.uid)
        if column is None:
            column = self.column_of[pod.uid] = self._take_column()
        else:
            self._unindex(column)
        self.records[column] = pod
        self.node[column] = node
        self.held[column] = held
        self.terminating[column] = pod.terminating
        self.assumed[:, column] = pod.assumed
        self.by_node.setdefault(node, set()).add(column)
        if pod.owner:
            self.controller[column] = hash(pod.owner.controller)
            self._by_workload.setdefault(pod.owner.workload, set()).add(column)

    def remove(self, uid: str) -> None:
        column = self.column_of.pop(uid)
        self._unindex(column)
        self._free_column(column)

    def on_nodes(self, nodes: Collection[int]) -> Ints:
        return np.fromiter(chain.from_iterable(self.by_node.get(node, ()) for node in nodes), np.intp)

    def of_workload(self, workload: str) -> Ints:
        return np.fromiter(self._by_workload.get(workload, ()), np.intp)

    def _unindex(self, column: int) -> None:
        _discard(self.by_node, int(self.node[column]), column)
        if owner := self.records[column].owner:
            _discard(self._by_workload, owner.workload, column)


def _discard(index: dict[_Key, set[int]], key: _Key, column: int) -> None:
    index[key].remove(column)
    if not index[key]:
        del index[key]

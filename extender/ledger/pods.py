"""The ledger's table of pods that are bound to a node or held on one."""

from collections.abc import Collection, Sequence
from itertools import chain, repeat
from typing import TypeVar

import numpy as np

from extender.ledger.columns import Columns
from extender.ledger.demands import DemandTable
from extender.model.pod import Pod
from extender.placement.candidates import Ints

_Key = TypeVar("_Key")


class PodTable(Columns):
    def __init__(self, demands: DemandTable) -> None:
        super().__init__()
        self._demands = demands
        self.column_of: dict[str, int] = {}
        self.records = self._array("records", object, None)
        self.node = self._array("node", np.intp)
        self.held = self._array("held", bool)
        self.terminating = self._array("terminating", bool)
        # A hash of the controller's name. It is only compared among one workload's pods.
        self.controller = self._array("controller", np.int64)
        self.assumed = self._array("assumed", float, rows=2)
        self.workload = self._array("workload", np.intp)
        self.batch = self._array("batch", bool)
        self.ready = self._array("ready", bool)
        self.created_at = self._array("created_at", float)
        self.started_at = self._array("started_at", float, np.inf)
        # Written by `Sampler`. `seen` is how many seconds of use are in `smoothed`.
        self.sampled_at = self._array("sampled_at", float, -np.inf)
        self.latest = self._array("latest", float, rows=2)
        self.smoothed = self._array("smoothed", float, rows=2)
        self.smoothed_at = self._array("smoothed_at", float)
        self.seen = self._array("seen", float)
        self.start_up_cpu = self._array("start_up_cpu", float)
        self._bound_by_key: dict[str, int] = {}
        self.by_node: dict[int, set[int]] = {}
        self._by_workload: dict[str, set[int]] = {}

    def get(self, uid: str) -> Pod | None:
        pod: Pod | None = self.records[self.column_of.get(uid, 0)]
        return pod

    def put(self, pod: Pod, node: int, held: bool) -> None:
        workload = self._demands.join(pod)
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
        self.workload[column] = workload
        self.batch[column] = bool(pod.owner and pod.owner.batch)
        self.controller[column] = hash(pod.owner.controller) if pod.owner else 0
        self.ready[column] = pod.ready is not False
        self.created_at[column] = pod.created_at
        self.started_at[column] = np.inf if held else pod.started_at
        self.by_node.setdefault(node, set()).add(column)
        if not held:
            self._bound_by_key[pod.key] = column
        if pod.owner:
            self._by_workload.setdefault(pod.owner.workload, set()).add(column)

    def remove(self, uid: str) -> None:
        column = self.column_of.pop(uid)
        self._unindex(column)
        self._free_column(column)

    def all_columns(self) -> Ints:
        return np.flatnonzero(self.node)

    def bound_columns(self, keys: Sequence[str]) -> Ints:
        """By namespace/name."""
        return np.fromiter(map(self._bound_by_key.get, keys, repeat(0)), np.intp, len(keys))

    def on_nodes(self, nodes: Collection[int]) -> Ints:
        return np.fromiter(chain.from_iterable(self.by_node.get(node, ()) for node in nodes), np.intp)

    def of_workload(self, workload: str) -> Ints:
        return np.fromiter(self._by_workload.get(workload, ()), np.intp)

    def _unindex(self, column: int) -> None:
        _discard(self.by_node, int(self.node[column]), column)
        pod = self.records[column]
        self._demands.leave(pod)
        if self._bound_by_key.get(pod.key) == column:
            del self._bound_by_key[pod.key]
        if pod.owner:
            _discard(self._by_workload, pod.owner.workload, column)


def _discard(index: dict[_Key, set[int]], key: _Key, column: int) -> None:
    index[key].remove(column)
    if not index[key]:
        del index[key]

"""The cache's table of pods that are bound to a node or held on one."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Ints, NumberedTable
from extender.model.constraints.selectors import Selector
from extender.model.disruption.autoscalers import CAUSES, NEVER, Autoscaler
from extender.model.owner import Owner
from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import Pod
from extender.scheduler.cache.indexes.budgets import BudgetIndex
from extender.scheduler.cache.indexes.column_groups import ColumnGroups
from extender.scheduler.cache.indexes.label_sets import LabelSets
from extender.scheduler.usage.resources import MEASURED, in_rows

# A workload has one pod for a moment while it starts, rolls or awaits a replacement. That must not change
# which nodes are spare, or the replacement would be sent to the node that is being emptied.
SINGLE_REPLICA_AFTER_SECONDS = 600


class PodTable(NumberedTable):
    """The bound and held pods, with a column for each. Every array is indexed by column."""

    def __init__(self) -> None:
        super().__init__()
        self.column_of: dict[str, int] = {}
        """By pod UID."""
        self.records = self._array("records", object, None)
        """The `Pod`, or None for an unused column."""
        self.node = self._array("node", np.intp)
        """The column of the pod's node in `NodeTable`."""
        self.is_held = self._array("is_held", bool)
        self.is_terminating = self._array("is_terminating", bool)
        self.is_per_node = self._array("is_per_node", bool)
        """A DaemonSet, static or floor pod, which would not move to another node."""
        self.is_floor = self._array("is_floor", bool)
        self.needs_digest = self._array("needs_digest", np.intp)
        """The digest of the pod's `NodeNeeds`, or 0 if it has none."""
        self.workload_digest = self._array("workload_digest", np.intp)
        """A hash of `Owner.parent`. It is 0 for a batch pod, a static pod, or one with no controller."""
        self.requests = self._array("requests", float, rows=(len(MEASURED),))
        """Millicores and bytes, without kube-scheduler's defaults. Shape (measured resources, columns)."""
        self.created_at = self._array("created_at", float)
        self.unready_since = self._array("unready_since", float, np.inf)
        """A time in seconds. Infinite if the pod is Ready, held or terminating."""
        self.label_set = self._array("label_set", np.intp)
        """The column of the pod's labels in `label_sets`."""
        self.label_sets = LabelSets()
        self.budgets = BudgetIndex(self.label_sets)
        self.blocks_until = self._array("blocks_until", np.uint32, rows=(len(Autoscaler), 2))
        """Until when the pod blocks its node's removal. Shape (autoscaler, has a budget or not, column)."""
        self.block_cause = self._array("block_cause", np.uint8, rows=(len(Autoscaler), 2))
        """Why it blocks, as an index into `CAUSES`. Shaped like `blocks_until`."""
        self.is_immovable = self._array("is_immovable", bool)
        """The pod would have to move for its node to be removed, and `rebalance` does not move it."""
        self.needs_another_replica = self._array("needs_another_replica", bool)
        """The pod would have to move, and `rebalance` moves it unless it is a single replica."""
        self._single_replica_from = self._array("_single_replica_from", np.uint32, NEVER)
        """The time in seconds from which the pod counts as a single replica, or `NEVER`."""
        # Pods of one controller can seem to have different parents, since their labels can be edited.
        self.by_controller = ColumnGroups[tuple[str, str]]()
        """The pods' columns, by `Owner.parent` and `Owner.controller`."""
        self.controllers_of: dict[str, list[str]] = {}
        """By `Owner.parent`: the controllers that have pods in the table, in order of arrival."""
        self.pinned_by_node = ColumnGroups[str]()
        """The columns of the pods that ask for pinned cores, by node name."""
        self._bound_by_key: dict[str, int] = {}
        """The columns of the bound pods, by namespace/name."""

    def get(self, uid: str) -> Pod | None:
        pod: Pod | None = self.records[self.column_of.get(uid, 0)]
        return pod

    def put(self, pod: Pod, node: int, held: bool, now: float) -> int:
        """Add or update a pod, and return its column. `node` is its node's column in `NodeTable`."""
        label_set = self.label_sets.join(pod.labels)
        if self.label_sets.pod_count[label_set] == 1:
            self.budgets.add_label_set(label_set)
        # Replicas share one copy of their labels, to save memory.
        pod = replace(pod, labels=self.label_sets.texts[label_set])
        column = self.column_of.get(pod.uid)
        before: Pod | None = self.records[column or 0]
        if column is None:
            column = self.column_of[pod.uid] = self._take_column()
            # A hand-written snapshot may have no timestamps.
            fallback_time = pod.started_at if 0 < pod.started_at < now else now
            self.created_at[column] = pod.created_at or fallback_time
        else:
            self._remove_from_indexes(column)
            self.created_at[column] = pod.created_at or self.created_at[column]
        self.label_set[column] = label_set
        self.records[column] = pod
        self.node[column] = node
        self.is_held[column] = held
        self.is_terminating[column] = pod.terminating
        self.is_per_node[column] = pod.is_per_node
        self.needs_digest[column] = pod.needs.digest if pod.needs else 0
        if not before or before.requests != pod.requests:
            self.requests[:, column] = in_rows(pod.requests)
        self.is_floor[column] = pod.is_floor
        self.unready_since[column] = np.inf if held else pod.unready_since
        self._put_scale_down_rules(column, pod)
        if not held:
            self._bound_by_key[pod.key] = column
        if owner := pod.owner:
            key = owner.parent, owner.controller
            if key not in self.by_controller:
                self.controllers_of.setdefault(owner.parent, []).append(owner.controller)
            self.by_controller.add(key, column)
        if PIN_CPU in pod.requests:
            self.pinned_by_node.add(pod.node, column)
        if not before or before.owner != pod.owner:
            self.workload_digest[column] = _workload_digest(pod.owner)
            self._single_replica_from[column] = NEVER
            self._update_single_replica_times(pod.owner, changed_at=min(pod.created_at, now))
            self._update_single_replica_times(before.owner if before else None, changed_at=now)
        return column

    def remove(self, uid: str, now: float) -> None:
        column = self.column_of.pop(uid)
        owner = self.records[column].owner
        self._remove_from_indexes(column)
        self._free_column(column)
        self._update_single_replica_times(owner, changed_at=now)

    def is_single_replica(self, now: float) -> Flags:
        """By column: whether no ReplicaSet of the pod's workload has had a second pod for a while."""
        is_single: Flags = self._single_replica_from <= int(now)
        return is_single

    def bound_columns(self, keys: Sequence[str]) -> Ints:
        """The column of each pod, by namespace/name, or 0 if the pod is not bound."""
        return np.fromiter(map(self._bound_by_key.get, keys, repeat(0)), np.intp, len(keys))

    def selected_by(self, selector: Selector) -> Ints:
        """The columns of the pods that the selector matches."""
        return np.flatnonzero(self.label_sets.selected_by(selector).take(self.label_set))

    def _put_scale_down_rules(self, column: int, pod: Pod) -> None:
        blocks, immovable, needs_another_replica = pod.scale_down
        for block in blocks:
            for has_budget in block.has_budget:
                cell = int(block.autoscaler), int(has_budget), column
                self.blocks_until[cell] = block.until
                self.block_cause[cell] = CAUSES.index(block.cause)
        has_to_move = pod.is_reschedulable
        self.is_immovable[column] = has_to_move and immovable is not None
        self.needs_another_replica[column] = has_to_move and needs_another_replica

    def _update_single_replica_times(self, owner: Owner | None, changed_at: float) -> None:
        """Call it after a pod was added or removed. A single replica may have one pod in each revision."""
        if not (owner and owner.replicated):
            return
        keys = [(owner.parent, controller) for controller in self.controllers_of.get(owner.parent, ())]
        most_pods = max(map(self.by_controller.size, keys), default=0)
        # A ReplicaSet with more than two pods once had exactly two, and the times were set to NEVER then.
        if most_pods > 2:
            return
        single_from = int(max(changed_at, 0)) + SINGLE_REPLICA_AFTER_SECONDS
        for key in keys:
            for column in self.by_controller.columns(key).tolist():
                earliest = min(int(self._single_replica_from[column]), single_from)
                self._single_replica_from[column] = earliest if most_pods == 1 else NEVER

    def _remove_from_indexes(self, column: int) -> None:
        pod = self.records[column]
        self.label_sets.leave(self.label_set[column])
        if pod.scale_down.blocks:
            self.blocks_until[..., column] = self.block_cause[..., column] = 0
        if self._bound_by_key.get(pod.key) == column:
            del self._bound_by_key[pod.key]
        if owner := pod.owner:
            key = owner.parent, owner.controller
            self.by_controller.remove(key, column)
            if key not in self.by_controller:
                self.controllers_of[owner.parent].remove(owner.controller)
                if not self.controllers_of[owner.parent]:
                    del self.controllers_of[owner.parent]
        if PIN_CPU in pod.requests:
            self.pinned_by_node.remove(pod.node, column)


def _workload_digest(owner: Owner | None) -> int:
    # A static pod's owner is its Node, which it shares with unrelated static pods.
    return hash(owner.parent) if owner and not owner.is_one_run and owner.kind != "Node" else 0

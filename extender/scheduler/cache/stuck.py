"""Nodes that stay Ready while their pods do not. Such a node looks idle, and would get every new pod."""

from collections import Counter, defaultdict
from functools import cache
from math import inf

import numpy as np

from extender.model.owner import REVISION_LABEL
from extender.model.pod import Pod
from extender.model.pod_labels import value_in
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.cache.pods import PodTable
from extender.scheduler.cache.pools import Pools

# A pod is stuck once it has been unready for this long.
STUCK_SECONDS = 300
MIN_STUCK_WORKLOADS = 3
# How often a stuck node may get one new pod, to show whether it has recovered.
RETRY_SECONDS = 600
# A tenant can make its own pods fail wherever it likes, so at most one node in this many counts as stuck.
_NODES_PER_STUCK_NODE = 3
_NO_POD = -inf, ""


class StuckNodes:
    """Finds the nodes on which several workloads stay unready, although they are Ready on other nodes."""

    def __init__(self, nodes: NodeTable, pods: PodTable) -> None:
        self._nodes = nodes
        self._pods = pods
        self._newest_ready: dict[str, tuple[float, str]] = {}
        """By node name: the creation time and the UID of the newest pod that became Ready there."""
        self.tried_at: dict[str, float] = {}
        """By name of each stuck node: when it was found to be stuck, or when a pod was last sent there."""

    def observe(self, pod: Pod, before: Pod | None, now: float) -> None:
        """Call it for each pod that is held or bound. `before` is its previous version, if there is one."""
        # A DaemonSet's pod may use the host network, and so be Ready on a node where other pods cannot be.
        if pod.is_tied_to_its_node:
            return
        if pod.node in self.tried_at and not (before and before.node == pod.node):
            self.tried_at[pod.node] = now
        created_at, uid = self._newest_ready.get(pod.node, _NO_POD)
        if pod.ready and pod.created_at > created_at:
            self._newest_ready[pod.node] = pod.created_at, pod.uid
        elif pod.uid == uid and pod.unready_since < inf:
            # A pod that was Ready only for a while does not show that its node works.
            del self._newest_ready[pod.node]

    def forget(self, node: str) -> None:
        self._newest_ready.pop(node, None)
        self.tried_at.pop(node, None)

    def suspects(self, now: float, min_workloads: int = MIN_STUCK_WORKLOADS) -> dict[str, int]:
        """By node name: the number of workloads that are stuck there, if it is at least `min_workloads`."""
        pods = self._pods
        (overdue,) = (pods.unready_since <= now - STUCK_SECONDS).nonzero()
        if len(overdue) < min_workloads:
            return {}
        node_columns = pods.node[overdue]
        overdue_on_same_node = np.bincount(node_columns)[node_columns]
        overdue = overdue[(overdue_on_same_node >= min_workloads) & self._nodes.is_known[node_columns]]
        nodes_with_ready_pods = cache(self._nodes_with_ready_pods)
        workloads = defaultdict(set)
        for pod in pods.records[overdue].tolist():
            newest_ready_created_at, _ = self._newest_ready.get(pod.node, _NO_POD)
            later_pod_is_ready = newest_ready_created_at > max(pod.unready_since, pod.created_at)
            if not pod.owner or pod.is_tied_to_its_node or later_pod_is_ready:
                continue
            # If the revision is Ready on no other node, the fault is its own.
            if nodes_with_ready_pods(pod.owner.parent, pod.owner.controller, _revision(pod)) - {pod.node}:
                workloads[pod.node].add(pod.owner.parent)
        return {node: len(stuck) for node, stuck in workloads.items() if len(stuck) >= min_workloads}

    def choose_among(self, suspects: dict[str, int], pools: Pools, now: float) -> None:
        """Set the stuck nodes to the worst suspects of each pool. In a tie, one that is stuck stays so."""
        pool_sizes = np.bincount(pools.pool_by_column)
        stuck_by_pool = Counter[int]()
        before = self.tried_at
        self.tried_at = {}
        for node in sorted(suspects, key=lambda node: (-suspects[node], node not in before, node)):
            pool = pools.pool_by_column[self._nodes.column_of[node]]
            if stuck_by_pool[pool] < max(1, pool_sizes[pool] // _NODES_PER_STUCK_NODE):
                stuck_by_pool[pool] += 1
                self.tried_at[node] = before.get(node, now)

    def _nodes_with_ready_pods(self, parent: str, controller: str, revision: str | None) -> set[str]:
        """Up to two nodes on which the revision is Ready. One of two differs from any given node."""
        nodes = set()
        for pod in self._pods.records[self._pods.by_controller.columns((parent, controller))].tolist():
            if pod.serving and _revision(pod) == revision:
                nodes.add(pod.node)
                if len(nodes) == 2:
                    break
        return nodes


def _revision(pod: Pod) -> str | None:
    return value_in(pod.labels, REVISION_LABEL)

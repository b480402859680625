"""Nodes that stay Ready while their pods do not. Such a node looks idle, and so would draw every new pod."""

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

STUCK_SECONDS = 300
WORKLOADS = 3
TRY_EVERY_SECONDS = 600
# A tenant can make its own pods fail wherever it likes, so only one node in this many is ever blamed.
NODES_FOR_ONE_BLAMED = 3
_NO_POD = -inf, ""


class StuckNodes:
    def __init__(self, nodes: NodeTable, pods: PodTable) -> None:
        self._nodes, self._pods = nodes, pods
        self._newest_ready: dict[str, tuple[float, str]] = {}
        """For each node, this is the time of creation and the UID of the newest pod to be Ready there."""
        self.tried_at: dict[str, float] = {}
        """For each node that is stuck, this is when we found that, or when a pod last went there."""

    def observe(self, pod: Pod, before: Pod | None, now: float) -> None:
        """Call this for each pod that is held or bound. A DaemonSet's may use the host's own network."""
        if pod.is_tied_to_its_node:
            return
        if pod.node in self.tried_at and not (before and before.node == pod.node):
            self.tried_at[pod.node] = now
        created_at, uid = self._newest_ready.get(pod.node, _NO_POD)
        if pod.ready and pod.created_at > created_at:
            self._newest_ready[pod.node] = pod.created_at, pod.uid
        elif pod.uid == uid and pod.unready_since < inf:
            # A pod that was Ready only for a while does not speak for its node.
            del self._newest_ready[pod.node]

    def forget(self, node: str) -> None:
        self._newest_ready.pop(node, None)
        self.tried_at.pop(node, None)

    def suspects(self, now: float, least: int = WORKLOADS) -> dict[str, int]:
        """Give each node on which enough workloads are stuck, and how many."""
        pods = self._pods
        (overdue,) = (pods.unready_since <= now - STUCK_SECONDS).nonzero()
        if len(overdue) < least:
            return {}
        homes = pods.node[overdue]
        overdue = overdue[(np.bincount(homes)[homes] >= least) & self._nodes.is_known[homes]]
        ready_homes = cache(self._two_ready_homes)
        workloads = defaultdict(set)
        for pod in pods.records[overdue].tolist():
            is_outlived = self._newest_ready.get(pod.node, _NO_POD)[0] > max(
                pod.unready_since, pod.created_at
            )
            if not pod.owner or pod.is_tied_to_its_node or is_outlived:
                continue
            # A release that is Ready nowhere is at fault itself.
            if ready_homes(pod.owner.parent, pod.owner.controller, _revision(pod)) - {pod.node}:
                workloads[pod.node].add(pod.owner.parent)
        return {node: len(stuck) for node, stuck in workloads.items() if len(stuck) >= least}

    def blame(self, suspects: dict[str, int], pools: Pools, now: float) -> None:
        """Take the worst of each pool to be stuck. Among equals, one that was stuck before stays so."""
        sizes, blamed, before = np.bincount(pools.of_node), Counter[int](), self.tried_at
        self.tried_at = {}
        for node in sorted(suspects, key=lambda node: (-suspects[node], node not in before, node)):
            pool = pools.of_node[self._nodes.column_of[node]]
            if blamed[pool] < max(1, sizes[pool] // NODES_FOR_ONE_BLAMED):
                blamed[pool] += 1
                self.tried_at[node] = before.get(node, now)

    def _two_ready_homes(self, parent: str, controller: str, revision: str | None) -> set[str]:
        homes = set()
        for pod in self._pods.records[self._pods.by_controller.columns((parent, controller))].tolist():
            if pod.serving and _revision(pod) == revision:
                homes.add(pod.node)
                if len(homes) == 2:
                    break
        return homes


def _revision(pod: Pod) -> str | None:
    return value_in(pod.labels, REVISION_LABEL)

"""A replay that can be continued in several ways, with new requests and on new nodes."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from benchmarks.traces.recording import AutoscaledRecordingReplay
from benchmarks.traces.scenario import Fleet
from benchmarks.traces.simulation import SchedulerModel
from extender.arrays import Floats

Requests = dict[int, tuple[float, float]]
"""One pod's millicores and bytes, keyed by workload number."""


class RightsizingReplay(AutoscaledRecordingReplay):
    """A recording replay under Cluster Autoscaler, to which advice is applied."""

    @property
    def fleet(self) -> Fleet:
        return self._fleet

    def branch(self) -> Self:
        """A copy that continues on its own. It shares what never changes: the script and the past."""
        unchanging = [self._script, self._fleet, self._use, *self._script.workloads]
        shared: dict[int, object] = {id(value): value for value in unchanging}
        shared[id(self._pods)] = list(self._pods)
        shared[id(self.node_use_by_step)] = list(self.node_use_by_step)
        # The recording identifies a pod by its object, and a bound pod is never modified.
        shared |= {id(pod): pod for pod in self._bound}
        return copy.deepcopy(self, shared)

    def requests(self) -> Requests:
        """What the running workloads request now."""
        return {
            deployment.workload.number: tuple(deployment.workload.requests.tolist())
            for deployment in self._deployments
        }

    def pods_changed_by(self, requests: Mapping[int, Floats]) -> int:
        return sum(pod.workload.number in requests for pod in self._bound)

    def move_to(self, fleet: Fleet, successor: SchedulerModel, requests: Mapping[int, Floats]) -> None:
        """Replace every node at once by nodes of `fleet`, and recreate every pod with any new requests.

        The new pool starts as the first one did, with as many nodes as the pods fill to 80%.
        """
        outside_pods = self._script.outside_pods * fleet.allocatable / self._fleet.allocatable
        self._script = replace(self._script, fleet=fleet, outside_pods=outside_pods)
        self._fleet = fleet
        replicas = [len(deployment.pods) for deployment in self._deployments]
        for deployment in self._deployments:
            self._scale(deployment, 0)
            if deployment.workload.number in requests:
                deployment.workload = replace(
                    deployment.workload, requests=requests[deployment.workload.number]
                )
                deployment.revision += 1
        requested = np.array(replicas) @ [deployment.workload.requests for deployment in self._deployments]
        self._exists, self._marked_at, self._bound = self._nodes_for(requested), {}, []
        self.hand_over(successor)
        for deployment, count in zip(self._deployments, replicas, strict=True):
            self._scale(deployment, count)
        self._index_bound_pods()

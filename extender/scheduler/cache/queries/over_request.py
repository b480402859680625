"""The workloads whose pods use more than they request."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from extender.arrays import Floats, Ints, sum_by
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.settings import is_fresh

# A pod that requests 5m and uses 20m has a high ratio and harms no node. Such pods would fill the list.
_MIN_EXCESS_PER_POD = np.array(in_rows({CPU: 100, MEMORY: 128 * 2**20}))[:, None]
_PODS_PER_BATCH = 10_000


@dataclass(frozen=True)
class WorkloadOverRequest:
    """A workload that uses more of a resource than it requests."""

    digest: int
    """Its value in `PodTable.workload_digest`."""
    pod_column: int
    """The column of one of its pods."""
    ratios: dict[str, float]
    """Use divided by requests, for each resource that it is over on."""

    def name(self, state: ClusterState) -> str | None:
        """Its namespace/Kind/name, or None if the pod has been deleted since it was read."""
        if state.pods.workload_digest[self.pod_column] != self.digest:
            return None
        name: str = state.pods.records[self.pod_column].top_owner
        return name


@dataclass(frozen=True)
class MeasuredPods:
    """The long-running pods that have warmed up and have a fresh sample.

    Amounts are millicores and bytes, with shape (measured resources, pods).
    """

    columns: Ints
    workload_digests: Ints
    use: Floats
    """Smoothed."""
    requests: Floats

    @classmethod
    def read(cls, state: ClusterState, lock: AbstractContextManager[object], now: float) -> "MeasuredPods":
        """Copy them from the cache. The lock is taken for a batch at a time, so that decisions go on."""
        pods, usage = state.pods, state.usage.pods
        batches = []
        for start in range(0, usage.capacity, _PODS_PER_BATCH):
            columns = np.arange(start, min(start + _PODS_PER_BATCH, usage.capacity))
            with lock:
                is_counted = is_fresh(usage.sampled_at[columns], now) & (usage.seconds_averaged[columns] > 0)
                is_counted &= ~usage.is_warming(columns, now) & ~pods.is_terminating[columns]
                digests = pods.workload_digest[columns]
                use, requests = usage.smoothed_use.take(columns, 1), pods.requests.take(columns, 1)
            is_counted &= digests != 0
            batches.append([array[..., is_counted] for array in (columns, digests, use, requests)])
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*batches, strict=True)))

    def furthest_over_requests(self, limit: int) -> list[WorkloadOverRequest]:
        """Up to `limit` workloads, by the higher of their ratios, highest first.

        A pod counts only towards the resources that it requests.
        """
        digests, workload_of_pod = np.unique(self.workload_digests, return_inverse=True)
        has_request = self.requests > 0
        use, requests, pod_counts = (
            sum_by(workload_of_pod, amounts * has_request, len(digests))
            for amounts in (self.use, self.requests, np.ones_like(self.use))
        )
        is_over = (pod_counts > 0) & (use - requests >= _MIN_EXCESS_PER_POD * pod_counts)
        ratios = np.divide(use, requests, out=np.zeros_like(use), where=is_over)
        (over,) = is_over.any(axis=0).nonzero()
        furthest = over[np.argsort(-ratios[:, over].max(axis=0), kind="stable")[:limit]]
        pod_columns = np.zeros(len(digests), np.intp)
        pod_columns[workload_of_pod] = self.columns
        return [
            WorkloadOverRequest(
                int(digests[workload]),
                int(pod_columns[workload]),
                {
                    name: ratio
                    for name, ratio in zip(MEASURED, ratios[:, workload].tolist(), strict=True)
                    if ratio
                },
            )
            for workload in furthest
        ]

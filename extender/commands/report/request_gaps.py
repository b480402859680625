"""The workloads whose use is furthest from their requests."""

from collections.abc import Sequence

import numpy as np

from extender.arrays import Floats, sum_by
from extender.model.quantity import CPU, MEMORY
from extender.results import Result
from extender.scheduler.usage.resources import ROW

WORKLOADS_LISTED = 10


class RequestedAndUsed(Result):
    """One resource, summed over a workload's measured pods, in millicores or bytes."""

    requested: int
    used: int


class WorkloadReport(Result):
    """A workload's use beside its requests."""

    name: str
    pods: int
    cpu: RequestedAndUsed
    memory: RequestedAndUsed


def furthest_from_requests(
    workloads: Sequence[str], requests: Floats, use: Floats, allocatable: Floats
) -> list[WorkloadReport]:
    """The workloads with the largest gap between use and requests, as a share of `allocatable`.

    `workloads` names each pod's workload. `requests` and `use` have shape (resources, pods).
    """
    if not workloads:
        return []
    names, groups = np.unique(workloads, return_inverse=True)
    requested, used = sum_by(groups, requests, len(names)), sum_by(groups, use, len(names))
    gap = (abs(used - requested) / np.maximum(allocatable, 1)[:, None]).max(axis=0)
    pods = np.bincount(groups)

    def amounts(resource: str, workload: int) -> RequestedAndUsed:
        row = ROW[resource]
        return RequestedAndUsed(round(requested[row, workload]), round(used[row, workload]))

    return [
        WorkloadReport(
            str(names[workload]), int(pods[workload]), amounts(CPU, workload), amounts(MEMORY, workload)
        )
        for workload in np.argsort(-gap, kind="stable")[:WORKLOADS_LISTED]
        if gap[workload] > 0
    ]

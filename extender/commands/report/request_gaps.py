"""The workloads whose use is furthest from their requests."""

from collections.abc import Sequence

import numpy as np

from extender.arrays import Floats, sum_by
from extender.model.quantity import CPU, MEMORY
from extender.results import Result
from extender.scheduler.usage.resources import ROW

WORKLOADS_LISTED = 10


class Gap(Result):
    """For all of a workload's measured pods together, in millicores or bytes."""

    requested: int
    used: int


class WorkloadReport(Result):
    name: str
    pods: int
    cpu: Gap
    memory: Gap


def furthest_from_requests(
    workloads: Sequence[str], requests: Floats, use: Floats, allocatable: Floats
) -> list[WorkloadReport]:
    """Each pod has its workload's name, and a column. The gap counts as a share of `allocatable`."""
    if not workloads:
        return []
    names, groups = np.unique(workloads, return_inverse=True)
    requested, used = sum_by(groups, requests, len(names)), sum_by(groups, use, len(names))
    gap = (abs(used - requested) / np.maximum(allocatable, 1)[:, None]).max(axis=0)
    pods = np.bincount(groups)
    return [
        WorkloadReport(
            str(names[n]),
            int(pods[n]),
            *(Gap(round(requested[ROW[r], n]), round(used[ROW[r], n])) for r in (CPU, MEMORY)),
        )
        for n in np.argsort(-gap, kind="stable")[:WORKLOADS_LISTED]
        if gap[n] > 0
    ]

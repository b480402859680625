"""A workload's HPAs and VPAs, and the HPA target that keeps it scaling at the same load with new requests."""

from collections import defaultdict
from collections.abc import Mapping
from math import ceil

from extender.commands.rightsize.workloads import Workload
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.pod_autoscalers import (
    HorizontalPodAutoscaler,
    ResourceMetric,
    VerticalPodAutoscaler,
)
from extender.model.quantity import CPU


class Autoscalers:
    """The HPAs and VPAs, indexed by the workload that they target."""

    def __init__(self, objects: ObjectStore) -> None:
        self._by_target = defaultdict[str, list[HorizontalPodAutoscaler | VerticalPodAutoscaler]](list)
        for entry in objects:
            if isinstance(entry, HorizontalPodAutoscaler | VerticalPodAutoscaler):
                self._by_target[f"{entry.metadata.namespace or 'default'}/{entry.target}"].append(entry)

    def horizontal(self, workload: Workload) -> list[HorizontalPodAutoscaler]:
        return [found for found in self._of(workload) if isinstance(found, HorizontalPodAutoscaler)]

    def vertical(self, workload: Workload) -> list[VerticalPodAutoscaler]:
        return [found for found in self._of(workload) if isinstance(found, VerticalPodAutoscaler)]

    def _of(self, workload: Workload) -> list[HorizontalPodAutoscaler | VerticalPodAutoscaler]:
        return [
            autoscaler
            for name in sorted(workload.names)
            for autoscaler in self._by_target.get(f"{workload.namespace}/{name}", ())
        ]


def utilization_targets(hpa: HorizontalPodAutoscaler | None) -> list[ResourceMetric]:
    """The HPA's CPU targets that are a percent of the requests."""
    return (
        [metric for metric in hpa.resource_metrics() if metric.resource == CPU and metric.percent]
        if hpa
        else []
    )


def use_that_scales(targets: list[ResourceMetric], container: str, request: int) -> int:
    """The container's use, in millicores, at which the HPA adds a pod. It is at most the current request."""
    percents = [target.percent or 0 for target in targets if target.container in (None, container)]
    return min(request, ceil(request * max(percents, default=0) / 100))


def new_target(target: ResourceMetric, before: Mapping[str, int], after: Mapping[str, int]) -> int:
    """The percent at which the HPA scales at the same use.

    `before` and `after` are the CPU requests, by container.
    """

    def total(requests: Mapping[str, int]) -> int:
        return sum(request for name, request in requests.items() if target.container in (None, name))

    old, new, percent = total(before), total(after), target.percent or 0
    return max(1, round(percent * old / new)) if old and new else percent

"""Keeping an HPA scaling at the same load, though the requests that its target is a share of change."""

from collections import defaultdict
from collections.abc import Mapping
from math import ceil

from extender.commands.rightsize.subjects import Workload
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.pod_autoscalers import (
    HorizontalPodAutoscaler,
    ResourceMetric,
    VerticalPodAutoscaler,
)
from extender.model.quantity import CPU


class Autoscalers:
    """This finds the HPAs and VPAs of a workload."""

    def __init__(self, objects: ObjectStore) -> None:
        self._by_target = defaultdict[str, list[HorizontalPodAutoscaler | VerticalPodAutoscaler]](list)
        for each in objects:
            if isinstance(each, HorizontalPodAutoscaler | VerticalPodAutoscaler):
                self._by_target[f"{each.metadata.namespace or 'default'}/{each.target}"].append(each)

    def horizontal(self, subject: Workload) -> list[HorizontalPodAutoscaler]:
        return [each for each in self._of(subject) if isinstance(each, HorizontalPodAutoscaler)]

    def vertical(self, subject: Workload) -> list[VerticalPodAutoscaler]:
        return [each for each in self._of(subject) if isinstance(each, VerticalPodAutoscaler)]

    def _of(self, subject: Workload) -> list[HorizontalPodAutoscaler | VerticalPodAutoscaler]:
        return [
            e
            for name in sorted(subject.names)
            for e in self._by_target.get(f"{subject.namespace}/{name}", ())
        ]


def utilization_targets(hpa: HorizontalPodAutoscaler | None) -> list[ResourceMetric]:
    return [each for each in hpa.resource_metrics() if each.resource == CPU and each.percent] if hpa else []


def use_that_scales(targets: list[ResourceMetric], container: str, request: int) -> int:
    """Give this container's part of the use at which the HPA adds a pod, up to what it requests now."""
    percents = [each.percent or 0 for each in targets if each.container in (None, container)]
    return min(request, ceil(request * max(percents, default=0) / 100))


def new_target(target: ResourceMetric, before: Mapping[str, int], after: Mapping[str, int]) -> int:
    """`before` and `after` have each container's request for CPU."""
    old, new = (
        sum(n for name, n in each.items() if target.container in (None, name)) for each in (before, after)
    )
    return max(1, round((target.percent or 0) * old / new)) if old and new else target.percent or 0

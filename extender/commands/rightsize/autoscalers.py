"""A workload's HPAs and VPAs, and the HPA target that keeps it scaling at the same load with new requests."""

from collections import defaultdict
from collections.abc import Mapping
from math import ceil

from extender.commands.rightsize.workloads import Requests, Workload
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.pod_autoscalers import (
    HorizontalPodAutoscaler,
    ResourceMetric,
    VerticalPodAutoscaler,
)
from extender.model.errors import NotAllowedError
from extender.model.quantity import CPU

_ROUNDING_ERROR = 1e-6


def check_hpas_were_readable(objects: ObjectStore) -> None:
    if HorizontalPodAutoscaler in objects.forbidden:
        raise NotAllowedError(
            "this account may not list HPAs, and under an HPA a smaller request adds replicas. Grant it "
            "`list` on `horizontalpodautoscalers` in the API group `autoscaling`, in all namespaces"
        )


class Autoscalers:
    """The HPAs and VPAs, indexed by the workload that they target."""

    def __init__(self, objects: ObjectStore) -> None:
        check_hpas_were_readable(objects)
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


def uses_that_scale(
    hpa: HorizontalPodAutoscaler, requests: Requests, used: Mapping[str, float], most: Mapping[str, int]
) -> dict[str, int]:
    """Each container's CPU use, in millicores, when the HPA adds a pod.

    A target for the whole pod is divided by what the containers have `used`, which a change of requests does
    not alter. None gets more than its `most`, and the others make up for that.
    """
    uses = dict.fromkeys(used, 0)
    for target in hpa.resource_metrics():
        if target.resource != CPU:
            continue
        requested = sum(amounts[CPU] for name, amounts in requests.items() if target.covers(name))
        rest = target.millicores or requested * (target.percent or 0) / 100
        weights = {name: max(use, 1) for name, use in used.items() if target.covers(name)}
        # Those that would reach their `most` soonest come first, so that the others can take what is left.
        for name in sorted(weights, key=lambda name: most[name] / weights[name]):
            part = min(most[name], rest * weights[name] / sum(weights.values()))
            uses[name], rest = max(uses[name], ceil(part - _ROUNDING_ERROR)), rest - part
            del weights[name]
    return uses


def new_targets(
    hpa: HorizontalPodAutoscaler | None, now: Requests, changes: Requests
) -> dict[ResourceMetric, int]:
    """The targets that must change for the HPA to scale at the same use, each with its new percent."""
    percents = {}
    for target in utilization_targets(hpa):
        before = {name: amounts[CPU] for name, amounts in now.items() if target.covers(name)}
        old = sum(before.values())
        new = sum(changes.get(name, {}).get(CPU, request) for name, request in before.items())
        if old and new:
            percents[target] = max(1, round((target.percent or 0) * old / new))
    return {target: percent for target, percent in percents.items() if percent != target.percent}

"""Advice as strategic-merge patches, which kubectl and kustomize can apply."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.rightsize import why_no_patch
from extender.commands.rightsize.subjects import as_quantity

Json = dict[str, Any]


def patches(advice: Iterable[Advice]) -> Iterator[Json]:
    """An HPA comes after its workload: smaller requests under the old target only add pods for a moment."""
    for each in advice:
        namespace, kind, name = each.subject.key.split("/", 2)
        sidecars, spec = {one.name for one in each.subject.spec.init_containers or ()}, Json()
        for container, requests in each.requests.items():
            if not why_no_patch(each, container):
                amounts = {resource: as_quantity(resource, amount) for resource, amount in requests.items()}
                field = "initContainers" if container in sidecars else "containers"
                spec.setdefault(field, []).append({"name": container, "resources": {"requests": amounts}})
        if spec:
            yield _patch("apps/v1", kind, namespace, name, {"template": {"spec": spec}})
        if spec and each.hpa and each.targets:
            # This list has no merge key, so a patch replaces all of it.
            metrics = deepcopy(each.hpa.metrics())
            for target, percent in each.targets.items():
                source = metrics[target.position]["containerResource" if target.container else "resource"]
                source["target"]["averageUtilization"] = percent
            yield _patch(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                namespace,
                each.hpa.metadata.name,
                {"metrics": metrics},
            )


def _patch(api_version: str, kind: str, namespace: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }

"""Advice as strategic-merge patches, which kubectl and kustomize can apply."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.rightsize import why_no_patch
from extender.commands.rightsize.workloads import as_quantity

Json = dict[str, Any]


def patches(all_advice: Iterable[Advice]) -> Iterator[Json]:
    """A patch for each workload, followed by one for its HPA if a target changes.

    In that order, the smaller requests under the old target can only add pods for a moment.
    """
    for advice in all_advice:
        namespace, kind, name = advice.workload.key.split("/", 2)
        pod_spec = _pod_spec(advice)
        if not pod_spec:
            continue
        yield _patch("apps/v1", kind, namespace, name, {"template": {"spec": pod_spec}})
        if advice.hpa and advice.targets:
            # This list has no merge key, so a patch replaces all of it.
            metrics = deepcopy(advice.hpa.metrics())
            for target, percent in advice.targets.items():
                source = metrics[target.position]["containerResource" if target.container else "resource"]
                source["target"]["averageUtilization"] = percent
            hpa_name = advice.hpa.metadata.name
            yield _patch(
                "autoscaling/v2", "HorizontalPodAutoscaler", namespace, hpa_name, {"metrics": metrics}
            )


def _pod_spec(advice: Advice) -> Json:
    """The new requests and limits of the containers that a patch can change."""
    sidecars = {container.name for container in advice.workload.spec.init_containers or ()}
    spec: Json = {}
    for container, requests in advice.requests.items():
        if not why_no_patch(advice, container):
            resources = {
                key: {resource: as_quantity(resource, amount) for resource, amount in amounts.items()}
                for key, amounts in (("requests", requests), ("limits", advice.limits.get(container)))
                if amounts
            }
            field = "initContainers" if container in sidecars else "containers"
            spec.setdefault(field, []).append({"name": container, "resources": resources})
    return spec


def _patch(api_version: str, kind: str, namespace: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }

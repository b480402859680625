"""One-line builders of Kubernetes objects."""

from collections.abc import Mapping
from typing import Any

from extender.model.node import HOSTNAME, ZONE

Json = dict[str, Any]


def node(
    name: str,
    cpu: str | int,
    memory: str,
    *,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    more: Mapping[str, str | int] | None = None,
    **spec: Any,
) -> Json:
    size = {"cpu": str(cpu), "memory": memory, "pods": "110", **{k: str(v) for k, v in (more or {}).items()}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})},
        },
        "spec": spec,
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name: str,
    cpu: str | int | None = None,
    memory: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    devices: Mapping[str, int] | None = None,
    **spec: Any,
) -> Json:
    limits = {device: str(count) for device, count in (devices or {}).items()}
    requests = {key: str(value) for key, value in {"cpu": cpu, "memory": memory}.items() if value is not None}
    container = {
        "name": "app",
        "image": "app",
        "resources": {"requests": requests | limits, "limits": limits},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "default",
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        # With no kubelet to confirm that a pod has stopped, only a grace of 0 lets it be deleted.
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def deployment(
    name: str, replicas: int, cpu: str | int | None = None, memory: str | None = None, **pod_settings: Any
) -> Json:
    template = pod(name, cpu, memory, labels={"app": name}, **pod_settings)
    del template["metadata"]["name"]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": template["metadata"], "spec": template["spec"]},
        },
    }

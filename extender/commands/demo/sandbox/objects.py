"""Builders of minimal Kubernetes objects. Namespaced ones are in the namespace `default`."""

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
    """A Ready node. `more` adds allocatable resources, and other keywords go into its spec."""
    size = {"cpu": str(cpu), "memory": memory, "pods": "110"}
    size |= {resource: str(amount) for resource, amount in (more or {}).items()}
    known_labels = {HOSTNAME: name}
    if zone:
        known_labels[ZONE] = zone
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {**known_labels, **(labels or {})},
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
    """A pod with one container. `devices` are extended resources, and other keywords go into its spec."""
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
        # With no kubelet to confirm that a pod has stopped, deletion needs a grace period of 0.
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def deployment(
    name: str, replicas: int, cpu: str | int | None = None, memory: str | None = None, **pod_settings: Any
) -> Json:
    """A Deployment whose pods have the label app=`name`. Other keywords are passed to `pod`."""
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

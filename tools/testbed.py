"""Sandbox helpers and object builders that only the tests and benchmarks need."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from extender.commands.demo.sandbox.cluster import SandboxCluster
from extender.commands.demo.sandbox.control_plane import ControlPlane
from extender.commands.demo.sandbox.objects import Json, deployment
from extender.model.constraints.preferences import STRATEGY_ANNOTATION
from extender.model.disruption.autoscalers import FLOOR_LABEL
from extender.model.node import HOSTNAME, ZONE


def create_in_any_order(cluster: SandboxCluster, bodies: Iterable[Json]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cluster.create, bodies))


def kubeconfig_of(plane: ControlPlane, namespace: str, service_account: str) -> Path:
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
    return plane.write_kubeconfig(service_account, plane.cluster.post(path, {})["status"]["token"])


def preferring(kind: str, app: str, topology_key: str = HOSTNAME, weight: int = 100) -> Json:
    """An `affinity` with one preferred term. `kind` is podAffinity or podAntiAffinity."""
    term = {"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}}
    return {
        kind: {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "podAffinityTerm": term}]
        }
    }


def requiring(kind: str, app: str, topology_key: str = HOSTNAME, **more: object) -> Json:
    """An `affinity` with one required term."""
    term = {"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}, **more}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def floor_deployment(replicas: int, name: str = "floor", **spec: Any) -> Json:
    """A floor's Deployment, like the chart's: pods that request nothing, at most one on each node."""
    built = deployment(
        name,
        replicas,
        affinity=requiring("podAntiAffinity", name),
        annotations={STRATEGY_ANNOTATION: "pack"},
        **spec,
    )
    built["spec"]["template"]["metadata"]["labels"][FLOOR_LABEL] = name
    return built


def spreading(app: str, topology_key: str = ZONE, **more: object) -> list[Json]:
    """A `topologySpreadConstraints` list with one DoNotSchedule constraint."""
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "topologyKey": topology_key}
    return [{**hard, "labelSelector": {"matchLabels": {"app": app}}, **more}]


def bound_claim(name: str, zone: str, namespace: str = "default") -> list[Json]:
    """A PersistentVolumeClaim, and the PersistentVolume in this zone that it is bound to."""
    size, modes = {"storage": "1Gi"}, ["ReadWriteOnce"]
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    volume = {
        "capacity": size,
        "accessModes": modes,
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    metadata = {
        "name": name,
        "namespace": namespace,
        "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
    }
    claim = {"volumeName": f"{namespace}-{name}", "accessModes": modes, "resources": {"requests": size}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim},
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": claim["volumeName"]},
            "spec": volume,
        },
    ]

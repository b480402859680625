"""Nodes, pods and samples of a realistic size, each made from its number alone."""

import time

import msgspec

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import running_since, stamp
from extender.commands.demo.sandbox.objects import Json
from extender.model.node import ZONE
from tools.testbed import preferring

REPLICAS = 10
SIZES = [(8, "32Gi"), (16, "64Gi"), (32, "128Gi"), (64, "256Gi")]
_LONG_AGO = time.time() - 86_400


def node_name(number: int) -> str:
    # Scattered, because kube-scheduler does not send its candidates in the order of their names.
    address = number * 40_503 % 2**16
    return f"ip-10-0-{address // 256}-{address % 256}.eu-west-1.compute.internal"


def node(number: int) -> Json:
    labels = {f"example.com/label-{n}": f"value-{n}" for n in range(20)} | {"pool": f"pool-{number % 5}"}
    return objects.node(node_name(number), *SIZES[number % 4], zone=f"zone-{number % 3}", labels=labels)


def plain_node(number: int) -> Json:
    return objects.node(f"node-{number}", *SIZES[number % 4])


def node_with_images(number: int) -> Json:
    """A node with 50 of the cluster's 2,000 images, all large enough for Plimsoll to cache."""
    built, apps = node(number), [(number * 37 + n * 41) % 2000 for n in range(50)]
    built["status"]["images"] = [
        {"names": [f"example.com/app-{n}@sha256:{n:064}", f"example.com/app-{n}:1"], "sizeBytes": 10**9 + n}
        for n in apps
    ]
    return built


def pod_fields(number: int, nodes: int) -> dict[bytes, bytes]:
    """The values for `pod_template` and `POD_SAMPLE`. A later number never reuses an earlier workload."""
    workload = number // REPLICAS
    fields = {
        "namespace": f"team-{workload % 200}",
        "app": f"service-{workload}",
        "hash": "7c9d8f6b5d",
        "name": f"service-{workload}-7c9d8f6b5d-{number:05x}",
        "uid": f"{number:08x}-1b2c-4d5e-8f90-a1b2c3d4e5f6",
        "node": node_name(number * 7 % nodes),
        "cpu": f"{50 + workload % 40 * 10}m",
        "memory": f"{128 + workload % 31 * 32}Mi",
        "version": str(number),
    }
    return {key.encode(): value.encode() for key, value in fields.items()}


def pod_template(pending: bool = False, **spec: object) -> bytes:
    """An application and a sidecar, about 8 KB when running, with a %(field)b for each of `pod_fields`."""
    containers = [_container("app", "%(cpu)b", "%(memory)b"), _container("proxy", "20m", "64Mi")]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "%(app)b-%(hash)b", "controller": True}
    managed: Json = {f'k:{{"name":"SETTING_{n}"}}': {".": {}, "f:name": {}, "f:value": {}} for n in range(40)}
    metadata = {
        "name": "%(name)b",
        "namespace": "%(namespace)b",
        "uid": "%(uid)b",
        "resourceVersion": "%(version)b",
        "creationTimestamp": stamp(_LONG_AGO),
        "labels": {"app": "%(app)b", "pod-template-hash": "%(hash)b", "app.kubernetes.io/part-of": "shop"},
        "annotations": {"checksum/config": "5f" * 32, "prometheus.io/scrape": "true"},
        "ownerReferences": [owner],
        "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": {"f:env": managed}}],
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    volumes = [{"name": f"volume-{n}", "configMap": {"name": f"config-{n}"}} for n in range(3)]
    spec = {"containers": containers, "tolerations": tolerations, "volumes": volumes, **spec}
    if pending:
        return msgspec.json.encode({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
    return msgspec.json.encode(
        {"metadata": metadata, "spec": spec | {"nodeName": "%(node)b"}, "status": _status(containers)}
    )


def preferences() -> Json:
    """An `affinity`: a pool of nodes, and a zone away from the pod's own kind."""
    pool = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["pool-1", "pool-2"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "preference": pool}]}
    return {"nodeAffinity": preferred} | preferring("podAntiAffinity", "%(app)b", ZONE)


POD_SAMPLE = (
    b'{"metadata":{"name":"%(name)b","namespace":"%(namespace)b","creationTimestamp":"%(now)b","labels":'
    b'{"app":"%(app)b","pod-template-hash":"%(hash)b","app.kubernetes.io/part-of":"shop"}},'
    b'"timestamp":"%(now)b","window":"15.02s","containers":['
    b'{"name":"app","usage":{"cpu":"%(nanocores)dn","memory":"%(kibibytes)dKi"}},'
    b'{"name":"proxy","usage":{"cpu":"%(proxy)dn","memory":"%(proxy)dKi"}}]}'
)
NODE_SAMPLE = b'{"metadata":{"name":"%b"},"timestamp":"%b","usage":{"cpu":"%dn","memory":"%dKi"}}'


def _container(name: str, cpu: str, memory: str) -> Json:
    return {
        "name": name,
        "image": "example.com/app-7:1" if name == "app" else f"example.com/shop/{name}:1.42.0",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(14)],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
        "volumeMounts": _mounts(),
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}, "periodSeconds": 10},
    }


def _mounts() -> list[Json]:
    return [{"name": f"volume-{n}", "mountPath": f"/etc/shop/{n}", "readOnly": True} for n in range(3)]


def _status(containers: list[Json]) -> Json:
    status = running_since(_LONG_AGO)
    (ready,), (running,) = status["conditions"], status["containerStatuses"]
    kinds = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    return status | {
        "startTime": stamp(_LONG_AGO),
        "conditions": [ready | {"type": kind} for kind in kinds],
        "containerStatuses": [
            running
            | {key: container[key] for key in ("name", "image", "resources", "volumeMounts")}
            | {"allocatedResources": container["resources"]["requests"]}
            | {"imageID": f"example.com/shop@sha256:{'9a' * 32}", "containerID": f"containerd://{'c4' * 32}"}
            for container in containers
        ],
    }

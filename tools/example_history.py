"""Write examples/week.json: a made-up cluster of two pools, with a made-up week of use."""

import json
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.files.snapshot_header import SnapshotHeader, StoredHistory
from extender.model import api
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.sandbox import objects
from extender.sandbox.kubelet import pod_metrics
from extender.sandbox.objects import Json
from extender.usage.recording import Line, Recorder

PATH = Path(__file__).parent.parent / "examples/week.json"
END, STEP_SECONDS, STEPS = 1_790_035_200, 1800, 336
GIB = 2**30
CORES_BY_POOL = {"apps": [8, 8, 8, 8, 16, 16, 16, 16, 32, 32], "data": [16] * 5}
# Each has its pool, its replicas, the cores and GiB that it requests, and the shares of them used by day.
WORKLOADS = {
    "storefront": ("apps", 12, 1, 3, 2.0, 0.7),
    "search": ("apps", 10, 1, 4, 2.1, 0.8),
    "checkout": ("apps", 10, 0.75, 2, 1.6, 0.6),
    "images": ("apps", 10, 1, 2, 1.3, 0.7),
    "accounts": ("apps", 4, 2, 6, 0.6, 0.5),
    "basket": ("apps", 10, 0.5, 2, 1.1, 0.6),
    "recommend": ("apps", 4, 3, 12, 0.7, 0.8),
    "reviews": ("apps", 10, 0.5, 1, 1.0, 0.7),
    "mail": ("apps", 3, 2, 4, 0.2, 0.4),
    "gateway": ("apps", 10, 0.5, 1, 1.4, 0.6),
    "admin": ("apps", 2, 4, 8, 0.1, 0.3),
    "warehouse": ("data", 5, 5, 16, 0.25, 0.4),
    "ledger": ("data", 5, 3, 10, 0.3, 0.5),
    "events": ("data", 10, 1, 2, 0.6, 0.6),
}


def make_nodes() -> list[Json]:
    return [
        objects.node(
            f"{pool}-{number}",
            cores,
            f"{4 * cores}Gi",
            zone="ab"[number % 2],
            labels={"plimsoll/pool": pool, "kubernetes.io/os": "linux"},
        )
        for pool, sizes in CORES_BY_POOL.items()
        for number, cores in enumerate(sizes)
    ]


def make_pods() -> list[Json]:
    """Replicas go round the nodes whatever their size, as kube-scheduler's default spreading has it."""
    pods = []
    free = {
        f"{pool}-{number}": float(cores)
        for pool, sizes in CORES_BY_POOL.items()
        for number, cores in enumerate(sizes)
    }
    for app, (pool, replicas, cores, gib, *_) in WORKLOADS.items():
        homes: list[str] = []
        for number in range(replicas):
            fitting = (name for name in free if name.startswith(pool) and free[name] >= cores)
            homes.append(min(fitting, key=lambda name: (homes.count(name), -free[name])))
            free[homes[-1]] -= cores
            settings: Json = {
                "nodeName": homes[-1],
                "nodeSelector": {"plimsoll/pool": pool},
            }
            pod = objects.pod(
                f"{app}-7d9f-{number}",
                f"{1000 * cores:.0f}m",
                f"{gib}Gi",
                labels={"pod-template-hash": "7d9f"},
                **settings,
            )
            owner = {"kind": "ReplicaSet", "name": f"{app}-7d9f", "controller": True}
            pod["metadata"] |= {"namespace": "shop", "ownerReferences": [owner]}
            pods.append(
                pod | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
            )
    return pods


def generate() -> str:
    random, nodes, pods = np.random.default_rng(1), make_nodes(), make_pods()
    records = list(map(read_pod, msgspec.convert(pods, list[api.Pod])))
    recorder = Recorder(list(map(read_node, msgspec.convert(nodes, list[api.Node]))), records, STEPS)
    steps, use = np.arange(STEPS), {}
    for app, (_, _, cores, gib, cpu_share, memory_share) in WORKLOADS.items():
        daylight = np.sin(np.pi * (steps * STEP_SECONDS / 86400 - 0.1 + random.uniform(-0.06, 0.06))) ** 2
        weather = 1 + np.convolve(random.normal(0, 0.3, STEPS), np.ones(8) / 8, "same")
        use[app] = (
            1000 * cores * cpu_share * (0.4 + 0.6 * daylight) * weather,
            GIB * gib * memory_share * (0.9 + 0.1 * daylight),
        )
    of_pods = [np.array(use[pod.key[5:].partition("-")[0]]) * random.uniform(0.92, 1.08) for pod in records]
    for row in range(2):
        lines = (
            Line(pod.key, pod.node, steps, each[row]) for pod, each in zip(records, of_pods, strict=True)
        )
        of_nodes = defaultdict[str, Floats](lambda: np.zeros(STEPS))
        for pod, each in zip(records, of_pods, strict=True):
            of_nodes[pod.node] += each[row]
        recorder.add(
            row, range(STEPS), lines, (Line(None, name, steps, use) for name, use in of_nodes.items())
        )
    history = StoredHistory.of(recorder.history(STEPS * STEP_SECONDS, END, STEP_SECONDS))
    samples = [
        pod_metrics(pod.key[5:], {"cpu": f"{each[0, -1]:.0f}m", "memory": f"{each[1, -1]:.0f}"}, END)
        for pod, each in zip(records, of_pods, strict=True)
    ]
    for sample in samples:
        sample["metadata"]["namespace"] = "shop"
    header = json.dumps(msgspec.to_builtins(SnapshotHeader(cluster="made-up-shop", history=history)))
    items = ",\n".join(map(json.dumps, [*nodes, *pods, *samples]))
    return f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n], "plimsoll": {header}}}\n'


if __name__ == "__main__":
    PATH.write_text(generate())

"""Write the examples that have a history: synthetic clusters, each with a week of synthetic usage."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics
from extender.commands.demo.sandbox.objects import Json
from extender.model import api
from extender.model.admission.kinds import FOR_ADVICE
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest
from extender.snapshot.from_files import read_snapshot
from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.container_history import PEAK_MEMORY
from extender.snapshot.history.container_recording import ContainerRecorder, periods_of
from extender.snapshot.history.container_series import ContainerSeries
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries

EXAMPLES = Path(__file__).parent.parent / "examples"
END, STEP_SECONDS, STEPS = 1_790_035_200, 1800, 336
# Plimsoll takes over at this step, which begins on 18 September.
PILOT_STEP = 144
GIB = 2**30


class App(NamedTuple):
    """A Deployment of an example cluster. `cores` and `gib` are one replica's requests."""

    pool: str
    replicas: int
    cores: float
    gib: float
    cpu_share: float
    """Daytime CPU usage, as a fraction of the request."""
    memory_share: float
    """Daytime memory usage, as a fraction of the request."""


class PodUsageSeries(NamedTuple):
    """Where a pod ran, during which steps of the week, and what it used."""

    pod: str
    node: str
    steps: range
    use: Floats
    """Shape (2, STEPS): millicores and bytes for the whole week, also outside `steps`."""


HOT_CORES = {"apps": [8, 8, 8, 8, 16, 16, 16, 16, 32, 32], "data": [16] * 5}
HOT = {
    "storefront": App("apps", 12, 1, 3, 2.0, 0.7),
    "search": App("apps", 10, 1, 4, 2.1, 0.8),
    "checkout": App("apps", 10, 0.75, 2, 1.6, 0.6),
    "images": App("apps", 10, 1, 2, 1.3, 0.7),
    "accounts": App("apps", 4, 2, 6, 0.6, 0.5),
    "basket": App("apps", 10, 0.5, 2, 1.1, 0.6),
    "recommend": App("apps", 4, 3, 12, 0.7, 0.8),
    "reviews": App("apps", 10, 0.5, 1, 1.0, 0.7),
    "mail": App("apps", 3, 2, 4, 0.2, 0.4),
    "gateway": App("apps", 10, 0.5, 1, 1.4, 0.6),
    "admin": App("apps", 2, 4, 8, 0.1, 0.3),
    "warehouse": App("data", 5, 5, 16, 0.25, 0.4),
    "ledger": App("data", 5, 3, 10, 0.3, 0.5),
    "events": App("data", 10, 1, 2, 0.6, 0.6),
}
TYPICAL_CORES = {"general": [16] * 12}
TYPICAL = {
    "search": App("general", 10, 4, 8, 0.12, 0.6),
    "reports": App("general", 6, 4, 8, 0.05, 0.3),
    "storefront": App("general", 12, 2, 4, 0.3, 0.6),
    "accounts": App("general", 8, 2, 4, 0.1, 0.5),
    "recommend": App("general", 6, 2, 8, 0.45, 0.75),
    "checkout": App("general", 8, 1, 3, 0.4, 0.7),
    "gateway": App("general", 8, 1, 2, 0.5, 0.7),
    "basket": App("general", 6, 1, 4, 0.35, 0.7),
    "reviews": App("general", 6, 1, 3, 0.3, 0.7),
    "stock": App("general", 4, 1, 4, 0.5, 0.8),
    "images": App("general", 6, 0.5, 3, 1.9, 0.7),
    "prices": App("general", 4, 1, 2, 0.4, 0.7),
    "mail": App("general", 3, 0.5, 2, 0.2, 0.6),
    "invoices": App("general", 3, 0.5, 2, 0.3, 0.7),
    "feeds": App("general", 3, 0.5, 1, 0.2, 0.6),
    "admin": App("general", 2, 0.5, 1, 0.1, 0.5),
}
_CPU_AT_60 = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}},
}
STOREFRONTS_HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "storefront", "namespace": "shop"},
    "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "storefront"}, "metrics": [_CPU_AT_60]},
}


def make_nodes(cores_by_pool: Mapping[str, list[int]]) -> list[Json]:
    return [
        objects.node(
            f"{pool}-{number}",
            cores,
            f"{4 * cores}Gi",
            zone="ab"[number % 2],
            labels={"plimsoll/pool": pool, "kubernetes.io/os": "linux"},
        )
        for pool, sizes in cores_by_pool.items()
        for number, cores in enumerate(sizes)
    ]


def make_pods(nodes: list[Json], apps: Mapping[str, App]) -> list[Json]:
    """Spread each app's replicas evenly over the nodes whatever their size, as the default scheduler does."""
    pods = []
    free = {node["metadata"]["name"]: float(node["status"]["capacity"]["cpu"]) for node in nodes}
    for name, app in apps.items():
        node_names: list[str] = []
        for number in range(app.replicas):
            fitting = (node for node in free if node.startswith(app.pool) and free[node] >= app.cores)
            node_names.append(min(fitting, key=lambda node: (node_names.count(node), -free[node])))
            free[node_names[-1]] -= app.cores
            pod = objects.pod(
                f"{name}-7d9f-{number}",
                f"{1000 * app.cores:.0f}m",
                f"{app.gib}Gi",
                labels={"pod-template-hash": "7d9f"},
                nodeName=node_names[-1],
                nodeSelector={"plimsoll/pool": app.pool},
            )
            owner = {"kind": "ReplicaSet", "name": f"{name}-7d9f", "controller": True}
            pod["metadata"] |= {"namespace": "shop", "ownerReferences": [owner]}
            pods.append(
                pod | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
            )
    return pods


def make_usage(pods: list[Json], apps: Mapping[str, App]) -> list[PodUsageSeries]:
    """A week of usage for each pod: a daily cycle and noise for each app, scaled slightly for each pod."""
    random = np.random.default_rng(1)
    steps = np.arange(STEPS)
    use = {}
    for name, app in apps.items():
        daylight = np.sin(np.pi * (steps * STEP_SECONDS / 86400 - 0.1 + random.uniform(-0.06, 0.06))) ** 2
        noise = 1 + np.convolve(random.normal(0, 0.3, STEPS), np.ones(8) / 8, "same")
        use[name] = (
            1000 * app.cores * app.cpu_share * (0.4 + 0.6 * daylight) * noise,
            GIB * app.gib * app.memory_share * (0.9 + 0.1 * daylight),
        )
    names = [(pod["metadata"]["name"], pod["spec"]["nodeName"]) for pod in pods]
    return [
        PodUsageSeries(
            pod, node, range(STEPS), np.array(use[pod.partition("-")[0]]) * random.uniform(0.92, 1.08)
        )
        for pod, node in names
    ]


def history_of(
    nodes: list[Json], pods: list[Json], all_series: list[PodUsageSeries], on_nodes: Mapping[str, Floats]
) -> StoredHistory:
    records = list(map(read_pod, msgspec.convert(pods, list[api.Pod])))
    recorder = HistoryRecorder(list(map(read_node, msgspec.convert(nodes, list[api.Node]))), records, STEPS)
    for row in range(2):
        of_pods = (
            UsageSeries(f"shop/{pod}", node, np.array(at), use[row, at]) for pod, node, at, use in all_series
        )
        of_nodes = (UsageSeries(None, name, np.arange(STEPS), use[row]) for name, use in on_nodes.items())
        recorder.add(row, range(STEPS), of_pods, of_nodes)
    history = recorder.history(STEPS * STEP_SECONDS, END, STEP_SECONDS)
    parts, times = periods_of(history), history.times()
    containers = ContainerRecorder(records, [end for _, end in parts])
    for part, (start, end) in enumerate(parts):
        in_part = [
            (f"shop/{pod}", use[:, [n for n in at if start < times[n] <= end]])
            for pod, _, at, use in all_series
        ]
        containers.add_max(part, PEAK_MEMORY, ((pod, "app", use[1]) for pod, use in in_part))
    for resource, row in ROW.items():
        of_containers = [
            ContainerSeries(
                f"shop/{pod}", "app", node, times[at].astype(np.uint32), use[row, at].astype(np.float32)
            )
            for pod, node, at, use in all_series
        ]
        containers.add_series(resource, of_containers)
    # Every pod was ready for the whole of the last day, and none restarted.
    for field in ("readiness_samples", "pod_days"):
        containers.add_total(field, ((pod.key, "app", np.ones(1)) for pod in records))
    return StoredHistory.of(replace(history, containers=containers.history()))


def write(
    name: str,
    nodes: list[Json],
    pods: list[Json],
    all_series: list[PodUsageSeries],
    others: Sequence[Json] = (),
) -> Path:
    def usage(use: Floats) -> dict[str, str]:
        return {"cpu": f"{use[0, -1]:.0f}m", "memory": f"{use[1, -1]:.0f}"}

    on_nodes = {node["metadata"]["name"]: np.zeros((2, STEPS)) for node in nodes}
    for series in all_series:
        on_nodes[series.node][:, series.steps] += series.use[:, series.steps]
    # A node cannot use more than it has, whatever its pods would.
    for node, use in zip(nodes, on_nodes.values(), strict=True):
        use[0] = np.minimum(use[0], 1000 * float(node["status"]["capacity"]["cpu"]))
    samples = [
        pod_metrics(series.pod, usage(series.use), END) for series in all_series if series.steps.stop == STEPS
    ]
    for sample in samples:
        sample["metadata"]["namespace"] = "shop"
    samples += [node_metrics(node, usage(use), END) for node, use in on_nodes.items()]
    kinds = sorted(kind.__name__ for kind in FOR_ADVICE)
    header = SnapshotHeader(
        cluster="made-up-shop", history=history_of(nodes, pods, all_series, on_nodes), kinds=kinds
    )
    items = ",\n".join(map(json.dumps, [*nodes, *pods, *others, *samples]))
    stored = json.dumps(msgspec.to_builtins(header))
    path = EXAMPLES / name
    path.write_text(f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n], "plimsoll": {stored}}}\n')
    return path


def main() -> None:
    nodes = make_nodes(TYPICAL_CORES)
    pods = make_pods(nodes, TYPICAL)
    write("typical.json", nodes, pods, make_usage(pods, TYPICAL), [STOREFRONTS_HPA])

    nodes = make_nodes(HOT_CORES)
    pods = make_pods(nodes, HOT)
    all_series = make_usage(pods, HOT)
    backtest = Backtest(read_snapshot(write("week.json", nodes, pods, all_series)), Policy(), UsageSettings())

    # In the pilot, every pod is replaced by one on the node that Plimsoll's own code gives it.
    before = [
        series._replace(pod=series.pod.replace("7d9f", "5c8b"), steps=range(PILOT_STEP))
        for series in all_series
    ]
    node_names = [backtest.today.start.names[index] for index in backtest.after.node_of_pod]
    after = [
        series._replace(node=node_name, steps=range(PILOT_STEP, STEPS))
        for series, node_name in zip(all_series, node_names, strict=True)
    ]
    for pod, node_name in zip(pods, node_names, strict=True):
        pod["spec"] |= {"nodeName": node_name, "schedulerName": "plimsoll"}
    write("pilot.json", nodes, pods, [*before, *after])


if __name__ == "__main__":
    main()

"""A made-up snapshot of a cluster with a week's history, as `plimsoll snapshot --history 7d` writes it.

The pods request more than they use and are placed at random, so `report` has work for all of its steps.
"""

from pathlib import Path

import msgspec
import numpy as np

from extender.arrays import Floats, Ints
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import node_metrics, pod_metrics, running_since
from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.container_history import (
    FIGURE_COUNT,
    FIRST_PERCENTILE,
    LAST_DAY,
    PEAK_MEMORY,
    PERIOD_DETAILS,
    SAMPLES,
    ContainerHistory,
)
from extender.snapshot.history.nodes.node_history import UNITS, NodeHistory, as_series
from extender.snapshot.history.percentiles import CPU_PERCENTILES
from extender.snapshot.history.usage_history import UsageHistory

PODS_PER_NODE = 15
_REPLICAS, _POOLS = 5, 4
_END, _STEP_SECONDS, _STEPS, _PERIODS = 1_790_000_000, 1800, 336, 8
_WEEK_SECONDS = _STEPS * _STEP_SECONDS


def write_snapshot(path: Path, node_count: int) -> None:
    generator, workload_count = np.random.default_rng(1), node_count * PODS_PER_NODE // _REPLICAS
    # Both have a row for CPU in cores and one for memory in GiB, and a column for each workload.
    requests = np.array(
        [generator.choice(sizes, workload_count) for sizes in ([0.25, 0.5, 1, 1.25], [1, 2, 4])]
    )
    mean_use = requests * generator.uniform([[0.1], [0.3]], [[0.7], [0.8]], requests.shape)
    days = np.arange(_STEPS) * _STEP_SECONDS / 86400 + generator.uniform(0, 0.25, (workload_count, 1))
    daily_cycle = 1 + np.array([0.4, 0.05])[:, None, None] * np.sin(2 * np.pi * days)
    use = mean_use[..., None] * daily_cycle * generator.uniform(0.95, 1.05, daily_cycle.shape)
    # Shape (workloads, replicas).
    node_of_pod = generator.permutation(np.arange(node_count).repeat(PODS_PER_NODE)).reshape(-1, _REPLICAS)
    node_use = np.zeros((2, node_count, _STEPS))
    for (workload, _), node in np.ndenumerate(node_of_pod):
        node_use[:, node] += use[:, workload]

    items = [*_nodes(node_use[..., -1]), *_pods(requests, use[..., -1], node_of_pod)]
    header = SnapshotHeader(history=StoredHistory.of(_history(use, node_use)))
    path.write_bytes(
        msgspec.json.encode({"apiVersion": "v1", "kind": "List", "plimsoll": header, "items": items})
    )


def _nodes(use: Floats) -> list[objects.Json]:
    items = []
    for number, amounts in enumerate(use.T):
        name, pool = f"node-{number}", {"karpenter.sh/nodepool": f"pool-{number % _POOLS}"}
        items.append(objects.node(name, 16, "64Gi", zone="abc"[number % 3], labels=pool))
        items.append(node_metrics(name, _quantities(amounts), _END))
    return items


def _pods(requests: Floats, use: Floats, node_of_pod: Ints) -> list[objects.Json]:
    items = []
    for (workload, replica), node in np.ndenumerate(node_of_pod):
        owner = {"kind": "ReplicaSet", "name": f"app{workload}-h", "controller": True}
        name, (cpu, memory) = f"{owner['name']}-{replica}", _quantities(requests[:, workload]).values()
        pod = objects.pod(name, cpu, memory, labels={"pod-template-hash": "h"}, nodeName=f"node-{node}")
        pod["metadata"]["ownerReferences"] = [owner]
        items.append(pod | {"status": running_since(_END - _WEEK_SECONDS)})
        items.append(pod_metrics(name, _quantities(use[:, workload]), _END))
    return items


def _quantities(amounts: Floats) -> dict[str, str]:
    cores, gib = amounts
    return {"cpu": f"{round(1000 * cores)}m", "memory": f"{round(1024 * gib)}Mi"}


def _history(use: Floats, node_use: Floats) -> UsageHistory:
    """Both arrays have shape (resources, workloads or nodes, steps), in cores and GiB."""
    workloads = [f"default/Deployment/app{number}" for number in range(use.shape[1])]
    nodes, always = (
        [f"node-{number}" for number in range(node_use.shape[1])],
        np.ones(node_use.shape[1:], bool),
    )
    return UsageHistory(
        asked_seconds=_WEEK_SECONDS,
        end=_END,
        step_seconds=_STEP_SECONDS,
        workloads=workloads,
        use=as_series(use),
        pods=as_series(np.full(use.shape[1:], _REPLICAS)),
        factors={},
        outside_pods={},
        unmatched={},
        unmatched_share=0,
        nodes=NodeHistory(nodes, as_series(node_use), always, always, {}),
        containers=_container_history(workloads, use),
    )


def _container_history(workloads: list[str], use: Floats) -> ContainerHistory:
    cpu, memory = (use * UNITS[:, None, None]).reshape(2, len(workloads), _PERIODS, -1)
    figures = np.zeros((len(workloads), _PERIODS, FIGURE_COUNT), np.float32)
    figures[..., SAMPLES] = _REPLICAS * _WEEK_SECONDS / _PERIODS / 300
    figures[..., PEAK_MEMORY] = memory.max(axis=2)
    figures[..., FIRST_PERCENTILE:] = np.moveaxis(np.percentile(cpu, CPU_PERCENTILES, axis=2), 0, 2)
    ends = np.linspace(_END - _WEEK_SECONDS, _END, _PERIODS + 1)[1:]
    details, last_day = np.zeros(figures.shape[:2], PERIOD_DETAILS), np.zeros(len(workloads), LAST_DAY)
    return ContainerHistory([(workload, "app") for workload in workloads], ends, figures, details, last_day)

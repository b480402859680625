"""A made-up cluster that is too large for a dense scrape on a small machine. It has one every 5 minutes."""

from pathlib import Path

import numpy as np

from benchmarks.history.scraped_cluster import PODS_A_NODE, REPLICAS, WEEK_SECONDS
from benchmarks.traces.data import read_traces
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json
from tools.prometheus import SCRAPE_SECONDS, Cgroup

SCRAPES = WEEK_SECONDS // SCRAPE_SECONDS


def large_cluster(data: Path, nodes: int) -> tuple[list[Json], list[Cgroup]]:
    """Its objects and a week of samples. Every workload follows a trace, and is rolled out once."""
    traces, random = read_traces(data / "google"), np.random.default_rng(0)
    names, on_nodes = [f"node-{n}" for n in range(nodes)], np.zeros((nodes, 2, SCRAPES))
    items = [
        objects.node(name, 16 * (1 + n % 4), f"{64 * (1 + n % 4)}Gi", zone="abc"[n % 3])
        for n, name in enumerate(names)
    ]
    cgroups = []
    for workload in range(PODS_A_NODE * nodes // REPLICAS):
        app, rolled = f"app{workload}", int(random.integers(1, SCRAPES - 50))
        trace = traces[workload % len(traces)].use[:, :SCRAPES]
        use = trace / np.percentile(trace, 95, axis=1, keepdims=True) * [[random.uniform(50, 500)], [2**30]]
        for replica in range(REPLICAS):
            old, new = (f"{app}-{revision}-{replica}" for revision in ("h1", "h2"))
            node = (workload * REPLICAS + replica) % nodes
            on_nodes[node] += use
            labels = {"namespace": "default", "container": "app", "node": names[node]}
            cgroups.append(Cgroup(labels | {"pod": old}, 0, use[:, :rolled]))
            cgroups.append(Cgroup(labels | {"pod": new}, rolled, use[:, rolled:]))
            pod = objects.pod(new, "500m", "2Gi", labels={"pod-template-hash": "h2"}, nodeName=names[node])
            owner = {"kind": "ReplicaSet", "name": f"{app}-h2", "controller": True}
            pod["metadata"]["ownerReferences"] = [owner]
            items.append(pod)
    for name, use in zip(names, on_nodes, strict=True):
        cgroups.append(Cgroup({"node": name, "id": "/"}, 0, use))
    return items, cgroups

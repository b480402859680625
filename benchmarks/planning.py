"""How long `plan`, `split` and `report` take, each beside a baseline."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import print_table
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import pod_metrics, running_since
from tools.testbed import requiring, spreading

NODES, REPLICAS = 5000, 10_000
JOB_REPLICAS, POOLS = 200, 16


def seconds_to_run(*arguments: str | Path) -> float:
    """The whole command, with starting Python and reading its files."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "extender", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def measure_plan(folder: Path) -> list[list[str]]:
    generator, cluster = random.Random(1), []
    for number in range(NODES):
        name, cores = f"node-{number}", generator.choice([8, 16, 32, 64])
        cluster.append(objects.node(name, cores, f"{4 * cores}Gi", zone="abc"[number % 3]))
        requests = f"{generator.randint(100, 600) * cores}m", f"{generator.randint(400, 2400) * cores}Mi"
        cluster.append(objects.pod(f"on-{name}", *requests, nodeName=name))
    (folder / "cluster.json").write_text(json.dumps(cluster))
    # One replica to a node is the most that a Deployment can have, so two of them make up the number.
    with_anti_affinity = [
        objects.deployment(
            name,
            REPLICAS // 2 - 2,
            "500m",
            "1Gi",
            affinity=requiring("podAntiAffinity", name),
            topologySpreadConstraints=spreading(name),
        )
        for name in ("web", "api")
    ]
    cases = {
        "one replica": [objects.deployment("web", 1, "500m", "1Gi")],
        "plain": [objects.deployment("web", REPLICAS, "500m", "1Gi")],
        "anti-affinity": with_anti_affinity,
    }
    seconds = {}
    for case, manifest in cases.items():
        (folder / "web.json").write_text(json.dumps(manifest))
        seconds[case] = seconds_to_run("plan", folder / "web.json", "--snapshot", folder / "cluster.json")
    baseline = seconds["one replica"]
    titles = {
        "plain": f"`plan`: {REPLICAS:,} replicas on {NODES:,} nodes",
        "anti-affinity": "The same, with required anti-affinity and zone spreading",
    }
    return [
        [
            title,
            f"{seconds[case]:.1f} s",
            f"{baseline:.1f} s, to plan one replica ({seconds[case] / baseline:.1f}×)",
        ]
        for case, title in titles.items()
    ]


def measure_report(folder: Path) -> list[list[str]]:
    smaller, larger = (_seconds_to_report(folder, nodes) for nodes in (100, 1000))
    baseline = f"{smaller:.1f} s, on a tenth of them ({larger / smaller:.1f}×)"
    return [["`report`, at one moment: 1,000 nodes and 30,000 pods", f"{larger:.1f} s", baseline]]


def _seconds_to_report(folder: Path, nodes: int) -> float:
    generator, now = random.Random(1), time.time()
    cluster = [
        objects.node(f"node-{n}", 16 * (1 + n % 4), f"{64 * (1 + n % 4)}Gi", zone="abc"[n % 3])
        for n in range(nodes)
    ]
    for number in range(30 * nodes):
        app = f"app{number // 5}"
        pod = objects.pod(
            f"{app}-{number}",
            "250m",
            "1Gi",
            labels={"pod-template-hash": "h"},
            nodeName=f"node-{number % nodes}",
        )
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{app}-h", "controller": True}]
        usage = {"cpu": f"{generator.randint(10, 600)}m", "memory": f"{generator.randint(100, 1000)}Mi"}
        cluster += [pod | {"status": running_since(now - 3600)}, pod_metrics(f"{app}-{number}", usage, now)]
    (folder / "large.json").write_text(json.dumps(cluster))
    return seconds_to_run("report", "--snapshot", folder / "large.json")


def measure_split(folder: Path) -> list[str]:
    generator = random.Random(1)
    slots = [generator.randint(4, 60) for _ in range(POOLS)]
    pools = [
        {
            "name": f"pool-{number}",
            "free": {"cpu": 2 * fits + 1, "memory": f"{generator.randint(4, 12) * fits}Gi"},
            "price": {"cpu": generator.uniform(0.01, 0.1), "memory": generator.uniform(0.001, 0.01)},
            "discount": generator.uniform(0.8, 1),
        }
        for number, fits in enumerate(slots)
    ]
    job = {"replicas": JOB_REPLICAS, "cpu": 2, "memory": "4Gi", "hours": 3}
    (folder / "split.json").write_text(
        json.dumps({"job": job, "reward": {"amount": 300, "steepness": 2}, "pools": pools})
    )
    seconds = seconds_to_run("split", folder / "split.json")
    baseline = seconds_to_run("--version")
    about = f"{baseline:.1f} s, to start and print the version ({seconds / baseline:.1f}×)"
    return [f"`split`: {JOB_REPLICAS} replicas on {POOLS} pools", f"{seconds:.1f} s", about]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [*measure_plan(Path(scratch)), measure_split(Path(scratch)), *measure_report(Path(scratch))]
    print_table(["Command", "Takes", "Baseline"], rows)

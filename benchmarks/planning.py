"""The CPU time and the memory that `plan`, `split`, `report` and `snapshot` take on large inputs."""

import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.checkouts import THIS_CHECKOUT, baseline_option, run_command
from benchmarks.reporting import print_table
from benchmarks.week_snapshot import PODS_PER_NODE, write_snapshot
from extender.commands.demo.sandbox import objects
from tools.testbed import requiring, spreading

NODES, REPLICAS = 5000, 10_000
JOB_REPLICAS, POOLS = 200, 16


def measure(title: str, baseline: Path | None, *arguments: str | Path) -> list[str]:
    """The table's row for one command."""
    checkouts = [THIS_CHECKOUT, baseline] if baseline else [THIS_CHECKOUT]
    # Both run at once, so that any other load on the machine slows them alike.
    with ThreadPoolExecutor() as executor:
        own, *others = executor.map(lambda checkout: run_command(checkout, *arguments), checkouts)
    row = [title, *(f"{run.cpu_seconds:.1f} s, {run.peak_mib:,.0f} MiB" for run in (own, *others))]
    for other in others:
        row += [f"{own.cpu_seconds / other.cpu_seconds:.2f}×", f"{own.peak_mib / other.peak_mib:.2f}×"]
    return row


def measure_plan(folder: Path, baseline: Path | None) -> list[list[str]]:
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
        f"`plan`: one replica on {NODES:,} nodes": [objects.deployment("web", 1, "500m", "1Gi")],
        f"`plan`: {REPLICAS:,} replicas on {NODES:,} nodes": [
            objects.deployment("web", REPLICAS, "500m", "1Gi")
        ],
        "The same, with required anti-affinity and zone spreading": with_anti_affinity,
    }
    rows = []
    for title, manifest in cases.items():
        (folder / "web.json").write_text(json.dumps(manifest))
        rows.append(
            measure(title, baseline, "plan", folder / "web.json", "--snapshot", folder / "cluster.json")
        )
    return rows


def measure_week(folder: Path, baseline: Path | None, nodes: int) -> list[list[str]]:
    path = folder / "week.json"
    # A command's peak memory is never reported as less than its parent's, so this process must stay small.
    with ProcessPoolExecutor(1) as executor:
        executor.submit(write_snapshot, path, nodes).result()
    title = f"`report`: {nodes:,} nodes and {PODS_PER_NODE * nodes:,} pods, with a week's history"
    return [
        measure(title, baseline, "report", "--snapshot", path, "--output", "json"),
        measure("`snapshot`: reading and writing the same", baseline, "snapshot", "--snapshot", path),
    ]


def measure_split(folder: Path, baseline: Path | None) -> list[str]:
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
    return measure(
        f"`split`: {JOB_REPLICAS} replicas on {POOLS} pools", baseline, "split", folder / "split.json"
    )


@click.command()
@baseline_option
@click.option("--report-nodes", type=click.IntRange(10), default=2000, help="The size of `report`'s cluster.")
def main(baseline: Path | None, report_nodes: int) -> None:
    """Measure the CPU seconds and the peak memory of `plan`, `split`, `report` and `snapshot`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [
            *measure_plan(folder, baseline),
            measure_split(folder, baseline),
            *measure_week(folder, baseline, report_nodes),
        ]
    print_table(["Command", "Takes", *(["Baseline", "CPU", "Memory"] if baseline else [])], rows)


if __name__ == "__main__":
    main()

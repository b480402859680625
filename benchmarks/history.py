"""`report --history` against a real Prometheus that is backfilled with a week of the Google trace."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.promise import Watched, promise_of
from benchmarks.reporting import print_table
from benchmarks.traces.data import read_traces
from benchmarks.traces.peers import Stock
from benchmarks.traces.scenario import MIXED, SCENARIOS, write_script
from extender.model import api
from extender.report.report import Report
from extender.sandbox import objects
from extender.sandbox.objects import Json
from tools.prometheus import SCRAPE_SECONDS, Cgroup, backfill, prometheus

SCRAPES = 7 * 24 * 3600 // SCRAPE_SECONDS
OUTAGE = range(1200, 1272)
PODS_A_NODE, REPLICAS = 30, 5


def simulated_week(data: Path) -> tuple[Report, list[Json], list[Cgroup]]:
    """Give the report on the simulation's own figures, the cluster at the week's end, and all that ran."""
    week = Watched(write_script(SCENARIOS["tight"], data, 0), Stock(0))
    week.run(Stock(0))
    inventory, cgroups = week.as_inventory(), []
    for replica, (first, use) in week.lives().items():
        cgroups.append(Cgroup(_labels("week", replica.name, MIXED.names[replica.node]), first, use))
    for name, use in zip(MIXED.names, np.array(week.nodes).T, strict=True):
        cgroups.append(Cgroup({"cluster": "week", "node": name, "id": "/"}, 0, use))
    pods = []
    for pod, source in zip(inventory.pods, inventory.pod_objects, strict=True):
        spec = msgspec.structs.replace(api.parts(source)[1], node_name=pod.node)
        pods.append({"kind": "Pod", **msgspec.to_builtins(msgspec.structs.replace(source, spec=spec))})
    return promise_of(week), [*MIXED.nodes, *pods], cgroups


def large_cluster(data: Path, nodes: int) -> tuple[list[Json], list[Cgroup]]:
    """Every workload follows a trace, and rolled once in the week."""
    traces, random = read_traces(data / "google"), np.random.default_rng(0)
    items = [
        objects.node(f"n{n}", 16 * (1 + n % 4), f"{64 * (1 + n % 4)}Gi", zone="abc"[n % 3])
        for n in range(nodes)
    ]
    cgroups = []
    for number in range(PODS_A_NODE * nodes // REPLICAS):
        trace, rolled = traces[number % len(traces)].use[:, :SCRAPES], int(random.integers(1, SCRAPES))
        use = trace / np.percentile(trace, 95, axis=1, keepdims=True) * [[random.uniform(100, 900)], [2**30]]
        for replica in range(REPLICAS):
            old, new = (f"app{number}-{revision}-{replica}" for revision in ("h1", "h2"))
            node = f"n{(number * REPLICAS + replica) % nodes}"
            cgroups += [
                Cgroup(_labels(str(nodes), old, node), 0, use[:, :rolled]),
                Cgroup(_labels(str(nodes), new, node), rolled, use[:, rolled:]),
            ]
            items.append(
                objects.pod(new, "500m", "1536Mi", labels={"pod-template-hash": "h2"}, nodeName=node)
            )
            items[-1]["metadata"]["ownerReferences"] = [
                {"kind": "ReplicaSet", "name": f"app{number}-h2", "controller": True}
            ]
    return items, cgroups


def _labels(cluster: str, pod: str, node: str) -> dict[str, str]:
    return {"cluster": cluster, "namespace": "default", "pod": pod, "container": "app", "node": node}


def run_report(
    folder: Path, url: str, cluster: str, items: list[Json], history: str
) -> tuple[Report, float, float]:
    """Give the report, and the whole command's seconds and peak MiB."""
    (folder / "cluster.json").write_text(json.dumps(items))
    flags = [
        f"--snapshot={folder}/cluster.json",
        f"--prometheus-url={url}",
        f"--history={history}",
        "-o",
        "json",
    ]
    began = time.perf_counter()
    with (folder / "report.json").open("w") as output:
        command = [
            sys.executable,
            "-m",
            "extender",
            "report",
            f'--prometheus-selector=cluster="{cluster}"',
            *flags,
        ]
        process, peak_kib = subprocess.Popen(command, stdout=output), 0
        while process.poll() is None:
            # The kernel's own figure for a child would count what this process had when it forked.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.1)
    if process.returncode:
        raise click.ClickException("the report failed")
    result = msgspec.json.decode((folder / "report.json").read_bytes(), type=Report)
    return result, time.perf_counter() - began, peak_kib / 1024


def _figures(report: Report) -> list[str]:
    hours, period = report.hot_node_hours, report.period
    return [
        f"{period.covered_hours:.0f} of {period.asked_hours:.0f}" if period else "",
        f"{report.before.cpu.sd:.1f} → {report.after.cpu.sd:.1f}",
        f"{hours.before:.0f} → {hours.after:.0f}" if hours else "",
        f"{report.peak.before:.0f}% → {report.peak.after:.0f}%",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--nodes", type=click.IntRange(10), default=500, show_default=True, help="The larger of two sizes."
)
def main(data: Path, nodes: int) -> None:
    """DATA is as for benchmarks.traces."""
    promised, week, cgroups = simulated_week(data)
    sizes = {count: large_cluster(data, count) for count in (nodes // 10, nodes)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        everything = [*cgroups, *(each for _, its in sizes.values() for each in its)]
        backfill(folder, everything, int(time.time()) - SCRAPES * SCRAPE_SECONDS, SCRAPES, OUTAGE)
        with prometheus(folder, []) as url:
            read, *_ = run_report(folder, url, "week", week, "7d12h")
            rows = [
                ["From the simulation itself", *_figures(promised)],
                ["Through Prometheus", *_figures(read)],
            ]
            print_table(["The report", "Hours with data", "CPU sd", "Hot node-hours", "Peak"], rows)
            costs = {
                count: run_report(folder, url, str(count), items, "7d")[1:]
                for count, (items, _) in sizes.items()
            }
    smaller = costs[nodes // 10][0]
    rows = [
        [f"{n:,}", f"{PODS_A_NODE * n:,}", f"{s:.0f} s ({s / smaller:.1f}×)", f"{mib:.0f} MiB"]
        for n, (s, mib) in costs.items()
    ]
    print_table(["Nodes", "Pods", "A week's report takes", "Peak memory"], rows)


if __name__ == "__main__":
    main()

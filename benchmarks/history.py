"""`report --history` and `rightsize` against a real Prometheus, backfilled with weeks of the Google trace."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.reporting import print_table
from benchmarks.traces.autoscaled import POOLS, autoscaled_script
from benchmarks.traces.data import read_traces
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.recording import MERGED_STEPS, AutoscaledRecordingReplay, RecordingReplay
from benchmarks.traces.scenario import SCENARIOS, Script, write_script
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json
from extender.commands.report.report import Report
from extender.model import api
from extender.scheduler.scoring.policy import Policy
from tools.prometheus import SCRAPE_SECONDS, Cgroup, Gauge, backfill, prometheus

SCRAPES = 7 * 24 * 3600 // SCRAPE_SECONDS
# Prometheus was down for six hours, and on the last day one node was not scraped for four.
OUTAGE, UNSCRAPED = range(1200, 1272), range(1800, 1848)
PODS_A_NODE, REPLICAS, SHARDS = 30, 5, 10
_WITHOUT_ADVICE = (
    "from extender.commands import main; from extender.simulation.backtest.backtest import Backtest; "
    "Backtest.could_gain_from_requests = property(lambda backtest: backtest.is_spare & False); main()"
)
_COMMANDS = {
    "`report`": ["-m", "extender", "report"],
    "`report`, with its advice taken out": ["-c", _WITHOUT_ADVICE, "report"],
    "`rightsize`": ["-m", "extender", "rightsize"],
}


class RecordedWeek:
    """A week under the default scheduler, as Prometheus would store it.

    A node that is removed and added again gets a new name.
    """

    def __init__(self, title: str, script: Script, kind: type[RecordingReplay]) -> None:
        self.title, self._fleet = title, script.fleet
        week = kind(script, DefaultScheduler(script.seed))
        week.run(DefaultScheduler(script.seed))
        self._use, snapshot = np.array(week.node_use_by_step).transpose(1, 2, 0), week.as_snapshot()
        self._is_scraped = self._use[0] > 0
        self._names = np.full(self._is_scraped.shape, "", object)
        self.cgroups: list[Cgroup] = []
        self.gauges: list[Gauge] = []
        for node, life in list(self._lives()):
            self._add_node(node, life)
        for replica, (first, use) in week.lives().items():
            self.cgroups.append(
                Cgroup(_labels(title, replica.name, self._names[replica.node, first]), first, use)
            )
        self._is_scraped[:, OUTAGE] = False
        today = dict(zip(self._fleet.names, self._names[:, -1], strict=True))
        self.items: list[Json] = []
        for node_object in self._fleet.nodes:
            name = today[node_object["metadata"]["name"]]
            if name:
                self.items.append(node_object | {"metadata": node_object["metadata"] | {"name": name}})
        for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=True):
            spec = msgspec.structs.replace(api.parts(source)[1], node_name=today[pod.node])
            self.items.append(
                {"kind": "Pod", **msgspec.to_builtins(msgspec.structs.replace(source, spec=spec))}
            )

    def hot_node_hours(self, first: int, merged: int, only_scraped: bool) -> float:
        """Node-hours over the ceiling from scrape `first` on, judged by means of `merged` scrapes."""
        counted = (self._is_scraped if only_scraped else self._use[0] > 0)[:, first:]
        shares = self._use[..., first:] / self._fleet.allocatable[..., None] * counted
        scrapes = counted.reshape(len(counted), -1, merged).sum(axis=2)
        means = shares.reshape(2, len(counted), -1, merged).sum(axis=3) / np.maximum(scrapes, 1)
        return float(scrapes[means.max(axis=0) > Policy.ceiling].sum() * SCRAPE_SECONDS / 3600)

    def _lives(self) -> Iterator[tuple[int, range]]:
        """Each node, with each unbroken range of scrapes in which it existed."""
        for node, row in enumerate(self._is_scraped.tolist()):
            for exists, run in groupby(range(len(row)), row.__getitem__):
                if exists:
                    steps = list(run)
                    yield node, range(steps[0], steps[-1] + 1)

    def _add_node(self, node: int, life: range) -> None:
        name = self._names[node, life] = f"{self._fleet.names[node]}-{life.start}"
        labels, (millicores, size) = {"cluster": self.title, "node": name}, self._fleet.allocatable[:, node]
        missed = UNSCRAPED if node == 0 else range(0)
        self._is_scraped[node, missed] = False
        use = np.minimum(self._use[:, node, life], [[millicores], [size]])
        self.cgroups.append(Cgroup(labels | {"id": "/"}, life.start, use, missed))
        self.gauges += [
            Gauge("machine_cpu_cores", labels, life, millicores / 1000),
            Gauge("machine_memory_bytes", labels, life, size),
        ]


def shard(data: Path, number: int, nodes: int) -> tuple[list[Json], list[Cgroup]]:
    """One part of a large cluster. Every workload follows a trace, and is rolled out once in the week."""
    traces, random, cluster = read_traces(data / "google"), np.random.default_rng(number), f"s{number}"
    names, on_nodes = [f"{cluster}-n{n}" for n in range(nodes)], np.zeros((nodes, 2, SCRAPES))
    items = [
        objects.node(name, 16 * (1 + n % 4), f"{64 * (1 + n % 4)}Gi", zone="abc"[n % 3])
        for n, name in enumerate(names)
    ]
    cgroups = []
    for workload in range(PODS_A_NODE * nodes // REPLICAS):
        app, rolled = f"{cluster}-app{workload}", int(random.integers(1, SCRAPES))
        trace = traces[workload % len(traces)].use[:, :SCRAPES]
        use = trace / np.percentile(trace, 95, axis=1, keepdims=True) * [[random.uniform(50, 500)], [2**30]]
        for replica in range(REPLICAS):
            old, new = (f"{app}-{revision}-{replica}" for revision in ("h1", "h2"))
            node = (workload * REPLICAS + replica) % nodes
            on_nodes[node] += use
            cgroups += [
                Cgroup(_labels(cluster, old, names[node]), 0, use[:, :rolled]),
                Cgroup(_labels(cluster, new, names[node]), rolled, use[:, rolled:]),
            ]
            pod = objects.pod(new, "500m", "2Gi", labels={"pod-template-hash": "h2"}, nodeName=names[node])
            pod["metadata"]["ownerReferences"] = [
                {"kind": "ReplicaSet", "name": f"{app}-h2", "controller": True}
            ]
            items.append(pod)
    cgroups += [
        Cgroup({"cluster": cluster, "node": n, "id": "/"}, 0, use)
        for n, use in zip(names, on_nodes, strict=True)
    ]
    return items, cgroups


def _labels(cluster: str, pod: str, node: str) -> dict[str, str]:
    return {"cluster": cluster, "namespace": "default", "pod": pod, "container": "app", "node": node}


def run(command: str, folder: Path, url: str, clusters: str, items: list[Json]) -> tuple[bytes, float, float]:
    """Run a command, and return its JSON, the seconds that it took, and its peak memory in MiB."""
    (folder / "cluster.json").write_text(json.dumps(items))
    flags = [f"--snapshot={folder}/cluster.json", f"--prometheus-url={url}", "--history=7d", "--output=json"]
    began, selector = time.perf_counter(), f'--prometheus-selector=cluster=~"{clusters}"'
    with (folder / "answer.json").open("w") as output:
        process = subprocess.Popen([sys.executable, *_COMMANDS[command], selector, *flags], stdout=output)
        peak_kib = 0
        while process.poll() is None:
            # The kernel's own figure for a child would count what this process had when it forked.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.1)
    if process.returncode:
        raise click.ClickException(f"{command} failed")
    return (folder / "answer.json").read_bytes(), time.perf_counter() - began, peak_kib / 1024


def _start() -> int:
    """The first scrape's time, chosen so that Prometheus and the replay group the same six scrapes."""
    step = MERGED_STEPS * SCRAPE_SECONDS
    return int(time.time()) // step * step - (SCRAPES - 1) * SCRAPE_SECONDS - 10


def measure_accuracy(data: Path, folder: Path, seeds: int) -> None:
    weeks = [RecordedWeek("fixed", write_script(SCENARIOS["tight"], data, 0), RecordingReplay)] + [
        RecordedWeek(
            f"autoscaled {seed}", autoscaled_script(POOLS["large"], data, seed), AutoscaledRecordingReplay
        )
        for seed in range(seeds)
    ]
    start, rows = _start(), []
    cgroups = [cgroup for week in weeks for cgroup in week.cgroups]
    gauges = [gauge for week in weeks for gauge in week.gauges]
    backfill(folder, cgroups, start, SCRAPES, OUTAGE, gauges)
    with prometheus(folder, []) as url:
        for week in weeks:
            report = msgspec.json.decode(run("`report`", folder, url, week.title, week.items)[0], type=Report)
            if not (report.period and report.hot_node_hours):
                raise click.ClickException("the report used no history")
            first = round((report.period.judged_from.timestamp() - start) / SCRAPE_SECONDS) + 1
            hours, own = report.hot_node_hours, week.hot_node_hours(first, MERGED_STEPS, only_scraped=True)
            others = week.hot_node_hours(first, MERGED_STEPS, False), week.hot_node_hours(first, 1, False)
            measured = f"{hours.before:.1f} ({100 * (hours.before / own - 1):+.1f}%)"
            cells = (f"{count:.0f}" for count in (*others, hours.replayed, report.period.unknown_node_hours))
            rows.append([week.title, str(len(week.gauges) // 2), measured, f"{own:.1f}", *cells])
    titles = [
        "Week",
        "Nodes seen",
        "Measured",
        "Own count",
        "With the outages",
        "By 5 minutes",
        "Replayed",
        "Unknown",
    ]
    print_table(titles, rows)


def measure_time(data: Path, folder: Path, nodes: int) -> None:
    shards = [shard(data, number, nodes // SHARDS) for number in range(SHARDS)]
    backfill(folder, [cgroup for _, cgroups in shards for cgroup in cgroups], _start(), SCRAPES)
    report, without_advice, rightsize = _COMMANDS
    # Each case has its command, its number of shards, and the case that it is set against.
    cases = [
        (report, 1, 0),
        (report, SHARDS, 0),
        (report, SHARDS // 2, 0),
        (without_advice, SHARDS // 2, 2),
        (rightsize, SHARDS // 2, 2),
    ]
    costs = []
    with prometheus(folder, []) as url:
        for command, count, _ in cases:
            clusters = "|".join(f"s{number}" for number in range(count))
            items = [item for shard_items, _ in shards[:count] for item in shard_items]
            costs.append(run(command, folder, url, clusters, items)[1:])
    rows = [
        [
            command,
            f"{count * nodes // SHARDS:,}",
            f"{seconds:.0f} s",
            f"{seconds / costs[base][0]:.2f}× row {base + 1}",
            f"{mib:.0f} MiB",
        ]
        for (command, count, base), (seconds, mib) in zip(cases, costs, strict=True)
    ]
    print_table(["A week's", "Nodes", "Takes", "Ratio", "Peak memory"], rows)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "time"]))
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Autoscaled weeks.")
@click.option(
    "--nodes", type=click.IntRange(SHARDS), default=1000, show_default=True, help="The largest size."
)
def main(data: Path, parts: tuple[str, ...], seeds: int, nodes: int) -> None:
    """DATA is as for benchmarks.traces."""
    for part, measure, size in [("accuracy", measure_accuracy, seeds), ("time", measure_time, nodes)]:
        if part in parts or not parts:
            with tempfile.TemporaryDirectory() as scratch:
                measure(data, Path(scratch), size)


if __name__ == "__main__":
    main()

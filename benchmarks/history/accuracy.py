"""The hot node-hours that `report` measures through a real Prometheus, against a simulation's own count."""

import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.history.running import run_with_history
from benchmarks.reporting import print_table
from benchmarks.traces.autoscaled import POOLS, autoscaled_script
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.recording import MERGED_STEPS, AutoscaledRecordingReplay, RecordingReplay
from benchmarks.traces.scenario import SCENARIOS, Script, write_script
from extender.commands.demo.sandbox.objects import Json
from extender.commands.report.report import Report
from extender.model import api
from extender.scheduler.scoring.policy import Policy
from tools.prometheus import SCRAPE_SECONDS, Cgroup, Gauge, backfill, prometheus

SCRAPES = 7 * 24 * 3600 // SCRAPE_SECONDS
# Prometheus was down for six hours, and on the last day one node was not scraped for four.
OUTAGE, UNSCRAPED = range(1200, 1272), range(1800, 1848)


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


def _labels(cluster: str, pod: str, node: str) -> dict[str, str]:
    return {"cluster": cluster, "namespace": "default", "pod": pod, "container": "app", "node": node}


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
            selector = f'--prometheus-selector=cluster="{week.title}"'
            run = run_with_history(["report", selector], url, week.items)
            report = msgspec.json.decode(run.output, type=Report)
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

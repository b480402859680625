"""The time and memory that a week of history takes, against another checkout's in the same run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.checkouts import THIS_CHECKOUT
from benchmarks.history.large_cluster import SCRAPES, large_cluster
from benchmarks.history.running import run_with_history
from benchmarks.history.scraped_cluster import WEEK_SECONDS, ScrapedCluster
from benchmarks.reporting import print_table
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import Process, free_port, wait_until
from tools.prometheus import backfill, prometheus

CLUSTERS = {
    "dense": {
        "`rightsize`": ["rightsize"],
        # The rule's series has no job.
        "`rightsize`, with no recording rule": ["rightsize", '--prometheus-selector=job!=""'],
        "`report`": ["report"],
    },
    "large": {"`rightsize`": ["rightsize"]},
}
"""The commands that are run on each cluster, by title."""
# The samples go on into the future, so that every run finds current ones.
_SECONDS_AHEAD = 2 * 3600


def measure_cost(cluster: str, data: Path, folder: Path, baseline: Path | None) -> None:
    """`cluster` is a key of CLUSTERS."""
    with (_dense if cluster == "dense" else _large)(data, folder) as (url, items):
        compare(CLUSTERS[cluster], url, items, baseline)


def compare(commands: dict[str, list[str]], url: str, items: list[Json], baseline: Path | None) -> None:
    rows = []
    for title, arguments in commands.items():
        own = _cost(arguments, url, items, THIS_CHECKOUT)
        cells = [f"{figure:.0f}" for figure in own]
        if baseline:
            pairs = zip(own, _cost(arguments, url, items, baseline), strict=True)
            cells = [f"{figure:.0f} of {base:.0f} ({figure / base:.2f}×)" for figure, base in pairs]
        rows.append([title, *cells])
    pods = sum(item["kind"] == "Pod" for item in items)
    print_table([f"A week of {pods:,} pods", "CPU seconds", "Wall seconds", "Peak MiB"], rows)


def _cost(arguments: list[str], url: str, items: list[Json], checkout: Path) -> list[float]:
    """The CPU seconds of the command and Prometheus together, the wall seconds, and the command's MiB."""
    before = _own_metric(url, "process_cpu_seconds_total")
    run = run_with_history(arguments, url, items, checkout)
    of_prometheus = _own_metric(url, "process_cpu_seconds_total") - before
    return [run.cpu_seconds + of_prometheus, run.wall_seconds, run.peak_mib]


def _own_metric(url: str, name: str) -> float:
    """One of Prometheus's metrics about itself."""
    families = text_string_to_metric_families(urllib3.request("GET", f"{url}/metrics").data.decode())
    return next(sample.value for family in families for sample in family.samples if sample.name == name)


@contextmanager
def _dense(data: Path, folder: Path) -> Iterator[tuple[str, list[Json]]]:
    cluster, address = ScrapedCluster(data, 45, time.time(), _SECONDS_AHEAD), f"127.0.0.1:{free_port()}"
    (folder / "empty.json").write_text("{}")
    flags = [
        f"--config.file={folder}/empty.json",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
    ]
    with Process("prometheus", ["prometheus", *flags], folder) as process:
        process.wait_for(lambda: "Server is ready" in process.log())
        url = f"http://{address}"
        cluster.write_to(url)

        def is_idle() -> bool:
            before = _own_metric(url, "process_cpu_seconds_total")
            time.sleep(70)
            return _own_metric(url, "process_cpu_seconds_total") - before < 2

        wait_until("Prometheus to compact its blocks", is_idle, seconds=900)
        yield url, cluster.items


@contextmanager
def _large(data: Path, folder: Path) -> Iterator[tuple[str, list[Json]]]:
    items, cgroups = large_cluster(data, 500)
    backfill(folder, cgroups, int(time.time()) - WEEK_SECONDS + _SECONDS_AHEAD, SCRAPES)
    with prometheus(folder, []) as url:
        yield url, items

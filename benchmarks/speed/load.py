"""A cold start, then calls during polls and scrapes: the slowest of them, CPU, and memory after a relist."""

import time
from collections.abc import Callable

import urllib3

from benchmarks.reporting import print_table, progress
from benchmarks.speed.server import Caller, RunningServer, empty_route, running_server
from benchmarks.speed.traffic import CALL_COLUMNS, call_during_relist, call_for, scraping

CLUSTERS = [(500, 15_000, False), (2000, 60_000, False)]
LARGEST = [(5000, 150_000, False), (5000, 150_000, True)]


def run(clusters: list[tuple[int, int, bool]] = CLUSTERS + LARGEST, seconds: float = 45) -> None:
    """Each cluster is its nodes, its pods, and whether usage comes from Prometheus."""
    sizes, tails = [], []
    for nodes, pods, prometheus in progress(clusters, "Under load"):
        name = f"{nodes:,} nodes, {pods:,} pods{', Prometheus' if prometheus else ''}"
        with running_server(nodes, pods, prometheus=prometheus) as running, empty_route() as empty:
            size, calls = _measure(running, empty, seconds)
        sizes.append([name, *size])
        tails.append([name, *calls])
    print_table(
        ["Cluster", "Ready in", "Only reading the lists", "Peak memory", "Cores at rest", "Cores busy"], sizes
    )
    print_table(["Cluster", *CALL_COLUMNS], tails)


def _measure(running: RunningServer, empty: Caller, seconds: float) -> tuple[list[str], list[str]]:
    def cores(work: Callable[[], object]) -> str:
        cpu, began = running.cpu_seconds(), time.monotonic()
        work()
        return f"{(running.cpu_seconds() - cpu) / (time.monotonic() - began):.2f}"

    at_rest = cores(lambda: time.sleep(seconds * 2 / 3))
    calls: list[str] = []
    with scraping(running.plimsoll.url):
        busy = cores(lambda: calls.extend(call_for(running, empty, seconds)))
        call_during_relist(running, empty)
    running.catch_up()
    peak = running.mebibytes("VmHWM")
    ready, reading = running.seconds_to_ready, _seconds_to_read_lists(running.cluster.url)
    return [f"{ready:.1f} s", f"{reading:.1f} s", f"{peak:.0f} MiB", at_rest, busy], calls


def _seconds_to_read_lists(url: str) -> float:
    """The baseline for a cold start: fetching every page, and decoding none."""
    began = time.monotonic()
    for plural in ("nodes", "pods"):
        token = ""
        while True:
            page = urllib3.request("GET", f"{url}/api/v1/{plural}?limit=500&continue={token}").data
            token = page[:200].decode().partition('"continue":"')[2].partition('"')[0]
            if not token:
                break
    return time.monotonic() - began

"""A cold start, then answers during polls, scrapes and a relist: the slowest of them, memory and CPU."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import urllib3

from benchmarks.reporting import print_table, progress
from benchmarks.speed.subject import WAITING, Caller, Subject, empty_route, subject

CLUSTERS = [(500, 15_000, False), (2000, 60_000, False)]
LARGEST = [(5000, 150_000, False), (5000, 150_000, True)]
PODS_A_SECOND = 100
SCRAPE_SECONDS = 5


def run(clusters: list[tuple[int, int, bool]] = CLUSTERS + LARGEST, seconds: float = 45) -> None:
    """Each cluster is its nodes, its pods, and whether usage comes from Prometheus."""
    sizes, tails = [], []
    for nodes, pods, prometheus in progress(clusters, "Under load"):
        name = f"{nodes:,} nodes, {pods:,} pods{', Prometheus' if prometheus else ''}"
        # On a slow machine Plimsoll steps aside during a long relist, and the table says how often.
        with (
            subject(nodes, pods, prometheus=prometheus, may_step_aside=True) as running,
            empty_route() as empty,
        ):
            size, phases = _measure(running, empty, seconds)
        sizes.append([name, *size])
        tails += [[name, *phase] for phase in phases]
    print_table(
        ["Cluster", "Ready in", "Only reading the lists", "Peak memory", "Cores at rest", "Cores busy"], sizes
    )
    print_table(
        ["Cluster", "During", "For", "p99", "Slowest", "Empty route's p99", "Stepped aside so far"], tails
    )


def _measure(running: Subject, empty: Caller, seconds: float) -> tuple[list[str], list[list[str]]]:
    def cores(work: Callable[[], object]) -> str:
        cpu, began = running.cpu_seconds(), time.monotonic()
        work()
        return f"{(running.cpu_seconds() - cpu) / (time.monotonic() - began):.2f}"

    def relisted() -> bool:
        return running.plimsoll.log().count("listed pods") == 2

    at_rest = cores(lambda: time.sleep(seconds * 2 / 3))
    phases = []
    with _scraping(running.plimsoll.url):
        end = time.monotonic() + seconds
        busy = cores(
            lambda: phases.append(
                ["polls and scrapes", *_calls(running, empty, lambda: time.monotonic() > end)]
            )
        )
        running.replay.expired.value = True
        phases.append(["those and a relist", *_calls(running, empty, relisted)])
    running.catch_up()
    peak = running.mebibytes("VmHWM")
    ready, reading = running.seconds_to_ready, _seconds_to_read_lists(running.replay.url)
    return [f"{ready:.1f} s", f"{reading:.1f} s", f"{peak:.0f} MiB", at_rest, busy], phases


def _calls(running: Subject, empty: Caller, done: Callable[[], bool]) -> list[str]:
    """Paced, so that calls fall evenly on the busy moments and the quiet ones."""
    ours, baseline, began = [], [], time.monotonic()
    while not done():
        for _ in range(PODS_A_SECOND // 2):
            due = time.monotonic() + 1 / PODS_A_SECOND
            body = running.question(WAITING % running.replay.next_pod())
            ours.append(running.place(body))
            baseline.append(empty.seconds_for(("select",), body))
            time.sleep(max(0, due - time.monotonic()))
    seconds = [np.percentile(ours, 99), max(ours), np.percentile(baseline, 99)]
    return [
        f"{time.monotonic() - began:.0f} s, {len(ours):,} calls",
        *(f"{1000 * each:.1f} ms" for each in seconds),
        f"{running.plimsoll.metric('plimsoll_decisions_total', outcome='stepped_aside'):,.0f}",
    ]


@contextmanager
def _scraping(url: str) -> Iterator[None]:
    def scrape() -> None:
        while True:
            urllib3.PoolManager().request("GET", f"{url}/metrics", timeout=30)
            time.sleep(SCRAPE_SECONDS)

    process = multiprocessing.get_context("fork").Process(target=scrape, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _seconds_to_read_lists(url: str) -> float:
    """The baseline for a cold start: fetching every page, and decoding none."""
    began = time.monotonic()
    for plural in ("nodes", "pods"):
        token = ""
        while True:
            page = urllib3.request("GET", f"{url}/api/v1/{plural}?limit=500&continue={token}").data
            if not (token := page[:200].decode().partition('"continue":"')[2].partition('"')[0]):
                break
    return time.monotonic() - began

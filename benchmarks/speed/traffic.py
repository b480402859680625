"""The load on Plimsoll while it is measured: calls at a steady rate, and scrapes of its metrics."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import urllib3

from benchmarks.speed.server import PENDING_POD, Caller, RunningServer

PODS_A_SECOND = 100
SCRAPE_SECONDS = 5
CALL_COLUMNS = ["For", "Calls a second", "p99", "Slowest", "Empty route's p99"]


def call_until(running: RunningServer, empty: Caller, done: Callable[[], bool]) -> list[str]:
    """Call until done, and return the cells of `CALL_COLUMNS`.

    Pods queue behind a slow call, as they do in kube-scheduler.
    """
    ours: list[float] = []
    baseline, began = [], time.monotonic()
    while not done():
        for _ in range(PODS_A_SECOND // 2):
            body = running.request_body(PENDING_POD % running.cluster.next_pod())
            ours.append(running.place(body))
            baseline.append(empty.seconds_for(("select",), body))
            time.sleep(max(0, began + len(ours) / PODS_A_SECOND - time.monotonic()))
    elapsed = time.monotonic() - began
    tails = [np.percentile(ours, 99), max(ours), np.percentile(baseline, 99)]
    return [f"{elapsed:.0f} s", f"{len(ours) / elapsed:.0f}", *(f"{1000 * tail:.1f} ms" for tail in tails)]


def call_for(running: RunningServer, empty: Caller, seconds: float) -> list[str]:
    end = time.monotonic() + seconds
    return call_until(running, empty, lambda: time.monotonic() > end)


def call_during_relist(running: RunningServer, empty: Caller) -> list[str]:
    running.cluster.expired.value = True
    return call_until(running, empty, lambda: running.plimsoll.log().count("listed pods") >= 2)


@contextmanager
def scraping(url: str) -> Iterator[None]:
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

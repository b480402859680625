"""The CPU cost of a watch event, when events are batched and when each is handled as it arrives."""

import tempfile
import threading
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.reporting import print_table, progress
from benchmarks.speed.fake_cluster import ROLLOUT_REPLICAS, FakeCluster
from extender.clients.api_server import watch
from extender.clients.api_server.client import Client
from extender.clients.api_server.outage import OutageLog
from extender.scheduler.cache.cluster_cache import ClusterCache

REPLACEMENTS_A_SECOND, SECONDS, ROUNDS = 300, 3, 7


def run() -> None:
    cluster, cache = FakeCluster(500, ROLLOUT_REPLICAS + 1000), ClusterCache(time.time)
    with tempfile.TemporaryDirectory(prefix="plimsoll-") as name, cluster.serving(Path(name)) as kubeconfig:
        pods = watch.Watch(Client(kubeconfig), cache, watch.kinds(cache)[1], OutageLog(""))
        pods.list_all()
        rounds = [
            [_microseconds_an_event(cluster, pods, pause) for pause in (watch.GATHER_SECONDS, 0)]
            for _ in progress(range(ROUNDS), "Watching")
        ]
    cells = [f"{median(microseconds):.0f} µs" for microseconds in zip(*rounds, strict=True)]
    ratio = median(at_once / gathered for gathered, at_once in rounds)
    print_table(["CPU an event, gathered", "Taken at once", "Ratio"], [[*cells, f"{ratio:.2f}×"]])


def _microseconds_an_event(cluster: FakeCluster, pods: watch.Watch, pause: float) -> float:
    first, began = cluster.replaced.value, time.monotonic()

    def replace_pods() -> None:
        while (seconds := time.monotonic() - began) < SECONDS - 0.1:
            cluster.replaced.value = first + int(seconds * REPLACEMENTS_A_SECOND)
            time.sleep(0.002)

    replacer = threading.Thread(target=replace_pods)
    replacer.start()
    with patch.multiple(watch, GATHER_SECONDS=pause, WATCH_SECONDS=SECONDS):
        cpu = time.thread_time()
        pods.step()
        cpu = time.thread_time() - cpu
    replacer.join()
    return 1e6 * cpu / (2 * int(cluster.replaced.value - first))

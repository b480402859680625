"""What an event of the watch costs, with events left to gather and with each taken as it comes."""

import tempfile
import threading
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.reporting import print_table, progress
from benchmarks.speed.replay import ROLLOUT_REPLICAS, Replay
from extender.clients.api_server import watch
from extender.clients.api_server.client import Client
from extender.clients.api_server.outage import Outage
from extender.scheduler.cache.cluster_cache import ClusterCache

TURNS_A_SECOND, SECONDS, ROUNDS = 300, 3, 7


def run() -> None:
    replay, cache = Replay(500, ROLLOUT_REPLICAS + 1000), ClusterCache(time.time)
    with tempfile.TemporaryDirectory(prefix="plimsoll-") as name, replay.serving(Path(name)) as kubeconfig:
        pods = watch.Watch(Client(kubeconfig), cache, watch.kinds(cache)[1], Outage(""))
        pods.list_all()
        rounds = [
            [_microseconds_an_event(replay, pods, pause) for pause in (watch.GATHER_SECONDS, 0)]
            for _ in progress(range(ROUNDS), "Watching")
        ]
    cells = [f"{median(each):.0f} µs" for each in zip(*rounds, strict=True)]
    ratio = median(at_once / gathered for gathered, at_once in rounds)
    print_table(["CPU an event, gathered", "Taken at once", "Ratio"], [[*cells, f"{ratio:.2f}×"]])


def _microseconds_an_event(replay: Replay, pods: watch.Watch, pause: float) -> float:
    first, began = replay.turns.value, time.monotonic()

    def turn() -> None:
        while (seconds := time.monotonic() - began) < SECONDS - 0.1:
            replay.turns.value = first + int(seconds * TURNS_A_SECOND)
            time.sleep(0.002)

    turning = threading.Thread(target=turn)
    turning.start()
    with patch.multiple(watch, GATHER_SECONDS=pause, WATCH_SECONDS=SECONDS):
        cpu = time.thread_time()
        pods.step()
        cpu = time.thread_time() - cpu
    turning.join()
    return 1e6 * cpu / (2 * int(replay.turns.value - first))

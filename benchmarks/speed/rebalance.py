"""The memory that `rebalance` takes on the largest cluster, in each of its forms."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import print_table
from benchmarks.speed.fake_cluster import FakeCluster
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port

NODES, PODS = 5000, 150_000
# At this ceiling the small nodes are hot, so that both forms have moves to plan.
_FLAGS = ["--scheduler-name=default-scheduler", "--ceiling=30%", "--max-moves=2"]


def run() -> None:
    cluster = FakeCluster(NODES, PODS)
    with tempfile.TemporaryDirectory(prefix="plimsoll-") as name, cluster.serving(Path(name)) as kubeconfig:
        command = [sys.executable, "-m", "extender", "rebalance", f"--kubeconfig={kubeconfig}", *_FLAGS]
        rows = [
            ["`--watch`", *_watching(command, cluster, Path(name))],
            ["A single run", *_once([*command, "--window=1s"])],
        ]
    print_table([f"{NODES:,} nodes, {PODS:,} pods", "Peak memory", "First moves after"], rows)


def _watching(command: list[str], cluster: FakeCluster, folder: Path) -> list[str]:
    address, began = f"127.0.0.1:{free_port()}", time.monotonic()
    with PlimsollProcess(
        [*command, "--watch", "--hot-for=0", f"--metrics-listen={address}"], folder, address
    ) as watcher:
        watcher.wait_for(lambda: "would evict" in watcher.log(), 600)
        seconds, cluster.expired.value = time.monotonic() - began, True
        watcher.wait_for(lambda: watcher.log().count("listed pods") == 2, 600)
        status = Path(f"/proc/{watcher.pid}/status").read_text()
    return [f"{int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MiB", f"{seconds:.0f} s"]


def _once(command: list[str]) -> list[str]:
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read() if process.stdout else ""
        usage = os.wait4(process.pid, 0)[2]
    if "Nothing was changed" not in printed:
        raise RuntimeError(f"it found no move, so the figures would mislead: {printed}")
    return [f"{usage.ru_maxrss / 1024:.0f} MiB", f"{time.monotonic() - began:.0f} s"]

"""Running one of Plimsoll's commands as a process, and measuring it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from extender.commands.demo.sandbox.objects import Json


class HistoryRun(NamedTuple):
    """What a command printed, and what it cost."""

    output: bytes
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def run_with_history(
    arguments: Sequence[str], url: str, items: list[Json], checkout: Path | None = None
) -> HistoryRun:
    """Run a command on these objects and a week from Prometheus. `checkout` has the code, if not this one."""
    with tempfile.TemporaryDirectory() as folder:
        snapshot, answer = Path(folder, "cluster.json"), Path(folder, "answer.json")
        snapshot.write_text(json.dumps(items))
        flags = [f"--snapshot={snapshot}", f"--prometheus-url={url}", "--history=7d", "--output=json"]
        began, cpu_before = time.perf_counter(), _cpu_seconds_of_children()
        with answer.open("w") as output:
            command = [sys.executable, "-m", "extender", *arguments, *flags]
            process = subprocess.Popen(command, stdout=output, cwd=checkout)
        peak_kib = 0
        while process.poll() is None:
            # The kernel's own figure for a child would count what this process had when it forked.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.1)
        if process.returncode:
            raise click.ClickException(f"{arguments[0]} failed")
        wall_seconds, cpu_seconds = time.perf_counter() - began, _cpu_seconds_of_children() - cpu_before
        return HistoryRun(answer.read_bytes(), wall_seconds, cpu_seconds, peak_kib / 1024)


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system

"""Running a command of Plimsoll from this checkout or from a baseline, and measuring what it costs."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

THIS_CHECKOUT = Path(__file__).parent.parent


def _check_checkout(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    # Python would otherwise run the installed package, and compare it with itself.
    if path and not (path / "extender/__main__.py").is_file():
        raise click.BadParameter(f"{path} is not a checkout of Plimsoll")
    return path


baseline_option = click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    callback=_check_checkout,
    metavar="CHECKOUT",
    help="Also run each command from this checkout of Plimsoll, and print the ratios.",
)


class CommandRun(NamedTuple):
    """What a whole command printed and what it took, with starting Python and reading its files."""

    output: bytes
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def run_command(checkout: Path, *arguments: str | Path) -> CommandRun:
    """Run `plimsoll` with the checkout's code. This needs Linux, and may be called from several threads."""
    command, began, peak_kib = [sys.executable, "-m", "extender", *arguments], time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=checkout, stdout=output)
        while True:
            # The kernel's own figure for a child would count what this process had when it forked.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            has_ended, wait_status, usage = os.wait4(process.pid, os.WNOHANG)
            if has_ended:
                break
            time.sleep(0.02)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode:
            raise click.ClickException(f"{arguments[0]} failed in {checkout}")
        output.seek(0)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return CommandRun(output.read(), time.perf_counter() - began, cpu_seconds, peak_kib / 1024)

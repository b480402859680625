"""Reading the usage traces."""

import csv
import gzip
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import click
import numpy as np

from extender.arrays import Floats

STEP_SECONDS = 300
STEPS_A_DAY = 24 * 3600 // STEP_SECONDS


@dataclass(frozen=True)
class Trace:
    """The recorded use of one job or virtual machine."""

    use: Floats
    """Shape (resources, steps): CPU, then memory if recorded. In millicores and bytes if `size` is known."""
    size: tuple[float, float] | None
    """The machine's millicores and bytes. Without them, `use` is in percent."""


@cache
def read_traces(folder: Path) -> list[Trace]:
    """Read `usage.csv.gz`: a row for each series of each job or machine, with samples in t0, t1, …"""
    path = folder / "usage.csv.gz"
    rows: dict[str, dict[str, dict[str, str]]] = {}
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                rows.setdefault(row.get("job") or row["vm"], {})[row["series"]] = row
        traces = [_trace(series) for series in rows.values()]
    except (OSError, EOFError, KeyError, ValueError) as error:
        raise click.ClickException(f"{path} is not a usage trace: {error}") from None
    if not traces or traces[0].use.shape[1] <= STEPS_A_DAY:
        raise click.ClickException(f"{path} must cover more than a day")
    return traces


def _trace(series: dict[str, dict[str, str]]) -> Trace:
    cpu = series["cpu_percent"]
    if "cores" not in cpu:
        rows = [_samples(series[name]) for name in ("cpu_percent", "memory_percent") if name in series]
        return Trace(np.array(rows), None)
    size = 1000 * float(cpu["cores"]), 2**20 * float(cpu["memory_mib"])
    return Trace(np.array([_samples(cpu) * size[0] / 100, _samples(series["memory_used_mib"]) * 2**20]), size)


_SAMPLE_COLUMN = re.compile(r"t\d+")


def _samples(row: dict[str, str]) -> Floats:
    """A row's samples. A missing one repeats the one before it."""
    samples = [0.0]
    for column, text in row.items():
        if _SAMPLE_COLUMN.fullmatch(column):
            samples.append(float(text) if text else samples[-1])
    return np.array(samples[1:])

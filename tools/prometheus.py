"""A real Prometheus or VictoriaMetrics on loopback, and days of samples in cAdvisor's shape."""

import json
import re
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import urllib3

from extender.arrays import Floats
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import Process, free_port
from extender.commands.demo.sandbox.programs import UnavailableError

SCRAPE_SECONDS = 300
# promtool rereads its whole input for each block, so each input file holds one block, of a size it allows.
_BLOCK_SECONDS = 18 * 3600


class Cgroup(NamedTuple):
    """The usage over time of one container, or with the label id="/", of a whole node."""

    labels: dict[str, str]
    first_scrape: int
    """The index of the scrape that the first column of `use` belongs to."""
    use: Floats
    """Shape (2, scrapes): a row of millicores and a row of bytes."""
    missed: range = range(0)
    """The indices of scrapes that have no sample of this cgroup."""


class Gauge(NamedTuple):
    """A series that has a constant value over a range of scrapes."""

    metric: str
    labels: dict[str, str]
    scrapes: range
    value: float


def find_programs() -> Path:
    found = shutil.which("prometheus")
    if not found or not shutil.which("promtool"):
        raise UnavailableError(
            "prometheus and promtool are missing: install Debian's or Ubuntu's package prometheus"
        )
    return Path(found).parent


@contextmanager
def prometheus(
    folder: Path, jobs: Sequence[Json], history: Sequence[str] = (), extra_flags: Sequence[str] = ()
) -> Iterator[str]:
    """Run Prometheus and yield its URL. `history` is OpenMetrics lines with timestamps, to load first."""
    if history:
        _load(folder, iter(f"{line}\n" for line in history))
    (folder / "prometheus.json").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})
    )
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={folder}/prometheus.json",
        f"--storage.tsdb.path={folder}/data",
        "--storage.tsdb.max-block-duration=2h",
        *extra_flags,
    ]
    with Process("prometheus", ["prometheus", *flags, f"--web.listen-address={address}"], folder) as process:
        process.wait_for(lambda: "Server is ready" in process.log())
        yield f"http://{address}"


def find_victoria_metrics() -> Path:
    if not (found := shutil.which("victoria-metrics")):
        raise UnavailableError(
            "VictoriaMetrics is missing: install Debian's or Ubuntu's package victoria-metrics"
        )
    return Path(found)


@contextmanager
def victoria_metrics(folder: Path, series: Sequence[Json], extra_flags: Sequence[str] = ()) -> Iterator[str]:
    """Run VictoriaMetrics and yield its URL. `series` is a matrix from Prometheus's API, to load first."""
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-storageDataPath={folder}/data", f"-httpListenAddr={address}", "-retentionPeriod=100y"]
    lines = (
        {
            "metric": one["metric"],
            "timestamps": [round(1000 * at) for at, _ in one["values"]],
            "values": [float(value) for _, value in one["values"]],
        }
        for one in series
    )
    with Process("victoria-metrics", ["victoria-metrics", *flags, *extra_flags], folder) as process:
        process.wait_for(lambda: "started VictoriaMetrics" in process.log())
        url, retries = f"http://{address}", urllib3.Retry(connect=5, backoff_factor=0.1)
        body = "\n".join(map(json.dumps, lines))
        urllib3.request("POST", f"{url}/api/v1/import", body=body, retries=retries, timeout=60)

        def has_every_sample() -> bool:
            urllib3.request("GET", f"{url}/internal/force_flush", timeout=60)
            metrics = urllib3.request("GET", f"{url}/metrics", timeout=60).data.decode()
            rows = re.findall(r'^vm_rows{type="storage/\w+"} (\d+)$', metrics, re.MULTILINE)
            return sum(map(int, rows)) == sum(len(one["values"]) for one in series)

        process.wait_for(has_every_sample)
        yield url


def backfill(
    folder: Path,
    cgroups: Sequence[Cgroup],
    start: int,
    scrapes: int,
    outage: range = range(0),
    gauges: Sequence[Gauge] = (),
    scrape_seconds: int = SCRAPE_SECONDS,
) -> None:
    """Write samples from Unix time `start` into the folder's database, except for the scrapes in `outage`."""
    times = start + scrape_seconds * np.arange(scrapes)
    line_endings = [f" {at}\n" for at in times.tolist()]

    def series(metric: str, labels: dict[str, str], indices: list[int], values: Floats) -> str:
        pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
        name = f"{metric}{{{pairs}}} "
        samples = zip(values.round(3).tolist(), indices, strict=True)
        return "".join([f"{name}{value:.15g}{line_endings[scrape]}" for value, scrape in samples])

    def lines(wanted: list[int]) -> Iterator[str]:
        for labels, first, use, missed in cgroups:
            indices = wanted[bisect_left(wanted, first) : bisect_left(wanted, first + use.shape[1])]
            if missed:
                indices = [scrape for scrape in indices if scrape not in missed]
            if indices:
                seconds = use[0].cumsum(dtype=float) * scrape_seconds / 1000
                columns = np.subtract(indices, first)
                yield series("container_cpu_usage_seconds_total", labels, indices, seconds[columns])
                yield series("container_memory_working_set_bytes", labels, indices, use[1, columns].round())
        for metric, labels, span, value in gauges:
            indices = [scrape for scrape in wanted if scrape in span]
            yield series(metric, labels, indices, np.full(len(indices), float(value)))

    for block in np.unique(times // _BLOCK_SECONDS):
        in_block = np.flatnonzero(times // _BLOCK_SECONDS == block).tolist()
        _load(folder, lines([scrape for scrape in in_block if scrape not in outage]))


def _load(folder: Path, text: Iterator[str]) -> None:
    with (folder / "history").open("w") as file:
        file.writelines(text)
        file.write("# EOF\n")
    command = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        f"--max-block-duration={_BLOCK_SECONDS}s",
        "openmetrics",
    ]
    subprocess.run([*command, folder / "history", folder / "data"], check=True, capture_output=True)

"""A real Prometheus on loopback, and days of samples for it in cAdvisor's shape."""

import json
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from extender.arrays import Floats
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import Process, free_port
from extender.commands.demo.sandbox.programs import UnavailableError

SCRAPE_SECONDS = 300
# promtool reads its whole file again for each block, so a file holds just one, of a size that it allows.
_BLOCK_SECONDS = 18 * 3600


class Cgroup(NamedTuple):
    """This is one container, or with the label id="/", a whole machine."""

    labels: dict[str, str]
    first_scrape: int
    use: Floats
    """This has a row of millicores and a row of bytes, with a column for each scrape."""
    missed: range = range(0)


class Gauge(NamedTuple):
    """This has one value over some scrapes."""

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
def prometheus(folder: Path, jobs: Sequence[Json], history: Sequence[str] = ()) -> Iterator[str]:
    """`history` is OpenMetrics lines with times, to be there from the start."""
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
    ]
    with Process("prometheus", ["prometheus", *flags, f"--web.listen-address={address}"], folder) as process:
        process.wait_for(lambda: "Server is ready" in process.log())
        yield f"http://{address}"


def backfill(
    folder: Path,
    cgroups: Sequence[Cgroup],
    start: int,
    scrapes: int,
    outage: range = range(0),
    gauges: Sequence[Gauge] = (),
) -> None:
    """Give the Prometheus of this folder a past. It missed the scrapes of the outage."""
    times = start + SCRAPE_SECONDS * np.arange(scrapes)
    stamps = [f" {at}\n" for at in times.tolist()]

    def series(metric: str, labels: dict[str, str], own: list[int], values: Floats) -> str:
        name = f"{metric}{{{','.join(f'{key}={json.dumps(value)}' for key, value in labels.items())}}} "
        return "".join(
            [f"{name}{v:.15g}{stamps[n]}" for v, n in zip(values.round(3).tolist(), own, strict=True)]
        )

    def lines(wanted: list[int]) -> Iterator[str]:
        for labels, first, use, missed in cgroups:
            own = wanted[bisect_left(wanted, first) : bisect_left(wanted, first + use.shape[1])]
            if own := [scrape for scrape in own if scrape not in missed] if missed else own:
                seconds, columns = use[0].cumsum(dtype=float) * SCRAPE_SECONDS / 1000, np.subtract(own, first)
                yield series("container_cpu_usage_seconds_total", labels, own, seconds[columns])
                yield series("container_memory_working_set_bytes", labels, own, use[1, columns].round())
        for metric, labels, span, value in gauges:
            own = [scrape for scrape in wanted if scrape in span]
            yield series(metric, labels, own, np.full(len(own), float(value)))

    for block in np.unique(times // _BLOCK_SECONDS):
        _load(
            folder,
            lines([n for n in np.flatnonzero(times // _BLOCK_SECONDS == block).tolist() if n not in outage]),
        )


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

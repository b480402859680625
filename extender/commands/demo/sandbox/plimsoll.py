"""Running `plimsoll serve` as a child process, and reading its probes and metrics."""

import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from extender.commands.demo.sandbox.process import Process, free_port


def total(exposition: str, name: str, **labels: str) -> float:
    """The sum of a metric's samples that have these labels, from text in Prometheus's format."""
    lines = "\n".join(line for line in exposition.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    )


class PlimsollProcess(Process):
    """A child process that serves Plimsoll's HTTP routes at `url`."""

    def __init__(self, command: Sequence[str | Path], folder: Path, address: str | None = None) -> None:
        address = address or f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        super().__init__("plimsoll", command, folder, {"PLIMSOLL_LISTEN": address})

    def __exit__(self, *_: object) -> None:
        # SIGINT lets gunicorn reap its worker, which SIGKILL would leave to init.
        with suppress(subprocess.TimeoutExpired):
            self.terminate(2, signal.SIGINT)
        self.kill()

    def status(self, route: str) -> int:
        """The HTTP status of a GET, or 0 if there is no answer."""
        try:
            return urllib3.request("GET", self.url + route, retries=False, timeout=5).status
        except urllib3.exceptions.HTTPError:
            return 0

    def wait_until_ready(self, seconds: float = 120) -> None:
        self.wait_for(lambda: self.status("/readyz") == 200, seconds)

    def metric(self, name: str, **labels: str) -> float:
        return total(urllib3.request("GET", f"{self.url}/metrics", timeout=30).data.decode(), name, **labels)

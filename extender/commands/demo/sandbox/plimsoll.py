"""A running `plimsoll serve`, seen from outside."""

import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from extender.commands.demo.sandbox.process import Process, free_port


def total(exposition: str, name: str, **labels: str) -> float:
    """The sum of the samples of this name that have these labels."""
    lines = "\n".join(line for line in exposition.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Plimsoll(Process):
    def __init__(self, command: Sequence[str | Path], folder: Path, address: str | None = None) -> None:
        address = address or f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        super().__init__("plimsoll", command, folder, {"PLIMSOLL_LISTEN": address})

    def __exit__(self, *_: object) -> None:
        # Asked to stop, gunicorn reaps its worker. Killed, it would leave that to init.
        with suppress(subprocess.TimeoutExpired):
            self.terminate(2, signal.SIGINT)
        self.kill()

    def status(self, route: str) -> int:
        """0 if there is no answer."""
        try:
            return urllib3.request("GET", self.url + route, retries=False, timeout=5).status
        except urllib3.exceptions.HTTPError:
            return 0

    def wait_until_ready(self, seconds: float = 120) -> None:
        self.wait_for(lambda: self.status("/readyz") == 200, seconds)

    def metric(self, name: str, **labels: str) -> float:
        return total(urllib3.request("GET", f"{self.url}/metrics", timeout=30).data.decode(), name, **labels)

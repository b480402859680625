"""Child processes that never outlive their parent, and helpers for ports and waiting."""

import ctypes
import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL, SIGTERM
from typing import Self, TypeVar

from extender.model.errors import PlimsollError

_T = TypeVar("_T")
_PR_SET_PDEATHSIG = 1
_given_ports: set[int] = set()


class SandboxError(PlimsollError):
    """A sandbox process stopped, a wait timed out, or a step did not have the expected effect."""


def free_port() -> int:
    """An unused loopback port that no earlier call returned."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
            # Reserve the port by leaving a connection in TIME_WAIT. For a minute the kernel will not pick it
            # for another process, but a server can still bind it by number.
            with socket.create_connection(probe.getsockname()):
                probe.accept()[0].close()
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def wait_until(what: str, check: Callable[[], _T | None], seconds: float = 60, every: float = 0.05) -> _T:
    """Call `check` every `every` seconds until its result is truthy, and return that result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise SandboxError(f"waited {seconds:.0f} s for {what}")
        time.sleep(every)
    return result


class Process:
    """A child process that logs to a file in `folder`, and is killed when its `with` block ends.

    Start it from the main thread, because the kernel kills it when the thread that started it ends.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        folder: Path,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self._log = folder / f"{name}-{time.monotonic_ns()}.log"
        # Neither the user's settings nor their proxy belong in the sandbox.
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("PLIMSOLL_", "ETCD_", "KUBE")) and not key.lower().endswith("_proxy")
        }
        prctl = ctypes.CDLL(None).prctl
        with self._log.open("wb") as log:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=inherited | dict(environment or {}),
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(SIGKILL)),
            )
        self.pid = self._popen.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, ready: Callable[[], object], seconds: float = 60) -> None:
        def check() -> object:
            if self._popen.poll() is not None:
                raise SandboxError(f"{self.name} stopped: {' '.join(self.log().splitlines()[-2:])}")
            return ready()

        wait_until(f"{self.name} to start", check, seconds)

    def signal(self, number: int) -> None:
        """Send a signal to the process and its children."""
        if self._popen.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def terminate(self, seconds: float = 15, number: int = SIGTERM) -> int:
        """Signal the process to stop, wait for it, and return its exit code."""
        self._popen.send_signal(number)
        return self.wait(seconds)

    def wait(self, seconds: float) -> int:
        return self._popen.wait(seconds)

    def kill(self) -> None:
        self.signal(SIGKILL)
        self._popen.wait()

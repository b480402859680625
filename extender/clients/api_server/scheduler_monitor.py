"""Polling the kube-scheduler that this Plimsoll serves, for leadership and for version skew."""

import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import msgspec

from extender import logs
from extender.clients.api_server.client import Client
from extender.clients.api_server.leases import get_lease
from extender.clients.api_server.outage import OutageLog
from extender.model import api
from extender.model.errors import PlimsollError, reading

POLL_SECONDS = 5
# Well past the lease's own 15 s, to allow for our polling and for clocks that differ a little.
_ABANDONED_SECONDS = 60


@dataclass(frozen=True)
class MonitorSettings:
    """What to monitor. A field that is None turns its check off."""

    lease: tuple[str, str] | None = None
    """The namespace and name of kube-scheduler's leader election lease."""
    minor_version: int | None = None
    """kube-scheduler's minor version, such as 34."""


class _Version(api.Object):
    git_version: str
    emulation_minor: str | None = None

    @property
    def served_minor(self) -> int | None:
        """An API server that emulates an older version serves only that version's APIs."""
        return minor_version(f"1.{self.emulation_minor}" if self.emulation_minor else self.git_version)


def minor_version(version: str) -> int | None:
    """The minor version, such as 34 for `v1.34.3-eks-abc` or `1.34`."""
    match = re.match(r"v?1\.(\d{1,4})\b", version)
    return int(match[1]) if match else None


class SchedulerMonitor:
    """Tracks whether our kube-scheduler is the leader, and how far the API server is ahead of it."""

    def __init__(
        self, client: Client, settings: MonitorSettings, clock: Callable[[], float] = time.time
    ) -> None:
        self.version_skew: int | None = None
        """How many minor versions the API server is ahead."""
        self._client = client
        self._settings = settings
        self._clock = clock
        self._renewed_by_us_at = 0.0
        self._outage = OutageLog("the scheduler's lease and the cluster's version can be read again")

    @property
    def is_leader(self) -> bool:
        return not self._settings.lease or self._clock() - self._renewed_by_us_at < _ABANDONED_SECONDS

    def run(self) -> NoReturn:
        while True:
            self.step()
            time.sleep(POLL_SECONDS)

    def step(self) -> None:
        led = self.is_leader
        for part, check in {"lease": self._check_lease, "version": self._check_version}.items():
            try:
                with reading(f"the {part}"):
                    check()
                self._outage.worked(part)
            except PlimsollError as error:
                self._outage.failed(part, str(error))
        if self.is_leader != led:
            logs.info("this replica is active" if self.is_leader else "this replica stands by")

    def _check_lease(self) -> None:
        if self._settings.lease:
            spec = get_lease(self._client, *self._settings.lease).spec
            # kube-scheduler's identity starts with its hostname, which is also ours.
            ours = (spec.holder_identity or "").rpartition("_")[0] == socket.gethostname()
            self._renewed_by_us_at = spec.renew_time.timestamp() if ours and spec.renew_time else 0.0

    def _check_version(self) -> None:
        if self._settings.minor_version is not None:
            version = msgspec.json.decode(self._client.request("GET", "/version"), type=_Version)
            server = version.served_minor
            self.version_skew = None if server is None else server - self._settings.minor_version

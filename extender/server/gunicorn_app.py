"""Running the app under gunicorn: one worker, because there is one cache."""

import ctypes
import gc
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from extender import __version__, logs
from extender.model.errors import PlimsollError
from extender.scheduler.scheduler import Scheduler
from extender.server.app import create_app, create_metrics_app
from extender.server.connections import KEEP_ALIVE_SECONDS
from extender.server.feed import ServerFeed
from extender.server.listening import Address, Tls
from extender.server.metrics import Metrics
from extender.server.worker import Site, Worker

# Together these stay well under the usual limit of 1,024 open files.
MAX_CONNECTIONS = 256
MAX_MONITORING_CONNECTIONS = 64
# A request releases the GIL a dozen times or more, and each time it may wait this long to get it back from
# a thread that polls, lists or scrapes. Python's default is 5 ms.
SWITCH_SECONDS = 0.0002
# With this exit code from a worker, gunicorn stops instead of starting another.
_WORKER_BOOT_ERROR = 3
# The parameters of glibc's mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def serve(
    build: Callable[[], tuple[Scheduler, ServerFeed, Metrics]],
    listen: Address,
    tls: Tls | None,
    metrics_listen: Address | None,
) -> None:
    """Serve until the process is told to stop.

    `build` runs in the worker, since threads do not survive a fork, and again in any later worker.
    """
    if tls:
        tls.server_context()  # Fail now if the files are unusable, and not at the first connection.
    listeners = {"listen": listen.listen()}
    if metrics_listen:
        listeners["metrics"] = metrics_listen.listen()
    addresses = {name: Address.of(listener) for name, listener in listeners.items()}

    def load() -> list[Site]:
        try:
            scheduler, feed, metrics = build()
        except PlimsollError as error:
            logs.warning(str(error))
            raise SystemExit(_WORKER_BOOT_ERROR) from None
        logs.info("serving", version=__version__, **addresses)
        feed.start()
        sites = [Site(create_app(scheduler, feed, metrics), MAX_CONNECTIONS, tls)]
        if metrics_listen:
            sites.append(Site(create_metrics_app(scheduler, feed, metrics), MAX_MONITORING_CONNECTIONS))
        return sites

    _limit_memory_growth()
    run_sites(load, list(listeners.values()))


def _limit_memory_growth() -> None:
    # The worker shares the master's pages until it writes to them, which a garbage collection would do.
    gc.freeze()
    # glibc gives each thread an arena, which never shrinks. Under the GIL, one arena is enough.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        # By default glibc raises these thresholds, and a poll's large arrays then fragment the heap.
        mallopt(_M_MMAP_THRESHOLD, 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**22)


def run_sites(load: Callable[[], Sequence[Site]], listeners: Sequence[socket.socket]) -> None:
    """Run gunicorn on the listening sockets. `load` returns a site for each, in the same order."""
    sys.setswitchinterval(SWITCH_SECONDS)
    settings: dict[str, Any] = {
        "bind": [f"fd://{listener.detach()}" for listener in listeners],
        "workers": 1,
        "worker_class": Worker,
        "keepalive": KEEP_ALIVE_SECONDS,
        "graceful_timeout": 3,
        "control_socket_disable": True,
        "logger_class": _Logger,
        "on_exit": lambda _arbiter: logs.info("stopped"),
    }
    _Application(load, settings).run()


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, load: Callable[[], Sequence[Site]], settings: dict[str, Any]) -> None:
        self.load = load
        self._settings = settings
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)


class _Logger(Logger):  # type: ignore[misc]
    """Passes gunicorn's warnings to Plimsoll's log handler, so that they have the same format."""

    def setup(self, _config: object) -> None:
        self.loglevel = logging.WARNING
        self.error_log.setLevel(logging.WARNING)
        self.error_log.propagate = True

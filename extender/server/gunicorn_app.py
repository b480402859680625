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
from extender.server.app import create_app, create_monitoring_app
from extender.server.connections import KEEP_ALIVE_SECONDS
from extender.server.feed import Feed
from extender.server.listening import Address, Tls
from extender.server.metrics import Metrics
from extender.server.worker import Site, Worker

# Together these stay well under the usual limit of 1,024 open files.
MAX_CONNECTIONS = 256
MAX_MONITORING_CONNECTIONS = 64
# An answer gives up Python's interpreter lock a dozen times or more, and each time it must wait this long for
# a poll, a list or a scrape to give it back. The default is 5 ms.
SWITCH_SECONDS = 0.0002
_WORKER_BOOT_ERROR = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def serve(
    build: Callable[[], tuple[Scheduler, Feed, Metrics]],
    listen: Address,
    tls: Tls | None,
    metrics_listen: Address | None,
) -> None:
    """`build` runs in the worker, since threads do not survive a fork, and again in any later worker."""
    if tls:
        tls.server_context()
    listeners = {"listen": listen.listen()} | ({"metrics": metrics_listen.listen()} if metrics_listen else {})
    where = {name: Address.of(listener) for name, listener in listeners.items()}

    def load() -> list[Site]:
        try:
            scheduler, feed, metrics = build()
        except PlimsollError as error:
            logs.warning(str(error))
            raise SystemExit(_WORKER_BOOT_ERROR) from None
        logs.info("serving", version=__version__, **where)
        feed.start()
        sites = [Site(create_app(scheduler, feed, metrics), MAX_CONNECTIONS, tls)]
        if metrics_listen:
            sites.append(Site(create_monitoring_app(scheduler, feed, metrics), MAX_MONITORING_CONNECTIONS))
        return sites

    _keep_memory_from_creeping()
    run_sites(load, list(listeners.values()))


def _keep_memory_from_creeping() -> None:
    # The worker shares the master's pages until it writes to them, as a collection would to every object.
    gc.freeze()
    # glibc gives each thread a heap, and each keeps the most that it ever held. Ours run one at a time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        # Left to itself it soon puts a poll's large arrays in the heap too, where they leave holes.
        mallopt(_M_MMAP_THRESHOLD, 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**22)


def run_sites(load: Callable[[], Sequence[Site]], listeners: Sequence[socket.socket]) -> None:
    """`load` gives a site for each listener."""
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
    """Passes gunicorn's warnings to our handler, to come out in the same format."""

    def setup(self, _config: object) -> None:
        self.loglevel = logging.WARNING
        self.error_log.setLevel(logging.WARNING)
        self.error_log.propagate = True

"""Running the app under gunicorn: one worker, because there is one ledger."""

import ctypes
import gc
import logging
import socket
import sys
from collections.abc import Callable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from extender import __version__, logs
from extender.cluster.feed import Feed
from extender.model.errors import PlimsollError
from extender.scheduling import Scheduler
from extender.web.app import create_app, create_monitoring_app
from extender.web.listening import Address, Tls
from extender.web.metrics import Metrics

# Go keeps an idle connection for 90 s, and does not resend a POST on one that we have closed.
KEEP_ALIVE_SECONDS = 120
# An answer gives up Python's interpreter lock a dozen times or more, and each time it must wait this long for
# a poll, a list or a scrape to give it back. The default is 5 ms.
SWITCH_SECONDS = 0.0002
_WORKER_BOOT_ERROR = 3
_M_ARENA_MAX = -8


def serve(
    build: Callable[[], tuple[Scheduler, Feed, Metrics]],
    listen: Address,
    tls: Tls | None,
    metrics_listen: Address | None,
) -> None:
    """`build` runs in the worker, since threads do not survive a fork, and again in any later worker."""
    if tls:
        tls.server_context()
    listener = listen.listen()
    monitoring_listener = metrics_listen.listen() if metrics_listen else None
    where = {"listen": Address.of(listener)}
    if monitoring_listener:
        where["metrics"] = Address.of(monitoring_listener)

    def load() -> Flask:
        try:
            scheduler, feed, metrics = build()
        except PlimsollError as error:
            logs.warning(str(error))
            raise SystemExit(_WORKER_BOOT_ERROR) from None
        if monitoring_listener:
            app = create_monitoring_app(scheduler, feed, metrics)
            feed.spawn("metrics-listener", _MonitoringServer(monitoring_listener, app).serve_forever)
        logs.info("serving", version=__version__, **where)
        feed.start()
        return create_app(scheduler, feed, metrics)

    _keep_memory_from_creeping()
    run_app(load, listener, tls)


def _keep_memory_from_creeping() -> None:
    # The worker shares the master's pages until it writes to them, as a collection would to every object.
    gc.freeze()
    # glibc gives each thread a heap, and each keeps the most that it ever held. Ours run one at a time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def run_app(load: Callable[[], Flask], listener: socket.socket, tls: Tls | None = None) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    settings: dict[str, Any] = {
        "bind": f"fd://{listener.detach()}",
        "workers": 1,
        "worker_class": "gthread",
        # Bindings of pinned pods wait on the API server, and must leave a thread for decisions.
        "threads": 64,
        "keepalive": KEEP_ALIVE_SECONDS,
        "graceful_timeout": 3,
        "control_socket_disable": True,
        "logger_class": _Logger,
        "on_exit": lambda _arbiter: logs.info("stopped"),
    }
    if tls:
        settings |= {"certfile": str(tls.cert), "ssl_context": lambda _config, _default: tls.server_context()}
    _Application(load, settings).run()


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, load: Callable[[], Flask], settings: dict[str, Any]) -> None:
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


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        pass


class _MonitoringServer(ThreadingMixIn, WSGIServer):
    """Not gunicorn, whose TLS would cover this port too, and whose threads slow scrapers could use up."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, listener: socket.socket, app: Flask) -> None:
        address = Address.of(listener)
        super().__init__((address.host, address.port), _QuietHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.server_name, self.server_port = address.host, address.port
        self.setup_environ()
        self.set_app(app)

    def handle_error(self, request: object, client_address: object) -> None:
        """The app answers for its own errors. What is left is a client that hung up or timed out."""

"""The app for /metrics, /healthz and /readyz, which both `serve` and `rebalance --watch` use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.exposition import ThreadingWSGIServer

from extender.server.connections import SILENCE_SECONDS
from extender.server.feed import CacheFeed
from extender.server.listening import Address
from extender.server.responses import error_response, handle_exception, json_response

# A scrape of a large cluster takes real CPU, which many at once would take from decisions.
MAX_SCRAPES_AT_ONCE = 4


def create_monitoring_app(
    registry: CollectorRegistry, feed: CacheFeed, liveness_problem: Callable[[], str | None]
) -> Flask:
    """An app with only the metrics and the probes, which is safe to expose to the cluster's network.

    `liveness_problem` returns why the process should be restarted, or None while it is healthy.
    """
    app = Flask("plimsoll", static_folder=None)
    app.register_error_handler(Exception, handle_exception)
    scrapes = threading.Semaphore(MAX_SCRAPES_AT_ONCE)

    @app.get("/metrics")
    def scrape() -> Response:
        if not scrapes.acquire(blocking=False):
            return error_response(f"{MAX_SCRAPES_AT_ONCE} scrapes are under way already", 503)
        try:
            return Response(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
        finally:
            scrapes.release()

    @app.get("/healthz")
    def liveness() -> Response:
        if problem := liveness_problem():
            return error_response(problem, 503)
        return json_response({"status": "ok"})

    @app.get("/readyz")
    def readiness() -> Response:
        if not feed.ready():
            return error_response("the cluster has not been read yet", 503)
        return json_response({"status": "ok"})

    return app


@contextmanager
def serve_in_thread(app: Flask, address: Address) -> Iterator[None]:
    """Serve `app` from a background thread until the block ends.

    It is for a command that does its own work in the main thread, which gunicorn would take over.
    """
    with _QuietServer((address.host, address.port), _QuietHandler, bind_and_activate=False) as server:
        # Use the socket from `Address.listen`, which supports IPv6 and reports errors clearly.
        server.socket.close()
        server.socket = address.listen()
        server.server_name = address.host
        server.server_port = address.port
        server.setup_environ()
        server.set_app(app)
        threading.Thread(target=server.serve_forever, name="monitoring", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _QuietHandler(WSGIRequestHandler):
    timeout = SILENCE_SECONDS

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: a line for each probe would fill the log."""


class _QuietServer(ThreadingWSGIServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log nothing when a client disconnects or times out."""

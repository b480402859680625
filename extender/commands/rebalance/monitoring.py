"""The probes and the metrics of `rebalance --watch`."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from extender.commands.rebalance.controller import Controller, Pause
from extender.commands.rebalance.floor.floor_count import Hold
from extender.commands.rebalance.floor.floors import FloorKeeper
from extender.server.connections import SILENCE_SECONDS
from extender.server.feed import CacheFeed
from extender.server.listening import Address
from extender.server.metrics import counter, gauge

# It looks at the cluster between any two calls that could be slow, so this long without a look is a hang.
HUNG_SECONDS = 900


class _State(Collector):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        controller = self._controller
        results = {(str(why), what.replace(" ", "_")): n for (why, what), n in controller.results.items()}
        yield counter(
            "rebalance_evictions", "Moves, by why and by what came of them.", results, "reason", "result"
        )
        meaning = "Replacements that became available, and then did not stay Ready."
        yield counter("rebalance_replacements_failed", meaning, {(): controller.failed_while_warming})
        waiting = {(): len(controller.monitor.hot)}
        yield gauge(
            "rebalance_nodes_waiting", "Nodes that have been hot for long enough to need relief.", waiting
        )
        yield gauge(
            "rebalance_pods_left", "Pods left on those nodes, by why.", controller.pods_left(), "reason"
        )
        pauses = {each.value: each is controller.pause for each in Pause}
        yield gauge("rebalance_paused", "1 for the reason why nothing may be evicted now.", pauses, "reason")
        staying = {(): len(controller.emptied.staying)}
        yield gauge("rebalance_nodes_not_removed", "Emptied nodes that should have gone by now.", staying)
        yield from _floors(controller.floors.keepers)


def _floors(keepers: Sequence[FloorKeeper]) -> Iterator[Metric]:
    for name, field, meaning in [
        ("nodes", "replicas", "The floor's replicas."),
        ("nodes_wanted", "wanted", "The nodes that use calls for now."),
        ("max_nodes", "floor.maximum", "The most that the floor may have."),
        ("pods_pending", "pending", "The floor's replicas that have no node."),
    ]:
        known = {each.floor.pool: n for each in keepers if (n := attrgetter(field)(each)) is not None}
        yield gauge(f"floor_{name}", meaning, known, "pool")
    changes = {(each.floor.pool, way): count for each in keepers for way, count in each.changes.items()}
    yield counter("floor_changes", "Changes of the floor's replicas.", changes, "pool", "direction")
    holds = {(each.floor.pool, hold.value): hold is each.hold for each in keepers for hold in Hold}
    yield gauge("floor_held", "1 for the reason why the floor does not follow use.", holds, "pool", "reason")


def create_app(controller: Controller, feed: CacheFeed) -> Flask:
    app, registry = Flask("plimsoll", static_folder=None), CollectorRegistry()
    registry.register(_State(controller))
    ProcessCollector(registry=registry)

    def probe(problem: str | None) -> tuple[dict[str, str], int]:
        return ({"Error": problem}, 503) if problem else ({"status": "ok"}, 200)

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz")
    def health() -> tuple[dict[str, str], int]:
        is_stuck = feed.ready() and time.time() - controller.monitor.looked_at > HUNG_SECONDS
        return probe("the controller is stuck" if is_stuck else None)

    @app.get("/readyz")
    def readiness() -> tuple[dict[str, str], int]:
        return probe(None if feed.ready() else "the cluster has not been read yet")

    return app


class _Handler(WSGIRequestHandler):
    timeout = SILENCE_SECONDS

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each probe would drown the rest."""


class _Server(ThreadingWSGIServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up or stays silent is no news."""


@contextmanager
def monitoring(address: Address, controller: Controller, feed: CacheFeed) -> Iterator[None]:
    """This is prometheus-client's own server. Under gunicorn the controller would be in a worker."""
    with _Server((address.host, address.port), _Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.server_name, server.server_port = address.listen(), address.host, address.port
        server.setup_environ()
        server.set_app(create_app(controller, feed))
        threading.Thread(target=server.serve_forever, name="monitoring", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

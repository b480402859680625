"""The probes and the metrics of `rebalance --watch`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter

from flask import Flask
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from extender.commands.rebalance.controller import Controller, Pause
from extender.commands.rebalance.floor.floor_count import Hold
from extender.commands.rebalance.floor.floors import FloorKeeper
from extender.server.feed import CacheFeed
from extender.server.listening import Address
from extender.server.metrics import counter, gauge
from extender.server.monitoring import create_monitoring_app, serve_in_thread

# The controller reads the nodes between any two calls that could be slow, so a gap this long is a hang.
HUNG_SECONDS = 900


class _ControllerCollector(Collector):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        controller = self._controller
        results = {
            (str(reason), result.replace(" ", "_")): count
            for (reason, result), count in controller.results.items()
        }
        yield counter(
            "rebalance_evictions", "Moves, by why and by what came of them.", results, "reason", "result"
        )
        help_text = "Replacements that became available, and then did not stay Ready."
        yield counter("rebalance_replacements_failed", help_text, {(): controller.failed_while_warming})
        waiting = {(): len(controller.monitor.hot)}
        yield gauge(
            "rebalance_nodes_waiting", "Nodes that have been hot for long enough to need relief.", waiting
        )
        yield gauge(
            "rebalance_pods_left", "Pods left on those nodes, by why.", controller.pods_left(), "reason"
        )
        pauses = {pause.value: pause is controller.pause for pause in Pause}
        yield gauge("rebalance_paused", "1 for the reason why nothing may be evicted now.", pauses, "reason")
        staying = {(): len(controller.emptied.staying)}
        yield gauge("rebalance_nodes_not_removed", "Emptied nodes that should have gone by now.", staying)
        yield from _floor_metrics(controller.floors.keepers)


def _floor_metrics(managers: Sequence[FloorKeeper]) -> Iterator[Metric]:
    for name, field, help_text in [
        ("nodes", "replicas", "The floor's replicas."),
        ("nodes_wanted", "wanted", "The nodes that use calls for now."),
        ("max_nodes", "floor.maximum", "The most that the floor may have."),
        ("pods_pending", "pending", "The floor's replicas that have no node."),
    ]:
        values = {manager.floor.pool: attrgetter(field)(manager) for manager in managers}
        known = {pool: value for pool, value in values.items() if value is not None}
        yield gauge(f"floor_{name}", help_text, known, "pool")
    changes = {
        (manager.floor.pool, direction): count
        for manager in managers
        for direction, count in manager.changes.items()
    }
    yield counter("floor_changes", "Changes of the floor's replicas.", changes, "pool", "direction")
    holds = {(manager.floor.pool, hold.value): hold is manager.hold for manager in managers for hold in Hold}
    yield gauge("floor_held", "1 for the reason why the floor does not follow use.", holds, "pool", "reason")


def create_app(controller: Controller, feed: CacheFeed) -> Flask:
    """The monitoring app, with the controller's metrics and liveness check."""
    registry = CollectorRegistry()
    registry.register(_ControllerCollector(controller))
    ProcessCollector(registry=registry)

    def liveness_problem() -> str | None:
        if feed.ready() and time.time() - controller.monitor.looked_at > HUNG_SECONDS:
            return "the controller is stuck"
        return None

    return create_monitoring_app(registry, feed, liveness_problem)


def monitoring(address: Address, controller: Controller, feed: CacheFeed) -> AbstractContextManager[None]:
    """A context in which the probes and metrics are served at `address`."""
    return serve_in_thread(create_app(controller, feed), address)

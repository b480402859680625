"""The probes and the metrics of `rebalance --watch`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from flask import Flask
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from extender.commands.rebalance.controller import PauseReason, RebalanceController
from extender.commands.rebalance.floor.floor_count import HoldReason
from extender.commands.rebalance.floor.floors import FloorScaler
from extender.server.feed import CacheFeed
from extender.server.listening import Address
from extender.server.metrics import counter, gauge
from extender.server.monitoring import create_monitoring_app, serve_in_thread

# The controller reads the nodes between any two calls that could be slow, so a gap this long is a hang.
HUNG_SECONDS = 900


class _ControllerCollector(Collector):
    def __init__(self, controller: RebalanceController) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        yield from _eviction_metrics(self._controller)
        yield from _floor_metrics(self._controller.floors.scalers)


def _eviction_metrics(controller: RebalanceController) -> Iterator[Metric]:
    results = {
        (str(purpose), result.replace(" ", "_")): count
        for (purpose, result), count in controller.results.items()
    }
    yield counter(
        "rebalance_evictions", "Moves, by why and by what came of them.", results, "reason", "result"
    )
    yield counter(
        "rebalance_replacements_failed",
        "Replacements that became available, and then did not stay Ready.",
        {(): controller.failed_while_warming},
    )
    yield gauge(
        "rebalance_nodes_waiting",
        "Nodes that have been hot for long enough to need relief.",
        {(): len(controller.monitor.hot)},
    )
    yield gauge("rebalance_pods_left", "Pods left on those nodes, by why.", controller.pods_left(), "reason")
    pauses = {pause.value: pause is controller.pause for pause in PauseReason}
    yield gauge("rebalance_paused", "1 for the reason why nothing may be evicted now.", pauses, "reason")
    yield gauge(
        "rebalance_nodes_not_removed",
        "Emptied nodes that should have gone by now.",
        {(): len(controller.emptied.overdue)},
    )


def _floor_metrics(scalers: Sequence[FloorScaler]) -> Iterator[Metric]:
    by_pool = {scaler.floor.pool: scaler for scaler in scalers}
    replicas = {pool: scaler.replicas for pool, scaler in by_pool.items() if scaler.replicas is not None}
    yield gauge("floor_nodes", "The floor's replicas.", replicas, "pool")
    wanted = {pool: scaler.wanted for pool, scaler in by_pool.items() if scaler.wanted is not None}
    yield gauge("floor_nodes_wanted", "The nodes that use calls for now.", wanted, "pool")
    maximums = {pool: scaler.floor.maximum for pool, scaler in by_pool.items()}
    yield gauge("floor_max_nodes", "The most that the floor may have.", maximums, "pool")
    pending = {pool: scaler.pending for pool, scaler in by_pool.items()}
    yield gauge("floor_pods_pending", "The floor's replicas that have no node.", pending, "pool")

    changes, holds = {}, {}
    for pool, scaler in by_pool.items():
        for direction, count in scaler.changes.items():
            changes[pool, direction] = count
        for hold in HoldReason:
            holds[pool, hold.value] = hold is scaler.hold
    yield counter("floor_changes", "Changes of the floor's replicas.", changes, "pool", "direction")
    yield gauge("floor_held", "1 for the reason why the floor does not follow use.", holds, "pool", "reason")


def create_app(controller: RebalanceController, feed: CacheFeed) -> Flask:
    """The monitoring app, with the controller's metrics and liveness check."""
    registry = CollectorRegistry()
    registry.register(_ControllerCollector(controller))
    ProcessCollector(registry=registry)

    def liveness_problem() -> str | None:
        if feed.ready() and time.time() - controller.monitor.updated_at > HUNG_SECONDS:
            return "the controller is stuck"
        return None

    return create_monitoring_app(registry, feed, liveness_problem)


def monitoring(
    address: Address, controller: RebalanceController, feed: CacheFeed
) -> AbstractContextManager[None]:
    """A context in which the probes and metrics are served at `address`."""
    return serve_in_thread(create_app(controller, feed), address)

"""The monitoring app, served from a thread as `rebalance --watch` serves it."""

import urllib3
from prometheus_client import CollectorRegistry, Gauge

from extender.commands.demo.sandbox.process import free_port
from extender.server.listening import Address
from extender.server.monitoring import create_monitoring_app, serve_in_thread
from tests.world import World


def test_it_serves_the_given_metrics_and_liveness_check_and_nothing_else():
    registry = CollectorRegistry()
    Gauge("example", "An example.", registry=registry).set(7)
    problems = iter([None, "the controller is stuck"])
    app = create_monitoring_app(registry, World().feed, lambda: next(problems))
    address = Address("127.0.0.1", free_port())

    def get(route):
        return urllib3.request("GET", f"http://{address}{route}", retries=False)

    with serve_in_thread(app, address):
        assert b"example 7.0" in get("/metrics").data
        assert get("/readyz").status == get("/healthz").status == 200
        unhealthy = get("/healthz")
        assert (unhealthy.status, unhealthy.json()) == (503, {"Error": "the controller is stuck"})
        assert get("/top").status == 404

"""Usage from metrics.k8s.io, on the real API server, steering the real kube-scheduler."""

import time

from extender.clients.metrics.metrics_server import V1_ROOT, MetricsApi
from extender.commands.demo.sandbox.cluster import DEFINITIONS, PODS
from extender.commands.demo.sandbox.kubelet import (
    NODE_METRICS,
    POD_METRICS,
    node_metrics,
    pod_metrics,
    publish,
    running_since,
    serve_metrics_api,
)
from extender.commands.demo.sandbox.objects import node, pod
from extender.commands.demo.sandbox.process import wait_until
from tests.e2e.checks import assert_answered
from tests.world import START, share_of


def test_auto_takes_up_the_api_when_it_appears_falls_back_when_samples_go_stale_and_recovers(cluster, start):
    def report(age):
        for name, percent in {"hot": 80, "cool": 15}.items():
            usage, at = share_of("M", percent), time.time() - age
            publish(cluster, pod_metrics(f"on-{name}", usage, at), node_metrics(name, usage, at))

    def place(app, source):
        wait_until(source, lambda: plimsoll.metric("plimsoll_usage_source", source=source) == 1)
        if source != "requests":
            wait_until(
                "every sample", lambda: plimsoll.metric("plimsoll_usage_coverage_ratio", kind="nodes") == 1
            )
        cluster.create(*(pod(f"{app}-{n}", "100m", "400Mi", labels={"app": app}) for n in range(4)))
        placed = cluster.wait_for_placement(4, app)
        for n in range(4):
            cluster.delete(f"{PODS}/{app}-{n}")
        return placed

    for name in ("hot", "cool"):
        cluster.create(node(name, 8, "32Gi"), pod(f"on-{name}", 4, "16Gi", nodeName=name))
        cluster.patch(f"{PODS}/on-{name}/status", {"status": running_since(time.time() - 5 * 3600)})
    plimsoll = start("--poll-interval=200ms")
    assert place("before", "requests") == {"hot": 2, "cool": 2}
    serve_metrics_api(cluster)
    try:
        report(age=0)
        assert place("measured", "metrics-server") == {"cool": 4}
        report(age=4 * 3600)
        assert place("stale", "requests") == {"hot": 2, "cool": 2}
        report(age=0)
        assert place("recovered", "metrics-server") == {"cool": 4}
    finally:
        # Samples outlive their definitions in etcd, and no other version of the API could read them.
        cluster.delete(NODE_METRICS)
        cluster.delete(POD_METRICS)
        cluster.delete(DEFINITIONS)
        wait_until("the API to go", lambda: not cluster.exists(NODE_METRICS))
    assert_answered(plimsoll, 16)
    assert plimsoll.log().count("placing by measured usage") == 2


def test_a_cluster_that_serves_only_v1_gives_usage(cluster):
    cluster.define("metrics.k8s.io/v1", "NodeMetrics", "nodes", "Cluster")
    cluster.define("metrics.k8s.io/v1", "PodMetrics", "pods", "Namespaced")
    try:
        sample = node_metrics("a", {"cpu": "250m", "memory": "1Ki"}, START)
        cluster.post(f"{V1_ROOT}/nodes", sample | {"apiVersion": "metrics.k8s.io/v1"})
        assert list(MetricsApi(cluster.client, required=True).poll().nodes) == [("a", (250, 1024), START)]
    finally:
        cluster.delete(f"{V1_ROOT}/nodes")
        cluster.delete(DEFINITIONS)
        wait_until("the API to go", lambda: not cluster.exists(f"{V1_ROOT}/nodes"))

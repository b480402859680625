"""The Prometheus metrics of `plimsoll serve`. All but the request metrics are computed at scrape time."""

import functools
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any, cast

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from extender import __version__
from extender.arrays import Floats
from extender.clients.metrics.poller import REQUESTS
from extender.model.pod import DEFAULT_SCHEDULER
from extender.scheduler.cache.queries.node_loads import NodeLoads
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.extender_args import Mode
from extender.scheduler.results.overview import PoolSummary
from extender.scheduler.scheduler import Scheduler
from extender.server.feed import ServerFeed

_LATENCY_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1)
_USUAL_CALLS = [("/select", "decided"), ("/select", "advised"), ("/prioritize", "advised")]
_MAX_WORKLOADS = 50

_Series = Mapping[Any, float]
"""A metric's values, keyed by its one label's value or by a tuple of label values: () for no labels."""


class Metrics:
    """The server's Prometheus registry. With `per_node`, it includes the utilization of every node."""

    def __init__(
        self,
        scheduler: Scheduler,
        feed: ServerFeed,
        scheduler_name: str = DEFAULT_SCHEDULER,
        per_node: bool = True,
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.scheduler_name = scheduler_name
        labels = ["route", "outcome"]
        self._requests = Counter(
            "plimsoll_requests", "Calls from kube-scheduler.", labels, registry=self.registry
        )
        self._latency = Histogram(
            "plimsoll_request_duration_seconds",
            "Time to answer a call from kube-scheduler.",
            labels,
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        # Cached, because `labels` validates its arguments and takes a lock on every call.
        self._request_series = functools.cache(
            lambda route, outcome: (
                self._requests.labels(route, outcome),
                self._latency.labels(route, outcome),
            )
        )
        # Without a first sample of 0, Prometheus would not see the first calls as an increase.
        for route, outcome in _USUAL_CALLS:
            self._request_series(route, outcome)
        self.registry.register(_StateCollector(scheduler, feed, scheduler_name, per_node))
        ProcessCollector(registry=self.registry)

    def count_request(self, route: str, outcome: str, seconds: float) -> None:
        requests, latency = self._request_series(route, outcome)
        requests.inc()
        latency.observe(seconds)


class _StateCollector(Collector):
    """Reads the scheduler, the cache and the feed at each scrape."""

    def __init__(self, scheduler: Scheduler, feed: ServerFeed, scheduler_name: str, per_node: bool) -> None:
        self._per_node = per_node
        self._scheduler_name = scheduler_name
        self._scheduler = scheduler
        self._cache = scheduler.cache
        self._feed = feed

    def collect(self) -> Iterator[Metric]:
        build = {(__version__, platform.python_version()): 1}
        yield gauge("build_info", "Always 1.", build, "version", "python")
        yield from self._decisions()
        yield from self._observations()
        yield from self._kube_scheduler()
        yield from self._watches()
        pools = self._cache.pool_loads(self._scheduler.policy)
        yield from self._usage(pools.nodes)
        yield from self._load(pools)
        trouble = dict.fromkeys(self._cache.nodes_in_trouble(self._scheduler.policy).items(), 1)
        yield gauge("node_in_trouble", "1 for a node on which pods do not run.", trouble, "node", "reason")
        yield from _load_by_pool([pools.summary(name) for name in pools.names])
        yield from self._scale_down(pools)
        yield self._workloads_over_requests()
        if self._per_node:
            yield from self._load_by_node(pools.nodes)

    def _decisions(self) -> Iterator[Metric]:
        outcomes = self._scheduler.outcomes
        yield counter("decisions", "Attempts to place a pod, by what Plimsoll did.", outcomes, "outcome")
        is_falling_back = self._cache.sync.problem() is not None
        help_text = "1 while the cache is not current, and every pod is left to the default scheduler."
        yield gauge("stepping_aside", help_text, {(): is_falling_back})
        holds, endings = self._cache.hold_counts()
        yield gauge("holds", "Pods held on a node and not yet seen bound.", {(): holds})
        yield counter("holds_ended", "Holds that ended, by how.", endings, "outcome")

    def _observations(self) -> Iterator[Metric]:
        modes = {mode.value: mode is self._scheduler.mode for mode in Mode}
        yield gauge("mode", "1 for the mode in use.", modes, "mode")
        observations = self._scheduler.observations
        help_text = "Observed pods, by how Plimsoll's choice compares with the node that they got."
        yield counter("observed_pods", help_text, observations.pods, "choice")
        yield counter(
            "observed_points", "The sum of the differences in projection.", observations.points, "choice"
        )

    def _kube_scheduler(self) -> Iterator[Metric]:
        monitor = self._feed.monitor
        active = {(): monitor is None or monitor.is_leader}
        yield gauge("active", "0 on a standby, whose kube-scheduler does not hold the lease.", active)
        skew = {(): monitor.version_skew} if monitor and monitor.version_skew is not None else {}
        yield gauge("scheduler_version_skew", "Minor versions that the API server is ahead.", skew)
        waits = self._cache.unattempted_pod_ages(self._scheduler_name)
        yield gauge(
            "unattempted_pods", "Pods that name this scheduler and await a first attempt.", {(): len(waits)}
        )
        yield gauge(
            "unattempted_pod_age_seconds", "The longest wait among them.", {(): max(waits, default=0)}
        )

    def _watches(self) -> Iterator[Metric]:
        watches = {watch.kind.plural: watch for watch in self._feed.watches}
        ages = self._cache.sync.ages()
        yield gauge("watch_age_seconds", "Time since the watch last showed that it is current.", ages, "kind")
        lists = {kind: watch.lists for kind, watch in watches.items()}
        yield counter("watch_lists", "Full lists.", lists, "kind")
        errors = {kind: watch.errors for kind, watch in watches.items()}
        yield counter("watch_errors", "Failed lists and watches.", errors, "kind")
        skipped = {kind: watch.skipped for kind, watch in watches.items()}
        yield counter("watch_skipped_objects", "Objects that could not be read.", skipped, "kind")

    def _usage(self, loads: NodeLoads) -> Iterator[Metric]:
        poller = self._feed.poller
        source = poller.source.name if poller else "snapshot"
        in_use = {REQUESTS: not loads.measuring}
        if loads.measuring or (poller and poller.expects_samples):
            in_use[source] = loads.measuring
        yield gauge("usage_source", "1 for the source of usage that is in use.", in_use, "source")
        ages = loads.sample_age[np.isfinite(loads.sample_age)]
        age = {(): float(np.median(ages))} if len(ages) else {}
        yield gauge("usage_sample_age_seconds", "The median age of the nodes' latest samples.", age)
        coverage: dict[str, float] = {"nodes": loads.is_sampled.sum() / max(1, len(loads.names))}
        if loads.running_pods:
            coverage["pods"] = loads.pod_coverage
        yield gauge("usage_coverage_ratio", "The share that has a fresh sample.", coverage, "kind")
        polls = {source: poller.polls} if poller else {}
        errors = {source: poller.errors} if poller else {}
        yield counter("usage_polls", "Polls of usage.", polls, "source")
        yield counter("usage_poll_errors", "Polls of usage that failed.", errors, "source")
        dropped = self._cache.dropped_samples()
        yield counter("usage_samples_dropped", "Samples that read more than is possible.", dropped, "kind")

    def _load(self, pools: PoolLoads) -> Iterator[Metric]:
        deviations = {resource: spread.sd / 100 for resource, spread in pools.spread().items()}
        yield gauge("nodes", "Nodes in the cache.", {(): len(pools.nodes.names)})
        yield gauge(
            "cluster_spread_ratio",
            "Standard deviation of the nodes' utilization, each from its pool's mean.",
            deviations,
            "resource",
        )

    def _scale_down(self, loads: PoolLoads) -> Iterator[Metric]:
        pools = loads.pools
        shrinking = {name for name, frees in zip(pools.names, pools.frees_nodes, strict=True) if frees}
        blocker_by_node = self._cache.scale_down_blockers(loads.policy, shrinking)
        # Both are keyed by pool and cause.
        nodes = defaultdict[tuple[str, str], int](int)
        pods = defaultdict[tuple[str, str], int](int)
        for column, name in enumerate(loads.nodes.names):
            if node_blocker := blocker_by_node.get(name):
                pool = loads.name_of(column)
                nodes[pool, str(node_blocker.cause)] += 1
                for blocker in node_blocker.by_cause:
                    pods[pool, str(blocker.cause)] += blocker.pods
        help_text = "Nodes that the pool could do without and whose removal is blocked, by the first cause."
        yield gauge("pool_blocked_nodes", help_text, nodes, "pool", "reason")
        yield gauge("pool_blocking_pods", "The pods that block those nodes.", pods, "pool", "reason")

    def _workloads_over_requests(self) -> Metric:
        ratios = {
            (workload, resource): ratio
            for workload, by_resource in self._cache.workloads_over_requests(_MAX_WORKLOADS).items()
            for resource, ratio in by_resource.items()
        }
        help_text = f"Measured use divided by requests, for the {_MAX_WORKLOADS} workloads furthest over."
        return gauge("workload_usage_request_ratio", help_text, ratios, "workload", "resource")

    def _load_by_node(self, loads: NodeLoads) -> Iterator[Metric]:
        yield self._gauge_by_node(
            "node_utilization_ratio",
            "Measured or estimated use, as a share of allocatable.",
            loads.names,
            loads.utilization(loads.typical_use),
        )
        yield self._gauge_by_node(
            "node_requested_ratio",
            "Requests of bound pods, as a share of allocatable.",
            loads.names,
            loads.requested_shares(),
        )
        by_node = zip(loads.names, loads.pressure.tolist(), strict=True)
        pressure = {name: share for name, share in by_node if not isnan(share)}
        help_text = "The share of time for which the node's tasks waited for disk or memory."
        yield gauge("node_pressure_ratio", help_text, pressure, "node")

    def _gauge_by_node(
        self, name: str, help_text: str, nodes: list[str], shares: Mapping[str, Floats]
    ) -> Metric:
        """A gauge with the labels `node` and `resource`. `shares` is by resource, and then by node."""
        family = GaugeMetricFamily(f"plimsoll_{name}", help_text)

        def samples() -> Iterator[Sample]:
            for resource, row in shares.items():
                for node, share in zip(nodes, row.tolist(), strict=True):
                    self._cache.wait_for_decision()
                    if not isnan(share):
                        yield Sample(family.name, {"node": node, "resource": resource}, share)

        # Formatting the samples is the slow part. With a generator, it too pauses for waiting decisions.
        family.samples = cast(list[Sample], samples())
        return family


def _load_by_pool(pools: list[PoolSummary]) -> Iterator[Metric]:
    strategies = {(pool.name, str(pool.strategy)): 1 for pool in pools}
    yield gauge("pool_info", "Always 1.", strategies, "pool", "strategy")
    nodes = {pool.name: pool.nodes for pool in pools}
    yield gauge("pool_nodes", "Nodes in the pool.", nodes, "pool")
    over_ceiling = {pool.name: pool.nodes_over_ceiling for pool in pools}
    yield gauge("pool_nodes_over_ceiling", "Those whose use is over the ceiling.", over_ceiling, "pool")
    spare = {pool.name: pool.spare_nodes for pool in pools}
    yield gauge("pool_spare_nodes", "Those that the pool could do without.", spare, "pool")
    needed = {pool.name: pool.nodes_needed for pool in pools}
    yield gauge("pool_nodes_needed", "How many nodes it needs to stay under the ceiling.", needed, "pool")

    headroom = {pool.name: pool.headroom / 100 for pool in pools}
    help_text = "How far under the ceiling its nodes would be if level."
    yield gauge("pool_headroom_ratio", help_text, headroom, "pool")
    used = {(pool.name, resource): percent / 100 for pool in pools for resource, percent in pool.used.items()}
    help_text = "The pool's use, as a share of its allocatable."
    yield gauge("pool_utilization_ratio", help_text, used, "pool", "resource")
    spread = {(pool.name, resource): sd / 100 for pool in pools for resource, sd in pool.sd.items()}
    help_text = "Standard deviation of utilization, over the pool and its peers."
    yield gauge("pool_spread_ratio", help_text, spread, "pool", "resource")


def gauge(name: str, help_text: str, series: _Series, *labels: str) -> Metric:
    """The gauge `plimsoll_NAME`, with these label names."""
    return _with_series(GaugeMetricFamily(f"plimsoll_{name}", help_text, labels=labels), series)


def counter(name: str, help_text: str, series: _Series, *labels: str) -> Metric:
    """The counter `plimsoll_NAME_total`, with these label names."""
    return _with_series(CounterMetricFamily(f"plimsoll_{name}", help_text, labels=labels), series)


def _with_series(family: GaugeMetricFamily | CounterMetricFamily, series: _Series) -> Metric:
    for label_values, number in series.items():
        family.add_metric([str(label_values)] if isinstance(label_values, str) else label_values, number)
    return family

"""What Prometheus scrapes. SoftAntiAffinity from requests, everything is read at scrape time."""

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
from extender.scheduler.cache.queries.pool_loads import PoolLoads, PoolSummary
from extender.scheduler.extender_args import Mode
from extender.scheduler.scheduler import Scheduler
from extender.server.feed import Feed

_LATENCY_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1)
_USUAL_CALLS = [("/select", "decided"), ("/select", "advised"), ("/prioritize", "advised")]

_Series = Mapping[Any, float]
"""By the value of the one label, or by a tuple of the labels' values."""


class Metrics:
    def __init__(
        self, scheduler: Scheduler, feed: Feed, scheduler_name: str = DEFAULT_SCHEDULER, per_node: bool = True
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self.scheduler_name = CollectorRegistry(), scheduler_name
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
        self._series = functools.cache(
            lambda *values: (self._requests.labels(*values), self._latency.labels(*values))
        )
        # Without a first sample of 0, Prometheus would not see the first calls as an increase.
        for route, outcome in _USUAL_CALLS:
            self._series(route, outcome)
        self.registry.register(_State(scheduler, feed, scheduler_name, per_node))
        ProcessCollector(registry=self.registry)

    def count_request(self, route: str, outcome: str, seconds: float) -> None:
        requests, latency = self._series(route, outcome)
        requests.inc()
        latency.observe(seconds)


class _State(Collector):
    def __init__(self, scheduler: Scheduler, feed: Feed, scheduler_name: str, per_node: bool) -> None:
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
        yield from _load_by_pool(list(map(pools.summary, pools.names)))
        yield from self._scale_down(pools)
        if self._per_node:
            yield from self._load_by_node(pools.nodes)

    def _decisions(self) -> Iterator[Metric]:
        outcomes = self._scheduler.outcomes
        yield counter("decisions", "Attempts to place a pod, by what Plimsoll did.", outcomes, "outcome")
        aside = {(): float(self._cache.sync.problem() is not None)}
        yield gauge(
            "stepping_aside", "1 while the cache is not current, and every pod is left to stock.", aside
        )
        holds, endings = self._cache.hold_counts()
        yield gauge("holds", "Pods booked on a node and not yet seen bound.", {(): holds})
        yield counter("holds_ended", "Holds that ended, by how.", endings, "outcome")

    def _observations(self) -> Iterator[Metric]:
        modes = {mode.value: mode is self._scheduler.mode for mode in Mode}
        yield gauge("mode", "1 for the mode in use.", modes, "mode")
        observations = self._scheduler.observations
        meaning = "Observed pods, by how Plimsoll's choice compares with the node that they got."
        yield counter("observed_pods", meaning, observations.pods, "choice")
        yield counter(
            "observed_points", "The sum of the differences in projection.", observations.points, "choice"
        )

    def _kube_scheduler(self) -> Iterator[Metric]:
        monitor = self._feed.monitor
        active = {(): monitor is None or monitor.leads}
        yield gauge("active", "0 on a standby, whose kube-scheduler does not hold the lease.", active)
        skew = {(): monitor.version_skew} if monitor and monitor.version_skew is not None else {}
        yield gauge("scheduler_version_skew", "Minor versions that the API server is ahead.", skew)
        waits = self._cache.unattempted(self._scheduler_name)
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
        yield counter("watch_lists", "Full lists.", {k: w.lists for k, w in watches.items()}, "kind")
        yield counter(
            "watch_errors", "Failed lists and watches.", {k: w.errors for k, w in watches.items()}, "kind"
        )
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
        coverage = {"nodes": loads.is_sampled.sum() / max(1, len(loads.names)), "pods": loads.pod_coverage}
        if not loads.running_pods:
            del coverage["pods"]
        yield gauge("usage_coverage_ratio", "The share that has a fresh sample.", coverage, "kind")
        polls, errors = ({source: poller.polls}, {source: poller.errors}) if poller else ({}, {})
        yield counter("usage_polls", "Polls of usage.", polls, "source")
        yield counter("usage_poll_errors", "Polls of usage that failed.", errors, "source")
        dropped = self._cache.dropped_samples()
        yield counter("usage_samples_dropped", "Samples that read more than is possible.", dropped, "kind")

    def _load(self, pools: PoolLoads) -> Iterator[Metric]:
        spread = {resource: each.sd / 100 for resource, each in pools.spread().items()}
        yield gauge("nodes", "Nodes in the cache.", {(): len(pools.nodes.names)})
        yield gauge(
            "cluster_spread_ratio",
            "Standard deviation of the nodes' utilization, each from its pool's mean.",
            spread,
            "resource",
        )

    def _scale_down(self, loads: PoolLoads) -> Iterator[Metric]:
        pools = loads.pools
        freeing = {name for name, frees in zip(pools.names, pools.frees_nodes, strict=True) if frees}
        keepers = self._cache.keepers(loads.policy, freeing)
        nodes, pods = defaultdict[tuple[str, str], int](int), defaultdict[tuple[str, str], int](int)
        for node, name in enumerate(loads.nodes.names):
            if keeper := keepers.get(name):
                nodes[loads.name_of(node), str(keeper.cause)] += 1
                for blocker in keeper.by_cause:
                    pods[loads.name_of(node), str(blocker.cause)] += blocker.pods
        meaning = "Nodes that the pool could do without and whose removal is blocked, by the first cause."
        yield gauge("pool_blocked_nodes", meaning, nodes, "pool", "reason")
        yield gauge("pool_blocking_pods", "The pods that block those nodes.", pods, "pool", "reason")

    def _load_by_node(self, loads: NodeLoads) -> Iterator[Metric]:
        used = loads.utilization(loads.typical_use)
        for name, meaning, shares in [
            ("node_utilization_ratio", "Measured or estimated use, as a share of allocatable.", used),
            (
                "node_requested_ratio",
                "Requests of bound pods, as a share of allocatable.",
                loads.requested_shares(),
            ),
        ]:
            family = GaugeMetricFamily(f"plimsoll_{name}", meaning)
            # Made as they are written out, which is the slow part, so that it too gives way.
            family.samples = cast(list[Sample], self._by_node(family.name, loads.names, shares))
            yield family
        by_node = zip(loads.names, loads.pressure.tolist(), strict=True)
        pressure = {name: share for name, share in by_node if not isnan(share)}
        meaning = "The share of time for which the node's tasks waited for disk or memory."
        yield gauge("node_pressure_ratio", meaning, pressure, "node")

    def _by_node(self, metric: str, names: list[str], shares: Mapping[str, Floats]) -> Iterator[Sample]:
        for resource, row in shares.items():
            for name, share in zip(names, row.tolist(), strict=True):
                self._cache.give_way()
                if not isnan(share):
                    yield Sample(metric, {"node": name, "resource": resource}, share)


def _load_by_pool(pools: list[PoolSummary]) -> Iterator[Metric]:
    strategies = {(pool.name, str(pool.strategy)): 1 for pool in pools}
    yield gauge("pool_info", "Always 1.", strategies, "pool", "strategy")
    for field, meaning in [
        ("nodes", "Nodes in the pool."),
        ("nodes_over_ceiling", "Those whose use is over the ceiling."),
        ("spare_nodes", "Those that the pool could do without."),
        ("nodes_needed", "How many nodes it needs to stay under the ceiling."),
    ]:
        yield gauge(f"pool_{field}", meaning, {pool.name: getattr(pool, field) for pool in pools}, "pool")
    headroom = {pool.name: pool.headroom / 100 for pool in pools}
    yield gauge(
        "pool_headroom_ratio", "How far under the ceiling its nodes would be if level.", headroom, "pool"
    )
    for name, field, meaning in [
        ("utilization", "used", "The pool's use, as a share of its allocatable."),
        ("spread", "sd", "Standard deviation of utilization, over the pool and its peers."),
    ]:
        shares = {
            (pool.name, r): points / 100 for pool in pools for r, points in getattr(pool, field).items()
        }
        yield gauge(f"pool_{name}_ratio", meaning, shares, "pool", "resource")


def gauge(name: str, meaning: str, series: _Series, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"plimsoll_{name}", meaning, labels=labels), series)


def counter(name: str, meaning: str, series: _Series, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"plimsoll_{name}", meaning, labels=labels), series)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: _Series) -> Metric:
    for values, number in series.items():
        family.add_metric([str(values)] if isinstance(values, str) else values, number)
    return family

"""What Prometheus scrapes. Apart from requests, everything is read at scrape time."""

import platform
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from extender import __version__
from extender.cluster.feed import Feed
from extender.cluster.usage import REQUESTS
from extender.ledger.survey import NodeLoads
from extender.placement.candidates import Floats
from extender.scheduling import Scheduler

_LATENCY_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1)

_Series = Mapping[Any, float]
"""By the value of the one label, or by a tuple of the labels' values."""


class Metrics:
    def __init__(self, scheduler: Scheduler, feed: Feed) -> None:
        self.registry = CollectorRegistry()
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
        self.registry.register(_State(scheduler, feed))
        ProcessCollector(registry=self.registry)

    def count_request(self, route: str, outcome: str, seconds: float) -> None:
        self._requests.labels(route, outcome).inc()
        self._latency.labels(route, outcome).observe(seconds)


class _State(Collector):
    def __init__(self, scheduler: Scheduler, feed: Feed) -> None:
        self._scheduler = scheduler
        self._ledger = scheduler.ledger
        self._feed = feed

    def collect(self) -> Iterator[Metric]:
        build = {(__version__, platform.python_version()): 1}
        yield _gauge("build_info", "Always 1.", build, "version", "python")
        yield from self._decisions()
        yield from self._watches()
        loads = self._ledger.node_loads(self._scheduler.policy.resources)
        yield from self._usage(loads)
        yield from self._load(loads)

    def _decisions(self) -> Iterator[Metric]:
        outcomes = {str(outcome): count for outcome, count in self._scheduler.outcomes.items()}
        yield _counter("decisions", "Attempts to place a pod, by what Plimsoll did.", outcomes, "outcome")
        aside = {(): float(self._ledger.sync.problem() is not None)}
        yield _gauge(
            "stepping_aside", "1 while the ledger is not current, and every pod is left to stock.", aside
        )
        holds, endings = self._ledger.hold_counts()
        yield _gauge("holds", "Pods booked on a node and not yet seen bound.", {(): holds})
        ended = {str(ending): count for ending, count in endings.items()}
        yield _counter("holds_ended", "Holds that ended, by how.", ended, "outcome")

    def _watches(self) -> Iterator[Metric]:
        watches = {watch.kind.plural: watch for watch in self._feed.watches}
        ages = self._ledger.sync.ages()
        yield _gauge(
            "watch_age_seconds", "Time since the watch last showed that it is current.", ages, "kind"
        )
        yield _counter("watch_lists", "Full lists.", {k: w.lists for k, w in watches.items()}, "kind")
        yield _counter(
            "watch_errors", "Failed lists and watches.", {k: w.errors for k, w in watches.items()}, "kind"
        )
        skipped = {kind: watch.skipped for kind, watch in watches.items()}
        yield _counter("watch_skipped_objects", "Objects that could not be read.", skipped, "kind")

    def _usage(self, loads: NodeLoads) -> Iterator[Metric]:
        poller = self._feed.poller
        source = poller.source.name if poller else "snapshot" if loads.measuring else REQUESTS
        in_use = {source: loads.measuring} | {REQUESTS: not loads.measuring}
        yield _gauge("usage_source", "1 for the source of usage that is in use.", in_use, "source")
        ages = loads.sample_age[np.isfinite(loads.sample_age)]
        age = {(): float(np.median(ages))} if len(ages) else {}
        yield _gauge("usage_sample_age_seconds", "The median age of the nodes' latest samples.", age)
        coverage = {"nodes": loads.sampled.sum() / max(1, len(loads.names)), "pods": loads.pod_coverage}
        yield _gauge("usage_coverage_ratio", "The share that has a fresh sample.", coverage, "kind")
        polls, errors = ({source: poller.polls}, {source: poller.errors}) if poller else ({}, {})
        yield _counter("usage_polls", "Polls of usage.", polls, "source")
        yield _counter("usage_poll_errors", "Polls of usage that failed.", errors, "source")

    def _load(self, loads: NodeLoads) -> Iterator[Metric]:
        used = loads.shares(loads.used)
        spread = {resource: float(np.nanstd(row)) for resource, row in used.items() if np.isfinite(row).any()}
        yield _gauge("nodes", "Nodes in the ledger.", {(): len(loads.names)})
        yield _gauge(
            "cluster_spread_ratio", "Standard deviation of the nodes' utilization.", spread, "resource"
        )
        for name, meaning, shares in [
            ("node_utilization_ratio", "Measured or estimated use, as a share of allocatable.", used),
            (
                "node_requested_ratio",
                "Requests of bound pods, as a share of allocatable.",
                loads.shares(loads.requested),
            ),
        ]:
            yield _gauge(name, meaning, _by_node(loads.names, shares), "node", "resource")


def _by_node(names: Iterable[str], shares: Mapping[str, Floats]) -> dict[tuple[str, ...], float]:
    return {
        (name, resource): share
        for resource, row in shares.items()
        for name, share, lacking in zip(names, row.tolist(), np.isnan(row).tolist(), strict=True)
        if not lacking
    }


def _gauge(name: str, meaning: str, series: _Series, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"plimsoll_{name}", meaning, labels=labels), series)


def _counter(name: str, meaning: str, series: _Series, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"plimsoll_{name}", meaning, labels=labels), series)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: _Series) -> Metric:
    for values, number in series.items():
        family.add_metric([values] if isinstance(values, str) else values, number)
    return family

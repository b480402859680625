"""Usage from Prometheus, or from a compatible server such as Thanos."""

import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from math import inf, isfinite, isnan, nan
from operator import mul

from extender import logs
from extender.clients.metrics import promql
from extender.clients.metrics.labels import node_name, own_cluster_selector, pod_key, unit_scale
from extender.clients.metrics.poller import UsageSource
from extender.clients.metrics.prometheus_api import Labels, PrometheusApi, PrometheusSettings, Sample
from extender.model.errors import PlimsollError
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from extender.scheduler.usage.validation import NO_LIMITS, SampleLimits, is_measurement_of_pod

_CLUSTER_CHECK_SECONDS = 300

_KeyOf = Callable[[Labels], str | None]


class Prometheus(UsageSource):
    """A usage source that runs PromQL queries. `node_aliases` maps names and addresses to nodes."""

    name = "prometheus"

    def __init__(self, settings: PrometheusSettings, node_aliases: Callable[[], Mapping[str, str]]) -> None:
        self._settings, self._api = settings, PrometheusApi(settings)
        self._node_aliases = node_aliases
        self._selector = settings.selector
        self._nodes_seen: list[Labels] = []
        self._clusters_checked_at = -inf
        self._pressure_problem: str | None = None

    def poll(self) -> Samples:
        return self.mean(0, 0)

    def mean(self, seconds: float, interval: float, limits: SampleLimits = NO_LIMITS) -> Samples:
        aliases = self._node_aliases()
        self._choose_selector(aliases)
        node_of = partial(node_name, aliases=aliases)
        nodes = self._readings("node", self._queries(seconds, limits), node_of, is_mean=seconds > 0)
        return Samples(nodes, self._pod_readings(seconds, limits), self._pressure(node_of))

    def history(self, limits: SampleLimits = NO_LIMITS) -> tuple[Readings, Readings]:
        self._choose_selector(self._node_aliases())
        return (
            self._pod_readings(UsageSettings.pod_smoothing, limits, is_dated=False),
            self._pod_readings(UsageSettings.demand_smoothing, limits, is_dated=False),
        )

    def _choose_selector(self, aliases: Mapping[str, str]) -> None:
        """Exclude other clusters' series, unless the user has given a selector or a query."""
        if self._settings.selector or self._settings.queries:
            return
        if time.monotonic() - self._clusters_checked_at >= _CLUSTER_CHECK_SECONDS:
            self._nodes_seen = [
                sample.metric for sample in self._query("clusters", promql.nodes_with_containers())
            ]
            self._clusters_checked_at = time.monotonic()
        self._selector = own_cluster_selector(self._nodes_seen, self._nodes_seen, aliases)

    def _queries(self, seconds: float, limits: SampleLimits) -> dict[str, str]:
        """The queries by name: the user's where given, and otherwise the defaults."""
        highest = _highest(limits)
        queries = promql.default_queries(self._selector, seconds, highest)
        for name, query in self._settings.queries.items():
            resource = name.partition("-")[2]
            queries[name] = (
                promql.averaged(query, seconds, highest[resource]) if resource in highest else query
            )
        return queries

    def _pod_readings(self, seconds: float, limits: SampleLimits, is_dated: bool = True) -> Readings:
        """Each pod's usage. A gVisor or Kata pod's containers read zero, so its cgroup is read instead."""
        read = partial(self._readings, "pod", is_mean=seconds > 0, is_dated=is_dated)
        pods = read(self._queries(seconds, limits), pod_key)
        is_measured = is_measurement_of_pod(pods.amounts)
        if is_measured.all() or not self._settings.queries.keys().isdisjoint(promql.POD_USE_QUERY_NAMES):
            return pods
        sandboxed = set(pods.where(~is_measured).keys)
        queries = promql.default_queries(
            self._selector, seconds, _highest(limits), promql.pod_cgroups(sandboxed)
        )
        of_cgroups = read(queries, lambda labels: pod_key(labels) if pod_key(labels) in sandboxed else None)
        return Readings.of(chain(pods.where(is_measured), of_cgroups))

    def _readings(
        self, kind: str, queries: Mapping[str, str], key_of: _KeyOf, is_mean: bool, is_dated: bool = True
    ) -> Readings:
        """Run the CPU, memory and time queries of `kind`, which is "node" or "pod".

        Prometheus repeats a sample for 5 minutes under the query's own timestamp, so the sample's real time
        needs a query of its own.
        """
        index_of: dict[str, int] = {}

        def values(quantity: str) -> Sequence[float]:
            return self._values(f"{kind}-{quantity}", queries[f"{kind}-{quantity}"], key_of, index_of)

        use = [values(resource) for resource in MEASURED]
        times = values("time") if is_dated else []
        # A mean still covers a node or pod that has stopped reporting, which must not be dated now.
        default_time = nan if is_mean and not all(map(isnan, times)) else time.time()
        return _as_readings(index_of, use, times, default_time)

    def _pressure(self, node_of: _KeyOf) -> dict[str, float]:
        """Each node's pressure, from 0 to 1. A failure is logged once, and does not fail the poll."""
        query = self._settings.pressure_query or promql.node_pressure(self._selector)
        index_of: dict[str, int] = {}
        try:
            shares = self._values("node-pressure", query, node_of, index_of)
        except PlimsollError as error:
            if str(error) != self._pressure_problem:
                logs.warning("cannot read pressure", reason=str(error))
            self._pressure_problem = str(error)
            return {}
        self._pressure_problem = None
        return {node: share for node, share in zip(index_of, shares, strict=True) if isfinite(share)}

    def _values(self, name: str, query: str, key_of: _KeyOf, index_of: dict[str, int]) -> Sequence[float]:
        """Run a query, and return each key's highest value at position `index_of[key]`, or NaN.

        New keys are added to `index_of`, so the results of queries that share it line up.
        """
        values = array("d", [nan]) * len(index_of)
        for sample in self._query(name, query):
            self.wait_for_decision()
            if key := key_of(sample.metric):
                index, value = index_of.setdefault(key, len(index_of)), _float_or_nan(sample.value[1])
                if index == len(values):
                    values.append(value)
                elif isnan(values[index]) or value > values[index]:
                    values[index] = value
        return values

    def _query(self, name: str, query: str) -> Iterator[Sample]:
        return self._api.instant_query(name, query, allow_partial=self.allows_partial_answers)


def _highest(limits: SampleLimits) -> dict[str, float]:
    """The highest sample that any node could produce, by resource, in cores and bytes."""
    amounts = zip(MEASURED, limits.on_any_node.tolist(), strict=True)
    return {resource: amount / unit_scale(resource) for resource, amount in amounts}


def _as_readings(
    keys: Iterable[str], use: list[Sequence[float]], times: Sequence[float], default_time: float
) -> Readings:
    """Combine the queries' values. A user's query may have no sample times, and gets `default_time`."""
    scales = [unit_scale(resource) for resource in MEASURED]
    # A query's values stop short of the keys that only a later query added.
    padded = [chain(values, repeat(nan)) for values in (times, *use)]
    return Readings.of(
        (key, list(map(mul, scales, amounts)), default_time if isnan(at) else at)
        for key, at, *amounts in zip(keys, *padded, strict=False)
    )


def _float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return nan

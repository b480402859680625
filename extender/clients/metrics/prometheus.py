"""Usage from Prometheus, or from anything that answers its queries."""

import time
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from math import inf, isfinite, isnan, nan
from operator import mul

from extender import logs
from extender.clients.metrics import promql
from extender.clients.metrics.poller import UsageSource
from extender.clients.metrics.prometheus_api import Labels, PrometheusApi, PrometheusSettings
from extender.clients.metrics.series import node_name, pod_key, scale_of, without_other_clusters
from extender.model.errors import PlimsollError
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings
from extender.scheduler.usage.validation import NO_LIMITS, SampleLimits, is_measurement_of_pod

_LOOK_FOR_OTHER_CLUSTERS_SECONDS = 300

_KeyOf = Callable[[Labels], str | None]


class Prometheus(UsageSource):
    name = "prometheus"

    def __init__(self, settings: PrometheusSettings, node_aliases: Callable[[], Mapping[str, str]]) -> None:
        self._settings, self._api = settings, PrometheusApi(settings)
        self._node_aliases = node_aliases
        self._selector = settings.selector
        self._nodes_seen: list[Labels] = []
        self._looked_at = -inf
        self._pressure_problem: str | None = None

    def poll(self) -> Samples:
        return self.mean(0, 0)

    def mean(self, seconds: float, interval: float, limits: SampleLimits = NO_LIMITS) -> Samples:
        aliases = self._node_aliases()
        self._choose_selector(aliases)
        node_of = partial(node_name, aliases=aliases)
        nodes = self._readings("node", self._queries(seconds, limits), node_of, is_mean=seconds > 0)
        return Samples(nodes, self._of_pods(seconds, limits), self._pressure(node_of))

    def history(self, limits: SampleLimits = NO_LIMITS) -> tuple[Readings, Readings]:
        self._choose_selector(self._node_aliases())
        return (
            self._of_pods(UsageSettings.pod_smoothing, limits, is_dated=False),
            self._of_pods(UsageSettings.demand_smoothing, limits, is_dated=False),
        )

    def _choose_selector(self, aliases: Mapping[str, str]) -> None:
        """A user who gives a selector or a query has said which cluster is meant."""
        if self._settings.selector or self._settings.queries:
            return
        if time.monotonic() - self._looked_at >= _LOOK_FOR_OTHER_CLUSTERS_SECONDS:
            self._nodes_seen = [
                each.metric for each in self._api.now("clusters", promql.nodes_with_containers())
            ]
            self._looked_at = time.monotonic()
        self._selector = without_other_clusters(self._nodes_seen, self._nodes_seen, aliases)

    def _queries(self, seconds: float, limits: SampleLimits) -> dict[str, str]:
        """By name: the user's own, and the defaults for the rest."""
        highest = _highest(limits)
        queries = promql.default_queries(self._selector, seconds, highest)
        for name, query in self._settings.queries.items():
            resource = name.partition("-")[2]
            queries[name] = (
                promql.averaged(query, seconds, highest[resource]) if resource in highest else query
            )
        return queries

    def _of_pods(self, seconds: float, limits: SampleLimits, is_dated: bool = True) -> Readings:
        """A sandboxed pod's containers all read zero, and its use is in the pod's own cgroup."""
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
        """Prometheus repeats a sample for 5 minutes under the query's time, so its age is a third query."""
        places: dict[str, int] = {}

        def values(figure: str) -> Sequence[float]:
            return self._values(f"{kind}-{figure}", queries[f"{kind}-{figure}"], key_of, places)

        use = [values(resource) for resource in MEASURED]
        times = values("time") if is_dated else []
        # The window still holds what has stopped reporting, and that must not pass for new.
        undated = nan if is_mean and not all(map(isnan, times)) else time.time()
        return _joined(places, use, times, undated)

    def _pressure(self, node_of: _KeyOf) -> dict[str, float]:
        """Usage matters more, so a failure here is only logged, once."""
        query = self._settings.pressure_query or promql.node_pressure(self._selector)
        places: dict[str, int] = {}
        try:
            shares = self._values("node-pressure", query, node_of, places)
        except PlimsollError as error:
            if str(error) != self._pressure_problem:
                logs.warning("cannot read pressure", reason=str(error))
            self._pressure_problem = str(error)
            return {}
        self._pressure_problem = None
        return {node: share for node, share in zip(places, shares, strict=True) if isfinite(share)}

    def _values(self, name: str, query: str, key_of: _KeyOf, places: dict[str, int]) -> Sequence[float]:
        """Give each key's value at its place, and a new key the next place. So queries share their keys."""
        values = array("d", [nan]) * len(places)
        for sample in self._api.now(name, query):
            self.give_way()
            if key := key_of(sample.metric):
                place, value = places.setdefault(key, len(places)), _number(sample.value[1])
                if place == len(values):
                    values.append(value)
                elif isnan(values[place]) or value > values[place]:
                    values[place] = value
        return values


def _highest(limits: SampleLimits) -> dict[str, float]:
    """The most cores and bytes that any node has room for."""
    amounts = zip(MEASURED, limits.on_any_node.tolist(), strict=True)
    return {resource: amount / scale_of(resource) for resource, amount in amounts}


def _joined(
    keys: Iterable[str], use: list[Sequence[float]], times: Sequence[float], undated: float
) -> Readings:
    """Queries that were replaced may have no times to go with them. Such a sample is dated `undated`."""
    scales = [scale_of(resource) for resource in MEASURED]
    return Readings.of(
        (key, list(map(mul, scales, amounts)), undated if isnan(at) else at)
        for key, at, *amounts in zip(
            keys, *(chain(each, repeat(nan)) for each in (times, *use)), strict=False
        )
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return nan

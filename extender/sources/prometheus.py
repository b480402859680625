"""Usage from Prometheus, or from anything that answers its queries."""

import time
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from math import inf, isnan, nan
from operator import mul

from extender.model.quantity import NANO, nano_units_per_amount
from extender.sources.poller import UsageSource
from extender.sources.prometheus_api import Labels, PrometheusApi, PrometheusSettings
from extender.sources.promql import averaged, default_queries, nodes_with_containers
from extender.sources.series import node_name, pod_key, without_other_clusters
from extender.usage.resources import MEASURED
from extender.usage.samples import Readings, Samples
from extender.usage.settings import UsageSettings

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

    def poll(self) -> Samples:
        return self.mean(0, 0)

    def mean(self, seconds: float, interval: float) -> Samples:
        aliases = self._node_aliases()
        self._choose_selector(aliases)
        nodes = self._dated("node", seconds, lambda labels: node_name(labels, aliases))
        return Samples(nodes, self._dated("pod", seconds, pod_key))

    def history(self) -> tuple[Readings, Readings]:
        self._choose_selector(self._node_aliases())
        return self._undated(UsageSettings.pod_smoothing), self._undated(UsageSettings.demand_smoothing)

    def _choose_selector(self, aliases: Mapping[str, str]) -> None:
        """A user who gives a selector or a query has said which cluster is meant."""
        if self._settings.selector or self._settings.queries:
            return
        if time.monotonic() - self._looked_at >= _LOOK_FOR_OTHER_CLUSTERS_SECONDS:
            self._nodes_seen = [each.metric for each in self._api.now("clusters", nodes_with_containers())]
            self._looked_at = time.monotonic()
        self._selector = without_other_clusters(self._nodes_seen, self._nodes_seen, aliases)

    def _dated(self, kind: str, seconds: float, key_of: _KeyOf) -> Readings:
        """Prometheus repeats a sample for 5 minutes under the query's time, so its age is a third query."""
        places: dict[str, int] = {}
        use = self._use(kind, seconds, key_of, places)
        times = self._values(f"{kind}-time", 0, key_of, places)
        # The window still holds what has stopped reporting, and that must not pass for new.
        undated = nan if seconds and not all(map(isnan, times)) else time.time()
        return _joined(places, use, times, undated)

    def _undated(self, seconds: float) -> Readings:
        places: dict[str, int] = {}
        return _joined(places, self._use("pod", seconds, pod_key, places), [], time.time())

    def _use(
        self, kind: str, seconds: float, key_of: _KeyOf, places: dict[str, int]
    ) -> list[Sequence[float]]:
        """Ask for each measured resource: the latest use, or the mean over that many seconds."""
        return [self._values(f"{kind}-{resource}", seconds, key_of, places) for resource in MEASURED]

    def _query(self, name: str, seconds: float) -> str:
        if given := self._settings.queries.get(name):
            return averaged(given, seconds)
        return default_queries(self._selector, seconds)[name]

    def _values(self, name: str, seconds: float, key_of: _KeyOf, places: dict[str, int]) -> Sequence[float]:
        """Give each key's value at its place, and a new key the next place. So queries share their keys."""
        values = array("d", [nan]) * len(places)
        for sample in self._api.now(name, self._query(name, seconds)):
            self.give_way()
            if key := key_of(sample.metric):
                place, value = places.setdefault(key, len(places)), _number(sample.value[1])
                if place == len(values):
                    values.append(value)
                elif isnan(values[place]) or value > values[place]:
                    values[place] = value
        return values


def _joined(
    keys: Iterable[str], use: list[Sequence[float]], times: Sequence[float], undated: float
) -> Readings:
    """Queries that were replaced may have no times to go with them. Such a sample is dated `undated`."""
    # Prometheus gives cores where we count millicores.
    scales = [NANO // nano_units_per_amount(resource) for resource in MEASURED]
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

"""Reading days of usage from Prometheus, in pieces that are small enough to be kind to it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from string import ascii_lowercase, digits

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.clients.metrics.prometheus_api import Labels, PrometheusApi, PrometheusSettings
from extender.clients.metrics.promql import (
    NODE_FACTS,
    POD_USE_QUERY_NAMES,
    nodes_with_containers,
    pod_cgroups,
    query_over_steps,
    series,
)
from extender.clients.metrics.series import host_of, pod_key, scale_of, stated_node, without_other_clusters
from extender.model.node import INSTANCE_TYPE, aliases_of
from extender.model.pools import POOL_LABELS, may_name_pools
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.snapshot.history.node_recording import NodeMetadataSample
from extender.snapshot.history.recording import Line, Recorder
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# A week has this many steps of 30 minutes. A shorter history has shorter steps, down to 5 minutes.
MOST_STEPS, SHORTEST_STEP_SECONDS = 336, 300
STEPS_A_QUERY, PODS_A_QUERY = 48, 30_000
_LOOKS_FOR_OTHER_CLUSTERS = 12
_ABSURD = 1e20

Progress = Callable[[Sequence[range]], Iterable[range]]


@dataclass(frozen=True)
class Steps:
    """Each step goes by the time at which it ends."""

    first: float
    seconds: int
    count: int

    @classmethod
    def ending_by(cls, moment: float, span: float) -> "Steps":
        seconds = SHORTEST_STEP_SECONDS * ceil(span / MOST_STEPS / SHORTEST_STEP_SECONDS)
        count = ceil(span / seconds)
        return cls((moment // seconds - count + 1) * seconds, seconds, count)

    def time_of(self, step: int) -> float:
        return self.first + step * self.seconds

    def in_stretches(self, length: int) -> list[range]:
        return [range(self.count)[start : start + length] for start in range(0, self.count, length)]


class HistoryReader:
    def __init__(self, settings: PrometheusSettings, snapshot: Snapshot, seconds: float) -> None:
        self.api, self._replaced = PrometheusApi(settings), settings.queries
        self.snapshot, self._asked_seconds = snapshot, seconds
        self.steps = Steps.ending_by(snapshot.at, seconds)
        self._aliases = aliases_of(snapshot.nodes)
        self.selector = settings.selector or ("" if settings.queries else self._own_cluster())
        keys = {key for node in snapshot.nodes for key in node.labels if may_name_pools(key)}
        self._label_keys = {
            prefix + re.sub(r"[^A-Za-z0-9]", "_", key): key
            for key in [*keys, *POOL_LABELS, INSTANCE_TYPE]
            for prefix in ("label_", "")
        }
        """kube-state-metrics writes a node's label with the prefix, and a scrape job's labelmap without."""

    def read(self, progress: Progress = iter) -> UsageHistory:
        steps, end = self.steps, self.steps.time_of(self.steps.count - 1)
        recorder = Recorder(self.snapshot.nodes, self.snapshot.pods, steps.count)
        # A query reaches one step past each end of its stretch, to show which pods began or ended in it.
        for stretch in progress(steps.in_stretches(STEPS_A_QUERY - 2)):
            wider = range(steps.count)[max(stretch.start - 1, 0) : stretch.stop + 1]
            # The nodes' sizes come first, since they say which samples are possible.
            for sighting in () if "node-cpu" in self._replaced else self._sightings(stretch):
                recorder.nodes.note(sighting)
            # Memory comes before CPU, since only memory tells a sandboxed pod from an idle one.
            sandboxed: set[str] = set()
            for resource in (MEMORY, CPU):
                of_pods = self._of_pods(resource, wider, sandboxed)
                recorder.add(ROW[resource], stretch, of_pods, self._of_nodes(resource, stretch))
        return recorder.history(self._asked_seconds, end, steps.seconds)

    def endings(self) -> list[str]:
        """Share a large cluster's pods out among queries, by the last character of their names."""
        characters = digits + ascii_lowercase
        queries = min(ceil(len(self.snapshot.pods) / PODS_A_QUERY), len(characters))
        return [characters[number::queries] for number in range(queries)] if queries > 1 else [""]

    def _own_cluster(self) -> str:
        apart = ceil(self._asked_seconds / _LOOKS_FOR_OTHER_CLUSTERS)
        span = self.snapshot.at - (_LOOKS_FOR_OTHER_CLUSTERS - 1) * apart, self.snapshot.at, apart
        seen = list(self.api.over_time("clusters", nodes_with_containers(), *span))
        current = [labels for labels, points in seen if points[:, 0].max(initial=0) > self.snapshot.at - 1]
        return without_other_clusters([labels for labels, _ in seen], current, self._aliases)

    def _of_pods(self, resource: str, stretch: range, sandboxed: set[str]) -> Iterator[Line]:
        """A pod whose containers have no memory is added to `sandboxed`, and read from its own cgroup."""
        name = f"pod-{resource}"
        query = partial(query_over_steps, name, self.selector, self.steps.seconds)
        queries = [self._replaced[name]] if name in self._replaced else map(query, self.endings())
        for pod, line in self._pod_lines(resource, queries, stretch):
            if resource == MEMORY and not line.amounts.any():
                sandboxed.add(pod)
            if pod not in sandboxed:
                yield line
        if sandboxed and self._replaced.keys().isdisjoint(POD_USE_QUERY_NAMES):
            of_cgroups = (query(ending, pod_cgroups(sandboxed)) for ending in self.endings())
            yield from (
                line for pod, line in self._pod_lines(resource, of_cgroups, stretch) if pod in sandboxed
            )

    def _pod_lines(self, resource: str, queries: Iterable[str], stretch: range) -> Iterator[tuple[str, Line]]:
        for query in queries:
            for labels, at, values in self._ask(f"pod-{resource}", query, stretch):
                host, pod = host_of(labels.get("instance", "")), pod_key(labels)
                node = stated_node(labels, self._aliases) or self._aliases.get(host, host)
                yield pod, Line(pod, node or None, at, scale_of(resource) * values)

    def _of_nodes(self, resource: str, stretch: range) -> Iterator[Line]:
        name = f"node-{resource}"
        query = self._replaced.get(name) or query_over_steps(name, self.selector, self.steps.seconds)
        for labels, at, values in self._ask(name, query, stretch):
            address = host_of(labels.get("instance", ""))
            yield Line(None, stated_node(labels, self._aliases), at, scale_of(resource) * values, address)

    def _sightings(self, stretch: range) -> Iterator[NodeMetadataSample]:
        for fact in NODE_FACTS:
            for labels, at, values in self._ask(
                fact.metric, series(fact.metric, fact.matchers, self.selector), stretch
            ):
                # The instance of a series from kube-state-metrics is that program, and no node.
                is_listed = fact.metric.startswith("kube_")
                host = labels.get("internal_ip", "") if is_listed else host_of(labels.get("instance", ""))
                name = labels.get("node") if is_listed else stated_node(labels, self._aliases) or host
                resource = fact.resource or labels.get("resource", "")
                amounts = {resource: scale_of(resource) * values[-1]} if resource in MEASURED else {}
                known = {self._label_keys[k]: text for k, text in labels.items() if k in self._label_keys}
                sizes = (amounts, {}) if fact.is_allocatable else ({}, amounts)
                if name:
                    yield NodeMetadataSample(
                        self._aliases.get(name, name), at, host, known, *sizes, is_listed
                    )

    def _ask(self, name: str, query: str, stretch: range) -> Iterator[tuple[Labels, Ints, Floats]]:
        steps = self.steps
        span = steps.time_of(stretch[0]), steps.time_of(stretch[-1]), steps.seconds
        for labels, points in self.api.over_time(name, query, *span):
            at, values = np.rint((points[:, 0] - steps.first) / steps.seconds), points[:, 1]
            is_sound = are_sound(values) & (at >= stretch.start) & (at < stretch.stop)
            if is_sound.any():
                yield labels, at[is_sound].astype(np.intp), values[is_sound]


def are_sound(values: Floats) -> Flags:
    """A value that is NaN, infinite or negative is no sample."""
    return (values >= 0) & (values < _ABSURD)

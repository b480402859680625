"""Reading days of usage from Prometheus, in queries that are small enough not to overload it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from string import ascii_lowercase, digits

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.clients.metrics.labels import (
    historical_node_name,
    host_of,
    own_cluster_selector,
    pod_key,
    unit_scale,
)
from extender.clients.metrics.prometheus_api import Labels, PrometheusApi, PrometheusSettings
from extender.clients.metrics.promql import (
    NODE_METADATA_METRICS,
    POD_USE_QUERY_NAMES,
    nodes_with_containers,
    pod_cgroups,
    series,
    step_mean_query,
)
from extender.model.node import INSTANCE_TYPE, aliases_of
from extender.model.pools import POOL_LABELS, may_name_pools
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED, ROW
from extender.snapshot.history.node_recording import NodeMetadataSample
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# A week has this many steps of 30 minutes. A shorter history has shorter steps, down to 5 minutes.
MAX_STEPS = 336
SHORTEST_STEP_SECONDS = 300
STEPS_PER_QUERY = 48
PODS_PER_QUERY = 30_000
_CLUSTER_CHECK_POINTS = 12
_MAX_SAMPLE = 1e20

Progress = Callable[[Sequence[range]], Iterable[range]]


@dataclass(frozen=True)
class Steps:
    """`count` intervals of `seconds` each. A step is identified by the time at which it ends."""

    first: float
    """The end of the first step, in seconds since the epoch."""
    seconds: int
    count: int

    @classmethod
    def ending_by(cls, moment: float, span: float) -> "Steps":
        """Steps that cover `span` seconds, and end at or before `moment`."""
        seconds = SHORTEST_STEP_SECONDS * ceil(span / MAX_STEPS / SHORTEST_STEP_SECONDS)
        count = ceil(span / seconds)
        return cls((moment // seconds - count + 1) * seconds, seconds, count)

    def time_of(self, step: int) -> float:
        return self.first + step * self.seconds

    def in_batches(self, length: int) -> list[range]:
        return [range(self.count)[start : start + length] for start in range(0, self.count, length)]


class HistoryReader:
    """Reads the usage of the `seconds` before a snapshot was taken."""

    def __init__(self, settings: PrometheusSettings, snapshot: Snapshot, seconds: float) -> None:
        self.api, self._user_queries = PrometheusApi(settings), settings.queries
        self.snapshot, self._asked_seconds = snapshot, seconds
        self.steps = Steps.ending_by(snapshot.at, seconds)
        self._aliases = aliases_of(snapshot.nodes)
        self.selector = settings.selector or ("" if settings.queries else self._detect_selector())
        keys = {key for node in snapshot.nodes for key in node.labels if may_name_pools(key)}
        self._label_keys = {
            prefix + re.sub(r"[^A-Za-z0-9]", "_", key): key
            for key in [*keys, *POOL_LABELS, INSTANCE_TYPE]
            for prefix in ("label_", "")
        }
        """Node label keys by Prometheus label. kube-state-metrics adds `label_`, and a labelmap does not."""

    def read(self, progress: Progress = iter) -> UsageHistory:
        steps, end = self.steps, self.steps.time_of(self.steps.count - 1)
        recorder = HistoryRecorder(self.snapshot.nodes, self.snapshot.pods, steps.count)
        # A query reaches one step past each end of its batch, to show which pods began or ended in it.
        for batch in progress(steps.in_batches(STEPS_PER_QUERY - 2)):
            wider = range(steps.count)[max(batch.start - 1, 0) : batch.stop + 1]
            # The nodes' sizes come first, since they say which samples are possible.
            if "node-cpu" not in self._user_queries:
                for sample in self._node_metadata(batch):
                    recorder.nodes.add_metadata(sample)
            # Memory comes before CPU, since only memory tells a sandboxed pod from an idle one.
            sandboxed: set[str] = set()
            for resource in (MEMORY, CPU):
                of_pods = self._pod_series(resource, wider, sandboxed)
                recorder.add(ROW[resource], batch, of_pods, self._node_series(resource, batch))
        return recorder.history(self._asked_seconds, end, steps.seconds)

    def pod_shards(self) -> list[str]:
        """Groups of last characters of pod names, one group per query. An empty group means all pods."""
        characters = digits + ascii_lowercase
        queries = min(ceil(len(self.snapshot.pods) / PODS_PER_QUERY), len(characters))
        return [characters[number::queries] for number in range(queries)] if queries > 1 else [""]

    def _detect_selector(self) -> str:
        """Label matchers that exclude any other cluster seen during the history."""
        step_seconds = ceil(self._asked_seconds / _CLUSTER_CHECK_POINTS)
        span = self.snapshot.at - (_CLUSTER_CHECK_POINTS - 1) * step_seconds, self.snapshot.at, step_seconds
        seen = list(self.api.range_query("clusters", nodes_with_containers(), *span))
        current = [labels for labels, points in seen if points[:, 0].max(initial=0) > self.snapshot.at - 1]
        return own_cluster_selector([labels for labels, _ in seen], current, self._aliases)

    def _pod_series(self, resource: str, batch: range, sandboxed: set[str]) -> Iterator[UsageSeries]:
        """A pod whose containers have no memory is added to `sandboxed`, and read from its own cgroup."""
        name = f"pod-{resource}"
        query = partial(step_mean_query, name, self.selector, self.steps.seconds)
        queries = [self._user_queries[name]] if name in self._user_queries else map(query, self.pod_shards())
        for pod, usage in self._query_pods(resource, queries, batch):
            if resource == MEMORY and not usage.amounts.any():
                sandboxed.add(pod)
            if pod not in sandboxed:
                yield usage
        if sandboxed and self._user_queries.keys().isdisjoint(POD_USE_QUERY_NAMES):
            of_cgroups = (query(shard, pod_cgroups(sandboxed)) for shard in self.pod_shards())
            yield from (
                usage for pod, usage in self._query_pods(resource, of_cgroups, batch) if pod in sandboxed
            )

    def _query_pods(
        self, resource: str, queries: Iterable[str], batch: range
    ) -> Iterator[tuple[str, UsageSeries]]:
        for query in queries:
            for labels, at, values in self._query(f"pod-{resource}", query, batch):
                host, pod = host_of(labels.get("instance", "")), pod_key(labels)
                node = historical_node_name(labels, self._aliases) or self._aliases.get(host, host)
                yield pod, UsageSeries(pod, node or None, at, unit_scale(resource) * values)

    def _node_series(self, resource: str, batch: range) -> Iterator[UsageSeries]:
        name = f"node-{resource}"
        query = self._user_queries.get(name) or step_mean_query(name, self.selector, self.steps.seconds)
        for labels, at, values in self._query(name, query, batch):
            address = host_of(labels.get("instance", ""))
            yield UsageSeries(
                None, historical_node_name(labels, self._aliases), at, unit_scale(resource) * values, address
            )

    def _node_metadata(self, batch: range) -> Iterator[NodeMetadataSample]:
        for source in NODE_METADATA_METRICS:
            for labels, at, values in self._query(
                source.metric, series(source.metric, source.matchers, self.selector), batch
            ):
                # The instance of a series from kube-state-metrics is that exporter's own address.
                is_listed = source.metric.startswith("kube_")
                host = labels.get("internal_ip", "") if is_listed else host_of(labels.get("instance", ""))
                name = (
                    labels.get("node") if is_listed else historical_node_name(labels, self._aliases) or host
                )
                resource = source.resource or labels.get("resource", "")
                amounts = {resource: unit_scale(resource) * values[-1]} if resource in MEASURED else {}
                node_labels = {
                    self._label_keys[key]: text for key, text in labels.items() if key in self._label_keys
                }
                if name:
                    yield NodeMetadataSample(
                        node=self._aliases.get(name, name),
                        steps=at,
                        address=host,
                        labels=node_labels,
                        allocatable=amounts if source.is_allocatable else {},
                        capacity={} if source.is_allocatable else amounts,
                        is_listed=is_listed,
                    )

    def _query(self, name: str, query: str, batch: range) -> Iterator[tuple[Labels, Ints, Floats]]:
        """Yield each series' labels, and the step numbers and values of its valid samples."""
        steps = self.steps
        span = steps.time_of(batch[0]), steps.time_of(batch[-1]), steps.seconds
        for labels, points in self.api.range_query(name, query, *span):
            at, values = np.rint((points[:, 0] - steps.first) / steps.seconds), points[:, 1]
            is_valid = is_valid_sample(values) & (at >= batch.start) & (at < batch.stop)
            if is_valid.any():
                yield labels, at[is_valid].astype(np.intp), values[is_valid]


def is_valid_sample(values: Floats) -> Flags:
    """Whether each value is usable: not NaN, negative or absurdly large."""
    return (values >= 0) & (values < _MAX_SAMPLE)

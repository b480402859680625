"""Reading nodes' use, sizes and labels from Prometheus."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, isclose
from statistics import median_low
from typing import NamedTuple

import numpy as np

from extender.clients.metrics import promql
from extender.clients.metrics.labels import historical_node_name, host_of, unit_scale
from extender.model.node import INSTANCE_TYPE, Node
from extender.model.pools import POOL_LABELS, may_name_pools
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED
from extender.snapshot.history.nodes.node_recording import NodeMetadataSample
from extender.snapshot.history.queries import HistoryQueries, StepSeries
from extender.snapshot.history.recording import UsageSeries
from extender.snapshot.history.steps import Steps
from extender.snapshot.history.subsets import named_subsets, nodes_per_query

BUSY_MODES = 5
"""node-exporter has a series for each core in the modes user, system, nice, irq and softirq."""
_NODES_COMPARED = 12
# The recording rule lags by 90 s, so a node whose use is changing differs a little.
_RULE_TOLERANCE, _RULE_TOLERANCE_MILLICORES, _MIN_SHARE_AGREEING = 0.03, 20, 0.75


class NodeSeries(NamedTuple):
    """What Prometheus has of the nodes over some steps."""

    metadata: list[NodeMetadataSample]
    use: dict[str, list[UsageSeries]]
    """By resource."""


class NodeReader:
    """Reads the series of current and former nodes. `nodes` are the current ones."""

    def __init__(self, queries: HistoryQueries, nodes: Sequence[Node]) -> None:
        self._queries, self._aliases = queries, queries.aliases
        self._most_cores = max([1, *(ceil(node.capacity.get(CPU, 0) / unit_scale(CPU)) for node in nodes)])
        keys = {key for node in nodes for key in node.labels if may_name_pools(key)}
        self._label_keys = {
            prefix + re.sub(r"[^A-Za-z0-9]", "_", key): key
            for key in [*keys, *POOL_LABELS, INSTANCE_TYPE]
            for prefix in ("label_", "")
        }
        """Node label keys by Prometheus label. kube-state-metrics adds `label_`, and a labelmap does not."""

    def read(self, steps: Steps) -> NodeSeries:
        replaced = {resource: self._queries.replaced.get(f"node-{resource}") for resource in MEASURED}
        use = {resource: self._range(resource, query, steps) for resource, query in replaced.items() if query}
        if len(use) < len(MEASURED):
            query = promql.node_step_mean(MEMORY, self._queries.selector(), steps.seconds)
            memory = self._range(MEMORY, query, steps)
            use.setdefault(MEMORY, memory)
            if CPU not in use:
                use[CPU] = self._cpu(memory, steps)
        return NodeSeries(
            [] if replaced[CPU] else list(self._metadata(steps)),
            {resource: [self._usage(series) for series in found] for resource, found in use.items()},
        )

    def _cpu(self, memory: list[StepSeries], steps: Steps) -> list[StepSeries]:
        """The CPU use of the nodes that have these series of memory, which come from the same targets.

        A node has hundreds of counters and one series of the recording rule, so the rule is preferred.
        """
        recorded = self._cpu_from_rule(memory, steps)
        if not self._agrees_with_counters(recorded, steps):
            recorded = []
        others = set(map(_instance, memory)) - set(map(_instance, recorded))
        return recorded + self._cpu_from_counters(others, steps)

    def _cpu_from_rule(self, memory: list[StepSeries], steps: Steps) -> list[StepSeries]:
        """The rule's series for each node that it covers in every step in which the node has memory.

        The rule keeps only the `instance` label, so the other labels are those of the memory.
        """
        found = self._range(CPU, promql.recorded_node_cpu(self._queries.selector(), steps.seconds), steps)
        of_rule = {_instance(series): series for series in found}
        nodes_at = Counter(map(_instance, memory))
        return [
            cpu._replace(labels=series.labels)
            for series in memory
            if (cpu := of_rule.get(_instance(series)))
            and nodes_at[_instance(series)] == 1
            and _steps_with_a_rate(series, steps) <= set(cpu.steps.tolist())
        ]

    def _agrees_with_counters(self, recorded: list[StepSeries], steps: Steps) -> bool:
        """Whether the rule means what the default query does, going by one step of a few nodes.

        It may have been written differently, or add up nodes of several clusters that have one address.
        """
        if not recorded:
            return False
        # The first and last steps of the data may be only partly covered.
        step = median_low(np.concatenate([series.steps for series in recorded]).tolist())
        running = [series for series in recorded if step in series.steps]
        compared = running[:: ceil(len(running) / _NODES_COMPARED)]
        found = self._cpu_from_counters(set(map(_instance, compared)), steps.only(range(step, step + 1)))
        expected = {_instance(series): series.values[0] for series in found}
        agreeing = sum(
            isclose(
                series.values[series.steps.searchsorted(step)],
                expected.get(_instance(series), np.nan),
                rel_tol=_RULE_TOLERANCE,
                abs_tol=_RULE_TOLERANCE_MILLICORES,
            )
            for series in compared
        )
        return agreeing >= _MIN_SHARE_AGREEING * len(compared)

    def _cpu_from_counters(self, instances: set[str], steps: Steps) -> list[StepSeries]:
        def read(nodes: str) -> list[StepSeries]:
            return self._range(
                CPU, promql.node_step_mean(CPU, self._queries.selector(nodes), steps.seconds), steps
            )

        size = nodes_per_query(BUSY_MODES * self._most_cores, len(steps.numbers) * steps.seconds)
        return [series for nodes in named_subsets("instance", instances, size) for series in nodes.read(read)]

    def _range(self, resource: str, query: str, steps: Steps) -> list[StepSeries]:
        return self._queries.range(f"node-{resource}", query, steps, unit_scale(resource))

    def _usage(self, series: StepSeries) -> UsageSeries:
        node = historical_node_name(series.labels, self._aliases)
        return UsageSeries(None, node, series.steps, series.values, host_of(_instance(series)))

    def _metadata(self, steps: Steps) -> Iterator[NodeMetadataSample]:
        for source in promql.NODE_METADATA_METRICS:
            query = promql.series(source.metric, source.matchers, self._queries.selector())
            for labels, at, values in self._queries.range(source.metric, query, steps):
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


def _steps_with_a_rate(memory: StepSeries, steps: Steps) -> set[int]:
    """The steps of a node's memory, less the one in which it joined, which may be too short for a rate."""
    first, *later = memory.steps.tolist()
    return {first, *later} if first == steps.numbers[0] else set(later)


def _instance(series: StepSeries) -> str:
    return series.labels.get("instance", "")

"""Taking samples in: pods' own use, workloads' demand, and what else runs on a node.

Readings come with the column of each one's pod or node, which is 0 for one that the cache does not have.
Every sample of every source passes through here, so this is where impossible ones are dropped.
"""

from collections import deque

import numpy as np

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.model.quantity import CPU
from extender.scheduler.usage.demand import DemandTable
from extender.scheduler.usage.resources import ROW
from extender.scheduler.usage.samples import Readings
from extender.scheduler.usage.settings import FRESH_SECONDS, UsageSettings, is_fresh
from extender.scheduler.usage.smoothing import smooth, weight_of_sample
from extender.scheduler.usage.tables import NodeUsage, PodUsage
from extender.scheduler.usage.validation import SAMPLE_TOLERANCE, highest_possible, is_measurement_of_pod


class Sampler:
    """Records each poll's readings in the tables of pods, nodes and demand."""

    def __init__(
        self, nodes: NodeUsage, pods: PodUsage, demands: DemandTable, settings: UsageSettings
    ) -> None:
        self._nodes, self._pods, self._demands, self._settings = nodes, pods, demands, settings
        self._departures: deque[tuple[float, int, Floats]] = deque()
        """For each recently deleted pod: when it went, its node's column, and its last use."""
        self.dropped = {"nodes": 0, "pods": 0, "pressure": 0}
        """How many impossible samples of each kind have come."""

    def start_pods_from(self, columns: Ints, means: Readings, now: float) -> None:
        """Begin from each pod's mean use over the window in which pods are smoothed."""
        pods = self._pods
        columns, use, _ = self._own_readings(columns, means, now)
        pods.smoothed_use[:, columns], pods.smoothed_at[columns] = use, now
        pods.seconds_averaged[columns] = self._settings.pod_smoothing

    def start_demand_from(self, columns: Ints, means: Readings, now: float) -> None:
        """Begin from each pod's mean use over the window in which demand is smoothed."""
        pods = self._pods
        columns, use, _ = self._own_readings(columns, means, now)
        settled = ~pods.is_warming(columns, now) & pods.is_ready[columns]
        self._demands.start_from_history(pods.workload[columns[settled]], use[:, settled], now)

    def note_departure(self, column: int, now: float) -> None:
        """Remember a deleted pod's use. Its node's next sample may include it, and it is not outside pods."""
        while self._departures and self._departures[0][0] < now - FRESH_SECONDS:
            self._departures.popleft()
        if self._pods.sampled_at[column] >= now - FRESH_SECONDS:
            self._departures.append((now, self._pods.node[column], self._pods.latest_use[:, column].copy()))

    def record_pods(self, columns: Ints, readings: Readings, now: float) -> None:
        pods = self._pods
        columns, use, at = self._own_readings(columns, readings, now)
        is_new = (at != pods.sampled_at[columns]) & is_fresh(at, now)
        pods.sampled_at[columns] = at
        columns, use, at = columns[is_new], use[:, is_new], at[is_new]
        warming = pods.is_warming(columns, at)

        pods.latest_use[:, columns] = use
        pods.smoothed_use[:, columns], seconds_averaged = smooth(
            pods.smoothed_use.take(columns, 1),
            pods.seconds_averaged[columns] * ~warming,
            use,
            at - pods.smoothed_at[columns],
            self._settings.pod_smoothing,
        )
        # How a pod starts says little of how it runs, so its mean begins once it is warm.
        pods.seconds_averaged[columns] = seconds_averaged * ~warming
        pods.smoothed_at[columns] = at
        self._learn_start_up(columns[warming], use[ROW[CPU], warming], columns[~warming])
        if self._settings.learns_demand:
            self._learn_demand(columns[~warming], now)

    def record_nodes(self, columns: Ints, readings: Readings, now: float) -> None:
        """Record the nodes' samples. Call it after `record_pods`, since the pods' use is subtracted."""
        nodes = self._nodes
        valid = self._possible("nodes", columns > 0, columns, readings)
        columns, use, at = columns[valid], readings.amounts[:, valid], np.minimum(readings.at[valid], now)
        # A source may keep serving a stale sample while the node's pods change, so it is used only once.
        seconds = at - nodes.sampled_at[columns]
        usable = is_fresh(at, now) | (seconds != 0)
        nodes.sampled_at[columns] = at
        columns, use = columns[usable], use[:, usable]
        measured, estimated = (table[:, columns] for table in self._explained_by_pods(now))
        reserved = nodes.reserved[:, columns]
        nodes.latest_use[:, columns] = use - np.clip(use - measured, 0, reserved)
        self._smooth_outside(columns, use - reserved - (measured + estimated), seconds[usable])

    def record_pressure(self, columns: Ints, shares: Floats, now: float) -> None:
        is_possible = (shares >= 0) & (shares <= SAMPLE_TOLERANCE)
        self.dropped["pressure"] += int((~is_possible & (columns > 0)).sum())
        valid = is_possible & (columns > 0)
        self._nodes.pressure[columns[valid]] = np.minimum(shares[valid], 1)
        self._nodes.pressure_at[columns[valid]] = now

    def _possible(self, kind: str, wanted: Flags, nodes: Ints, readings: Readings) -> Flags:
        """Narrow `wanted` to the readings that fit their nodes, and count the others as dropped."""
        fits = (readings.amounts <= highest_possible(self._nodes.machine_size)[:, nodes]).all(axis=0)
        self.dropped[kind] += int((wanted & ~fits).sum())
        return np.asarray(wanted & fits)

    def _smooth_outside(self, columns: Ints, outside: Floats, seconds: Floats) -> None:
        """Update each node's smoothed use outside pods. `seconds` is the time since its previous sample.

        The same node sample may come again with newer pod samples. It then replaces its own earlier
        contribution.
        """
        nodes, is_new = self._nodes, seconds != 0
        weights, seconds_averaged = weight_of_sample(
            nodes.seconds_averaged[columns[is_new]], seconds[is_new], self._settings.outside_smoothing
        )
        nodes.weight_of_latest[columns[is_new]] = weights
        nodes.seconds_averaged[columns[is_new]] = seconds_averaged
        before = np.where(is_new, nodes.smoothed_outside[:, columns], nodes.latest_outside[:, columns])
        nodes.smoothed_outside[:, columns] += (outside - before) * nodes.weight_of_latest[columns]
        nodes.latest_outside[:, columns] = outside

    def _own_readings(self, columns: Ints, readings: Readings, now: float) -> tuple[Ints, Floats, Floats]:
        """Return the columns, amounts and times of the valid readings.

        A reading from before a pod was created belongs to an earlier pod of that name.
        """
        own = (columns > 0) & (readings.at >= self._pods.created_at[columns])
        own &= is_measurement_of_pod(readings.amounts)
        own = self._possible("pods", own, self._pods.node[columns], readings)
        return columns[own], readings.amounts[:, own], np.minimum(readings.at[own], now)

    def _learn_demand(self, newly_sampled: Ints, now: float) -> None:
        """Replicas are sampled at different moments, so take all the fresh ones of each workload."""
        pods, columns = self._pods, self._pods.columns()
        has_new_sample = np.zeros(self._demands.capacity, bool)
        has_new_sample[pods.workload[newly_sampled]] = True
        settled = is_fresh(pods.sampled_at, now) & (pods.seconds_averaged > 0) & pods.is_steady
        columns = columns[settled[columns] & has_new_sample[pods.workload[columns]]]
        self._demands.learn(pods.workload[columns], pods.latest_use.take(columns, 1), now)

    def _learn_start_up(self, starting: Ints, cpu: Floats, warm: Ints) -> None:
        pods = self._pods
        pods.start_up_cpu[starting] = np.maximum(pods.start_up_cpu[starting], cpu)
        just_warm = warm[pods.start_up_cpu[warm] > 0]
        self._demands.note_started(pods.workload[just_warm], pods.start_up_cpu[just_warm])
        self._demands.note_starting(pods.workload[starting], cpu)
        pods.start_up_cpu[just_warm] = 0

    def _explained_by_pods(self, now: float) -> tuple[Floats, Floats]:
        """Return the sampled pods' use and the other pods' demand, each with shape (resources, nodes)."""
        nodes, pods, columns = self._nodes, self._pods, self._pods.columns()
        node_columns = pods.node[columns]
        was_running = (pods.started_at[columns] <= nodes.sampled_at[node_columns]) & ~pods.uses_nothing(
            columns, now
        )
        existed = pods.created_at[columns] <= nodes.sampled_at[node_columns]
        sampled = is_fresh(pods.sampled_at[columns], now) & existed
        demand = self._demands.demand(pods.workload[columns], pods.requests.take(columns, 1))
        measured = sum_by(node_columns, pods.latest_use.take(columns, 1) * sampled, nodes.capacity)
        estimated = sum_by(node_columns, demand * (was_running & ~sampled), nodes.capacity)
        # Once its node has been sampled without it, a pod that left explains nothing more.
        self._departures = deque(
            (left_at, node_column, last_use)
            for left_at, node_column, last_use in self._departures
            if left_at > nodes.sampled_at[node_column]
        )
        for _, node_column, last_use in self._departures:
            measured[:, node_column] += last_use
        return measured, estimated

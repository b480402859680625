"""Taking samples into the ledger: pods' own use, workloads' demand, and what else runs on a node."""

from collections import deque

import numpy as np

from extender.ledger.columns import sum_by
from extender.ledger.load import FRESH_SECONDS, Load, fresh
from extender.ledger.smoothing import smooth
from extender.model.samples import Readings, Samples
from extender.placement.candidates import Floats, Ints

SMOOTHING_SECONDS = 30 * 60


class Sampler:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._nodes, self._pods, self._demands = load.nodes, load.pods, load.demands
        self._departures: deque[tuple[float, int, Floats]] = deque()

    def record(self, samples: Samples, now: float) -> None:
        self._record_pods(samples.pods, now)
        self._record_nodes(samples.nodes, now)

    def recall(self, recent: Readings, longer: Readings, now: float) -> None:
        """Begin from pods' mean use over the pods' smoothing window, and over the workloads'."""
        pods = self._pods
        columns, use, _ = self._of_known_pods(recent, now)
        pods.smoothed[:, columns], pods.seen[columns], pods.smoothed_at[columns] = use, SMOOTHING_SECONDS, now
        columns, use, _ = self._of_known_pods(longer, now)
        settled = ~self._load.warming(columns, now) & pods.ready[columns]
        self._demands.recall(pods.workload[columns[settled]], use[:, settled], now)

    def pod_leaves(self, column: int, now: float) -> None:
        """The node's next sample may still show the pod, which must not pass for load outside pods."""
        while self._departures and self._departures[0][0] < now - FRESH_SECONDS:
            self._departures.popleft()
        if self._pods.sampled_at[column] >= now - FRESH_SECONDS:
            self._departures.append((now, self._pods.node[column], self._pods.latest[:, column].copy()))

    def _of_known_pods(self, readings: Readings, now: float) -> tuple[Ints, Floats, Floats]:
        """A reading from before a pod was made is of an earlier pod of that name."""
        columns = self._pods.bound_columns(readings.keys)
        own = (columns > 0) & (readings.at >= self._pods.created_at[columns])
        return columns[own], readings.amounts[:, own], np.minimum(readings.at[own], now)

    def _record_pods(self, readings: Readings, now: float) -> None:
        pods = self._pods
        columns, use, at = self._of_known_pods(readings, now)
        is_new = (at != pods.sampled_at[columns]) & fresh(at, now)
        pods.sampled_at[columns] = at
        columns, use, at = columns[is_new], use[:, is_new], at[is_new]
        warming = self._load.warming(columns, at)

        pods.latest[:, columns] = use
        pods.smoothed[:, columns], seen = smooth(
            pods.smoothed.take(columns, 1),
            pods.seen[columns] * ~warming,
            use,
            at - pods.smoothed_at[columns],
            SMOOTHING_SECONDS,
        )
        # How a pod starts says little of how it runs, so its mean begins once it is warm.
        pods.seen[columns] = seen * ~warming
        pods.smoothed_at[columns] = at
        self._learn_start_up(columns[warming], use[0, warming], columns[~warming])

        self._learn_demand(columns[~warming], now)

    def _learn_demand(self, newly_sampled: Ints, now: float) -> None:
        """Replicas are sampled at different moments, so take all the fresh ones of each workload."""
        pods, columns = self._pods, self._pods.all_columns()
        has_news = np.zeros(self._demands.capacity, bool)
        has_news[pods.workload[newly_sampled]] = True
        settled = fresh(pods.sampled_at, now) & (pods.seen > 0) & pods.ready & ~pods.terminating
        columns = columns[settled[columns] & has_news[pods.workload[columns]]]
        self._demands.learn(pods.workload[columns], pods.latest.take(columns, 1), now)

    def _learn_start_up(self, starting: Ints, cpu: Floats, warm: Ints) -> None:
        pods = self._pods
        pods.start_up_cpu[starting] = np.maximum(pods.start_up_cpu[starting], cpu)
        just_warm = warm[pods.start_up_cpu[warm] > 0]
        self._demands.saw_started(pods.workload[just_warm], pods.start_up_cpu[just_warm])
        self._demands.saw_starting(pods.workload[starting], cpu)
        pods.start_up_cpu[just_warm] = 0

    def _record_nodes(self, readings: Readings, now: float) -> None:
        nodes = self._nodes
        columns = nodes.columns(readings.keys)
        known = nodes.known[columns]
        columns, use, at = columns[known], readings.amounts[:, known], np.minimum(readings.at[known], now)
        # A frozen sample is served again and again, while the pods that explained it change.
        usable = fresh(at, now) | (at != nodes.sampled_at[columns])
        nodes.sampled_at[columns] = at
        columns, use = columns[usable], use[:, usable]
        reserved = nodes.reserved[:, columns]
        nodes.measured[:, columns] = np.maximum(use - reserved, 0)
        nodes.remainder[:, columns] = np.maximum(use - reserved - self._explained(now)[:, columns], 0)

    def _explained(self, now: float) -> Floats:
        """How much of each node's sample is its pods': their samples, or estimates for running ones."""
        nodes, pods, columns = self._nodes, self._pods, self._pods.all_columns()
        homes = pods.node[columns]
        was_running = pods.started_at[columns] <= nodes.sampled_at[homes]
        sampled = fresh(pods.sampled_at[columns], now) & (pods.created_at[columns] <= nodes.sampled_at[homes])
        use = np.where(sampled, pods.latest.take(columns, 1), self._load.demand(columns) * was_running)
        explained = sum_by(homes, use, nodes.capacity)
        # Once its node has been sampled without it, a pod that left explains nothing more.
        self._departures = deque(gone for gone in self._departures if gone[0] > nodes.sampled_at[gone[1]])
        for _, home, last_use in self._departures:
            explained[:, home] += last_use
        return explained

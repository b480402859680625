"""What a pod counts for, and what that adds up to on a node. docs/usage.md gives the reasons."""

from dataclasses import dataclass

import numpy as np

from extender.ledger.columns import sum_by
from extender.ledger.demands import DemandTable
from extender.ledger.nodes import NodeTable
from extender.ledger.pods import PodTable
from extender.model.pod import Pod
from extender.placement.candidates import Flags, Floats, Ints

FRESH_SECONDS = 180
FADE_HALF_LIFE_SECONDS = 15 * 60


@dataclass(frozen=True)
class UsageRules:
    warm_up: float = 300
    """Seconds after a pod's containers start."""
    request_weight: float = 0.2


def fresh(sampled_at: Floats, now: float) -> Flags:
    return sampled_at >= now - FRESH_SECONDS


class Load:
    """`columns` always name pods, and amounts have a row for CPU and a row for memory."""

    def __init__(self, nodes: NodeTable, pods: PodTable, demands: DemandTable, rules: UsageRules) -> None:
        self.nodes = nodes
        self.pods = pods
        self.demands = demands
        self.rules = rules

    def warming(self, columns: Ints, at: float | Floats) -> Flags:
        """True too for a pod that is held, or has not started."""
        warm_at = self.pods.started_at[columns] + self.rules.warm_up * ~self.pods.batch[columns]
        warming: Flags = at < warm_at
        return warming

    def demand(self, columns: Ints) -> Floats:
        return self.demands.demand(self.pods.workload[columns], self.pods.assumed.take(columns, 1))

    def use(self, columns: Ints, now: float) -> tuple[Floats, Floats]:
        """Each pod's typical use and its peak.

        Typical is its own smoothed use; with no fresh sample, its demand; while it warms up, the larger.
        """
        pods, demand = self.pods, self.demand(columns)
        sampled, warming = fresh(pods.sampled_at[columns], now), self.warming(columns, now)
        typical = np.maximum(np.where(sampled, pods.smoothed.take(columns, 1), demand), demand * warming)
        peak = np.maximum(typical, pods.latest.take(columns, 1) * sampled)
        peak[0] = np.maximum(peak[0], self.demands.start_up_cpu[pods.workload[columns]] * warming)
        return typical, peak

    def blend(self, use: Floats, requests: Floats) -> Floats:
        """Idle is not free: a pod that uses nothing still takes room."""
        return use + self.rules.request_weight * (requests - use)

    def counted(self, columns: Ints, now: float) -> Floats:
        """What these pods add to the projection."""
        return self.blend(self.use(columns, now)[0], self.pods.assumed.take(columns, 1))

    def of_new_pod(self, pod: Pod) -> tuple[Floats, Floats]:
        """What a pod will add to the projection once it is held, and to the peak."""
        workload = np.array([self.demands.find(pod)])
        assumed = np.array(pod.assumed, float)[:, None]
        demand = self.demands.demand(workload, assumed)
        peak = demand.copy()
        peak[0] = np.maximum(peak[0], self.demands.start_up_cpu[workload])
        return self.blend(demand, assumed), peak

    def recount(self, node_columns: Ints, columns: Ints, now: float) -> None:
        """Sum these nodes afresh from all their pods, so that no error can build up."""
        nodes, pods = self.nodes, self.pods
        places = np.zeros(nodes.capacity, np.intp)
        places[node_columns] = np.arange(len(node_columns))
        place = places[pods.node[columns]]

        def summed(amounts: Floats) -> Floats:
            return sum_by(place, amounts, len(node_columns))

        typical, peak = self.use(columns, now)
        counted, held = self.blend(typical, pods.assumed.take(columns, 1)), pods.held[columns]
        sampled_at = nodes.sampled_at[node_columns]
        stale_for = np.clip(now - FRESH_SECONDS - sampled_at, 0, 50 * FADE_HALF_LIFE_SECONDS)
        remainder = nodes.remainder[:, node_columns] * 0.5 ** (stale_for / FADE_HALF_LIFE_SECONDS)

        nodes.used[:, node_columns] = summed(typical * ~held) + remainder
        nodes.usage[:, node_columns] = summed(counted * ~held) + (1 - self.rules.request_weight) * remainder
        nodes.held[:, node_columns] = summed(counted * held)
        nodes.peak[:, node_columns] = summed(peak) + remainder
        nodes.recount_due[node_columns] = False

"""A pool's size, from the totals of its pods' requests and use."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from extender.arrays import Flags, Floats, Ints
from extender.model.disruption.autoscalers import Autoscaler
from extender.model.node import ZONE, Node
from extender.model.quantity import PODS, is_accelerator
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.margins import FLOOR_TARGET, MOST_REQUESTED_AT_PEAK
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.peak_demand import requests_over_time, unmatched_requests, use_over_time

MEASURED_ROWS = slice(len(MEASURED))
_ROUNDING = 1e-6
# DaemonSets may leave a node no room at all, and a pool's size must still be a number.
_LEAST_ROOM = 0.05


@dataclass(frozen=True)
class NodeSize:
    """One node, in millicores and bytes."""

    capacity: Floats
    """By measured resource."""
    usable: Floats
    """By measured resource: what utilization is a share of."""
    allocatable: Floats
    """By row of `PoolTotals.resources`."""

    def resized(self, capacity: Floats) -> "NodeSize":
        """A node of another capacity, which reserves the same shares and has as many pod slots."""
        factors, allocatable = capacity / np.maximum(self.capacity, 1), self.allocatable.copy()
        allocatable[MEASURED_ROWS] *= factors
        return replace(self, capacity=capacity, usable=self.usable * factors, allocatable=allocatable)


@dataclass(frozen=True)
class Demand:
    """What a pool's pods request, under one set of requests. Rows are `PoolTotals.resources`."""

    of_pods: Floats
    """Shape (rows, `PoolTotals.pods`)."""
    per_node: Floats
    """What DaemonSets request on an average node."""
    over_time: Floats
    """The total of the other pods. Shape (rows, steps)."""


class PoolTotals:
    """One pool's nodes and use over the steps that size it: the last day, or all if it is not autoscaled.

    Its nodes are all taken to be of their mean size.
    """

    def __init__(self, backtest: Backtest, name: str, todays_requests: Floats) -> None:
        today, replay, history = backtest.today, backtest.replay, backtest.whole_history
        self.backtest, self.name = backtest, name
        self.members: Flags = today.pools.members(name)
        self.nodes: list[Node] = [today.filters.nodes[node] for node in np.flatnonzero(self.members)]
        is_here = self.members[backtest.before.node_of_pod]
        infos = {pod: today.running[pod] for pod in np.flatnonzero(is_here).tolist()}
        self.pods: Ints = np.array([pod for pod, info in infos.items() if info.pod.is_reschedulable], np.intp)
        """The pods that need a place whichever nodes there are, as indexes in `today.running`."""
        self.daemons: Ints = np.array(
            [pod for pod, info in infos.items() if info.pod.is_per_node and not info.pod.is_floor], np.intp
        )
        requested = {resource for pod in self.pods.tolist() for resource in infos[pod].pod.requests}
        offered = {resource for node in self.nodes for resource, size in node.allocatable.items() if size}
        self.resources = (*MEASURED, *sorted((requested & offered) - set(MEASURED)))
        self.has_accelerators = any(map(is_accelerator, offered))
        self.size = NodeSize(
            np.mean([in_rows({**node.allocatable, **node.capacity}) for node in self.nodes], axis=0),
            today.start.usable[:, self.members].mean(axis=1),
            np.mean([[node.allocatable.get(r, 0) for r in self.resources] for node in self.nodes], axis=0),
        )
        self.zones = len({node.labels.get(ZONE) for node in self.nodes})
        self.is_karpenters = any(node.autoscaler is Autoscaler.KARPENTER for node in self.nodes)
        self.is_autoscaled = self.is_karpenters or bool(
            history and history.is_autoscaled(history.with_deleted(self.members))
        )
        self._other_requests, self._others_per_node = self._others(self.pods), self._others(self.daemons)
        # No advice reaches a workload that has no pod today, so its requests are estimated from today's.
        self._unmatched = unmatched_requests(replay, todays_requests[:, self.pods], self.pods, self.members)

        times = np.zeros(1) if replay.times is None else replay.times
        last_day = times > times[-1] - 24 * 3600
        self.steps: Flags = last_day if self.is_autoscaled else np.ones_like(last_day)
        self._steps_an_hour = max(1, round(1 / replay.step_hours)) if replay.step_hours else 1
        on_nodes = replay.total(self.daemons).mean(axis=1) + replay.outside_pods @ self.members
        self.use_per_node: Floats = on_nodes / len(self.nodes)
        """What DaemonSets and the host use on an average node."""
        self.mean_nodes = float(len(self.nodes))
        """How many nodes it really had over the last day."""
        use = use_over_time(replay, self.pods, self.members)
        if history and replay.times is not None:
            nodes, steps = history.with_deleted(self.members), history.times.searchsorted(times)
            counts = history.existed[nodes].sum(axis=0)[steps]
            self.mean_nodes = float(counts[last_day].mean()) or self.mean_nodes
            # The nodes' own samples also have the pods that were never scraped.
            measured = history.use[:, nodes].sum(axis=1)[:, steps] - np.outer(self.use_per_node, counts)
            use = np.maximum(use, measured)
        self._use = self.by_hour(use)

    def demand(self, requests: Floats) -> Demand:
        """`requests` are those of every pod in the cluster, with shape (measured resources, pods)."""
        of_pods = np.concatenate([requests[:, self.pods], self._other_requests])
        of_daemons = np.concatenate([requests[:, self.daemons], self._others_per_node])
        replay = self.backtest.replay
        measured = requests_over_time(replay, requests[:, self.pods], self.pods, self._unmatched)
        others = requests_over_time(replay, self._other_requests, self.pods)
        over_time = self.by_hour(np.concatenate([measured, others]))
        return Demand(of_pods, of_daemons.sum(axis=1) / len(self.nodes), over_time)

    def by_hour(self, amounts: Floats) -> Floats:
        """The mean of each hour that sizes the pool. `amounts` has a column for every step."""
        amounts = amounts[:, self.steps]
        hours = sliding_window_view(amounts, min(self._steps_an_hour, amounts.shape[1]), axis=1)
        return np.asarray(hours.mean(axis=2))

    def nodes_by_row(self, demand: Demand, size: NodeSize, use: Floats | None = None) -> Floats:
        """The nodes that each resource's requests fill, and then each one's use. Shape (rows, steps)."""
        # Devices come in whole numbers, so they can be filled to the last one.
        most = [MOST_REQUESTED_AT_PEAK if name in (*MEASURED, PODS) else 1 for name in self.resources]
        policy = self.backtest.today.policy
        target = FLOOR_TARGET * policy.ceiling / Policy.ceiling
        sizes = np.concatenate([size.allocatable, size.usable])
        room = sizes * [*most, *[target] * len(MEASURED)] - [*demand.per_node, *self.use_per_node]
        has_ceiling = np.array([resource in policy.resources for resource in MEASURED])
        use = (self._use if use is None else use) * has_ceiling[:, None]
        room = np.where(sizes > 0, np.maximum(room, _LEAST_ROOM * sizes), np.inf)
        nodes: Floats = np.concatenate([demand.over_time, use]) / room[:, None]
        return nodes

    def nodes_over_time(self, demand: Demand, size: NodeSize) -> Floats:
        """The whole nodes that the totals need at each step. Each zone keeps one."""
        return whole(np.maximum(self.nodes_by_row(demand, size).max(axis=0), self.zones))

    def summarize(self, nodes: Floats) -> Floats:
        """Reduce the last axis, of steps: an autoscaled pool pays for the mean, another for the most."""
        summary: Floats = nodes.mean(axis=-1) if self.is_autoscaled else nodes.max(axis=-1)
        return summary

    def limit(self, demand: Demand) -> ScaleDownLimit:
        """Which total sets the pool's size."""
        nodes = self.summarize(self.nodes_by_row(demand, self.size))
        if nodes.max() <= self.zones:
            return ScaleDownLimit.LAST_NODE
        return ScaleDownLimit.REQUESTS if nodes.argmax() < len(self.resources) else ScaleDownLimit.USAGE

    def _others(self, pods: Ints) -> Floats:
        """The pods' requests of the resources that are not measured, such as pod slots and GPUs."""
        running, names = self.backtest.today.running, self.resources[len(MEASURED) :]
        amounts = [[running[pod].pod.requests.get(name, 0) for pod in pods.tolist()] for name in names]
        return np.array(amounts, float).reshape(len(names), len(pods))


def whole(nodes: Floats) -> Floats:
    rounded: Floats = np.ceil(nodes - _ROUNDING)
    return rounded

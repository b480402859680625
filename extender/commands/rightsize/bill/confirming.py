"""The simulation that confirms a pool's size: it places today's pods, and adds nodes until they fit."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, zip_longest
from math import ceil

import numpy as np
from msgspec import structs

from extender.arrays import Flags, Floats, Ints
from extender.commands.rightsize.bill.totals import Demand, NodeSize, PoolTotals, whole
from extender.model.constraints.hard_constraints import HardConstraints, TopologyTerm
from extender.model.node import HOSTNAME, ZONE, Node
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.usage.resources import MEASURED
from extender.simulation.filters import Filters

# Of a larger cluster, only the pods of every few nodes are placed, and the result is scaled up.
_MOST_NODES_OF_CLUSTER, _LEAST_NODES_OF_POOL = 200, 30
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Confirmation:
    """The result of one simulation. Counts are of the whole pool."""

    started_with: float
    """The nodes that the totals of today's pods need."""
    added: float
    limit: ScaleDownLimit | None
    """Why the last node was added."""
    pods_by_node: list[list[int]]
    """Each simulated node's pods, as indexes in `today.running`."""
    scale: float
    """How many of the pool's nodes a simulated one stands for."""


class PoolSimulator:
    """What the simulations of one pool share: its pods, their use at the busiest hour, their constraints."""

    def __init__(self, totals: PoolTotals) -> None:
        self._totals, backtest = totals, totals.backtest
        today, replay = backtest.today, backtest.replay
        in_turn = _zones_in_turn(totals.nodes)
        most = max(_LEAST_NODES_OF_POOL, _MOST_NODES_OF_CLUSTER * len(in_turn) / len(totals.members))
        self._nodes = _zones_in_turn(sorted(in_turn, key=_zone)[:: ceil(len(in_turn) / most)])
        self._scale = len(in_turn) / len(self._nodes)
        columns = [today.column_of[node.name] for node in self._nodes]
        self._is_placed: Flags = np.isin(backtest.before.node_of_pod[totals.pods], columns)
        self._pods: Ints = totals.pods[self._is_placed]
        self._infos = [today.running[pod] for pod in self._pods.tolist()]
        busiest = totals.by_hour(replay.total(totals.pods)).argmax(axis=1)
        rows, row_of_pod = np.unique(replay.rows[self._pods], return_inverse=True)
        of_rows = [totals.by_hour(replay.series[row, rows])[:, hour] for row, hour in enumerate(busiest)]
        self._use = np.array(of_rows)[:, row_of_pod] * replay.factors[:, self._pods]
        self._is_sampled_node = np.isin(np.arange(len(totals.members)), columns)
        self._can_be_met: dict[TopologyTerm, bool] = {}
        self.least_nodes = float(totals.zones)
        """The nodes that its zones and its pods' preferences need, however small the pods are."""
        self._constraints = list(map(self._with_preferences, self._infos))

    def run(self, demand: Demand, size: NodeSize) -> Confirmation:
        totals, requests = self._totals, demand.of_pods[:, self._is_placed]
        of_today = replace(demand, over_time=requests.sum(axis=1, keepdims=True))
        needed = totals.nodes_by_row(of_today, size, self._use.sum(axis=1, keepdims=True)).max()
        start = int(whole(np.maximum(needed, len(set(map(_zone, self._nodes))))))
        policy = totals.backtest.today.policy
        ceilings = np.where([name in policy.resources for name in MEASURED], policy.ceiling, np.inf)
        room = np.concatenate(
            [size.allocatable - demand.per_node, ceilings * np.maximum(size.usable, 1) - totals.use_per_node]
        )
        # A pod that is larger than the room on an average node gets a node to itself.
        shares = np.minimum(np.concatenate([requests, self._use]) / np.maximum(room, _ROUNDING)[:, None], 1)
        # More nodes than pods would stay empty.
        start = min(start, max(len(self._infos), 1))
        nodes = _copies(self._nodes, 2 * max(start, len(self._nodes)))
        placing = _Placing(nodes, start, len(shares), totals, self._constraints)
        pods_by_node: list[list[int]] = [[] for _ in nodes]
        for pod in np.argsort(-shares.max(axis=0), kind="stable").tolist():
            node = placing.place(self._infos[pod], self._constraints[pod], shares[:, pod])
            pods_by_node[node].append(int(self._pods[pod]))
        present = np.flatnonzero(placing.is_present).tolist()
        return Confirmation(
            started_with=start * self._scale,
            added=(len(present) - start) * self._scale,
            limit=placing.limit,
            pods_by_node=[pods_by_node[node] for node in present],
            scale=self._scale,
        )

    def _with_preferences(self, info: PodInfo) -> HardConstraints:
        """The pod's hard constraints, with its wishes to be apart from other pods as required ones."""
        terms = (TopologyTerm(t.selector, t.topology_key) for t in info.preferences.soft_anti_affinities)
        if apart := [term for term in terms if self._is_met_by_todays_nodes(term)]:
            return replace(info.constraints, anti_affinity=[*info.constraints.anti_affinity, *apart])
        return info.constraints

    def _is_met_by_todays_nodes(self, term: TopologyTerm) -> bool:
        """Whether each selected pod can have a domain of its own. If not, no node is kept for the term."""
        if term not in self._can_be_met:
            today, members = self._totals.backtest.today, self._totals.members
            pods = today.cache.count_selected_pods(term.selector, today.filters.all_nodes, False)
            domains = today.cache.domains(term.topology_key, today.filters.all_nodes)
            self._can_be_met[term] = all(
                pods[nodes].sum() <= np.count_nonzero(np.unique(domains[nodes]))
                for nodes in (members, self._is_sampled_node)
            )
            if self._can_be_met[term]:
                self.least_nodes = max(self.least_nodes, float(pods[members].sum()))
        return self._can_be_met[term]


class _Placing:
    """Nodes of one size, of which the first `start` are there from the beginning."""

    def __init__(
        self, nodes: list[Node], start: int, rows: int, totals: PoolTotals, constraints: list[HardConstraints]
    ) -> None:
        snapshot = totals.backtest.snapshot
        self._cache = ClusterCache(lambda: snapshot.at)
        for node in nodes:
            self._cache.put_node(node)
        self._filters = Filters(self._cache, nodes, snapshot.objects.storage)
        # Filters has the nodes in order of name, and here they are in the order in which they are added.
        self._names = [node.name for node in nodes]
        self._columns: Ints = np.argsort(self._names).argsort()
        self.is_present: Flags = np.arange(len(nodes)) < start
        self._filters.is_present[self._columns] = self.is_present
        self._counts_pods = any(constraint.is_about_other_pods for constraint in constraints)
        self._filled = np.zeros((rows, len(nodes)))
        self._everywhere = np.ones(len(nodes), bool)
        self.limit: ScaleDownLimit | None = None

    def place(self, info: PodInfo, constraints: HardConstraints, shares: Floats) -> int:
        """Put the pod on the node that it leaves least full, or else on a new one, and return that node."""
        filled = self._filled + shares[:, None]
        fullest = filled.max(axis=0)
        fits, allowed = fullest <= 1 + _ROUNDING, self._everywhere
        for _, refused in self._filters.refusals(info.pod, constraints):
            allowed = allowed & ~refused[self._columns]
        # It runs today, so what no node allows depends on something not simulated, such as another pool.
        if not (fits & allowed).any():
            allowed = self._everywhere
        if (feasible := fits & allowed & self.is_present).any() or not fits.any():
            node = int(np.where(feasible, fullest, fullest + 2).argmin())
        else:
            node = int((fits & allowed).argmax())
            self.limit = self._why_added(filled)
            self.is_present[node] = self._filters.is_present[self._columns[node]] = True
        self._filled[:, node] += shares
        if self._counts_pods:
            self._cache.put_pod(structs.replace(info.pod, node=self._names[node]))
            self._filters.placed_constraints.put(info.pod.uid, int(self._columns[node]), constraints)
        return node

    def _why_added(self, filled: Floats) -> ScaleDownLimit:
        has_room = filled[:, self.is_present] <= 1 + _ROUNDING
        if has_room.all(axis=0).any():
            return ScaleDownLimit.CONSTRAINTS
        fits_by_requests = has_room[: -len(MEASURED)].all(axis=0).any()
        return ScaleDownLimit.USAGE if fits_by_requests else ScaleDownLimit.REQUESTS


def _zone(node: Node) -> str:
    return node.labels.get(ZONE, "")


def _zones_in_turn(nodes: list[Node]) -> list[Node]:
    """A node of each zone, then another of each, and so on. Cordoned and other tainted nodes come last."""
    by_zone = defaultdict(list)
    for node in sorted(nodes, key=lambda node: len(node.hard_taints)):
        by_zone[_zone(node)].append(node)
    return [node for node in chain.from_iterable(zip_longest(*by_zone.values())) if node]


def _copies(nodes: list[Node], count: int) -> list[Node]:
    """The nodes themselves, which pods and volumes may name, and then copies of them up to `count`."""
    more = enumerate(islice(cycle(nodes), count - len(nodes)))
    named = ((f"{node.name}/{number}", node) for number, node in more)
    copies = (
        structs.replace(node, name=name, labels={**node.labels, HOSTNAME: name}) for name, node in named
    )
    return [*nodes, *copies]

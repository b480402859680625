"""How full each pool is, for people: `top`, the metrics and the planners read this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.errors import BadInputError
from extender.model.node import Node
from extender.model.quantity import is_accelerator
from extender.results import Result, points
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.queries.node_loads import NodeLoads, node_loads
from extender.scheduler.cache.queries.peers import MovableLoad, peer_groups
from extender.scheduler.cache.queries.spare import Spare
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.scoring.policy import Policy, Strategy
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.spread import Spread, spread_of


class PoolSummary(Result):
    name: str
    strategy: str
    nodes: int
    spare_nodes: int
    nodes_over_ceiling: int
    used: dict[str, float]
    """This is its use of each resource, in points of its allocatable. The rest count its peers in too."""
    sd: dict[str, float]
    headroom: float
    """This is how many points under the ceiling its nodes would be if they were level."""
    nodes_needed: int
    """With this many nodes like its own, they would be just under the ceiling, and have enough devices."""


@dataclass(frozen=True)
class PoolLoads:
    """Its arrays have an entry for each node, in the order of `nodes.names`."""

    nodes: NodeLoads
    policy: Policy
    pools: Pools
    pool: Ints
    is_open: Flags
    spare: Spare
    records: Sequence[Node]
    _columns: Ints
    _accelerators: tuple[Floats, Floats]
    """These are how many of each kind are requested, and how many there are."""
    _movable: MovableLoad

    @cached_property
    def groups(self) -> Ints:
        """Nodes that are levelled against each other have the same number."""
        return peer_groups(self.records, self.pool, self._movable)

    @cached_property
    def is_spare(self) -> Flags:
        return self.spare.flags[self._columns]

    @cached_property
    def spare_in_order(self) -> list[int]:
        """The first to go comes first."""
        node_of = {column: node for node, column in enumerate(self._columns.tolist())}
        return [node_of[column] for column in self.spare.order.tolist() if column in node_of]

    @property
    def names(self) -> list[str]:
        return self.pools.names[1:]

    def name_of(self, node: int) -> str:
        name: str = self.pools.names[self.pool[node]]
        return name

    def strategy_of(self, node: int) -> Strategy:
        strategy: Strategy = self.pools.strategies[self.pool[node]]
        return strategy

    def named(self, name: str | None) -> list[str]:
        """Give the pools that this name stands for, or with None, all."""
        if name is None:
            return self.names
        if not (numbers := self.pools.named(name)):
            raise BadInputError(f"there is no pool {name!r}; the pools are {', '.join(self.names[:20])}")
        return [self.pools.names[number] for number in numbers]

    def members(self, name: str | None) -> Flags:
        return np.isin(self.pool, list(map(self.pools.names.index, self.named(name))))

    def spread(self, among: Flags | slice = slice(None), use: Floats | None = None) -> dict[str, Spread]:
        """Give the spread of each resource that one of these nodes has. By default it is of their use now."""
        shares = self.nodes.utilization(self.nodes.typical_use if use is None else use)
        spreads = {resource: spread_of(row, self.groups, among) for resource, row in shares.items()}
        return {resource: spread for resource, spread in spreads.items() if spread}

    def summary(self, name: str) -> PoolSummary:
        nodes, ceiling, members = self.nodes, self.policy.ceiling, self.members(name)
        first, count = int(members.argmax()), int(members.sum())
        peers = self.groups == self.groups[first]
        # A node that takes no pods is no room, unless the whole pool is like that for the moment.
        is_room = self.is_open | (not self.is_open[members].any())
        used_by_peers, room = self._used(peers, peers & is_room), members & is_room
        taken, devices = (
            self._accelerators[0][:, members].sum(axis=1),
            self._accelerators[1][:, room].sum(axis=1),
        )
        fullest = max((used_by_peers.get(r, 0) for r in self.policy.resources if r in MEASURED), default=0)
        need = max([fullest / max(ceiling, 0.01), *(taken[devices > 0] / devices[devices > 0])])
        is_over = nodes.is_over_ceiling(self.policy)
        return PoolSummary(
            name=name,
            strategy=self.strategy_of(first),
            nodes=count,
            spare_nodes=int(self.is_spare[members].sum()),
            nodes_over_ceiling=int(is_over[members].sum()),
            used={resource: points(share) for resource, share in self._used(members, members).items()},
            sd={resource: spread.rounded().sd for resource, spread in self.spread(peers).items()},
            headroom=points(ceiling - fullest),
            nodes_needed=ceil(room.sum() * need - 1e-9),
        )

    def _used(self, among: Flags, room: Flags) -> dict[str, float]:
        used, usable = self.nodes.typical_use[:, among].sum(axis=1), self.nodes.usable[:, room].sum(axis=1)
        return {r: float(u / a) for r, u, a in zip(self.nodes.resources, used, usable, strict=True) if a}


def pool_loads(state: ClusterState, policy: Policy, pools: Pools, spare: Spare, now: float) -> PoolLoads:
    nodes, pods, usage = node_loads(state, policy.resources, now), state.pods, state.usage.pods
    columns = state.nodes.known_columns(nodes.names)
    # With one pool there is nothing to compare, and the pods need not be copied.
    copied = slice(min(pods.capacity, usage.capacity) if len(pools.names) > 2 else 0)
    cluster = np.maximum(nodes.usable[: len(MEASURED)].sum(axis=1), 1)
    weights = (1 / cluster) @ usage.estimate[TYPICAL_USE][:, copied] * ~pods.is_per_node[copied]
    movable = MovableLoad(
        pods.records[copied].copy(), pools.of_node[pods.node[copied]], pods.needs[copied].copy(), weights
    )
    records = state.nodes.records[columns].tolist()
    kinds = tuple(filter(is_accelerator, state.nodes.allocatable.total))
    taken, devices = (
        state.nodes.table(tally, kinds, columns).reshape(len(kinds), len(columns))
        for tally in (state.nodes.bound_requests, state.nodes.allocatable)
    )
    pool, is_open = pools.of_node[columns], pools.is_open[columns]
    return PoolLoads(nodes, policy, pools, pool, is_open, spare, records, columns, (taken, devices), movable)

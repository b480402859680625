"""How full each pool is. `top`, the metrics, `rebalance` and the reports read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.errors import BadInputError
from extender.model.node import Node
from extender.model.quantity import is_accelerator
from extender.results import points
from extender.scheduler.cache.pools import Pools
from extender.scheduler.cache.queries.node_loads import NodeLoads, node_loads
from extender.scheduler.cache.queries.peer_pools import MovableLoad, peer_groups
from extender.scheduler.cache.queries.spare import SpareNodes
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.results.overview import PoolSummary
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.spread import Spread, spread_of


@dataclass(frozen=True)
class PoolLoads:
    """`NodeLoads`, together with the nodes' pools and the spare nodes.

    Arrays are in the order of `nodes.names`, and a `node` argument is a position in that list.
    """

    nodes: NodeLoads
    policy: Policy
    pools: Pools
    pool: Ints
    """By node: the number of its pool."""
    accepts_pods: Flags
    """By node: as in `Pools`."""
    spare: SpareNodes
    records: Sequence[Node]
    _columns: Ints
    """By node: its column in the node table."""
    _accelerators: tuple[Floats, Floats]
    """The requested and the allocatable accelerators, each with shape (accelerator resources, nodes)."""
    _movable: MovableLoad

    @cached_property
    def groups(self) -> Ints:
        """By node: the number of its group of peer pools, whose nodes are levelled against each other."""
        return peer_groups(self.records, self.pool, self._movable)

    @cached_property
    def is_spare(self) -> Flags:
        return self.spare.flags[self._columns]

    @cached_property
    def spare_in_order(self) -> list[int]:
        """The positions of the spare nodes, in the order in which they should be removed."""
        node_of = {column: node for node, column in enumerate(self._columns.tolist())}
        return [node_of[column] for column in self.spare.order.tolist() if column in node_of]

    @property
    def names(self) -> list[str]:
        """The names of all pools."""
        return self.pools.names[1:]

    def name_of(self, node: int) -> str:
        """The name of the node's pool."""
        name: str = self.pools.names[self.pool[node]]
        return name

    def strategy_of(self, node: int) -> Strategy:
        """The strategy of the node's pool."""
        strategy: Strategy = self.pools.strategies[self.pool[node]]
        return strategy

    def named(self, name: str | None) -> list[str]:
        """The pools that a full or short name stands for, or all pools for None."""
        if name is None:
            return self.names
        numbers = self.pools.named(name)
        if not numbers:
            raise BadInputError(f"there is no pool {name!r}; the pools are {', '.join(self.names[:20])}")
        return [self.pools.names[number] for number in numbers]

    def members(self, name: str | None) -> Flags:
        """By node: whether it is in one of the pools that `named` returns."""
        return np.isin(self.pool, [self.pools.names.index(pool) for pool in self.named(name)])

    def spread(self, among: Flags | slice = slice(None), use: Floats | None = None) -> dict[str, Spread]:
        """How unevenly the nodes in `among` use each resource. `use` defaults to their typical use."""
        shares = self.nodes.utilization(self.nodes.typical_use if use is None else use)
        spreads = {resource: spread_of(row, self.groups, among) for resource, row in shares.items()}
        return {resource: spread for resource, spread in spreads.items() if spread}

    def summary(self, name: str) -> PoolSummary:
        ceiling = self.policy.ceiling
        members = self.members(name)
        first_member = int(members.argmax())
        peers = self.groups == self.groups[first_member]
        # A node that accepts no pods adds no room, unless the whole pool is like that for the moment.
        is_available = (
            self.accepts_pods if self.accepts_pods[members].any() else np.ones_like(self.accepts_pods)
        )
        available_members = members & is_available

        peer_utilization = self._utilization(peers, peers & is_available)
        measured = [resource for resource in self.policy.resources if resource in MEASURED]
        highest_utilization = max((peer_utilization.get(resource, 0) for resource in measured), default=0)

        requested_by_node, allocatable_by_node = self._accelerators
        requested = requested_by_node[:, members].sum(axis=1)
        allocatable = allocatable_by_node[:, available_members].sum(axis=1)
        accelerator_shares = requested[allocatable > 0] / allocatable[allocatable > 0]

        share_needed = max([highest_utilization / max(ceiling, 0.01), *accelerator_shares])
        is_over = self.nodes.is_over_ceiling(self.policy)
        return PoolSummary(
            name=name,
            strategy=self.strategy_of(first_member),
            nodes=int(members.sum()),
            spare_nodes=int(self.is_spare[members].sum()),
            nodes_over_ceiling=int(is_over[members].sum()),
            used={resource: points(share) for resource, share in self._utilization(members, members).items()},
            sd={resource: spread.rounded().sd for resource, spread in self.spread(peers).items()},
            headroom=points(ceiling - highest_utilization),
            nodes_needed=ceil(available_members.sum() * share_needed - 1e-9),
        )

    def _utilization(self, among: Flags, available: Flags) -> dict[str, float]:
        """By resource: the use of the nodes in `among`, as a share of the nodes in `available`."""
        use = self.nodes.typical_use[:, among].sum(axis=1)
        usable = self.nodes.usable[:, available].sum(axis=1)
        return {
            resource: float(used / size)
            for resource, used, size in zip(self.nodes.resources, use, usable, strict=True)
            if size
        }


def pool_loads(state: ClusterState, policy: Policy, pools: Pools, spare: SpareNodes, now: float) -> PoolLoads:
    nodes = node_loads(state, policy.resources, now)
    columns = state.nodes.known_columns(nodes.names)
    accelerators = tuple(filter(is_accelerator, state.nodes.allocatable.total))
    # Without accelerators, the tables would have only one dimension.
    shape = len(accelerators), len(columns)
    requested = state.nodes.table(state.nodes.bound_requests, accelerators, columns).reshape(shape)
    allocatable = state.nodes.table(state.nodes.allocatable, accelerators, columns).reshape(shape)
    return PoolLoads(
        nodes=nodes,
        policy=policy,
        pools=pools,
        pool=pools.pool_by_column[columns],
        accepts_pods=pools.accepts_pods[columns],
        spare=spare,
        records=state.nodes.records[columns].tolist(),
        _columns=columns,
        _accelerators=(requested, allocatable),
        _movable=_movable_load(state, nodes, pools),
    )


def _movable_load(state: ClusterState, nodes: NodeLoads, pools: Pools) -> MovableLoad:
    pods, pod_usage = state.pods, state.usage.pods
    # With one pool besides pool 0 there is nothing to compare, and no pod need be copied.
    has_several_pools = len(pools.names) > 2
    copied = slice(min(pods.capacity, pod_usage.capacity) if has_several_pools else 0)
    cluster_size = np.maximum(nodes.usable[: len(MEASURED)].sum(axis=1), 1)
    share_of_cluster = (1 / cluster_size) @ pod_usage.estimate[TYPICAL_USE][:, copied]
    return MovableLoad(
        records=pods.records[copied].copy(),
        pools=pools.pool_by_column[pods.node[copied]],
        needs_digest=pods.needs_digest[copied].copy(),
        weights=share_of_cluster * ~pods.is_per_node[copied],
    )

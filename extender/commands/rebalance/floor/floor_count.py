"""How many nodes a floor must keep, for its pool's use to be a given share of the pool."""

from enum import StrEnum
from math import ceil

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats, sum_by
from extender.model import api
from extender.model.constraints.node_filters import obstacle
from extender.model.errors import PlimsollError
from extender.model.pools import is_lasting
from extender.scheduler.cache.queries.pool_loads import PoolLoads
from extender.scheduler.usage.resources import ROW

# Machines of one type report slightly different amounts of memory.
_MAX_SIZE_RATIO = 1.1
# What hosts use is an estimate, which one wrong sample shifts for a long time. So use that passes a whole
# number of nodes by less than this share of one calls for no further node.
_MARGIN_OF_ERROR = 0.05


class HoldReason(StrEnum):
    """Why a floor does not follow its pool's use. The values are labels of `plimsoll_floor_held`."""

    STALE_USAGE = "stale_usage"
    EMPTY_NODE = "empty_node"
    INEFFECTIVE = "ineffective"
    SELECTOR = "selector"
    DEPLOYMENT = "deployment"
    ERROR = "error"


class HoldError(PlimsollError):
    """The floor cannot follow its pool's use for now."""

    def __init__(self, hold: HoldReason, message: str) -> None:
        super().__init__(message)
        self.hold = hold


def selected_nodes(pools: PoolLoads, pool_name: str, spec: api.PodSpec) -> Flags:
    """By node, whether a floor pod with this spec could run there, ignoring temporary taints.

    Raises HoldError unless those nodes are all in the pool, and all of one size.
    """
    selected = np.zeros(len(pools.records), bool)
    for column, node in enumerate(pools.records):
        lasting_taints = tuple(filter(is_lasting, node.hard_taints))
        selected[column] = not obstacle(spec, replace(node, hard_taints=lasting_taints))

    pool_indexes = pools.pools.named(pool_name)
    if len(pool_indexes) > 1:
        matches = ", ".join(pools.named(pool_name))
        raise HoldError(HoldReason.SELECTOR, f"{pool_name} could be any of {matches}")
    outside = np.flatnonzero(selected & ~np.isin(pools.pool, pool_indexes))
    if len(outside):
        name, its_pool = pools.nodes.names[outside[0]], pools.name_of(outside[0])
        message = f"its pods may run on {name}, which is in the pool {its_pool} and not in {pool_name}"
        raise HoldError(HoldReason.SELECTOR, message)
    sizes = pools.nodes.allocatable[: len(ROW), selected & pools.accepts_pods]
    if sizes.size and (sizes.max(axis=1) > _MAX_SIZE_RATIO * sizes.min(axis=1)).any():
        message = "its pods may run on nodes of several sizes; select one instance type"
        raise HoldError(HoldReason.SELECTOR, message)
    return selected


class NodeCounter:
    """Counts the nodes that each floor needs, from one reading of the pools.

    Floors are counted in turn, so that room in another pool which one floor relies on is gone for the next.
    Amounts are in millicores and bytes.
    """

    def __init__(self, pools: PoolLoads, target: float) -> None:
        """`target` is the share of a node that should be used, from 0 to 1."""
        self._pools = pools
        loads = pools.nodes
        rows = [ROW[resource] for resource in pools.policy.resources if resource in ROW]
        total, staying = loads.floor_use.total[rows], loads.floor_use.per_node[rows]
        self._room = (target * loads.usable[rows] - staying).clip(0)
        """What each node can hold at the target, beside its DaemonSets. Shape (resources, nodes)."""
        self._use = self._sum_by_pool(total - staying)
        """The use of the pods that could run on another node. Shape (resources, pools)."""
        self._free = (self._sum_by_pool(self._room * pools.accepts_pods) - self._use).clip(0)
        """The room that is left for other pools' use. Shape (resources, pools)."""
        self._requested = self._sum_by_pool(loads.requested[: len(ROW)])
        unrequested = (loads.allocatable - loads.requested)[: len(ROW)].clip(0)
        self._unrequested = self._sum_by_pool(unrequested * pools.accepts_pods)

    def room_per_node(self, selected: Flags) -> Floats | None:
        """By resource, the mean room of the selected nodes. None if none of them is measured."""
        measured = selected & self._pools.accepts_pods & self._pools.nodes.is_sampled
        return self._room[:, measured].mean(axis=1) if measured.any() else None

    def count(self, pool: int, selected: Flags, room_per_node: Floats | None) -> int:
        """How many nodes like the selected ones the pool needs, for the use that fits nowhere else."""
        pools = self._pools
        members = pools.pool == pool
        unselected_room = self._room[:, members & pools.accepts_pods & ~selected].sum(axis=1)
        need = (self._use[:, pool] - unselected_room).clip(0)
        is_in_same_group = np.isin(pools.groups, pools.groups[members])
        for peer in np.unique(pools.pool[is_in_same_group & ~members]).tolist():
            movable_use = self._share_of_requests_that_fits(pool, peer) * self._use[:, pool]
            taken = np.minimum.reduce([need, self._free[:, peer], movable_use])
            need = need - taken
            self._free[:, peer] -= taken
            self._use[:, peer] += taken
        if room_per_node is None:
            # The first node will show how large they are.
            self._free[:, pool] = 0
            return int(need.any())
        nodes = float((need / np.where(room_per_node > 0, room_per_node, np.inf)).max(initial=0))
        at_least = 1 if nodes > 1e-9 else 0
        count = max(ceil(nodes - _MARGIN_OF_ERROR), at_least)
        self._free[:, pool] = (count * room_per_node - need).clip(0)
        return count

    def _share_of_requests_that_fits(self, pool: int, peer: int) -> float:
        """From 0 to 1. A peer with little use still has no room if it is fully requested."""
        requested = self._requested[:, pool]
        shares = self._unrequested[:, peer] / np.maximum(requested, 1)
        return float(shares[requested > 0].min(initial=1))

    def _sum_by_pool(self, amounts: Floats) -> Floats:
        length = len(self._pools.pools.names)
        return sum_by(self._pools.pool, amounts, length).reshape(-1, length)

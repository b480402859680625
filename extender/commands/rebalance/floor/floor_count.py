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
_ONE_SIZE = 1.1
# What hosts use is an estimate, which one wrong sample shifts for a long time. So use that passes a whole
# number of nodes by less than this share of one calls for no further node.
_MARGIN_OF_ERROR = 0.05


class Hold(StrEnum):
    """This is why a floor does not follow its pool's use."""

    STALE_USAGE = "stale_usage"
    EMPTY_NODE = "empty_node"
    INEFFECTIVE = "ineffective"
    SELECTOR = "selector"
    DEPLOYMENT = "deployment"
    ERROR = "error"


class HoldError(PlimsollError):
    def __init__(self, hold: Hold, message: str) -> None:
        super().__init__(message)
        self.hold = hold


def selected_nodes(pools: PoolLoads, name: str, spec: api.PodSpec) -> Flags:
    """Pick out the nodes that pods with this spec could keep. They must be of one size, and in the pool."""
    lasting = (
        replace(each, hard_taints=tuple(filter(is_lasting, each.hard_taints))) for each in pools.records
    )
    selected = np.array([not obstacle(spec, node) for node in lasting], bool)
    numbers = pools.pools.named(name)
    if len(numbers) > 1:
        raise HoldError(Hold.SELECTOR, f"{name} could be any of {', '.join(pools.named(name))}")
    if len(outside := np.flatnonzero(selected & ~np.isin(pools.pool, numbers))):
        node, pool = pools.nodes.names[outside[0]], pools.name_of(outside[0])
        raise HoldError(
            Hold.SELECTOR, f"its pods may run on {node}, which is in the pool {pool} and not in {name}"
        )
    sizes = pools.nodes.allocatable[: len(ROW), selected & pools.is_open]
    if sizes.size and (sizes.max(axis=1) > _ONE_SIZE * sizes.min(axis=1)).any():
        raise HoldError(Hold.SELECTOR, "its pods may run on nodes of several sizes; select one instance type")
    return selected


class Demand:
    """Floors are counted one after another, so that room which one of them takes is gone for the next."""

    def __init__(self, pools: PoolLoads, target: float) -> None:
        loads, rows = pools.nodes, [ROW[resource] for resource in pools.policy.resources if resource in ROW]
        self._pools = pools
        total, staying = loads.floor_use.total[rows], loads.floor_use.staying[rows]
        self._room = (target * loads.usable[rows] - staying).clip(0)
        self._use = self._by_pool(total - staying)
        self._free = (self._by_pool(self._room * pools.is_open) - self._use).clip(0)
        self._requested = self._by_pool(loads.requested[: len(ROW)])
        self._unrequested = self._by_pool(
            (loads.allocatable - loads.requested)[: len(ROW)].clip(0) * pools.is_open
        )

    def room_of_one(self, selected: Flags) -> Floats | None:
        """Give what one of these nodes can hold at the target, beside its DaemonSets."""
        measured = selected & self._pools.is_open & self._pools.nodes.is_sampled
        return self._room[:, measured].mean(axis=1) if measured.any() else None

    def count(self, pool: int, selected: Flags, room_of_one: Floats | None) -> int:
        pools = self._pools
        members = pools.pool == pool
        need = (self._use[:, pool] - self._room[:, members & pools.is_open & ~selected].sum(axis=1)).clip(0)
        peers = np.unique(pools.pool[np.isin(pools.groups, pools.groups[members]) & ~members])
        for peer in peers.tolist():
            # A peer that is cool has no room all the same, if it is full of requests.
            share_that_fits = (self._unrequested[:, peer] / np.maximum(self._requested[:, pool], 1))[
                self._requested[:, pool] > 0
            ].min(initial=1)
            taken = np.minimum.reduce([need, self._free[:, peer], share_that_fits * self._use[:, pool]])
            need = need - taken
            self._free[:, peer] -= taken
            self._use[:, peer] += taken
        if room_of_one is None:
            # The first node will show how large they are.
            self._free[:, pool] = 0
            return int(need.any())
        nodes = float((need / np.where(room_of_one > 0, room_of_one, np.inf)).max(initial=0))
        count = max(ceil(nodes - _MARGIN_OF_ERROR), int(nodes > 1e-9))
        self._free[:, pool] = (count * room_of_one - need).clip(0)
        return count

    def _by_pool(self, amounts: Floats) -> Floats:
        length = len(self._pools.pools.names)
        return sum_by(self._pools.pool, amounts, length).reshape(-1, length)

"""What `plimsoll split` is asked, and how its file becomes plain numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.model.errors import BadInputError, reading
from extender.model.quantity import CPU, MEMORY, PODS, Quantity, parse_resources, round_up
from extender.snapshot.snapshot import Snapshot

MAX_REPLICAS = 500
MAX_POOLS = 32
NO_NODES = "nodes"

DIMENSIONS = {"cpu": CPU, "memory": MEMORY, "disk": "ephemeral-storage"}
# Prices are for a core and for a GiB.
UNITS = np.array([1000.0, 2**30, 2**30])

_Money = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
_Hours = Annotated[float, msgspec.Meta(ge=1e-6, le=1e9)]


class _Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    pass


class _Amounts(_Strict):
    cpu: Quantity = 0
    memory: Quantity = 0
    disk: Quantity = 0

    def whole_units(self, field: str) -> list[int]:
        with reading(field):
            return list(
                round_up(parse_resources({name: getattr(self, name) for name in DIMENSIONS})).values()
            )


class _Job(_Amounts, kw_only=True):
    replicas: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPLICAS)]
    hours: _Hours


class _Price(_Strict):
    cpu: _Money = 0
    memory: _Money = 0
    disk: _Money = 0


class Reward(_Strict):
    amount: _Money
    steepness: Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Pool(_Strict, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    price: _Price
    free: _Amounts | None = None
    node_selector: dict[str, str] | None = None
    discount: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1


class SplitFile(_Strict, kw_only=True):
    job: _Job
    pools: Annotated[list[_Pool], msgspec.Meta(min_length=1, max_length=MAX_POOLS)]
    reward: Reward | None = None
    deadline_hours: _Hours | None = None
    shape: _Amounts | None = None

    @property
    def needs_a_cluster(self) -> bool:
        return any(pool.node_selector is not None for pool in self.pools)


@dataclass(frozen=True)
class Pool:
    name: str
    free: Floats
    """Cores, GiB of memory and GiB of disk."""
    fits: int
    """How many replicas can run at once."""
    limited_by: str
    price: float
    """For one replica to run once, before the discount."""
    discount: float


@dataclass(frozen=True)
class Problem:
    replicas: int
    hours: float
    demand: Floats
    shape: Floats
    pools: list[Pool]
    reward: Reward | None
    deadline_hours: float | None


def read_split_file(document: Any) -> SplitFile:
    # YAML reads 1e-4 as text, so text may stand for a number.
    asked = msgspec.convert(document, SplitFile, strict=False)
    if (asked.reward is None) == (asked.deadline_hours is None):
        raise BadInputError("give either reward or deadlineHours")
    if not any(asked.job.whole_units("job")):
        raise BadInputError("job: give at least one of cpu, memory and disk")
    if asked.shape and not any(asked.shape.whole_units("shape")):
        raise BadInputError("shape: give at least one of cpu, memory and disk")
    for index, pool in enumerate(asked.pools):
        if (pool.free is None) == (pool.node_selector is None):
            raise BadInputError(f"pools[{index}]: give either free or nodeSelector")
        if pool.name in (other.name for other in asked.pools[:index]):
            raise BadInputError(f"pools[{index}].name: {pool.name!r} is there twice")
        if pool.free:
            pool.free.whole_units(f"pools[{index}].free")
    return asked


def as_problem(asked: SplitFile, snapshot: Snapshot | None) -> Problem:
    """`snapshot` is needed if a pool has a nodeSelector."""
    job = asked.job
    needs = np.array(job.whole_units("job"), float)
    free = _free_by_node(asked, snapshot) if snapshot else {}
    for pool in asked.pools:
        if pool.free:
            # It is like one large node that takes any number of pods.
            free[pool.name] = np.array([[*pool.free.whole_units("free"), np.inf]], float).T
    pools = [_measured(pool, free[pool.name], needs, job.hours) for pool in asked.pools]
    shape = np.array(asked.shape.whole_units("shape"), float) if asked.shape else needs
    return Problem(
        job.replicas, job.hours, needs / UNITS, shape / UNITS, pools, asked.reward, asked.deadline_hours
    )


def _measured(pool: _Pool, free: Floats, needs: Floats, hours: float) -> Pool:
    """`free` has a column for each node, and a row for each dimension and for the pod count."""
    with_pod = np.append(needs, 1)
    rows = np.flatnonzero(with_pod)
    room = np.floor(free[rows] / with_pod[rows, None])
    scarcest = Counter([*DIMENSIONS, PODS][row] for row in rows[room.argmin(axis=0)])
    prices = np.array([getattr(pool.price, name) for name in DIMENSIONS])
    return Pool(
        name=pool.name,
        free=free[:3].sum(axis=1) / UNITS,
        fits=int(room.min(axis=0).sum()),
        limited_by=max(scarcest, key=scarcest.__getitem__, default=NO_NODES),
        price=float(prices @ (needs / UNITS)) * hours,
        discount=pool.discount,
    )


def _free_by_node(asked: SplitFile, snapshot: Snapshot) -> dict[str, Floats]:
    """A pool's own taints are taken as tolerated, but not a cordon or those of a node in distress."""
    cache, pool_of = snapshot.to_cache(), dict[str, str]()
    usable = [
        n for n in snapshot.nodes if not any(t.key.startswith("node.kubernetes.io/") for t in n.hard_taints)
    ]
    free = {}
    for pool in asked.pools:
        if pool.node_selector is not None:
            names = sorted(
                {node.name for node in usable if pool.node_selector.items() <= node.labels.items()}
            )
            for name in names:
                if pool_of.setdefault(name, pool.name) != pool.name:
                    raise BadInputError(
                        f"nodeSelector: pools {pool_of[name]} and {pool.name} both have node {name}"
                    )
            one_of_each = dict.fromkeys([*DIMENSIONS.values(), PODS], 1)
            free[pool.name] = np.array(list(cache.room(one_of_each, cache.offer(names)).values()))
    return free

"""The input file of `plimsoll split`: its schema, its checks, and its conversion to a `Problem`."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.model.errors import BadInputError, reading
from extender.model.node import Node
from extender.model.quantity import CPU, MEMORY, PODS, Quantity, parse_resources, round_up
from extender.snapshot.snapshot import Snapshot

MAX_REPLICAS = 500
MAX_POOLS = 32
# The value of `PricedPool.limited_by` when a nodeSelector matches no usable node.
NO_NODES = "nodes"

DIMENSIONS = {"cpu": CPU, "memory": MEMORY, "disk": "ephemeral-storage"}
# Millicores in a core, and bytes in a GiB, in the order of DIMENSIONS. Prices are per core and per GiB.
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
        """Millicores, bytes of memory and bytes of disk. An error names `field`."""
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
    """What the job earns: `amount` in one round, and less in more. A higher `steepness` delays the fall."""

    amount: _Money
    steepness: Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _PoolEntry(_Strict, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    price: _Price
    free: _Amounts | None = None
    node_selector: dict[str, str] | None = None
    discount: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1


class SplitFile(_Strict, kw_only=True):
    """The input file, as the user wrote it. docs/cores-and-split.md describes each field."""

    job: _Job
    pools: Annotated[list[_PoolEntry], msgspec.Meta(min_length=1, max_length=MAX_POOLS)]
    reward: Reward | None = None
    deadline_hours: _Hours | None = None
    shape: _Amounts | None = None

    @property
    def needs_a_cluster(self) -> bool:
        return any(pool.node_selector is not None for pool in self.pools)


@dataclass(frozen=True)
class PricedPool:
    """A pool's free capacity and its price for this job."""

    name: str
    free: Floats
    """Cores, GiB of memory and GiB of disk."""
    fits: int
    """How many replicas can run at once."""
    limited_by: str
    """The resource that limits `fits` on the most nodes, or NO_NODES."""
    price: float
    """For one replica to run once, before the discount."""
    discount: float
    """Each doubling of the replicas that run together multiplies the price of the last by this factor."""


@dataclass(frozen=True)
class Problem:
    """The solver's input. Exactly one of `reward` and `deadline_hours` is set."""

    replicas: int
    hours: float
    """How long one replica runs."""
    demand: Floats
    """What one replica needs: cores, GiB of memory and GiB of disk."""
    shape: Floats
    """The mix of resources that later work will need: cores, GiB of memory and GiB of disk."""
    pools: list[PricedPool]
    reward: Reward | None
    deadline_hours: float | None


def read_split_file(document: Any) -> SplitFile:
    # Not strict, because YAML reads a number such as 1e-4 as a string.
    split_file = msgspec.convert(document, SplitFile, strict=False)
    if (split_file.reward is None) == (split_file.deadline_hours is None):
        raise BadInputError("give either reward or deadlineHours")
    if not any(split_file.job.whole_units("job")):
        raise BadInputError("job: give at least one of cpu, memory and disk")
    if split_file.shape and not any(split_file.shape.whole_units("shape")):
        raise BadInputError("shape: give at least one of cpu, memory and disk")
    for index, pool in enumerate(split_file.pools):
        if (pool.free is None) == (pool.node_selector is None):
            raise BadInputError(f"pools[{index}]: give either free or nodeSelector")
        if pool.name in (other.name for other in split_file.pools[:index]):
            raise BadInputError(f"pools[{index}].name: {pool.name!r} is there twice")
        if pool.free:
            pool.free.whole_units(f"pools[{index}].free")
    return split_file


def as_problem(split_file: SplitFile, snapshot: Snapshot | None) -> Problem:
    """Work out each pool's capacity and price. `snapshot` is required if a pool has a nodeSelector."""
    job = split_file.job
    needs = np.array(job.whole_units("job"), float)
    free = _free_by_node(split_file, snapshot) if snapshot else {}
    for pool in split_file.pools:
        if pool.free:
            # Treat the pool as one large node that takes any number of pods.
            free[pool.name] = np.array([[*pool.free.whole_units("free"), np.inf]], float).T
    pools = [_sized_and_priced(pool, free[pool.name], needs, job.hours) for pool in split_file.pools]
    shape = np.array(split_file.shape.whole_units("shape"), float) if split_file.shape else needs
    return Problem(
        job.replicas,
        job.hours,
        needs / UNITS,
        shape / UNITS,
        pools,
        split_file.reward,
        split_file.deadline_hours,
    )


def _sized_and_priced(pool: _PoolEntry, free: Floats, needs: Floats, hours: float) -> PricedPool:
    """`free` has a column for each node, and a row for each dimension and for the pod count."""
    with_pod = np.append(needs, 1)
    rows = np.flatnonzero(with_pod)
    room = np.floor(free[rows] / with_pod[rows, None])
    scarcest = Counter([*DIMENSIONS, PODS][row] for row in rows[room.argmin(axis=0)])
    prices = np.array([getattr(pool.price, name) for name in DIMENSIONS])
    return PricedPool(
        name=pool.name,
        free=free[:3].sum(axis=1) / UNITS,
        fits=int(room.min(axis=0).sum()),
        limited_by=max(scarcest, key=scarcest.__getitem__, default=NO_NODES),
        price=float(prices @ (needs / UNITS)) * hours,
        discount=pool.discount,
    )


def _is_cordoned_or_unhealthy(node: Node) -> bool:
    return any(taint.key.startswith("node.kubernetes.io/") for taint in node.hard_taints)


def _free_by_node(split_file: SplitFile, snapshot: Snapshot) -> dict[str, Floats]:
    """The free resources of each pool that has a nodeSelector, with shape (dimensions + pods, nodes).

    The job is assumed to tolerate a pool's taints, but not those that Kubernetes puts on cordoned or
    unhealthy nodes.
    """
    cache = snapshot.to_cache()
    pool_of: dict[str, str] = {}
    usable = [node for node in snapshot.nodes if not _is_cordoned_or_unhealthy(node)]
    free = {}
    for pool in split_file.pools:
        if pool.node_selector is not None:
            names = sorted(
                {node.name for node in usable if pool.node_selector.items() <= node.labels.items()}
            )
            for name in names:
                if pool_of.setdefault(name, pool.name) != pool.name:
                    raise BadInputError(
                        f"nodeSelector: pools {pool_of[name]} and {pool.name} both have node {name}"
                    )
            resources = dict.fromkeys([*DIMENSIONS.values(), PODS], 1)
            free[pool.name] = np.array(
                list(cache.times_it_fits(resources, cache.feasible_nodes(names)).values())
            )
    return free

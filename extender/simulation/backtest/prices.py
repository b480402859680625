"""What nodes cost, by their instance type or else by their pool."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import nan

import numpy as np

from extender.arrays import Floats, Ints
from extender.model.errors import BadInputError
from extender.scheduler.cache.pools import Pools

HOURS_A_MONTH = 730


def check_prices(prices: Mapping[str, float], pools: Pools, instance_types: Collection[str]) -> None:
    """Raise if a price names neither a pool nor an instance type."""
    for name in prices:
        if not (pools.named(name) or name in instance_types):
            known = ", ".join([*pools.names[1:21], *sorted(filter(None, instance_types))[:20]])
            raise BadInputError(f"there is no pool {name!r}, nor such an instance type; there are {known}")


def monthly_prices(
    prices: Mapping[str, float], pools: Pools, pool: Ints, instance_types: Sequence[str]
) -> Floats:
    """Each node's monthly price, or NaN if it has none. `prices` are hourly."""
    by_pool = {number: price for name, price in prices.items() for number in pools.named(name)}
    pairs = zip(pool.tolist(), instance_types, strict=True)
    return np.array(
        [
            HOURS_A_MONTH * prices.get(instance_type, by_pool.get(number, nan))
            for number, instance_type in pairs
        ]
    )


def total_or_none(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    return round(sum(known), 2) if known else None


def total(monthly: Floats) -> float:
    """Sum the prices, leaving out the nodes that have none."""
    return round(float(np.nansum(monthly)), 2)

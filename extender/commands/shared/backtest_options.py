"""The flags and input checks that `report` and `rightsize` share."""

import re
from collections.abc import Mapping, Sequence

import click

from extender.commands.shared.options import option, parsed_by
from extender.model.errors import BadInputError
from extender.model.node import INSTANCE_TYPE
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.scoring.policy import Policy
from extender.simulation.backtest.prices import check_prices
from extender.snapshot.snapshot import Snapshot


def _parse_prices(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> dict[str, float]:
    prices = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=([0-9]{1,9}\.?[0-9]*|\.[0-9]+)", text.strip())):
            raise click.BadParameter(f"{text!r} is not POOL=AMOUNT or TYPE=AMOUNT, such as general=0.38")
        prices[match[1]] = float(match[2])
    return prices


def _parse_scheduler_name(text: str) -> str:
    """Unlike `parse_name`, allow a slash, which some cloud providers' scheduler names have."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9./-]{0,252}", text):
        raise BadInputError(f"{text!r} is not a name of lower-case letters, digits, '-', '.' and '/'")
    return text


price_option = option(
    "--price",
    multiple=True,
    metavar="POOL=AMOUNT",
    callback=_parse_prices,
    help="The hourly price of one node of a pool or instance type, such as general=0.38. Repeatable.",
)

scheduler_name_option = option(
    "--scheduler-name",
    default=EvictionLimits.scheduler_name,
    metavar="NAME",
    callback=parsed_by(_parse_scheduler_name),
    help="The simulation moves only the pods of this scheduler and of the default one.",
)


def check_pool_and_price_names(
    snapshot: Snapshot, policy: Policy, pool: str | None, prices: Mapping[str, float]
) -> None:
    """Reject an empty cluster, or an unknown name in --pool or --price, before the slow backtest starts."""
    if not snapshot.nodes:
        raise BadInputError("the cluster has no nodes")
    if pool or prices:
        pools = snapshot.to_cache().pool_loads(policy)
        pools.members(pool)  # Raises if there is no such pool.
        check_prices(prices, pools.pools, {node.labels.get(INSTANCE_TYPE, "") for node in snapshot.nodes})

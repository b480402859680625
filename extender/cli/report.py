"""`plimsoll report`"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click
from rich.console import Console
from urllib3.util import parse_url

from extender import logs
from extender.cli.cluster_source import cluster_options
from extender.cli.options import (
    option,
    parse_name,
    parsed_by,
    policy_from,
    policy_options,
    pool_option,
    show,
    with_progress,
)
from extender.cli.sources import Sources, history_option, usage_options, window_options
from extender.ledger import Ledger
from extender.ledger.inventory import Inventory
from extender.model.errors import BadInputError
from extender.placement.policy import Policy
from extender.rebalance.eligibility import Limits
from extender.report import report as reporting
from extender.report.trial import Trial
from extender.views.report import show_report
from extender.views.report_page import report_page
from extender.views.verdicts import ReportContext


def _parse_prices(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> dict[str, float]:
    prices = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=([0-9]{1,9}\.?[0-9]*|\.[0-9]+)", text.strip())):
            raise click.BadParameter(f"{text!r} is not POOL=AMOUNT, such as general=0.38")
        prices[match[1]] = float(match[2])
    return prices


@click.command(
    epilog="\b\nExample:\n  plimsoll report\n"
    "  plimsoll report --prometheus-url http://localhost:9090 --history 7d -o html > report.html"
)
@option("--output", "-o", type=click.Choice(["text", "json", "html"]), default="text", help="The format.")
@history_option
@option(
    "--price",
    multiple=True,
    metavar="POOL=AMOUNT",
    callback=_parse_prices,
    help="What one of a pool's nodes costs an hour. Repeatable.",
)
@pool_option
@option("--limit", type=click.IntRange(0), default=10, metavar="N", help="Nodes to draw, or 0 for all.")
@option(
    "--scheduler-name",
    default=Limits.scheduler_name,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Pods of any scheduler but this and the default one stay put.",
)
@cluster_options
@usage_options
@window_options
@policy_options
def report(output: str, limit: int, window: float, poll_interval: float, **flags: Any) -> None:
    """Say whether Plimsoll would mean fewer hot nodes, and fewer nodes. It only reads."""
    logs.configure("text", "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    with Console(stderr=True).status("Reading the cluster"):
        inventory = sources.inventory(window, poll_interval, with_history=False if flags["history"] else None)
    _require_pools(inventory, policy, [*flags["price"], *filter(None, [flags["pool"]])])
    inventory = sources.with_usage_history(inventory, flags["history"])
    trial = Trial(inventory, policy, sources.settings, flags["scheduler_name"], with_progress)
    result = reporting.report(trial, inventory, flags["pool"], flags["price"])
    context = _context(sources, policy, inventory, has_period=bool(result.period))
    if inventory.usage_history and not result.period:
        logs.warning("there is too little history to replay, so this goes by one moment")
    if output == "html":
        click.echo(report_page(result, trial, context))
    else:
        show(output, result, lambda console: show_report(result, context, limit, console))


def _require_pools(inventory: Inventory, policy: Policy, names: list[str]) -> None:
    """A mistyped name should stop the command before the long part, and not after."""
    if not inventory.nodes:
        raise BadInputError("the cluster has no nodes")
    if names:
        pools = Ledger.of(inventory).pool_loads(policy)
        for name in names:
            pools.members(name)


def _context(sources: Sources, policy: Policy, inventory: Inventory, has_period: bool) -> ReportContext:
    cluster, prometheus = sources.cluster, sources.prometheus
    given = {
        "--kubeconfig": cluster.kubeconfig,
        "--context": cluster.context,
        "--pool-label": policy.pool_label,
        "--prometheus-selector": prometheus and prometheus.selector,
    }
    values = {
        "strategy": policy.strategy != Policy.strategy and policy.strategy,
        "ceiling": policy.ceiling != Policy.ceiling and round(100 * policy.ceiling),
        "poolLabel": policy.pool_label,
    }
    return ReportContext(
        cluster=inventory.cluster or (cluster.snapshot[0].name if cluster.snapshot else "This cluster"),
        at=datetime.fromtimestamp(inventory.at, UTC),
        source_flags=[part for flag, value in given.items() if value for part in (flag, str(value))],
        # The page is passed round, so a password in the address is left out.
        prometheus_url=parse_url(prometheus.url)._replace(auth=None).url if prometheus else None,
        chart_values={name: str(value) for name, value in values.items() if value},
        has_short_history=bool(inventory.usage_history) and not has_period,
    )

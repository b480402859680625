"""`plimsoll report`"""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import click
import numpy as np
from rich.console import Console

from extender import logs
from extender.commands.report import report as reporting
from extender.commands.report.output.context import ReportContext
from extender.commands.report.output.text import show_report
from extender.commands.rightsize.options import advice_options, advice_settings_from, check_workload_names
from extender.commands.shared.backtest_options import (
    check_pool_and_price_names,
    price_option,
    scheduler_name_option,
)
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.given_flags import given_flags
from extender.commands.shared.help import command
from extender.commands.shared.options import option, parsed_by, pool_option
from extender.commands.shared.policy_options import policy_from, policy_options
from extender.commands.shared.printing import show, with_progress
from extender.commands.shared.sources import (
    LONGEST_HISTORY,
    SHORTEST_HISTORY,
    Sources,
    history_option,
    usage_options,
    window_options,
)
from extender.model.errors import BadInputError, PlimsollError
from extender.scheduler.scoring.policy import Policy
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.prices import total


def _parse_moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInputError(
            f"{text!r} is not a date or a time, such as 2026-09-18 or 2026-09-18T14:30Z"
        ) from None


@command(
    "plimsoll report",
    "plimsoll report --prometheus-url http://localhost:9090 --history 7d -o html > report.html",
)
@option(
    "--output",
    "-o",
    type=click.Choice(["text", "json", "html"]),
    default="text",
    help="The output format. html is one self-contained page.",
)
@history_option
@option(
    "--compare-at",
    metavar="TIME",
    callback=parsed_by(_parse_moment),
    help="Compare the cluster before and after this date or time, such as 2026-09-18. UTC is the default.",
)
@price_option
@pool_option
@option("--verbose", "-v", is_flag=True, help="Add tables of the nodes, the workloads and the bill.")
@option(
    "--limit",
    type=click.IntRange(0),
    default=10,
    metavar="N",
    help="How many nodes --verbose shows in each table, or 0 for all.",
)
@advice_options
@scheduler_name_option
@cluster_options
@usage_options
@window_options
@policy_options
def report(output: str, verbose: bool, limit: int, window: float, poll_interval: float, **flags: Any) -> None:
    """Estimate whether Plimsoll would cool a cluster's nodes or cut its bill. It changes nothing."""
    logs.configure("text", "info")
    sources, policy, compare_at = Sources.from_flags(flags), policy_from(flags), flags["compare_at"]
    settings = advice_settings_from(flags)
    history = flags["history"] or (
        _history_centred_on(compare_at) if compare_at and sources.prometheus else None
    )
    with Console(stderr=True).status("Reading the cluster"):
        snapshot = sources.snapshot(window, poll_interval, with_history=False if history else None)
    # With --compare-at, --price may name an instance type that only deleted nodes had.
    check_pool_and_price_names(snapshot, policy, flags["pool"], {} if compare_at else flags["price"])
    check_workload_names(snapshot, settings)
    snapshot = sources.with_usage_history(snapshot, history)
    if compare_at and not snapshot.usage_history:
        raise PlimsollError("--compare-at needs --prometheus-url, or a snapshot that was made with --history")
    backtest = Backtest(snapshot, policy, sources.settings, flags["scheduler_name"], with_progress)
    result = reporting.report(
        backtest,
        flags["pool"],
        flags["price"],
        compare_at,
        sources.with_rightsizing_data,
        settings,
        flags["node_type"],
    )
    context = _context(sources, backtest, flags["pool"], flags["price"], has_period=bool(result.period))
    if snapshot.usage_history and not result.period:
        logs.warning("there is too little history to replay, so this goes by one moment")
    if output == "html":
        # Importing Jinja is slow, and only the page needs it.
        from extender.commands.report.output.page import report_page

        click.echo(report_page(result, backtest, context))
    else:
        show(output, result, lambda console: show_report(result, context, verbose, limit, console))


def _history_centred_on(moment: datetime) -> float:
    """The seconds of history that reach as far before the moment as now is after it."""
    return min(max(2 * (time.time() - moment.timestamp()), SHORTEST_HISTORY), LONGEST_HISTORY)


def _context(
    sources: Sources, backtest: Backtest, pool: str | None, prices: Mapping[str, float], has_period: bool
) -> ReportContext:
    cluster, snapshot, shown = sources.cluster, backtest.snapshot, backtest.today.pools.members(pool)
    monthly = backtest.monthly_prices(prices)[: len(shown)][shown]
    is_unpriced = np.isnan(monthly)
    return ReportContext(
        cluster=snapshot.cluster or (cluster.snapshot[0].name if cluster.snapshot else "This cluster"),
        at=datetime.fromtimestamp(snapshot.at, UTC),
        flags=given_flags(click.get_current_context()),
        reads_prometheus=bool(sources.prometheus),
        chart_values=_chart_values(backtest.today.policy),
        has_short_history=bool(snapshot.usage_history) and not has_period,
        monthly_cost=None if is_unpriced.all() else total(monthly),
        unpriced_nodes=int(is_unpriced.sum()),
    )


def _chart_values(policy: Policy) -> dict[str, str]:
    """The Helm values for the parts of the policy that are not at their defaults."""
    values = {}
    if policy.strategy != Policy.strategy:
        values["strategy"] = str(policy.strategy)
    if policy.ceiling != Policy.ceiling:
        values["ceiling"] = str(round(100 * policy.ceiling))
    if policy.pool_label:
        values["poolLabel"] = str(policy.pool_label)
    return values

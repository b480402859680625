"""`plimsoll rightsize`"""

from typing import Any

import click
from rich.console import Console

from extender import logs
from extender.commands.rightsize import rightsize as rightsizing
from extender.commands.rightsize.output import as_yaml, show_rightsizing
from extender.commands.rightsize.patches import patches
from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.shared.backtest_options import (
    check_pool_and_price_names,
    price_option,
    scheduler_name_option,
)
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.options import option, pool_option
from extender.commands.shared.policy_options import policy_from, policy_options
from extender.commands.shared.printing import show, with_progress
from extender.commands.shared.sources import Sources, history_option, usage_options
from extender.model.errors import BadInputError, PlimsollError
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import LEAST_STEPS

_A_WEEK = 7 * 24 * 3600
_HOW = (
    "give --prometheus-url URL --history 7d, or a --snapshot that was made with "
    "`plimsoll snapshot --prometheus-url URL --history 7d`"
)


@click.command(
    epilog="\b\nExample:\n  plimsoll rightsize --prometheus-url http://localhost:9090 --history 7d\n"
    "  plimsoll rightsize --snapshot examples/typical.json -o patch > patches.yaml"
)
@option("--output", "-o", type=click.Choice(["text", "json", "patch"]), default="text", help="The format.")
@history_option
@option(
    "--namespace",
    "-n",
    multiple=True,
    metavar="LIST",
    show_default="all",
    help="Only the workloads of these.",
)
@pool_option
@price_option
@option("--all", "lists_all", is_flag=True, help="Also list the changes that would free few nodes or none.")
@scheduler_name_option
@cluster_options
@usage_options
@policy_options
def rightsize(output: str, lists_all: bool, **flags: Any) -> None:
    """List the few changes to requests that would free nodes. It only reads.

    It needs some days of history, and reads a week of it from Prometheus unless --history says otherwise.
    """
    logs.configure("text", "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    namespaces = ",".join(flags["namespace"]).replace(",", " ").split()
    if not (sources.prometheus or sources.cluster.snapshot):
        raise PlimsollError(f"rightsize needs a history of use: {_HOW}")
    with Console(stderr=True).status("Reading the cluster"):
        snapshot = sources.snapshot(with_history=False)
    check_pool_and_price_names(snapshot, policy, flags["pool"], flags["price"])
    if unknown := sorted(set(namespaces) - {pod.key.partition("/")[0] for pod in snapshot.pods}):
        raise BadInputError(f"there is no pod in the namespace {unknown[0]!r}")
    if not (sources.prometheus or snapshot.usage_history):
        raise PlimsollError(f"rightsize needs a history of use: {_HOW}")
    snapshot = sources.with_usage_history(
        snapshot, flags["history"] or (_A_WEEK if sources.prometheus else None)
    )
    if not (history := snapshot.usage_history) or len(history.covered_steps()) < LEAST_STEPS:
        raise PlimsollError(
            "there is too little history of these pods' use; rightsize needs 3 days of cAdvisor's series"
        )
    snapshot = sources.with_rightsizing_data(snapshot)
    if not (snapshot.usage_history and snapshot.usage_history.containers):
        raise PlimsollError(f"this snapshot's history is from before it had each container's use: {_HOW}")
    backtest = Backtest(snapshot, policy, sources.settings, flags["scheduler_name"], with_progress)
    result, advice = rightsizing.rightsize(
        backtest,
        snapshot,
        AdviceSettings(namespaces=tuple(namespaces)),
        flags["pool"],
        flags["price"],
        lists_all=lists_all,
    )
    if output == "patch":
        click.echo(as_yaml(result, patches(advice)), nl=False)
    else:
        show(output, result, lambda console: show_rightsizing(result, lists_all, console))

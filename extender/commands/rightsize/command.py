"""`plimsoll rightsize`"""

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from extender import logs
from extender.commands.rightsize import rightsize as rightsizing
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import selected_workloads
from extender.commands.rightsize.autoscalers import Autoscalers, check_hpas_were_readable
from extender.commands.rightsize.options import advice_options, advice_settings_from, check_workload_names
from extender.commands.rightsize.output import details
from extender.commands.rightsize.output.helm_values import as_values
from extender.commands.rightsize.output.spreadsheet import as_csv
from extender.commands.rightsize.output.text import show_rightsizing
from extender.commands.rightsize.output.yaml_patches import as_yaml
from extender.commands.rightsize.patches.folder import write_patches
from extender.commands.rightsize.patches.objects import patches
from extender.commands.rightsize.results import Rightsizing
from extender.commands.shared import words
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
from extender.commands.shared.sources import Sources, history_option, usage_options
from extender.model.admission.kinds import FOR_ADVICE
from extender.model.errors import BadInputError, PlimsollError
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import LEAST_STEPS

_A_WEEK = 7 * 24 * 3600
_HOW = (
    "give --prometheus-url URL --history 7d, or a --snapshot that was made with "
    "`plimsoll snapshot --prometheus-url URL --history 7d`"
)


def _parse_folder(text: str) -> Path:
    if not text:
        raise BadInputError("the folder's name is empty")
    return Path(text)


@command(
    "plimsoll rightsize --prometheus-url http://localhost:9090 --history 7d",
    "plimsoll rightsize --snapshot examples/typical.json --output-dir rightsizing",
)
@option(
    "--output",
    "-o",
    type=click.Choice(["text", "json", "patch", "values", "csv"]),
    default="text",
    help="The output format. patch prints YAML patches, and values prints Helm values.",
)
@option(
    "--output-dir",
    type=click.Path(file_okay=False, writable=True),
    metavar="DIR",
    callback=parsed_by(_parse_folder),
    help="Also write a patch for each object to DIR/patches, and its reverse to DIR/undo.",
)
@history_option
@option(
    "--namespace",
    "-n",
    multiple=True,
    metavar="LIST",
    show_default="all but kube-system",
    help="Advise only on the workloads of these namespaces, separated by commas.",
)
@option(
    "--workload",
    multiple=True,
    metavar="NAMESPACE/[KIND/]NAME",
    show_default="all",
    help="Advise only on this workload, however little it saves. Repeatable.",
)
@pool_option
@price_option
@option(
    "--all",
    "lists_all",
    is_flag=True,
    help="Also list the cuts that save next to nothing, and every workload that is left alone.",
)
@advice_options
@scheduler_name_option
@cluster_options
@usage_options
@policy_options
def rightsize(output: str, output_dir: Path | None, lists_all: bool, **flags: Any) -> None:
    """Recommend requests and instance types that cut the bill. It changes nothing in the cluster.

    It needs some days of history, and reads a week of it from Prometheus unless --history says otherwise.
    """
    logs.configure("text", "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    settings = advice_settings_from(flags)
    lists_all = lists_all or bool(settings.workloads)
    if not (sources.prometheus or sources.cluster.snapshot):
        raise PlimsollError(f"rightsize needs a history of use: {_HOW}")
    with Console(stderr=True).status("Reading the cluster"):
        snapshot = sources.snapshot(with_history=False)
    check_pool_and_price_names(snapshot, policy, flags["pool"], flags["price"])
    check_workload_names(snapshot, settings)
    if not (sources.prometheus or snapshot.usage_history):
        raise PlimsollError(f"rightsize needs a history of use: {_HOW}")
    # Reading the history is slow, so a missing permission is reported first.
    snapshot = sources.cluster.with_objects(snapshot, FOR_ADVICE)
    check_hpas_were_readable(snapshot.objects)
    snapshot = sources.with_usage_history(
        snapshot, flags["history"] or (_A_WEEK if sources.prometheus else None)
    )
    if not (history := snapshot.usage_history) or len(history.covered_steps()) < LEAST_STEPS:
        raise PlimsollError(
            "there is too little history of these pods' use; rightsize needs 3 days of cAdvisor's series"
        )
    snapshot = sources.with_rightsizing_data(snapshot, kinds=())
    if not (snapshot.usage_history and snapshot.usage_history.containers):
        raise PlimsollError(f"this snapshot's history is from before it had each container's use: {_HOW}")
    backtest = Backtest(snapshot, policy, sources.settings, flags["scheduler_name"], with_progress)
    result, advice = rightsizing.rightsize(
        backtest, snapshot, settings, flags["pool"], flags["price"], flags["node_type"], lists_all
    )
    if output_dir:
        nodes = backtest.today.pools.members(flags["pool"])
        workloads = selected_workloads(backtest, snapshot, nodes, settings)
        written = write_patches(output_dir, workloads, advice, Autoscalers(snapshot.objects))
    _print(output, result, advice, lists_all)
    if output_dir:
        patches_dir, undo_dir = (logs.printable(str(output_dir / name)) for name in ("patches", "undo"))
        files = words.count(written, "new or changed file")
        click.echo(f"\n{patches_dir} has {files}. The reverse of each is in {undo_dir}.", err=True)


def _print(output: str, result: Rightsizing, advice: list[Advice], lists_all: bool) -> None:
    if output == "patch":
        click.echo(as_yaml(result, patches(advice)), nl=False)
    elif output == "values":
        click.echo(as_values(result, advice), nl=False)
    elif output == "csv":
        click.echo(as_csv(result), nl=False)
        for warning in details.warnings(result):
            click.echo(warning, err=True)
    else:
        given = given_flags(click.get_current_context())
        show(output, result, lambda console: show_rightsizing(result, advice, lists_all, given, console))

"""`plimsoll rebalance`"""

from functools import partial
from typing import Any

import click

from extender import logs
from extender.cli.cluster_source import cluster_options
from extender.cli.options import (
    option,
    output_option,
    parse_lease,
    parse_name,
    parsed_by,
    policy_from,
    policy_options,
    pool_option,
    show,
)
from extender.cli.sources import Sources, usage_options, window_options
from extender.files.export import labels_dropped
from extender.kube.listing import list_controllers
from extender.kube.scheduler_check import SchedulerCheck
from extender.ledger.inventory import Inventory
from extender.model.duration import parse_duration
from extender.model.errors import PlimsollError
from extender.model.selector_syntax import parse_selector
from extender.model.selectors import Selector
from extender.rebalance import evictor as evicting
from extender.rebalance import moves as rebalancing
from extender.rebalance.eligibility import Eligibility, Limits
from extender.views.rebalance import describe_result, show_rebalancing


@click.command(epilog="\b\nExample:\n  plimsoll rebalance --window 5m --max-moves 2 --apply")
@option("--apply", is_flag=True, help="Evict. Without it, nothing is changed.")
@option(
    "--max-moves",
    type=click.IntRange(0),
    default=Limits.max_moves,
    metavar="N",
    help="The most pods to move.",
)
@option(
    "--namespace",
    "-n",
    metavar="LIST",
    show_default="all",
    callback=parsed_by(lambda text: tuple(parse_name(name.strip()) for name in text.split(","))),
    help="Move only pods of these namespaces, separated by commas.",
)
@option(
    "--selector",
    "-l",
    metavar="SELECTOR",
    callback=parsed_by(parse_selector),
    help="Move only pods with these labels, written as for kubectl.",
)
@pool_option
@option(
    "--scheduler-name",
    default=Limits.scheduler_name,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Move only pods of this scheduler, which Plimsoll must decide for.",
)
@option(
    "--scheduler-lease",
    metavar="NAMESPACE/NAME",
    show_default="one named after the scheduler, if there is one",
    callback=parsed_by(parse_lease),
    help="Evict only while a kube-scheduler holds this lease.",
)
@option("--delete-emptydir-data", is_flag=True, help="Also move pods with an emptyDir on disk.")
@option(
    "--wait",
    default="5m",
    metavar="DURATION",
    callback=parsed_by(parse_duration),
    help="Stop if a replacement is not Ready on another node by then.",
)
@output_option
@cluster_options
@usage_options
@window_options
@policy_options
def rebalance(
    apply: bool, wait: float, output: str, window: float, poll_interval: float, **flags: Any
) -> None:
    """Find the few evictions that would level the cluster most, or empty a spare node."""
    logs.configure("text", "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    client = sources.cluster.client()
    if apply and not client:
        raise PlimsollError("--apply needs a cluster, not a snapshot")
    limits = Limits(
        flags["max_moves"],
        flags["scheduler_name"],
        flags["delete_emptydir_data"],
        flags["namespace"] or (),
        flags["selector"],
        flags["pool"],
    )
    inventory = sources.inventory(window, poll_interval, with_history=True)
    if limits.selector and not client:
        _require_labels(inventory, limits.selector)
    controllers = list_controllers(client, limits.namespaces) if client else None
    if controllers and controllers.replica_sets is None:
        logs.warning("may not list ReplicaSets, so a replica that was never created cannot be seen")

    evictor = None
    if apply and client:
        scheduler = SchedulerCheck(client, limits.scheduler_name, flags["scheduler_lease"], inventory, wait)
        eligibility = partial(Eligibility, policy=policy, settings=sources.settings, limits=limits)
        evictor = evicting.Evictor(client, scheduler, eligibility, wait, inventory.references)
    result = rebalancing.rebalance(
        inventory,
        policy,
        sources.settings,
        limits,
        controllers=controllers,
        why_refused=lambda pod: evictor.why_refused(pod) if evictor else None,
    )
    if evictor:
        evictor.require_permission(result)
        evicting.require_fresh_usage(result)
    if output == "text":
        show(output, result, lambda console: show_rebalancing(result, apply, console))
    try:
        if evictor:
            evictor.apply(result.moves, lambda move: click.echo(describe_result(move), err=True))
    finally:
        # JSON comes last, so that it says what came of each move.
        if output == "json":
            show(output, result, print)


def _require_labels(snapshot: Inventory, selector: Selector) -> None:
    if dropped := labels_dropped(snapshot, {each.key for each in selector}):
        raise PlimsollError(
            f"--selector needs the label {min(dropped)}, which `plimsoll snapshot` leaves out; "
            "read the cluster, or the output of `kubectl get nodes,pods -A -o json`"
        )

"""`plimsoll rebalance`"""

from contextlib import ExitStack
from typing import Any

import click
from click.core import ParameterSource

from extender import logs
from extender.cli import evicting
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
from extender.cli.rebalance_watch import run_controller, watch_options
from extender.cli.sources import Sources, usage_options, window_options
from extender.files.export import labels_dropped
from extender.ledger.inventory import Inventory
from extender.model.duration import parse_duration
from extender.model.errors import PlimsollError
from extender.model.selector_syntax import parse_selector
from extender.model.selectors import Selector
from extender.placement.policy import Policy
from extender.rebalance import applying, vigil
from extender.rebalance import moves as rebalancing
from extender.rebalance.eligibility import Limits
from extender.rebalance.emptied import EmptiedNodes
from extender.views.rebalance import describe_result, show_rebalancing


@click.command(
    epilog="\b\nExample:\n  plimsoll rebalance --window 5m --max-moves 2 --apply\n"
    "  plimsoll rebalance --watch --apply"
)
@option("--apply", is_flag=True, help="Evict. Without it, nothing is changed.")
@watch_options
@option(
    "--max-moves",
    type=click.IntRange(0),
    default=Limits.max_moves,
    metavar="N",
    help="The most pods to move. With --watch, the most to move for relief in an hour.",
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
    help="Stop if a replacement is not available on another node by then.",
)
@output_option
@cluster_options
@usage_options
@window_options
@policy_options
def rebalance(**flags: Any) -> None:
    """Find the few evictions that would level the cluster most, or empty a spare node.

    With --watch it keeps running. It then only cools nodes that stay hot, empties those that stay spare,
    and keeps any floors.
    """
    logs.configure(flags["log_format"], "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    limits = Limits(
        flags["max_moves"],
        flags["scheduler_name"],
        flags["delete_emptydir_data"],
        flags["namespace"] or (),
        flags["selector"],
        flags["pool"],
        sources.settings.warm_up,
    )
    if flags["watch"]:
        return run_controller(sources, policy, limits, flags)
    for name in ("hot_for", "metrics_listen", "floor", "floor_target"):
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise PlimsollError(f"--{name.replace('_', '-')} needs --watch")
    if flags["apply"] and flags["snapshot"]:
        raise PlimsollError("--apply needs a cluster, not a snapshot")
    with ExitStack() as stack:
        return _run_once(sources, policy, limits, flags, stack)


def _run_once(
    sources: Sources, policy: Policy, limits: Limits, flags: dict[str, Any], stack: ExitStack
) -> None:
    client, output = sources.cluster.client(), flags["output"]
    cluster, evictor, emptied = None, None, None
    if client:
        cluster, keeper, evictor = evicting.prepare(
            client, limits, flags, lambda: zip(inventory.pod_objects, inventory.pods, strict=True), stack
        )
        emptied = EmptiedNodes(cluster, keeper)
    inventory = sources.inventory(
        flags["window"], flags["poll_interval"], with_history=True, as_templates=True
    )
    if limits.selector and not client:
        _require_labels(inventory, limits.selector)
    controllers = cluster.controllers(limits.namespaces) if cluster else None
    if controllers and "ReplicaSet" not in controllers.listed:
        logs.warning("may not list ReplicaSets, so a replica that was never created cannot be seen")
    result, evictions = rebalancing.rebalance(
        inventory,
        policy,
        sources.settings,
        limits,
        controllers=controllers,
        why_refused=lambda pod: evictor.why_refused(pod) if evictor else None,
        barred=lambda pools: emptied.barred(pools) if emptied else {},
    )
    if evictor:
        if not result.moves:
            evictor.require_permission()
        vigil.require_fresh_usage(result.unsampled_nodes, result.nodes)
    if output == "text":
        show(output, result, lambda console: show_rebalancing(result, limits, bool(evictor), console))
    try:
        if client and evictor:
            moves = list(zip(result.moves, evictions, strict=True))
            applying.apply(
                client, evictor, policy, moves, lambda move: click.echo(describe_result(move), err=True)
            )
            if emptied and (node := result.emptied_node()):
                emptied.note(node)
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

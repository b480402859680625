"""The flags of `plimsoll rebalance`, and the setup of a single run."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from extender import logs
from extender.commands.rebalance.evicting.cluster import ClusterReader, FrozenCluster
from extender.commands.rebalance.evicting.journal_store import InMemoryJournalStore, JournalStore
from extender.commands.rebalance.output import describe_progress, show_result
from extender.commands.rebalance.setup import connect
from extender.commands.rebalance.single_run import RebalanceResult, SingleRun
from extender.commands.rebalance.view import ListedView
from extender.commands.rebalance.watch_command import run_controller, watch_options
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.help import command
from extender.commands.shared.options import option, parse_lease, parse_name, parsed_by, pool_option
from extender.commands.shared.policy_options import policy_from, policy_options
from extender.commands.shared.printing import output_option, show
from extender.commands.shared.sources import Sources, usage_options, window_options
from extender.model.admission.kinds import ReplicaSet
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.selector_syntax import parse_selector
from extender.model.constraints.selectors import Selector
from extender.model.duration import parse_duration
from extender.model.errors import PlimsollError
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.scoring.policy import Policy
from extender.snapshot.export import labels_dropped
from extender.snapshot.snapshot import Snapshot


@command("plimsoll rebalance --window 5m --max-moves 2 --apply", "plimsoll rebalance --watch --apply")
@option("--apply", is_flag=True, help="Evict the pods. Without this flag it is a dry run.")
@watch_options
@option(
    "--max-moves",
    type=click.IntRange(0),
    default=EvictionLimits.max_moves,
    metavar="N",
    help="The most pods to move. With --watch, the most to move off hot nodes in an hour.",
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
    default=EvictionLimits.scheduler_name,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Move only pods with this schedulerName. That scheduler must call Plimsoll in decide mode.",
)
@option(
    "--scheduler-lease",
    metavar="NAMESPACE/NAME",
    show_default="one named after the scheduler, if there is one",
    callback=parsed_by(parse_lease),
    help="Evict only while a kube-scheduler holds this Lease.",
)
@option(
    "--delete-emptydir-data",
    is_flag=True,
    help="Also move pods with an emptyDir on disk, whose data is lost.",
)
@option(
    "--wait",
    default="5m",
    metavar="DURATION",
    callback=parsed_by(parse_duration),
    help="How long an evicted pod's replacement may take to become Ready.",
)
@output_option
@cluster_options
@usage_options
@window_options
@policy_options
def rebalance(**flags: Any) -> None:
    """Evict a few pods to cool hot nodes, empty spare (unneeded) ones and even out the rest.

    With --watch it keeps running, and acts only on nodes that stay hot or spare. It then never evicts just to
    even out load.
    """
    logs.configure(flags["log_format"], "info")
    sources, policy = Sources.from_flags(flags), policy_from(flags)
    limits = EvictionLimits(
        max_moves=flags["max_moves"],
        scheduler_name=flags["scheduler_name"],
        delete_emptydir_data=flags["delete_emptydir_data"],
        namespaces=flags["namespace"] or (),
        selector=flags["selector"],
        pool=flags["pool"],
        warm_up=sources.settings.warm_up,
    )
    if flags["watch"]:
        run_controller(sources, policy, limits, flags)
        return
    for name in ("hot_for", "spare_for", "metrics_listen", "floor", "floor_target"):
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise PlimsollError(f"--{name.replace('_', '-')} needs --watch")
    if flags["apply"] and flags["snapshot"]:
        raise PlimsollError("--apply needs a cluster, not a snapshot")
    with ExitStack() as stack:
        _run_once(sources, policy, limits, flags, stack)


def _run_once(
    sources: Sources, policy: Policy, limits: EvictionLimits, flags: dict[str, Any], stack: ExitStack
) -> None:
    client, output = sources.cluster.client(), flags["output"]
    store: JournalStore = InMemoryJournalStore()
    cluster, evictor = None, None
    if client:
        # The view is made below, before the lambda is first called.
        cluster, store, evictor = connect(client, limits, flags, lambda: view.pods(), stack)
    snapshot = sources.snapshot(flags["window"], flags["poll_interval"], with_history=True, as_templates=True)
    if limits.selector and not client:
        _require_labels(snapshot, limits.selector)
    if flags["window"] and not snapshot.history:
        # A later sample must not outweigh the window's mean.
        snapshot = replace(snapshot, history=(snapshot.samples.pods, snapshot.samples.pods))
    if cluster and evictor:
        relist = partial(sources.snapshot, with_history=False, as_templates=True)
        view = ListedView(snapshot, sources.settings, relist, cluster.now)
        reader: ClusterReader = cluster
    else:
        view = ListedView(snapshot, sources.settings)
        reader = FrozenCluster(snapshot.at, _controllers_to_preview(cluster, limits), snapshot.objects)
    # The view has all that is needed of it, and it may be large.
    del snapshot
    run = SingleRun(
        view,
        reader,
        store,
        evictor,
        policy,
        limits,
        lambda move: click.echo(describe_progress(move), err=True),
    )
    try:
        run.run()
    except PlimsollError:
        # What was done before the error is still worth knowing.
        if run.moves:
            _show(run.result(), limits, bool(evictor), output)
        raise
    _show(run.result(), limits, bool(evictor), output)


def _show(result: RebalanceResult, limits: EvictionLimits, applied: bool, output: str) -> None:
    show(output, result, lambda console: show_result(result, limits, applied, console))


def _controllers_to_preview(cluster: ClusterReader | None, limits: EvictionLimits) -> ObjectStore:
    if cluster is None:
        return ObjectStore()
    controllers = cluster.controllers(limits.namespaces)
    if not controllers.has(ReplicaSet):
        logs.warning("may not list ReplicaSets, so a replica that was never created cannot be seen")
    return controllers


def _require_labels(snapshot: Snapshot, selector: Selector) -> None:
    if dropped := labels_dropped(snapshot, {requirement.key for requirement in selector}):
        raise PlimsollError(
            f"--selector needs the label {min(dropped)}, which `plimsoll snapshot` leaves out; "
            "read the cluster, or the output of `kubectl get nodes,pods -A -o json`"
        )

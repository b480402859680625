"""The flags and the exit status of `plimsoll plan`."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from extender import logs
from extender.clients.api_server.dry_run import dry_run
from extender.commands.plan import plan as planning
from extender.commands.plan.output import as_sentence, show_plan, verdict_of
from extender.commands.plan.plan import PlanOutcome
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.help import command
from extender.commands.shared.options import FILE, option, parse_share, parsed_by
from extender.commands.shared.policy_options import policy_from, policy_options
from extender.commands.shared.printing import output_option, show
from extender.commands.shared.sources import Sources, usage_options
from extender.logs import printable
from extender.model.admission.kinds import FOR_PLANS
from extender.model.admission.manifest import SCALED_KINDS, ManifestWorkload
from extender.model.errors import BadInputError, PlimsollError
from extender.snapshot.manifest_files import read_manifest


def _parse_max_use(text: str) -> float:
    if not (share := parse_share(text)):
        raise BadInputError("it must be more than 0%")
    return share


@command(
    "plimsoll plan web.yaml --replicas 10",
    "helm template ./chart | plimsoll plan - --upgrade",
    "plimsoll plan --without topology.kubernetes.io/zone=a --max-use 85%",
)
@click.argument("manifests", nargs=-1, type=FILE, metavar="[MANIFEST]...")
@option(
    "--replicas",
    type=click.IntRange(0, planning.MAX_REPLICAS),
    metavar="N",
    show_default="the manifest's",
    help="How many replicas to add. With --upgrade, how many to have in all.",
)
@option("--workload", metavar="NAME", show_default="all", help="Plan only this workload: NAME or KIND/NAME.")
@option(
    "--namespace", "-n", default="default", metavar="NAME", help="The namespace of workloads that name none."
)
@option("--upgrade", is_flag=True, help="Simulate a rollout in which the manifest replaces what is running.")
@option(
    "--without",
    multiple=True,
    metavar="NODE|LABEL=VALUE",
    help="Simulate the loss of these nodes first. Repeatable.",
)
@option("--recursive", "-R", is_flag=True, help="Also read a folder's subfolders.")
@option("--strict/--no-strict", default=True, help="Fail if any part of the manifest could not be checked.")
@option(
    "--max-use",
    metavar="PERCENT",
    show_default="100% of memory",
    callback=parsed_by(_parse_max_use),
    help="Fail if a node's use of CPU or memory would rise past this.",
)
@option(
    "--limit", type=click.IntRange(0), default=30, metavar="N", help="How many nodes to show, or 0 for all."
)
@output_option
@cluster_options
@usage_options
@policy_options
def plan(
    manifests: tuple[Path, ...], without: tuple[str, ...], limit: int, output: str, **flags: Any
) -> None:
    """Say whether a manifest's pods would run, and where. It exits 0 only if so, and changes nothing.

    MANIFEST is a file, a folder, or - for standard input. It is optional if --without is given.
    """
    logs.configure("text", "warning")
    if not (manifests or (without and flags["replicas"] is None and not flags["workload"])):
        raise click.UsageError("give a MANIFEST, or --without alone")
    policy, sources = policy_from(flags), Sources.from_flags(flags)
    manifest = read_manifest(manifests, flags["namespace"], flags["recursive"])
    manifest.workloads = _chosen(manifest.workloads, flags["workload"], flags["replicas"])
    if flags["workload"]:
        manifest.unplanned, manifest.left_out = [], []
    snapshot, client = sources.cluster.with_objects(sources.snapshot(), FOR_PLANS), sources.cluster.client()
    result = planning.plan(
        snapshot,
        manifest,
        policy,
        sources.settings,
        upgrade=flags["upgrade"],
        without=without,
        max_use=flags["max_use"],
        dry_run=partial(dry_run, client) if client else None,
    )
    result.verdict = verdict_of(result)
    show(output, result, lambda console: show_plan(result, policy.ceiling, limit, console))
    # Even --no-strict fails if nothing at all could be planned.
    may_pass = not flags["strict"] and (manifest.workloads or not manifest.unplanned)
    if result.outcome is PlanOutcome.DOES_NOT_FIT or (
        result.outcome is PlanOutcome.UNCHECKED and not may_pass
    ):
        if output == "json" or not sys.stdout.isatty():
            click.echo(printable(as_sentence(result.verdict)), err=True)
        sys.exit(1)


def _chosen(
    workloads: list[ManifestWorkload], name: str | None, replicas: int | None
) -> list[ManifestWorkload]:
    """The workloads after --workload and --replicas have been applied."""
    names = ", ".join(workload.name for workload in workloads[:20])
    if name:
        workloads = [
            workload
            for workload in workloads
            if name.lower() in (workload.name.lower(), workload.name.lower().partition("/")[2])
        ]
        if not workloads:
            raise PlimsollError(f"--workload {name} is not in the manifest, which has {names}")
    if replicas is None:
        return workloads
    # A chart's DaemonSet or CronJob is not what anyone means by its replicas.
    candidates = [workload for workload in workloads if workload.kind in SCALED_KINDS]
    if not candidates:
        candidates = [workload for workload in workloads if workload.kind != "DaemonSet"]
    if not candidates:
        raise PlimsollError("--replicas does not apply to a DaemonSet, which has a pod on each of its nodes")
    if len(candidates) > 1:
        raise PlimsollError(f"--replicas could mean any of {names}; choose one with --workload")
    return [
        replace(workload, replicas=replicas, max_replicas=0) if workload is candidates[0] else workload
        for workload in workloads
    ]

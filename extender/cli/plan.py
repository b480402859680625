"""`plimsoll plan`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from extender import logs
from extender.cli.cluster_source import cluster_options
from extender.cli.options import FILE, option, output_option, policy_from, policy_options, show
from extender.cli.sources import Sources, usage_options
from extender.files.manifest import read_manifest
from extender.model.errors import PlimsollError
from extender.model.manifest import SCALED_KINDS, Workload
from extender.model.references import References
from extender.plan import plan as planning
from extender.views import words
from extender.views.plan import describe_shortfall, show_plan


@click.command(
    epilog="\b\nExample:\n  plimsoll plan web.yaml --replicas 10\n"
    "  helm template ./chart | plimsoll plan - --upgrade --strict\n"
    "  plimsoll plan --without topology.kubernetes.io/zone=a"
)
@click.argument("manifests", nargs=-1, type=FILE, metavar="[MANIFEST]...")
@option(
    "--replicas",
    type=click.IntRange(0, planning.MAX_REPLICAS),
    metavar="N",
    show_default="the manifest's",
    help="How many to add, or with --upgrade, to have.",
)
@option("--workload", metavar="NAME", show_default="all", help="Plan only this one: NAME or KIND/NAME.")
@option("--namespace", "-n", default="default", metavar="NAME", help="For workloads that name none.")
@option("--upgrade", is_flag=True, help="The manifest replaces what runs, by its rollout strategy.")
@option(
    "--without", multiple=True, metavar="NODE|LABEL=VALUE", help="Take these nodes away first. Repeatable."
)
@option("--strict", is_flag=True, help="Fail if anything is left unchecked or unplanned.")
@option("--limit", type=click.IntRange(0), default=30, metavar="N", help="Nodes to draw, or 0 for all.")
@output_option
@cluster_options
@usage_options
@policy_options
def plan(
    manifests: tuple[Path, ...], without: tuple[str, ...], limit: int, output: str, **flags: Any
) -> None:
    """Say whether a manifest's replicas would fit, and where. It changes nothing.

    MANIFEST is a file, a folder, or - for standard input. With --without, none is needed.
    """
    logs.configure("text", "warning")
    if not (manifests or (without and flags["replicas"] is None and not flags["workload"])):
        raise click.UsageError("give a MANIFEST, or --without alone")
    policy, sources = policy_from(flags), Sources.from_flags(flags)
    manifest = read_manifest(manifests, flags["namespace"])
    workloads = _chosen(manifest.workloads, flags["workload"], flags["replicas"])
    inventory = sources.inventory()
    classes = {
        **inventory.references.runtime_classes,
        **References.of((), (), manifest.runtime_classes).runtime_classes,
    }
    result = planning.plan(
        replace(inventory, references=replace(inventory.references, runtime_classes=classes)),
        workloads,
        policy,
        sources.settings,
        upgrade=flags["upgrade"],
        without=without,
        unplanned=() if flags["workload"] else manifest.unplanned,
    )
    if output == "json" or not result.shortfall:
        show(output, result, lambda console: show_plan(result, policy.ceiling, limit, console))
    if result.shortfall:
        raise PlimsollError(describe_shortfall(result.shortfall))
    doubts = [f"{each.name} ({', '.join(each.unchecked)})" for each in result.workloads if each.unchecked]
    if flags["strict"] and (doubts or result.unplanned):
        raise PlimsollError(
            f"--strict: not checked or not planned: {words.some([*doubts, *result.unplanned])}"
        )


def _chosen(workloads: list[Workload], name: str | None, replicas: int | None) -> list[Workload]:
    names = ", ".join(workload.name for workload in workloads[:20])
    if name:
        workloads = [
            w for w in workloads if name.lower() in (w.name.lower(), w.name.lower().partition("/")[2])
        ]
        if not workloads:
            raise PlimsollError(f"--workload {name} is not in the manifest, which has {names}")
    if replicas is None:
        return workloads
    # A chart's DaemonSet or CronJob is not what anyone means by its replicas.
    meant = [w for w in workloads if w.kind in SCALED_KINDS] or [
        w for w in workloads if w.kind != "DaemonSet"
    ]
    if not meant:
        raise PlimsollError("--replicas does not apply to a DaemonSet, which has a pod on each of its nodes")
    if len(meant) > 1:
        raise PlimsollError(f"--replicas could mean any of {names}; choose one with --workload")
    return [replace(w, replicas=replicas, most_replicas=0) if w is meant[0] else w for w in workloads]

"""`plimsoll scheduler-config`"""

from typing import Any

import click
import yaml

from extender.commands.shared.options import (
    client_tls,
    client_tls_options,
    option,
    parse_name,
    parsed_by,
    url_option,
)
from extender.model.pod import DEFAULT_SCHEDULER
from extender.server.scheduler_config import (
    DECISIVE_WEIGHT,
    extender_entry,
    pinning_entry,
    scheduler_configuration,
)


@click.command(
    epilog="\b\nExample:\n  plimsoll scheduler-config --url http://127.0.0.1:8888 > scheduler.yaml"
)
@url_option
@option(
    "--scheduler-name",
    default=DEFAULT_SCHEDULER,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Any other name makes it a second scheduler, with its own profile and lease.",
)
@option("--scheduler-kubeconfig", metavar="FILE", help="The kubeconfig that kube-scheduler connects with.")
@option("--plain", is_flag=True, help="Use filter and prioritize, so that Plimsoll only scores.")
@option(
    "--weight",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    show_default=f"1, or {DECISIVE_WEIGHT} with --plain",
    help="How much Plimsoll's scores count beside kube-scheduler's own.",
)
@option("--node-cache/--no-node-cache", default=True, help="Send node names, or whole nodes, in each call.")
@option(
    "--pin-cpu", is_flag=True, help="Add the entry that pins cores for pods that request plimsoll/pin-cpu."
)
@client_tls_options
def scheduler_config(
    url: str,
    scheduler_name: str,
    scheduler_kubeconfig: str | None,
    plain: bool,
    weight: int | None,
    node_cache: bool,
    pin_cpu: bool,
    **tls_files: Any,
) -> None:
    """Print the KubeSchedulerConfiguration that calls Plimsoll."""
    files = client_tls(url, **tls_files)
    tls = None
    if files:
        tls = {"caFile": str(files.peer_ca), "certFile": str(files.cert), "keyFile": str(files.key)}
    entries = []
    if pin_cpu:
        entries.append(pinning_entry(url, node_cache=node_cache, tls=tls))
    entries.append(extender_entry(url, plain=plain, weight=weight, node_cache=node_cache, tls=tls))
    configuration = scheduler_configuration(entries, name=scheduler_name, kubeconfig=scheduler_kubeconfig)
    click.echo(yaml.safe_dump(configuration, sort_keys=False), nl=False)

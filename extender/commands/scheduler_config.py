"""`plimsoll scheduler-config`"""

from typing import Any

import click
import yaml

from extender.commands.shared.help import command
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


@command("plimsoll scheduler-config --url http://127.0.0.1:8888 > scheduler.yaml")
@url_option
@option(
    "--scheduler-name",
    default=DEFAULT_SCHEDULER,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Any other name makes it a second scheduler, with its own profile and Lease.",
)
@option(
    "--scheduler-kubeconfig",
    metavar="FILE",
    show_default="the pod's service account",
    help="The kubeconfig that kube-scheduler connects with. Given --config, it ignores its own --kubeconfig.",
)
@option(
    "--plain",
    is_flag=True,
    help="Let Plimsoll only score nodes, beside kube-scheduler's plugins, and never choose the node.",
)
@option(
    "--weight",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    show_default=f"1, or {DECISIVE_WEIGHT} with --plain",
    help="How much Plimsoll's scores count. At 1, topology spreading usually outweighs them. "
    f"At {DECISIVE_WEIGHT} they outweigh every plugin, even preferred pod affinity.",
)
@option(
    "--node-cache/--no-node-cache",
    default=True,
    help="Send node names in each call. Whole nodes are far larger, and in some versions of kube-scheduler "
    "they make its own scoring see every node as empty.",
)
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
    """Print a KubeSchedulerConfiguration that makes kube-scheduler call Plimsoll.

    The Helm chart does this for you. If you have a configuration already, copy the `extenders` entry into it,
    after any other entry that has a filter.
    """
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

"""`plimsoll scheduler-config`"""

import re

import click
import yaml

from extender.cli.options import option, parsed_by, url_option
from extender.model.errors import BadInputError, PlimsollError
from extender.web.scheduler_config import (
    DECISIVE_WEIGHT,
    DEFAULT_SCHEDULER,
    extender_entry,
    scheduler_configuration,
)


def _parse_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", text):
        raise BadInputError(f"{text!r} is not a name of lower-case letters, digits, '-' and '.'")
    return text


@click.command(
    epilog="\b\nExample:\n  plimsoll scheduler-config --url http://127.0.0.1:8888 > scheduler.yaml"
)
@url_option
@option(
    "--scheduler-name",
    default=DEFAULT_SCHEDULER,
    metavar="NAME",
    callback=parsed_by(_parse_name),
    help="Any other name makes it a second scheduler, with its own profile and lease.",
)
@option("--scheduler-kubeconfig", metavar="FILE", help="The kubeconfig that kube-scheduler connects with.")
@option("--plain", is_flag=True, help="Use filter and prioritize, so that Plimsoll only scores.")
@option(
    "--weight",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    show_default=f"1, or {DECISIVE_WEIGHT} with --plain",
    help="How much Plimsoll's scores count beside stock's.",
)
@option("--node-cache/--no-node-cache", default=True, help="Send node names, or whole nodes, in each call.")
@option("--ca-file", metavar="FILE", help="For https: the CA of Plimsoll's certificate.")
@option("--client-cert-file", metavar="FILE", help="For https: kube-scheduler's certificate.")
@option("--client-key-file", metavar="FILE", help="For https: its private key.")
def scheduler_config(
    url: str,
    scheduler_name: str,
    scheduler_kubeconfig: str | None,
    plain: bool,
    weight: int | None,
    node_cache: bool,
    ca_file: str | None,
    client_cert_file: str | None,
    client_key_file: str | None,
) -> None:
    """Print the KubeSchedulerConfiguration that calls Plimsoll."""
    files = {"caFile": ca_file, "certFile": client_cert_file, "keyFile": client_key_file}
    tls = {key: path for key, path in files.items() if path}
    # Without a CA, kube-scheduler would not verify the certificate at all.
    if len(tls) != (len(files) if url.startswith("https:") else 0):
        raise PlimsollError(
            "an https URL goes with all of --ca-file, --client-cert-file and --client-key-file"
        )
    entry = extender_entry(url, plain=plain, weight=weight, node_cache=node_cache, tls=tls)
    configuration = scheduler_configuration([entry], name=scheduler_name, kubeconfig=scheduler_kubeconfig)
    click.echo(yaml.safe_dump(configuration, sort_keys=False), nl=False)

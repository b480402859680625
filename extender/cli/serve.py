"""`plimsoll serve`"""

from pathlib import Path
from typing import Any

import click

from extender import logs
from extender.cli.options import FILE, option, parsed_by, policy_options
from extender.cli.sources import Sources, source_options
from extender.cluster.feed import Feed
from extender.model.errors import PlimsollError
from extender.placement.policy import Policy, Strategy
from extender.scheduling import Scheduler
from extender.web import server
from extender.web.listening import Address, Tls


@click.command(epilog="\b\nExample:\n  plimsoll serve --kubeconfig ~/.kube/config --metrics-listen :8889")
@source_options
@policy_options
@option(
    "--listen",
    default="127.0.0.1:8888",
    metavar="HOST:PORT",
    callback=parsed_by(Address.parse),
    help="Serves every route. Beyond loopback it needs the three --tls flags, or --insecure-listen.",
)
@option(
    "--metrics-listen",
    metavar="HOST:PORT",
    callback=parsed_by(Address.parse),
    help="Also serve /metrics, /healthz and /readyz, and nothing else, here.",
)
@option("--tls-cert", type=FILE, metavar="FILE", help="The certificate for --listen.")
@option("--tls-key", type=FILE, metavar="FILE", help="Its private key.")
@option("--tls-client-ca", type=FILE, metavar="FILE", help="Callers need a certificate signed by this CA.")
@option("--insecure-listen", is_flag=True, help="Let anyone who can reach --listen steer pods, without TLS.")
@option("--log-format", type=click.Choice(list(logs.FORMATTERS)), default="text", help="One line an event.")
@option(
    "--log-level", type=click.Choice(["info", "warning"]), default="info", help="info logs every decision."
)
def serve(
    strategy: str,
    resources: tuple[str, ...],
    ceiling: float,
    listen: Address,
    metrics_listen: Address | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    insecure_listen: bool,
    log_format: str,
    log_level: str,
    **source_flags: Any,
) -> None:
    """Answer kube-scheduler's questions."""
    logs.configure(log_format, log_level)
    tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key and tls_client_ca else None
    if not tls and (tls_cert or tls_key or tls_client_ca):
        raise PlimsollError("--tls-cert, --tls-key and --tls-client-ca go together")
    if not (listen.is_loopback or tls or insecure_listen):
        raise PlimsollError(
            f"--listen {listen} is beyond loopback: give --tls-cert, --tls-key and --tls-client-ca, "
            "or --insecure-listen"
        )
    policy = Policy(Strategy(strategy), resources, ceiling)
    sources = Sources.from_flags(source_flags)
    ledger = sources.ledger()

    def build() -> tuple[Scheduler, Feed]:
        return Scheduler(ledger, policy), sources.feed(ledger)

    build()  # A bad kubeconfig should stop us here, with one line, and not in the worker.
    server.serve(build, listen, tls, metrics_listen)

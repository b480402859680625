"""`plimsoll serve`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from extender import logs
from extender.clients.api_server.scheduler_monitor import MonitorSettings, minor_version
from extender.commands.shared.cluster_source import cluster_options
from extender.commands.shared.help import command
from extender.commands.shared.options import (
    FILE,
    log_format_option,
    option,
    parse_lease,
    parse_name,
    parsed_by,
)
from extender.commands.shared.policy_options import policy_from, policy_options
from extender.commands.shared.sources import Sources, poll_interval_option, usage_options
from extender.model.errors import BadInputError, PlimsollError
from extender.model.pod import DEFAULT_SCHEDULER
from extender.scheduler.extender_args import Mode
from extender.scheduler.scheduler import Scheduler
from extender.server import gunicorn_app
from extender.server.feed import ServerFeed
from extender.server.listening import Address, Tls
from extender.server.metrics import Metrics

_monitoring_option = partial(option, heading="Monitoring")
_tls_option = partial(option, heading="Server TLS")


def _parse_minor_version(text: str) -> int:
    minor = minor_version(text)
    if minor is None:
        raise BadInputError(f"{text!r} is not a Kubernetes version, such as v1.34.3")
    return minor


@command("plimsoll serve --kubeconfig ~/.kube/config --metrics-listen :8889")
@option(
    "--mode",
    type=click.Choice([mode.value for mode in Mode]),
    default=Mode.DECIDE.value,
    help="decide chooses each pod's node. advise only scores nodes for kube-scheduler. observe changes "
    "nothing, and records what it would have chosen.",
)
@_monitoring_option(
    "--scheduler-name",
    default=DEFAULT_SCHEDULER,
    metavar="NAME",
    callback=parsed_by(parse_name),
    help="Count in the metrics the pods with this schedulerName that no scheduler attempts.",
)
@_monitoring_option(
    "--scheduler-lease",
    metavar="NAMESPACE/NAME",
    callback=parsed_by(parse_lease),
    help="Set plimsoll_active to 1 only while the kube-scheduler on this host holds this Lease.",
)
@_monitoring_option(
    "--scheduler-version",
    metavar="VERSION",
    callback=parsed_by(_parse_minor_version),
    help="kube-scheduler's version, so that the metrics show its skew from the API server's.",
)
@option(
    "--listen",
    default="127.0.0.1:8888",
    metavar="HOST:PORT",
    callback=parsed_by(Address.parse),
    help="The address that kube-scheduler calls. Beyond loopback it needs TLS, or --insecure-listen.",
)
@_monitoring_option(
    "--metrics-listen",
    metavar="HOST:PORT",
    callback=parsed_by(Address.parse),
    help="A second address, without TLS, for only /metrics, /healthz and /readyz, such as :8889.",
)
@_monitoring_option(
    "--node-metrics/--no-node-metrics",
    default=True,
    help="Export each node's load, which takes up to five series per node.",
)
@_tls_option(
    "--tls-cert", type=FILE, metavar="FILE", help="The certificate for --listen. Renewed files are picked up."
)
@_tls_option("--tls-key", type=FILE, metavar="FILE", help="The private key of that certificate.")
@_tls_option(
    "--tls-client-ca", type=FILE, metavar="FILE", help="Callers need a certificate signed by this CA."
)
@_tls_option(
    "--insecure-listen",
    is_flag=True,
    help="Allow --listen beyond loopback without TLS. Anyone who reaches it can steer pods.",
)
@log_format_option
@option(
    "--log-level",
    type=click.Choice(["info", "warning"]),
    default="info",
    help="info logs every decision, and warning only problems.",
)
@cluster_options
@usage_options
@poll_interval_option
@policy_options
def serve(
    poll_interval: float,
    mode: str,
    scheduler_name: str,
    scheduler_lease: tuple[str, str] | None,
    scheduler_version: int | None,
    listen: Address,
    metrics_listen: Address | None,
    node_metrics: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    insecure_listen: bool,
    log_format: str,
    log_level: str,
    **flags: Any,
) -> None:
    """Run the extender: the HTTP service that kube-scheduler calls for each pod.

    While it cannot reach the cluster, it leaves every pod to kube-scheduler and keeps trying.
    """
    logs.configure(log_format, log_level)
    tls = None
    if tls_cert and tls_key and tls_client_ca:
        tls = Tls(cert=tls_cert, key=tls_key, peer_ca=tls_client_ca)
    elif tls_cert or tls_key or tls_client_ca:
        raise PlimsollError("--tls-cert, --tls-key and --tls-client-ca go together")
    if not (listen.is_loopback or tls or insecure_listen):
        raise PlimsollError(
            f"--listen {listen} is beyond loopback: give --tls-cert, --tls-key and --tls-client-ca, "
            "or --insecure-listen"
        )
    policy = policy_from(flags)
    sources = Sources.from_flags(flags)
    cache = sources.cache()
    monitor = None
    if scheduler_lease or scheduler_version:
        monitor = MonitorSettings(scheduler_lease, scheduler_version)

    def build() -> tuple[Scheduler, ServerFeed, Metrics]:
        scheduler = Scheduler(cache, policy, Mode(mode))
        feed = sources.feed(scheduler, poll_interval, monitor)
        return scheduler, feed, Metrics(scheduler, feed, scheduler_name, per_node=node_metrics)

    # Build once now, so that a bad kubeconfig fails with a one-line error before the worker starts.
    build()
    gunicorn_app.serve(build, listen, tls, metrics_listen)

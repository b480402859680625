"""`plimsoll rebalance --watch`"""

import time
from contextlib import ExitStack, suppress
from typing import Any

from extender import __version__, logs
from extender.cli.options import log_format_option, option, parsed_by, together
from extender.cli.sources import Sources
from extender.feed import LedgerFeed
from extender.kube.leases import NotHeldError, OwnLease
from extender.kube.scheduler_check import SchedulerCheck
from extender.kube.watch import kinds
from extender.model.duration import parse_duration
from extender.model.errors import PlimsollError
from extender.placement.policy import Policy
from extender.rebalance.cluster import RealCluster
from extender.rebalance.controller import HOT_FOR_SECONDS, Controller
from extender.rebalance.eligibility import Limits
from extender.rebalance.evictor import Evictor
from extender.rebalance.journal import InMemory, Keeper, OnLease, lease_name
from extender.rebalance.live import LiveView
from extender.web.listening import Address
from extender.web.rebalance_monitoring import monitoring

watch_options = together(
    option("--watch", is_flag=True, help="Run until stopped."),
    option(
        "--hot-for",
        default=f"{HOT_FOR_SECONDS / 60:g}m",
        metavar="DURATION",
        callback=parsed_by(parse_duration),
        help="With --watch, act on a node once it has been over the ceiling, or spare, for this long.",
    ),
    option(
        "--metrics-listen",
        metavar="HOST:PORT",
        callback=parsed_by(Address.parse),
        help="With --watch, serve /metrics, /healthz and /readyz here.",
    ),
    log_format_option,
)


def run_controller(sources: Sources, policy: Policy, limits: Limits, flags: dict[str, Any]) -> None:
    if flags["window"] or flags["output"] != "text":
        raise PlimsollError(
            "--watch keeps averages of its own and only logs, so it takes no --window or --output"
        )
    client = sources.cluster.client()
    if client is None:
        raise PlimsollError("--watch needs a cluster, not a snapshot")
    view = LiveView(sources.ledger())
    poller = sources.poller(view.ledger, flags["poll_interval"])
    if poller is None:
        raise PlimsollError("--watch needs measured usage, not --usage=requests")
    feed = LedgerFeed(view.ledger, client, kinds(view.ledger, view.put_pod, view.remove_pod), poller)
    with ExitStack() as stack:
        cluster, evictor = RealCluster(client, None), None
        keeper: Keeper = InMemory()
        if flags["apply"]:
            scheduler = SchedulerCheck(
                client, limits.scheduler_name, flags["scheduler_lease"], view.pods, flags["wait"]
            )
            cluster = RealCluster(client, scheduler.why_unfit)
            # A permission that is missing should stop us now, and not when a node is hot.
            cluster.controllers(limits.namespaces or ["default"])
            lease = OwnLease(client, scheduler.namespace_of_lease(), lease_name(limits.scheduler_name))
            with suppress(NotHeldError):
                lease.renew()
            stack.enter_context(lease.kept())
            keeper = OnLease(lease)
            evictor = Evictor(cluster, keeper, limits, flags["wait"])
        controller = Controller(view, cluster, keeper, evictor, policy, limits, flags["hot_for"])
        if flags["metrics_listen"]:
            stack.enter_context(monitoring(flags["metrics_listen"], controller, feed))
        logs.info("watching", version=__version__, evicts=bool(evictor))
        feed.start()
        while not (dead := feed.dead_threads()):
            if feed.ready():
                controller.step()
            time.sleep(flags["poll_interval"] if feed.ready() else 0.1)
        raise PlimsollError(f"a background thread died: {', '.join(dead)}")

"""The flags of `plimsoll rebalance --watch`, and its main loop."""

import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import click

from extender import __version__, logs
from extender.clients.api_server.watch import kinds
from extender.commands.rebalance.controller import HOT_FOR_SECONDS, RebalanceController
from extender.commands.rebalance.floor.floors import Floors, FloorScaler
from extender.commands.rebalance.setup import connect
from extender.commands.rebalance.view import LiveView
from extender.commands.shared.options import log_format_option, option, parse_share, parsed_by, together
from extender.commands.shared.sources import Sources
from extender.model.disruption.floor import Floor, parse_floor
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError, PlimsollError
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.margins import FLOOR_TARGET
from extender.scheduler.scoring.policy import Policy
from extender.server.feed import CacheFeed
from extender.server.listening import Address


def _parse_floors(_context: click.Context, _parameter: click.Parameter, texts: Sequence[str]) -> list[Floor]:
    try:
        floors = list(map(parse_floor, texts))
    except BadInputError as error:
        raise click.BadParameter(str(error)) from None
    pools = {floor.pool for floor in floors}
    deployments = {floor.key for floor in floors}
    if len(pools) < len(floors) or len(deployments) < len(floors):
        raise click.BadParameter("each pool may have one floor, and each floor needs a Deployment of its own")
    return floors


_watch_option = partial(option, heading="With --watch")

watch_options = together(
    option("--watch", is_flag=True, help="Keep running as a controller, until stopped."),
    _watch_option(
        "--hot-for",
        default=f"{HOT_FOR_SECONDS / 60:g}m",
        metavar="DURATION",
        callback=parsed_by(parse_duration),
        help="Move pods off a node once it has been over the ceiling for this long. A floor also waits this "
        "long before it changes size.",
    ),
    _watch_option(
        "--spare-for",
        metavar="DURATION",
        show_default="as --hot-for",
        callback=parsed_by(parse_duration),
        help="Empty a node once it has been spare for this long. 12h ignores nightly dips.",
    ),
    _watch_option(
        "--floor",
        multiple=True,
        metavar="POOL=NAMESPACE/DEPLOYMENT:MAX",
        callback=_parse_floors,
        help="Scale this Deployment of placeholder pods, one per node, so that the autoscaler keeps enough "
        "nodes for the pool's usage, up to MAX. Repeatable.",
    ),
    _watch_option(
        "--floor-target",
        default=f"{FLOOR_TARGET:.0%}",
        metavar="PERCENT",
        callback=parsed_by(parse_share),
        help="The utilization at which a floor holds its pool, from 10% to the ceiling.",
    ),
    _watch_option(
        "--metrics-listen",
        metavar="HOST:PORT",
        callback=parsed_by(Address.parse),
        help="Serve /metrics, /healthz and /readyz at this address.",
    ),
    log_format_option,
)


def run_controller(sources: Sources, policy: Policy, limits: EvictionLimits, flags: dict[str, Any]) -> None:
    """Step the controller at each poll, until the process is stopped or a background thread dies."""
    if flags["window"] or flags["output"] != "text":
        raise PlimsollError(
            "--watch keeps averages of its own and only logs, so it takes no --window or --output"
        )
    if flags["floor"] and not 0.1 <= flags["floor_target"] <= policy.ceiling:
        raise PlimsollError(f"--floor-target must be from 10% to the ceiling, which is {policy.ceiling:.0%}")
    # Being stopped is its normal end, however --watch was given.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    client = sources.cluster.client()
    if client is None:
        raise PlimsollError("--watch needs a cluster, not a snapshot")
    view = LiveView(sources.cache())
    poller = sources.poller(view.cache, flags["poll_interval"])
    if poller is None:
        raise PlimsollError("--watch needs measured usage, not --usage=requests")
    feed = CacheFeed(view.cache, client, kinds(view.cache, view.put_pod, view.remove_pod), poller)
    with ExitStack() as stack:
        cluster, store, evictor = connect(client, limits, flags, view.pods, stack)
        scalers = [
            FloorScaler(floor, cluster, view.cache, flags["hot_for"], flags["apply"])
            for floor in flags["floor"]
        ]
        for scaler in scalers:
            scaler.check()
        floors = Floors(scalers, flags["floor_target"])
        controller = RebalanceController(
            view, cluster, store, evictor, policy, limits, flags["hot_for"], floors, flags["spare_for"]
        )
        if flags["metrics_listen"]:
            # Importing Flask is slow, and a single run does not need it.
            from extender.commands.rebalance.monitoring import monitoring

            stack.enter_context(monitoring(flags["metrics_listen"], controller, feed))
        logs.info("watching", version=__version__, evicts=bool(evictor))
        feed.start()
        while not (dead := feed.dead_threads()):
            if feed.ready():
                controller.step()
            time.sleep(flags["poll_interval"] if feed.ready() else 0.1)
        raise PlimsollError(f"a background thread died: {', '.join(dead)}")

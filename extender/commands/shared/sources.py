"""The flags that say where usage is read from, and `Sources`, which reads a cluster with its usage."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import click

from extender.clients.api_server.client import Client
from extender.clients.api_server.scheduler_monitor import MonitorSettings
from extender.clients.metrics.metrics_server import MetricsApi
from extender.clients.metrics.poller import POLL_SECONDS, REQUESTS, Poller, UsageSource
from extender.clients.metrics.prometheus import Prometheus
from extender.clients.metrics.prometheus_api import PrometheusSettings, parse_header
from extender.clients.metrics.promql import QUERY_NAMES, parse_selector
from extender.commands.shared.cluster_source import ClusterSource
from extender.commands.shared.options import FILE, option, parse_share, parse_url, parsed_by, together
from extender.commands.shared.printing import with_progress
from extender.model.admission.kinds import FOR_ADVICE, Kind
from extender.model.duration import parse_duration
from extender.model.errors import BadInputError, PlimsollError
from extender.model.node import aliases_of
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.usage.settings import FRESH_SECONDS, UsageSettings
from extender.server.feed import ServerFeed
from extender.snapshot.from_cluster import list_cluster
from extender.snapshot.from_files import cache_to_serve_from
from extender.snapshot.history.container_reader import read_containers
from extender.snapshot.history.prometheus_reader import HistoryReader
from extender.snapshot.measuring import read_smoothed_usage, with_usage
from extender.snapshot.snapshot import Snapshot, at_newest_sample

AUTO = "auto"
# Seconds.
SHORTEST_HISTORY, LONGEST_HISTORY = 2 * 3600, 31 * 24 * 3600


def _parse_interval(text: str) -> float:
    seconds = parse_duration(text)
    if not 0.1 <= seconds <= FRESH_SECONDS / 2:
        raise BadInputError(f"{text!r} is not from 100ms to {FRESH_SECONDS // 2}s; samples would go stale")
    return seconds


def _parse_window(text: str) -> float:
    seconds = parse_duration(text)
    if seconds > 7 * 24 * 3600:
        raise BadInputError(f"{text!r} is longer than a week")
    return seconds


def _parse_history(text: str) -> float:
    seconds = parse_duration(text, with_days=True)
    if not SHORTEST_HISTORY <= seconds <= LONGEST_HISTORY:
        raise BadInputError(f"{text!r} is not from 2h to 31d")
    return seconds


def _parse_weight(text: str) -> float:
    """A bare 20 can only be a percentage, but 1.5 is more likely a weight that is too large."""
    weight = parse_share(text)
    if "." in text and "%" not in text and float(text) > 1:
        raise BadInputError(f"{text!r} is not from 0 to 1, such as 0.2 or 20%")
    return weight


class _Lines(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        """click would split a repeated flag's variable at every space."""
        return [line for line in rv.splitlines() if line.strip()]


def _parse_headers(
    _context: click.Context, _parameter: click.Parameter, lines: Sequence[str]
) -> list[tuple[str, str]]:
    try:
        return [parse_header(line) for line in lines]
    except BadInputError as error:
        raise click.BadParameter(str(error)) from None


_usage_option = partial(option, heading="Measuring usage")
_prometheus_option = partial(option, heading="Prometheus")

poll_interval_option = _usage_option(
    "--poll-interval",
    default=f"{POLL_SECONDS}s",
    metavar="DURATION",
    callback=parsed_by(_parse_interval),
    help=f"How often to read usage, from 100ms to {FRESH_SECONDS // 2}s.",
)

window_options = together(
    _usage_option(
        "--window",
        default="0",
        metavar="DURATION",
        show_default="one sample",
        callback=parsed_by(_parse_window),
        help="Average usage over this long, up to a week. With metrics-server, the command waits that long.",
    ),
    poll_interval_option,
)

history_option = option(
    "--history",
    metavar="DURATION",
    callback=parsed_by(_parse_history),
    help="Read this much past usage from Prometheus, from 2h to 31d, such as 7d.",
)

usage_options = together(
    _usage_option(
        "--usage",
        type=click.Choice([AUTO, REQUESTS, MetricsApi.name, Prometheus.name]),
        default=AUTO,
        help="Where usage comes from. auto takes Prometheus if its URL is given, then metrics-server if the "
        "cluster has it, and otherwise goes by requests.",
    ),
    _usage_option(
        "--warm-up",
        default=f"{UsageSettings.warm_up / 60:g}m",
        metavar="DURATION",
        callback=parsed_by(parse_duration),
        help="For this long after a pod starts, assume that it uses at least what its workload's pods do.",
    ),
    _usage_option(
        "--request-weight",
        default=f"{UsageSettings.request_weight:g}",
        metavar="SHARE",
        callback=parsed_by(_parse_weight),
        help="How much of a pod's load comes from its requests, from 0 to 1. The rest is its usage.",
    ),
    _prometheus_option(
        "--prometheus-url",
        metavar="URL",
        callback=parsed_by(parse_url),
        help="Prometheus, or another store with its query API.",
    ),
    _prometheus_option(
        "--prometheus-token-file",
        type=FILE,
        metavar="FILE",
        help="A file with a bearer token, reread for each query.",
    ),
    _prometheus_option(
        "--prometheus-ca-file",
        type=FILE,
        metavar="FILE",
        help="The CA of Prometheus's certificate, reread for each query.",
        show_default="the system's",
    ),
    _prometheus_option(
        "--prometheus-header",
        type=_Lines(),
        callback=_parse_headers,
        multiple=True,
        metavar="'NAME: VALUE'",
        help="A header for each query, such as a tenant's ID. Repeatable. Its variable takes one per line.",
    ),
    _prometheus_option(
        "--prometheus-selector",
        metavar="MATCHERS",
        callback=parsed_by(parse_selector),
        help='Label matchers to add to every built-in query, such as cluster="prod".',
    ),
    *(
        _prometheus_option(
            f"--prometheus-{name}-query", metavar="PROMQL", help=f"Replace the built-in {name} query."
        )
        for name in QUERY_NAMES
    ),
    _prometheus_option(
        "--prometheus-node-pressure-query",
        metavar="PROMQL",
        help="Replace the built-in node-pressure query, which gives each node a value from 0 to 1.",
    ),
)


@dataclass(frozen=True)
class Sources:
    """Where a command gets its objects and their usage.

    A command that runs once calls `snapshot`. One that keeps running calls `cache` and `feed`.
    """

    cluster: ClusterSource
    usage: str
    """The value of --usage."""
    settings: UsageSettings
    prometheus: PrometheusSettings | None
    """None unless usage is read from Prometheus."""
    _history_readers: dict[tuple[float, float], HistoryReader] = field(default_factory=dict, compare=False)
    """By the history's time and length. A reader keeps rates of CPU that `with_rightsizing_data` needs."""

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "Sources":
        usage, url = flags["usage"], flags["prometheus_url"]
        has_prometheus_flag = any(value for name, value in flags.items() if name.startswith("prometheus"))
        if not url and (usage == Prometheus.name or has_prometheus_flag):
            raise PlimsollError("reading usage from Prometheus needs --prometheus-url")
        prometheus = None
        if url and usage in (AUTO, Prometheus.name):
            given = {name: flags[f"prometheus_{name.replace('-', '_')}_query"] for name in QUERY_NAMES}
            queries = {name: query for name, query in given.items() if query}
            prometheus = PrometheusSettings(
                url,
                flags["prometheus_token_file"],
                flags["prometheus_ca_file"],
                queries,
                flags["prometheus_header"],
                flags["prometheus_selector"] or "",
                flags["prometheus_node_pressure_query"] or "",
            )
        settings = UsageSettings(flags["warm_up"], flags["request_weight"])
        return cls(ClusterSource.from_flags(flags), usage, settings, prometheus)

    def snapshot(
        self,
        window: float = 0,
        interval: float = POLL_SECONDS,
        with_history: bool | None = None,
        as_templates: bool = False,
    ) -> Snapshot:
        """Read the cluster and its usage once.

        Usage is averaged over `window` seconds, polling every `interval` seconds if the source has no past.
        `with_history` also reads the source's long-term means, and defaults to true when there is no window.
        """
        if with_history is None:
            with_history = not window
        if window and self.cluster.snapshot and not self.prometheus:
            raise PlimsollError("--window needs a cluster or Prometheus: a snapshot has one sample")
        snapshot = self.cluster.read(self._uses_samples_from_files, as_templates)
        client = self.cluster.client()
        source = self._usage_source(client, lambda: aliases_of(snapshot.nodes))
        if source:
            snapshot = with_usage(snapshot, source, self.usage != AUTO, window, interval)
            if snapshot.samples.newest() and with_history:
                snapshot = replace(snapshot, history=read_smoothed_usage(snapshot, source))
        if client and window and snapshot.samples.newest():
            # List again, since pods changed during the window. Drop the old lists first to save memory.
            snapshot = replace(snapshot, nodes=(), pods=(), node_objects=(), pod_objects=())
            snapshot = replace(
                list_cluster(client, as_templates), samples=snapshot.samples, history=snapshot.history
            )
        return at_newest_sample(snapshot)

    def with_usage_history(self, snapshot: Snapshot, seconds: float | None) -> Snapshot:
        """Add the last `seconds` of usage history. With None, keep whatever history the snapshot has."""
        if seconds is None:
            return snapshot
        if self.prometheus:
            progress = partial(with_progress, "Reading the history from Prometheus")
            reader = HistoryReader(self.prometheus, snapshot, seconds)
            self._history_readers[snapshot.at, seconds] = reader
            history = reader.read(progress)
        elif snapshot.usage_history:
            history = snapshot.usage_history.last(seconds)
        else:
            raise PlimsollError(
                "--history needs --prometheus-url, or a snapshot that was made with --history"
            )
        return replace(snapshot, usage_history=history)

    def with_rightsizing_data(self, snapshot: Snapshot, kinds: Iterable[Kind] = FOR_ADVICE) -> Snapshot:
        """Add what `rightsize` needs beyond a history: each container's use, and objects of these kinds."""
        if self.prometheus and (history := snapshot.usage_history):
            reader = self._history_readers.pop((snapshot.at, history.asked_seconds), None)
            reader = reader or HistoryReader(self.prometheus, snapshot, history.asked_seconds)
            containers = read_containers(
                reader, history, partial(with_progress, "Reading each container's use")
            )
            snapshot = replace(snapshot, usage_history=replace(history, containers=containers))
        return self.cluster.with_objects(snapshot, kinds)

    def cache(self) -> ClusterCache:
        """A cache filled from the snapshot files, or for a live cluster an empty one that `feed` fills."""
        if self._snapshot:
            return cache_to_serve_from(self._snapshot, self.settings)
        return ClusterCache(time.time, self.settings)

    def feed(self, scheduler: Scheduler, poll_seconds: float, monitor: MonitorSettings | None) -> ServerFeed:
        poller = self.poller(scheduler.cache, poll_seconds)
        return ServerFeed(scheduler, self.cluster.client(), poller, monitor, self._snapshot)

    def poller(self, cache: ClusterCache, seconds: float) -> Poller | None:
        source = self._usage_source(self.cluster.client(), cache.node_aliases)
        return Poller(source, cache, seconds) if source else None

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        return self.cluster.read(self._uses_samples_from_files) if self.cluster.snapshot else None

    @property
    def _uses_samples_from_files(self) -> bool:
        return self.usage != REQUESTS and not self.prometheus

    def _usage_source(
        self, client: Client | None, node_aliases: Callable[[], dict[str, str]]
    ) -> UsageSource | None:
        if self.prometheus:
            return Prometheus(self.prometheus, node_aliases)
        if client and self.usage != REQUESTS:
            return MetricsApi(client, required=self.usage != AUTO)
        return None

"""Write the Grafana dashboard, with Grafana's own typed builders."""

import json
from pathlib import Path
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

PATH = Path(__file__).parent.parent / "charts/plimsoll/files/dashboard.json"

_Panel = TypeVar("_Panel", stat.Panel, timeseries.Panel, bargauge.Panel)
_SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
_SCOPE = 'job=~"$job",namespace=~"$namespace"'
_SHARE = "percentunit"


def _series(name: str, matcher: str = "") -> str:
    matchers = f"{_SCOPE},{matcher}" if matcher else _SCOPE
    return f"plimsoll_{name}{{{matchers}}}"


def _on_active(expression: str) -> str:
    """Limit a query to the active replica. A standby has the same cache, and would double every figure."""
    return f"({expression} and on (job, instance) {_series('active')} == 1)"


def _gauge(name: str, matcher: str = "") -> str:
    return _on_active(_series(name, matcher))


def _rate(name: str, matcher: str = "") -> str:
    return _on_active(f"rate({_series(name, matcher)}[$__rate_interval])")


def _increase(name: str, matcher: str = "") -> str:
    return _on_active(f"increase({_series(name, matcher)}[$__range])")


def _thresholds(first: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [
        model.Threshold(color=first),
        *(model.Threshold(value=value, color=colour) for value, colour in steps),
    ]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def _configure(
    panel: _Panel, title: str, about: str, unit: str, queries: dict[str, str], instant: bool
) -> _Panel:
    """Set a panel's text, unit and queries. `queries` maps each legend to its PromQL."""
    panel.title(title).description(about).unit(unit).datasource(_SOURCE)
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        panel.with_target(query.instant() if instant else query.range())
    return panel


def _stat(title: str, about: str, expression: str, unit: str = "none", legend: str = "") -> stat.Panel:
    panel = _configure(stat.Panel(), title, about, unit, {legend or title: expression}, instant=True)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).graph_mode(
        options.BigValueGraphMode.NONE
    )
    if legend:
        panel.text_mode(options.BigValueTextMode.NAME)
    return panel.thresholds(_thresholds("text")).span(4).height(4)


def _graph(title: str, about: str, unit: str, queries: dict[str, str], span: int = 8) -> timeseries.Panel:
    panel = _configure(timeseries.Panel(), title, about, unit, queries, instant=False)
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel.legend(legend.placement(options.LegendPlacement.BOTTOM))
    return (
        panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
        .min(0)
        .span(span)
        .height(8)
    )


def _health_panels() -> list[stat.Panel | timeseries.Panel]:
    landed = _increase("holds_ended_total", 'outcome="landed"')
    bound = _increase("holds_ended_total", 'outcome=~"landed|elsewhere"')
    good_at_zero = _thresholds("green", (1, "red"))
    return [
        _stat(
            "Active replicas",
            "Replicas whose kube-scheduler holds the lease. There should be one.",
            f"sum({_series('active')}) or vector(0)",
        ).thresholds(_thresholds("red", (1, "green"), (2, "orange"))),
        _stat(
            "Mode",
            "decide, advise or observe. The mode observe changes no placement.",
            f"max by (mode) ({_gauge('mode')}) == 1",
            legend="{{mode}}",
        ),
        _stat(
            "Falling back",
            "1 while Plimsoll falls back to the default scheduler for every pod.",
            f"max({_gauge('stepping_aside')})",
        ).thresholds(good_at_zero),
        _stat(
            "Longest wait for an attempt",
            "Among pods that name this scheduler. From every replica, since none may be active.",
            f"min({_series('unattempted_pod_age_seconds')})",
            "s",
        ).thresholds(_thresholds("green", (60, "orange"), (300, "red"))),
        _stat(
            "Bound to the chosen node",
            "kube-scheduler may pick another node when Plimsoll only advises, but not when it decides.",
            f"sum({landed}) / (sum({bound}) > 0)",
            _SHARE,
        ).no_value("no pods"),
        _stat("Holds", "Pods sent to a node and not yet seen bound.", f"sum({_gauge('holds')})"),
        _graph(
            "Pods a minute",
            "What Plimsoll did with each attempt to place a pod.",
            "none",
            {"{{outcome}}": f"60 * sum by (outcome) ({_rate('decisions_total')})"},
            span=12,
        ),
        _graph(
            "Watch age",
            "Up to 15 s is normal. At 60 s Plimsoll falls back to the default scheduler.",
            "s",
            {"{{kind}}": f"max by (kind) ({_gauge('watch_age_seconds')})"},
            span=12,
        ),
    ]


def _spread_panels() -> list[timeseries.Panel]:
    def spread_of(resource: str, title: str) -> timeseries.Panel:
        used = _gauge("node_utilization_ratio", f'resource="{resource}"')
        lines = {"hottest": f"max({used})", "median": f"quantile(0.5, {used})", "coolest": f"min({used})"}
        return _graph(title, "The closer the lines, the more even the load.", _SHARE, lines)

    observed_points = f"sum by (choice) ({_rate('observed_points_total')})"
    observed_pods = f"sum by (choice) ({_rate('observed_pods_total')})"
    return [
        _graph(
            "Spread of utilization",
            "The standard deviation over nodes. It falls as pods are replaced.",
            _SHARE,
            {"{{resource}}": f"max by (resource) ({_gauge('cluster_spread_ratio')})"},
        ),
        spread_of("cpu", "CPU by node"),
        spread_of("memory", "Memory by node"),
        _graph(
            "Observe mode: pods a minute",
            "By how Plimsoll's choice compares with the node that the pod got.",
            "none",
            {"{{choice}}": f"60 * {observed_pods}"},
            span=12,
        ),
        _graph(
            "Observe mode: by how many points",
            "The mean difference in projected utilization.",
            "none",
            {"{{choice}}": f"{observed_points} / ({observed_pods} > 0)"},
            span=12,
        ),
    ]


def _pool_panels() -> list[timeseries.Panel]:
    def by_pool(name: str, *labels: str) -> str:
        grouping = ", ".join(["pool", *labels])
        series = _gauge(f"pool_{name}", 'pool=~"$pool"')
        return f"max by ({grouping}) ({series})"

    return [
        _graph(
            "Utilization by pool",
            "The pool's usage, as a share of its allocatable.",
            _SHARE,
            {"{{pool}} {{resource}}": by_pool("utilization_ratio", "resource")},
            span=12,
        ),
        _graph(
            "Spread by pool",
            "Pools that pods can move between share one value.",
            _SHARE,
            {"{{pool}} {{resource}}": by_pool("spread_ratio", "resource")},
            span=12,
        ),
        _graph(
            "Nodes, and nodes needed",
            "A pool that needs more nodes than it has cannot stay under the ceiling.",
            "none",
            {"{{pool}} has": by_pool("nodes"), "{{pool}} needs": by_pool("nodes_needed")},
        ),
        _graph(
            "Nodes over the ceiling",
            "If the pool has room, rebalancing would reduce their load.",
            "none",
            {"{{pool}}": by_pool("nodes_over_ceiling")},
        ),
        _graph(
            "Spare nodes",
            "Nodes that the pool does not need. The strategy shrink keeps new pods off them.",
            "none",
            {"{{pool}}": by_pool("spare_nodes")},
        ),
        _graph(
            "Nodes whose scale-down is blocked",
            "Unneeded nodes that cannot be removed, under shrink or pack. plimsoll top says why.",
            "none",
            {"{{pool}} {{reason}}": by_pool("blocked_nodes", "reason")},
            span=12,
        ).no_value("none"),
        _graph(
            "Pods that block scale-down",
            "Pods that prevent the removal of an unneeded node, by reason.",
            "none",
            {"{{pool}} {{reason}}": by_pool("blocking_pods", "reason")},
            span=12,
        ).no_value("none"),
    ]


def _node_panels() -> list[bargauge.Panel | timeseries.Panel]:
    def hottest(title: str, metric: str, resource: str) -> bargauge.Panel:
        shares = _gauge(metric, f'resource="{resource}"')
        query = {"{{node}}": f"sort_desc(topk(10, max by (node) ({shares})))"}
        panel = _configure(bargauge.Panel(), title, "The ten fullest nodes.", _SHARE, query, instant=True)
        panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        panel.orientation(options.VizOrientation.HORIZONTAL).display_mode(options.BarGaugeDisplayMode.BASIC)
        return (
            panel.thresholds(_thresholds("green", (0.65, "yellow"), (0.85, "red")))
            .min(0)
            .max(1)
            .span(6)
            .height(10)
        )

    return [
        hottest("CPU used", "node_utilization_ratio", "cpu"),
        hottest("Memory used", "node_utilization_ratio", "memory"),
        hottest("CPU requested", "node_requested_ratio", "cpu"),
        hottest("Memory requested", "node_requested_ratio", "memory"),
        _graph(
            "Pressure",
            "The share of time spent waiting for disk or memory. Above 10%, a node gets fewer new pods.",
            _SHARE,
            {"{{node}}": f"topk(10, max by (node) ({_gauge('node_pressure_ratio')}))"},
            span=24,
        ).no_value("needs Prometheus and node-exporter"),
    ]


def _workload_panels() -> list[timeseries.Panel]:
    ratios = f"max by (workload, resource) ({_gauge('workload_usage_request_ratio')})"
    return [
        _graph(
            "Workloads over their requests",
            "Measured usage as a share of requests, for the 50 workloads that are furthest over. "
            "plimsoll rightsize --workload says what one should request.",
            _SHARE,
            {"{{workload}} {{resource}}": ratios},
            span=24,
        )
        .min(1)
        .no_value("none")
    ]


def _rebalance_panels() -> list[timeseries.Panel]:
    def series(name: str) -> str:
        """The rebalancer is a separate Prometheus job, with one replica."""
        return f'plimsoll_rebalance_{name}{{namespace=~"$namespace"}}'

    def floor(name: str) -> str:
        return f'max by (pool) (plimsoll_floor_{name}{{namespace=~"$namespace",pool=~"$pool"}})'

    evictions = series("evictions_total")
    panels = {
        "Evictions an hour": (
            "By rebalance --watch. It backs off if a replacement fails or is bound to the wrong node.",
            {"{{reason}}: {{result}}": f"sum by (reason, result) (increase({evictions}[1h]))"},
        ),
        "Nodes waiting for relief": (
            "Each node has an Event that says why its pods cannot be moved.",
            {"nodes": f"max({series('nodes_waiting')})"},
        ),
        "Pods left on waiting nodes": (
            "By the reason that they cannot be moved.",
            {"{{reason}}": f"max by (reason) ({series('pods_left')})"},
        ),
        "Paused": (
            "1 while nothing may be evicted.",
            {"{{reason}}": f"max by (reason) ({series('paused')})"},
        ),
        "Floors": (
            "The nodes that each floor keeps, the number that usage requires, and the most that it may keep.",
            {
                "{{pool}} keeps": floor("nodes"),
                "{{pool}} wants": floor("nodes_wanted"),
                "{{pool}} at most": floor("max_nodes"),
            },
        ),
        "Floor pods Pending": (
            "Each waits for its autoscaler to add a node.",
            {"{{pool}}": floor("pods_pending")},
        ),
    }
    return [_graph(title, about, "none", queries, span=8) for title, (about, queries) in panels.items()]


def _latency_panels() -> list[timeseries.Panel]:
    buckets = f"sum by (le) ({_rate('request_duration_seconds_bucket')})"
    quantiles = {"median": 0.5, "99th percentile": 0.99}
    return [
        _graph(
            "Time to answer",
            "kube-scheduler waits this long for every pod, and gives up at 1 s.",
            "s",
            {name: f"histogram_quantile({quantile}, {buckets})" for name, quantile in quantiles.items()},
            span=12,
        ),
        _graph(
            "Calls",
            "bad_request and error should not appear.",
            "reqps",
            {"{{route}} {{outcome}}": f"sum by (route, outcome) ({_rate('requests_total')})"},
            span=12,
        ),
    ]


def _usage_panels() -> list[stat.Panel | timeseries.Panel]:
    return [
        _stat(
            "Source in use",
            "The source of usage. It is requests while no sample is fresh.",
            f"max by (source) ({_gauge('usage_source')}) == 1",
            legend="{{source}}",
        )
        .span(3)
        .height(8),
        _graph(
            "Coverage",
            "The share of nodes and pods with a sample under 3 minutes old.",
            _SHARE,
            {"{{kind}}": f"min by (kind) ({_gauge('usage_coverage_ratio')})"},
            span=7,
        ).max(1),
        _graph(
            "Sample age",
            "The median over nodes.",
            "s",
            {"age": f"max({_gauge('usage_sample_age_seconds')})"},
            span=7,
        ),
        _graph(
            "Failed polls and dropped samples a minute",
            "The log says why a poll failed. A sample is dropped if it reads more than its node has.",
            "none",
            {
                "{{source}} failed": f"60 * sum by (source) ({_rate('usage_poll_errors_total')})",
                "{{kind}} dropped": f"60 * sum by (kind) ({_rate('usage_samples_dropped_total')})",
            },
            span=7,
        ),
    ]


def _variable(label: str, metric: str = "build_info") -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(label).datasource(_SOURCE).query(f"label_values(plimsoll_{metric}, {label})")
    )
    return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).include_all(True).all_value(".*")


def generate() -> str:
    board = dashboard.Dashboard("Plimsoll").uid("plimsoll").tags(["kubernetes", "scheduler"])
    board.time("now-6h", "now").refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(_variable("job")).with_variable(_variable("namespace"))
    board.with_variable(_variable("pool", "pool_info").multi(True))
    for question, panels in [
        ("Is it working?", _health_panels()),
        ("Is the cluster more level?", _spread_panels()),
        ("How are the pools?", _pool_panels()),
        ("Which nodes are hot?", _node_panels()),
        ("Which workloads have outgrown their requests?", _workload_panels()),
        ("Are hot nodes being rebalanced?", _rebalance_panels()),
        ("Are decisions fast?", _latency_panels()),
        ("Is usage fresh?", _usage_panels()),
    ]:
        board.with_row(dashboard.Row(question))
        for panel in panels:  # type: ignore[attr-defined]
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels or (), start=1):
        panel.id_val = number
    return json.dumps(built, cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    PATH.write_text(generate())

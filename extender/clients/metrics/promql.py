"""The default PromQL queries, over the metrics of cAdvisor, node-exporter and kube-state-metrics.

They match on no `job` label, since job names differ between installations. CPU is in cores and memory in
bytes. `selector` holds extra label matchers.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import partial
from math import ceil, inf
from typing import NamedTuple

from extender.model.errors import BadInputError
from extender.model.quantity import CPU, MEMORY

QUERY_NAMES = ("node-cpu", "node-memory", "node-time", "pod-cpu", "pod-memory", "pod-time")
POD_USE_QUERY_NAMES = ("pod-cpu", "pod-memory")
CLUSTER_LABELS = (
    "cluster",
    "cluster_id",
    "cluster_name",
    "k8s_cluster",
    "k8s_cluster_name",
    "kubernetes_cluster",
)
SHORTEST_WINDOW_SECONDS = 600
"""A rate needs two samples, and old data may be 5 minutes apart."""
_POINTS_PER_WINDOW = 12
# cAdvisor samples each container separately, so the samples of one scrape can be 30 s apart.
_ENDED_AFTER_SECONDS = 45

_CPU, _MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
CONTAINERS = 'container!="",container!="POD",pod!="",metrics_path!~"/metrics/resource.*"'
# The pause container has no name in `container` either, but it has an image.
POD_CGROUPS = 'container="",image="",name="",pod!="",metrics_path!~"/metrics/resource.*"'
_WHOLE_MACHINE = 'id="/"'
_BUSY = 'mode!~"idle|iowait|steal|guest.*"'
_TOTAL, _AVAILABLE = "node_memory_MemTotal_bytes", "node_memory_MemAvailable_bytes"
_NODE_CPU_RULE = "instance:node_cpu:rate:sum"
_OOM_EVENTS = "container_oom_events_total"
# A native sidecar is an init container.
_TERMINATION_REASONS = (
    "kube_pod_container_status_last_terminated_reason",
    "kube_pod_init_container_status_last_terminated_reason",
)

_ESCAPE = r"\\(?:[abfnrtv\\]|[0-3][0-7]{2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_STRING = rf"""(?:"(?:[^"\\]|\\"|{_ESCAPE})*"|'(?:[^'\\]|\\'|{_ESCAPE})*'|`[^`]*`)"""
_MATCHER = rf"(?!__name__\b)[a-zA-Z_][a-zA-Z0-9_]* *(?:=~|!~|!=|=) *{_STRING}"


class ScrapeDensity(Enum):
    """Whether 5 minutes hold the two samples of a container that a rate needs."""

    DENSE = auto()
    SPARSE = auto()
    UNKNOWN = auto()


class NodeMetadataMetric(NamedTuple):
    """A metric that can give a node's size, address or labels."""

    metric: str
    matchers: str = ""
    resource: str = ""
    """The resource that the value measures. If empty, the series' `resource` label says, if any."""
    is_allocatable: bool = False
    """Whether the value is the node's allocatable amount, and not its capacity."""


NODE_METADATA_METRICS = (
    NodeMetadataMetric("machine_cpu_cores", resource=CPU),
    NodeMetadataMetric("machine_memory_bytes", resource=MEMORY),
    NodeMetadataMetric("kube_node_status_capacity", 'resource=~"cpu|memory"'),
    NodeMetadataMetric("kube_node_status_allocatable", 'resource=~"cpu|memory"', is_allocatable=True),
    NodeMetadataMetric("kube_node_info"),
    NodeMetadataMetric("kube_node_labels"),
)


def parse_selector(text: str) -> str:
    """Validate a user's label matchers, so that the text cannot escape the braces that it is put in."""
    matchers = text.strip()
    if matchers.startswith("{") and matchers.endswith("}"):
        matchers = matchers[1:-1].strip()
    matchers = matchers.removesuffix(",")
    if not (matchers.isprintable() and re.fullmatch(f"{_MATCHER}(?: *, *{_MATCHER})*", matchers)):
        raise BadInputError(
            f'{text!r} is not a list of label matchers, such as cluster="prod",region=~"eu.*"'
        )
    return matchers


def averaged(query: str, seconds: float, highest: float = inf) -> str:
    """The query's mean over that many seconds, without any value above `highest`."""
    if not seconds:
        return query
    # The line break ends any comment in the query.
    values = _at_most(f"({query}\n)", highest)
    return f"avg_over_time({values}[{ceil(seconds)}s:{ceil(seconds / _POINTS_PER_WINDOW)}s])"


def _at_most(values: str, highest: float) -> str:
    return values if highest == inf else f"({values} <= {highest:.3f})"


def series(metric: str, *matchers: str) -> str:
    """A series selector, `metric{matchers}`. Empty matchers are skipped."""
    return f"{metric}{{{','.join(filter(None, matchers))}}}"


def any_of(values: Iterable[str]) -> str:
    """A quoted regular expression that matches exactly these values."""
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(values))
    return json.dumps("|".join(escaped), ensure_ascii=False)


def nodes_with_containers(selector: str = "") -> str:
    """One series for each node that runs containers, with its cluster labels."""
    memory = series(_MEMORY, CONTAINERS, selector)
    return f"count by (node, instance, {', '.join(CLUSTER_LABELS)}) ({memory})"


def pod_cgroups(pods: Iterable[str]) -> str:
    """Matchers for the pod-level cgroups in these pods' namespaces. Pods are given as namespace/name."""
    return f"{POD_CGROUPS},namespace=~{any_of({pod.partition('/')[0] for pod in pods})}"


def node_pressure(selector: str) -> str:
    """The larger of each node's pressure on disk and on memory, from 0 to 1.

    CPU pressure is left out, because throttling by a limit can raise it on an idle node.
    """
    io, memory = (
        f"rate({series(f'node_pressure_{resource}_waiting_seconds_total', selector)}[5m])"
        for resource in ("io", "memory")
    )
    # The two have the same labels, so `or` would keep only the first.
    return f'max by (node, instance) (label_replace({io}, "resource", "io", "", "") or {memory})'


def default_queries(
    selector: str = "", seconds: float = 0, highest: Mapping[str, float] = {}, cgroups: str = CONTAINERS
) -> dict[str, str]:
    """The instant queries, keyed by `QUERY_NAMES`.

    Usage is the mean over `seconds`, or the latest if that is 0. Sample times are always the latest. Values
    above `highest`, in cores and bytes, are left out of a mean. `cgroups` matches the series of pods.
    """
    max_cpu, max_memory = highest.get(CPU, inf), highest.get(MEMORY, inf)

    def of_pods(use: str, containers: str, limit: float) -> str:
        # Containers are averaged one by one, so that no earlier pod of the same name gets into the mean.
        # One that began after the window's last point has only its latest use.
        mean = f"({averaged(use, seconds, limit)} or {use})" if seconds else use
        return f"sum by (namespace, pod) ({mean} and {_running(containers)})"

    cpu, memory = (series(metric, cgroups, selector) for metric in (_CPU, _MEMORY))
    exporter_time = f"timestamp({series(_AVAILABLE, selector)})"
    cadvisor_time = f"timestamp({series(_MEMORY, _WHOLE_MACHINE, selector)})"
    return {
        "node-cpu": averaged(_node_cpu(selector, _rate), seconds, max_cpu),
        "node-memory": averaged(_node_memory(selector, lambda latest: latest), seconds, max_memory),
        "node-time": _of_nodes(exporter_time, cadvisor_time),
        "pod-cpu": of_pods(_rate(cpu), cpu, max_cpu),
        "pod-memory": of_pods(memory, memory, max_memory),
        "pod-time": _last_sample_time(memory),
    }


def node_step_mean(resource: str, selector: str, step_seconds: float) -> str:
    """The range query for each node's mean use of CPU or memory in each step."""
    of_nodes = _node_cpu if resource == CPU else _node_memory
    return of_nodes(selector, partial(_step_mean, resource, step_seconds))


def recorded_node_cpu(selector: str, step_seconds: float) -> str:
    """Like `node_step_mean` for CPU, from kube-prometheus's recording rule, and with only `instance`.

    The rule sums node-exporter's busy modes by instance, which doubles a node that is scraped twice. Steps
    in which that happened are left out.
    """
    window = _window(step_seconds)
    recorded = f"max by (instance) (avg_over_time({series(_NODE_CPU_RULE, selector)}{window}))"
    scrapes = f"count by (instance) (count_over_time({series(_TOTAL, selector)}{window}))"
    return f"{recorded} unless {scrapes} > 1"


def container_step_mean(resource: str, selector: str, step_seconds: float, cgroups: str = CONTAINERS) -> str:
    """The range query for the mean use of CPU or memory in each step, in each container's series."""
    return _step_mean(resource, step_seconds, series(_CPU if resource == CPU else _MEMORY, cgroups, selector))


def samples_in_ten_minutes(selector: str) -> str:
    """The most samples that any container of each node has in 10 minutes."""
    return f"max by (node, instance) (count_over_time({series(_CPU, CONTAINERS, selector)}[10m]))"


def container_cpu(selector: str, density: ScrapeDensity, offset_seconds: int = 0) -> str:
    """The CPU use in each container's series over 5 minutes, or else between its last two samples.

    It is not aggregated, which would cost Prometheus several times as much.
    """
    counter = series(_CPU, CONTAINERS, selector)
    offset = f" offset {offset_seconds}s" if offset_seconds else ""
    rate, irate = f"rate({counter}[5m]{offset})", f"irate({counter}[10m]{offset})"
    return {ScrapeDensity.DENSE: rate, ScrapeDensity.SPARSE: irate}.get(density, f"{rate} or {irate}")


def start_up_cpu(selector: str) -> str:
    """Each container's CPU use in its first 10 minutes."""
    counter = series(_CPU, CONTAINERS, selector)
    return _of_containers(f"{_rate(counter, 10)} unless {counter} offset 10m")


def peak_memory(selector: str, seconds: float) -> str:
    """Each container's highest working set over `seconds`."""
    return _of_containers(f"max_over_time({series(_MEMORY, CONTAINERS, selector)}{_window(seconds)})")


def peak_memory_within_limit(selector: str, seconds: float, highest: float) -> str:
    """Like `peak_memory`, without samples above `highest` bytes. It is costly, so use it for few pods."""
    memory = series(_MEMORY, CONTAINERS, selector)
    return _of_containers(f"max_over_time({_at_most(memory, highest)}[{ceil(seconds)}s:10s])")


def working_set(selector: str) -> str:
    """The working set in each container's series."""
    return series(_MEMORY, CONTAINERS, selector)


def peak_rss(selector: str, seconds: float) -> str:
    """The highest RSS over `seconds` in each container's series. It has no page cache."""
    return f"max_over_time({series('container_memory_rss', CONTAINERS, selector)}{_window(seconds)})"


def cfs_periods(selector: str, seconds: float, only_throttled: bool) -> str:
    """The CFS periods within `seconds` in each container's series. One without a CPU limit has none."""
    metric = f"container_cpu_cfs_{'throttled_' if only_throttled else ''}periods_total"
    return f"increase({series(metric, CONTAINERS, selector)}{_window(seconds)}) > 0"


def container_status(status: str, selector: str) -> str:
    """kube-state-metrics' `ready` or `restarts_total` for each container, including native sidecars."""
    return " or ".join(
        series(f"kube_pod_{kind}_status_{status}", selector) for kind in ("container", "init_container")
    )


def oom_kills(selector: str, seconds: float) -> str:
    """A positive value for each container that shows an OOM kill within `seconds`."""
    signs = [series(metric, 'reason="OOMKilled"', selector) for metric in _TERMINATION_REASONS]
    signs.append(series(_OOM_EVENTS, CONTAINERS, selector))
    return _of_containers(" or ".join(f"max_over_time({sign}{_window(seconds)}) > 0" for sign in signs))


def oom_sources(selector: str) -> str:
    """A series if `oom_kills` would show a kill, and none if its metrics are not scraped.

    A reason has no series until some container has ended, so it is enough that none has restarted.
    """
    sources = [series(metric, selector) for metric in _TERMINATION_REASONS]
    sources.append(series(_OOM_EVENTS, CONTAINERS, selector))
    restarts = series("kube_pod_container_status_restarts_total", selector)
    return " or ".join([*(f"count({source})" for source in sources), f"max({restarts}) == 0"])


def _of_containers(values: str) -> str:
    # A container may be scraped twice, or have restarted, and each leaves two series.
    return f"max by (namespace, pod, container, node, instance) ({values})"


def _step_mean(resource: str, step_seconds: float, samples: str) -> str:
    function = "rate" if resource == CPU else "avg_over_time"
    return f"({function}({samples}{_window(step_seconds)}))"


def _node_cpu(selector: str, rate: Callable[[str], str]) -> str:
    # An exporter may be scraped twice, which the inner max undoes.
    busy = f"max by (node, instance, cpu, mode) {rate(series('node_cpu_seconds_total', _BUSY, selector))}"
    return _of_nodes(f"sum by (node, instance) ({busy})", rate(series(_CPU, _WHOLE_MACHINE, selector)))


def _node_memory(selector: str, mean: Callable[[str], str]) -> str:
    total, available = (mean(series(metric, selector)) for metric in (_TOTAL, _AVAILABLE))
    return _of_nodes(f"{total} - {available}", mean(series(_MEMORY, _WHOLE_MACHINE, selector)))


def _of_nodes(from_node_exporter: str, from_cadvisor: str) -> str:
    return f"max by (node, instance) ({from_node_exporter} or {from_cadvisor})"


def _window(step_seconds: float) -> str:
    return f"[{max(ceil(step_seconds), SHORTEST_WINDOW_SECONDS)}s]"


def _rate(counter: str, max_minutes_apart: int = 5) -> str:
    """The counter's rate over two minutes, or else between its last two samples.

    With one scrape a minute, two minutes often hold only one sample. `rate` would also understate the use of
    a container that is younger than the window.
    """
    return f"(rate({counter}[2m]) and {counter} offset 2m or irate({counter}[{max_minutes_apart}m]))"


def _running(containers: str) -> str:
    """One series for each container that still runs.

    cAdvisor dates its own samples, so Prometheus goes on repeating those of a dead container for 5 minutes.
    A container has been replaced if another of its name is newer, and has ended if its pod is much newer.
    """
    newest = f"topk by (namespace, pod, container) (1, timestamp({containers}))"
    cutoff = f"{_last_sample_time(containers)} - {_ENDED_AFTER_SECONDS}"
    return f"({newest} > on (namespace, pod) group_left () ({cutoff}))"


def _last_sample_time(containers: str) -> str:
    return f"max by (namespace, pod) (timestamp({containers}))"

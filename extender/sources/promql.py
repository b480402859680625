"""The default queries. They name no job, since each way to install Prometheus has its own names."""

import re
from collections.abc import Callable
from math import ceil

from extender.model.errors import BadInputError

QUERY_NAMES = ("node-cpu", "node-memory", "node-time", "pod-cpu", "pod-memory", "pod-time")
_POINTS_A_WINDOW = 12
# cAdvisor visits each container in its own time, so the samples of one scrape can be 30 s apart.
_ENDED_AFTER_SECONDS = 45

_CPU, _MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
_CONTAINERS = 'container!="",container!="POD",pod!="",metrics_path!~"/metrics/resource.*"'
_WHOLE_MACHINE = 'id="/"'

_ESCAPE = r"\\(?:[abfnrtv\\]|[0-3][0-7]{2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_STRING = rf"""(?:"(?:[^"\\]|\\"|{_ESCAPE})*"|'(?:[^'\\]|\\'|{_ESCAPE})*'|`[^`]*`)"""
_MATCHER = rf"(?!__name__\b)[a-zA-Z_][a-zA-Z0-9_]* *(?:=~|!~|!=|=) *{_STRING}"


def parse_selector(text: str) -> str:
    """Only label matchers pass, so that no text can end the braces that they are put between."""
    matchers = text.strip()
    if matchers.startswith("{") and matchers.endswith("}"):
        matchers = matchers[1:-1].strip()
    matchers = matchers.removesuffix(",")
    if not (matchers.isprintable() and re.fullmatch(f"{_MATCHER}(?: *, *{_MATCHER})*", matchers)):
        raise BadInputError(
            f'{text!r} is not a list of label matchers, such as cluster="prod",region=~"eu.*"'
        )
    return matchers


def averaged(query: str, seconds: float) -> str:
    """The line break ends any comment in the query."""
    window = f"[{ceil(seconds)}s:{ceil(seconds / _POINTS_A_WINDOW)}s]"
    return f"avg_over_time(({query}\n){window})" if seconds else query


def default_queries(
    selector: str = "", seconds: float = 0, rate: Callable[[str], str] | None = None
) -> dict[str, str]:
    """By name. Use is the latest, or the mean over that many seconds; a time is always the latest."""
    rate = rate or _rate

    def series(metric: str, matchers: str = "") -> str:
        return f"{metric}{{{','.join(filter(None, [matchers, selector]))}}}"

    def of_nodes(from_node_exporter: str, from_cadvisor: str) -> str:
        return f"max by (node, instance) ({from_node_exporter} or {from_cadvisor})"

    def of_pods(use: str, containers: str) -> str:
        # Containers are averaged one by one, so that no earlier pod of the same name gets into the mean.
        # One that began after the window's last point has only its latest use.
        mean = f"({averaged(use, seconds)} or {use})" if seconds else use
        return f"sum by (namespace, pod) ({mean} and {_running(containers)})"

    busy = rate(series("node_cpu_seconds_total", 'mode!~"idle|iowait|steal|guest.*"'))
    total, available = series("node_memory_MemTotal_bytes"), series("node_memory_MemAvailable_bytes")
    machine_cpu, machine_memory = series(_CPU, _WHOLE_MACHINE), series(_MEMORY, _WHOLE_MACHINE)
    cpu, memory = series(_CPU, _CONTAINERS), series(_MEMORY, _CONTAINERS)
    # An exporter may be scraped twice, which the inner max undoes.
    node_cpu = f"sum by (node, instance) (max by (node, instance, cpu, mode) {busy})"
    return {
        "node-cpu": averaged(of_nodes(node_cpu, rate(machine_cpu)), seconds),
        "node-memory": averaged(of_nodes(f"{total} - {available}", machine_memory), seconds),
        "node-time": of_nodes(f"timestamp({available})", f"timestamp({machine_memory})"),
        "pod-cpu": of_pods(rate(cpu), cpu),
        "pod-memory": of_pods(memory, memory),
        "pod-time": _last_heard_of(memory),
    }


def query_over_steps(name: str, selector: str, step_seconds: float, endings: str) -> str:
    """Give the query for a range, whose points are means over a step. Any `endings` pick pods by name."""
    if not name.startswith("pod-"):
        return (
            default_queries(selector)[name]
            if name == "node-memory"
            else _node_cpu_over(selector, step_seconds)
        )
    matchers = ",".join(filter(None, [_CONTAINERS, selector, endings and f'pod=~".*[{endings}]"']))
    window = _window(step_seconds)
    use = (
        f"rate({_CPU}{{{matchers}}}{window})"
        if name == "pod-cpu"
        else f"avg_over_time({_MEMORY}{{{matchers}}}{window})"
    )
    # A container may be scraped twice, or have restarted, and each leaves two series.
    once_each = f"max by (namespace, pod, container, node, instance) ({use})"
    return f"sum by (namespace, pod, node, instance) ({once_each})"


def _node_cpu_over(selector: str, step_seconds: float) -> str:
    return default_queries(selector, rate=lambda counter: f"(rate({counter}{_window(step_seconds)}))")[
        "node-cpu"
    ]


def _window(step_seconds: float) -> str:
    """A rate needs two samples, and a store of old data may keep only one in five minutes."""
    return f"[{max(ceil(step_seconds), 600)}s]"


def _rate(counter: str) -> str:
    """Over two minutes, or else between the last two samples.

    With a scrape a minute, two minutes often hold only one sample. And `rate` would spread the work of a
    younger container over all of them.
    """
    return f"(rate({counter}[2m]) and {counter} offset 2m or irate({counter}[5m]))"


def _running(containers: str) -> str:
    """One series for each container that still runs.

    cAdvisor dates its own samples, so Prometheus goes on repeating those of a dead container for 5 minutes.
    A container has been replaced if another of its name is newer, and has ended if its pod is much newer.
    """
    newest = f"topk by (namespace, pod, container) (1, timestamp({containers}))"
    cutoff = f"{_last_heard_of(containers)} - {_ENDED_AFTER_SECONDS}"
    return f"({newest} > on (namespace, pod) group_left () ({cutoff}))"


def _last_heard_of(containers: str) -> str:
    return f"max by (namespace, pod) (timestamp({containers}))"

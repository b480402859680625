"""Telling from a series' labels which pod, node and cluster it is of."""

from collections.abc import Collection, Mapping, Sequence

from extender.clients.metrics.prometheus_api import Labels
from extender.clients.metrics.promql import CLUSTER_LABELS, any_of
from extender.model.errors import PlimsollError
from extender.model.quantity import NANO, nano_units_per_amount

Aliases = Mapping[str, str]
"""This leads from each name and address of a node to its name."""


def scale_of(resource: str) -> int:
    """Prometheus gives cores where we count millicores."""
    return NANO // nano_units_per_amount(resource)


def pod_key(labels: Labels) -> str:
    return f"{labels.get('namespace')}/{labels.get('pod')}"


def host_of(instance: str) -> str:
    host, _, port = instance.rpartition(":")
    return host.strip("[]") if host and port.isdigit() and (":" not in host or "]" in host) else instance


def node_name(labels: Labels, aliases: Aliases) -> str | None:
    """Find it by name or address, with or without a port."""
    for value in filter(None, map(labels.get, ("node", "nodename", "instance"))):
        if name := aliases.get(value) or aliases.get(host_of(value)):
            return name
    return None


def stated_node(labels: Labels, aliases: Aliases) -> str | None:
    """Name the node even if it is not one of today's. Its address may have gone to another since."""
    stated, found = labels.get("node"), node_name(labels, aliases)
    if not stated:
        return aliases.get(labels.get("nodename", ""))
    is_the_same = found and (
        host_of(stated) in aliases or found.partition(".")[0] == stated.partition(".")[0]
    )
    return found if is_the_same else stated


def without_other_clusters(seen: Sequence[Labels], current: Sequence[Labels], aliases: Aliases) -> str:
    """Give matchers that leave out other clusters' series, and let pass those that lack their labels.

    `seen` has the labels of each node that has run containers, and `current` of those that still do.
    """

    def is_ours(labels: Labels) -> bool:
        return (stated_node(labels, aliases) or host_of(labels.get("instance", ""))) in aliases

    ours, matchers = list(filter(is_ours, seen)), []
    foreign = [each for each in current if ours and not is_ours(each)]
    for label in CLUSTER_LABELS:
        own = _values(ours or seen, label)
        if len(own) > 1:
            raise PlimsollError(
                f"Prometheus has several clusters ({', '.join(sorted(own)[:5])}), and their nodes do not "
                f"tell which is this one; say so, as in --prometheus-selector '{label}=\"{min(own)}\"'"
            )
        if others := _values(seen, label) - own:
            matchers.append(f"{label}!~{any_of(others)}")
            foreign = [each for each in foreign if each.get(label) not in others]
    for label, these in ("node", foreign), ("instance", [each for each in foreign if "node" not in each]):
        if others := _values(these, label) - _values(ours, label):
            matchers.append(f"{label}!~{any_of(others)}")
    return ",".join(matchers)


def _values(series: Collection[Labels], label: str) -> set[str]:
    return {each[label] for each in series if label in each}

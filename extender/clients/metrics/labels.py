"""Mapping the labels of a Prometheus series to its pod, node and cluster."""

from collections.abc import Collection, Mapping, Sequence

from extender.clients.metrics.prometheus_api import Labels
from extender.clients.metrics.promql import CLUSTER_LABELS, any_of
from extender.model.errors import PlimsollError
from extender.model.quantity import NANO, nano_units_per_amount

Aliases = Mapping[str, str]
"""Maps each name and address of a node to the node's name."""


def unit_scale(resource: str) -> int:
    """The factor from Prometheus's unit to ours: 1000 for cores to millicores, and 1 for bytes."""
    return NANO // nano_units_per_amount(resource)


def pod_key(labels: Labels) -> str:
    """The namespace/name of the series' pod."""
    return f"{labels.get('namespace')}/{labels.get('pod')}"


def host_of(instance: str) -> str:
    """The `instance` label without its port."""
    host, _, port = instance.rpartition(":")
    return host.strip("[]") if host and port.isdigit() and (":" not in host or "]" in host) else instance


def node_name(labels: Labels, aliases: Aliases) -> str | None:
    """The current node that the labels identify by name or address, with or without a port."""
    for label in ("node", "nodename", "instance"):
        value = labels.get(label)
        if value and (name := aliases.get(value) or aliases.get(host_of(value))):
            return name
    return None


def historical_node_name(labels: Labels, aliases: Aliases) -> str | None:
    """The node of a series from the past, which may no longer exist.

    The `node` label wins over the address, because another node may have that address now.
    """
    stated, found = labels.get("node"), node_name(labels, aliases)
    if not stated:
        return aliases.get(labels.get("nodename", ""))
    is_the_same = found and (
        host_of(stated) in aliases or found.partition(".")[0] == stated.partition(".")[0]
    )
    return found if is_the_same else stated


def own_cluster_selector(seen: Sequence[Labels], current: Sequence[Labels], aliases: Aliases) -> str:
    """Label matchers that exclude other clusters' series, for a Prometheus that holds several.

    The matchers are negative, so a series that lacks the label still passes. `seen` has the labels of every
    node that has run containers, and `current` of those that still do.
    """

    def is_ours(labels: Labels) -> bool:
        return (historical_node_name(labels, aliases) or host_of(labels.get("instance", ""))) in aliases

    matchers = []
    ours = [labels for labels in seen if is_ours(labels)]
    foreign = [labels for labels in current if not is_ours(labels)] if ours else []
    for label in CLUSTER_LABELS:
        own = _values(ours or seen, label)
        if len(own) > 1:
            raise PlimsollError(
                f"Prometheus has several clusters ({', '.join(sorted(own)[:5])}), and their nodes do not "
                f"tell which is this one; say so, as in --prometheus-selector '{label}=\"{min(own)}\"'"
            )
        if others := _values(seen, label) - own:
            matchers.append(f"{label}!~{any_of(others)}")
            foreign = [labels for labels in foreign if labels.get(label) not in others]
    # Foreign nodes that no cluster label has excluded are excluded by name or address.
    without_node_label = [labels for labels in foreign if "node" not in labels]
    for label, candidates in [("node", foreign), ("instance", without_node_label)]:
        if others := _values(candidates, label) - _values(ours, label):
            matchers.append(f"{label}!~{any_of(others)}")
    return ",".join(matchers)


def _values(series: Collection[Labels], label: str) -> set[str]:
    return {labels[label] for labels in series if label in labels}

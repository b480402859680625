"""Mapping the labels of a Prometheus series to its pod, node and cluster."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from extender.clients.metrics.prometheus_api import Labels
from extender.clients.metrics.promql import CLUSTER_LABELS, any_of
from extender.model.errors import PlimsollError
from extender.model.quantity import NANO, nano_units_per_amount

Aliases = Mapping[str, str]
"""Maps each name and address of a node to the node's name."""

# A query repeats its selector up to four times, and must stay under 8 KB.
_LONGEST_MATCHER_BYTES = 400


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


def node_of_pod(labels: Labels, aliases: Aliases) -> str | None:
    """The node of a pod's series from the past, or failing that the address that it was scraped at."""
    if name := historical_node_name(labels, aliases):
        return name
    host = host_of(labels.get("instance", ""))
    return aliases.get(host, host) or None


@dataclass(frozen=True)
class OtherClusters:
    """What tells other clusters' series from this one's. A series that lacks a label is not theirs by it."""

    matchers: Sequence[str] = ()
    """Matchers that exclude them by a cluster label."""
    nodes: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The values of `node` and of `instance` for the nodes that those matchers do not exclude."""

    def selector(self) -> str:
        """Label matchers that exclude all of their series."""
        return ",".join([*self.matchers, *self._node_matchers()])

    def short_selector(self) -> str:
        """Like `selector`, without long lists of nodes. Check the series that it lets through with `has`."""
        return ",".join([*self.matchers, *filter(_is_short, self._node_matchers())])

    def has(self, labels: Labels) -> bool:
        """Whether the series is from one of `nodes`."""
        return any(labels.get(label) in values for label, values in self.nodes.items())

    def _node_matchers(self) -> list[str]:
        return [f"{label}!~{any_of(values)}" for label, values in self.nodes.items()]


def own_cluster_selector(seen: Sequence[Labels], current: Sequence[Labels], aliases: Aliases) -> str:
    """Label matchers that exclude the series of `other_clusters`."""
    return other_clusters(seen, current, aliases).selector()


def other_clusters(seen: Sequence[Labels], current: Sequence[Labels], aliases: Aliases) -> OtherClusters:
    """The other clusters in a Prometheus that holds several.

    `seen` has the labels of every node that has run containers, and `current` of those that still do.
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
            negative = f"{label}!~{any_of(others)}"
            matchers.append(negative if _is_short(negative) else f"{label}=~{any_of(['', *own])}")
            foreign = [labels for labels in foreign if labels.get(label) not in others]
    # Foreign nodes that no cluster label has excluded are excluded by name or address.
    without_node_label = [labels for labels in foreign if "node" not in labels]
    nodes = {}
    for label, candidates in [("node", foreign), ("instance", without_node_label)]:
        if others := _values(candidates, label) - _values(ours, label):
            nodes[label] = others
    return OtherClusters(matchers, nodes)


def _is_short(matcher: str) -> bool:
    return len(matcher.encode()) <= _LONGEST_MATCHER_BYTES


def _values(series: Collection[Labels], label: str) -> set[str]:
    return {labels[label] for labels in series if label in labels}

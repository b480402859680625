"""What a pod requires of a node's labels, taints and devices. Replicas share one record of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import msgspec

from extender.model import api
from extender.model.constraints.node_filters import obstacle, required_node_affinity
from extender.model.node import HOSTNAME, Node
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import Amounts

# Needs whose JSON is longer than this are not kept, and the pod is taken to suit no other pool.
_MAX_BYTES = 4096
_Parts = tuple[api.Labels, api.NodeSelector | None, list[api.Toleration] | None, list[str]]


@dataclass(frozen=True)
class NodeNeeds:
    """What a node must have for a pod to run there, apart from free room."""

    spec: api.PodSpec
    """A spec with only the nodeSelector, the required node affinity and the tolerations."""
    devices: list[str]
    """The names of the extended resources that the pod requests."""
    digest: int
    """A hash of the needs, which is never 0."""

    def are_met_by(self, node: Node) -> bool:
        return all(map(node.allocatable.get, self.devices)) and not obstacle(self.spec, node)

    @cached_property
    def names_a_node(self) -> bool:
        required = required_node_affinity(self.spec)
        terms = (required and required.node_selector_terms) or ()
        by_field = any(field.operator == "In" for term in terms for field in term.match_fields or ())
        return by_field or HOSTNAME in self.labels_selected_by()

    def labels_selected_by(self) -> Iterator[str]:
        """Yield the keys of the node labels that must have certain values."""
        yield from self.spec.node_selector or ()
        required = required_node_affinity(self.spec)
        for term in (required and required.node_selector_terms) or ():
            for requirement in term.match_expressions or ():
                if requirement.operator == "In":
                    yield requirement.key


def node_needs(spec: api.PodSpec, requests: Amounts) -> NodeNeeds | None:
    devices = [resource for resource in requests if "/" in resource and resource != PIN_CPU]
    encoded = msgspec.json.encode(
        (spec.node_selector, required_node_affinity(spec), spec.tolerations, devices)
    )
    return _decode(encoded) if len(encoded) <= _MAX_BYTES else None


@lru_cache(maxsize=1024)
def _decode(encoded: bytes) -> NodeNeeds:
    selector, required, tolerations, devices = msgspec.json.decode(encoded, type=_Parts)
    affinity = api.Affinity(api.NodeAffinity(required))
    spec = api.PodSpec(node_selector=selector, affinity=affinity, tolerations=tolerations)
    return NodeNeeds(spec, devices, hash(encoded) | 1)

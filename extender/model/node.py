"""The record that Plimsoll keeps of a node."""

from collections.abc import Mapping

import msgspec

from extender.model import api
from extender.model.errors import BadInputError
from extender.model.quantity import Amounts, parse_resources, round_up

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Node(msgspec.Struct, frozen=True, gc=False):
    name: str
    allocatable: Amounts
    labels: Mapping[str, str]
    soft_taints: tuple[api.Taint, ...]


def read_node(source: api.Node) -> Node:
    if not source.metadata or not source.metadata.name:
        raise BadInputError("metadata.name is missing")
    name = source.metadata.name
    status = source.status or api.NodeStatus()
    taints = (source.spec and source.spec.taints) or ()
    return Node(
        name=name,
        # The API server fills in allocatable, and the kubelet the hostname. A typed file may have neither.
        allocatable=round_up(parse_resources(status.allocatable or status.capacity)),
        labels={HOSTNAME: name, **(source.metadata.labels or {})},
        soft_taints=tuple(taint for taint in taints if taint.effect == "PreferNoSchedule"),
    )

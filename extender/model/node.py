"""The record that Plimsoll keeps of a node."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from extender.model import api
from extender.model.disruption.autoscalers import KEEP_NODE_ANNOTATIONS, Autoscaler, autoscaler_of
from extender.model.errors import BadInputError
from extender.model.images import Image, large_images
from extender.model.quantity import Amounts, parse_resources, round_up

HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
CORDON = api.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
REMOVAL_MARK = "DeletionCandidateOfClusterAutoscaler"


class Node(msgspec.Struct, frozen=True, gc=False):
    """The parts of a Node that Plimsoll uses. Amounts are in millicores, bytes or whole units."""

    name: str
    allocatable: Amounts
    labels: Mapping[str, str]
    soft_taints: tuple[api.Taint, ...]
    """The PreferNoSchedule taints, without Cluster Autoscaler's mark for removal."""
    capacity: Amounts = {}
    """What the machine has. A resource that the object lists only as allocatable has that amount here too."""
    addresses: tuple[str, ...] = ()
    hard_taints: tuple[api.Taint, ...] = ()
    """The NoSchedule and NoExecute taints. A cordon counts as one."""
    uid: str = ""
    is_kept: bool = False
    """Whether an annotation forbids its autoscaler to remove it."""
    is_marked: bool = False
    """Whether Cluster Autoscaler has tainted it as a candidate for removal."""
    large_images: tuple[Image, ...] = ()
    autoscaler: Autoscaler = Autoscaler.CLUSTER_AUTOSCALER
    """The autoscaler whose rules would apply to its removal."""
    created_at: float = 0
    """Unix seconds, or 0 if unknown."""

    @property
    def reserved(self) -> Amounts:
        """What is kept for the system: capacity − allocatable."""
        return {
            resource: max(total - self.allocatable.get(resource, 0), 0)
            for resource, total in self.capacity.items()
        }

    @property
    def usable(self) -> Amounts:
        """What utilization is a share of: allocatable, or capacity where that is smaller."""
        return {
            resource: min(amount, self.capacity.get(resource) or amount)
            for resource, amount in self.allocatable.items()
        }


def read_node(source: api.Node) -> Node:
    if not source.metadata or not source.metadata.name:
        raise BadInputError("metadata.name is missing")
    name = source.metadata.name
    status = source.status or api.NodeStatus()
    spec = source.spec or api.NodeSpec()
    taints = [*([CORDON] if spec.unschedulable else []), *(spec.taints or ())]
    # The API server fills in allocatable, and the kubelet the hostname. A manifest may have neither.
    capacity = round_up(parse_resources(status.capacity))
    allocatable = round_up(parse_resources(status.allocatable)) or capacity
    autoscaler = autoscaler_of(source.metadata.labels or {})
    created = source.metadata.creation_timestamp
    return Node(
        name=name,
        allocatable=allocatable,
        labels={HOSTNAME: name, **(source.metadata.labels or {})},
        soft_taints=tuple(
            taint for taint in taints if taint.effect == "PreferNoSchedule" and taint.key != REMOVAL_MARK
        ),
        capacity={**allocatable, **{resource: amount for resource, amount in capacity.items() if amount}},
        addresses=tuple(entry.address for entry in status.addresses or ()),
        hard_taints=tuple(taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute")),
        uid=source.metadata.uid,
        is_kept=(source.metadata.annotations or {}).get(KEEP_NODE_ANNOTATIONS[autoscaler]) == "true",
        is_marked=any(taint.key == REMOVAL_MARK for taint in taints),
        large_images=large_images(status),
        autoscaler=autoscaler,
        created_at=created.timestamp() if created else 0,
    )


def aliases_of(nodes: Sequence[Node]) -> dict[str, str]:
    """Map each node's name and addresses to its name. An address that several nodes share is left out."""
    owners = Counter(address for node in nodes for address in set(node.addresses))
    by_address = {address: node.name for node in nodes for address in node.addresses if owners[address] == 1}
    return by_address | {node.name: node.name for node in nodes}

"""Which pool a node is in, and whether it takes pods as the pool's other nodes do."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from extender.model import api
from extender.model.disruption.autoscalers import NODE_POOL_LABEL
from extender.model.node import HOSTNAME, ZONE, Node

STRATEGY_LABEL = "plimsoll/strategy"
POOL_LABELS = (
    "plimsoll/pool",
    NODE_POOL_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "k8s.scaleway.com/pool-name",
    "k8s.scaleway.com/pool",
    "hcloud/node-group",
    "oke.oraclecloud.com/pool.name",
)
UNLABELLED = "unlabelled"

_NOT_OF_POOLS = (HOSTNAME, ZONE, "kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/region")
# Kubernetes, autoscalers and node agents put these on a node that is starting, failing or being removed.
_PASSING_PREFIXES = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "startup-taint.",
    "status-taint.",
    "ignore-taint.",
    "readiness.k8s.io/",
    "node.cluster.x-k8s.io/",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "NodeWithImpairedVolumes",
)


class PoolName(NamedTuple):
    """Two providers may each have a pool of the same name, and the label's last word tells them apart."""

    short: str
    full: str


def pool_of(node: Node, labels: Sequence[str]) -> PoolName:
    """Name the pool by the first of these labels that the node has, or else by its lasting taints."""
    for label in labels:
        if (value := node.labels.get(label)) is not None:
            word = label.rpartition("/")[2]
            # A label such as node-role.kubernetes.io/infra has no value.
            return PoolName(value or word, f"{word}/{value}")
    taints = sorted(f"{t.key}={t.value}".removesuffix("=") for t in node.hard_taints if is_lasting(t))
    # No label's value has a slash, so this cannot be taken for one.
    name = f"tainted/{','.join(taints)}" if taints else UNLABELLED
    return PoolName(name, name)


def is_lasting(taint: api.Taint) -> bool:
    return not (taint.key.startswith(_PASSING_PREFIXES) or taint.key.endswith("/agent-not-ready"))


def are_open(nodes: Sequence[Node]) -> list[bool]:
    """Say of each of a pool's nodes whether it takes pods as the pool does. A cordoned one does not."""
    counts = Counter(key for node in nodes for key in {taint.key for taint in node.hard_taints})
    return [
        all(is_lasting(taint) and counts[taint.key] > len(nodes) / 2 for taint in node.hard_taints)
        for node in nodes
    ]


def may_name_pools(label: str) -> bool:
    return label.removeprefix("beta.") not in _NOT_OF_POOLS and not label.startswith("failure-domain.")

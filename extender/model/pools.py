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

_NON_POOL_LABELS = (HOSTNAME, ZONE, "kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/region")
# Kubernetes, autoscalers and node agents put these on a node that is starting, failing or being removed.
_TEMPORARY_TAINT_PREFIXES = (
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
    """A pool's name in two forms, since two providers may each have a pool of the same name."""

    short: str
    """The label's value, such as `general`."""
    full: str
    """The same with the last part of the label's key, such as `nodepool/general`."""


def pool_of(node: Node, labels: Sequence[str]) -> PoolName:
    """Name the pool by the first of these labels that the node has, or else by its lasting taints."""
    for label in labels:
        if (value := node.labels.get(label)) is not None:
            word = label.rpartition("/")[2]
            # A label such as node-role.kubernetes.io/infra has no value.
            return PoolName(value or word, f"{word}/{value}")
    taints = sorted(
        f"{taint.key}={taint.value}".removesuffix("=") for taint in node.hard_taints if is_lasting(taint)
    )
    # No label's value has a slash, so this cannot be taken for one.
    name = f"tainted/{','.join(taints)}" if taints else UNLABELLED
    return PoolName(name, name)


def is_lasting(taint: api.Taint) -> bool:
    """Whether the taint is configuration, and not a temporary state of the node."""
    return not (taint.key.startswith(_TEMPORARY_TAINT_PREFIXES) or taint.key.endswith("/agent-not-ready"))


def are_open(nodes: Sequence[Node]) -> list[bool]:
    """Return whether each of a pool's nodes accepts the pool's usual pods.

    A node does not if it is cordoned, or has a temporary taint, or one that at most half of the pool has.
    """
    counts = Counter(key for node in nodes for key in {taint.key for taint in node.hard_taints})
    return [
        all(is_lasting(taint) and counts[taint.key] > len(nodes) / 2 for taint in node.hard_taints)
        for node in nodes
    ]


def may_name_pools(label: str) -> bool:
    """Whether a node label could identify a pool, as a zone or an architecture does not."""
    return label.removeprefix("beta.") not in _NON_POOL_LABELS and not label.startswith("failure-domain.")

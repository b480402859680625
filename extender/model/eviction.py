"""The annotations by which a pod forbids or allows its eviction."""

EVICT = "plimsoll/evict"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"

KEEP_ANNOTATIONS = {(EVICT, "false"), (SAFE_TO_EVICT, "false"), ("karpenter.sh/do-not-disrupt", "true")}
MOVE_ANNOTATIONS = {(EVICT, "true"), (SAFE_TO_EVICT, "true")}
"""These say that the pod's emptyDir may be lost."""

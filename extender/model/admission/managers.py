"""The labels and annotations that say who manages a workload, and whether it wants advice."""

from collections.abc import Mapping

RIGHTSIZE_ANNOTATION = "plimsoll/rightsize"

_ADD_ON_MODE = "addonmanager.kubernetes.io/mode"
_CLUSTER_SERVICE = "kubernetes.io/cluster-service"
_MANAGED_BY = "app.kubernetes.io/managed-by"
_AZURE_MANAGED_BY = "kubernetes.azure.com/managedby"

MANAGER_LABELS = frozenset(
    {
        _ADD_ON_MODE,
        _CLUSTER_SERVICE,
        _MANAGED_BY,
        _AZURE_MANAGED_BY,
        "app.kubernetes.io/instance",
        "argocd.argoproj.io/instance",
        "helm.sh/chart",
    }
)
"""The labels that a snapshot keeps of a Deployment, StatefulSet or DaemonSet."""
MANAGER_ANNOTATIONS = frozenset(
    {
        RIGHTSIZE_ANNOTATION,
        "meta.helm.sh/release-name",
        "meta.helm.sh/release-namespace",
        "argocd.argoproj.io/tracking-id",
    }
)
"""The annotations that a snapshot keeps of the same."""


def opts_out(annotations: Mapping[str, str]) -> bool:
    return annotations.get(RIGHTSIZE_ANNOTATION, "").strip().lower() == "false"


def is_managed_add_on(labels: Mapping[str, str]) -> bool:
    """Whether the cluster's provider would undo a change. In the mode EnsureExists it only recreates."""
    if mode := labels.get(_ADD_ON_MODE):
        return mode == "Reconcile"
    return (
        labels.get(_CLUSTER_SERVICE) == "true"
        or labels.get(_MANAGED_BY) == "EKS"
        or labels.get(_AZURE_MANAGED_BY) == "aks"
    )

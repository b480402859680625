"""The labels and annotations that say who manages a workload, and whether it wants advice."""

from collections.abc import Mapping

RIGHTSIZE_ANNOTATION = "plimsoll/rightsize"

_ADD_ON_MODE = "addonmanager.kubernetes.io/mode"
_CLUSTER_SERVICE = "kubernetes.io/cluster-service"
_MANAGED_BY = "app.kubernetes.io/managed-by"
_AZURE_MANAGED_BY = "kubernetes.azure.com/managedby"
_INSTANCE = "app.kubernetes.io/instance"
_CHART = "helm.sh/chart"
_RELEASE_NAME = "meta.helm.sh/release-name"
_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
_ARGO_INSTANCE = "argocd.argoproj.io/instance"
_ARGO_TRACKING_ID = "argocd.argoproj.io/tracking-id"

MANAGER_LABELS = frozenset(
    {
        _ADD_ON_MODE,
        _CLUSTER_SERVICE,
        _MANAGED_BY,
        _AZURE_MANAGED_BY,
        _INSTANCE,
        _ARGO_INSTANCE,
        _CHART,
    }
)
"""The labels that a snapshot keeps of a Deployment, StatefulSet or DaemonSet."""
MANAGER_ANNOTATIONS = frozenset(
    {
        RIGHTSIZE_ANNOTATION,
        _RELEASE_NAME,
        _RELEASE_NAMESPACE,
        _ARGO_TRACKING_ID,
    }
)
"""The annotations that a snapshot keeps of the same."""


def opts_out(annotations: Mapping[str, str]) -> bool:
    return annotations.get(RIGHTSIZE_ANNOTATION, "").strip().lower() == "false"


def is_from_helm(labels: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
    """Whether it comes from a chart. Argo CD only renders one, which leaves the labels alone to show it."""
    return _RELEASE_NAME in annotations or _CHART in labels or labels.get(_MANAGED_BY) == "Helm"


def release_of(namespace: str, labels: Mapping[str, str], annotations: Mapping[str, str]) -> str | None:
    """The Helm release or Argo CD application that a workload belongs to, in words."""
    if release := annotations.get(_RELEASE_NAME):
        return f"Helm release {annotations.get(_RELEASE_NAMESPACE, namespace)}/{release}"
    if application := annotations.get(_ARGO_TRACKING_ID, "").partition(":")[0] or labels.get(_ARGO_INSTANCE):
        return f"Argo CD application {application}"
    if is_from_helm(labels, annotations) and (release := labels.get(_INSTANCE)):
        return f"Helm release {namespace}/{release}"
    return None


def is_managed_add_on(labels: Mapping[str, str]) -> bool:
    """Whether the cluster's provider would undo a change. In the mode EnsureExists it only recreates."""
    if mode := labels.get(_ADD_ON_MODE):
        return mode == "Reconcile"
    return (
        labels.get(_CLUSTER_SERVICE) == "true"
        or labels.get(_MANAGED_BY) == "EKS"
        or labels.get(_AZURE_MANAGED_BY) == "aks"
    )

"""URL paths of the API server. Every object name in a path is validated and escaped here."""

from urllib.parse import quote

from extender.clients.api_server.client import ClusterError


def collection_path(root: str, namespace: str, plural: str) -> str:
    """`root` is like /apis/apps/v1. An empty namespace means all namespaces, or a cluster-scoped kind."""
    return f"{root}/namespaces/{_segment(namespace)}/{plural}" if namespace else f"{root}/{plural}"


def object_path(collection: str, name: str, subresource: str = "") -> str:
    path = f"{collection}/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def pod_path(key: str, subresource: str) -> str:
    """`key` is namespace/name."""
    namespace, _, name = key.partition("/")
    return object_path(collection_path("/api/v1", namespace, "pods"), name, subresource)


def _segment(name: str) -> str:
    # client-go refuses the same. Escaping is not enough, since the server unescapes a path before it routes.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        # With the status of a bad request, callers know that nothing was written.
        raise ClusterError(f"{name[:80]!r} cannot be the name of a Kubernetes object", 400)
    return quote(name, safe="")

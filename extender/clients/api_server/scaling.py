"""Reading one Deployment, and setting its replicas through the scale subresource."""

from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_if_allowed
from extender.clients.api_server.paths import collection_path, object_path
from extender.model.admission.controllers import ControllerObject
from extender.model.errors import PlimsollError

_ROOT = "/apis/apps/v1"


def find_deployment(client: Client, namespace: str, name: str) -> ControllerObject | None:
    """Find it with `list` and not `get`, since an account that evicts already has that permission."""
    path = collection_path(_ROOT, namespace, "deployments")
    if (found := list_if_allowed(client, [path], ControllerObject, f"metadata.name={name}")) is None:
        raise PlimsollError(f"--floor needs the permission to list deployments in {namespace}")
    return next(iter(found), None)


def scale(client: Client, deployment: ControllerObject, replicas: int, dry_run: bool) -> None:
    """Set the replicas. The UID guards against a new Deployment that has since taken the same name."""
    metadata = deployment.metadata
    path = object_path(collection_path(_ROOT, metadata.namespace, "deployments"), metadata.name, "scale")
    body = {"metadata": {"uid": metadata.uid}, "spec": {"replicas": replicas}}
    client.request(
        "PATCH", path, {"dryRun": "All"} if dry_run else None, body, "application/merge-patch+json"
    )

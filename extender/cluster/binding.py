"""Writing a Binding. Its annotations reach the pod in the same write."""

from urllib.parse import quote

from extender.cluster.client import Client, ClusterError
from extender.model.pod import Pod
from extender.scheduling.pinning import NotBoundError


def bind(client: Client | None, pod: Pod, node: str, annotations: dict[str, str]) -> None:
    if client is None:
        raise NotBoundError("a snapshot has no API server to bind with")
    namespace, _, name = pod.key.partition("/")
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        # The UID keeps a successor of the same name from being bound in its place.
        "metadata": {"name": name, "namespace": namespace, "uid": pod.uid, "annotations": annotations},
        "target": {"kind": "Node", "name": node},
    }
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(name, safe='')}/binding"
    try:
        client.request("POST", path, body=binding)
    except ClusterError as error:
        if 400 <= error.status < 500:
            raise NotBoundError(str(error)) from None
        raise

"""What binding a pinned pod asks of the API server.

A Binding can be slow to arrive, and by then another replica may lead and have given the same cores away.
So a replica first claims the node in the pod's status, and only then looks at other pods. Of two replicas
that do so at once, at least one sees the other's claim, and withdraws it. A Binding names the pod's version
as it was with the claim, so the API server refuses one whose claim has been withdrawn.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from extender.clients.api_server.client import Client, ClusterError, Identified, Page
from extender.clients.api_server.paths import pod_path
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.pod import Pod, read_pod
from extender.scheduler.pinning.pinner import NotBoundError

CLAIM = "plimsoll/CoresClaimed"


class ApiBinder:
    def __init__(self, client: Client | None) -> None:
        self._client = client
        self._replica = secrets.token_hex(4)

    def claim(self, pod: Pod, node: str) -> str:
        version = self._set_claim(pod, "True", f"on {node} by {self._replica}")
        for other in self._pods(""):
            claims = (c.message or "" for c in api.parts(other)[2].conditions or () if c.type == CLAIM)
            if any(c.startswith(f"on {node} by ") and not c.endswith(self._replica) for c in claims):
                self._withdraw_claim(read_pod(other))
        return version

    def pods_on(self, node: str) -> list[Pod]:
        pods = []
        for source in self._pods(node):
            with suppress(BadInputError):
                pods.append(read_pod(source))
        return [pod for pod in pods if pod.node == node]

    def bind(self, pod: Pod, node: str, annotations: dict[str, str], version: str = "") -> None:
        """A Binding's annotations reach the pod in the same write."""
        namespace, _, name = pod.key.partition("/")
        # The UID keeps a successor of the same name from being bound in its place.
        identity = {"name": name, "namespace": namespace, "uid": pod.uid, "resourceVersion": version}
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": identity | {"annotations": annotations},
            "target": {"kind": "Node", "name": node},
        }
        try:
            self._connected().request("POST", pod_path(pod.key, "binding"), body=binding)
        except ClusterError as error:
            if 400 <= error.status < 500:
                raise NotBoundError(str(error)) from None
            raise

    def _withdraw_claim(self, pod: Pod) -> None:
        try:
            self._set_claim(pod, "False", "withdrawn for another pod")
        except ClusterError as error:
            if error.status != 404:
                raise

    def _set_claim(self, pod: Pod, status: str, message: str) -> str:
        """Give the pod's new version. The status is used because the pod's owner cannot write there."""
        condition = {"type": CLAIM, "status": status, "message": message}
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        answer = self._connected().request(
            "PATCH",
            pod_path(pod.key, "status"),
            body=patch,
            content_type="application/strategic-merge-patch+json",
        )
        with reading(f"the pod {pod.key}"):
            return msgspec.json.decode(answer, type=Identified).metadata.resource_version

    def _pods(self, node: str) -> Iterator[api.Pod]:
        """Give the pods of this node, or with an empty name, those that have none."""
        # With no version the answer is the latest, and with no limit it can come from the server's index.
        body = self._connected().request("GET", "/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"})
        with reading(f"the pods of {node or 'no node'}"):
            items = msgspec.json.decode(body, type=Page).items or ()
        for raw in items:
            # The watch logs any pod that cannot be read.
            with suppress(BadInputError), reading("a pod"):
                yield msgspec.json.decode(raw, type=api.Pod)

    def _connected(self) -> Client:
        if self._client is None:
            raise NotBoundError("a snapshot has no API server to bind with")
        return self._client

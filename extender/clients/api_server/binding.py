"""The API calls that bind a pinned pod.

A Binding can be slow to arrive, and by then another replica may lead and have given the same cores away.
So a replica first claims the node in the pod's status, and only then looks at other pods. Of two replicas
that do so at once, at least one sees the other's claim, and withdraws it. A Binding names the pod's version
as it was with the claim, so the API server refuses one whose claim has been withdrawn.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from extender.clients.api_server.client import Client, ClusterError, Page, PartialObjectMetadata
from extender.clients.api_server.paths import pod_path
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.pod import Pod, read_pod
from extender.scheduler.pinning.pinner import NotBoundError

CLAIM = "plimsoll/CoresClaimed"
"""The type of the pod condition that records a claim."""


class ApiBinder:
    """Claims nodes and binds pods for the `Pinner`. Without a client, every call raises NotBoundError."""

    def __init__(self, client: Client | None) -> None:
        self._client = client
        self._replica = secrets.token_hex(4)

    def claim(self, pod: Pod, node: str) -> str:
        """Claim the node, withdraw other replicas' claims on it, and return the pod's resourceVersion."""
        version = self._set_claim(pod, "True", f"on {node} by {self._replica}")
        for other in self._pods(""):
            if self._is_claimed_by_another_replica(other, node):
                self._withdraw_claim(read_pod(other))
        return version

    def pods_on(self, node: str) -> list[Pod]:
        pods = []
        for source in self._pods(node):
            with suppress(BadInputError):
                pods.append(read_pod(source))
        return [pod for pod in pods if pod.node == node]

    def bind(self, pod: Pod, node: str, annotations: dict[str, str], version: str = "") -> None:
        """Create the Binding. The API server copies its annotations to the pod in the same write."""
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
            self._require_client().request("POST", pod_path(pod.key, "binding"), body=binding)
        except ClusterError as error:
            if 400 <= error.status < 500:
                raise NotBoundError(str(error)) from None
            raise

    def _is_claimed_by_another_replica(self, pod: api.Pod, node: str) -> bool:
        _, _, status = api.parts(pod)
        claims = [condition.message or "" for condition in status.conditions or () if condition.type == CLAIM]
        return any(
            claim.startswith(f"on {node} by ") and not claim.endswith(self._replica) for claim in claims
        )

    def _withdraw_claim(self, pod: Pod) -> None:
        try:
            self._set_claim(pod, "False", "withdrawn for another pod")
        except ClusterError as error:
            if error.status != 404:
                raise

    def _set_claim(self, pod: Pod, status: str, message: str) -> str:
        """Return the pod's new resourceVersion. The claim is in the status, which users cannot write."""
        condition = {"type": CLAIM, "status": status, "message": message}
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        answer = self._require_client().request(
            "PATCH",
            pod_path(pod.key, "status"),
            body=patch,
            content_type="application/strategic-merge-patch+json",
        )
        with reading(f"the pod {pod.key}"):
            return msgspec.json.decode(answer, type=PartialObjectMetadata).metadata.resource_version

    def _pods(self, node: str) -> Iterator[api.Pod]:
        """List the pods on this node, or the unbound pods if `node` is empty."""
        # With no resourceVersion the list is current, and with no limit the server can use its index.
        body = self._require_client().request(
            "GET", "/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"}
        )
        with reading(f"the pods of {node or 'no node'}"):
            items = msgspec.json.decode(body, type=Page).items or ()
        for raw in items:
            # The watch logs any pod that cannot be read.
            with suppress(BadInputError), reading("a pod"):
                yield msgspec.json.decode(raw, type=api.Pod)

    def _require_client(self) -> Client:
        if self._client is None:
            raise NotBoundError("a snapshot has no API server to bind with")
        return self._client

"""Creating and reading objects in a sandbox, as kubectl would."""

from collections import Counter
from pathlib import Path

import msgspec

from extender.clients.api_server.client import Client, ClusterError, Query
from extender.clients.api_server.paths import collection_path
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import wait_until

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
REPLICA_SETS = "/apis/apps/v1/namespaces/default/replicasets"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def collection_of(body: Json) -> str:
    """The API path to which the object is posted."""
    root = "api" if body["apiVersion"] == "v1" else "apis"
    namespace = body["metadata"].get("namespace")
    kind = body["kind"].lower()
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return collection_path(f"/{root}/{body['apiVersion']}", namespace, plural)


class SandboxCluster:
    """A client of the sandbox's API server that takes and returns objects as plain dictionaries."""

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self.client = Client(kubeconfig)

    def create(self, *bodies: Json) -> None:
        """Create the objects one at a time, so that kube-scheduler sees them in this order."""
        for body in bodies:
            self.client.request("POST", collection_of(body), body=body)

    def get(self, path: str, query: Query | None = None) -> Json:
        return msgspec.json.decode(self.client.request("GET", path, query), type=Json)

    def exists(self, path: str) -> bool:
        try:
            return bool(self.get(path))
        except ClusterError as error:
            if error.status == 404:
                return False
            raise

    def items(self, path: str, query: Query | None = None) -> list[Json]:
        return list(self.get(path, query)["items"])

    def post(self, path: str, body: Json, query: Query | None = None) -> Json:
        return msgspec.json.decode(self.client.request("POST", path, query, body), type=Json)

    def apply(self, path: str, body: Json) -> None:
        self.client.request("PATCH", path, {"fieldManager": "sandbox"}, body, "application/apply-patch+yaml")

    def define(self, api_version: str, kind: str, plural: str, scope: str) -> None:
        """Create a CustomResourceDefinition that accepts any fields, and wait until it is served."""
        group, _, version = api_version.partition("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": scope,
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        metadata = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        self.post(DEFINITIONS, {"metadata": metadata, "spec": spec})
        wait_until(f"{kind} to be served", lambda: self.exists(f"/apis/{api_version}/{plural}"))

    def patch(self, path: str, changes: Json) -> None:
        self.client.request("PATCH", path, body=changes, content_type="application/merge-patch+json")

    def delete(self, path: str) -> None:
        self.client.request("DELETE", path, {"gracePeriodSeconds": 0})

    def bound_pods(self, app: str | None = None) -> list[Json]:
        return self.items(
            PODS, {"fieldSelector": "spec.nodeName!=", "labelSelector": f"app={app}" if app else ""}
        )

    def wait_for_placement(self, count: int, app: str | None = None, seconds: float = 60) -> Counter[str]:
        """Wait until that many pods are bound, and return how many each node has."""

        def placed() -> list[Json] | None:
            pods = self.bound_pods(app)
            return pods if len(pods) >= count else None

        pods = wait_until(f"{count} pods to be placed", placed, seconds, every=0.05 + count / 1000)
        return Counter(pod["spec"]["nodeName"] for pod in pods)

    def remove_workloads(self) -> None:
        def gone() -> bool:
            # Repeat, because a controller may still create objects for an owner that was just deleted.
            remaining = [path for path in (DEPLOYMENTS, REPLICA_SETS, PODS) if self.items(path, {"limit": 1})]
            for path in remaining:
                self.delete(path)
            return not remaining

        wait_until("workloads to be deleted", gone)

"""Which controller and workload a pod belongs to, told from the pod alone."""

from functools import lru_cache

import msgspec

from extender.model import api

_REPLICATING_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")


class Owner(msgspec.Struct, frozen=True, gc=False):
    controller: str
    """namespace/Kind/name of the direct controller."""
    workload: str
    """The same for what outlives it, such as the Deployment of a ReplicaSet."""
    replicated: bool
    """Its pods are replicas, to be spread."""
    rolls: bool
    """It belongs to a Deployment, whose other ReplicaSets are on their way out."""


def owner_of(namespace: str, metadata: api.Metadata) -> Owner | None:
    for reference in metadata.owner_references or ():
        if reference.controller:
            template_hash = (metadata.labels or {}).get("pod-template-hash")
            return _owner(namespace, reference.kind, reference.name, template_hash)
    return None


@lru_cache(maxsize=16384)
def _owner(namespace: str, kind: str, name: str, template_hash: str | None) -> Owner:
    controller = f"{namespace}/{kind}/{name}"
    rolls = kind == "ReplicaSet" and bool(template_hash) and name.endswith(f"-{template_hash}")
    workload = f"{namespace}/Deployment/{name.removesuffix(f'-{template_hash}')}" if rolls else controller
    return Owner(controller, workload, replicated=kind in _REPLICATING_KINDS, rolls=rolls)

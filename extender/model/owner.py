"""Which controller and workload a pod belongs to, told from the pod alone."""

import re
from functools import lru_cache

import msgspec

from extender.model import api

TEMPLATE_HASH_LABELS = _OF_DEPLOYMENT, _OF_ARGO_ROLLOUT = "pod-template-hash", "rollouts-pod-template-hash"
_REPLICATING_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")
# A CronJob names each Job after itself and the minute since 1970.
_RUN_OF_CRON_JOB = re.compile(r"(.+)-[0-9]{8}")


class Owner(msgspec.Struct, frozen=True, gc=False):
    controller: str
    """namespace/Kind/name of the direct controller."""
    workload: str
    """The same for what outlives it, such as the Deployment of a ReplicaSet."""
    replicated: bool
    """Its pods are replicas, to be spread."""
    rolls: bool
    """It belongs to a Deployment, whose other ReplicaSets are on their way out."""
    batch: bool
    """Its pods are a Job's, which work from their first second."""


def owner_of(namespace: str, metadata: api.Metadata) -> Owner | None:
    for reference in metadata.owner_references or ():
        if reference.controller:
            labels = metadata.labels or {}
            template_hash = labels.get(_OF_DEPLOYMENT) or labels.get(_OF_ARGO_ROLLOUT)
            return _owner(namespace, reference.kind, reference.name, template_hash, _OF_DEPLOYMENT in labels)
    return None


# Replicas share one record. They arrive close together, in a list as in a rollout.
@lru_cache(maxsize=2048)
def _owner(namespace: str, kind: str, name: str, template_hash: str | None, of_deployment: bool) -> Owner:
    parent_kind, parent = kind, name
    if kind == "ReplicaSet" and template_hash and name.endswith(f"-{template_hash}"):
        parent_kind, parent = "Deployment" if of_deployment else "Rollout", name[: -len(template_hash) - 1]
    elif kind == "Job" and (scheduled := _RUN_OF_CRON_JOB.fullmatch(name)):
        parent_kind, parent = "CronJob", scheduled[1]
    return Owner(
        controller=f"{namespace}/{kind}/{name}",
        workload=f"{namespace}/{parent_kind}/{parent}",
        replicated=kind in _REPLICATING_KINDS,
        rolls=parent_kind == "Deployment",
        batch=kind == "Job",
    )

"""Which controller a pod belongs to, told from the pod alone."""

import re
from functools import lru_cache

import msgspec

from extender.model import api

_DEPLOYMENT_HASH = "pod-template-hash"
_ARGO_ROLLOUT_HASH = "rollouts-pod-template-hash"
TEMPLATE_HASH_LABELS = (_DEPLOYMENT_HASH, _ARGO_ROLLOUT_HASH)
REVISION_LABEL = "controller-revision-hash"
"""A StatefulSet has pods of several revisions, where a Deployment has a ReplicaSet for each."""
# A static pod's owner is its Node.
_KINDS_WITHOUT_REPLICAS = ("DaemonSet", "Node", "Job")
_KINDS_ON_EVERY_NODE = ("DaemonSet", "Node")
# A Spark driver is a Pod that owns its executors. Tekton has TaskRuns, and Kubeflow has PyTorchJobs.
_KIND_OF_ONE_RUN = re.compile(r"Pod|Workflow|Build|SparkApplication|EphemeralRunner|.*(Job|Run)")
# A CronJob names each Job after itself and the minute since 1970.
_RUN_OF_CRON_JOB = re.compile(r"(.+)-[0-9]{8}")


class Owner(msgspec.Struct, frozen=True, gc=False):
    """A pod's controller, as far as its owner reference and labels tell."""

    controller: str
    """The direct controller, as namespace/Kind/name."""
    parent: str
    """The Deployment, Argo Rollout or CronJob above the controller, or else the controller. Same format."""
    replicated: bool
    """Whether its pods are replicas, which should be spread."""
    is_of_deployment: bool
    """Whether it is a ReplicaSet of a Deployment."""
    is_one_run: bool
    """Whether it is created for one piece of work, as a Job is."""
    is_per_node: bool
    """Whether its pods belong to their nodes, as a DaemonSet's do."""
    keeps_names: bool
    """Whether a replacement pod may have the same name, as in a StatefulSet."""

    @property
    def kind(self) -> str:
        return self.controller.split("/")[1]


def owner_of(namespace: str, metadata: api.Metadata) -> Owner | None:
    for reference in metadata.owner_references or ():
        if reference.controller:
            labels = metadata.labels or {}
            template_hash = labels.get(_DEPLOYMENT_HASH) or labels.get(_ARGO_ROLLOUT_HASH)
            return _owner(
                namespace, reference.kind, reference.name, template_hash, _DEPLOYMENT_HASH in labels
            )
    return None


# Replicas share one record. They arrive close together, in a list as in a rollout.
@lru_cache(maxsize=2048)
def _owner(namespace: str, kind: str, name: str, template_hash: str | None, of_deployment: bool) -> Owner:
    parent_kind, parent = kind, name
    if kind == "ReplicaSet" and template_hash and name.endswith(f"-{template_hash}"):
        parent_kind = "Deployment" if of_deployment else "Rollout"
        parent = name.removesuffix(f"-{template_hash}")
    elif kind == "Job" and (scheduled := _RUN_OF_CRON_JOB.fullmatch(name)):
        parent_kind, parent = "CronJob", scheduled[1]
    replicated = kind not in _KINDS_WITHOUT_REPLICAS
    is_one_run = bool(_KIND_OF_ONE_RUN.fullmatch(kind))
    return Owner(
        controller=f"{namespace}/{kind}/{name}",
        parent=f"{namespace}/{parent_kind}/{parent}",
        replicated=replicated,
        is_of_deployment=parent_kind == "Deployment",
        is_one_run=is_one_run,
        is_per_node=kind in _KINDS_ON_EVERY_NODE,
        keeps_names=replicated and not is_one_run and kind not in ("ReplicaSet", "ReplicationController"),
    )

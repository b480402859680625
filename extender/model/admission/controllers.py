"""The controllers that replace an evicted pod, whole and as summaries."""

import msgspec

from extender.model import api


class _Partition(api.Object):
    partition: int | None = None


class _UpdateStrategy(api.Object):
    type: str | None = None
    rolling_update: _Partition | None = None


class _Spec(api.Object):
    replicas: int = 1
    paused: bool = False
    min_ready_seconds: int = 0
    update_strategy: _UpdateStrategy = msgspec.field(default_factory=_UpdateStrategy)
    template: api.Pod = msgspec.field(default_factory=api.Pod)


class _Status(api.Object):
    observed_generation: int | None = None
    current_revision: str | None = None
    update_revision: str | None = None


class ControllerObject(api.Object):
    """A ReplicaSet, Deployment, StatefulSet or DaemonSet."""

    metadata: api.Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class ControllerSummary(msgspec.Struct, frozen=True, gc=False):
    """What `rebalance` keeps of a controller. A cluster has ten old ReplicaSets for each Deployment."""

    key: str
    """namespace/Kind/name, as in a pod's `Owner`."""
    replicas: int
    uid: str = ""
    parent: str | None = None
    """Its own controller, as namespace/Kind/name."""
    paused: bool = False
    is_being_deleted: bool = False
    min_ready_seconds: int = 0
    revision: str | None = None
    """The revision at which a StatefulSet would recreate any of its pods. None if it depends on the pod."""
    template: api.PodSpec = msgspec.field(default_factory=api.PodSpec)
    """Only the fields that choose a node and, if it has replicas, its containers' resources."""


def read_controller(kind: str, source: ControllerObject) -> ControllerSummary:
    metadata, spec, status = source.metadata, source.spec, source.status
    parents = (
        f"{metadata.namespace}/{owner.kind}/{owner.name}"
        for owner in metadata.owner_references or ()
        if owner.controller
    )
    template, rolling = api.parts(spec.template)[1], spec.update_strategy.rolling_update
    is_partitioned = rolling and rolling.partition and status.current_revision != status.update_revision
    is_settled = status.observed_generation == metadata.generation and not is_partitioned
    return ControllerSummary(
        key=f"{metadata.namespace}/{kind}/{metadata.name}",
        replicas=spec.replicas,
        uid=metadata.uid,
        parent=next(parents, None),
        paused=spec.paused,
        is_being_deleted=metadata.deletion_timestamp is not None,
        min_ready_seconds=spec.min_ready_seconds,
        revision=status.update_revision if is_settled else None,
        template=api.PodSpec(
            node_name=template.node_name,
            scheduler_name=template.scheduler_name,
            scheduling_gates=template.scheduling_gates,
            node_selector=template.node_selector,
            containers=_only_resources(template.containers) if spec.replicas else None,
            init_containers=_only_resources(template.init_containers) if spec.replicas else None,
            resources=template.resources,
        ),
    )


def _only_resources(containers: list[api.Container] | None) -> list[api.Container]:
    return [api.Container(container.name, resources=container.resources) for container in containers or ()]

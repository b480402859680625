"""What stands between an eviction and its replacement: the pod's controllers, and quotas."""

import msgspec

from extender.model import api


class _Partition(api.Object):
    partition: int | None = None


class _UpdateStrategy(api.Object):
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
    """This is a ReplicaSet, a Deployment or a StatefulSet."""

    metadata: api.Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Controller(msgspec.Struct, frozen=True, gc=False):
    """This is the little that is kept of one, since a cluster has ten old ReplicaSets for each Deployment."""

    key: str
    """This is namespace/Kind/name, as in a pod's `Owner`."""
    replicas: int
    uid: str = ""
    parent: str | None = None
    paused: bool = False
    is_being_deleted: bool = False
    min_ready_seconds: int = 0
    revision: str | None = None
    """A StatefulSet would make any pod anew at this revision. It is None where that depends on the pod."""
    template: api.PodSpec = msgspec.field(default_factory=api.PodSpec)
    """Only what says where its pods may go, and unless it has no replicas, what they request."""


def read_controller(kind: str, source: ControllerObject) -> Controller:
    metadata, spec, status = source.metadata, source.spec, source.status
    parents = (
        f"{metadata.namespace}/{o.kind}/{o.name}" for o in metadata.owner_references or () if o.controller
    )
    template, rolling = api.parts(spec.template)[1], spec.update_strategy.rolling_update
    is_split = rolling and rolling.partition and status.current_revision != status.update_revision
    is_settled = status.observed_generation == metadata.generation and not is_split
    return Controller(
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

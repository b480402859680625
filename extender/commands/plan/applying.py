"""The cluster as it would be with a manifest's own classes, quotas, claims and the like applied."""

import dataclasses

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.kinds import (
    CSIDriver,
    CSINode,
    Namespace,
    ResourceQuota,
    StorageClass,
    StoredObject,
)
from extender.model.admission.manifest import Manifest
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.storage import Storage
from extender.snapshot.snapshot import Snapshot


def as_applied(snapshot: Snapshot, manifest: Manifest) -> Snapshot:
    """The snapshot with the manifest's objects, other than its workloads, in its object store."""
    existing = snapshot.objects
    objects = existing.merged(ObjectStore.of(_after_apply(new, existing) for new in manifest.objects))
    csi_nodes = objects.all(CSINode) if existing.has(CSINode) else None
    objects = dataclasses.replace(
        objects,
        # The manifest's own objects do not show what else the cluster has of their kinds.
        listed=existing.listed,
        new_claims=frozenset(manifest.objects.claims.keys() - existing.claims.keys()),
        storage=Storage.of(objects.all(StorageClass), objects.all(CSIDriver), csi_nodes, snapshot.nodes),
    )
    return dataclasses.replace(snapshot, objects=objects)


def _after_apply(new: StoredObject, existing: ObjectStore) -> StoredObject:
    """A claim stays bound, a quota keeps its status, and a namespace keeps the labels that others gave it."""
    metadata = new.metadata or api.Metadata()
    old = existing.get(type(new), metadata.name, metadata.namespace)
    if isinstance(old, api.PersistentVolumeClaim | api.PersistentVolume):
        return old
    if isinstance(old, ResourceQuota) and isinstance(new, ResourceQuota):
        return replace(new, status=old.status)
    if isinstance(old, Namespace):
        labels = (old.metadata.labels or {}) | (metadata.labels or {})
        annotations = (old.metadata.annotations or {}) | (metadata.annotations or {})
        return Namespace(replace(metadata, labels=labels, annotations=annotations))
    return new

"""The cluster with a manifest's own classes, quotas, claims and the like laid over it."""

from dataclasses import replace as with_fields

from msgspec.structs import replace

from extender.model.admission.catalog import Catalog, Known, Namespace, ResourceQuota
from extender.model.admission.manifest import Manifest
from extender.model.constraints.storage import Storage
from extender.snapshot.snapshot import Snapshot


def as_applied(snapshot: Snapshot, manifest: Manifest) -> Snapshot:
    """A claim that exists already stays bound to its volume."""
    old, new = snapshot.references, manifest.references
    laid_over = (_over(snapshot.catalog, each) for each in manifest.catalog)
    catalog = with_fields(Catalog.of([*snapshot.catalog, *laid_over]), listed=snapshot.catalog.listed)
    references = with_fields(
        old,
        claims={**new.claims, **old.claims},
        new_claims=frozenset(new.claims.keys() - old.claims.keys()),
        volumes={**new.volumes, **old.volumes},
        runtime_classes={**old.runtime_classes, **new.runtime_classes},
        storage=Storage.of(catalog, snapshot.nodes),
    )
    return with_fields(snapshot, catalog=catalog, references=references)


def _over(catalog: Catalog, new: Known) -> Known:
    """A quota keeps what it has counted, and a namespace the labels that others have given it."""
    name, namespace = new.metadata.name, new.metadata.namespace
    if isinstance(new, ResourceQuota) and (quota := catalog.get(ResourceQuota, name, namespace)):
        return replace(new, status=quota.status)
    if isinstance(new, Namespace) and (old := catalog.get(Namespace, name)):
        labels = (old.metadata.labels or {}) | (new.metadata.labels or {})
        annotations = (old.metadata.annotations or {}) | (new.metadata.annotations or {})
        return Namespace(replace(new.metadata, labels=labels, annotations=annotations))
    return new

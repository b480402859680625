"""Making records of the objects in a file. Snapshots and manifests have some kinds in common."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from extender.clients.documents import Json, describe
from extender.model import api
from extender.model.admission.catalog import FOR_PLANS, KINDS, Catalog, Known, check_quantities
from extender.model.admission.references import References
from extender.model.errors import reading

_Source = TypeVar("_Source")
_Record = TypeVar("_Record")


def read_all(
    objects: list[Json], kind: str, shape: type[_Source], read: Callable[[_Source], _Record]
) -> list[tuple[_Source, _Record]]:
    pairs = []
    for found in objects:
        if found["kind"] == kind:
            with reading(describe(found)):
                source = msgspec.convert(found, shape)
                pairs.append((source, read(source)))
    return pairs


def all_of(objects: list[Json], kind: str, shape: type[_Source]) -> list[_Source]:
    return [source for source, _ in read_all(objects, kind, shape, id)]


def read_references(objects: list[Json]) -> References:
    return References.of(
        all_of(objects, "PersistentVolumeClaim", api.PersistentVolumeClaim),
        all_of(objects, "PersistentVolume", api.PersistentVolume),
        all_of(objects, "RuntimeClass", api.RuntimeClass),
    )


def read_catalog(
    objects: list[Json], listed: Iterable[str] = (), kinds: Iterable[type[Known]] = FOR_PLANS
) -> Catalog:
    """A file is taken to have all the objects of any kind that it has one of, and of the `listed` kinds."""
    found = (each for kind in kinds for each, _ in read_all(objects, kind.__name__, kind, check_quantities))
    return Catalog.of(found, [kind for kind in KINDS if kind.__name__ in listed])

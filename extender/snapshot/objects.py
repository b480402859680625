"""Making records of the objects in a file. Snapshots and manifests have some kinds in common."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import msgspec

from extender.clients.documents import Json, describe
from extender.model.admission.kinds import FOR_PLANS, KINDS, Kind, StoredObject, check_quantities
from extender.model.admission.object_store import ObjectStore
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


def read_object_store(
    objects: list[Json], listed: Collection[str] = (), kinds: Iterable[Kind] = FOR_PLANS
) -> ObjectStore:
    """A file is taken to have all the objects of any kind that it has one of, and of the `listed` kinds."""
    found: list[StoredObject] = []
    for kind in kinds:
        found += [stored for stored, _ in read_all(objects, kind.__name__, kind, check_quantities)]
    return ObjectStore.of(found, [kind for kind in KINDS if kind.__name__ in listed])

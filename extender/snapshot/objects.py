"""Decoding the objects that were read from a snapshot or a manifest."""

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
    """Each object of this kind, decoded as `shape`, with what `read` makes of it."""
    pairs = []
    for found in objects:
        if found["kind"] == kind:
            with reading(describe(found)):
                source = msgspec.convert(found, shape)
                pairs.append((source, read(source)))
    return pairs


def all_of(objects: list[Json], kind: str, shape: type[_Source]) -> list[_Source]:
    """Each object of this kind, decoded as `shape`."""
    return [source for source, _ in read_all(objects, kind, shape, lambda _: None)]


def read_object_store(
    objects: list[Json], listed: Collection[str] = (), kinds: Iterable[Kind] = FOR_PLANS
) -> ObjectStore:
    """A store of the objects of these `kinds`. `listed` names kinds that are complete even if absent."""
    found: list[StoredObject] = []
    for kind in kinds:
        found += [stored for stored, _ in read_all(objects, kind.__name__, kind, check_quantities)]
    return ObjectStore.of(found, [kind for kind in KINDS if kind.__name__ in listed])

"""Reading a live cluster once, for the commands that do not watch it."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from extender import logs
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import collection_path
from extender.model import api
from extender.model.admission.controllers import (
    ControllerObject,
    ControllerSummary,
    read_controller,
)
from extender.model.admission.heaps import PodText, may_declare_a_heap, with_declared_heaps
from extender.model.admission.kinds import FOR_PLANS, KINDS, Kind, ReplicaSet, StoredObject
from extender.model.admission.object_store import ObjectStore
from extender.model.disruption.eviction import CREATED_ON_NODE
from extender.model.errors import BadInputError, reading
from extender.model.node import Node, read_node
from extender.model.pod import Pod, read_pod
from extender.model.templates import Templates

_Item = TypeVar("_Item")
BUDGETS = "/apis/policy/v1/poddisruptionbudgets"


class _SpecFields(msgspec.Struct):
    node_name: api.Present | None = msgspec.field(default=None, name="f:nodeName")


class _Fields(msgspec.Struct):
    spec: _SpecFields | None = msgspec.field(default=None, name="f:spec")


class _Manager(api.Object):
    fields_v1: _Fields | None = None


class _Managers(api.Object):
    managed_fields: list[_Manager] | None = None


class _Managed(api.Object):
    metadata: _Managers | None = None


def list_objects(
    client: Client,
    kinds: Iterable[Kind] = FOR_PLANS,
    namespaces: Collection[str] = (),
    as_summaries: bool = False,
) -> ObjectStore:
    """List these kinds, in these namespaces or in all. A kind that the account may not list is only noted.

    A cluster has ten old ReplicaSets for each Deployment, so those are dropped to save memory. With
    `as_summaries`, every controller is kept instead, but only as a summary in `ObjectStore.controllers`.
    """
    objects: list[StoredObject] = []
    controllers: dict[str, ControllerSummary] = {}
    listed, forbidden = [], []
    for kind in kinds:
        read = partial(_stored_object, kind, as_summaries)
        try:
            items = [item for path in _paths_of(kind, namespaces) for item in _read(client, path, "", read)]
        except ClusterError as error:
            if error.status not in (403, 404):
                raise
            if error.status == 403:
                forbidden.append(kind)
            elif KINDS[kind].is_optional:
                listed.append(kind)
            continue
        listed.append(kind)
        for item in items:
            if isinstance(item, ControllerSummary):
                controllers[item.key] = item
            elif item:
                objects.append(item)
    return dataclasses.replace(
        ObjectStore.of(objects, listed), forbidden=frozenset(forbidden), controllers=controllers
    )


def list_nodes(client: Client, fields: str = "", as_templates: bool = False) -> list[tuple[api.Node, Node]]:
    """Each node's API object and record. `fields` is a field selector.

    With `as_templates`, the API objects are left empty to save memory.
    """
    nodes = _read(client, "/api/v1/nodes", fields, _node)
    return [(api.Node() if as_templates else source, node) for source, node in nodes]


def list_pods(
    client: Client, namespace: str = "", fields: str = "", as_templates: bool = False
) -> list[tuple[api.Pod, Pod]]:
    """Each pod's API object and record. `fields` is a field selector.

    With `as_templates`, replicas share one API object, which takes a fraction of the memory.
    """
    read = partial(_pod, with_heaps=not as_templates)
    pods, templates = _read(client, collection_path("/api/v1", namespace, "pods"), fields, read), Templates()
    return [(templates.of(source) if as_templates else source, pod) for source, pod in pods]


def list_if_allowed(
    client: Client, paths: list[str], shape: type[_Item], fields: str = ""
) -> list[_Item] | None:
    """The objects at these paths, or None if one of the paths is forbidden or not served."""
    read = partial(msgspec.json.decode, type=shape)
    try:
        return [item for path in paths for item in _read(client, path, fields, read)]
    except ClusterError as error:
        if error.status in (403, 404):
            return None
        raise


def _paths_of(kind: Kind, namespaces: Collection[str]) -> list[str]:
    served = KINDS[kind]
    root = f"/apis/{served.api_version}" if "/" in served.api_version else f"/api/{served.api_version}"
    if not (namespaces and served.is_namespaced):
        return [collection_path(root, "", served.plural)]
    return [collection_path(root, namespace, served.plural) for namespace in namespaces]


def _stored_object(kind: Kind, as_summary: bool, raw: msgspec.Raw) -> StoredObject | ControllerSummary | None:
    found: StoredObject = msgspec.json.decode(raw, type=kind)
    if as_summary and isinstance(found, ControllerObject):
        return read_controller(kind.__name__, found)
    is_old = isinstance(found, ReplicaSet) and not found.spec.replicas
    return None if is_old else found


def _node(raw: msgspec.Raw) -> tuple[api.Node, Node]:
    source = msgspec.json.decode(raw, type=api.Node)
    return source, read_node(source)


def _pod(raw: msgspec.Raw, with_heaps: bool) -> tuple[api.Pod, Pod]:
    source = msgspec.json.decode(raw, type=api.Pod)
    if with_heaps and may_declare_a_heap(bytes(raw)):
        source = with_declared_heaps(source, msgspec.json.decode(raw, type=PodText))
    if source.metadata and _creator_set_node_name(raw):
        annotations = (source.metadata.annotations or {}) | {CREATED_ON_NODE: "true"}
        source = replace(source, metadata=replace(source.metadata, annotations=annotations))
    return source, read_pod(source)


def _creator_set_node_name(raw_pod: msgspec.Raw) -> bool:
    """Whether the pod was created with spec.nodeName. A scheduler's Binding is not in managedFields."""
    metadata = msgspec.json.decode(raw_pod, type=_Managed).metadata or _Managers()
    written = (manager.fields_v1 for manager in metadata.managed_fields or ())
    return any(fields and fields.spec and fields.spec.node_name for fields in written)


def _read(client: Client, path: str, fields: str, read: Callable[[msgspec.Raw], _Item]) -> Iterator[_Item]:
    """List a collection page by page. An object that cannot be decoded is logged and skipped."""
    for page in client.pages(path, {"fieldSelector": fields} if fields else None):
        for raw in page.items or ():
            try:
                with reading(path):
                    yield read(raw)
            except BadInputError as error:
                logs.warning("skipped an object", reason=str(error))

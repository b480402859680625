"""Reading a live cluster once, for the commands that do not watch it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from extender import logs
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import collection_path
from extender.model import api
from extender.model.admission.catalog import FOR_PLANS, KINDS, Catalog, Known, ReplicaSet
from extender.model.admission.controllers import (
    Controller,
    ControllerObject,
    Controllers,
    Quota,
    read_controller,
)
from extender.model.admission.references import References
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


def list_catalog(client: Client, kinds: Iterable[type[Known]] = FOR_PLANS) -> Catalog:
    """A Deployment's old ReplicaSets are left out. Of a kind that is not served, there are none."""
    objects: list[Known] = []
    listed = []
    for kind in kinds:
        served = KINDS[kind]
        path = f"/{'apis' if '/' in served.api_version else 'api'}/{served.api_version}/{served.plural}"
        try:
            objects += filter(None, _read(client, path, "", partial(_entry, kind)))
        except ClusterError as error:
            if error.status == 403:
                continue
            if error.status != 404:
                raise
        listed.append(kind)
    return Catalog.of(objects, listed)


def _entry(kind: type[Known], raw: msgspec.Raw) -> Known | None:
    entry = msgspec.json.decode(raw, type=kind)
    return None if isinstance(entry, ReplicaSet) and not entry.spec.replicas else entry


def list_references(client: Client) -> References:
    return References.of(
        list_if_allowed(client, ["/api/v1/persistentvolumeclaims"], api.PersistentVolumeClaim) or (),
        list_if_allowed(client, ["/api/v1/persistentvolumes"], api.PersistentVolume) or (),
        list_if_allowed(client, ["/apis/node.k8s.io/v1/runtimeclasses"], api.RuntimeClass) or (),
    )


def list_nodes(client: Client, fields: str = "", as_templates: bool = False) -> list[tuple[api.Node, Node]]:
    """`fields` is a field selector. With `as_templates`, the sources are dropped to save memory."""
    nodes = _read(client, "/api/v1/nodes", fields, _node)
    return [(api.Node() if as_templates else source, node) for source, node in nodes]


def list_pods(
    client: Client, namespace: str = "", fields: str = "", as_templates: bool = False
) -> list[tuple[api.Pod, Pod]]:
    """With `as_templates`, replicas share one source, which takes a fraction of the memory."""
    pods, templates = _read(client, collection_path("/api/v1", namespace, "pods"), fields, _pod), Templates()
    return [(templates.of(source) if as_templates else source, pod) for source, pod in pods]


def list_controllers(client: Client, namespaces: Collection[str]) -> Controllers:
    """Read those of these namespaces, or with none, of all."""

    def paths(root: str, kind: str) -> list[str]:
        return [collection_path(root, namespace, f"{kind.lower()}s") for namespace in namespaces or [""]]

    controllers = {
        kind: _if_allowed(client, paths("/apis/apps/v1", kind), "", partial(_controller, kind))
        for kind in ("ReplicaSet", "Deployment", "StatefulSet")
    }
    quotas = list_if_allowed(client, paths("/api/v1", "ResourceQuota"), Quota)
    return Controllers(
        {each.key: each for of_kind in controllers.values() for each in of_kind or ()},
        frozenset(quota.metadata.namespace for quota in quotas or () if quota.is_exceeded_by_pods()),
        frozenset(
            kind for kind, found in {**controllers, "ResourceQuota": quotas}.items() if found is not None
        ),
    )


def list_if_allowed(
    client: Client, paths: list[str], shape: type[_Item], fields: str = ""
) -> list[_Item] | None:
    return _if_allowed(client, paths, fields, partial(msgspec.json.decode, type=shape))


def _if_allowed(
    client: Client, paths: list[str], fields: str, read: Callable[[msgspec.Raw], _Item]
) -> list[_Item] | None:
    try:
        return [item for path in paths for item in _read(client, path, fields, read)]
    except ClusterError as error:
        if error.status in (403, 404):
            return None
        raise


def _controller(kind: str, raw: msgspec.Raw) -> Controller:
    return read_controller(kind, msgspec.json.decode(raw, type=ControllerObject))


def _node(raw: msgspec.Raw) -> tuple[api.Node, Node]:
    source = msgspec.json.decode(raw, type=api.Node)
    return source, read_node(source)


def _pod(raw: msgspec.Raw) -> tuple[api.Pod, Pod]:
    source = msgspec.json.decode(raw, type=api.Pod)
    if source.metadata and _creator_set_node_name(raw):
        annotations = (source.metadata.annotations or {}) | {CREATED_ON_NODE: "true"}
        source = replace(source, metadata=replace(source.metadata, annotations=annotations))
    return source, read_pod(source)


def _creator_set_node_name(raw_pod: msgspec.Raw) -> bool:
    """A scheduler's Binding leaves no trace in managedFields, and nobody can set the field later."""
    metadata = msgspec.json.decode(raw_pod, type=_Managed).metadata or _Managers()
    written = (manager.fields_v1 for manager in metadata.managed_fields or ())
    return any(fields and fields.spec and fields.spec.node_name for fields in written)


def _read(client: Client, path: str, fields: str, read: Callable[[msgspec.Raw], _Item]) -> Iterator[_Item]:
    for page in client.pages(path, {"fieldSelector": fields} if fields else None):
        for raw in page.items or ():
            try:
                with reading(path):
                    yield read(raw)
            except BadInputError as error:
                logs.warning("skipped an object", reason=str(error))

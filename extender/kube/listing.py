"""Reading a live cluster once, for the commands that do not watch it."""

import dataclasses
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from extender import logs
from extender.kube.client import Client, ClusterError
from extender.ledger.inventory import Inventory
from extender.model import api
from extender.model.controllers import Controller, Controllers, Quota
from extender.model.errors import BadInputError, reading
from extender.model.eviction import CREATED_ON_NODE
from extender.model.node import Node, read_node
from extender.model.pod import Pod, read_pod
from extender.model.references import References

_Item = TypeVar("_Item")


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


def list_cluster(client: Client) -> Inventory:
    references = References.of(
        list_if_allowed(client, ["/api/v1/persistentvolumeclaims"], api.PersistentVolumeClaim) or (),
        list_if_allowed(client, ["/api/v1/persistentvolumes"], api.PersistentVolume) or (),
        list_if_allowed(client, ["/apis/node.k8s.io/v1/runtimeclasses"], api.RuntimeClass) or (),
    )
    return dataclasses.replace(
        Inventory.of(list_nodes(client), list_pods(client), time.time()),
        references=references,
        cluster=client.context or None,
    )


def list_nodes(client: Client, fields: str = "") -> list[tuple[api.Node, Node]]:
    """`fields` is a field selector."""
    return list(_read(client, "/api/v1/nodes", fields, _node))


def list_pods(client: Client, namespace: str = "", fields: str = "") -> list[tuple[api.Pod, Pod]]:
    return list(_read(client, collection("/api/v1", namespace, "pods"), fields, _pod))


def list_controllers(client: Client, namespaces: Collection[str]) -> Controllers:
    """Of these namespaces, or with none, of all."""

    def listed(root: str, plural: str, shape: type[_Item]) -> list[_Item] | None:
        paths = [collection(root, namespace, plural) for namespace in namespaces or [""]]
        return list_if_allowed(client, paths, shape)

    replica_sets = listed("/apis/apps/v1", "replicasets", Controller)
    deployments = listed("/apis/apps/v1", "deployments", Controller) or ()
    quotas = listed("/api/v1", "resourcequotas", Quota) or ()
    return Controllers(
        None if replica_sets is None else {each.key("ReplicaSet"): each for each in replica_sets},
        {each.key("Deployment"): each for each in deployments},
        frozenset(quota.metadata.namespace for quota in quotas if quota.is_exceeded_by_pods()),
    )


def list_if_allowed(
    client: Client, paths: list[str], shape: type[_Item], fields: str = ""
) -> list[_Item] | None:
    decode = partial(msgspec.json.decode, type=shape)
    try:
        return [item for path in paths for item in _read(client, path, fields, decode)]
    except ClusterError as error:
        if error.status in (403, 404):
            return None
        raise


def collection(root: str, namespace: str, plural: str) -> str:
    return f"{root}/namespaces/{quote(namespace)}/{plural}" if namespace else f"{root}/{plural}"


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

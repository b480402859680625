"""Reading a live cluster once, for the commands that do not watch it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import msgspec

from extender import logs
from extender.cluster.client import Client
from extender.cluster.usage import NotServedError, UsageSource
from extender.model import api
from extender.model.errors import BadInputError, PlimsollError, reading
from extender.model.inventory import Inventory
from extender.model.node import read_node
from extender.model.pod import read_pod

_Source = TypeVar("_Source")
_Record = TypeVar("_Record")


def list_cluster(client: Client) -> Inventory:
    nodes = list(_records(client, "nodes", api.Node, read_node))
    return Inventory(nodes, list(_records(client, "pods", api.Pod, read_pod)), time.time())


def with_usage(inventory: Inventory, source: UsageSource, required: bool) -> Inventory:
    """Unless the source was asked for by name, its failure leaves us with requests."""
    try:
        inventory = replace(inventory, samples=source.poll(), at=time.time())
        return replace(inventory, history=source.history())
    except PlimsollError as error:
        if required and not inventory.samples.nodes.keys:
            raise
        if not isinstance(error, NotServedError):
            logs.warning("cannot read all of the usage", source=source.name, reason=str(error))
        return inventory


def _records(
    client: Client, plural: str, shape: type[_Source], read: Callable[[_Source], _Record]
) -> Iterator[_Record]:
    for page in client.pages(f"/api/v1/{plural}"):
        for raw in page.items or ():
            try:
                with reading(plural):
                    yield read(msgspec.json.decode(raw, type=shape))
            except BadInputError as error:
                logs.warning("skipped an object", reason=str(error))

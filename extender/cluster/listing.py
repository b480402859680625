"""Reading a live cluster once, for the commands that do not watch it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

import msgspec

from extender import logs
from extender.cluster.client import Client
from extender.cluster.usage import NotServedError, UsageSource
from extender.ledger.load import FRESH_SECONDS
from extender.model import api
from extender.model.errors import BadInputError, PlimsollError, reading
from extender.model.inventory import Inventory
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.model.samples import Samples

_Source = TypeVar("_Source")
_Record = TypeVar("_Record")


def list_cluster(client: Client) -> Inventory:
    nodes = list(_read(client, "/api/v1/nodes", api.Node, read_node))
    return Inventory.of(nodes, list(_read(client, "/api/v1/pods", api.Pod, read_pod)), time.time())


def list_pods(client: Client, namespace: str) -> list[Pod]:
    return [pod for _, pod in _read(client, f"/api/v1/namespaces/{quote(namespace)}/pods", api.Pod, read_pod)]


def with_usage(
    inventory: Inventory, source: UsageSource, required: bool, window: float, interval: float
) -> Inventory:
    """Unless the source was asked for by name, its failure leaves us with requests.

    Stale samples are dropped, and the moment is that of the newest, so that a snapshot will say the same.
    """
    try:
        samples = source.mean(window, interval) if window else source.poll()
    except PlimsollError as error:
        if required:
            raise
        if not isinstance(error, NotServedError):
            logs.warning("cannot read usage", source=source.name, reason=str(error))
        return inventory
    now = time.time()
    samples = Samples(*(readings.since(now - FRESH_SECONDS) for readings in (samples.nodes, samples.pods)))
    inventory = replace(inventory, samples=samples, at=samples.newest() or now)
    try:
        return inventory if window else replace(inventory, history=source.history())
    except PlimsollError as error:
        logs.warning("cannot read the history of usage", source=source.name, reason=str(error))
        return inventory


def _read(
    client: Client, path: str, shape: type[_Source], read: Callable[[_Source], _Record]
) -> Iterator[tuple[_Source, _Record]]:
    for page in client.pages(path):
        for raw in page.items or ():
            try:
                with reading(path):
                    source = msgspec.json.decode(raw, type=shape)
                    yield source, read(source)
            except BadInputError as error:
                logs.warning("skipped an object", reason=str(error))

"""A cluster from a file: the output of `kubectl get nodes,pods -A -o json`, or yaml."""

import time
from pathlib import Path
from typing import Any

import msgspec

from extender.cluster.documents import read_objects
from extender.ledger import Ledger
from extender.model import api
from extender.model.errors import BadInputError, reading
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod


def load_snapshot(path: Path) -> Ledger:
    ledger = Ledger(time.time)
    with reading(f"snapshot {path}"):
        objects = read_objects(path)
        if objects and not any(found["kind"] == "Node" for found in objects):
            raise BadInputError("it holds no Node; make one with `kubectl get nodes,pods -A -o json`")
        for found in objects:
            with reading(_describe(found)):
                if found["kind"] == "Node":
                    ledger.put_node(read_node(msgspec.convert(found, api.Node)))
                elif found["kind"] == "Pod":
                    ledger.put_pod(_identified(read_pod(msgspec.convert(found, api.Pod))))
    ledger.sync.freeze()
    return ledger


def _identified(pod: Pod) -> Pod:
    """A typed file leaves UIDs out."""
    if not pod.uid and pod.key.endswith("/"):
        raise BadInputError("metadata.name is missing")
    return pod if pod.uid else msgspec.structs.replace(pod, uid=pod.key)


def _describe(found: dict[str, Any]) -> str:
    metadata = found.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return f"{found['kind']} {name}" if isinstance(name, str) else f"a {found['kind']}"

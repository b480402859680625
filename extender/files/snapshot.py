"""A cluster from a file: the output of `kubectl get nodes,pods -A -o json`, or yaml."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from extender import logs
from extender.files.documents import SNAPSHOT_HEADER, describe, name_of, read_objects
from extender.files.export import label_keys_of_first_format
from extender.files.snapshot_header import SnapshotHeader
from extender.ledger import Ledger
from extender.ledger.inventory import Inventory, at_its_samples
from extender.model import api
from extender.model.budgets import PodDisruptionBudget
from extender.model.errors import BadInputError, reading
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.model.references import References
from extender.usage.samples import Readings, Samples, read_node_metrics, read_pod_history, read_pod_metrics
from extender.usage.settings import UsageSettings

_Source = TypeVar("_Source")
_Record = TypeVar("_Record")


def load_snapshot(path: Path, settings: UsageSettings | None = None, with_usage: bool = True) -> Ledger:
    """A ledger to serve from. Its clock runs, so that holds expire, unless there are samples to go stale."""
    inventory = read_snapshot(path, with_usage)
    return Ledger.of(inventory, settings, None if inventory.samples.newest() else time.time)


def read_snapshot(path: Path, with_usage: bool = True) -> Inventory:
    """If the file has NodeMetrics or PodMetrics, its moment is theirs."""
    with reading(f"snapshot {name_of(path)}"):
        objects = read_objects(path)
        nodes = _read_all(objects, "Node", api.Node, read_node)
        if objects and not nodes:
            raise BadInputError("it holds no Node; make one with `kubectl get nodes,pods -A -o json`")
        pods = _read_all(objects, "Pod", api.Pod, lambda source: _identified(read_pod(source)))
        references = References.of(
            _all_of(objects, "PersistentVolumeClaim", api.PersistentVolumeClaim),
            _all_of(objects, "PersistentVolume", api.PersistentVolume),
            _all_of(objects, "RuntimeClass", api.RuntimeClass),
        )
        budgets = _all_of(objects, "PodDisruptionBudget", PodDisruptionBudget)
        header = next(reversed(_all_of(objects, SNAPSHOT_HEADER, SnapshotHeader)), None)
        usage_history = header.history.read() if header and header.history and with_usage else None
        measured = objects if with_usage else []
        of_nodes = _read_all(measured, "NodeMetrics", api.Metrics, read_node_metrics)
        of_pods = _read_all(measured, "PodMetrics", api.Metrics, read_pod_metrics)
        history = [read_pod_history(source) for source, _ in of_pods if source.plimsoll_longer_usage]
    names = {node.name for _, node in nodes}
    if lost := sorted({pod.node for _, pod in pods if pod.node and not pod.finished} - names):
        logs.warning("leaving out pods on nodes that the snapshot lacks", nodes=", ".join(lost[:10]))
    samples = Samples(Readings.of(r for _, r in of_nodes), Readings.of(r for _, r in of_pods))
    inventory = replace(
        Inventory.of(nodes, pods, time.time()),
        samples=samples,
        budgets=budgets,
        history=(Readings.of(r for r, _ in history), Readings.of(r for _, r in history)) if history else None,
        usage_history=usage_history,
        cluster=header.cluster if header else None,
    )
    keys = label_keys_of_first_format(inventory) if header is None else None
    if header and header.label_keys is not None:
        keys = frozenset(header.label_keys)
    return at_its_samples(replace(inventory, references=replace(references, label_keys=keys)))


def _all_of(objects: list[dict[str, Any]], kind: str, shape: type[_Source]) -> list[_Source]:
    return [source for source, _ in _read_all(objects, kind, shape, id)]


def _read_all(
    objects: list[dict[str, Any]], kind: str, shape: type[_Source], read: Callable[[_Source], _Record]
) -> list[tuple[_Source, _Record]]:
    pairs = []
    for found in objects:
        if found["kind"] == kind:
            with reading(describe(found)):
                source = msgspec.convert(found, shape)
                pairs.append((source, read(source)))
    return pairs


def _identified(pod: Pod) -> Pod:
    """A typed file leaves UIDs out."""
    if not pod.uid and pod.key.endswith("/"):
        raise BadInputError("metadata.name is missing")
    return pod if pod.uid else msgspec.structs.replace(pod, uid=pod.key)

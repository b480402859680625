"""A cluster from files: the output of `kubectl get nodes,pods -A -o json`, or yaml."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from extender import logs
from extender.clients.documents import SNAPSHOT_HEADER, Json, files_in, name_of, read_objects
from extender.model import api
from extender.model.admission.heaps import PodText, with_declared_heaps
from extender.model.admission.kinds import KINDS
from extender.model.disruption.budgets import PodDisruptionBudget
from extender.model.errors import BadInputError, reading
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.usage.samples import (
    Readings,
    Samples,
    read_node_metrics,
    read_pod_history,
    read_pod_metrics,
)
from extender.scheduler.usage.settings import UsageSettings
from extender.snapshot.export import label_keys_of_first_format
from extender.snapshot.header import SnapshotHeader
from extender.snapshot.history.usage_history import valid_history
from extender.snapshot.objects import all_of, read_all, read_object_store
from extender.snapshot.snapshot import Snapshot, at_newest_sample


def load_snapshot(
    *paths: Path, settings: UsageSettings | None = None, with_usage: bool = True
) -> ClusterCache:
    """A cache of the cluster in these files."""
    return cache_to_serve_from(read_snapshot(*paths, with_usage=with_usage), settings)


def cache_to_serve_from(snapshot: Snapshot, settings: UsageSettings | None) -> ClusterCache:
    """A cache whose clock runs, so that holds expire. If it has samples it is stopped, or they go stale."""
    return snapshot.to_cache(settings, None if snapshot.samples.newest() else time.time)


def read_snapshot(*paths: Path, with_usage: bool = True) -> Snapshot:
    """Read files, or folders of them, as one snapshot. If they have samples, those set its time."""
    objects: list[Json] = []
    files = list(files_in(paths, recursive=True))
    for path in files:
        with reading(f"snapshot {name_of(path)}"):
            objects += read_objects(path, may_be_empty=path not in paths)
    with reading(f"snapshot {', '.join(map(name_of, paths))}"):
        snapshot = _read(objects, with_usage)
        if (objects or not files) and not snapshot.nodes:
            raise BadInputError("it holds no Node; make one with `kubectl get nodes,pods -A -o json`")
    names = {node.name for node in snapshot.nodes}
    if lost := sorted({pod.node for pod in snapshot.pods if pod.node and not pod.finished} - names):
        logs.warning("leaving out pods on nodes that the snapshot lacks", nodes=", ".join(lost[:10]))
    return at_newest_sample(snapshot)


def _read(objects: list[Json], with_usage: bool) -> Snapshot:
    nodes = read_all(objects, "Node", api.Node, read_node)
    pods = read_all(objects, "Pod", api.Pod, lambda source: _identified(read_pod(source)))
    texts = all_of(objects, "Pod", PodText)
    pods = [(with_declared_heaps(source, text), pod) for (source, pod), text in zip(pods, texts, strict=True)]
    headers = all_of(objects, SNAPSHOT_HEADER, SnapshotHeader)
    stored = next((header.history for header in reversed(headers) if header.history and with_usage), None)
    measured = objects if with_usage else []
    of_nodes = read_all(measured, "NodeMetrics", api.ResourceMetrics, read_node_metrics)
    of_pods = read_all(measured, "PodMetrics", api.ResourceMetrics, read_pod_metrics)
    history = [read_pod_history(source) for source, _ in of_pods if source.plimsoll_longer_usage]
    pressure = {
        name: source.plimsoll_pressure
        for source, (name, *_) in of_nodes
        if source.plimsoll_pressure is not None
    }
    snapshot = replace(
        Snapshot.of(nodes, pods, time.time()),
        samples=Samples(
            Readings.of(row for _, row in of_nodes), Readings.of(row for _, row in of_pods), pressure
        ),
        budgets=all_of(objects, "PodDisruptionBudget", PodDisruptionBudget),
        objects=read_object_store(objects, [kind for header in headers for kind in header.kinds], KINDS),
        history=(Readings.of(row for row, _ in history), Readings.of(row for _, row in history))
        if history
        else None,
        usage_history=valid_history(stored.read(), [node for _, node in nodes]) if stored else None,
        cluster=_cluster_of(headers),
    )
    return replace(snapshot, objects=replace(snapshot.objects, label_keys=_label_keys(snapshot, headers)))


def _label_keys(snapshot: Snapshot, headers: Sequence[SnapshotHeader]) -> frozenset[str] | None:
    """The only pod labels that all of the files have kept, or None if they have kept every label."""
    if not headers:
        return label_keys_of_first_format(snapshot)
    kept = [frozenset(header.label_keys) for header in headers if header.label_keys is not None]
    return frozenset.intersection(*kept) if kept else None


def _cluster_of(headers: Sequence[SnapshotHeader]) -> str | None:
    names = sorted({header.cluster for header in headers if header.cluster})
    if len(names) > 1:
        raise BadInputError(f"these are of different clusters, {' and '.join(names)}")
    return next(iter(names), None)


def _identified(pod: Pod) -> Pod:
    """Use the pod's namespace/name as its UID if it has none, as in a file written by hand."""
    if not pod.uid and pod.key.endswith("/"):
        raise BadInputError("metadata.name is missing")
    return pod if pod.uid else msgspec.structs.replace(pod, uid=pod.key)

"""Snapshots with a history, in steps of an hour."""

from functools import partial

import msgspec
import numpy as np

from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.recording import HistoryRecorder, UsageSeries
from tests.commands import service
from tests.world import START, snapshot_of

default_scheduled = partial(service, schedulerName="default-scheduler")


def with_history(things, millicores, former=(), outside=0, nodes=None, sightings=()):
    """`millicores` gives each pod's use at each hour, and `former` has pods that have gone, by name.

    A node uses what its pods do, unless `nodes` has its own millicores. With `nodes=False` none is measured.
    """
    for number, each in enumerate(each for each in things if each["kind"] == "Pod"):
        each["metadata"]["name"] = f"{each['metadata']['ownerReferences'][0]['name']}-{number}"
    listed = snapshot_of(things)
    lines = [UsageSeries(each.key, each.node, *_steps(millicores(each))) for each in listed.pods]
    lines += [UsageSeries(f"default/{name}", "M1", *_steps(use)) for name, use in former]
    hours = len(millicores(listed.pods[0]))
    recorder = HistoryRecorder(listed.nodes, listed.pods, hours)
    totals = {node.name: np.full(hours, float(outside * (node.name == "M1"))) for node in listed.nodes}
    for line in lines:
        totals[line.node][line.steps] += line.amounts
    of_nodes = (
        []
        if nodes is False
        else [UsageSeries(None, n, *_steps(u)) for n, u in (totals | (nodes or {})).items()]
    )
    recorder.add(0, range(hours), lines, of_nodes)
    recorder.add(1, range(hours), *([_with_memory(line) for line in each] for each in (lines, of_nodes)))
    for sighting in sightings:
        recorder.nodes.add_metadata(sighting)
    history = StoredHistory.of(recorder.history(3600 * hours, START, 3600))
    return {"kind": "List", "items": things, "plimsoll": msgspec.to_builtins(SnapshotHeader(history=history))}


def _with_memory(line):
    return line._replace(amounts=line.amounts * 0 + 2**28)


def _steps(use):
    use = np.array(use, float)
    return np.flatnonzero(np.isfinite(use)), use[np.isfinite(use)]

"""Snapshots with four days of history, in which each container's use is given."""

import copy
from dataclasses import replace

import msgspec
import numpy as np

from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.container_history import LAST_DAY, OOM_KILLS, PEAK_MEMORY, START_UP_CPU
from extender.snapshot.history.container_recording import ContainerRecorder, periods_of
from extender.snapshot.history.container_series import ContainerSeries
from tests.histories import with_history
from tests.world import snapshot_of

HOURS, MIB = 96, 2**20


def with_use(things, has_only_peak_memory=False, **use):
    """Each app, container or node has its millicores and MiB, for all hours or for each, and other figures.

    Those are keyed by a figure's index, by "peak_rss", or by a field of LAST_DAY.
    """
    things = copy.deepcopy(things)

    def of(pod, container):
        app = pod.workload.key.rpartition("/")[2]
        cpu, mib, *more = use.get(container) or use.get(pod.node) or use.get(app, (100, 100))
        cpu, mib = (np.broadcast_to(np.array(amounts, float), HOURS) for amounts in (cpu, mib))
        return cpu, mib * MIB, dict(*more)

    snapshot = with_history(things, lambda pod: of(pod, "")[0])
    history, listed = (
        msgspec.convert(snapshot["plimsoll"], SnapshotHeader).history.read(),
        snapshot_of(things),
    )
    parts, times = periods_of(history), history.end - 3600 * np.arange(HOURS)[::-1]
    recorder = ContainerRecorder(listed.pods, [end for _, end in parts])
    containers = [
        (pod.key, container.name, *of(pod, container.name))
        for pod, source in zip(listed.pods, listed.pod_objects, strict=True)
        for container in [*source.spec.containers, *(source.spec.init_containers or ())]
    ]

    def series(pod, name, values):
        known = np.isfinite(values)
        return ContainerSeries(pod, name, None, times[known].astype(np.uint32), values[known])

    def given(figure):
        return [(pod, name, np.array([more[figure]])) for pod, name, *_, more in containers if figure in more]

    recorder.add_series("cpu", [series(pod, name, cpu) for pod, name, cpu, *_ in containers])
    if not has_only_peak_memory:
        recorder.add_series("memory", [series(pod, name, memory) for pod, name, _, memory, _ in containers])
    for part, (start, end) in enumerate(parts):
        hours = (times > start) & (times <= end)
        recorder.add_max(
            part, PEAK_MEMORY, [(pod, name, memory[hours]) for pod, name, _, memory, _ in containers]
        )
        for figure in (PEAK_MEMORY, START_UP_CPU, OOM_KILLS):
            recorder.add_max(part, figure, given(figure))
        recorder.add_peak_rss(part, given("peak_rss"))
    for field in LAST_DAY.names:
        recorder.add_total(field, given(field))
    stored = StoredHistory.of(replace(history, containers=recorder.history()))
    return snapshot | {"plimsoll": msgspec.to_builtins(SnapshotHeader(history=stored))}


def thing(api_version, kind, name, spec, **metadata):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"} | metadata,
        "spec": spec,
    }


def utilization(percent, resource="cpu", container=None):
    source = {"name": resource, "target": {"type": "Utilization", "averageUtilization": percent}}
    if container:
        return {"type": "ContainerResource", "containerResource": source | {"container": container}}
    return {"type": "Resource", "resource": source}


def hpa(*metrics, app="web", **metadata):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app}
    spec = {"scaleTargetRef": target, "maxReplicas": 20, "metrics": list(metrics)}
    return thing("autoscaling/v2", "HorizontalPodAutoscaler", app, spec, **metadata)


def vpa(**policy):
    spec = {"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": policy}
    return thing("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", spec)

"""Snapshots with four days of history, in which each container's use is given."""

import copy
from dataclasses import replace

import msgspec
import numpy as np

from extender.snapshot.header import SnapshotHeader, StoredHistory
from extender.snapshot.history.container_history import OOM_KILLS, PEAK_MEMORY, START_UP_CPU
from extender.snapshot.history.container_recording import ContainerRecorder, periods_of
from tests.histories import with_history
from tests.world import snapshot_of

HOURS, MIB = 96, 2**20


def with_use(things, **use):
    """Each app or container has its millicores, for all hours or for each, its MiB, and any other figures."""
    things = copy.deepcopy(things)

    def of(pod, container):
        cpu, mib, *more = use.get(container, use.get(pod.workload.key.rpartition("/")[2], (100, 100)))
        return np.broadcast_to(np.array(cpu, float), HOURS), mib, dict(*more)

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
    for part, (start, end) in enumerate(parts):
        hours = (times > start) & (times <= end)
        recorder.add_cpu(
            part, [(pod, name, cpu[hours & np.isfinite(cpu)]) for pod, name, cpu, *_ in containers]
        )
        for figure in (PEAK_MEMORY, START_UP_CPU, OOM_KILLS):
            lines = [
                (p, n, np.array([({PEAK_MEMORY: mib * MIB} | more).get(figure, 0)]))
                for p, n, _, mib, more in containers
            ]
            recorder.add_max(part, figure, lines)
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

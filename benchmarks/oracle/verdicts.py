"""Planning each manifest, and then applying it under the real controllers and kube-scheduler."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.oracle.manifests import DRIVER, RELEASE_LABEL, SHARED_OBJECTS, PlanCase, RandomPlanCase
from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.dry_run import dry_run
from extender.clients.api_server.listing import list_objects
from extender.commands.demo.sandbox.cluster import NODES, SandboxCluster, collection_of
from extender.commands.demo.sandbox.control_plane import ControlPlane, control_plane
from extender.commands.demo.sandbox.kubelet import running_since
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.plan.plan import Plan, plan
from extender.model.node import ZONE
from extender.scheduler.scoring.policy import Policy
from extender.server.scheduler_config import extender_entry, scheduler_configuration
from extender.snapshot.from_cluster import list_cluster
from extender.snapshot.manifest_files import read_manifest
from tools.webhook import injecting

CASES_AT_ONCE = 25
# The scheduler tries a pod again within a second here, and binding a volume takes about two.
_QUIET_SECONDS = 6
_CONTROLLERS = ("statefulset", "job", "daemonset", "resourcequota", "persistentvolume-binder")
_IN_A_NAMESPACE = (
    "apis/apps/v1/deployments",
    "apis/apps/v1/replicasets",
    "apis/apps/v1/statefulsets",
    "apis/apps/v1/daemonsets",
    "apis/batch/v1/jobs",
    "api/v1/resourcequotas",
    "api/v1/pods",
    "api/v1/persistentvolumeclaims",
)


@dataclass(frozen=True)
class JudgedPlan:
    """What `plan` said about a case, and what really happened."""

    case: PlanCase
    live: Plan
    """The plan with a server-side dry run."""
    modelled: Plan
    """The plan without a dry run, as on a snapshot."""
    unplaced: list[str]
    """The workloads that really lacked a pod in the end."""


def judge(programs: Path, seeds: range, with_plimsoll: bool) -> Iterator[JudgedPlan]:
    """Plan and then apply each seed's case."""
    flags = ["--disable-admission-plugins=StorageObjectInUseProtection"]
    with control_plane(programs, flags) as plane, ExitStack() as stack:
        plane.cluster.create(*SHARED_OBJECTS)
        plane.start_controllers(*_CONTROLLERS)
        stack.enter_context(injecting(plane.cluster))
        extenders = [extender_entry(plane.start_plimsoll().url)] if with_plimsoll else []
        settings = {
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }
        plane.start_scheduler_with(scheduler_configuration(extenders) | settings, logs_sync=False)
        for first in range(0, len(seeds), CASES_AT_ONCE):
            yield from _judge_together(
                plane, [RandomPlanCase(seed).case() for seed in seeds[first:][:CASES_AT_ONCE]]
            )


def _judge_together(plane: ControlPlane, cases: Sequence[PlanCase]) -> Iterator[JudgedPlan]:
    cluster = plane.cluster
    cluster.create(*(body for case in cases for body in case.running))
    _settle(cluster, [replace(case, manifest=case.running) for case in cases])
    cluster.create(*(body for case in cases for body in case.rules))
    _wait_for_quotas(cluster)
    snapshot = replace(list_cluster(cluster.client), objects=list_objects(cluster.client))
    # A workload that was short of a pod before is not the manifest's doing.
    short_before = {
        _workload_of(pod) for pod in cluster.items("/api/v1/pods", {"fieldSelector": "spec.nodeName="})
    }
    plans = []
    for case in cases:
        path = plane.folder / "manifest.json"
        path.write_text(json.dumps(case.manifest))
        planned = partial(plan, snapshot, read_manifest([path], case.name), Policy(), upgrade=True)
        plans.append((planned(dry_run=partial(dry_run, cluster.client)), planned()))
    bodies = [body for case in cases for body in case.manifest]
    rules = [body for body in bodies if body["apiVersion"] == "v1"]
    workloads = [body for body in bodies if body["apiVersion"] != "v1"]
    for batch in (rules, workloads):
        for body in batch:
            _apply(cluster, body)
        _wait_for_quotas(cluster)
    pods = _settle(cluster, cases)
    for case, (live, modelled) in zip(cases, plans, strict=True):
        waiting = {
            _workload_of(pod)
            for pod in pods
            if "nodeName" not in pod["spec"] and pod["spec"]["priority"] >= 0
        }
        displaced = {app for namespace, app in waiting - short_before if namespace == case.name}
        yield JudgedPlan(case, live, modelled, sorted({*_lacking(case, pods), *displaced}))
    _clear(cluster, cases)


def _apply(cluster: SandboxCluster, body: Json) -> None:
    path = f"{collection_of(body)}/{body['metadata']['name']}"
    if cluster.exists(path):
        cluster.client.request("PUT", path, body=body)
    else:
        cluster.client.request("POST", collection_of(body), body=body)


def _wait_for_quotas(cluster: SandboxCluster) -> None:
    wait_until(
        "the quotas to be counted",
        lambda: all(quota["status"].get("used") for quota in cluster.items("/api/v1/resourcequotas")),
    )
    # Admission reads them from a cache.
    time.sleep(0.3)


def _workload_of(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]


def _lacking(case: PlanCase, pods: list[Json]) -> Iterator[str]:
    """The manifest's workloads that have fewer bound pods than they want."""
    placed = Counter(
        (pod["metadata"]["labels"]["app"], pod["metadata"]["labels"][RELEASE_LABEL])
        for pod in pods
        if pod["metadata"]["namespace"] == case.name and "nodeName" in pod["spec"]
    )
    for spec in (body["spec"] for body in case.manifest if "template" in body.get("spec", ())):
        labels = spec["template"]["metadata"]["labels"]
        wanted = spec.get("replicas", spec.get("parallelism", case.nodes))
        if placed[labels["app"], labels[RELEASE_LABEL]] < wanted:
            yield labels["app"]


def _settle(cluster: SandboxCluster, cases: Sequence[PlanCase]) -> list[Json]:
    """Stand in for kubelets and a volume driver, until every case has run or all is quiet."""
    seen, changed_at = None, time.monotonic()
    while time.monotonic() - changed_at < _QUIET_SECONDS:
        pods = cluster.items("/api/v1/pods")
        has_acted = _start_pods(cluster, pods) | _make_volumes(cluster)
        state = {(pod["metadata"]["uid"], pod["spec"].get("nodeName")) for pod in pods}
        if has_acted or state != seen:
            seen, changed_at = state, time.monotonic()
        elif not any(list(_lacking(case, pods)) for case in cases):
            break
        time.sleep(0.4)
    return pods


def _start_pods(cluster: SandboxCluster, pods: list[Json]) -> bool:
    starting = [pod for pod in pods if "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending"]
    for pod in starting:
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
        with suppress(ClusterError):
            cluster.patch(path, {"status": running_since(time.time() - 3600)})
    return bool(starting)


def _make_volumes(cluster: SandboxCluster) -> bool:
    has_made = False
    for claim in cluster.items("/api/v1/persistentvolumeclaims"):
        metadata, spec = claim["metadata"], claim["spec"]
        node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if node and "volumeName" not in spec:
            zone = cluster.get(f"{NODES}/{node}")["metadata"]["labels"][ZONE]
            volume = {
                "capacity": spec["resources"]["requests"],
                **{key: spec[key] for key in ("accessModes", "storageClassName")},
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                "csi": {"driver": DRIVER, "volumeHandle": metadata["uid"]},
                "nodeAffinity": {
                    "required": {
                        "nodeSelectorTerms": [
                            {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
                        ]
                    }
                },
            }
            with suppress(ClusterError):
                cluster.post(
                    "/api/v1/persistentvolumes", {"metadata": {"name": metadata["uid"]}, "spec": volume}
                )
            has_made = True
    return has_made


def _clear(cluster: SandboxCluster, cases: Sequence[PlanCase]) -> None:
    names = {case.name for case in cases}

    def is_clear() -> bool:
        """A controller may still be making what its deleted owner asked for."""
        left = [
            (path, body["metadata"]["namespace"])
            for path in _IN_A_NAMESPACE
            for body in cluster.items(f"/{path}")
        ]
        for path, namespace in dict.fromkeys(left):
            if namespace not in names:
                continue
            root, _, plural = path.rpartition("/")
            cluster.client.request(
                "DELETE", f"/{root}/namespaces/{namespace}/{plural}", {"propagationPolicy": "Background"}
            )
        return not left

    wait_until("the cases to go", is_clear, every=0.3)
    for path in (NODES, "/apis/storage.k8s.io/v1/csinodes", "/api/v1/persistentvolumes"):
        cluster.delete(path)

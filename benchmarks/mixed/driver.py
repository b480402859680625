"""Acting on the control plane as kubelets, metrics-server and an operator would."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from random import Random

from benchmarks.mixed.groups import GROUP, PodGroup, PodKind
from benchmarks.mixed.scenario import MixedScenario
from extender.clients.api_server.client import ClusterError
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, NODES, PODS, REPLICA_SETS, SandboxCluster
from extender.commands.demo.sandbox.kubelet import (
    NODE_METRICS,
    POD_METRICS,
    capped_node_metrics,
    pod_metrics,
    publish,
    quantities,
    running_since,
)
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import wait_until
from extender.model.quantity import CPU, MEMORY, Amounts

STATEFUL_SETS = "/apis/apps/v1/namespaces/default/statefulsets"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
_CONTROLLER_PATHS = [
    DEPLOYMENTS,
    REPLICA_SETS,
    STATEFUL_SETS,
    JOBS,
    "/apis/apps/v1/namespaces/default/daemonsets",
]
_QUIET_SECONDS = 0.4
# No garbage collector runs here, so nothing may wait for one.
_WITHOUT_WAITING = {"propagationPolicy": "Background"}


def group_of(pod: Json) -> str:
    name: str = pod["metadata"]["labels"][GROUP]
    return name


def is_unschedulable(pod: Json) -> bool:
    return any(
        condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", ())
    )


class ClusterDriver:
    """Creates, evicts and measures a scenario's pods on a control plane that has no kubelets."""

    def __init__(self, cluster: SandboxCluster, scenario: MixedScenario) -> None:
        self.cluster, self._scenario = cluster, scenario
        self.groups: dict[str, PodGroup] = {}
        self._use: dict[str, Amounts] = {}
        self._made: Counter[str] = Counter()
        self._backdated: set[str] = set()

    def install(self, groups: Iterable[PodGroup]) -> None:
        for group in groups:
            self.groups[group.name] = group
            self.cluster.create(*group.objects())
            if group.kind in (PodKind.OPERATOR, PodKind.CI):
                self.cluster.create(*[group.pod()] * group.replicas)

    def finish(self, group: PodGroup) -> None:
        """End a batch group, and delete its pods."""
        del self.groups[group.name]
        if group.kind is not PodKind.CI:
            self.cluster.client.request("DELETE", f"{JOBS}/{group.name}", _WITHOUT_WAITING)
        while pods := self.pods(group.name):
            for pod in pods:
                self.evict(pod)

    def evict(self, pod: Json) -> None:
        with suppress(ClusterError):
            self.cluster.delete(f"{PODS}/{pod['metadata']['name']}")
        group = self.groups.get(group_of(pod))
        if group and group.kind is PodKind.OPERATOR:
            self.cluster.create(group.pod())

    def pods(self, group: str | None = None) -> list[Json]:
        return self.cluster.items(PODS, {"labelSelector": f"{GROUP}={group}" if group else ""})

    def settle(self, is_rolling: bool = False) -> list[Json]:
        """Wait until nothing more changes, and return the pods."""

        def version() -> object:
            return self.cluster.get(PODS, {"limit": 1})["metadata"]["resourceVersion"]

        def settled() -> list[Json] | None:
            before = version()
            time.sleep(_QUIET_SECONDS)
            pods = self.pods() if version() == before else []
            stuck = {group_of(pod) for pod in pods if is_unschedulable(pod)}
            moving = any(pod["status"]["phase"] != "Running" and not is_unschedulable(pod) for pod in pods)
            counts = Counter(map(group_of, pods))
            for name, group in self.groups.items():
                wanted = group.replicas or len(self._scenario.nodes)
                is_incomplete = counts[name] != wanted if is_rolling else counts[name] < wanted
                if is_incomplete and name not in stuck:
                    moving = True
            return None if moving else pods

        return wait_until("the cluster to settle", settled, seconds=180, every=0)

    def use_of(self, pods: list[Json]) -> list[Amounts]:
        """Each pod's use. Replicas differ by up to 15%, in the same way under every scheduler."""
        for pod in sorted(pods, key=lambda pod: pod["spec"]["nodeName"]):
            uid = pod["metadata"]["uid"]
            if uid not in self._use:
                group = self.groups[group_of(pod)]
                self._made[group.name] += 1
                random = Random(f"{self._scenario.seed}/{group.name}/{self._made[group.name]}")
                sidecar_use = 30 if group.has_sidecar else 0
                cpu, memory = (amount + sidecar_use for amount in group.use)
                self._use[uid] = {CPU: round(cpu * random.uniform(0.85, 1.15)), MEMORY: memory * 2**20}
        return [self._use[pod["metadata"]["uid"]] for pod in pods]

    def let_an_hour_pass(self, plimsoll: PlimsollProcess) -> None:
        """Backdate new pods by an hour, publish their usage, and wait for Plimsoll to read it.

        Nodes are published first, so that no node's sample is less than the sum of its pods'.
        """
        pods = self.cluster.bound_pods()
        totals = {node["metadata"]["name"]: Counter[str]() for node in self._scenario.nodes}
        for pod, use in zip(pods, self.use_of(pods), strict=True):
            totals[pod["spec"]["nodeName"]].update(use)
        nodes, now = self._scenario.nodes, time.time()
        publish(
            self.cluster,
            *(capped_node_metrics(node, totals[node["metadata"]["name"]], now) for node in nodes),
        )
        _wait_for_a_whole_poll(plimsoll)
        for pod, use in zip(pods, self.use_of(pods), strict=True):
            if pod["metadata"]["uid"] not in self._backdated:
                self._backdated.add(pod["metadata"]["uid"])
                name = pod["metadata"]["name"]
                self.cluster.patch(f"{PODS}/{name}/status", {"status": running_since(time.time() - 3600)})
                publish(self.cluster, pod_metrics(name, quantities(use), time.time()))
        _wait_for_a_whole_poll(plimsoll)

    def clear(self) -> None:
        def gone() -> bool:
            remaining = [
                path for path in (*_CONTROLLER_PATHS, PODS) if self.cluster.items(path, {"limit": 1})
            ]
            for path in remaining:
                self.cluster.client.request("DELETE", path, _WITHOUT_WAITING)
            return not remaining

        wait_until("the workloads to go", gone)
        history = "/apis/apps/v1/namespaces/default/controllerrevisions"
        for path in (NODES, NODE_METRICS, POD_METRICS, history):
            self.cluster.delete(path)
        for group in self.groups.values():
            if group.kind is PodKind.OPERATOR:
                self.cluster.delete(f"/api/v1/namespaces/default/services/{group.name}")


def _wait_for_a_whole_poll(plimsoll: PlimsollProcess) -> None:
    polls = plimsoll.metric("plimsoll_usage_polls_total")
    wait_until("a poll", lambda: plimsoll.metric("plimsoll_usage_polls_total") >= polls + 2, every=0.1)
